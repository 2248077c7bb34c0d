"""What the front page says, in the order in which it says it."""

import math
import re
import shlex
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import urlencode

import numpy as np

from ..results.formats import FLAG, VALUE
from ..statistics.steps import level
from .catalog import Case
from .commits import Commit
from .export import Source
from .findings import Failure, Finding, failures
from .series import History, Pool, Track

SPARK_WIDTH, SPARK_HEIGHT, SPARK_POINTS = 120, 28, 40
COUNT_SUFFIXES = {"": 1, "Ki": 2**10, "Mi": 2**20, "Gi": 2**30}


@dataclass
class Group:
    """The findings that one commit, or one range of commits, answers for; worst first."""

    base: Commit
    head: Commit
    findings: list[Finding]

    @property
    def span(self) -> int:
        return self.head.position - self.base.position

    @property
    def worst(self) -> Finding:
        return self.findings[0]

    @property
    def confirmed(self) -> bool:
        return any(finding.change.evidence in ("paired", "drift") for finding in self.findings)

    @property
    def find_command(self) -> str:
        literal = re.sub(r"([.^$*+?()[\]{}|\\])", r"\\\1", self.worst.case.name)
        commits = f"{self.base.short}..{self.head.short}"
        return shlex.join(["asv", "find", commits, "--bench", f"^{literal}$"])


class FamilyBandwidth(NamedTuple):
    family: str
    cases: list[tuple[Case, float]]
    median: float


class Roofline(NamedTuple):
    track: Track
    backend: str
    limit: float
    unit: str
    families: list[FamilyBandwidth]

    @property
    def scale(self) -> float:
        """Cases that run in cache can be far above the roofline; they are drawn at the edge."""
        return self.limit * 1.25


class Status(NamedTuple):
    tone: str  # "good", "warn" or "bad"
    text: str


