"""The history as files: JSON for the pages and for scripts, CSV for spreadsheets."""

import csv
import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from ..results.formats import FAILED
from ..statistics.levels import ANSWERS, Level
from .commits import Links
from .findings import Analysis, Finding
from .history import History, Machine
from .trends import Trend
from .words import amount, date, worse_and_better

FORMAT = 2


def slug(name: str) -> str:
    """A file name that is safe on every system and in a URL, and differs where names do."""
    plain = re.sub(r"[^A-Za-z0-9_-]+", "-", name)[:100]
    return plain if plain == name else f"{plain}-{hashlib.sha256(name.encode()).hexdigest()[:6]}"


def write_json(path: Path, data: Any) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(_text(data), "utf-8")


def _text(data: Any) -> str:
    return json.dumps(data, separators=(",", ":"), allow_nan=False)


def numbers(values: np.ndarray, significant: int = 5) -> list[Any]:
    """With so many digits, and None for NaN."""
    with np.errstate(all="ignore"):
        digits = np.clip(significant - 1 - np.floor(np.log10(np.abs(values))), 0, 22)
    scale = 10**digits
    return np.where(np.isfinite(values), np.round(values * scale) / scale, np.array(None)).tolist()


def export(analysis: Analysis, links: Links, folder: Path) -> None:
    history, listed = analysis.history, []
    for pool, trends in analysis.trends.items():
        for machine in pool.machines:
            name, own = slug(machine.name), set(machine.numbers)
            shown = [t for t in trends if t.number in own or t.machine is machine]
            files = {}
            for family, members in groupby(sorted(shown, key=_family), _family):
                files[family] = f"{name}/{slug(family)}.series.json"
                _write_series(folder / files[family], machine, members, analysis)
            peers = machine.peers and {"commit": machine.peers.commit, "cases": machine.peers.cases}
            latest = {"format": FORMAT, "cases": _latest(machine, shown), "peers": peers}
            write_json(folder / name / "latest.json", latest)
            _write_table(folder / f"{name}.csv", history, machine)
            listed.append(
                {
                    "name": machine.name,
                    "slug": name,
                    "pool": pool.name,
                    "stale": history.is_stale(pool),
                    "families": files,
                    "positions": pool.positions.tolist(),
                    "upgrades": machine.upgrades,
                    "peers": bool(peers),
                }
            )
    _write_index(folder / "index.json", history, links, listed)
    changes = [_spelled_out(history, f) for own in analysis.findings.values() for f in own]
    write_json(folder / "changes.json", {"format": FORMAT, "changes": changes})


def _family(trend: Trend) -> str:
    return trend.series.benchmark.family


def _identity(trend: Trend) -> dict[str, Any]:
    series = trend.series
    return {
        "name": series.name,
        "benchmark": series.benchmark.name,
        "parameters": series.parameters,
    }


def _write_series(
    path: Path, machine: Machine, trends: Iterable[Trend], analysis: Analysis
) -> None:
    """Case by case, since a long history's numbers take far more memory than their text."""
    cases = (_text(_series(machine, trend, analysis.findings[trend])) for trend in trends)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f'{{"format":{FORMAT},"cases":[{",".join(cases)}]}}', "utf-8")


def _series(machine: Machine, trend: Trend, findings: list[Finding]) -> dict[str, Any]:
    level, (tried, figures) = trend.level, machine.attempts(trend.number)
    positions = np.union1d(level.positions, tried)
    values = np.full(len(positions), np.nan)
    values[positions.searchsorted(tried)] = figures
    corners = level.corners()
    low, high = trend.interval(machine, corners) if len(corners) else (corners, corners)
    return {
        **_identity(trend),
        "position": positions.tolist(),
        "value": numbers(values),
        "failed": {
            position: machine.runs[position].meta.failed.get(trend.series.name, "")
            for position in tried[figures == FAILED].tolist()
        },
        "level": {
            "position": corners.tolist(),
            "time": np.exp(level.at(corners)).tolist(),
            "value": numbers(trend.values(machine, corners), 10),  # the pages round it, once
            "low": numbers(low),
            "high": numbers(high),
        },
        "answers": _answers(level, corners),
        "gaps": level.gaps(),
        "methods": dict(list(machine.methods(trend.number).items())[1:]),
        "changes": [
            {**_change(finding), "words": amount(finding.change.size, trend.series.benchmark)}
            for finding in findings
        ],
    }


