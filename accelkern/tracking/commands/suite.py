"""The suite that `bench` and `loop` run, and the code that they run it on."""

from ..asv_plugin.project import Project, installed_target, selection
from ..builds import tools
from ..comparisons.change import discover
from ..experiment.worker import Target
from ..model.case import Case
from ..model.errors import UserError


def require_checkout(project: Project | None, option: str) -> Project:
    if project is None or not project.is_checked_out:
        raise UserError(f"{option} needs a git checkout with an asv.conf.json.")
    return project


def target_of(project: Project | None, revision: str | None = None) -> Target:
    """A commit; else the working tree; and where there is no checkout, the installed code."""
    if revision is None and not (project and project.is_checked_out):
        options = {"suite": project.suite, **project.target_options} if project else {}
        target = installed_target(**options)
        tools.require_cupy(target)
        return target
    project = require_checkout(project, "This")
    return project.builder().target(revision and project.git.commit(revision))


def matching_cases(target: Target, pattern: str, full: bool) -> list[Case]:
    benchmarks = discover([target])
    chosen = selection(pattern, full, ignore_case=True)
    if cases := chosen.of(benchmarks):
        return cases
    names = ", ".join(sorted({each["name"].partition(".")[0] for each in benchmarks}))
    backends = " or ".join(chosen.backends)
    raise UserError(f"No case for {backends} matches {pattern!r}. The suite has: {names}.")