class Overview:
    def __init__(self, history: History, findings: list[Finding]) -> None:
        self.history = history
        current = [finding for finding in findings if not finding.case.retired]
        standing = [finding for finding in current if finding.state == "open"]
        self.regressions = self._groups(f for f in standing if f.change.evidence != "drift")
        self.drifts = self._groups(f for f in standing if f.change.evidence == "drift")
        self.recovered, self.accepted, self.machine_effects = (
            _newest_first(self._groups(f for f in current if f.state == state))
            for state in ("recovered", "accepted", "machine")
        )
        repaid: dict[tuple[Pool, int, int], float] = defaultdict(float)
        for finding in current:
            if finding.ended_by:
                repaid[finding.pool, finding.number, finding.ended_by.end] += finding.change.size
        # A gain that only undoes a loss is listed once, as that loss's recovery.
        self.gains = _newest_first(
            self._groups(
                f
                for f in current
                if f.state == "gain"
                and -f.change.size > 1.5 * repaid[f.pool, f.number, f.change.end]
            )
        )
        self.failures: dict[tuple[Track, int], list[Failure]] = defaultdict(list)
        for failure in failures(history):
            self.failures[failure.track, failure.since].append(failure)
        self.rooflines = [line for track in history.tracks for line in rooflines(history, track)]

    def _groups(self, findings: Iterable[Finding]) -> list[Group]:
        by_range = defaultdict(list)
        for finding in sorted(findings, key=lambda finding: -abs(finding.change.size)):
            by_range[finding.change.start, finding.change.end].append(finding)
        commits = self.history.commits
        return [Group(commits[a], commits[b], members) for (a, b), members in by_range.items()]

    @property
    def failing(self) -> int:
        return sum(map(len, self.failures.values()))

    @property
    def worst(self) -> Group | None:
        groups = self.regressions + self.drifts
        return max(groups, key=lambda g: (g.confirmed, g.worst.change.size), default=None)

    @property
    def status(self) -> Status:
        groups = self.regressions + self.drifts
        if confirmed := sum(group.confirmed for group in groups):
            return Status("bad", counted(confirmed, "open regression"))
        if self.failing:
            return Status("bad", counted(self.failing, "failing case"))
        if groups:
            return Status("warn", counted(len(groups), "unconfirmed regression"))
        if all(len(track.runs) < 2 for track in self.history.tracks):
            return Status("warn", "too few commits to compare")
        return Status("good", "no open regressions")

    @property
    def newest(self) -> Commit:
        return self.history.commits[max(max(track.runs) for track in self.history.tracks)]

    @property
    def measured_at(self) -> float:
        return max(run.time for track in self.history.tracks for run in track.runs.values())

    def spark(self, finding: Finding) -> dict[str, str] | None:
        """A small picture of the series around a finding: SVG points before, at and after it."""
        change, source = finding.change, source_of(finding)
        positions, cells = source.table.measured(finding.number)
        values = cells[:, VALUE]
        if source.track is None:
            values = np.exp(-level([change], positions - 1)) / values
            positions, values = np.r_[positions[0] - 1, positions], np.r_[1, values]
        first, last = positions.searchsorted([change.start, change.end])
        shown = slice(max(first - SPARK_POINTS // 2, 0), last + SPARK_POINTS // 2)
        positions, values = positions[shown], values[shown]
        if len(values) < 2 or not np.ptp(values):
            return None
        xs = np.linspace(2, SPARK_WIDTH - 2, len(values))
        ys = np.interp(values, [values.min(), values.max()], [SPARK_HEIGHT - 2, 2])
        points = np.array([f"{x:.0f},{y:.0f}" for x, y in zip(xs, ys, strict=True)])
        inside = (change.start <= positions) & (positions <= change.end)
        return {"line": " ".join(points), "change": " ".join(points[inside])}


def _newest_first(groups: list[Group]) -> list[Group]:
    return sorted(groups, key=lambda group: -group.head.position)


def source_of(finding: Finding) -> Source:
    """Where machines take turns, only the paired history has no gaps."""
    by_ratios = finding.change.evidence in ("paired", "drift") and len(finding.pool.tracks) > 1
    return Source(finding.pool, None if by_ratios else finding.track)


def graph_url(machine: str, case: Case) -> str:
    query = {"machine": machine, "family": case.benchmark.family, "benchmark": case.benchmark.name}
    query |= {f"p.{axis}": value for axis, value in case.parameters.items()}
    return "history.html?" + urlencode(query)


def rooflines(history: History, track: Track) -> list[Roofline]:
    current = []
    for number in track.cases:
        case, cells = history.catalog.cases[number], track.figures.series(number)[1]
        if not case.retired and not cells[-1, FLAG]:
            current.append((case, float(cells[-1, VALUE])))
    found = []
    for control, limit in current:
        if not control.benchmark.declared("control") or limit <= 0:
            continue
        backend, unit = control.parameters.get("backend"), control.benchmark.unit
        comparable = [
            (case, value)
            for case, value in current
            if case.benchmark.unit == unit and case.parameters.get("backend") == backend
            if not case.benchmark.declared("control")
        ]
        largest: dict[str, float] = defaultdict(float)
        for case, _ in comparable:
            largest[case.benchmark.family] = max(largest[case.benchmark.family], _size(case))
        by_family = defaultdict(list)
        for case, value in comparable:
            if _size(case) == largest[case.benchmark.family]:
                by_family[case.benchmark.family].append((case, value))
        families = [
            FamilyBandwidth(family, cases, float(np.median([value for _, value in cases])))
            for family, cases in by_family.items()
        ]
        if families:
            families.sort(key=lambda family: -family.median)
            found.append(Roofline(track, backend or "", limit, unit, families))
    return found


def _size(case: Case) -> float:
    count = re.fullmatch(r"(\d+)([KMG]i|)", case.parameters.get("size", ""))
    return int(count[1]) * COUNT_SUFFIXES[count[2]] if count else 0


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def amount(size: float, unit: str = "seconds") -> str:
    """The size of a change in words: "12% slower", "2.1× faster"."""
    factor = math.exp(abs(size))
    how_much = f"{factor:.1f}×" if factor >= 1.95 else f"{factor - 1:.0%}"
    worse, better = (
        ("slower", "faster") if unit.endswith(("seconds", "/s")) else ("worse", "better")
    )
    return f"{how_much} {worse if size > 0 else better}"


def figure(value: float, unit: str) -> str:
    if unit == "seconds":
        scales = ((1, "s"), (1e-3, "ms"), (1e-6, "µs"))
        scale, unit = next((entry for entry in scales if value >= entry[0]), (1e-9, "ns"))
        value /= scale
    digits = f"{value:,.0f}" if abs(value) >= 100 else f"{value:#.3g}"
    return f"{digits}\N{NO-BREAK SPACE}{unit}".strip()
