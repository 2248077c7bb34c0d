"""`asv run`: measures commits and stores their figures."""

import dataclasses
import sys
from collections.abc import Iterable, Sequence
from itertools import chain, product
from pathlib import Path

from asv import util
from asv.results import get_existing_hashes

from ..builds import tools
from ..comparisons.change import discover
from ..experiment import locks
from ..experiment.worker import Target
from ..model.case import Case, Selection
from ..model.errors import Failed, UserError
from ..model.figure import Figure
from ..reports import figures as report
from ..reports.terminal import console, say
from .project import Project, installed_target, selection
from .storing import Stored, list_benchmarks


def run(project: Project) -> int:
    """The command, whose options the project holds."""
    option = project.option
    with locks.exclusive_use(say):
        chosen = selection(option("bench"))
        skip = option("skip_existing_successful"), option("skip_existing_failed")
        runner = Runner(project, *((True, True) if option("skip_existing") else skip))
        if all(env.can_install_project() for env in project.environments.values()):
            for note in project.git.unmeasured_edits(project.suite):
                say(note)
            runner.measure(_commits(project), chosen)
        else:
            runner.measure_installed(chosen)
    slowest = sorted(runner.measured, key=lambda figure: -figure.seconds_taken)
    for figure in slowest[: int(min(option("durations") or 0, len(slowest)))]:
        say(f"{figure.seconds_taken:8.2f} s  {figure.case.label}")
    return 2 if any(isinstance(figure.problem, Failed) for figure in runner.measured) else 0


@dataclasses.dataclass
class Runner:
    project: Project
    skip_successful: bool = False
    skip_failed: bool = False
    measured: list[Figure] = dataclasses.field(default_factory=list)

    def measure(self, commits: Sequence[str], chosen: Selection) -> None:
        project, builders = self.project, self.project.builders()
        # As asv does, try the tips of the branches too: old commits may not import the suite.
        candidates = chain(commits[:1], map(project.git.commit, project.branches), commits[1:])
        cases = self._cases(map(builders[0].target, candidates), chosen)
        for commit, builder in product(commits, builders):
            stored = Stored(project, builder.environment.name, commit)
            if project.option("skip_existing_commits") and stored.file.exists():
                continue
            if left := stored.left_to_run(cases, self.skip_successful, self.skip_failed):
                say(f"Benchmarking commit {commit[:8]} in {builder.environment.name}")
                self._measure(builder.target(commit), left, stored)

    def measure_installed(self, chosen: Selection) -> None:
        """Existing environments, whose figures are stored only under `--set-commit-hash`."""
        project, name = self.project, self.project.option("set_commit_hash")
        if project.option("range") is not None:
            raise UserError("An existing environment cannot hold a range of commits.")
        for env in project.environments.values():
            target = installed_target(project.suite, env._executable, **project.target_options)
            target.variables = {**target.variables, **env.env_vars}
            tools.require_cupy(target)
            stored = name and Stored(project, env.name, project.git.commit(name))
            self._measure(target, self._cases([target], chosen), stored)

    def _cases(self, targets: Iterable[Target], chosen: Selection) -> list[Case]:
        benchmarks = discover(targets)
        list_benchmarks(self.project.results, benchmarks, replace=True)
        if not (cases := chosen.of(benchmarks)) and list(chosen.patterns) != ["just-discover"]:
            raise UserError("No benchmarks selected.")
        return cases

    def _measure(self, target: Target, cases: list[Case], stored: Stored | None) -> None:
        option, figures = self.project.option, []
        for note in [target.unbuilt] if target.unbuilt else locks.foreign_use():
            say(note)
        with target.start() as worker:
            for case in cases:
                figure = worker.measure(case, quick=option("quick"), profile=option("profile"))
                for _ in range(0 if figure.problem else self._rounds(case) - 1):
                    figure.samples += worker.measure(case).samples
                figures.append(figure)
                console().print(report.line(figure), soft_wrap=True)
        self.measured += figures
        if stored and not option("dry_run") and not option("quick"):
            if target.unbuilt:  # the cause may be the network, so earlier figures stay
                known = stored.figures(cases)
                figures = [figure for figure in figures if util.is_na(known[figure.case])]
            stored.add(figures, target.versions, append=bool(option("append_samples")))

    def _rounds(self, case: Case) -> int:
        """How many processes sample the case, as asv's attribute says."""
        if case.harness or self.project.option("quick") or "rounds" not in case.benchmark:
            return 1
        return int(self.project.attributes.get("rounds", case.benchmark["rounds"]))


def _commits(project: Project) -> list[str]:
    """What asv's range, `--date-period` and `--steps` select."""
    repo, git, spec, measured = project.repo, project.git, project.option("range"), None
    if spec is None or spec == "HEAD":
        commits = list({git.commit(name): None for name in ([spec] if spec else project.branches)})
    elif spec == "EXISTING":
        commits = get_existing_hashes(project.results)
    elif spec in ("NEW", "ALL"):
        measured = get_existing_hashes(project.results) if spec == "NEW" else []
        commits = repo.get_new_branch_commits(project.conf.branches, measured)
    elif spec == "TAGS":
        commits = list(repo.get_tags().values())[::-1]
    elif spec.startswith("HASHFILE:"):
        file = spec.removeprefix("HASHFILE:")
        names = sys.stdin.read() if file == "-" else Path(file).read_text("utf-8-sig")
        commits = [git.commit(name) for name in names.split()]
    else:
        commits = git.commits_in(spec)
    if project.option("date_period") is not None:
        commits = repo.filter_date_period(commits, project.option("date_period"), measured)
    if project.option("steps") is not None:
        commits = util.pick_n(commits, project.option("steps"))
    if not commits:
        raise UserError("No commit hashes selected.")
    return commits
