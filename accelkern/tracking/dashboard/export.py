"""The history as files: JSON for the pages and for scripts, CSV for spreadsheets."""

import csv
import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from ..results.formats import FLAG, HIGH, LOW, VALUE
from ..statistics.steps import figure_noise, level
from .commits import Links
from .findings import Finding, times
from .series import History, Pool, Table, Track

FORMAT = 1


@dataclass(frozen=True)
class Source:
    """What the machine filter offers: one machine's figures, or a pool's paired ratios."""

    pool: Pool
    track: Track | None

    @property
    def name(self) -> str:
        return self.track.name if self.track else f"{self.pool.name} (paired)"

    @property
    def slug(self) -> str:
        return slug(self.track.name) if self.track else f"{slug(self.pool.name)}-paired"

    @property
    def table(self) -> Table:
        return self.track.figures if self.track else self.pool.ratios

    @property
    def cases(self) -> list[int]:
        return self.track.cases if self.track else list(self.table.cases)


def sources(history: History) -> list[Source]:
    """Most recently measured first."""
    found = [Source(pool, track) for pool in history.pools for track in (*pool.tracks, None)]
    found = [source for source in found if source.cases]
    return sorted(found, key=lambda source: (-source.table.positions[-1], -len(source.cases)))


def slug(name: str) -> str:
    """A file name that is safe on every system and in a URL, and differs where names do."""
    plain = re.sub(r"[^A-Za-z0-9_-]+", "-", name)[:100]
    return plain if plain == name else f"{plain}-{hashlib.sha256(name.encode()).hexdigest()[:6]}"


def write_json(path: Path, data: Any) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(data, separators=(",", ":"), allow_nan=False), "utf-8")


def numbers(values: np.ndarray) -> list[Any]:
    """Five significant digits, and None for NaN."""
    with np.errstate(all="ignore"):
        digits = np.clip(4 - np.floor(np.log10(np.abs(values))), 0, 22)
    scale = 10**digits
    return np.where(np.isfinite(values), np.round(values * scale) / scale, np.array(None)).tolist()


def export(history: History, findings: list[Finding], links: Links, folder: Path) -> None:
    by_series = defaultdict(list)
    for finding in findings:
        by_series[finding.pool, finding.number].append(finding)
    listed = []
    for source in sources(history):
        families, latest = defaultdict(list), []
        for number in source.cases:
            case = history.catalog.cases[number]
            own = by_series[source.pool, number]
            entry = {
                "name": case.name,
                "benchmark": case.benchmark.name,
                "parameters": case.parameters,
            }
            if source.track:
                series = _figures(history, source.track, number)
                if series["value"][-1] is not None and not case.retired:
                    latest.append({**entry, "value": series["value"][-1]})
            else:
                series = _chained(source.pool, number, own)
            changes = [
                _change(finding)
                for finding in own
                if finding.state != "machine" or finding.track is source.track
            ]
            families[case.benchmark.family].append({**entry, **series, "changes": changes})
        files = {family: f"{source.slug}/{slug(family)}.series.json" for family in sorted(families)}
        for family, cases in families.items():
            write_json(folder / files[family], {"format": FORMAT, "cases": cases})
        if source.track:
            _write_latest(folder / source.slug / "latest.json", source.track, latest)
        _write_table(folder / f"{source.slug}.csv", history, source)
        listed.append(
            {
                "name": source.name,
                "slug": source.slug,
                "paired": source.track is None,
                "families": files,
                "positions": source.table.positions.tolist(),
                "upgrades": source.track.upgrades if source.track else {},
                "peers": bool(source.track and source.track.peers),
            }
        )
    _write_index(folder / "index.json", history, links, listed)
    write_json(
        folder / "changes.json",
        {"format": FORMAT, "changes": [_spelled_out(history, finding) for finding in findings]},
    )


def _figures(history: History, track: Track, number: int) -> dict[str, Any]:
    positions, cells = track.figures.series(number)
    case = history.catalog.cases[number]
    return {
        "position": positions.tolist(),
        "value": numbers(cells[:, VALUE]),
        "low": numbers(cells[:, LOW]),
        "high": numbers(cells[:, HIGH]),
        "noise": round(figure_noise(times(track, number, case).times), 5),
        "failed": {
            position: track.runs[position].meta.failed.get(case.name, "")
            for position in positions[cells[:, FLAG] != 0].tolist()
        },
    }


