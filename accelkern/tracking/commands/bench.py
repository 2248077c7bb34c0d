"""`accelkern bench`: measures the working tree, or compares it with a commit. It stores nothing."""

import json
import math
import time
from pathlib import Path
from typing import Any

from ..asv_plugin.project import Project, selection
from ..comparisons.change import Comparer
from ..experiment import locks, machine
from ..experiment.worker import Target
from ..model.case import Case
from ..model.errors import Failed
from ..model.figure import Figure, rooflines
from ..reports import figures as table
from ..reports import studies
from ..reports import verdict as report
from ..reports.terminal import Progress, clear_progress, console, say
from ..results.formats import FORMAT
from . import suite


def bench(pattern: str, full: bool, peers: bool, json_file: Path | None) -> int:
    with locks.exclusive_use(say):
        target, notes = suite.target_of(Project.find()), locks.foreign_use()
        figures = measure(target, suite.matching_cases(target, pattern, full), peers)
    if json_file is not None:
        json_file.write_text(json.dumps(as_document(target, figures), indent=1) + "\n")
    table.show(console(), machine.describe()["machine"], figures, notes)
    studies.show(console(), figures)
    failed = any(isinstance(each.problem, Failed) for each in figures)
    return 2 if failed or all(each.problem for each in figures) else 0


def measure(target: Target, cases: list[Case], peers: bool) -> list[Figure]:
    progress, started, figures = Progress(), time.monotonic(), []
    with target.start() as worker:
        for done, case in enumerate(cases):
            left = (time.monotonic() - started) / done * (len(cases) - done) if done else math.inf
            progress("Measuring", done, len(cases), left)
            figures.append(worker.measure(case, peers=peers))
    clear_progress()
    return figures


def as_document(target: Target, figures: list[Figure]) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "machine": machine.describe()["machine"],
        "versions": {**target.versions, **machine.versions()},
        "cases": [each.describe(rooflines(figures)) for each in figures],
    }


def against(pattern: str, full: bool, revision: str, json_file: Path | None) -> int:
    project = suite.require_checkout(Project.find(), "--against")
    with locks.exclusive_use(say):
        chosen, name = selection(pattern, full, ignore_case=True), project.machine["machine"]
        comparer = Comparer([project.builder()], chosen, project.settings(), name)
        verdict = comparer.verdict(revision, None, ["accelkern", "bench", "--against", "{base}"])
    if json_file is not None:
        json_file.write_text(report.as_json(verdict))
    report.show(verdict)
    return verdict.conclusion[0]
