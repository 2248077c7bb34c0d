"""`asv continuous` and `asv find`: their options, as the comparisons want them."""

import os
import signal
import traceback
from pathlib import Path

from ..comparisons import bisection
from ..comparisons.change import Comparer
from ..experiment import locks
from ..experiment.paired import Settings
from ..experiment.worker import Target
from ..model.case import Selection
from ..model.figure import Figure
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
        settings = project.settings(factor, confirm=option("use_stats") and not option("quick"))
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # as when CI cancels the job
        with locks.exclusive_use(say):
            base, head = option("base") or f"{option('branch')}^", option("branch")
            command = ["asv", "continuous", "{base}", "{head}", *_options(project, factor), "-b"]
            verdict = comparer(project, selection(option("bench")), settings).verdict(
                base, head, command
            )
        report.show(verdict, option("only_changed"), by_name=option("sort") == "name")
        report.write(verdict, folder)
    except KeyboardInterrupt:
        say("Interrupted before anything was measured.")
        return 2
    except Exception as error:  # asv would exit 1, which means slower
        say(str(error) if isinstance(error, PLAIN_ERRORS) else traceback.format_exc())
        return 2
    say(f"The report is in {Path(project.conf.results_dir).parent / 'reports/verdict.md'}.")
    return verdict.conclusion[0]


def find(project: Project) -> int:
    option = project.option
    with locks.exclusive_use(say):
        search = comparer(project, selection(option("bench")), project.settings())
        return bisection.find(search, option("range"), option("invert"))


def comparer(project: Project, chosen: Selection, settings: Settings) -> Comparer:
    """One that leaves stored history alone, and gives its figures to a commit that has none."""

    def store(environment: str, commit: str, target: Target, figures: list[Figure]) -> None:
        try:
            stored = Stored(project, environment, commit)
            if figures and not stored.file.exists():
                list_benchmarks(project.results, (f.case.benchmark for f in figures), replace=False)
                stored.add(figures, target.versions)
        except PLAIN_ERRORS as error:  # the verdict matters more
            say(f"The figures were not stored: {error}")

    stores = settings.confirm and not project.option("skip_save")
    name = project.machine["machine"]
    return Comparer(project.builders(), chosen, settings, name, store if stores else None)


def _options(project: Project, factor: float | None) -> list[str]:
    """Those of the command line that a repeat of it needs."""
    config = project.option("config")  # asv has made it absolute, and changed to its folder
    options = {
        "--config": [config and os.path.relpath(config, os.environ.get("PWD", "."))],
        "--factor": [factor],
        "--environment": project.option("env_spec") or [],
    }
    found = [f"{name}={value}" for name, values in options.items() for value in values if value]
    for name, value in project.attributes.items():
        text = ",".join(map(str, value)) if isinstance(value, list) else value
        found.append(f"--cpu-affinity={text}" if name == "cpu_affinity" else f"-a{name}={text}")
    return found
