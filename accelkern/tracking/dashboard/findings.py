"""What changed in a history, whether it still stands, and what fails now."""

import contextlib
import math
import re
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from ..builds.git import Git
from ..model import accepted
from ..model.errors import UserError
from ..model.policy import Policy
from ..results.formats import FAILED, Cause
from ..statistics.levels import Change
from ..statistics.regressions import Standing, standings
from .catalog import Series
from .history import History, Machine, Pool
from .settings import Settings
from .trends import Trend, trends_of

# Another machine's gain ends a loss if it is at least this share of it.
MOST_OF_A_LOSS = 0.75

State = Literal["open", "recovered", "accepted", "gain"]


@dataclass(frozen=True)
class Finding:
    """A change of one series in one pool. An open loss has the size that is left of it."""

    trend: Trend
    standing: Standing
    state: State
    note: str

    @property
    def change(self) -> Change:
        return self.standing.change

    @property
    def figures(self) -> tuple[float, float]:
        """The level before it, and that with its size."""
        before = float(self.trend.values(self.trend.machine, self.change.start))
        is_rate = self.trend.series.benchmark.higher_is_better
        return before, before * math.exp(-self.standing.size if is_rate else self.standing.size)

    @property
    def cause(self) -> Cause:
        found = self.trend.pool.cause(self.trend.series.name, self.change.start, self.change.end)
        return found or Cause([], {})


class Analysis(NamedTuple):
    history: History
    trends: dict[Pool, list[Trend]]
    findings: dict[Trend, list[Finding]]


class Failure(NamedTuple):
    machine: Machine
    series: Series
    since: int
    message: str


def analyse(git: Git, settings: Settings, history: History) -> Analysis:
    policy = Policy(settings.thresholds, None, history.branch)
    position = {commit.hash: commit.position for commit in history.commits}
    first_positions = {
        pattern: position.get(git.commit(name), -1) if name else math.inf
        for pattern, name in settings.first_commits.items()
    }
    entries = _entries(git, position, history.commits[-1].hash)
    trends = {pool: trends_of(history, pool, policy) for pool in history.pools}
    findings = {}
    for trend in (trend for own in trends.values() for trend in own):
        name = f"{trend.series.name}@{history.branch}"
        first = max((at for key, at in first_positions.items() if re.match(key, name)), default=-1)
        own = [each for each in standings(trend.level) if each.change.end > first]
        findings[trend] = [_finding(trend, each, own, entries) for each in own]
    _end_by_other_pools(findings)
    return Analysis(history, trends, findings)


def _entries(git: Git, position: dict[str, int], tip: str) -> list[tuple[int, accepted.Entry]]:
    """Each entry of accepted.toml with the position of the commit that added it."""
    entries = []
    edits = git.text_of("log", "--first-parent", "--format=%H", tip, "--", accepted.FILE)
    for commit in edits.split()[::-1]:
        with contextlib.suppress(UserError):  # a malformed file accepts nothing
            added = git.accepted_between(f"{commit}^", commit)
            entries += [(position[commit], entry) for entry in added]
    return entries


def _finding(
    trend: Trend, own: Standing, every: list[Standing], entries: list[tuple[int, accepted.Entry]]
) -> Finding:
    change, note = own.change, ""
    if change.evidence == "unconfirmed":
        upgrades = trend.machine.upgrades.items()
        if texts := [text for at, text in upgrades if change.start < at <= change.end]:
            note = f"coincides with {'; '.join(texts)}"
    if change.size < 0 or own.ended_by:
        return Finding(trend, own, "gain" if change.size < 0 else "recovered", note)
    for at, entry in entries:
        # An entry is for its own commit's loss if there is one, and else for those before it.
        losses = [s.change for s in every if s.change.start < at <= s.change.end and s.size > 0]
        if change.start < at and losses in ([], [change]) and entry.covers(trend.series.name):
            return Finding(trend, own, "accepted", entry.reason)
    return Finding(trend, own, "open", note)


def _end_by_other_pools(findings: dict[Trend, list[Finding]]) -> None:
    """A loss may be undone by a commit that only its machine's successor has measured."""
    gains: dict[int, list[Finding]] = defaultdict(list)
    for trend, own in findings.items():
        undoing = {finding.standing.ended_by for finding in own}
        gains[trend.number] += [f for f in own if f.state == "gain" and f.change not in undoing]
    for trend, own in findings.items():
        for index, loss in enumerate(own):
            for gain in gains[trend.number] if loss.state == "open" else []:
                is_later = gain.change.end > trend.level.positions[-1] >= loss.change.end
                is_later &= gain.change.start >= loss.change.end
                if is_later and -gain.change.size >= MOST_OF_A_LOSS * loss.standing.size:
                    standing = loss.standing._replace(ended_by=gain.change)
                    note = f"the gain was measured on {gain.trend.pool.name}"
                    own[index] = replace(loss, standing=standing, state="recovered", note=note)


def failures(history: History, pool: Pool) -> list[Failure]:
    """The cases whose latest attempt, on whichever machine of a pool, failed."""
    found = []
    for number in pool.numbers:
        series = history.catalog.series[number]
        machine = max(pool.machines, key=lambda m: m.attempts(number)[0].max(initial=-1))
        positions, figures = machine.attempts(number)
        if not len(figures) or figures[-1] != FAILED or series.retired:
            continue
        later = [run for m in pool.machines for at, run in m.runs.items() if at > positions[-1]]
        run = machine.runs[positions[-1]]
        # A commit that does not build says nothing of its successors, whichever cases they run.
        is_past = later and not np.isfinite(run.figures).any()
        if not is_past and not any(series.name in each.meta.skipped for each in later):
            since = positions[np.flatnonzero(figures != FAILED).max(initial=-1) + 1]
            message = run.meta.failed.get(series.name, "")
            found.append(Failure(machine, series, int(since), message))
    return found
