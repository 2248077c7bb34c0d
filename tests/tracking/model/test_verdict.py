import math

import pytest

from accelkern.tracking.model.accepted import Entry
from accelkern.tracking.model.outcome import Outcome, Side
from accelkern.tracking.model.verdict import SuiteChanges, Verdict
from tests.tracking.fakes import case


def verdict(*outcomes, **others):
    return Verdict("base", "head", ("base", "head"), "machine", list(outcomes), **others)


def outcome(name, kind, ratio=None, margin=0.01, pairs=20):
    return Outcome(
        case(name), kind, Side(), Side(), ratio and math.log(ratio), margin, pairs, math.log(1.05)
    )


@pytest.mark.parametrize(
    ("kinds", "code", "reason"),
    [
        (["unchanged"], 0, "No slowdown"),
        (["unchanged", "faster"], 0, "Performance increased in 1 case"),
        (["slower", "faster"], 1, "Performance decreased in 1 case"),
        (["slower", "failed"], 2, "1 case failed"),
        (["unchanged", "missing"], 2, "head lacks 1 case"),
        (["skipped"], 2, "nothing was measured"),
        ([], 2, "nothing was measured"),
        (["too noisy", "too noisy", "unchanged"], 2, "most of the 3 cases"),
        (["unchanged", "not measured"], 2, "out of time, with 1 case not measured"),
        (["mended"], 2, "nothing was compared"),
        (["unchanged", "mended"], 0, "No slowdown in 1 of 2 cases. Not compared, since base fails"),
    ],
)
def test_the_conclusion(kinds, code, reason):
    outcomes = [outcome(str(number), kind, 1) for number, kind in enumerate(kinds)]
    assert verdict(*outcomes).conclusion[0] == code and reason in verdict(*outcomes).conclusion[1]


def test_the_worst_comes_first():
    found = verdict(
        outcome("a", "unchanged", 1), outcome("b", "slower", 2), outcome("c", "slower", 3)
    )
    assert [each.case.name for each in found.outcomes] == ["c", "b", "a"]


def test_slowdowns_and_removals_can_be_accepted_but_failures_cannot():
    accepted, lost = [Entry(".", "on purpose")], SuiteChanges(lost=[case("gone")])
    assert verdict(outcome("a", "unchanged", 1), suite_changes=lost).conclusion[0] == 2
    found = verdict(outcome("a", "slower", 2), suite_changes=lost, accepted=accepted)
    assert found.conclusion[0] == 0 and "accepted in 2 cases" in found.conclusion[1]
    assert verdict(outcome("a", "failed"), accepted=accepted).conclusion[0] == 2


def test_the_headline_counts_undecided_cases_and_what_they_could_hide():
    clear = [outcome(name, "unchanged", 1) for name in "ab"]
    code, reason = verdict(*clear, outcome("c", "too noisy", 1, math.log(1.2))).conclusion
    assert code == 0 and "Undecided: 1 case, which could hide a slowdown of up to 20%" in reason
    code, reason = verdict(*clear, outcome("c", "too noisy", 1.28, math.log(1.25))).conclusion
    assert code == 2 and "a slowdown is likely" in reason


def test_two_slow_readings_do_not_pass_for_their_wide_interval():
    clear = [outcome(name, "unchanged", 1) for name in "ab"]
    assert verdict(*clear, outcome("c", "too noisy", 2, margin=3, pairs=2)).conclusion[0] == 2


def test_a_case_that_is_report_only_never_blocks():
    diagnostic = outcome("iterations", "slower", 1.2)
    diagnostic.blocks = False
    code, reason = verdict(outcome("a", "unchanged", 1), diagnostic).conclusion
    assert code == 0 and "report-only" in reason


def test_a_pasted_name_is_accepted_and_an_entry_that_matches_nothing_is_named():
    name = "suite.time_op('+', [1, 2)"
    found = verdict(outcome(name, "slower", 2), accepted=[Entry(name, "why"), Entry("typo", "why")])
    assert found.conclusion[0] == 0 and ["'typo'" in note for note in found.notes] == [True]


def test_each_suite_has_a_geometric_mean():
    members = outcome("m.A.x", "slower", 4), outcome("m.A.y", "unchanged", 1)
    (mean,) = verdict(*members, outcome("m.B.x", "unchanged", 1)).suite_means
    assert mean[:3] == ("m.A", 2, pytest.approx(2)) and mean.low < 2 < mean.high
