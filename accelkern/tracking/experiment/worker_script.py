"""The worker process: answers one JSON request a line with one JSON reply a line.

It runs by its path inside a benchmark environment, so it imports nothing from its own package:
`accelkern` there may be the commit under test. It drives benchmarks through asv_runner.

On Linux the process that is started only supervises. It forks a child, which imports a benchmark
module and forks in turn for each of that module's cases, so that they import it only once.
"""

from __future__ import annotations

import atexit
import base64
import contextlib
import ctypes
import importlib
import io
import json
import math
import os
import pickle
import select
import signal
import statistics
import sys
import tempfile
import time
import traceback
from pathlib import Path
from typing import Any, TextIO

from asv_runner import _aux, discovery
from asv_runner.benchmarks.mark import SkipNotImplemented

_PR_SET_PDEATHSIG = 1
# The exit status by which a child tells its parent that its case has been closed.
_CLOSED = 77
# asv's settings for one turn: samples for a millisecond, or a single call.
_TURN = {"repeat": (1, 1000, 0.001), "sample_time": 0.001, "min_run_count": 1}
_QUICK = {"number": 1, "repeat": 1, "warmup_time": 0}
_FIRST_TURN_WARM_UP_SECONDS = 0.005


class Skipped(Exception):
    pass


class Requests:
    """Each public method answers the request of its name."""

    def __init__(self, suite: str, attributes: dict[str, Any]) -> None:
        self._suite, self._attributes, self._scratch = suite, attributes, Path.cwd()
        self._benchmark: Any = None
        self._harness: Any = None
        self._calls: int | None = None  # in a sample, once a first turn has shown it

    def discover(self) -> list[dict[str, Any]]:
        listing = io.StringIO()
        discovery.list_benchmarks(self._suite, listing)
        return json.loads(listing.getvalue())

    def setup_cache(self, name: str, folder: str) -> None:
        os.chdir(folder)
        cache = discovery.get_benchmark_from_name(self._suite, name).do_setup_cache()
        Path("cache.pickle").write_bytes(pickle.dumps(cache))

    def open(self, name: str, index: int, folder: str | None, check: bool) -> None:
        os.chdir(folder or tempfile.mkdtemp(dir=self._scratch))
        benchmark = discovery.get_benchmark_from_name(self._suite, name)
        benchmark.set_param_idx(index)
        if folder:
            benchmark.set_cache(pickle.loads(Path("cache.pickle").read_bytes()))
        if tuple(benchmark._current_params) in benchmark._skip_tuples:
            raise Skipped("listed in skip_params")
        self._benchmark, self._calls = benchmark, None
        self._harness = benchmark.func.__self__ if hasattr(benchmark, "accelkern") else None
        try:
            for setup in benchmark._setups if check else [self._harness.load]:
                setup(*benchmark._build_params())
        except NotImplementedError as error:
            raise Skipped(str(error) or "its setup raised NotImplementedError") from None

    def close(self) -> None:
        benchmark, self._benchmark, self._harness = self._benchmark, None, None
        if benchmark is not None:
            benchmark.do_teardown()

    def turn(self) -> float:
        if self._harness:
            return self._harness.turn()
        if self._calls:  # it goes on from the first turn's warm-up and calibration
            settings = {**_TURN, "warmup_time": 0, "number": self._calls}
        else:
            asked = getattr(self._benchmark, "warmup_time", -1)
            settings = {**_TURN, "warmup_time": _FIRST_TURN_WARM_UP_SECONDS if asked < 0 else asked}
        result = self._run(settings)
        self._calls = result["number"]
        return statistics.median(result["samples"])

    def measure(self, quick: bool = False, peers: bool = False, profile: bool = False) -> dict:
        """The samples of a figure, with what the harness knows of it and cProfile's output."""
        if self._harness:
            result = {"samples": [self.turn()], "number": 1} if quick else self._harness.measure()
            details = {
                **self._harness.details(),
                **(self._harness.measure_peers() if peers else {}),
            }
        else:
            result, details = self._run(_QUICK if quick else {}), {}
        stats = None
        if profile:
            self._benchmark.do_profile("profile")
            stats = base64.b64encode(Path("profile").read_bytes()).decode()
        return {**result, "details": details, "profile": stats}

    def kernel_resources(self) -> dict[str, Any]:
        return self._harness.kernel_resources()

    def loop(self, seconds: float) -> int:
        calls, deadline = 0, time.monotonic() + seconds
        while calls == 0 or time.monotonic() < deadline:
            batch = min(calls + 1, 256)
            self._harness.loop(batch)
            calls += batch
        return calls

    def _run(self, settings: dict[str, Any]) -> dict[str, Any]:
        """Run the benchmark as asv does, with some of its attributes overridden."""
        benchmark = self._benchmark
        if benchmark.type == "time":
            overrides = type("Overrides", (), {**self._attributes, **settings})
            benchmark._attr_sources.insert(0, overrides)
            benchmark._load_vars()
        try:
            result = benchmark.do_run()
        except SkipNotImplemented as error:
            raise Skipped(str(error)) from None
        finally:
            if benchmark.type == "time":
                del benchmark._attr_sources[0]
        if not isinstance(result, dict):
            result = {"samples": [result], "number": None}
        samples = [each if isinstance(each, int) else float(each) for each in result["samples"]]
        if any(map(math.isnan, samples)):
            raise Skipped("it returned NaN")
        return {"samples": samples, "number": result["number"]}


