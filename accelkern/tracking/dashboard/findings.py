"""What changed in a history, whether it still stands, and what fails now."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np

from ..results.formats import ALL_FAILED, BASE, CONFIRMED, FLAG, HEAD, HIGH, LOW, TOO_NOISY, VALUE
from ..statistics.steps import (
    PRIOR_FIGURE_NOISE,
    Change,
    Figures,
    Ratios,
    comeback,
    expected_noise,
    find_changes,
    settle,
    steadied,
)
from .catalog import Case
from .series import History, Pool, Track

DEFAULT_THRESHOLD = 0.05  # asv's own
# Figures on either side of a change whose median is quoted as "before" and "after".
QUOTED_FIGURES = 5

State = Literal["open", "recovered", "accepted", "gain", "machine"]


@dataclass(frozen=True)
class Rules:
    """asv's `regressions_*` settings and the accepted slowdowns, for one branch."""

    thresholds: dict[str, float] = field(default_factory=dict)
    first_positions: dict[str, float] = field(default_factory=dict)
    # Why the commits of a change may slow the named case, if they say so.
    acceptance: Callable[[str, Change], str | None] = lambda name, change: None

    def threshold(self, name: str) -> float:
        matching = (value for key, value in self.thresholds.items() if re.match(key, name))
        return float(np.log1p(max(matching, default=DEFAULT_THRESHOLD)))

    def first_position(self, name: str) -> float:
        matching = (value for key, value in self.first_positions.items() if re.match(key, name))
        return max(matching, default=-1)


@dataclass(frozen=True)
class Finding:
    pool: Pool
    track: Track  # the machine that shows it best
    number: int
    case: Case
    change: Change
    state: State
    remaining: float
    ended_by: Change | None
    note: str
    before: float
    after: float


class Failure(NamedTuple):
    track: Track
    case: Case
    since: int
    message: str


def times(track: Track, number: int, case: Case) -> Figures:
    positions, cells = track.figures.measured(number)
    positive = cells[:, VALUE] > 0
    logs = np.log(cells[positive, VALUE])
    return Figures(positions[positive], -logs if case.benchmark.higher_is_better else logs)


def ratios(pool: Pool, number: int) -> Ratios:
    positions, cells = pool.ratios.measured(number)
    significant = (cells[:, LOW] > 1) | (cells[:, HIGH] < 1)
    flags = cells[:, FLAG]
    logs = np.log(cells[:, VALUE])
    return Ratios(positions, logs, significant, flags == CONFIRMED, flags == TOO_NOISY)


def find(history: History, rules: Rules) -> list[Finding]:
    findings = []
    for pool in history.pools:
        numbers = sorted({number for track in pool.tracks for number in track.cases})
        cases = {number: history.catalog.cases[number] for number in numbers}
        controls = {
            case.parameters.get("backend"): [times(track, number, case) for track in pool.tracks]
            for number, case in cases.items()
            if case.benchmark.declared("control")
        }
        priors = [_priors(track, cases) for track in pool.tracks]
        for number, case in cases.items():
            name = f"{case.name}@{history.branch}"
            figures = [
                times(track, number, case)._replace(prior=prior[number])
                for track, prior in zip(pool.tracks, priors, strict=True)
            ]
            is_control = case.benchmark.declared("control")
            if not is_control and (control := controls.get(case.parameters.get("backend"))):
                figures = list(map(steadied, figures, control))
            changes = [
                replace(change, evidence="machine") if is_control else change
                for change in find_changes(ratios(pool, number), figures, rules.threshold(name))
                if change.end > rules.first_position(name)
            ]
            settled = settle(changes, rules.threshold(name))
            for change, fate in zip(changes, settled, strict=True):
                track = _witness(pool, number, change)
                own = next(f for t, f in zip(pool.tracks, figures, strict=True) if t is track)
                if not fate[1] and (back := comeback(own, change, rules.threshold(name))):
                    fate = 0.0, back
                reason = rules.acceptance(case.name, change)
                state = _state(change, fate[1], reason)
                note = reason if reason and state == "accepted" else _upgrades(track, change)
                quoted = _quoted(pool, track, number, change, changes)
                findings.append(
                    Finding(pool, track, number, case, change, state, *fate, note, *quoted)
                )
    return findings


