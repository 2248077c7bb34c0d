"""`accelkern loop`: one case's calls and nothing else, for a profiler."""

from ..asv_plugin.project import Project
from ..experiment import locks
from ..experiment.worker import Target
from ..model.case import Case
from ..model.errors import Failed, Skipped, UserError
from ..reports.terminal import say
from . import suite


def loop(pattern: str, seconds: float, revision: str | None) -> int:
    with locks.exclusive_use(say):
        target = suite.target_of(Project.find(), revision)
        case = _only_case(target, pattern)
        with target.start() as worker:
            try:
                worker.open(case, check=False)
                worker.timeout = None  # a profiler slows it down without limit
                worker.wait_until_open()
                calls = worker.ask("loop", seconds=seconds)
            except (Skipped, Failed) as problem:
                raise UserError(f"{case.name}: {problem}") from None
            worker.finish()
    print(f"{case.name}: {calls} calls")
    return 0


def _only_case(target: Target, pattern: str) -> Case:
    chosen = [case for case in suite.matching_cases(target, pattern, False) if case.harness]
    chosen = [case for case in chosen if not case.is_control] or chosen
    if len(chosen) != 1:
        listing = "".join(f"\n  {case.name}" for case in chosen[:10])
        raise UserError(f"{pattern!r} must match one harness case, not {len(chosen)}.{listing}")
    return chosen[0]
