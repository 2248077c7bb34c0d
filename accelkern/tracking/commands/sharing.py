"""`accelkern sync` and `accelkern comment`."""

from pathlib import Path

from ..asv_plugin.project import Project
from ..builds.git import Git
from ..model.errors import UserError
from ..reports import comment as comments
from ..results.branch import Branch
from ..results.files import report_folder
from ..results.sync import sync as sync_folder


def require_project() -> Project:
    if (project := Project.find()) is None:
        raise UserError("There is no asv.conf.json in this folder or above it.")
    return project


def sync(project: Project, remote: str, branch: str, push: bool = True) -> None:
    if not (repository := Git(".").text_of("rev-parse", "--show-toplevel")):
        raise UserError(f"{Path.cwd()} is not in a git repository.")
    print(sync_folder(project.results, Branch(Path(repository), remote, branch), push), flush=True)


def comment(pull_request: int, key: str) -> None:
    report = report_folder(require_project().results) / "verdict.md"
    print(comments.post(report, pull_request, key))
