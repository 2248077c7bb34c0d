"""Binds the history's commands to the project in the working directory."""

from pathlib import Path
from typing import Any

from asv.util import UserError

from ..terminal.project import configuration
from ..tracking.git import Git
from ..tracking.store import report_folder
from . import comment as comments
from .branch import Branch
from .job import Job
from .sync import sync as sync_folder


def _project() -> tuple[Path, Any]:
    if (found := configuration()) is None:
        raise UserError("There is no asv.conf.json in this folder or above it.")
    return found


def sync(remote: str, branch: str, push: bool = True) -> None:
    root, conf = _project()
    if not (repository := Git(root).text_of("rev-parse", "--show-toplevel")):
        raise UserError(f"{root} is not in a git repository.")
    summary = sync_folder(root / conf.results_dir, Branch(Path(repository), remote, branch), push)
    print(summary, flush=True)


def history(
    revisions: str | None, shard: str, full: bool, pool: str | None, remote: str | None, branch: str
) -> int:
    job = Job(*_project(), pool, lambda: sync(remote, branch) if remote else None)
    return job.measure_full() if full else job.measure(revisions, shard)


def comment(pull_request: int, key: str) -> None:
    root, conf = _project()
    report = report_folder(root / conf.results_dir) / "verdict.md"
    print(comments.post(report, pull_request, key))
