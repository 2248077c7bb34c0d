"""`accelkern loop`: one case's calls and nothing else, for a profiler."""

import tempfile
from pathlib import Path

from asv.util import UserError

from ..tracking import turns
from ..tracking.cases import Case
from ..tracking.worker import Failed, Skipped, Target, Worker
from . import checkout, project


def loop(pattern: str, seconds: float, revision: str | None) -> int:
    with tempfile.TemporaryDirectory() as scratch:
        target = project.installed_target()
        if revision is not None:
            git, subfolder = checkout.repository("--at")
            built = checkout.build(target, git, git.commit(revision), Path(scratch), subfolder)
            if isinstance(built, Failed):
                raise UserError(str(built))
            target = built
        case = _only_case(target, pattern)
        with turns.exclusive_use(print), Worker(target) as worker:
            try:
                worker.begin_opening(case, check=False)
                worker.timeout = None  # a profiler slows it down without limit
                worker.receive()
                calls = worker.ask("loop", seconds=seconds)
            except (Skipped, Failed) as problem:
                raise UserError(f"{case.name}: {problem}") from None
            worker.finish()
    print(f"{case.name}: {calls} calls")
    return 0


def _only_case(target: Target, pattern: str) -> Case:
    chosen = [case for case in project.matching_cases(target, pattern, False) if case.harness]
    chosen = [case for case in chosen if not case.is_control] or chosen
    if len(chosen) != 1:
        listing = "".join(f"\n  {case.name}" for case in chosen[:10])
        raise UserError(f"{pattern!r} must match one harness case, not {len(chosen)}.{listing}")
    return chosen[0]
