"""Finds the suite that a command runs, on the Python that runs the command."""

import os
import re
import sys
from pathlib import Path
from typing import Any

from asv.config import Config
from asv.util import UserError

from ..tracking import cases, environments, gpu, worker
from ..tracking.cases import Case
from ..tracking.worker import Failed, Target


def configuration() -> tuple[Path, Any] | None:
    """The nearest asv.conf.json: its folder and its settings."""
    for folder in Path.cwd(), *Path.cwd().parents:
        for file in sorted(folder.glob("asv.conf.json*")):
            if file.suffix in (".json", ".jsonc"):
                return folder, Config.load(str(file))
    return None


def installed_target() -> Target:
    if found := configuration():
        folder, conf = found
        suite, timeout = folder / conf.benchmark_dir, conf.default_benchmark_timeout
    else:
        suite, timeout = environments.packaged_suite(), cases.DEFAULT_TIMEOUT
    # The worker starts in another folder, and must import what this process would.
    path = os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path)
    return Target(sys.executable, suite, {**os.environ, "PYTHONPATH": path}, {}, timeout)


def select(benchmarks: list[dict], pattern: str, full: bool) -> list[Case]:
    return cases.select(benchmarks, [pattern], full or cases.wants_full_grid(), re.IGNORECASE)


def matching_cases(target: Target, pattern: str, full: bool) -> list[Case]:
    try:
        benchmarks = worker.discover(target)
    except Failed as error:
        raise UserError(f"Cannot import the benchmarks in {target.suite}: {error}") from None
    chosen = select(benchmarks, pattern, full)
    if not chosen:
        names = ", ".join(sorted({each["name"].partition(".")[0] for each in benchmarks}))
        backends = " or ".join(gpu.backends())
        raise UserError(f"No case for {backends} matches {pattern!r}. The suite has: {names}.")
    if any(case.backend == "cuda" for case in chosen):
        environments.require_cupy(target.python, target.environment)
    return chosen
