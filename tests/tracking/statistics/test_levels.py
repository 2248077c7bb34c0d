"""Seeded histories whose noise is drawn from real measurements (scripts/record_noise.py).

    HISTORIES=400 pytest -s tests/tracking/statistics/test_levels.py

prints the rates of more histories than the tests can afford.
"""

import json
import os
from pathlib import Path

import numpy as np
import pytest

from accelkern.tracking.statistics import shifts
from accelkern.tracking.statistics.levels import ANSWERS, Figures, Ratios, level_of
from accelkern.tracking.statistics.regressions import questions, standings

NOISE = json.loads(Path(__file__).with_name("noise.json").read_text())
CASES = sorted(NOISE["ratios"])
THRESHOLD = np.log(1.05)
HISTORIES = int(os.environ.get("HISTORIES", 40))
# Of one pair of processes, on top of the recorded noise.
LUCK = 0.015


def level_from(rows, figures=()):
    """`rows` gives (size, margin, pairs, verdict) by (base, head)."""
    spans = sorted(rows, key=lambda span: (span[1] - span[0], span))
    bases, heads = np.array(spans, int).reshape(-1, 2).T
    sizes, margins, pairs = np.array([rows[span][:3] for span in spans]).reshape(-1, 3).T
    verdicts = np.array([rows[span][3] for span in spans], str)
    flags = verdicts != "too noisy", verdicts == "changed"
    ratios = Ratios(bases, heads, sizes, margins, pairs, *flags)
    return level_of(ratios, figures, THRESHOLD), ratios


class Simulation:
    """A history in which each commit of `steps` multiplies the time by its factor."""

    def __init__(self, seed, commits, steps):
        self.random, self.case = np.random.default_rng(seed), CASES[seed % len(CASES)]
        self.noise = np.log([entry[1] for entry in NOISE["ratios"][self.case]])
        self.truth = np.log([steps.get(n, 1) for n in range(commits)]).cumsum()
        self.rows = {}

    def compare(self, base, head):
        """As the paired experiment does: one pair screens, and fresh ones judge a suspect."""
        noise = self.random.choice(self.noise, 21) * self.random.choice([-1, 1], 21)
        screen, *fresh = (
            self.truth[head] - self.truth[base] + noise + self.random.normal(0, LUCK, 21)
        )
        self.rows[base, head] = screen, 0.015, 1, "unchanged"
        for pairs in (4, 8, 20) if abs(screen) > THRESHOLD / 2 else ():
            size, error = np.mean(fresh[:pairs]), np.std(fresh[:pairs], ddof=1) / pairs**0.5
            margin = {4: 3.2, 8: 2.4, 20: 2.1}[pairs] * error
            is_changed, is_ruled_out = (
                abs(size) > max(THRESHOLD, 2 * margin),
                abs(size) + margin < THRESHOLD,
            )
            verdict = "changed" if is_changed else "unchanged" if is_ruled_out else "too noisy"
            self.rows[base, head] = size, margin, pairs, verdict
            if verdict != "too noisy":
                break

    def run(self, commits_a_job):
        """Each job measures the new commits, and then whatever is in doubt."""
        for head in range(1, len(self.truth)):
            self.compare(head - 1, head)
            while head % commits_a_job == 0 or head == len(self.truth) - 1:
                level, ratios = level_from(self.rows)
                asked = list(questions(level, ratios, standings(level), lambda *s: s in self.rows))
                if not asked:
                    break
                for _, *span in asked:
                    self.compare(*span)
        return [each for each in standings(level) if each.size > 0 and not each.ended_by]

    def figures_alone(self):
        recorded = np.log(NOISE["figures"][self.case])
        times = self.truth - self.random.choice(recorded, len(self.truth))
        shared = shifts.shared_noise([np.log(each) for each in NOISE["figures"].values()])
        return level_from({}, [Figures(np.arange(len(times)), times, shared)])[0].changes


def share(hits):
    hits = list(hits)
    print(f"{sum(hits)} of {len(hits)}")
    return np.mean(hits)


@pytest.mark.parametrize("commits_a_job", [10, 100])
def test_ten_losses_of_one_percent_are_reported_as_drift(commits_a_job):
    def is_reported(seed):
        first = 5 + seed % 80
        found = Simulation(seed, 100, dict.fromkeys(range(first, first + 10), 1.01)).run(
            commits_a_job
        )
        return any(
            c.evidence == "drift" and c.start < first + 9 and first <= c.end for c, *_ in found
        )

    assert share(map(is_reported, range(HISTORIES))) >= 0.95