def _chained(pool: Pool, number: int, findings: list[Finding]) -> dict[str, Any]:
    """Speed in percent of the first commit's.

    Multiplying all ratios would add up their noise too, so each is applied to the level that the
    steps and drifts before it have left.
    """
    positions, cells = pool.ratios.measured(number)
    changes = [finding.change for finding in findings if finding.state != "machine"]
    parents = 100 * np.exp(-level(changes, positions - 1))
    # The series starts at the first commit's parent, so that a step in the first ratio shows.
    positions = np.concatenate([positions[:1] - 1, positions])
    cells = np.concatenate([np.ones_like(cells[:1]), cells])
    parents = np.concatenate([parents[:1], parents])
    with np.errstate(divide="ignore"):
        return {
            "position": positions.tolist(),
            "value": numbers(parents / cells[:, VALUE]),
            "low": numbers(parents / cells[:, HIGH]),
            "high": numbers(parents / cells[:, LOW]),
            "failed": {},
        }


def _change(finding: Finding) -> dict[str, Any]:
    change = finding.change
    return {
        "start": change.start,
        "end": change.end,
        "ratio": round(float(np.exp(change.size)), 4),
        "evidence": change.evidence,
        "state": finding.state,
        "note": finding.note,
    }


def _spelled_out(history: History, finding: Finding) -> dict[str, Any]:
    return {
        "case": finding.case.name,
        "machine": finding.track.name,
        **_change(finding),
        "start": history.commits[finding.change.start].hash,
        "end": history.commits[finding.change.end].hash,
    }


def _write_latest(path: Path, track: Track, cases: list[dict[str, Any]]) -> None:
    peers = track.peers and {"commit": track.peers.commit, "cases": track.peers.cases}
    write_json(path, {"format": FORMAT, "cases": cases, "peers": peers})


def _write_index(path: Path, history: History, links: Links, listed: list[dict[str, Any]]) -> None:
    measured = {position for source in listed for position in source["positions"]}
    measured |= {position - 1 for position in measured if position}
    commits = {
        c.position: {"hash": c.hash, "time": c.time, "subject": c.subject, "tags": c.tags}
        for c in history.commits
        if c.position in measured
    }
    benchmarks = {
        name: {
            "family": benchmark.family,
            "axes": benchmark.axes,
            "unit": benchmark.unit,
            "higher_is_better": benchmark.higher_is_better,
            "retired": benchmark.retired,
            "control": bool(benchmark.declared("control")),
            "study": benchmark.declared("study"),
        }
        for name, benchmark in history.catalog.benchmarks.items()
    }
    write_json(
        path,
        {
            "format": FORMAT,
            "commit_url": links.prefix,
            "commits": commits,
            "benchmarks": benchmarks,
            "sources": listed,
        },
    )


def _write_table(path: Path, history: History, source: Source) -> None:
    """A row for each commit and a column for each case."""
    positions = source.table.positions
    columns, header = [], ["commit", "date", "subject"]
    for number in source.cases:
        case = history.catalog.cases[number]
        at, cells = source.table.series(number)
        column = np.full(len(positions), None)
        column[positions.searchsorted(at)] = [
            "failed" if value is None else value for value in numbers(cells[:, VALUE])
        ]
        columns.append(column)
        header.append(f"{case.name} [{case.benchmark.unit if source.track else 'time ratio'}]")
    rows = (
        [commit.hash, date(commit.time), as_text(commit.subject), *values]
        for position, *values in zip(positions, *columns, strict=True)
        for commit in [history.commits[position]]
    )
    write_csv(path, header, rows)


def write_csv(path: Path, header: list[str], rows: Iterable[list[Any]]) -> None:
    # The byte-order mark is what tells Excel that the file is UTF-8.
    with path.open("w", newline="", encoding="utf-8-sig") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(map(as_text, header))
        writer.writerows(rows)


def as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return "'" + cell if cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def date(time: float) -> str:
    return datetime.fromtimestamp(time, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
