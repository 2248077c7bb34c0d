import itertools
import time

import numpy as np
import pytest

from accelkern.tracking.experiment.paired import Experiment, Settings
from accelkern.tracking.model.errors import Failed, Skipped
from accelkern.tracking.model.policy import Policy
from tests.tracking.fakes import Fake, case


def outcome(base, head, measured=None, **settings):
    settings.setdefault("spare_seconds", 0)
    subjects = (each if hasattr(each, "start") else Fake(each) for each in (base, head))
    (found,) = Experiment(*subjects, Settings(**settings)).run([measured or case()])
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
        (1, 1.01, "seconds", "unchanged", 1.01),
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
    Experiment(Fake(1), head, Settings(spare_seconds=0)).run([case("a"), case("b")])
    assert opened.count("a") == 1 and opened.count("b") == head.processes > 3


def test_the_luck_of_the_screening_pair_is_not_a_slowdown():
    found = outcome(1, lambda name, process: 2 if process == 1 else 1)
    assert (found.verdict, found.ratio) == ("unchanged", 1)
    assert found.pairs > 2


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


def test_a_gain_that_is_not_certain_is_still_no_slowdown():
    found = outcome(1, lambda name, process: [0.8, 0.94, 0.85][process % 3])
    assert found.verdict == "faster" and found.interval[1] < 1


@pytest.mark.parametrize("speeds", [[1, 2], [2, 1]])
def test_a_slowdown_in_half_of_the_processes_is_not_cleared_by_a_lucky_screen(speeds):
    found = outcome(1, lambda name, process: speeds[process % 2], spare_seconds=2)
    assert found.verdict == "slower" or found.is_alarming


@pytest.mark.parametrize(("growth", "verdict"), [(1, "unchanged"), (1.2, "slower")])
def test_cases_with_two_speeds_are_decided(growth, verdict):
    random = np.random.default_rng(0)

    def two_speeds(scale):
        return lambda name, process: scale * random.choice([2.25, 2.55])

    verdicts = [outcome(two_speeds(1), two_speeds(growth)).verdict for _ in range(40)]
    assert verdicts.count(verdict) >= 38


@pytest.mark.parametrize(
    ("base", "head", "word"), [(0, 3, "larger"), (-1, -2, "smaller"), (1, np.inf, "larger")]
)
def test_counts_that_have_no_ratio(base, head, word):
    found = outcome(base, head, case(unit="unit", kind="track"))
    assert (found.word, found.ratio, found.interval, found.figures) == (
        word,
        None,
        None,
        (base, head),
    )


def test_a_count_that_is_the_same_needs_one_pair():
    assert outcome(7, 7, case(unit="unit", kind="track")).pairs == 1


def test_the_figures_agree_with_the_ratio_when_the_machine_changes_speed():
    base = Fake(lambda name, process: [1, 1, 2][process % 3])
    head = Fake(lambda name, process: [1.3, 1.3, 2.6][process % 3])
    found = outcome(base, head)
    assert found.figures[1] / found.figures[0] == pytest.approx(found.ratio)


def test_a_threshold_of_its_own_and_report_only():
    policy = Policy({"a": 0.5, "b": None})
    found = Experiment(Fake(1), Fake(1.2), Settings(policy)).run([case(name) for name in "abc"])
    assert [(each.verdict, each.blocks) for each in found] == [
        ("unchanged", True),
        ("slower", False),
        ("slower", True),
    ]


def test_second_measures_are_judged_apart():
    base, head = (
        Fake(lambda *_: {"figure": 1, "wall": 1}),
        Fake(lambda *_: {"figure": 1, "wall": 2}),
    )
    base.once, head.once = {"host memory": 10**6}, {"host memory": 10**7}
    for policy, blocks in (Policy(), False), (Policy({".*memory": 0.1}), True):
        found = Experiment(base, head, Settings(policy)).run([case()])
        assert [(each.case.name, each.word, each.blocks) for each in found] == [
            ("a", "unchanged", True),
            ("a [wall]", "slower", True),
            ("a [host memory]", "larger", blocks),
        ]


