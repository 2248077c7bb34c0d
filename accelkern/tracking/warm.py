"""`asv run` on a warm worker: one process for all the harness cases of a commit."""

import json
import math
from pathlib import Path
from typing import Any

from asv import util
from asv.console import log
from asv.results import Results
from asv.runner import ForkServer
from asv_runner.statistics import get_err

from . import machine, report, store
from .cases import Case
from .worker import Failed, Skipped, Target, Worker


class Spawner:
    """asv's spawner interface. Cases that did not opt in get a process each."""

    def __init__(self, target: Target, cases: list[Case], stock: Any, quick: bool) -> None:
        self._worker, self._stock, self._quick = Worker(target), stock, quick
        self._cases = {case.runner_id: case for case in cases if case.is_warm}
        self.reasons: dict[str, str] = {}
        self.versions: dict[str, str] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stock, name)

    def run(
        self,
        name: str,
        params_str: str,
        profile_path: str,
        result_file_name: str,
        timeout: float,
        cwd: str,
    ) -> tuple[str, int]:
        case = self._cases.get(name)
        if case is not None and profile_path == "None":
            return self._run_warm(case, result_file_name)
        self._worker.end()  # it holds memory, and perhaps the GPU
        if isinstance(self._stock, ForkServer):
            return self._stock.run(name, params_str, profile_path, result_file_name, timeout, cwd)
        with Worker(self._worker.target, Path(cwd), alone=True) as worker:
            worker.timeout = timeout
            try:
                worker.ask(
                    "run_as_asv_does", arguments=[name, params_str, profile_path, result_file_name]
                )
            except Failed as reason:
                return f"{worker.output()}\n{reason}", 1
            worker.finish()
            return worker.output(), 0

    def _run_warm(self, case: Case, result_file_name: str) -> tuple[str, int]:
        result: Any = math.nan
        try:
            self._worker.open(case)
            samples = [self._worker.ask("turn")] if self._quick else self._worker.ask("measure")
            result = {"samples": samples, "number": 1}
            for remark in throttling(self._worker.ask("details")):
                log.warning(f"{case.name}: {remark}")
            self._worker.ask("close")
        except Skipped as reason:
            self.reasons[case.name] = str(reason)
        except Failed as reason:
            self.reasons[case.name] = str(reason)
            return f"{self._worker.output()}\n{reason}", 1
        Path(result_file_name).write_text(json.dumps(result))
        return self._worker.output(), 0

    def preimport(self) -> tuple[bool, str]:
        self.versions = machine.versions(self._worker)
        return self._stock.preimport()

    def close(self) -> None:
        with self._worker:
            self._stock.close()


def throttling(details: dict[str, Any]) -> list[str]:
    if details.get("always_throttled"):
        return ["the GPU throttled all the time, so this is its throttled speed"]
    dropped = details.get("throttled_samples")
    return [f"{dropped} samples dropped while the GPU throttled"] if dropped else []


def summary(results: Results, cases: list[Case], reasons: dict[str, str]) -> tuple[str, str]:
    """A benchmark's state and a line for each case that ran; asv would list the whole grid."""
    benchmark = cases[0].benchmark
    figures = store.stored_figures(results, benchmark)
    statistics = results.get_result_stats(benchmark["name"], benchmark["params"])
    lines = []
    for case in cases:
        value, spread = figures[case.index], statistics[case.index]
        if util.is_na(value):
            text = f"{'failed' if value is None else 'skipped'}: {reasons.get(case.name, '')}"
        else:
            noise = f" ±{get_err(value, spread) / value:.1%}" if spread else ""
            text = report.figure(value, case.unit) + noise
        lines.append(f"{case.label.partition(' ')[2]:<44} {text}")
    failures = sum(figures[case.index] is None for case in cases)
    return f"{failures}/{len(cases)} failed" if failures else "ok", "\n".join(lines)