def _end_with(parent: int) -> None:
    """End this process and all that it started when the tracker dies, however it dies."""

    def check(*_: object) -> None:
        if os.getppid() != parent:
            os.killpg(0, signal.SIGKILL)

    # SIGCONT also reaches a stopped process, and the system hangs up on a stopped orphan.
    signal.signal(signal.SIGCONT, check)
    signal.signal(signal.SIGHUP, check)
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGCONT))
    check()


def _fork_for_each_case(lines: TextIO, replies: TextIO) -> None:
    """Returns in each child. The parent replies for a child that has ended."""
    # Only once a request waits: a child forked while its group is being stopped can stay stopped.
    while select.select([lines], [], []) and (child := os.fork()):
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        _reply(replies, {"value": None} if status == _CLOSED else {"status": status})
        if status != _CLOSED:
            os._exit(0)
    atexit._clear()  # what the parent made is still needed by later children
    signal.signal(signal.SIGCONT, signal.SIG_DFL)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)


def _can_fork() -> bool:
    """A child would have neither this process's other threads nor its CUDA context."""
    # Libraries that survive a fork, such as OpenBLAS, stop their threads at this one.
    os.waitpid(os.fork() or os._exit(0), 0)
    threads = [file.read_text().strip() for file in Path("/proc/self/task").glob("*/comm")]
    return len([name for name in threads if name != "jemalloc_bg_thd"]) == 1


def _reply(replies: TextIO, reply: dict[str, Any]) -> None:
    sys.stdout.flush()
    print(json.dumps(reply), file=replies, flush=True)


def main(suite: str, attributes: dict[str, Any], parent: int, shared: bool, preload: str) -> None:
    # Benchmarks may print and read as they like.
    lines, replies = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    _aux.update_sys_path(suite)
    forks = sys.platform == "linux"
    if forks:
        _end_with(parent)
        _fork_for_each_case(lines, replies)  # which also forgets the tracker's peak of memory
        if preload:
            with contextlib.suppress(Exception):  # opening a case will meet the same error
                importlib.import_module(preload)
            sys.stdout.flush()
            if _can_fork():
                _fork_for_each_case(lines, replies)

    _aux.set_cpu_affinity_from_params(attributes)
    requests = Requests(suite, attributes)
    for line in lines:
        request, arguments = json.loads(line)
        try:
            reply = {"value": getattr(requests, request)(**arguments)}
        except Skipped as skipped:
            reply = {"skipped": str(skipped)}
        except Exception as error:
            traceback.print_exc()
            reply = {"failed": f"{type(error).__name__}: {error}"}
        if forks and not shared and request == "close" and "value" in reply:
            atexit._run_exitfuncs()
            sys.stdout.flush()
            os._exit(_CLOSED)
        _reply(replies, reply)


if __name__ == "__main__":
    if Path(sys.path[0]) == Path(__file__).parent:
        del sys.path[0]
    main(**json.loads(sys.argv[1]))
