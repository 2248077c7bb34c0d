"""asv's own explorer, fed with the dashboard's levels and regressions.

Stock `asv publish` reads every result three times and fits its steps in pure Python, which takes
minutes on a long history, and it drops renamed series. The pages and their data formats are asv's.
"""

import shutil
import time
from collections import defaultdict
from html import escape
from importlib.resources import files
from itertools import product
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import asv
import numpy as np
from asv.graph import Graph
from asv.plugins.summarygrid import SummaryGrid
from asv.plugins.summarylist import SummaryList

from ..dashboard.catalog import Benchmark
from ..dashboard.commits import Links
from ..dashboard.export import numbers, write_json
from ..dashboard.findings import Analysis, Finding
from ..dashboard.history import History, Machine
from ..dashboard.trends import Trend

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

    def __init__(self, history: History, machine: Machine, benchmark: Benchmark) -> None:
        self.machine, self.benchmark = machine, benchmark
        self.params = {"branch": history.branch, "machine": machine.name}
        self.path = Path(Graph.get_file_path(self.params, benchmark.name)).as_posix() + ".json"
        grid = product(*benchmark.description["params"])
        self.columns = {values: column for column, values in enumerate(grid)}
        self.trends: dict[int, Trend] = {}  # by column
        self.steps: list[list[tuple[int, int, float, float, float]]] = [[] for _ in self.columns]
        self.thumbnails: list[tuple[np.ndarray, np.ndarray]] = []

    def get_steps(self) -> Any:
        return self.steps if self.benchmark.axes else self.steps[0]

    def write(self, folder: Path, revision: np.ndarray) -> None:
        """Its levels, at the commits that were measured."""
        positions = np.unique(np.concatenate([t.level.positions for t in self.trends.values()]))
        table = np.full((len(positions), len(self.columns)), np.nan)
        for column, trend in self.trends.items():
            own, changes = trend.level.positions, trend.level.changes
            table[positions.searchsorted(own), column] = trend.values(self.machine, own)
            firsts = np.array([own[0], *(change.end for change in changes)])
            lasts = [*(change.start for change in changes), own[-1]]
            values, highs = (
                trend.values(self.machine, firsts),
                trend.interval(self.machine, firsts)[1],
            )
            for first, last, value, high in zip(firsts, lasts, values, highs, strict=True):
                span = int(revision[first]), int(revision[last]) + 1
                self.steps[column].append((*span, value, value, high - value))
            corners = trend.level.corners()
            self.thumbnails.append((revision[corners], np.log(trend.values(self.machine, corners))))
        rows = numbers(table if self.benchmark.axes else table[:, 0])
        write_json(folder / self.path, list(zip(revision[positions].tolist(), rows, strict=True)))


def write_explorer(
    project: dict[str, str], links: Links, branches: list[Analysis], folder: Path
) -> None:
    _copy_pages(folder)
    plots: dict[str, list[Plot]] = defaultdict(list)
    regressions, described = [], {}
    revisions: dict[str, int] = {}
    histories = [analysis.history for analysis in branches]
    for history, analysis in zip(histories, branches, strict=True):
        revision = np.array([revisions.setdefault(c.hash, len(revisions)) for c in history.commits])
        for plot in _plots(analysis):
            benchmark = plot.benchmark
            direction = {"higher_is_better": benchmark.higher_is_better}
            described[benchmark.name] = {**benchmark.description, **direction}
            plot.write(folder, revision)
            plots[benchmark.name].append(plot)
            for column, trend in plot.trends.items():
                own = [each for each in analysis.findings[trend] if each.state == "open"]
                # asv's list has no way to say that one is in doubt.
                own = [each for each in own if each.change.evidence != "unconfirmed"]
                if own and trend.machine is plot.machine and not history.is_stale(trend.pool):
                    regressions.append(_regression(plot, column, own, revision))
    for name, group in plots.items():
        write_json(
            folder / (Graph.get_file_path({"summary": ""}, name) + ".json"), _thumbnail(group)
        )
    graphs = SimpleNamespace(get_graph_group=plots.__getitem__)
    SummaryList.publish(SimpleNamespace(html_dir=folder), None, described, graphs, revisions)
    write_json(folder / "regressions.json", {"regressions": regressions})

    commits = {revisions[c.hash]: c for history in histories for c in history.commits}
    params = [{"branch": h.branch, "machine": m.name} for h in histories for m in h.machines]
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
    now = int(time.time() * 1000)
    write_json(folder / "info.json", {"asv-version": asv.__version__, "timestamp": now})


def _plots(analysis: Analysis) -> list[Plot]:
    plots: dict[tuple[Machine, Benchmark], Plot] = {}
    for trend in analysis.findings:
        benchmark, values = trend.series
        for machine in [] if benchmark.retired else trend.heights:
            if (machine, benchmark) not in plots:
                plots[machine, benchmark] = Plot(analysis.history, machine, benchmark)
            if (column := plots[machine, benchmark].columns.get(values)) is not None:
                plots[machine, benchmark].trends[column] = trend
    return [plot for plot in plots.values() if plot.trends]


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
) -> list[Any]:
    jumps = [
        [None if end - start == 1 else int(revision[start]), int(revision[end]), *finding.figures]
        for finding in findings
        for start, end in [finding.change[:2]]
    ]
    name, index = findings[0].trend.series.name, column if plot.benchmark.axes else None
    return [name, plot.path, plot.params, index, jumps[-1][3], jumps[0][2], jumps]


def _thumbnail(plots: list[Plot]) -> list[tuple[int, float]]:
    """The geometric mean of all levels."""
    lines = [line for plot in plots for line in plot.thumbnails]
    revisions = np.unique(np.concatenate([line[0] for line in lines]))
    revisions = revisions[:: len(revisions) // THUMBNAIL_POINTS + 1]
    mean = np.mean([np.interp(revisions, *line) for line in lines], axis=0)
    return list(zip(revisions.tolist(), numbers(np.exp(mean)), strict=True))
