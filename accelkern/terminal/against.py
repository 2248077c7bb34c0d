"""`accelkern bench --against`: the working tree beside a commit, storing nothing."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ..tracking import accepted, experiment, machine, report, suites, turns
from ..tracking.cases import Case
from ..tracking.verdict import Verdict
from ..tracking.worker import Failed, Target
from . import checkout, project


def against(pattern: str, full: bool, revision: str, json_file: Path | None) -> int:
    target, status = project.installed_target(), report.console(stderr=True)
    git, subfolder = checkout.repository("--against")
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
            return checkout.build(target, git, commit, Path(scratch, name), subfolder)

        def select(benchmarks: list[dict]) -> list[Case]:
            return project.select(benchmarks, pattern, full)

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
        changes = suites.changes(git, target.suite, (base, None), builds, select)

    titles, name = (git.describe(base), "the working tree"), machine.describe()["machine"]
    command = ["accelkern", "bench", "--against", base[:12]]
    verdict = Verdict(base, None, titles, name, outcomes, command, notes, changes, entries)
    report.show(verdict)
    if json_file is not None:
        json_file.write_text(report.as_json(verdict))
    return verdict.conclusion[0]
