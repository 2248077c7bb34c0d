"""`asv run`: measures commits and stores their figures."""

import dataclasses
import itertools
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from asv import util
from asv.results import get_existing_hashes

from ..builds import tools
from ..builds.builder import Builder
from ..comparisons import neighbours
from ..comparisons.change import discover
from ..experiment import locks
from ..experiment.worker import Target
from ..model.case import Case, Selection
from ..model.errors import Failed, UserError
from ..model.figure import Figure
from ..reports import figures as report
from ..reports.terminal import console, printable, say
from ..results.formats import store_pair
from .project import Project, installed_target, selection
from .storing import Stored, list_benchmarks

# With these options of asv, commits do not take turns.
_ONE_AT_A_TIME = "quick", "profile", "append_samples"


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

    def cases(self, builder: Builder, commits: Sequence[str], chosen: Selection) -> list[Case]:
        # As asv does, try the tips of the branches too: old commits may not import the suite.
        tips = map(self.project.git.commit, self.project.branches)
        in_order = itertools.chain(commits[:1], tips, commits[1:])
        return self._cases(map(builder.target, in_order), chosen)

    def measure(self, commits: Sequence[str], chosen: Selection) -> None:
        project, builders = self.project, self.project.builders()
        cases = self.cases(builders[0], commits, chosen)
        takes_turns = project.option("range") and not any(map(project.option, _ONE_AT_A_TIME))
        for builder in builders:
            name = builder.environment.name
            left = {
                commit: self._left_to_run(Stored(project, name, commit), cases)
                for commit in commits
            }
            for chain, due in neighbours.chains(project.git, left):
                parent = project.git.parent(chain[-1])
                # A ratio to a measured parent joins these commits to the stored history.
                parent = parent if parent and Stored(project, name, parent).file.exists() else None
                if takes_turns and (len(chain) > 1 or parent):
                    list(self.take_turns(builder, chain, parent, due))
                    continue
                for commit in chain:
                    say(f"Benchmarking commit {commit[:8]} in {name}")
                    self._measure(builder.target(commit), due, Stored(project, name, commit))

    def take_turns(
        self, builder: Builder, commits: list[str], parent: str | None, cases: list[Case]
    ) -> Iterator[neighbours.Step]:
        """Store each commit's figures and its ratios. `parent` gains only the figures it lacks."""
        project = self.project
        everybody = commits + ([parent] if parent else [])
        for step in neighbours.measure(builder, everybody, cases, project.settings()):
            stored, figures = Stored(project, builder.environment.name, step.commit), step.figures
            if step.commit == parent:
                missing = stored.left_to_run(cases, successful=True, failed=True)
                figures = [figure for figure in figures if figure.case in missing]
            else:
                self.measured += figures
                say(f"For commit {project.git.describe(step.commit)}")
                lines = [step.target.unbuilt] if step.target.unbuilt else map(report.line, figures)
                for line in *lines, *map(report.change, step.outcomes):
                    if line:
                        console().print(printable(line), soft_wrap=True)
            self._store(step.target, figures, stored)
            if step.base and not project.option("dry_run"):
                is_parent = step.base == project.git.parent(step.commit)
                store_pair(stored.file.parent, step.base, step.commit, is_parent, step.outcomes)
            yield step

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
                console().print(printable(report.line(figure)), soft_wrap=True)
        self.measured += figures
        self._store(target, figures, stored)

    def _store(self, target: Target, figures: list[Figure], stored: Stored | None) -> None:
        option = self.project.option
        if stored and figures and not option("dry_run") and not option("quick"):
            if target.unbuilt:  # the cause may be the network, so earlier figures stay
                known = stored.figures(figure.case for figure in figures)
                figures = [figure for figure in figures if util.is_na(known[figure.case])]
            stored.add(figures, target.versions, append=bool(option("append_samples")))

    def _left_to_run(self, stored: Stored, cases: list[Case]) -> list[Case]:
        if self.project.option("skip_existing_commits") and stored.file.exists():
            return []
        return stored.left_to_run(cases, self.skip_successful, self.skip_failed)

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
