"""`asv continuous` and `asv find`: their options, as the comparisons want them."""

import traceback
from pathlib import Path

from ..builds.builder import Builder
from ..comparisons import bisection
from ..comparisons.change import Comparer
from ..experiment import locks
from ..experiment.paired import Settings
from ..experiment.worker import Target
from ..model.case import Selection
from ..model.figure import Figure
from ..model.outcome import Outcome
from ..reports import verdict as report
from ..reports.terminal import say
from ..results.files import report_folder
from .project import PLAIN_ERRORS, Project, selection
from .storing import Stored, list_benchmarks


def continuous(project: Project, factor: float | None) -> int:
    option, folder = project.option, report_folder(project.results)
    try:
        for stale in folder.glob("verdict.*"):
            stale.unlink()
        settings = Settings(
            project.policy(factor), confirm=option("use_stats") and not option("quick"), say=say
        )
        with locks.exclusive_use(say):
            base, head = option("base") or f"{option('branch')}^", option("branch")
            command = ["asv", "continuous", "{base}", "{head}", *_options(project, factor), "-b"]
            verdict = comparer(project, selection(option("bench")), settings).verdict(
                base, head, command
            )
        report.show(verdict, option("only_changed"), by_name=option("sort") == "name")
        report.write(verdict, folder)
    except Exception as error:  # asv would exit 1, which means slower
        say(str(error) if isinstance(error, PLAIN_ERRORS) else traceback.format_exc())
        return 2
    say(f"The report is in {Path(project.conf.results_dir).parent / 'reports/verdict.md'}.")
    return verdict.conclusion[0]


def find(project: Project) -> int:
    option = project.option
    with locks.exclusive_use(say):
        search = comparer(project, selection(option("bench")), Settings(project.policy(), say=say))
        return bisection.find(search, option("range"), option("invert"))


def comparer(project: Project, chosen: Selection, settings: Settings) -> Comparer:
    """One that leaves stored history alone, and gives its figures to a commit that has none."""

    def store(
        builder: Builder, commit: str, target: Target, outcomes: list[Outcome], side: int
    ) -> None:
        sides = {outcome.case: (outcome.base, outcome.head)[side] for outcome in outcomes}
        figures = [
            Figure(c, each.samples, problem=each.problem, calls=1) for c, each in sides.items()
        ]
        try:
            stored = Stored(project, builder.environment.name, commit)
            if figures and not stored.file.exists():
                list_benchmarks(project.results, (case.benchmark for case in sides), replace=False)
                stored.add(figures, target.versions)
        except PLAIN_ERRORS as error:  # the verdict matters more
            say(f"The figures were not stored: {error}")

    stores = settings.confirm and not project.option("skip_save")
    name = project.machine["machine"]
    return Comparer(project.builders(), chosen, settings, name, store if stores else None)


def _options(project: Project, factor: float | None) -> list[str]:
    """Those of the command line that a repeat of it needs."""
    options = {
        "--config": [project.option("config") and Path(project.option("config")).name],
        "--factor": [factor],
        "--environment": project.option("env_spec") or [],
    }
    found = [f"{name}={value}" for name, values in options.items() for value in values if value]
    for name, value in project.attributes.items():
        text = ",".join(map(str, value)) if isinstance(value, list) else value
        found.append(f"--cpu-affinity={text}" if name == "cpu_affinity" else f"-a{name}={text}")
    return found
