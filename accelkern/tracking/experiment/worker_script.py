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
import functools
import importlib.machinery
import inspect
import io
import itertools
import json
import math
import os
import pickle
import select
import signal
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
import traceback
import tracemalloc
import types
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TextIO

from asv_runner import _aux, discovery
from asv_runner.benchmarks.mark import SkipNotImplemented

_PR_SET_PDEATHSIG, _PR_SET_PTRACER = 1, 0x59616D61
# The exit status by which a child tells its parent that its case has been closed.
_CLOSED = 77
# asv's settings for one turn: samples for a millisecond, or a single call.
_TURN: dict[str, Any] = {"repeat": (1, 1000, 0.001), "sample_time": 0.0004, "min_run_count": 1}
_QUICK = {"number": 1, "repeat": 1, "warmup_time": 0}
_FIRST_TURN_WARM_UP_SECONDS = 0.003
_SHORT_SAMPLE_SECONDS, _CHEAP_SET_UP_SECONDS = 0.002, 0.03
_COLD_SECONDS = 1e-4
# Calls that get this much quicker than the calibration found are calibrated again.
_WARMED_UP = 4
_CALLS_TO_SPECIALISE = 16
_BUSY_SHARE = 1 / 3  # of the busiest thread's time


class Skipped(Exception):
    pass


