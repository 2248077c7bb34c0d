"""The paired experiment: screen every case in one pair, then spend fresh pairs on doubt."""

import dataclasses
import functools
import math
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

from ..model.case import WALL, Case
from ..model.errors import Failed
from ..model.outcome import (
    ADDED,
    FAILED,
    MENDED,
    MISSING,
    NOT_MEASURED,
    SKIPPED,
    SLOWER,
    TOO_NOISY,
    UNCHANGED,
    Outcome,
    Side,
)
from ..model.policy import Policy
from ..statistics import inference
from .budget import Budget, doubt_of
from .pairs import Observation, Turns
from .subject import Subject

# How often a case must fail on base before base counts as broken.
_BASE_FAILURES = 3
# The deviation of one pair's ratio, before a suite has shown its own.
_HOST_LUCK, _GPU_LUCK, _MEMORY_LUCK = 0.012, 0.002, 0.002
_MOST_SCREENS = 6
_PAIRS_AFTER_SLOWDOWN = 11


@dataclasses.dataclass
class Settings:
    policy: Policy = dataclasses.field(default_factory=Policy)
    # Without fresh pairs, the screen's ratios are taken at their word.
    confirm: bool = True
    # A history confirms what looks like a change, and leaves other doubts as they are.
    rule_out: bool = True
    # How many experiments share the chance of a false alarm.
    experiments: int = 1
    # Whether workers are processes, whose luck is then expected before a case shows its own.
    has_luck: bool = True
    # Seconds for the whole experiment; by default they follow from the time that the screen takes.
    budget: float | None = None
    # Where the screen is so quick that it fits into these seconds several times, it is repeated,
    # since one pair can miss a slowdown that only some processes have.
    spare_seconds: float = 2.0
    # A pair stops taking turns when its standard error is this share of the threshold, or after
    # these seconds.
    precision: float = 0.2
    seconds_per_pair: float = 0.06
    # How many times as long it may go on while the noise of its turns is what leaves a case open.
    patience: float = 2.0
    fewest_turns: int = 6
    say: Callable[[str], None] = lambda text: None
    # Is told the phase, how many of its cases are done and in all, and the seconds left at most.
    progress: Callable[[str, int, int, float], None] = lambda *state: None

    def threshold(self, case: Case) -> float:
        return self.policy.threshold_of(case)

    def is_enough(self, so_far: Observation, seconds: float, screening: bool = True) -> bool:
        """Whether workers have taken enough turns. Slow turns are not spent on precision."""
        turns = max(len(side.samples) for side in so_far.sides)
        lateness = seconds / (self.seconds_per_pair * len(so_far.sides) / 2)
        sound = [
            two for two in so_far.neighbours() if all(side.figure is not None for side in two.sides)
        ]
        if not sound:
            return turns >= self.fewest_turns or (lateness > 1 and not screening)
        if lateness > self.patience and not screening:
            return True
        if turns % 2:
            return False
        threshold, estimates = self.threshold(so_far.case), [two.estimate() for two in sound]
        # Only fresh pairs can settle a large change, and each of them can be rough.
        is_large = all(abs(each.value) > 2 * threshold + 6 * each.error for each in estimates)
        is_precise = all(each.error < self.precision * threshold for each in estimates)
        if turns < self.fewest_turns:
            return lateness > 1 and (is_large or (is_precise and turns > 2))
        is_clear = all(abs(each.value) + 3 * each.error < threshold for each in estimates)
        is_late = lateness > (1 if is_clear else self.patience)
        return is_late or is_precise or (is_large and self.has_luck)