def _answers(level: Level, corners: np.ndarray) -> list[str]:
    """A digit for each corner and each later one. Commits between corners share their answers."""
    rows = (level.answers(base, corners[n + 1 :]) for n, base in enumerate(corners[:-1]))
    return [(row + ord("0")).astype("u1").tobytes().decode() for row in rows]


def _change(finding: Finding) -> dict[str, Any]:
    change, (_, size, margin, _) = finding.change, finding.standing
    ratio, left, low, high = np.exp([change.size, size, size - margin, size + margin]).round(4)
    return {
        "start": change.start,
        "end": change.end,
        "ratio": ratio,
        "present": {"ratio": left, "low": low, "high": high} if finding.state == "open" else None,
        "evidence": change.evidence,
        "state": finding.state,
        "note": finding.note,
    }


def _spelled_out(history: History, finding: Finding) -> dict[str, Any]:
    return {
        "case": finding.trend.series.name,
        "machine": finding.trend.machine.name,
        **_change(finding),
        "start": history.commits[finding.change.start].hash,
        "end": history.commits[finding.change.end].hash,
        "cause": finding.cause.lines,
        "dependencies": finding.cause.dependencies,
    }


def _latest(machine: Machine, trends: list[Trend]) -> list[dict[str, Any]]:
    """Each case's newest level; for the twins of a study, their figures at one commit."""
    twins = defaultdict(list)
    for trend in trends:
        if machine in trend.heights and not trend.series.retired:
            axis = (trend.series.benchmark.declared("study") or {}).get("axis")
            others = (value for key, value in trend.series.parameters.items() if key != axis)
            twins[trend.series.benchmark, *others].append(trend)
    latest = []
    for own in twins.values():
        figures = [machine.figures(trend.number) for trend in own]
        positions, counts = np.unique(np.concatenate([f[0] for f in figures]), return_counts=True)
        is_twin = bool(counts.max(initial=0) > 1)
        for trend, (measured, values) in zip(own, figures, strict=True):
            at = positions[counts == counts.max()][-1] if is_twin else trend.level.positions[-1]
            found = values[measured == at] if is_twin else trend.values(machine, np.array([at]))
            for value in numbers(found):
                entry = {"position": int(at), "value": value, "is_twin": is_twin}
                latest.append({**_identity(trend), **entry})
    return latest


def _write_index(path: Path, history: History, links: Links, listed: list[dict[str, Any]]) -> None:
    measured = {position for machine in listed for position in machine["positions"]}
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
            "words": worse_and_better(benchmark),
            "retired": benchmark.retired,
            "control": bool(benchmark.declared("control")),
            "study": benchmark.declared("study"),
        }
        for name, benchmark in history.catalog.benchmarks.items()
    }
    about = {"format": FORMAT, "commit_url": links.prefix, "answers": ANSWERS}
    write_json(path, {**about, "commits": commits, "benchmarks": benchmarks, "sources": listed})


def _write_table(path: Path, history: History, machine: Machine) -> None:
    """The figures as they were measured: a row for each commit and a column for each case."""
    table = np.full((len(machine.positions), len(machine.numbers)), np.nan)
    header = ["commit", "date", "subject"]
    for column, number in enumerate(machine.numbers):
        series, (positions, figures) = history.catalog.series[number], machine.attempts(number)
        table[machine.positions.searchsorted(positions), column] = figures
        header.append(f"{series.name} [{series.benchmark.unit}]")
    # The byte-order mark is what tells Excel that the file is UTF-8.
    with path.open("w", newline="", encoding="utf-8-sig") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(map(_as_text, header))
        for position, row in zip(machine.positions, table, strict=True):
            commit, cells = history.commits[position], numbers(row)
            for column in np.flatnonzero(row == FAILED).tolist():
                cells[column] = "failed"
            writer.writerow([commit.hash, date(commit.time), _as_text(commit.subject), *cells])


def _as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return "'" + cell if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
