"""What the front page, the badge and the feed say."""

import re
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import urlencode

import numpy as np

from .catalog import Series
from .commits import Commit
from .findings import Analysis, Failure, Finding, failures
from .history import Machine
from .trends import Trend
from .words import counted

SPARK_WIDTH, SPARK_HEIGHT, SPARK_POINTS = 120, 28, 40
COUNT_SUFFIXES = {"": 1, "Ki": 2**10, "Mi": 2**20, "Gi": 2**30}
# The sections that list what is still to be dealt with: worst first, and the others newest first.
PRESSING = "regressions", "unconfirmed", "report-only", "stale"


@dataclass
class Group:
    """The findings that one commit, or one range of commits, answers for; worst first."""

    base: Commit
    head: Commit
    is_confirmed: bool
    findings: list[Finding]

    @property
    def span(self) -> int:
        return self.head.position - self.base.position

    @property
    def worst(self) -> Finding:
        return self.findings[0]

    @property
    def machines(self) -> str:
        return ", ".join({finding.trend.pool.name: None for finding in self.findings})

    @property
    def url(self) -> str:
        machine = self.worst.trend.machine.name
        query = {"machine": machine, "base": self.base.hash, "head": self.head.hash}
        return "compare.html?" + urlencode(query)


class FamilyBandwidth(NamedTuple):
    family: str
    cases: list[tuple[Series, float]]
    median: float


class Roofline(NamedTuple):
    machine: Machine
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
    def __init__(self, analysis: Analysis) -> None:
        self.history = history = analysis.history
        self.stale = [pool for pool in history.pools if history.is_stale(pool)]
        self.live = [pool for pool in history.pools if pool not in self.stale]

        members = defaultdict(list)
        for own in analysis.findings.values():
            for finding in own:
                if section := self._section(finding, own):
                    start, end, _, evidence = finding.change
                    members[section, start, end, evidence != "unconfirmed"].append(finding)
        self.sections: dict[str, list[Group]] = defaultdict(list)
        for (section, start, end, is_confirmed), own in members.items():
            own.sort(key=lambda finding: -abs(finding.standing.size))
            group = Group(history.commits[start], history.commits[end], is_confirmed, own)
            self.sections[section].append(group)
        for section, groups in self.sections.items():
            groups.sort(key=lambda group: -group.head.position)
            if section in PRESSING:
                groups.sort(key=lambda group: -group.worst.standing.size)

        self.failures: dict[tuple[Machine, int], list[Failure]] = defaultdict(list)
        for failure in (each for pool in self.live for each in failures(history, pool)):
            self.failures[failure.machine, failure.since].append(failure)
        self.failing = sum(map(len, self.failures.values()))
        self.rooflines = [
            line
            for pool in self.live
            for machine in pool.machines
            for line in rooflines(analysis.trends[pool], machine)
        ]

    def _section(self, finding: Finding, others: list[Finding]) -> str | None:
        if finding.trend.series.retired:
            return None
        if finding.state == "gain":
            # A gain that only undoes a loss is listed once, as that loss's recovery.
            undone = sum(f.change.size for f in others if f.standing.ended_by == finding.change)
            return "improvements" if -finding.change.size > 1.5 * undone else None
        if finding.state != "open":
            return finding.state
        if finding.trend.pool in self.stale:
            return "stale"
        if not finding.trend.blocks:
            return "report-only"
        return "unconfirmed" if finding.change.evidence == "unconfirmed" else "regressions"

    @property
    def status(self) -> Status:
        if groups := self.sections["regressions"]:
            return Status("bad", counted(len(groups), "open regression"))
        if self.failing:
            return Status("bad", counted(self.failing, "failing case"))
        if groups := self.sections["unconfirmed"]:
            return Status("warn", counted(len(groups), "unconfirmed slowdown"))
        if not self.live:
            return Status("warn", "stale results" if self.stale else "no results")
        if all(len(pool.positions) < 2 for pool in self.live):
            return Status("warn", "too few commits to compare")
        return Status("good", "no open regressions")


def spark(finding: Finding) -> dict[str, str]:
    """A small picture of the level around a finding: SVG points of all of it, and of the change."""
    change, trend = finding.change, finding.trend
    first, last = trend.level.positions.searchsorted([change.start, change.end])
    positions = trend.level.positions[max(first - SPARK_POINTS // 2, 0) : last + SPARK_POINTS // 2]
    values = trend.level.at(positions) * (-1 if trend.series.benchmark.higher_is_better else 1)
    xs = np.linspace(2, SPARK_WIDTH - 2, len(values))
    ys = np.interp(values, [values.min(), values.max()], [SPARK_HEIGHT - 2, 2])
    points = np.array([f"{x:.0f},{y:.0f}" for x, y in zip(xs, ys, strict=True)])
    inside = (change.start <= positions) & (positions <= change.end)
    return {"line": " ".join(points), "change": " ".join(points[inside])}


def graph_url(machine: Machine, series: Series) -> str:
    benchmark = series.benchmark
    query = {"machine": machine.name, "family": benchmark.family, "benchmark": benchmark.name}
    query |= {f"p.{axis}": value for axis, value in series.parameters.items()}
    return "history.html?" + urlencode(query)


def rooflines(trends: list[Trend], machine: Machine) -> list[Roofline]:
    current = [
        (trend.series, float(trend.values(machine, trend.level.positions[-1])))
        for trend in trends
        if machine in trend.heights and not trend.series.retired
    ]
    found = []
    for control, limit in (each for each in current if each[0].benchmark.declared("control")):
        backend, unit = control.parameters.get("backend"), control.benchmark.unit
        by_family = defaultdict(list)
        for series, value in current:
            is_alike = (series.benchmark.unit, series.parameters.get("backend")) == (unit, backend)
            if is_alike and not series.benchmark.declared("control"):
                by_family[series.benchmark.family].append((series, value))
        families = []
        for family, cases in by_family.items():
            largest = max(_size(series) for series, _ in cases)
            cases = [each for each in cases if _size(each[0]) == largest]
            families.append(FamilyBandwidth(family, cases, float(np.median([v for _, v in cases]))))
        if families:
            families.sort(key=lambda family: -family.median)
            found.append(Roofline(machine, backend or "", limit, unit, families))
    return found


def _size(series: Series) -> float:
    count = re.fullmatch(r"(\d+)([KMG]i|)", series.parameters.get("size", ""))
    return int(count[1]) * COUNT_SUFFIXES[count[2]] if count else 0
