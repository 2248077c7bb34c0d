"""One fresh pair of workers, base and head, and what it shows of each case."""

import contextlib
import dataclasses
import itertools
import re
import time
from collections.abc import Callable, Iterator, Sequence

from ..model.case import Case
from ..model.errors import Failed, Skipped
from ..model.outcome import Side
from ..model.units import log_slowdown
from ..statistics import inference
from .subject import Subject, Worker

# Turns of each side, within one pair.
_MIN_TURNS = 6
_NO_ROOM = re.compile(r"too little memory|out ?of ?memory|SIGKILL", re.IGNORECASE)
# What CUDA says to a second process on a GPU in exclusive mode.
_DEVICE_TAKEN = "busy or unavailable"


@dataclasses.dataclass
class Observation:
    case: Case
    sides: tuple[Side, Side] = dataclasses.field(default_factory=lambda: (Side(), Side()))

    @property
    def has_problem(self) -> bool:
        return any(side.problem for side in self.sides)

    def estimate(self) -> inference.Estimate:
        turns = zip(*(side.samples for side in self.sides), strict=False)
        better = self.case.higher_is_better
        return inference.within_pair([log_slowdown(base, head, better) for base, head in turns])


class Pairs:
    """Each call of `observe` uses new workers.

    A case takes turns until its ratio has the standard error that `precision` gives for it, or
    for `max_seconds`.
    """

    def __init__(
        self, subjects: Sequence[Subject], precision: Callable[[Case], float], max_seconds: float
    ) -> None:
        self._subjects, self._precision, self._max_seconds = subjects, precision, max_seconds
        # Cases for which the machine cannot hold both workers at once.
        self._apart: set[Case] = set()
        # Whatever comes of going first falls on each side in turn.
        self._orders = itertools.cycle([(0, 1), (1, 0)])

    def observe(self, cases: Sequence[Case]) -> Iterator[Observation]:
        order = next(self._orders)
        with contextlib.ExitStack() as stack:
            workers = {side: stack.enter_context(self._subjects[side].start()) for side in order}
            for position, case in enumerate(cases):
                if case in self._apart:
                    continue
                observation = Observation(case)
                self._take_turns(observation, workers)
                problems = " ".join(str(side.problem) for side in observation.sides)
                if _DEVICE_TAKEN in problems:
                    self._apart.update(c for c in cases[position:] if c.backend == case.backend)
                elif _NO_ROOM.search(problems):
                    self._apart.add(case)
                else:
                    yield observation
        observations = [Observation(case) for case in cases if case in self._apart]
        for side in order if observations else ():
            with self._subjects[side].start() as worker:
                for observation in observations:
                    self._take_turns(observation, {side: worker})
        yield from observations

    def _take_turns(self, observation: Observation, workers: dict[int, Worker]) -> None:
        case = observation.case
        players = [(observation.sides[index], worker) for index, worker in workers.items()]

        def each_side(step: Callable[[Side, Worker], object]) -> None:
            for side, worker in players:
                try:
                    if side.problem is None:
                        step(side, worker)
                except (Skipped, Failed) as problem:
                    side.problem = problem

        each_side(lambda side, worker: worker.open(case))
        each_side(lambda side, worker: worker.wait_until_open())
        if case.repeats:
            each_side(lambda side, worker: worker.turn())  # warms up and calibrates
        deadline = time.monotonic() + self._max_seconds
        for turns in itertools.count(1):
            each_side(lambda side, worker: side.samples.append(worker.turn()))
            players.reverse()  # ABBA, which cancels drift
            may_stop = turns >= _MIN_TURNS and turns % 2 == 0
            if not case.repeats or (may_stop and self._is_enough(observation, deadline)):
                break
        each_side(lambda side, worker: worker.close())

    def _is_enough(self, observation: Observation, deadline: float) -> bool:
        if observation.has_problem or time.monotonic() > deadline:
            return True
        has_both = all(side.samples for side in observation.sides)
        return has_both and observation.estimate().error < self._precision(observation.case)
