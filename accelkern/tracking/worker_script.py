"""The worker process: answers one JSON request a line with one JSON reply a line.

It runs by its path inside a benchmark environment, so it imports nothing from its own package:
`accelkern` there has to be the commit under test.
"""

import ctypes
import importlib.metadata
import io
import json
import math
import os
import pickle
import platform
import signal
import statistics
import sys
import time
import traceback
from pathlib import Path
from typing import Any

_LIBRARIES = (
    "numpy",
    "numba",
    "llvmlite",
    "ml_dtypes",
    "cupy",
    "cupy-cuda12x",
    "cupy-cuda13x",
    "torch",
)
_PR_SET_PDEATHSIG = 1


class Skipped(Exception):
    pass


class Session:
    """Each public method is a request."""

    def __init__(self, suite: str) -> None:
        self._suite = suite
        self._benchmark: Any = None
        self._harness: Any = None

    def discover(self) -> list[dict[str, Any]]:
        from asv_runner.discovery import list_benchmarks

        listing = io.StringIO()
        list_benchmarks(self._suite, listing)
        return json.loads(listing.getvalue())

    def versions(self) -> dict[str, str]:
        versions = {"python": platform.python_version()}
        for name in _LIBRARIES:
            for found in importlib.metadata.distributions(name=name):
                versions.setdefault(name.partition("-")[0], found.version)
        return versions

    def setup_cache(self, name: str, attributes: dict[str, Any]) -> None:
        from asv_runner.setup_cache import _setup_cache

        _setup_cache((self._suite, name, json.dumps(attributes)))

    def run_as_asv_does(self, arguments: list[str]) -> None:
        from asv_runner.run import _run

        _run((self._suite, *arguments))

    def open(self, name: str, attributes: dict[str, Any], check: bool = True) -> None:
        from asv_runner._aux import set_cpu_affinity_from_params
        from asv_runner.discovery import get_benchmark_from_name

        self.close()
        set_cpu_affinity_from_params(attributes)
        benchmark = get_benchmark_from_name(self._suite, name, extra_params=attributes)
        if benchmark.setup_cache_key is not None:
            benchmark.set_cache(pickle.loads(Path("cache.pickle").read_bytes()))
        self._harness = benchmark.func.__self__ if hasattr(benchmark, "accelkern") else None
        if tuple(benchmark._current_params) in benchmark._skip_tuples:
            raise Skipped("listed in skip_params")
        try:
            for setup in benchmark._setups if check else [self._harness.load]:
                setup(*benchmark._build_params())
        except NotImplementedError as error:
            raise Skipped(str(error) or "its setup raised NotImplementedError") from None
        self._benchmark = benchmark

    def close(self) -> None:
        benchmark, self._benchmark, self._harness = self._benchmark, None, None
        if benchmark is not None:
            benchmark.do_teardown()

    def measure(self) -> list[float]:
        if self._harness is not None:
            return self._harness.measure()["samples"]
        from asv_runner.benchmarks.mark import SkipNotImplemented

        try:
            result = self._benchmark.do_run()
        except SkipNotImplemented as error:
            raise Skipped(str(error)) from None
        if self._benchmark.type == "time":
            # Later turns go on from this one's warm-up and calibration.
            self._benchmark.number, self._benchmark.warmup_time = result["number"], 0
        samples = result["samples"] if isinstance(result, dict) else [result]
        if any(math.isnan(sample) for sample in samples):
            raise Skipped("it returned NaN")
        return [float(sample) for sample in samples]

    def turn(self) -> float:
        return self._harness.turn() if self._harness else statistics.median(self.measure())

    def details(self) -> dict[str, Any]:
        return self._harness.details() if self._harness else {}

    def peers(self) -> dict[str, Any]:
        return self._harness.measure_peers() if self._harness else {}

    def kernel_resources(self) -> dict[str, Any]:
        return self._harness.kernel_resources()

    def loop(self, seconds: float) -> int:
        calls, deadline = 0, time.monotonic() + seconds
        while calls == 0 or time.monotonic() < deadline:
            batch = min(calls + 1, 256)
            self._harness.loop(batch)
            calls += batch
        return calls


def _die_with(parent: int) -> None:
    """Even while stopped or hung. Elsewhere the system hangs up on a stopped orphan."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
        if os.getppid() != parent:
            sys.exit(1)


def _import_from(code: str) -> None:
    sys.path.insert(0, code)
    # An editable install would supply, from the checkout, the modules that this commit lacks.
    sys.meta_path[:] = [
        finder
        for finder in sys.meta_path
        if not any(
            Path(code, package).exists()
            for package in getattr(sys.modules.get(finder.__module__), "MAPPING", ())
        )
    ]


def _forget_peak_memory() -> None:
    """Linux hands a program its parent's peak of memory; a fork of this small process has none."""
    parent = os.getpid()
    if child := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if status < 0:
            signal.raise_signal(-status)
        os._exit(status)
    _die_with(parent)


def main(suite: str, parent: str, kind: str) -> None:
    _die_with(int(parent))
    if kind == "alone" and sys.platform == "linux":
        _forget_peak_memory()
    if code := os.environ.get("ACCELKERN_CODE"):
        _import_from(code)
    # Benchmarks may print and read as they like.
    requests, replies = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)

    session = Session(suite)
    for line in requests:
        method, arguments = json.loads(line)
        try:
            reply = {"value": getattr(session, method)(**arguments)}
        except Skipped as skipped:
            reply = {"skipped": str(skipped)}
        except Exception as error:
            traceback.print_exc()
            reply = {"failed": f"{type(error).__name__}: {error}"}
        sys.stdout.flush()
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    if Path(sys.path[0]) == Path(__file__).parent:
        del sys.path[0]
    main(*sys.argv[1:])