def test_slow_turns_are_few():
    """Stock asv sets a case up, and calls it, 14 times on each side."""
    head = Fake(lambda *_: lambda: time.sleep(0.002) or 2)
    assert outcome(1, head, seconds_per_pair=0.001).verdict == "slower" and head.turns < 14


def test_ctrl_c_leaves_what_is_known():
    def figure(name, process):
        if name == "c":
            raise KeyboardInterrupt
        return {"a": 1, "b": 2}[name]

    experiment = Experiment(Fake(1), Fake(figure), Settings())
    cleared, suspect, unseen = experiment.run([case(name) for name in "abc"])
    assert experiment.was_interrupted and suspect.is_alarming
    assert (cleared.verdict, unseen.verdict) == ("unchanged", "not measured")


def test_a_budget_goes_to_the_most_doubtful_case_first(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])

    def figure(name, process):
        now[0] += 1
        return 3 if name == "z" else 1.04

    experiment = Experiment(Fake(1), Fake(figure), Settings(budget=15))
    *others, last = experiment.run([case(name) for name in "abcdefgz"])
    assert experiment.ran_out_of_time and now[0] <= 16 and last.verdict == "slower"
    assert {each.verdict for each in others} == {"too noisy"}


def test_by_default_a_slight_doubt_gets_less_time_than_a_wide_one(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])

    def figure(name, process):
        now[0] += 0.2
        return {"slight": 1.049, "wide": [0.7, 1.4][process % 2]}.get(name, 1)

    cases = [case(name) for name in ("slight", "wide", *"abcdefgh")]
    slight, wide, *_ = Experiment(Fake(1), Fake(figure), Settings()).run(cases)
    assert slight.verdict == "too noisy" and slight.pairs < wide.pairs


def test_a_gain_gets_the_time_to_be_confirmed(monkeypatch):
    clock = itertools.count(step=0.2)
    monkeypatch.setattr(time, "monotonic", lambda: next(clock))
    assert outcome(1, 0.8).verdict == "faster"


def test_a_history_looks_twice_at_half_the_threshold_and_once_at_less():
    def head(screen):
        return lambda name, process: screen if process == 1 else 1.1

    assert outcome(1, head(1.035), rule_out=False).verdict == "slower"
    assert outcome(1, head(1.01), rule_out=False).pairs == 1


def test_a_history_is_not_put_off_by_one_unlucky_fresh_pair():
    found = outcome(1, lambda name, process: {1: 1.06, 2: 1.0}.get(process, 1.1), rule_out=False)
    assert found.verdict == "slower"


def test_experiments_that_share_an_alarm_need_more_evidence():
    def head(name, process):
        return [1.07, 1.1, 1.13][process % 3]

    alone, shared = (outcome(1, head, experiments=count) for count in (1, 10))
    assert alone.verdict == shared.verdict == "slower" and alone.pairs < shared.pairs


def test_a_history_leaves_a_case_whose_pairs_contradict_each_other():
    found = outcome(1, lambda name, process: [0.8, 1.6][process % 2], rule_out=False)
    assert found.verdict == "too noisy" and found.pairs <= 4


def test_noisy_turns_go_on_longer_than_turns_that_clear_a_case(monkeypatch):
    clock = itertools.count(step=0.002)
    monkeypatch.setattr(time, "monotonic", lambda: next(clock))

    def turns(spread):
        figures = itertools.cycle([1 - spread, 1, 1 + spread])
        head = Fake(lambda *_: figures.__next__)
        outcome(1, head, confirm=False, precision=0)
        return head.turns

    assert 1.8 < turns(0.2) / turns(0.01) < 2.2


def test_a_suite_that_is_mostly_undecided_gets_the_most_time(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])

    def figure(name, process):
        now[0] += 2
        return [0.9, 1.1][process % 2]

    assert outcome(1, figure).verdict == "unchanged" and now[0] > 30
