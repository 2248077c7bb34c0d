"""`asv continuous`: two commits, one verdict."""

import math
import traceback
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from asv import environment, util
from asv.benchmarks import Benchmarks
from asv.commands.setup import Setup
from asv.console import log
from asv.machine import Machine
from asv.repo import get_repo
from asv.results import Results
from asv.runner import BenchmarkResult

from . import accepted, builds, cases, experiment, machine, report, store, suites, turns
from .cases import Case
from .experiment import Outcome, Settings
from .git import Git
from .pairs import Side
from .verdict import Verdict
from .worker import Failed, Target, Worker


class Session:
    """The repository, environments and cases that a command compares commits with."""

    def __init__(self, conf: Any, args: Any, settings: Settings) -> None:
        self.conf, self.args, self.settings = conf, args, settings
        self.repo = get_repo(conf)
        self.repo.pull()
        self.git = Git(self.repo._path)
        self.machine = Machine.load(machine_name=args.machine, interactive=True)
        self.attributes: Mapping[str, Any] = getattr(args, "attribute", None) or {}
        self.targets: list[Target | Failed] = []

    def discover(self, commits: Sequence[str]) -> list[Case]:
        self.environments = list(environment.get_environments(self.conf, self.args.env_spec))
        if not all(env.can_install_project() for env in self.environments):
            raise util.UserError(
                "An existing environment cannot hold two commits. "
                "`accelkern bench PATTERN --against REV` compares with the packages installed here."
            )
        Setup.perform_setup(self.environments, parallel=getattr(self.args, "parallel", 1))
        self.benchmarks = Benchmarks.discover(
            self.conf, self.repo, self.environments, list(commits), regex=self.args.bench
        )
        return [case for case in suites.selected(self.benchmarks) if not case.is_control]

    def compare(self, env: Any, base: str, head: str, chosen: Sequence[Case]) -> list[Outcome]:
        self.targets = builds.pair(env, self.conf, self.repo, (base, head), self.attributes)
        outcomes = experiment.compare(self.targets[0], self.targets[1], chosen, self.settings)
        for outcome in outcomes:
            outcome.environment = env.name
        if self.settings.confirm and not getattr(self.args, "skip_save", False):
            try:
                for side, commit in enumerate((base, head)):
                    self._store_if_new(env, commit, side, outcomes)
            except (util.UserError, OSError, Failed) as error:  # the verdict matters more
                log.warning(f"The figures were not stored: {error}")
        return outcomes

    def _store_if_new(self, env: Any, commit: str, side: int, outcomes: list[Outcome]) -> None:
        """Stored history is left alone; a commit that has none gets these figures."""
        params = {**vars(self.machine), "python": env.python, **env.requirements}
        date = self.repo.get_date(commit)
        results = Results(
            params, env.requirements, commit, date, env.python, env.name, env.env_vars
        )
        folder, target = self.conf.results_dir, self.targets[side]
        is_new = not store.result_file(folder, results).exists()
        if not (outcomes and is_new and isinstance(target, Target)):
            return
        sides = {outcome.case: (outcome.base, outcome.head)[side] for outcome in outcomes}
        keep_samples = getattr(self.args, "record_samples", False)
        for benchmark in {case.benchmark["name"]: case.benchmark for case in sides}.values():
            result = _as_result([sides.get(case, Side()) for case in cases.of(benchmark)])
            results.add_result(benchmark, result, record_samples=keep_samples)
        with Worker(target) as worker:
            versions = machine.versions(worker)
        reasons = {case.name: str(each.problem) for case, each in sides.items() if each.problem}
        self.machine.save(folder)
        suites.list_new_benchmarks(self.conf, self.benchmarks)
        store.update_sidecar(folder, results, versions, sides, reasons)
        results.save(folder)


def _as_result(sides: list[Side]) -> BenchmarkResult:
    """asv takes True for a figure that is to come from the samples."""
    absences = [None if isinstance(side.problem, Failed) else math.nan for side in sides]
    values = [bool(side.figures) or absence for side, absence in zip(sides, absences, strict=True)]
    return BenchmarkResult(values, [side.figures for side in sides], [1] * len(sides), 0, "", None)


def settings_from(args: Any, factor: float | None, confirm: bool) -> Settings:
    if factor is not None and not factor > 1:
        raise util.UserError(f"--factor is {factor}, but must be above 1, such as 1.05 for 5%.")

    def show_output(text: str) -> None:
        if args.show_stderr and text.strip():
            log.error(text.rstrip())

    return Settings(factor, confirm, log.info, show_output)


def continuous(conf: Any, args: Any, factor: float | None) -> int:
    folder = store.report_folder(conf.results_dir)
    try:
        for stale in folder.glob("verdict.*"):
            stale.unlink()
        settings = settings_from(args, factor, args.use_stats and not args.quick)
        with turns.exclusive_use(log.warning, args.attribute):
            verdict = _verdict(Session(conf, args, settings))
        log.flush()
        report.show(verdict, args.only_changed, by_name=args.sort == "name")
        report.write(verdict, folder)
    except Exception as error:  # asv would exit 1, which means slower
        is_plain = isinstance(error, util.UserError | util.ProcessError | OSError)
        log.error(str(error) if is_plain else traceback.format_exc())
        return 2
    print(f"The report is in {folder / 'verdict.md'}, and beside it as JSON.")
    return verdict.conclusion[0]


def _verdict(session: Session) -> Verdict:
    args, git, suite = session.args, session.git, Path(session.conf.benchmark_dir)
    head = git.commit(args.branch)
    base = git.commit(args.base or f"{args.branch}^")
    notes = git.unmeasured_edits(suite) + turns.foreign_use()
    if fork := git.fork_point(base, head):
        notes.append(
            f"{args.base} and {args.branch} have diverged, so head is compared with their merge "
            f"base. To compare the tips: `asv run {base[:8]}^!`, `asv run {head[:8]}^!`, "
            f"`asv compare {base[:8]} {head[:8]}`."
        )
        base = fork
    if not session.settings.confirm:
        notes.append("These ratios come from one pair of processes and are not confirmed.")
    entries = accepted.added_between(git, base, head)

    chosen = session.discover([head, base])
    outcomes = []
    for env in session.environments:
        found = session.compare(env, base, head, chosen)
        experiment.add_kernel_resources(session.targets, found)
        outcomes += found
    notes += [note for note in turns.foreign_use() if note not in notes]
    if suites.differs(git, suite, head, None):
        notes.append(
            f"The benchmarks that ran are the working tree's, which differ from {head[:8]}'s."
        )

    def select(benchmarks: list[dict[str, Any]]) -> list[Case]:
        return cases.select(benchmarks, args.bench or [], cases.wants_full_grid())

    titles = git.describe(base), git.describe(head)
    command = ["asv", "continuous", base[:12], head[:12], *_options(session), "-b"]
    changes = suites.changes(git, suite, (base, head), session.targets, select)
    name = session.machine.machine
    return Verdict(base, head, titles, name, outcomes, command, notes, changes, entries)


def _options(session: Session) -> list[str]:
    """Those of the command line that a repeat of it needs."""
    args = session.args
    options = {
        "--config": [args.config and Path(args.config).name],
        "--factor": [session.settings.factor],
        "--environment": args.env_spec or [],
    }
    found = [f"{name}={value}" for name, values in options.items() for value in values if value]
    for name, value in session.attributes.items():
        text = ",".join(map(str, value)) if isinstance(value, list) else value
        found.append(f"--cpu-affinity={text}" if name == "cpu_affinity" else f"-a{name}={text}")
    return found
