import math

import numpy as np
import pytest

from accelkern.tracking.model.outcome import Outcome, Side
from accelkern.tracking.model.units import higher_is_better, log_slowdown
from accelkern.tracking.statistics import inference
from tests.tracking.fakes import case

THRESHOLD = math.log(1.05)


def judged(ratios, suspects, threshold=THRESHOLD, luck=0.012):
    """The judgement at which the experiment stops. The first ratio is the screen's."""
    screen = inference.Estimate(ratios[0], 0.002, 5)
    for count in range(len(ratios)):
        found = inference.judge(screen, list(ratios[1 : count + 1]), threshold, luck, suspects)
        if found.is_final:
            return found, count + 1
    raise AssertionError("the last look must decide")


def share(verdict, draws, suspects=10, **options):
    return np.mean([judged(ratios, suspects, **options)[0].verdict == verdict for ratios in draws])


PAIRS = inference.MOST_PAIRS + 1


@pytest.mark.parametrize("spread", [0.01, 0.04, 0.2])
def test_a_whole_suite_of_identical_code_fails_at_most_once_in_fifty(spread):
    def fails(ratios):
        found, pairs = judged(ratios, 5)
        change, margin = found.estimate.value, found.estimate.margin()
        outcome = Outcome(case(), found.verdict, Side(), Side(), change, margin, pairs, THRESHOLD)
        return outcome.verdict == "slower" or outcome.is_alarming

    suites = np.random.default_rng(0).standard_t(3, (200, 5, PAIRS)) * spread
    assert np.mean([any(map(fails, suite)) for suite in suites]) <= 0.02


def test_ten_percent_is_caught_through_three_percent_of_luck_and_a_wild_pair():
    draws = np.random.default_rng(0).normal(math.log(1.1), 0.03, (200, PAIRS))
    draws[:, 2] = -0.5
    assert share("slower", draws) >= 0.95


def test_five_percent_is_caught_with_half_of_that_as_the_threshold():
    draws = np.random.default_rng(0).normal(math.log(1.05), 0.02, (200, PAIRS))
    assert share("slower", draws, threshold=math.log(1.025), luck=0.02) >= 0.95


def test_quiet_cases_are_unchanged_and_wild_ones_too_noisy():
    draws = np.random.default_rng(0).normal(0, 1, (100, PAIRS))
    assert share("unchanged", draws * 0.02) >= 0.98
    draws[:, 0] = 1
    assert share("too noisy", draws * 0.4) >= 0.85


def test_luck_is_learnt_from_the_suite_but_not_from_a_change_to_all_of_it():
    def luck(values, error):
        return inference.typical_luck([inference.Estimate(v, error, 5) for v in values], 0.01)

    values = np.random.default_rng(0).normal(0, 0.025, 1000)
    assert luck(values, 0) == pytest.approx(0.025, rel=0.15)
    assert luck(values, 0.02) == pytest.approx(0.015, rel=0.25)
    assert luck([0.7] * 400, 0) <= 0.03


def test_intervals_cover_the_truth_as_often_as_they_say():
    for count in 4, 8, 15:
        draws = np.random.default_rng(count).normal(0, 1, (2000, count))
        estimates = [inference.across_pairs(list(ratios)) for ratios in draws]
        covered = np.mean([abs(each.value) < each.margin() for each in estimates])
        assert covered == pytest.approx(0.95, abs=0.015)


def test_direction():
    assert higher_is_better({"unit": "GB/s"}) and not higher_is_better({"unit": "seconds"})
    assert higher_is_better({"unit": "points", "higher_is_better": True})
    assert log_slowdown(100, 50, True) == log_slowdown(1, 2, False) == math.log(2)
    assert log_slowdown(0, 3, False) > 0 > log_slowdown(-1, -2, False)
    assert log_slowdown(0, 0, False) == 0
