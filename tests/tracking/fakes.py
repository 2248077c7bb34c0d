"""Subjects whose figures are made up, so that the experiment runs with no process and no clock."""

import contextlib

from accelkern.tracking.model.case import Case


def case(name="a", unit="seconds", kind="time", **benchmark):
    return Case(name, 0, {}, {"name": name, "unit": unit, "type": kind, **benchmark})


class Fake:
    """`figure(name, process)` is a case's figure in the process of that number, or raises."""

    def __init__(self, figure, log=None):
        self.figure = figure if callable(figure) else lambda name, process: figure
        self.processes, self.alive, self.turns = 0, 0, 0
        self.details, self.once = {}, {}
        self.log = [] if log is None else log

    @contextlib.contextmanager
    def start(self):
        self.processes += 1
        self.alive += 1
        yield self
        self.alive -= 1

    def open(self, case):
        self.case, self.value = case, None

    def wait(self):
        if self.value is None:
            self.value = self.figure(self.case.name, self.processes)

    def warm_up(self):
        self.turn()

    def turn(self):
        self.turns += 1
        self.log.append(self)
        value = self.value() if callable(self.value) else self.value
        return value if isinstance(value, dict) else {"figure": value}

    def close(self):
        return self.once
