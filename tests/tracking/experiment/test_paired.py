import itertools

import numpy as np
import pytest

from accelkern.tracking.experiment.paired import Settings, compare
from accelkern.tracking.model.errors import Failed, Skipped
from accelkern.tracking.model.policy import Policy
from tests.tracking.fakes import Fake, case


def outcome(base, head, measured=None, **settings):
    subjects = (each if hasattr(each, "start") else Fake(each) for each in (base, head))
    (found,) = compare(*subjects, [measured or case()], Settings(**settings))
    return found


def raising(error, processes=None):
    def figure(name, process):
        if processes is None or process in processes:
            raise error
        return 1.0

    return figure


@pytest.mark.parametrize(
    ("base", "head", "unit", "verdict", "ratio"),
    [
        (1, 1.2, "seconds", "slower", 1.2),
        (1, 0.5, "seconds", "faster", 0.5),
        (100, 50, "GB/s", "slower", 2),
        (1, 1.04, "seconds", "unchanged", 1.04),
    ],
)
def test_verdicts_follow_the_unit_and_the_threshold(base, head, unit, verdict, ratio):
    found = outcome(base, head, case(unit=unit))
    assert (found.verdict, found.ratio) == (verdict, pytest.approx(ratio))
    assert found.figures == pytest.approx((base, head))


def test_a_factor_moves_the_threshold():
    assert outcome(1, 1.04, policy=Policy(factor=1.02)).verdict == "slower"
    assert outcome(1, 1.2, policy=Policy(factor=1.5)).verdict == "unchanged"


def test_only_suspects_get_fresh_processes():
    opened = []
    head = Fake(lambda name, process: opened.append(name) or {"a": 1, "b": 2}[name])
    compare(Fake(1), head, [case("a"), case("b")], Settings())
    assert opened.count("a") == 1 and opened.count("b") == head.processes > 3


def test_the_luck_of_the_screening_pair_is_not_a_slowdown():
    found = outcome(1, lambda name, process: 2 if process == 1 else 1)
    assert (found.verdict, found.ratio) == ("unchanged", 1)


def test_turns_go_abba_so_that_drift_cancels():
    log, clock = [], itertools.count()
    base, head = (Fake(lambda *_: lambda: 1.05 ** next(clock), log) for _ in range(2))
    assert outcome(base, head, precision=np.inf).ratio == pytest.approx(1)
    assert log[2:6] == [base, head, head, base]


def test_processes_that_differ_wildly_are_too_noisy():
    found = outcome(1, lambda name, process: [0.25, 4][process % 2])
    assert found.verdict == "too noisy" and found.interval[0] < 1 < found.interval[1]


@pytest.mark.parametrize(
    ("base", "head", "verdict"),
    [
        (1, raising(Failed("crash")), "failed"),
        (1, raising(Skipped("gone")), "missing"),
        (raising(Failed("crash")), 1, "mended"),
        (raising(Skipped("not yet")), 1, "added"),
        (raising(Skipped("no GPU")), raising(Skipped("no GPU")), "skipped"),
        (raising(Failed("flaky"), {1, 3}), 2, "slower"),
        (raising(Failed("flaky"), {2, 3, 4}), 2, "failed"),
    ],
)
def test_cases_that_a_side_cannot_run(base, head, verdict):
    assert outcome(base, head).verdict == verdict


@pytest.mark.parametrize("message", ["device(s) is/are busy or unavailable", "out of memory"])
def test_processes_alternate_where_the_machine_cannot_hold_both(message):
    def figure(name, process):
        if base.alive and head.alive:
            raise Failed(message)
        return 2

    base, head = Fake(1), Fake(figure)
    assert outcome(base, head).verdict == "slower"