class Experiment:
    """Compares two subjects. Ctrl-C ends it early, with what is known by then."""

    def __init__(self, base: Subject, head: Subject, settings: Settings) -> None:
        self._turns, self._settings = Turns([base, head]), settings
        # The screen's observation, and then the fresh ones.
        self._seen: dict[Case, list[Observation]] = defaultdict(list)
        self._luck: dict[float, float] = {}
        self._suspects, self._screens = 0, 1
        self.was_interrupted = self.ran_out_of_time = False

    def run(self, cases: Sequence[Case], screens: Iterable[Observation] = ()) -> list[Outcome]:
        """An outcome for each case and second measure. `screens` stand in for the first pair."""
        self._started = time.monotonic()
        try:
            for observation in screens or self._screen(cases):
                self._seen[observation.case].append(observation)
            self._learn_luck()
            if self._settings.confirm:
                self._confirm()
        except KeyboardInterrupt:
            self.was_interrupted = True
        unseen = [Outcome(c, NOT_MEASURED, Side(), Side()) for c in cases if c not in self._seen]
        return [self._judge(case)[0] for case in self._seen] + unseen

    def _screen(self, cases: Sequence[Case]) -> Iterator[Observation]:
        def in_time() -> Iterator[Case]:
            for done, case in enumerate(cases):
                spent = time.monotonic() - self._started
                if spent > (self._settings.budget or math.inf):
                    self.ran_out_of_time = True
                    return
                left = spent / done * (len(cases) - done) if done else math.inf
                self._settings.progress("Screening", done, len(cases), left)
                yield case

        for observations in self._turns.observe(in_time(), self._settings.is_enough):
            yield from observations

    def _learn_luck(self) -> None:
        screens = defaultdict(list)
        for case, (screen, *_) in self._seen.items():
            if not screen.has_problem and case.repeats:
                screens[_guess_luck(case)].append(screen.estimate())
        self._luck = {guess: inference.typical_luck(seen, guess) for guess, seen in screens.items()}

    def _confirm(self) -> None:
        settings, costs = self._settings, [seen[0].seconds for seen in self._seen.values()]
        budget = Budget(costs, self._started, settings.budget)
        # Counted first, since a case that only waits for further screens is no suspect.
        self._suspects = len(self._unsettled())
        if settings.rule_out and settings.has_luck:
            self._screens = min(1 + int(settings.spare_seconds / (sum(costs) or 1)), _MOST_SCREENS)
        doubtful = self._unsettled()
        total, has_slowdown = len({case.main for case in doubtful}), False

        def seconds_left() -> dict[Case, float]:
            """For each case that is worth another pair."""
            undecided = sum(c == c.main and o.verdict == TOO_NOISY for c, o in doubtful.items())
            share = undecided / (sum(case == case.main for case in self._seen) or 1)
            return {
                case: budget.seconds_left(doubt_of(outcome, share))
                for case, outcome in doubtful.items()
                # Once the change fails anyway, the rest is worth only a few pairs.
                if not has_slowdown or outcome.pairs <= _PAIRS_AFTER_SLOWDOWN
            }

        def in_time(batch: list[Case]) -> Iterator[Case]:
            for case in batch:
                left = seconds_left()
                if any(each.main == case and seconds > 0 for each, seconds in left.items()):
                    done = total - len({each.main for each in doubtful})
                    settings.progress("Confirming", done, total, max(left.values()))
                    yield case

        is_enough = functools.partial(settings.is_enough, screening=False)
        while due := {case: left for case, left in seconds_left().items() if left > 0}:
            batch = self._most_doubtful([doubtful[case] for case in due], max(due.values()))
            for observations in self._turns.observe(in_time(batch), is_enough):
                for outcome in self._learn(observations, doubtful):
                    if outcome.verdict == SLOWER and outcome.blocks:
                        # That was no false alarm, so the others need not share its chance.
                        has_slowdown, self._suspects = True, 1
        self.ran_out_of_time |= any(doubtful[case].verdict == TOO_NOISY for case in seconds_left())

    def _unsettled(self) -> dict[Case, Outcome]:
        return {o.case: o for o, is_final in map(self._judge, self._seen) if not is_final}

    def _learn(
        self, observations: list[Observation], doubtful: dict[Case, Outcome]
    ) -> Iterator[Outcome]:
        """Update `doubtful` with a fresh pair's measures of a case. Yields those that leave it."""
        main, by_case = observations[0], {each.case: each for each in observations}
        for case in [each for each in doubtful if each.main == main.case]:
            # A failure of the case itself is one of its second measures too.
            if observation := main if main.has_problem else by_case.get(case):
                self._seen[case].append(observation)
            doubtful[case], is_final = self._judge(case)
            if is_final or not observation:
                yield doubtful.pop(case)

    def _most_doubtful(self, outcomes: list[Outcome], seconds: float) -> list[Case]:
        """As many cases as can each get several more pairs in the time, in the suite's order."""

        def doubt(outcome: Outcome) -> float:
            return math.inf if outcome.change is None else outcome.change / (outcome.threshold or 1)

        chosen: set[Case] = set()
        for case in dict.fromkeys(o.case.main for o in sorted(outcomes, key=doubt, reverse=True)):
            seconds -= inference.LOOKS[0] * self._seen[case][-1].seconds
            if seconds > 0 or not chosen:
                chosen.add(case)
        return [case for case in self._seen if case in chosen]

    def _judge(self, case: Case) -> tuple[Outcome, bool]:
        """What is known of a case, and whether that is final."""
        settings, seen = self._settings, self._seen[case]
        threshold, blocks = settings.threshold(case), settings.policy.may_block(case)
        sound = [each for each in seen if not each.has_problem]
        base, head = seen[-1].sides
        if seen[-1].has_problem:
            outcome = Outcome(case, _one_sided(base, head), base, head, pairs=len(seen))
            if sound and outcome.verdict == MENDED:
                # Base does not let a slowdown be confirmed, which must not hide it.
                is_slower = statistics.median(each.estimate().value for each in sound) >= threshold
                outcome.verdict = FAILED if is_slower else MENDED
            may_be_luck = isinstance(base.problem, Failed) and not head.problem
            return outcome, not may_be_luck or len(seen) - len(sound) >= _BASE_FAILURES

        screen, *fresh = (each.estimate() for each in sound)
        if not settings.confirm or (case.is_memory and not blocks):
            found = inference.Judgement(inference.by_size(screen.value, threshold), screen, True)
        else:
            ratios, luck = [each.value for each in fresh], self._luck_of(case, screen)
            suspects = max(self._suspects, 1) * settings.experiments
            found = inference.judge(screen, ratios, threshold, luck, suspects)
        if fresh:
            base, head = (
                Side([statistics.median(o.sides[i].samples) for o in sound], None, side.details)
                for i, side in enumerate((base, head))
            )
        change, margin = found.estimate.value, found.estimate.margin()
        outcome = Outcome(case, found.verdict, base, head, change, margin, len(sound), threshold)
        outcome.blocks = blocks
        is_final = found.is_final and (found.verdict != UNCHANGED or len(sound) >= self._screens)
        is_moot = case.measure == WALL and self._judge(case.main)[0].verdict == SLOWER
        is_left = not settings.rule_out and not _looks_changed(
            found.estimate, len(fresh), threshold
        )
        return outcome, is_final or is_moot or is_left

    def _luck_of(self, case: Case, screen: inference.Estimate) -> float | None:
        if case.repeats or case.is_memory:
            guess = _guess_luck(case)
            return self._luck.get(guess, guess) if self._settings.has_luck else None
        # One reading says nothing of its noise, unless both sides agree exactly, as counts do.
        return 0.0 if screen.value == 0 else None


def _looks_changed(estimate: inference.Estimate, fresh_pairs: int, threshold: float) -> bool:
    """Whether a history should spend another pair on a case."""
    if fresh_pairs > 1 and estimate.error > abs(estimate.value):  # the pairs disagree
        return False
    # The luck of a few pairs can hide much of a change.
    return abs(estimate.value) >= (threshold if fresh_pairs > 2 else threshold / 2)


def _guess_luck(case: Case) -> float:
    return _MEMORY_LUCK if case.is_memory else _GPU_LUCK if case.is_timed_by_gpu else _HOST_LUCK


def _one_sided(base: Side, head: Side) -> str:
    if isinstance(head.problem, Failed):
        return FAILED
    if head.problem:
        return SKIPPED if base.problem else MISSING
    return MENDED if isinstance(base.problem, Failed) else ADDED