class Requests:
    """Each public method answers the request of its name."""

    def __init__(
        self, suite: str, attributes: dict[str, Any], home: str, modules: list[str], idle: str
    ) -> None:
        self._suite, self._attributes, self._scratch = suite, attributes, Path.cwd()
        self._home, self._modules = home, modules
        self._idle: Any = types.ModuleType("idle")
        importlib.machinery.SourceFileLoader("idle", idle).exec_module(self._idle)
        self._benchmark: Any = None
        self._harness: Any = None
        self._next_turn: dict[str, Any] = {}  # asv's settings, once a first turn has shown them
        # Python only warns of a coroutine that is dropped, and its work would count as done.
        self._dropped: list[str] = []
        warnings.filterwarnings("error", "coroutine .* was never awaited")
        sys.unraisablehook = self._note_unraisable

    def discover(self, modules: list[str] | None) -> list[dict[str, Any]]:
        if modules is not None:
            discovery.disc_modules = lambda root, **_: (
                importlib.import_module(f"{root}.{name}") for name in modules
            )
        listing = io.StringIO()
        discovery.list_benchmarks(self._suite, listing)
        return json.loads(listing.getvalue())

    def setup_cache(self, name: str, folder: str) -> None:
        os.chdir(folder)
        cache = discovery.get_benchmark_from_name(self._suite, name).do_setup_cache()
        Path("cache.pickle").write_bytes(pickle.dumps(cache))
        self.prove_imports()

    def open(self, name: str, index: int, grid: list, folder: str | None, check: bool) -> None:
        os.chdir(folder or tempfile.mkdtemp(dir=self._scratch))
        benchmark = discovery.get_benchmark_from_name(self._suite, name)
        benchmark.set_param_idx(_index_here(index, grid, benchmark.params))
        if folder:
            benchmark.set_cache(pickle.loads(Path("cache.pickle").read_bytes()))
        if tuple(benchmark._current_params) in benchmark._skip_tuples:
            raise Skipped("listed in skip_params")
        self._benchmark, self._next_turn = benchmark, {}
        self._harness = benchmark.func.__self__ if hasattr(benchmark, "accelkern") else None
        benchmark.func = _runnable(benchmark.func)
        for hooks in benchmark._setups, benchmark._teardowns:
            hooks[:] = map(_runnable, hooks)
        try:
            for setup in benchmark._setups if check or not self._harness else [self._harness.load]:
                setup(*benchmark._build_params())
        except NotImplementedError as error:
            raise Skipped(str(error) or "its setup raised NotImplementedError") from None
        self._override(benchmark, self._attributes)  # which also reads what `setup` has set
        self._asked: dict[str, Any] = {name: getattr(benchmark, name, None) for name in _QUICK}
        # `number = 1` is how a benchmark says that every call needs a set-up of its own.
        self._may_repeat = self._asked["number"] not in (None, 1)
        is_raw = "timeraw" in type(benchmark).__name__.lower()  # it runs in another process
        self._timer: Any = None if is_raw else getattr(benchmark, "timer", None)
        # With hooks, asv would time each call alone, which is too coarse for a short one.
        if hasattr(benchmark, "running_test"):
            self._may_repeat = not benchmark.running_test.has_hooks
            if self._may_repeat:
                benchmark._setups, benchmark._teardowns = [], []

    def turn(self) -> dict[str, float]:
        if self._harness:
            return self._harness.turn()
        times_first_call = (self._asked["repeat"], self._asked["warmup_time"]) == (1, 0)
        if times_first_call or self._benchmark.type != "time":
            return {"figure": statistics.median(self._run({})["samples"])}
        if not self._next_turn:
            return {"figure": self._calibrate()}
        seconds, calls = self._sample(self._next_turn)
        # A first call may have compiled something, and then left too few calls in a sample.
        is_too_short = (
            seconds * calls < self._next_turn["sample_time"] and not self._asked["number"]
        )
        if is_too_short and seconds * _WARMED_UP < self._calibrated_on:
            self._calibrate()
            seconds, _ = self._sample(self._next_turn)
        return {"figure": seconds}

    def measure(self, quick: bool = False, peers: bool = False, profile: bool = False) -> dict:
        """The samples of a figure, the figures of the case's peers, and cProfile's output."""
        if not self._harness:
            result = self._run(_QUICK if quick else {})
        elif quick:
            result = {"samples": [self.turn()["figure"]], "number": 1}
        else:
            result = self._harness.measure()
        result["peers"] = self._harness.measure_peers() if peers and self._harness else {}
        result["profile"] = None
        if profile:
            file = self._scratch / "profile"  # the benchmark may have changed the folder
            self._benchmark.do_profile(str(file))
            result["profile"] = base64.b64encode(file.read_bytes()).decode()
        return result

    def conclude(self) -> dict[str, Any]:
        """After the samples: prove that they are sound, and add what else is known of the case."""
        if hasattr(self._benchmark, "running_test"):  # a pytest test, whose assertions are to come
            self._benchmark.running_test.finish()
        self.prove_imports()
        if self._dropped:
            raise RuntimeError(f"{self._dropped.pop()}, so its work was not measured")
        if not self._harness:
            return {"details": {}, "measures": {}}
        self._harness.verify()
        memory = self._harness.peak_memory()
        details = {**self._harness.details(), "peak_memory": memory}
        return {"details": details, "measures": {f"{k} memory": n for k, n in memory.items()}}

    def prove_imports(self, sources: Sequence[str] = ()) -> None:
        """Every module of the project must be the commit's. The benchmarks' own need not."""
        places = [Path(self._home).resolve(), Path(self._suite).resolve()]
        places += map(Path, getattr(self._benchmark, "sources", sources))
        allowed = tuple(str(place) + os.sep if place.is_dir() else str(place) for place in places)
        prefixes = tuple(f"{name}." for name in self._modules)
        for name, module in list(sys.modules.items()):
            file = getattr(module, "__file__", None) if f"{name}.".startswith(prefixes) else None
            # A module may also stand under a second name, as six.moves does.
            is_alias = file and not f"{module.__name__}.".startswith(prefixes)
            if file and not is_alias and not _real_folder(file).startswith(allowed):
                raise ImportError(f"{name} came from {file}, not from the commit under test")

    def kernels(self) -> list[dict[str, Any]]:
        return self._harness.kernels()

    def close(self) -> None:
        benchmark, self._benchmark, self._harness = self._benchmark, None, None
        if benchmark is not None:
            benchmark.do_teardown()
        if hasattr(benchmark, "running_test"):
            benchmark.running_test.close()

    def loop(self, seconds: float, profiler: list[str] | None = None) -> int:
        """Call the case for some seconds, once it is warm, and under py-spy's command if given."""
        self._call(1)
        set_up = not self._repeats_alike()
        with _profiled_by(profiler) if profiler else contextlib.nullcontext():
            calls, deadline = 0, time.monotonic() + seconds
            while calls == 0 or time.monotonic() < deadline:
                batch = min(calls // 8 + 1, 256)
                self._call(batch, set_up)
                calls += batch
        self.prove_imports()
        return calls

    def allocated(self) -> int:
        """The bytes that one call allocates at its peak, through Python and NumPy."""
        if self._harness:
            return self._harness.peak_memory()["host"]
        self._benchmark.redo_setup()
        tracemalloc.start()
        self._call(1, set_up=False)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    def _calibrate(self) -> float:
        """A turn that warms up, and finds the number of calls for a sample."""
        asked = self._asked["warmup_time"]
        settings = {**_TURN, "warmup_time": _FIRST_TURN_WARM_UP_SECONDS if asked < 0 else asked}
        settings["sample_time"] = self._attributes.get("sample_time", _TURN["sample_time"])
        self._calibrated_on, calls = self._sample(settings)
        if self._calibrated_on * calls < _SHORT_SAMPLE_SECONDS and self._may_repeat:
            # CPython specialises code only after some calls, and these need no set-up.
            with contextlib.suppress(Exception):
                self._call(_CALLS_TO_SPECIALISE, set_up=False)
        return self._calibrated_on

    def _sample(self, settings: dict[str, Any]) -> tuple[float, int]:
        """The seconds of a call, and the calls in a sample. Plans the next turn from them."""
        started = time.perf_counter()
        result = self._run(settings)
        samples, calls = result["samples"], result["number"]
        # Just after another process has run, a short call meets cold caches. It gets three
        # samples, unless its set-up is slow, which leaves them cold in any case.
        is_short = samples[-1] * calls < _SHORT_SAMPLE_SECONDS
        is_cheap = (time.perf_counter() - started) / len(samples) < _CHEAP_SET_UP_SECONDS
        repeat = (3 if is_short and is_cheap else 1, *_TURN["repeat"][1:])
        self._next_turn = {**settings, "warmup_time": 0, "number": calls, "repeat": repeat}
        # A disturbance only ever adds time, so of three samples this takes the lowest.
        return statistics.median_low(sorted(samples)[:-1] or samples), calls

    def _repeats_alike(self) -> bool:
        """Whether calls do the same work without a new set-up, which would crowd a profile."""
        if self._harness or not self._benchmark._setups:
            return True
        if not self._may_repeat:
            return False

        def after_set_up() -> list[float]:
            self._benchmark.redo_setup()
            return [timeit.timeit(lambda: self._call(1, False), number=1) for _ in range(3)]

        try:
            tries = [after_set_up()]
            if sum(tries[0]) < _CHEAP_SET_UP_SECONDS:  # one disturbance can spoil so short a try
                tries += [after_set_up(), after_set_up()]
        except Exception:
            return False
        first, last = min(each[0] for each in tries), min(each[-1] for each in tries)
        # A first call may also be slower for its cold caches.
        return first - _COLD_SECONDS < 2 * last < 4 * first

    def _call(self, calls: int, set_up: bool = True) -> None:
        benchmark, arguments = self._benchmark, self._benchmark._build_params()
        if self._harness:
            return timed_calls(self._harness.loop, (calls,), 1)
        if not (set_up and benchmark._setups):
            return timed_calls(benchmark.func, arguments, calls)
        for _ in range(calls):
            benchmark.redo_setup()
            timed_calls(benchmark.func, arguments, 1)

    def _run(self, settings: dict[str, Any]) -> dict[str, Any]:
        """Run the benchmark as asv does, with some of its attributes overridden."""
        benchmark, waits = self._benchmark, self._has_background_work()
        if waits:  # a sample ends when the device is idle, so that a forgotten wait hides nothing
            settings = {**settings, "timer": staticmethod(self._timer_that_waits)}
            settings.pop("sample_time", None)  # asv's own is long enough to hide the wait's cost
        try:
            self._override(benchmark, settings)
            result = benchmark.do_run()
        except SkipNotImplemented as error:
            raise Skipped(str(error)) from None
        finally:
            del benchmark._attr_sources[0]
        if not waits and self._has_background_work():  # these calls were the first to start any
            return self._run(settings)
        if not isinstance(result, dict):
            result = {"samples": [result], "number": None}
        samples = [each if isinstance(each, int) else float(each) for each in result["samples"]]
        if any(map(math.isnan, samples)):
            raise Skipped("it returned NaN")
        return {"samples": samples, "number": result["number"]}

    @staticmethod
    def _override(benchmark: Any, attributes: dict[str, Any]) -> None:
        benchmark._attr_sources.insert(0, type("Overrides", (), attributes))
        if hasattr(benchmark, "_load_vars"):
            benchmark._load_vars()

    def _has_background_work(self) -> bool:
        is_timed_here = self._timer is not None
        return is_timed_here and (self._idle.gpu_in_use() or self._idle.jax_in_use())

    def _timer_that_waits(self) -> float:
        self._idle.wait_for_dropped_results()
        return self._timer()

    def _note_unraisable(self, unraisable: Any) -> None:
        if "never awaited" in str(unraisable.exc_value):
            self._dropped.append(str(unraisable.exc_value))
        else:
            sys.__unraisablehook__(unraisable)


def timed_calls(function: Callable, arguments: tuple, calls: int) -> None:
    """In a profile, what lies below this function is what the benchmark times."""
    for _ in range(calls):
        function(*arguments)


@functools.cache
def _real_folder(file: str) -> str:
    """The file in its real folder. It may itself be a link, in a package that others add to."""
    return str(Path(file).parent.resolve() / Path(file).name)


def _index_here(index: int, listed: list[list[str]], here: list[list[str]]) -> int:
    """A case's number in this process. Parameters may come from a set, or from the commit."""
    if len(listed) != len(here):
        raise Skipped("this commit gives it other parameters")
    found, stride = 0, 1
    for theirs, ours in zip(listed[::-1], here[::-1]):  # noqa: B905 (not in Python 3.9)
        index, position = divmod(index, len(theirs))
        if theirs[position] in ours:
            position = ours.index(theirs[position])
        elif len(ours) != len(theirs) or ours[position] in theirs:  # else only its repr varies
            raise Skipped(f"this commit has no parameter {theirs[position]}")
        found, stride = found + stride * position, stride * len(ours)
    return found


def _runnable(function: Callable) -> Callable:
    """A function whose call does its work: a coroutine is run to its end."""
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError(f"{function.__name__} is a generator, so calling it runs none of its body")
    if not inspect.iscoroutinefunction(function):
        return function
    return functools.wraps(function)(lambda *a: _event_loop().run_until_complete(function(*a)))


@functools.lru_cache(maxsize=1)
def _event_loop() -> Any:
    import asyncio

    return asyncio.new_event_loop()


@contextlib.contextmanager
def _profiled_by(command: list[str]) -> Iterator[None]:
    if sys.platform == "linux":  # where a process may by default trace only its descendants
        ctypes.CDLL(None).prctl(_PR_SET_PTRACER, ctypes.c_long(-1))
    attached = [*command, "--pid", str(os.getpid())]
    with subprocess.Popen(attached, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as profiler:
        assert profiler.stdout
        if b"Sampling" not in (first := profiler.stdout.readline()):
            raise OSError(f"py-spy does not start: {first.decode().strip()}")
        time.sleep(0.01)  # for it to set up its handler of the signal
        try:
            yield
        finally:
            profiler.send_signal(signal.SIGINT)
            profiler.communicate()


class ThreadPins:
    """Holds each thread to a core of its own between two turns, and lets it go for the next.

    Linux tends to wake all threads of a stopped process on one core, and a turn is over before they
    have spread out again. A parallel call would then run at full speed or at half, by chance.
    """

    def __init__(self, first_core: int | None) -> None:
        self._first_core = first_core
        self._seconds_so_far: dict[int, float] = {}
        # While they are pinned, what each thread was allowed; under 0, what the main thread was.
        self._allowed: dict[int, set[int]] = {}
        if first_core is not None:
            os.register_at_fork(after_in_child=self.release)

    def pin(self) -> None:
        if self._first_core is None or len(threads := _threads()) == 1:
            return
        self._allowed[0] = allowed = os.sched_getaffinity(0)
        cores = sorted(allowed, key=lambda core: (core != self._first_core, core))
        busy = self._busy(threads)
        # An idle thread may only have been crowded out, so it gets a core that is left.
        for_busy, for_idle = itertools.cycle(cores), itertools.cycle(cores[len(busy) :] or cores)
        for thread in threads:
            core = next(for_busy if thread in busy else for_idle)
            with contextlib.suppress(OSError):  # it has ended
                self._allowed[thread] = os.sched_getaffinity(thread)
                if core in self._allowed[thread]:
                    os.sched_setaffinity(thread, {core})

    def release(self) -> None:
        # A thread that begins meanwhile inherits a pin, and is given the main thread's cores.
        released: set[int] = set()
        while self._allowed and (pinned := set(_threads()) - released):
            for thread in pinned:
                with contextlib.suppress(OSError):
                    os.sched_setaffinity(thread, self._allowed.get(thread, self._allowed[0]))
            released |= pinned
        self._allowed = {}

    def _busy(self, threads: list[int]) -> set[int]:
        """Those that have done a real share of the work since the last pin."""
        before, self._seconds_so_far = self._seconds_so_far, {}
        for thread in threads:
            with contextlib.suppress(OSError):
                # Linux's number for a thread's CPU clock.
                self._seconds_so_far[thread] = time.clock_gettime(~thread << 3 | 6)
        used = {thread: now - before.get(thread, 0) for thread, now in self._seconds_so_far.items()}
        least = max(used.values(), default=0) * _BUSY_SHARE
        return {thread for thread, seconds in used.items() if seconds > least}


def _threads() -> list[int]:
    return sorted(map(int, os.listdir("/proc/self/task")))  # noqa: PTH208  (a Path is slower)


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
    if (child := os.fork()) == 0:
        os._exit(0)
    os.waitpid(child, 0)
    threads = [file.read_text().strip() for file in Path("/proc/self/task").glob("*/comm")]
    return len([name for name in threads if name != "jemalloc_bg_thd"]) == 1


def _reply(replies: TextIO, reply: dict[str, Any]) -> None:
    sys.stdout.flush()
    print(json.dumps(reply), file=replies, flush=True)


def main(
    suite: str,
    attributes: dict[str, Any],
    parent: int,
    shared: bool,
    preload: str,
    core: int | None,
    **others: Any,
) -> None:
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
                importlib.import_module(f"{Path(suite).name}.{preload}")
            sys.stdout.flush()
            if _can_fork():
                _fork_for_each_case(lines, replies)

    _aux.set_cpu_affinity_from_params(attributes)
    requests, pins = Requests(suite, attributes, **others), ThreadPins(core)
    for line in lines:
        pins.release()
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
        if request == "turn":
            pins.pin()
        _reply(replies, reply)


if __name__ == "__main__":
    if Path(sys.path[0]) == Path(__file__).parent:
        del sys.path[0]
    main(**json.loads(sys.argv[1]))
