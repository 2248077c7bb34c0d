"""The paired experiment: screen every case in one pair, then confirm suspects in fresh ones."""

import contextlib
import dataclasses
import math
import statistics
from collections.abc import Callable, Sequence
from typing import Any

from . import inference
from .cases import Case
from .pairs import Observation, Pairs, Side
from .worker import Failed, Skipped, Target, Worker

CPU_FACTOR, GPU_FACTOR = 1.05, 1.02
# How often a case must fail on base before base counts as broken.
_BASE_FAILURES = 3

# Verdicts of cases that were not measured on both sides.
FAILED, MISSING, MENDED, ADDED, SKIPPED = "failed", "missing", "mended", "added", "skipped"


@dataclasses.dataclass
class Settings:
    factor: float | None = None
    # Without it the screen's ratios are taken at their word.
    confirm: bool = True
    say: Callable[[str], None] = print
    show_output: Callable[[str], None] = lambda text: None

    def threshold(self, case: Case) -> float:
        return math.log(self.factor or (GPU_FACTOR if case.is_timed_by_gpu else CPU_FACTOR))


@dataclasses.dataclass
class Outcome:
    case: Case
    verdict: str
    # Of the logarithm of head's time over base's.
    estimate: inference.Estimate | None
    pairs: int
    base: Side
    head: Side
    environment: str = ""
    accepted: str | None = None
    # For GPU kernels: {kernel: {resource: amount}} of base and of head.
    resources: tuple[dict[str, Any], ...] = ()

    @property
    def ratio(self) -> float | None:
        return None if self.estimate is None else math.exp(self.estimate.value)

    @property
    def interval(self) -> tuple[float, float] | None:
        if self.estimate is None or self.estimate.freedom == 0:
            return None
        value, margin = self.estimate.value, self.estimate.margin()
        return math.exp(value - margin), math.exp(value + margin)

    @property
    def figures(self) -> list[float | None]:
        return [statistics.median(s.figures) if s.figures else None for s in (self.base, self.head)]

    @property
    def detail(self) -> str:
        sides = ("head", self.head), ("base", self.base)
        return next((f"{name}: {side.problem}" for name, side in sides if side.problem), "")


def compare(
    base: Target | Failed, head: Target | Failed, cases: Sequence[Case], settings: Settings
) -> list[Outcome]:
    outcomes: list[Outcome] = []
    suspects: dict[Case, list[Observation]] = {}
    with Pairs([base, head], settings.threshold, settings.show_output) as pairs:
        settings.say(f"Screening {len(cases)} cases")
        for screen in pairs.observe(cases):
            threshold = settings.threshold(screen.case)
            if screen.has_problem:
                # Base may have had bad luck, which must not hide a slowdown.
                is_suspect = _only_base_fails(screen) and not isinstance(base, Failed)
            else:
                is_suspect = inference.is_suspect(screen.estimate(), threshold)
            if is_suspect and settings.confirm:
                suspects[screen.case] = [screen]
            elif screen.has_problem:
                outcomes.append(_one_sided(screen))
            else:
                verdict = inference.by_size(screen.estimate().value, threshold)
                outcomes.append(Outcome(screen.case, verdict, screen.estimate(), 1, *screen.sides))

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


def _only_base_fails(observation: Observation) -> bool:
    base, head = observation.sides
    return isinstance(base.problem, Failed) and head.problem is None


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
        Side([statistics.median(each.sides[side].figures) for each in fresh]) for side in (0, 1)
    )
    return Outcome(last.case, verdict, inference.across_pairs(ratios), len(ratios), base, head)


def removed(case: Case) -> Outcome:
    return Outcome(
        case, MISSING, None, 0, Side(), Side(problem=Skipped("its suite lacks this case"))
    )


def _one_sided(observation: Observation) -> Outcome:
    base, head = observation.sides
    if isinstance(head.problem, Failed):
        verdict = FAILED
    elif head.problem:
        verdict = SKIPPED if base.problem else MISSING
    else:
        verdict = MENDED if isinstance(base.problem, Failed) else ADDED
    for side in base, head:
        if side.problem:
            side.figures.clear()
    return Outcome(observation.case, verdict, None, 1, base, head)


def add_kernel_resources(builds: Sequence[Target | Failed], outcomes: Sequence[Outcome]) -> None:
    """Look up the registers, spills and shared memory of the GPU cases that got slower."""
    slower = [o for o in outcomes if o.verdict == inference.SLOWER and o.case.is_timed_by_gpu]
    targets = [build for build in builds if isinstance(build, Target)]
    with contextlib.ExitStack() as stack:
        recording = [target.with_variables(ACCELKERN_RECORD_KERNELS="1") for target in targets]
        workers = [stack.enter_context(Worker(target)) for target in recording]
        for outcome in slower:
            for worker in workers:
                worker.begin_opening(outcome.case)
            outcome.resources = tuple(map(_resources, workers))


def _resources(worker: Worker) -> dict[str, Any]:
    try:
        worker.receive()
        return worker.ask("kernel_resources")
    except (Failed, Skipped):  # the verdict stands without them
        return {}
