"""asv's own explorer, fed with the dashboard's series and steps.

Stock `asv publish` reads every result three times and fits its steps in pure Python, which takes
minutes on a long history, and it drops renamed series. The pages and their data formats are asv's.
"""

import shutil
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from html import escape
from importlib.resources import files
from itertools import pairwise, product
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import asv
import numpy as np
from asv import feed
from asv.graph import Graph
from asv.plugins.summarygrid import SummaryGrid
from asv.plugins.summarylist import SummaryList

from ..dashboard.catalog import Benchmark
from ..dashboard.commits import Links
from ..dashboard.export import numbers, write_json
from ..dashboard.findings import Finding
from ..dashboard.overview import amount, graph_url
from ..dashboard.series import History, Pool, Track
from ..results.formats import VALUE

# The places where asv's scripts take a rising figure for a worse one.
DIRECTION_FIXES = {
    "regressions.js": {
        "= new_value / old_value;": "= Math.exp(Math.abs(Math.log(new_value / old_value)));",
        "= last_value / best_value;": "= Math.exp(Math.abs(Math.log(last_value / best_value)));",
    },
    "summarylist.js": {
        "if (change > 5) {": (
            "if (index.benchmarks[row.name].higher_is_better) change = -change;\nif (change > 5) {"
        ),
    },
}
PAGES = [
    [SummaryGrid.name, SummaryGrid.button_label, SummaryGrid.description],
    [SummaryList.name, SummaryList.button_label, SummaryList.description],
    ["regressions", "Show regressions", "Display information about recent regressions"],
]
THUMBNAIL_POINTS = 300


class Plot:
    """One benchmark on one machine, with as much of asv's `Graph` as its list view needs."""

    def __init__(
        self, history: History, track: Track, benchmark: Benchmark, revision: np.ndarray
    ) -> None:
        self.params = {"branch": history.branch, "machine": track.name}
        self.path = Path(Graph.get_file_path(self.params, benchmark.name)).as_posix() + ".json"
        self.benchmark = benchmark
        grid = product(*benchmark.description["params"])
        self.cases = [history.catalog.number(benchmark, values) for values in grid]
        self.revisions = revision[track.figures.positions]
        self.values = np.full((len(self.revisions), len(self.cases)), np.nan)
        for column, case in enumerate(self.cases):
            positions, cells = track.figures.measured(case)
            self.values[track.figures.positions.searchsorted(positions), column] = cells[:, VALUE]
        self.steps: list[list[tuple[int, int, float, float, float]]] = [[] for _ in self.cases]

    def get_steps(self) -> Any:
        return self.steps if self.benchmark.axes else self.steps[0]

    def fit(self, column: int, steps: np.ndarray) -> None:
        present = ~np.isnan(self.values[:, column])
        positions, values = self.revisions[present], self.values[present, column]
        cuts = positions.searchsorted(steps)
        for left, right in pairwise(sorted({0, *cuts, len(positions)})):
            piece = values[left:right]
            middle = float(np.median(piece))
            spread = float(np.abs(piece - middle).mean())
            span = int(positions[left]), int(positions[right - 1]) + 1
            self.steps[column].append((*span, middle, float(piece.min()), spread))


