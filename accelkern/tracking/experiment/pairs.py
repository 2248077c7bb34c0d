"""Fresh workers that take turns, and what they show of each case."""

import contextlib
import dataclasses
import itertools
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

from ..model.case import FIGURE, Case
from ..model.errors import ClocksDiffer, Failed, Skipped
from ..model.figure import Figure
from ..model.outcome import Side
from ..model.units import log_slowdown
from ..statistics import inference
from .subject import Subject, Worker

T = TypeVar("T")

_CLOCKS_DIFFER = "only some of the commits can be traced; set ACCELKERN_GPU_CLOCK=idle"
_NO_ROOM = re.compile(r"too little memory|out ?of ?memory|SIGKILL", re.IGNORECASE)
# What CUDA says to a second process on a GPU in exclusive mode.
_DEVICE_TAKEN = "busy or unavailable"


@dataclasses.dataclass
class Observation:
    """What one worker of each subject showed of a case."""

    case: Case
    sides: Sequence[Side]
    # What it cost; zero for the second measures that come with a case.
    seconds: float = 0.0

    @property
    def has_problem(self) -> bool:
        return any(side.problem for side in self.sides)

    def neighbours(self) -> list["Observation"]:
        """Each subject as head, with the one before it as base."""
        return [Observation(self.case, two, self.seconds) for two in itertools.pairwise(self.sides)]

    def figure(self, index: int) -> Figure:
        """One subject's, with its share of the seconds."""
        figure = self.sides[index].as_figure(self.case)
        return dataclasses.replace(figure, seconds_taken=self.seconds / len(self.sides))

    def estimate(self) -> inference.Estimate:
        turns = zip(*(side.samples for side in self.sides), strict=False)
        better = self.case.higher_is_better
        return inference.within_pair([log_slowdown(base, head, better) for base, head in turns])


# Given what a case has shown so far and the seconds of its turns, whether that is enough.
StopRule = Callable[[Observation, float], bool]


class Turns:
    """Lets two or more subjects take turns. Each call of `observe` uses new workers."""

    def __init__(self, subjects: Sequence[Subject]) -> None:
        self._subjects, self._order = subjects, list(range(len(subjects)))[::-1]
        # Cases for which the machine cannot hold all the workers at once.
        self._apart: set[Case] = set()
        # Cases that failed while workers warmed up together, as when both use one file.
        self._warm_alone: set[Case] = set()

    def observe(self, cases: Iterable[Case], is_enough: StopRule) -> Iterator[list[Observation]]:
        """For each case, the observation of its figure and then those of its second measures."""
        self._order.reverse()  # whatever comes of going first falls on each side in turn
        postponed, taken = [], set()
        with contextlib.ExitStack() as stack:
            workers = {i: stack.enter_context(self._subjects[i].start()) for i in self._order}
            for case in cases:
                if case not in self._apart and case.backend not in taken:
                    measures = self._blank(case)
                    self._take_turns(measures, workers, is_enough)
                    problems = " ".join(str(side.problem) for side in measures[FIGURE].sides)
                    if _DEVICE_TAKEN in problems:
                        taken.add(case.backend)
                    elif not _NO_ROOM.search(problems):
                        yield _complete(measures)
                        continue
                self._apart.add(case)
                postponed.append(self._blank(case))
        for index in self._order if postponed else ():
            with self._subjects[index].start() as worker:
                for measures in postponed:
                    self._take_turns(measures, {index: worker}, is_enough)
        yield from map(_complete, postponed)

    def _warm_up(self, main: Observation, workers: dict[int, Worker]) -> None:
        """Together, which is quicker, but for a harness case: it calibrates as it warms up."""
        ready = {
            index: worker for index, worker in workers.items() if not main.sides[index].problem
        }
        is_alone = bool(main.case.harness) or main.case in self._warm_alone or len(ready) == 1
        for group in [{index: ready[index]} for index in ready] if is_alone else [ready]:
            _together(main, group, lambda worker: worker.warm_up())
        failed = [index for index in ready if isinstance(main.sides[index].problem, Failed)]
        for index in () if is_alone else failed:
            self._warm_alone.add(main.case)
            main.sides[index].problem, alone = None, {index: ready[index]}
            _together(main, alone, lambda worker: worker.open(main.case))
            _together(main, alone, lambda worker: worker.warm_up())

    def _blank(self, case: Case) -> dict[str, Observation]:
        return {FIGURE: Observation(case, [Side() for _ in self._subjects])}

    def _take_turns(
        self, measures: dict[str, Observation], workers: dict[int, Worker], is_enough: StopRule
    ) -> None:
        main, opened = measures[FIGURE], time.monotonic()

        def record(step: Callable[[Worker], Mapping[str, float]]) -> None:
            for index, readings in _each_side(main, workers, step).items():
                for name, value in readings.items():
                    if name not in measures:
                        measures[name] = self._blank(main.case.second_measure(name))[FIGURE]
                    measures[name].sides[index].samples.append(value)

        _together(main, workers, lambda worker: worker.open(main.case))
        if main.case.repeats:
            self._warm_up(main, workers)
        started = time.monotonic()
        while True:
            record(lambda worker: worker.turn())
            workers = dict(reversed(workers.items()))  # ABBA, which cancels drift
            is_working = any(not main.sides[index].problem for index in workers)
            if not (is_working and main.case.repeats) or is_enough(
                main, time.monotonic() - started
            ):
                break
        record(lambda worker: worker.close())
        for index, worker in workers.items():
            main.sides[index].details = worker.details
        main.seconds += time.monotonic() - opened


def _each_side(
    main: Observation, workers: dict[int, Worker], step: Callable[[Worker], T]
) -> dict[int, T]:
    """What a step gives for each side that has no problem. Where it raises one, that is noted."""
    results = {}
    for index, worker in workers.items():
        try:
            if not main.sides[index].problem:
                results[index] = step(worker)
        except (Skipped, Failed) as problem:
            main.sides[index].problem = problem
    return results


def _together(
    main: Observation, workers: dict[int, Worker], start: Callable[[Worker], None]
) -> None:
    _each_side(main, workers, start)
    _each_side(main, workers, lambda worker: worker.wait())


def _complete(measures: dict[str, Observation]) -> list[Observation]:
    main, *others = measures.values()
    clocks = {side.details.get("clock") for side in main.sides if not side.problem}
    if len(clocks) > 1:
        for side in main.sides:
            side.problem = side.problem or ClocksDiffer(_CLOCKS_DIFFER)
    if main.has_problem:
        return [main]
    return [main, *(each for each in others if all(side.samples for side in each.sides))]
