"""`accelkern bench`: measures the installed code, with no git and no asv set-up."""

import contextlib
import json
from pathlib import Path

from rich.progress import MofNCompleteColumn, Progress

from ..tracking import machine, report, turns
from ..tracking.cases import Case
from ..tracking.worker import Failed, SetupCaches, Skipped, Worker
from . import project, studies, tables
from .tables import Measurement


def bench(pattern: str, full: bool, peers: bool, json_file: Path | None) -> int:
    target, terminal, status = project.installed_target(), report.console(), report.console(True)
    chosen = project.matching_cases(target, pattern, full)
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    # Redrawn between cases only: a thread of its own would take a core from the benchmark.
    progress = Progress(*columns, console=status, auto_refresh=False, transient=True)
    measurements = []
    with turns.exclusive_use(status.print):
        notes = turns.foreign_use()
        with Worker(target) as worker, SetupCaches(target) as caches, progress:
            versions = machine.versions(worker)
            task = progress.add_task("Measuring", total=len(chosen))
            for case in chosen:
                progress.refresh()
                measurements.append(_measure(worker, caches, case, peers))
                progress.advance(task)

    name = machine.describe()["machine"]
    tables.show(terminal, name, measurements, notes)
    studies.show(terminal, measurements)
    if json_file is not None:
        rooflines = tables.rooflines(measurements)
        described = [each.describe(rooflines) for each in measurements]
        document = {"format": 1, "machine": name, "versions": versions, "cases": described}
        json_file.write_text(json.dumps(document, indent=1) + "\n")
    failed = any(isinstance(each.problem, Failed) for each in measurements)
    return 2 if failed or all(each.problem for each in measurements) else 0


def _measure(warm: Worker, caches: SetupCaches, case: Case, peers: bool) -> Measurement:
    measurement = Measurement(case)
    try:
        with contextlib.nullcontext(warm) if case.is_warm else caches.worker_for(case) as worker:
            worker.open(case)
            measurement.samples = worker.ask("measure")
            measurement.details = worker.ask("details")
            if peers:
                measurement.details.update(worker.ask("peers"))
            worker.ask("close")
    except (Skipped, Failed) as problem:
        return Measurement(case, problem=problem)
    return measurement
