import math

import pytest

from accelkern.tracking.model.accepted import Entry
from accelkern.tracking.model.outcome import Outcome, Side
from accelkern.tracking.model.verdict import SuiteChanges, Verdict
from tests.tracking.fakes import case


def verdict(*outcomes, **others):
    return Verdict("base", "head", ("base", "head"), "machine", list(outcomes), **others)


def outcome(name, kind, ratio=None, margin=0.01):
    return Outcome(case(name), kind, Side(), Side(), ratio and math.log(ratio), margin)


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
        (["too noisy", "too noisy", "unchanged"], 2, "2 of 3 cases"),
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
