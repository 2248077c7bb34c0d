"""One fresh pair of processes, base and head, and what it shows of each case."""

import contextlib
import dataclasses
import itertools
import re
import time
from collections.abc import Callable, Iterator, Sequence

from . import direction, inference
from .cases import Case
from .worker import Failed, SetupCaches, Skipped, Target, Worker

# Turns of each side. A pair's own luck is about 1%, so more precision within it is wasted.
_MIN_TURNS, _MAX_SECONDS, _SHARE_OF_THRESHOLD = 6, 0.25, 0.15
_CANNOT_SHARE = re.compile(
    r"too little memory|out ?of ?memory|busy or unavailable|SIGKILL", re.IGNORECASE
)


@dataclasses.dataclass
class Side:
    """What one build did in one case."""

    figures: list[float] = dataclasses.field(default_factory=list)
    problem: Skipped | Failed | None = None

    @contextlib.contextmanager
    def noting_problems(self) -> Iterator[None]:
        try:
            yield
        except (Skipped, Failed) as problem:
            self.problem = problem


@dataclasses.dataclass
class Observation:
    case: Case
    sides: tuple[Side, Side] = dataclasses.field(default_factory=lambda: (Side(), Side()))

    @property
    def has_problem(self) -> bool:
        return any(side.problem for side in self.sides)

    def estimate(self) -> inference.Estimate:
        base, head = (side.figures for side in self.sides)
        turns = zip(base, head, strict=False)
        better = self.case.higher_is_better
        return inference.within_pair([direction.log_slowdown(*turn, better) for turn in turns])


class Pairs(contextlib.ExitStack):
    """Each call of `observe` uses new processes. A build that failed is given as its error."""

    def __init__(
        self,
        builds: Sequence[Target | Failed],
        threshold: Callable[[Case], float],
        show_output: Callable[[str], None],
    ) -> None:
        super().__init__()
        self._builds = [
            build if isinstance(build, Failed) else self.enter_context(SetupCaches(build))
            for build in builds
        ]
        self._threshold, self._show_output = threshold, show_output
        self._cannot_share: set[Case] = set()
        # Whatever comes of going first falls on each side in turn.
        self._orders = itertools.cycle([(0, 1), (1, 0)])

    def observe(self, cases: Sequence[Case]) -> Iterator[Observation]:
        order = next(self._orders)
        warm = [case for case in cases if case.is_warm]
        for group in [warm, *([case] for case in cases if not case.is_warm)]:
            yield from self._together(
                [case for case in group if case not in self._cannot_share], order
            )
            yield from self._apart([case for case in group if case in self._cannot_share], order)

    def _together(self, cases: list[Case], order: Sequence[int]) -> Iterator[Observation]:
        if not cases:
            return
        with contextlib.ExitStack() as stack:
            workers = {side: self._worker(stack, side, cases[0]) for side in order}
            for case in cases:
                if case in self._cannot_share:
                    continue
                observation = Observation(case)
                self._take_turns(observation, workers)
                problems = " ".join(str(side.problem) for side in observation.sides)
                if "busy or unavailable" in problems:  # exclusive mode, which holds for all
                    self._cannot_share.update(
                        c for c in cases[cases.index(case) :] if c.backend == case.backend
                    )
                elif _CANNOT_SHARE.search(problems):
                    self._cannot_share.add(case)
                else:
                    yield observation

    def _apart(self, cases: list[Case], order: Sequence[int]) -> list[Observation]:
        """Whole processes, one after the other."""
        observations = [Observation(case) for case in cases]
        for side in order if cases else ():
            with contextlib.ExitStack() as stack:
                worker = self._worker(stack, side, cases[0])
                for observation in observations:
                    self._take_turns(observation, {side: worker})
        return observations

    def _take_turns(self, observation: Observation, workers: dict[int, Worker | Failed]) -> None:
        case = observation.case
        playing: list[tuple[Side, Worker]] = []
        for index, worker in workers.items():
            if isinstance(worker, Failed):
                observation.sides[index].problem = worker
            else:
                playing.append((observation.sides[index], worker))
                # One sample a turn; a `repeat` that the user gave on the command line wins.
                worker.begin_opening(case, attributes={"repeat": 1, **worker.target.attributes})

        def each_side(step: Callable[[Side, Worker], object]) -> None:
            for side, worker in playing:
                if side.problem is None:
                    with side.noting_problems():
                        step(side, worker)
                    worker.pause()

        each_side(lambda side, worker: worker.receive())
        # Any other figure, such as a peak of memory, is defined by one run in a new process.
        repeats = bool(case.harness) or case.benchmark["type"] == "time"
        if repeats:
            each_side(lambda side, worker: worker.ask("turn"))  # calibrates
        deadline = time.monotonic() + _MAX_SECONDS
        for turns in itertools.count(1):
            each_side(lambda side, worker: side.figures.append(worker.ask("turn")))
            playing.reverse()  # ABBA, which cancels drift
            if not repeats or (
                turns >= _MIN_TURNS and turns % 2 == 0 and self._is_enough(observation, deadline)
            ):
                break
        each_side(lambda side, worker: worker.ask("close"))
        for _, worker in playing:
            self._show_output(worker.output())

    def _is_enough(self, observation: Observation, deadline: float) -> bool:
        if observation.has_problem or time.monotonic() > deadline:
            return True
        if not all(side.figures for side in observation.sides):  # one side at a time
            return False
        return observation.estimate().error < _SHARE_OF_THRESHOLD * self._threshold(
            observation.case
        )

    def _worker(self, stack: contextlib.ExitStack, side: int, case: Case) -> Worker | Failed:
        build = self._builds[side]
        try:
            return (
                build if isinstance(build, Failed) else stack.enter_context(build.worker_for(case))
            )
        except Failed as error:
            return error
