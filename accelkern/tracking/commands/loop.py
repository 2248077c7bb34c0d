"""`accelkern loop`: one case's calls and nothing else, for a profiler."""

from pathlib import Path

from ..asv_plugin.project import Project
from ..comparisons.cause import py_spy
from ..experiment import locks
from ..experiment.worker import Target
from ..model.case import Case
from ..model.errors import Failed, Skipped, UserError
from ..reports.terminal import say
from . import suite


def loop(pattern: str, seconds: float, revision: str | None, flame_graph: Path | None) -> int:
    with locks.exclusive_use(say):
        project = Project.find()
        if revision is None:
            target = suite.target_of(project)
        else:  # in the environment in which `asv continuous` measured it
            project = suite.require_checkout(project, "--at")
            project.load_plugins()
            target = project.builders()[0].target(project.git.commit(revision))
        case = _only_case(target, pattern)
        with target.start() as worker:
            try:
                worker.open(case, check=False)
                worker.timeout = None  # a profiler slows it down without limit
                worker.wait()
                calls = worker.ask(
                    "loop", seconds=seconds, profiler=flame_graph and py_spy(flame_graph)
                )
            except (Skipped, Failed) as problem:
                raise UserError(f"{case.name}: {problem}") from None
            worker.finish()
    print(f"{case.name}: {calls} calls")
    return 0


def _only_case(target: Target, pattern: str) -> Case:
    chosen = suite.matching_cases(target, pattern, False)
    chosen = [case for case in chosen if not case.is_control] or chosen
    if len(chosen) != 1:
        listing = "".join(f"\n  {case.name}" for case in chosen[:10])
        raise UserError(f"{pattern!r} must match one case, not {len(chosen)}.{listing}")
    return chosen[0]