def test_a_step_of_ten_percent_is_named_alone():
    def is_named(seed):
        at = 1 + seed % 29
        return [s.change[:2] for s in Simulation(seed, 30, {at: 1.1}).run(10)] == [(at - 1, at)]

    assert share(map(is_named, range(HISTORIES))) >= 0.95


def test_flat_histories_stay_quiet():
    assert share(bool(Simulation(seed, 100, {}).run(10)) for seed in range(HISTORIES)) <= 0.01


@pytest.mark.parametrize("commits", [5, 20, 100])
def test_flat_figures_seldom_raise_a_doubt(commits):
    alarms = (bool(Simulation(seed, commits, {}).figures_alone()) for seed in range(400))
    assert share(alarms) <= 0.025


def test_a_step_in_figures_alone_is_found():
    def is_found(seed):
        changes = Simulation(seed, 100, {(at := 10 + seed % 80): 1.25}).figures_alone()
        return any(change[:2] == (at - 1, at) for change in changes)

    assert share(map(is_found, range(400))) >= 0.93


def steps(*factors):
    return {(n, n + 1): (np.log(f), 0.02, 4, "changed") for n, f in enumerate(factors)}


def open_losses(level):
    losses = (s for s in standings(level) if s.size > 0 and not s.ended_by)
    return {s.change.end: round(np.exp(s.size), 2) for s in losses}


@pytest.mark.parametrize(
    ("factors", "expected"),
    [
        ([1.3, 1.2, 1 / 1.3], {2: 1.2}),
        ([1.3, 1.2, 1 / 1.2], {1: 1.3}),
        ([1.96, 1 / 1.85], {}),
        ([2, 1 / 1.6], {1: 1.25}),
        ([2, 1 / 1.4, 1 / 1.4], {}),
        ([1.3, 1 / 2, 1.2], {3: 1.2}),
        ([1 / 2, 2], {2: 2}),
    ],
)
def test_a_loss_is_open_for_as_much_as_is_left_of_it(factors, expected):
    assert open_losses(level_from(steps(*factors))[0]) == expected


def test_measuring_against_the_last_good_commit_shows_what_a_revert_left():
    rows = {**steps(1.96, 1 / 1.85), (0, 2): (np.log(1.06), 0.01, 8, "changed")}
    assert open_losses(level_from(rows)[0]) == {1: 1.06}


def test_small_ratios_are_not_added_up():
    level, _ = level_from({(n, n + 1): (0.02, 0.001, 1, "unchanged") for n in range(20)})
    assert not level.changes and ANSWERS[level.answers(0, np.array([20]))[0]] == "unchanged"


def test_a_noisy_ratio_that_points_to_a_slowdown_is_a_doubt():
    rows = {(0, 1): (0.25, 0.2, 20, "too noisy"), (1, 2): (0.1, 0.2, 20, "too noisy")}
    level, _ = level_from(rows)
    assert ANSWERS[level.answers(0, np.array([1]))[0]] == "seems slower"
    assert len(level.changes) == 1 and level.gaps() == [[0, 2, ANSWERS.index("too noisy")]]


def test_a_change_over_many_commits_has_few_corners():
    rows = {(n, n + 1): (0.001, 0.01, 1, "unchanged") for n in range(1000)}
    level, _ = level_from({**rows, (0, 1000): (0.7, 0.01, 4, "changed")})
    assert len(level.corners()) <= 34 and level.at(500) == pytest.approx(0.35, 0.01)


def test_a_revert_shows_in_the_figures_of_a_machine_that_flips_between_two_speeds():
    times = np.array([0, 0.7, 0, 0.7, 0.7, 1.4, 0.7, 0])
    rows = {(3, 4): (0.7, 0.02, 4, "changed")}
    assert open_losses(level_from(rows, [Figures(np.arange(7), times[:7])])[0]) == {4: 2.01}
    assert open_losses(level_from(rows, [Figures(np.arange(8), times)])[0]) == {}


def test_one_outlier_is_no_step_but_a_halving_at_the_tip_is():
    def found(*times):
        level, _ = level_from({}, [Figures(np.arange(len(times)), np.log(times))])
        return [change[:2] for change in level.changes]

    assert found(*[1] * 10, 2, *[1] * 10) == []
    assert found(*[1] * 10, 2) == [(9, 10)]
    assert found(1, 1.18) == [(0, 1)]