def write_explorer(
    project: dict[str, str], links: Links, branches: dict[History, list[Finding]], folder: Path
) -> None:
    _copy_pages(folder)
    plots: dict[str, list[Plot]] = defaultdict(list)
    regressions, described = [], {}
    revisions: dict[str, int] = {}
    for history, findings in branches.items():
        revision = np.array([revisions.setdefault(c.hash, len(revisions)) for c in history.commits])
        by_series = defaultdict(list)
        for finding in findings:
            by_series[finding.pool, finding.number].append(finding)
        for pool, track, plot in _plots(history, revision):
            benchmark = plot.benchmark
            direction = {"higher_is_better": benchmark.higher_is_better}
            described[benchmark.name] = {**benchmark.description, **direction}
            for column, case in enumerate(plot.cases):
                own = by_series.get((pool, case), [])
                plot.fit(column, revision[[finding.change.end for finding in own]])
                if entry := _regression(
                    plot, column, [f for f in own if f.track is track], revision
                ):
                    regressions.append(entry)
            rows = numbers(plot.values if benchmark.axes else plot.values[:, 0])
            write_json(folder / plot.path, list(zip(plot.revisions.tolist(), rows, strict=True)))
            plots[benchmark.name].append(plot)
    for name, group in plots.items():
        write_json(
            folder / (Graph.get_file_path({"summary": ""}, name) + ".json"), _thumbnail(group)
        )
    graphs = SimpleNamespace(get_graph_group=plots.__getitem__)
    SummaryList.publish(SimpleNamespace(html_dir=folder), None, described, graphs, revisions)
    write_json(folder / "regressions.json", {"regressions": regressions})
    _write_feed(folder / "regressions.xml", project["project"], branches)

    commits = {revisions[c.hash]: c for history in branches for c in history.commits}
    params = [{"branch": h.branch, "machine": t.name} for h in branches for t in h.tracks]
    index = {
        **project,
        "show_commit_url": links.prefix or "#",
        "hash_length": 8,
        "revision_to_hash": {revision: commit.hash for revision, commit in commits.items()},
        "revision_to_date": {revision: commit.time * 1000 for revision, commit in commits.items()},
        "params": {key: sorted({entry[key] for entry in params}) for key in ("branch", "machine")},
        "graph_param_list": params,
        "benchmarks": described,
        "machines": {entry["machine"]: {"machine": entry["machine"]} for entry in params},
        # asv's graphs take a tag for HTML.
        "tags": {escape(tag): at for at, commit in commits.items() for tag in commit.tags},
        "pages": PAGES,
    }
    write_json(folder / "index.json", index)
    now = int(datetime.now(UTC).timestamp() * 1000)
    write_json(folder / "info.json", {"asv-version": asv.__version__, "timestamp": now})


def _plots(history: History, revision: np.ndarray) -> Iterator[tuple[Pool, Track, Plot]]:
    for pool in history.pools:
        for track in pool.tracks:
            measured = {history.catalog.cases[case].benchmark: None for case in track.cases}
            for benchmark in measured:
                if not benchmark.retired:
                    yield pool, track, Plot(history, track, benchmark, revision)


def _copy_pages(folder: Path) -> None:
    folder.mkdir()
    for page in (files("asv") / "www").iterdir():
        shutil.copyfile(str(page), folder / page.name)
    for name, fixes in DIRECTION_FIXES.items():
        script = (folder / name).read_text("utf-8")
        for old, new in fixes.items():
            script = script.replace(old, new)
        (folder / name).write_text(script, "utf-8")


def _regression(
    plot: Plot, column: int, findings: list[Finding], revision: np.ndarray
) -> list[Any] | None:
    standing = [f for f in findings if f.state == "open" and np.isfinite(f.before + f.after)]
    if not standing:
        return None
    jumps = [
        [None if end - start == 1 else int(revision[start]), int(revision[end]), f.before, f.after]
        for f in standing
        for start, end in [(f.change.start, f.change.end)]
    ]
    index = column if plot.benchmark.axes else None
    last, best = standing[-1].after, standing[0].before
    return [standing[0].case.name, plot.path, plot.params, index, last, best, jumps]


def _thumbnail(plots: list[Plot]) -> list[tuple[int, float]]:
    """The geometric mean of all series, each interpolated over its gaps."""
    revisions = np.unique(np.concatenate([plot.revisions for plot in plots]))
    revisions = revisions[:: len(revisions) // THUMBNAIL_POINTS + 1]
    series = [
        np.interp(revisions, plot.revisions[values > 0], np.log(values[values > 0]))
        for plot in plots
        for values in plot.values.T
        if (values > 0).any()
    ]
    if not series:
        return []
    return list(zip(revisions.tolist(), numbers(np.exp(np.mean(series, axis=0))), strict=True))


def _write_feed(path: Path, project: str, branches: dict[History, list[Finding]]) -> None:
    history, findings = next(iter(branches.items()))
    entries = []
    for finding in findings:
        if finding.state == "open" and not finding.case.retired:
            commit, case = history.commits[finding.change.end], finding.case
            title = (
                f"{amount(finding.change.size, case.benchmark.unit)} at {commit.short}: {case.name}"
            )
            link = "../" + graph_url(finding.track.name, case)
            time = datetime.fromtimestamp(commit.time, UTC)
            identity = [case.name, finding.pool.name, commit.hash]
            entries.append(feed.FeedEntry(title, time, link, id_context=identity))
    entries.sort(key=lambda entry: entry.updated, reverse=True)
    feed.write_atom(str(path), entries, "accelkern", f"{project} regressions", f"{project}.asv")
