"""The paired experiment: screen every case in one pair, then confirm suspects in fresh ones."""

import dataclasses
import statistics
from collections.abc import Callable, Sequence

from ..model.case import Case
from ..model.errors import Failed
from ..model.outcome import ADDED, FAILED, MENDED, MISSING, SKIPPED, Outcome, Side
from ..model.policy import Policy
from ..statistics import inference
from .pairs import Observation, Pairs
from .subject import Subject

# How often a case must fail on base before base counts as broken.
_BASE_FAILURES = 3


@dataclasses.dataclass
class Settings:
    policy: Policy = dataclasses.field(default_factory=Policy)
    # Without the screen every case goes to fresh pairs; without those, the screen is believed.
    screen: bool = True
    confirm: bool = True
    # When a pair stops taking turns: at this share of the threshold as its standard error, since
    # its own luck is about 1% anyway, or after these seconds.
    precision: float = 0.15
    seconds_per_pair: float = 0.25
    say: Callable[[str], None] = lambda text: None

    def threshold(self, case: Case) -> float:
        return self.policy.threshold(case.name, case.is_timed_by_gpu)


def compare(
    base: Subject, head: Subject, cases: Sequence[Case], settings: Settings
) -> list[Outcome]:
    """An outcome for each case."""
    outcomes: list[Outcome] = []
    suspects: dict[Case, list[Observation]] = {}
    pairs = Pairs(
        (base, head),
        lambda c: settings.precision * settings.threshold(c),
        settings.seconds_per_pair,
    )
    settings.say(f"Screening {len(cases)} cases")
    for screen in pairs.observe(cases):
        threshold = settings.threshold(screen.case)
        if screen.has_problem:
            # Base may have had bad luck, which must not hide a slowdown.
            is_suspect = isinstance(screen.sides[0].problem, Failed) and not screen.sides[1].problem
        else:
            is_suspect = not settings.screen or inference.is_suspect(screen.estimate(), threshold)
        if is_suspect and settings.confirm:
            suspects[screen.case] = [screen]
        elif screen.has_problem:
            outcomes.append(_one_sided(screen))
        else:
            estimate = screen.estimate()
            verdict = inference.by_size(estimate.value, threshold)
            outcomes.append(
                Outcome(screen.case, verdict, *screen.sides, estimate.value, estimate.margin(), 1)
            )

    count = len(suspects)
    if suspects:
        settings.say(f"Confirming {count} of them in fresh pairs of processes")
    while suspects:
        for observation in pairs.observe(list(suspects)):
            case = observation.case
            suspects[case].append(observation)
            if outcome := _concluded(suspects[case], settings.threshold(case), count):
                outcomes.append(outcome)
                del suspects[case]
    return outcomes


def _concluded(observations: list[Observation], threshold: float, suspects: int) -> Outcome | None:
    """From the screen's observation and the fresh ones after it; None while more are needed."""
    last = observations[-1]
    if last.sides[1].problem:
        return _one_sided(last)
    if last.has_problem:
        sound = [each.estimate().value for each in observations if not each.has_problem]
        if len(observations) - len(sound) < _BASE_FAILURES:
            return None
        outcome = _one_sided(last)
        if sound and statistics.median(sound) >= threshold:
            outcome.verdict = FAILED  # it looks slower, and base does not let that be confirmed
        return outcome

    fresh = [each for each in observations[1:] if not each.has_problem]
    ratios = [each.estimate().value for each in fresh]
    verdict = inference.judge(ratios, threshold, suspects)
    if verdict is None:
        return None
    base, head = (
        Side([statistics.median(each.sides[side].samples) for each in fresh]) for side in (0, 1)
    )
    estimate = inference.across_pairs(ratios)
    return Outcome(last.case, verdict, base, head, estimate.value, estimate.margin(), len(ratios))


def _one_sided(observation: Observation) -> Outcome:
    base, head = observation.sides
    if isinstance(head.problem, Failed):
        verdict = FAILED
    elif head.problem:
        verdict = SKIPPED if base.problem else MISSING
    else:
        verdict = MENDED if isinstance(base.problem, Failed) else ADDED
    return Outcome(observation.case, verdict, base, head, pairs=1)
