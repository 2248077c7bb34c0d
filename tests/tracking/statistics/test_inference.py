import math

import numpy as np
import pytest

from accelkern.tracking.model.units import higher_is_better, log_slowdown
from accelkern.tracking.statistics import inference

THRESHOLD = math.log(1.05)


def verdict_of(ratios, suspects):
    for count in inference.LOOKS:
        if verdict := inference.judge(list(ratios[:count]), THRESHOLD, suspects):
            return verdict
    raise AssertionError("the last look must decide")


def share(verdict, draws, suspects=10):
    return np.mean([verdict_of(ratios, suspects) == verdict for ratios in draws])


@pytest.mark.parametrize("spread", [0.01, 0.04, 0.2])
def test_false_alarms_stay_within_the_rate_for_the_whole_suite(spread):
    suites = np.random.default_rng(0).standard_t(3, (300, 5, 20)) * spread
    alarms = [any(verdict_of(case, 5) == "slower" for case in suite) for suite in suites]
    assert np.mean(alarms) <= inference.FALSE_ALARM_RATE


def test_ten_percent_is_caught_through_three_percent_of_luck_and_a_wild_pair():
    draws = np.random.default_rng(0).normal(math.log(1.1), 0.03, (300, 20))
    draws[:, 1] = -0.5
    assert share("slower", draws) >= 0.97
    assert share("faster", -draws) >= 0.97


def test_quiet_cases_are_unchanged_and_wild_ones_too_noisy():
    draws = np.random.default_rng(0).normal(0, 1, (200, 20))
    assert share("unchanged", draws * 0.02) == 1
    assert share("too noisy", draws * 0.3) >= 0.95


def test_intervals_cover_the_truth_as_often_as_they_say():
    for count in 4, 8, 15:
        draws = np.random.default_rng(count).normal(0, 1, (2000, count))
        estimates = [inference.across_pairs(list(ratios)) for ratios in draws]
        covered = np.mean([abs(each.value) < each.margin() for each in estimates])
        assert covered == pytest.approx(0.95, abs=0.015)


@pytest.mark.parametrize(
    ("turns", "is_suspect"),
    [
        ([0.01, 0.0, 0.012, 0.005, 0.9, 0.003], False),
        ([0.03] * 6, True),
        ([-0.2, 0.2, -0.1, 0.1, 0.0, 0.0], True),
        ([0.001], True),
        ([0.0], False),
    ],
)
def test_the_screen(turns, is_suspect):
    assert inference.is_suspect(inference.within_pair(turns), THRESHOLD) == is_suspect


def test_direction():
    assert higher_is_better({"unit": "GB/s"}) and not higher_is_better({"unit": "seconds"})
    assert higher_is_better({"unit": "points", "higher_is_better": True})
    assert log_slowdown(100, 50, True) == log_slowdown(1, 2, False) == math.log(2)
    assert log_slowdown(0, 3, False) > 0 > log_slowdown(-1, -2, False)
    assert log_slowdown(0, 0, False) == 0