def _priors(track: Track, cases: dict[int, Case]) -> dict[int, float]:
    """The noise of cases with the same unit and back end, or a case's spread within its runs."""
    alike = defaultdict(list)
    for number, case in cases.items():
        alike[case.benchmark.unit, case.parameters.get("backend")].append(number)
    priors = {}
    for numbers in alike.values():
        shared = expected_noise([times(track, number, cases[number]) for number in numbers])
        for number in numbers:
            cells = track.figures.measured(number)[1]
            cells = cells[(cells[:, LOW] > 0) & (cells[:, HIGH] > 0)]
            spread = np.log(cells[:, HIGH] / cells[:, LOW]).mean() if len(cells) else 0
            priors[number] = min(max(shared, float(spread)), PRIOR_FIGURE_NOISE)
    return priors


def _upgrades(track: Track, change: Change) -> str:
    """New versions that may explain a change, unless paired ratios already do."""
    if change.evidence in ("paired", "drift"):
        return ""
    return "; ".join(text for at, text in track.upgrades.items() if change.start < at <= change.end)


def _state(change: Change, ended_by: Change | None, reason: str | None) -> State:
    if change.evidence == "machine":
        return "machine"
    if change.size < 0:
        return "gain"
    if ended_by:
        return "recovered"
    return "accepted" if reason else "open"


def _witness(pool: Pool, number: int, change: Change) -> Track:
    def closeness(track: Track) -> tuple[bool, int]:
        positions = track.figures.measured(number)[0]
        return len(positions) > 0, (change.start in positions) + (change.end in positions)

    return max(pool.tracks, key=closeness)


def _quoted(
    pool: Pool, track: Track, number: int, change: Change, others: list[Change]
) -> tuple[float, float]:
    if change.evidence == "paired":
        positions, cells = pool.ratios.measured(number)
        cell = cells[positions.searchsorted(change.end)]
        return float(cell[BASE]), float(cell[HEAD])
    positions, cells = track.figures.measured(number)
    first = max((other.end for other in others if other.end <= change.start), default=0)
    last = min((other.start for other in others if other.start >= change.end), default=np.inf)
    before = cells[(first <= positions) & (positions <= change.start), VALUE][-QUOTED_FIGURES:]
    after = cells[(change.end <= positions) & (positions <= last), VALUE][:QUOTED_FIGURES]
    if not len(before) or not len(after):
        return np.nan, np.nan
    return float(np.median(before)), float(np.median(after))


def failures(history: History) -> list[Failure]:
    """The cases whose latest attempt, on whichever machine of a pool, failed."""
    found = []
    for pool in history.pools:
        latest: dict[int, tuple[int, Track]] = {}
        for track in pool.tracks:
            for number in track.cases:
                position = int(track.figures.series(number)[0][-1])
                if number not in latest or position > latest[number][0]:
                    latest[number] = position, track
        cases = history.catalog.cases
        last_run = {cases[n].benchmark: at for n, (at, _) in sorted(latest.items(), key=_position)}
        for number, (position, track) in latest.items():
            case = cases[number]
            positions, cells = track.figures.series(number)
            flags = cells[:, FLAG]
            # A broken build also marks the cases that only the full grid runs.
            mended = flags[-1] == ALL_FAILED and last_run[case.benchmark] > position
            if flags[-1] and not (mended or case.retired or _skipped_after(pool, case, position)):
                since = positions[np.flatnonzero(flags == 0).max(initial=-1) + 1]
                message = track.runs[position].meta.failed.get(case.name, "")
                found.append(Failure(track, case, int(since), message))
    return found


def _skipped_after(pool: Pool, case: Case, position: int) -> bool:
    name = case.name
    later = (run for track in pool.tracks for at, run in track.runs.items() if at > position)
    return any(name in run.meta.skipped for run in later)


def _position(item: tuple[int, tuple[int, Track]]) -> int:
    return item[1][0]
