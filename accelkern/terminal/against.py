"""`accelkern bench --against`: the working tree beside a commit, storing nothing."""

import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from asv.util import UserError

from ..tracking import accepted, experiment, machine, report, store, suites, turns, wheels
from ..tracking.git import Git
from ..tracking.verdict import Verdict
from ..tracking.worker import Failed, Target
from . import project


def against(pattern: str, full: bool, revision: str, json_file: Path | None) -> int:
    target, status = project.installed_target(), report.console(stderr=True)
    found = project.configuration()
    if found is None or not (found[0] / found[1].repo).is_dir():
        raise UserError("--against needs a git checkout with an asv.conf.json whose repo is local.")
    folder, conf = found
    git = Git(folder / conf.repo)
    base, notes = git.commit(revision), []
    if fork := git.fork_point(base, git.commit("HEAD")):
        notes.append(
            f"{revision} and HEAD have diverged, so the working tree is compared with their merge "
            f"base. Rebase on {revision} to compare with its tip."
        )
        base = fork
    entries = accepted.added_between(git, base, None)

    with turns.exclusive_use(status.print), tempfile.TemporaryDirectory() as scratch:
        notes += turns.foreign_use()

        def build(name: str, commit: str | None) -> Target | Failed:
            return _build(target, git, commit, Path(scratch, name), conf.repo_subdir)

        with ThreadPoolExecutor() as builders:
            builds = list(builders.map(build, ("base", "head"), (base, None)))
        working = next((each for each in builds[::-1] if isinstance(each, Target)), target)
        chosen = [
            case for case in project.matching_cases(working, pattern, full) if not case.is_control
        ]
        outcomes = experiment.compare(
            builds[0], builds[1], chosen, experiment.Settings(say=status.print)
        )
        experiment.add_kernel_resources(builds, outcomes)
        changes = suites.changes(git, target.suite, (base, None), builds)

    titles = git.describe(base), "the working tree"
    command = ["accelkern", "bench", "--against", base[:12]]
    verdict = Verdict(
        base, None, titles, machine.describe()["machine"], outcomes, command, notes, changes
    )
    verdict.accept(entries)
    report.show(verdict)
    if json_file is not None:
        store.write_atomically(json_file, report.as_json(verdict))
    return verdict.conclusion[0]


def _build(
    target: Target, git: Git, commit: str | None, folder: Path, subfolder: str
) -> Target | Failed:
    """Both sides are built alike, so that neither gains from how it was installed."""
    git.export(commit, folder / "source")
    options = ["--wheel", "--no-isolation", "--skip-dependency-check", "--outdir", str(folder)]
    command = [sys.executable, "-m", "build", *options, str(folder / "source" / subfolder)]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode:
        cause = " ".join((done.stdout + done.stderr).strip().splitlines()[-3:])
        return Failed(f"{commit[:8] if commit else 'the working tree'} does not build: {cause}")
    wheels.unpack(next(folder.glob("*.whl")), folder / "code", sys.executable)
    return target.with_variables(ACCELKERN_CODE=str(folder / "code"))
