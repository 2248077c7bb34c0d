"""Seeded histories whose noise is drawn from real measurements (scripts/record_noise.py)."""

import json
from pathlib import Path

import numpy as np
import pytest

from accelkern.tracking.statistics import steps as detect
from accelkern.tracking.statistics.steps import (
    Change,
    Figures,
    Ratios,
    find_changes,
    settle,
    steadied,
)

NOISE = json.loads(Path(__file__).with_name("noise.json").read_text())
CONTROL = "roofline.Copy.track_bandwidth('cpu')"
THRESHOLD = np.log(1.05)
TRIALS = 400
PRIOR = detect.expected_noise(
    [Figures(None, np.log(figures)) for figures in NOISE["figures"].values()]
)
NO_RATIOS = Ratios(np.empty(0, int), np.empty(0), *[np.empty(0, bool)] * 3)


def history(seed, commits, steps, paired, machines=1):
    """The changes found where each commit in `steps` multiplies the time by its factor."""
    random = np.random.default_rng(seed)
    case = sorted(NOISE["ratios"])[seed % len(NOISE["ratios"])]
    truth = np.zeros(commits)
    truth[list(steps)] = np.log(list(steps.values()))
    positions = np.arange(commits)
    figures = []
    for machine in range(machines):
        # A machine whose turn it is measures the commit and its parent.
        own = positions[(positions % machines == machine) | ((positions + 1) % machines == machine)]
        runs = random.integers(len(NOISE["figures"][case]), size=len(own))
        noise, control = (-np.log(NOISE["figures"][name])[runs] for name in (case, CONTROL))
        measured = Figures(own, truth.cumsum()[own] + noise + 0.3 * machine, PRIOR)
        figures.append(steadied(measured, Figures(own, control)))
    if not paired:
        return find_changes(NO_RATIOS, figures, THRESHOLD)
    recorded = NOISE["ratios"][case]
    drawn = [recorded[index] for index in random.integers(len(recorded), size=commits - 1)]
    # The two sides ran the same code, so a ratio is as likely as its inverse.
    signs = random.choice([-1, 1], (commits - 1, 1))
    value, *ends = (signs * np.log([entry[1:] for entry in drawn]) + truth[1:, None]).T
    significant = ends[0] * ends[1] > 0
    noisy = np.array([entry[0] == "too noisy" for entry in drawn])
    confirmed = significant & ~noisy & (np.abs(value) >= THRESHOLD)
    ratios = Ratios(positions[1:], value, significant, confirmed, noisy)
    return find_changes(ratios, figures, THRESHOLD)


@pytest.mark.parametrize(
    ("factor", "paired", "machines"), [(1.1, True, 1), (1.1, True, 3), (1.25, False, 1)]
)
def test_steps_are_found_at_the_right_commit(factor, paired, machines):
    expected, hits = "paired" if paired else "unconfirmed", 0
    for seed in range(TRIALS):
        at = 3 + seed % 94
        changes = history(seed, 100, {at: factor}, paired, machines)
        blamed = [(c.start, c.end, c.evidence) for c in changes if c.evidence != "machine"]
        hits += blamed == [(at - 1, at, expected)]
    print(f"{hits} of {TRIALS}")
    assert hits >= 0.95 * TRIALS


@pytest.mark.parametrize("commits", [5, 20, 100, 1000])
@pytest.mark.parametrize(("paired", "machines"), [(True, 1), (True, 3), (False, 1)])
def test_flat_series_raise_no_alarm(commits, paired, machines):
    alarms = sum(
        any(change.evidence != "machine" for change in history(seed, commits, {}, paired, machines))
        for seed in range(TRIALS)
    )
    print(f"{alarms} of {TRIALS}")
    assert alarms <= 0.01 * TRIALS


def test_ten_losses_of_one_percent_are_seen_as_drift():
    hits = 0
    for seed in range(TRIALS):
        changes = history(seed, 100, dict.fromkeys(range(45, 55), 1.01), paired=True)
        hits += any(c.evidence == "drift" and c.start < 54 and c.end > 45 for c in changes)
    print(f"{hits} of {TRIALS}")
    assert hits >= 0.5 * TRIALS


def unpaired(times):
    changes = find_changes(NO_RATIOS, [Figures(np.arange(len(times)), np.log(times))], THRESHOLD)
    return [(change.start, change.end) for change in changes]


def test_one_outlier_is_no_step_but_a_halving_at_the_tip_is():
    assert unpaired([1] * 10 + [2] + [1] * 10) == []
    assert unpaired([1] * 10 + [1.2]) == []
    assert unpaired([1] * 10 + [2]) == [(9, 10)]
    assert unpaired([1, 2]) == [(0, 1)]


def test_a_step_is_not_taken_for_an_earlier_swing_of_the_machine():
    positions = np.arange(20)
    figures, control = Figures(positions, -0.6 * (positions >= 14)), 0.6 * (positions >= 6)
    for sign in 1, -1:
        steady = steadied(Figures(positions, sign * figures.times), Figures(positions, control))
        assert [change.end for change in find_changes(NO_RATIOS, [steady], THRESHOLD)] == [14]


def test_a_slope_in_the_figures_is_blamed_on_a_range():
    ((start, end),) = unpaired(np.cumprod([1] * 100 + [1.01] * 10 + [1] * 100))
    assert 99 <= start <= 102 and 107 <= end <= 110


def test_a_gain_pays_off_the_latest_loss_first():
    changes = [Change(n, n + 1, size, "paired") for n, size in enumerate([0.3, 0.1, -0.2, -0.19])]
    (first, first_end), (_, second_end), *_ = settle(changes[:3], THRESHOLD)
    assert first == pytest.approx(0.2) and first_end is None and second_end == changes[2]
    assert settle(changes, THRESHOLD)[0][1] == changes[3]


@pytest.mark.parametrize(("evidence", "is_ended"), [("unconfirmed", True), ("paired", False)])
def test_the_machines_gain_ends_only_a_loss_that_rests_on_figures(evidence, is_ended):
    changes = [Change(3, 4, 1.0, evidence), Change(5, 6, -1.0, "machine")]
    assert (settle(changes, 0.05)[0][1] is not None) == is_ended


@pytest.mark.parametrize(
    ("later", "returned_at"),
    [([0.3, 0.15, 0.01, 0.0], 6), ([0.3, 0.3, 0.3, 0.0], None), ([0.3, 0.0, 0.0, 0.2], None)],
)
def test_an_unconfirmed_loss_ends_once_the_figures_stay_back(later, returned_at):
    figures = Figures(np.arange(8), np.array([0.0] * 4 + later))
    back = detect.comeback(figures, Change(3, 4, 0.3, "unconfirmed"), THRESHOLD)
    assert (back and back.end) == returned_at
    assert detect.comeback(figures, Change(3, 4, 0.3, "paired"), THRESHOLD) is None
