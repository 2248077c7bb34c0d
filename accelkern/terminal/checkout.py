"""Builds a commit or the working tree for the Python that runs the command."""

import subprocess
import sys
from pathlib import Path

from asv.util import UserError

from ..tracking import wheels
from ..tracking.git import Git
from ..tracking.worker import Failed, Target
from . import project


def repository(option: str) -> tuple[Git, str]:
    """The repository, and the project's folder within it."""
    found = project.configuration()
    if found is None or not (found[0] / found[1].repo).is_dir():
        raise UserError(f"{option} needs a git checkout with an asv.conf.json whose repo is local.")
    folder, conf = found
    return Git(folder / conf.repo), conf.repo_subdir


def build(
    target: Target, git: Git, commit: str | None, folder: Path, subfolder: str
) -> Target | Failed:
    """With None, the working tree. Both are built alike, so neither gains from its installation."""
    git.export(commit, folder / "source")
    options = ["--wheel", "--no-isolation", "--skip-dependency-check", "--outdir", str(folder)]
    command = [sys.executable, "-m", "build", *options, str(folder / "source" / subfolder)]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode:
        cause = " ".join((done.stdout + done.stderr).strip().splitlines()[-3:])
        return Failed(f"{commit[:8] if commit else 'the working tree'} does not build: {cause}")
    wheels.unpack(next(folder.glob("*.whl")), folder / "code", sys.executable)
    return target.with_variables(ACCELKERN_CODE=str(folder / "code"))
