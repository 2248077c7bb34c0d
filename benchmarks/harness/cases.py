"""The base classes of benchmarks: a subclass declares its grid and prepares a Job."""

import abc
import contextlib
import functools
import inspect
import os
import statistics
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from . import declarations, grid, peak_memory, timing, trace
from .cpu import Cpu
from .cuda import Cuda
from .device import Device
from .idle import wait_for_gpu, wait_for_jax
from .job import Call, Job, Skip, WrongResult
from .sampling import Sampler, relative_error, seconds_for_calls, wait_for_spinning_threads

_PEER_ROUNDS = 7
# A slow peer stops taking turns once it has used this much.
_PEER_SECONDS = 1.0
# Calls in one invocation of `time_call`, since stock asv times each invocation by itself.
_CALLS_AT_ONCE = 1000
# The driver blocks the host once about a thousand launches wait.
_LAUNCHES_PER_SAMPLE = 128
# Shorter than other samples, so that a turn with two clocks costs little more than one with one.
_WALL_SAMPLE_SECONDS = 0.0003
_NO_WORK = "the call puts no work on the GPU; if it is meant not to, set backends = ('cpu',)"


@functools.cache
def _device(backend: str) -> Device:
    if (only := os.environ.get("ACCELKERN_BACKEND") or backend) != backend:
        raise Skip(f"ACCELKERN_BACKEND is {only}")
    return {"cpu": Cpu, "cuda": Cuda}[backend]()


@contextlib.contextmanager
def _failing_if_not_implemented(what: str) -> Iterator[None]:
    """asv would take any NotImplementedError as a skip, and so pass a kernel that raises one."""
    try:
        yield
    except Skip:
        raise
    except NotImplementedError as error:
        raise RuntimeError(f"{what} failed: {error!r}") from error


class _Case(abc.ABC):
    """What all harness classes share. An instance runs one case at a time.

    Stock asv calls `setup`, the benchmark method and `teardown`; the tracker also uses the others.
    """

    version: int
    backends: Sequence[str] = declarations.BACKENDS
    axes: Mapping[str, Sequence] = {}
    default: Sequence[Mapping[str, Any]] = ({},)
    study: grid.Study | grid.Matrix | None = None
    formerly: tuple[str, Mapping[str, Any]] | None = None
    control = False
    arrays: str | None = "cupy"

    _method: str
    _timed_by_host: bool
    _prepared: tuple | None = None
    _has_unverified_calls = False

    @abc.abstractmethod
    def prepare(self, device: Device, *arguments: Any, **case: Any) -> Job:
        """Make one case's arrays, and say what to time. Every benchmark class defines it.

        Parameters
        ----------
        device : Device
            The back end of this case.
        **case
            The case's value on each of `axes`, by name.

        Returns
        -------
        Job
            The call to time, and its check.
        """

    @staticmethod
    def exists(*arguments: Any, **case: Any) -> bool:
        """Say whether a combination is part of the grid. Override it to leave some out.

        Parameters
        ----------
        **case
            `backend`, and a value for each of `axes`, by name.

        Returns
        -------
        bool
            True, unless overridden.
        """
        return True

    def __init_subclass__(cls) -> None:
        if inspect.isabstract(cls):  # a base of other classes, which may complete its grid
            return
        axes = declarations.axes_of(cls)
        # asv stores a method's attributes with the benchmark, so each class needs its own method.
        inherited = getattr(cls, cls._method)
        method = functools.wraps(inherited)(lambda self, *params: inherited(self, *params))
        method.__dict__["accelkern"] = declarations.describe(cls)
        attributes = {"params": list(axes.values()), "param_names": list(axes), cls._method: method}
        for name, value in attributes.items():
            setattr(cls, name, value)

    def setup(self, backend: str, *values: Any) -> None:
        """Prepare the case with these parameters, and check its result."""
        if self._prepared == (backend, *values):  # stock asv sets up again before each sample
            return
        self.load(backend, *values)
        with _failing_if_not_implemented("the call"):
            self._finished_call()  # a first call may take another path than the timed ones
        self._check()
        self._prepared = backend, *values

    def load(self, backend: str, *values: Any) -> None:
        """Prepare the case with these parameters, without checking its result."""
        case = dict(zip(self.axes, values, strict=True))
        if not self.exists(backend=backend, **case):
            raise Skip("not part of the grid")
        self._prepared, self._has_unverified_calls = None, False
        for cached in "_sampler", "_wall_sampler", "_records_per_call":
            vars(self).pop(cached, None)
        self.device = _device(backend).with_arrays(self.arrays)
        self._on_gpu = backend == "cuda"
        with _failing_if_not_implemented("the set-up"):
            self.job = self.prepare(self.device, **case)
        self._refuse_unfit(self.job)
        self._call = functools.partial(self.job.function, *self.job.arguments)
        # Checks look at its arguments, to see which inputs they can change.
        self._finished_call = functools.partial(self._call_and_wait, *self.job.arguments)
        self._awaits_jax = self.arrays == "jax" and not self._on_gpu

    def teardown(self, *params: Any) -> None:
        """Verify the timed calls, unless that has been done."""
        if self._prepared and self._has_unverified_calls:
            self.verify()

    def verify(self) -> None:
        """Check the result again after the timed calls, and raise WrongResult if it is wrong."""
        was_timed, self._has_unverified_calls = self._has_unverified_calls, False
        self._check()
        if was_timed and not self.job.wall_clock and self.device.can_trace():
            self._records_per_call  # noqa: B018  (fails a call with no work on the GPU)

    def measure(self) -> dict[str, Any]:
        """Samples in the benchmark's unit, as asv takes them."""
        seconds = self._sampler.samples()
        self._accept(statistics.median(seconds))
        return {"samples": [self._figure(each) for each in seconds], "number": 1}

    def turn(self) -> dict[str, float]:
        """One sample, for a comparison that takes turns with another process.

        Returns
        -------
        dict
            "figure", in the benchmark's unit. A case that the GPU's trace times adds "wall", the
            seconds of one call until the device is idle, in which the host's share shows.
        """
        sampler, others = self._sampler, {}
        if self._clock == "trace":
            others["wall"] = self._wall_sampler.turn()
            seconds = sampler.batch()  # the calls above were its warm-up
        else:
            seconds = sampler.turn()
        self._accept(seconds)
        return {"figure": self._figure(seconds), **others}

    def measure_peers(self) -> dict[str, Any]:
        """The median figure of this case and of each peer, taking turns, all by wall time."""
        samplers, absent = {"": self._wall_sampler_for(self._call)}, {}
        for name, bind in self.job.peers.items():
            try:
                call = bind(*self.job.arguments)
                call()
            except Exception as error:  # it is not installed, or cannot do this case
                absent[name] = str(error).partition("\n")[0]
            else:
                samplers[name] = self._wall_sampler_for(call)
        trace.detach()
        seconds: dict[str, list[float]] = {name: [] for name in samplers}
        for _ in range(_PEER_ROUNDS):
            for name, sampler in samplers.items():
                wait_for_spinning_threads()
                for take in sampler.turn, sampler.batch, sampler.batch:
                    if sum(seconds[name]) < _PEER_SECONDS:
                        seconds[name].append(take())
        figures = {name: self._figure(statistics.median(each)) for name, each in seconds.items()}
        errors = {name: relative_error(each) for name, each in seconds.items()}
        return {
            "value": figures.pop(""),
            "error": errors.pop(""),
            "peers": figures,
            "peer_errors": errors,
            "absent_peers": absent,
        }

    def details(self) -> dict[str, Any]:
        """What a report says of the case beside its figure, as JSON."""
        return {
            "clock": self._clock,
            "memory": self.job.memory,
            "bytes": int(self.job.nbytes),
            "flops": None if self.job.flops is None else int(self.job.flops),
            "updates": self.job.updates,
            "throttled_samples": self._sampler.dropped,
            "always_throttled": self._sampler.always_throttled,
        }

    def peak_memory(self) -> dict[str, int]:
        """The bytes that one call allocates at its peak, on the "host" and on a GPU "device"."""
        if not self._prepared:
            self._finished_call()  # a first call compiles, and fills caches
        return peak_memory.of(self.job, self._on_gpu)

    def kernels(self) -> list[dict[str, Any]]:
        """The work that one call puts on the GPU, as `timing.kernels` lists it."""
        return timing.kernels(self._call) if self.device.can_trace() else []

    def loop(self, calls: int) -> None:
        """Make this many calls and wait for them, for a profiler to watch."""
        seconds_for_calls(self._host_call(self._call), calls)
        self.device.synchronize()
        self._has_unverified_calls = True

    @property
    def _clock(self) -> str:
        if self._timed_by_host or not self._on_gpu:
            return "host"
        return "trace" if not self.job.wall_clock and self.device.can_trace() else "idle"

    @functools.cached_property
    def _sampler(self) -> Sampler:
        self.device.wake(self._call)
        if self._clock != "trace":
            trace.detach()
            return self._wall_sampler_for(self._call)
        is_throttled = self.device.is_throttled
        return timing.trace_sampler(self._call, self._records_per_call, self._flush, is_throttled)

    @functools.cached_property
    def _wall_sampler(self) -> Sampler:
        """For the wall time that goes beside the trace's figure."""
        return timing.idle_sampler(self._call, self._flush, sample_seconds=_WALL_SAMPLE_SECONDS)

    def _wall_sampler_for(self, call: Call) -> Sampler:
        if self._on_gpu:
            return timing.idle_sampler(call, self._flush, self.device.is_throttled)
        return timing.host_sampler(self._host_call(call), self._flush)

    @property
    def _flush(self) -> Call | None:
        is_needed = self.job.memory and self.device.needs_flush(self.job.nbytes)
        return self.device.flush_cache if is_needed else None

    def _host_call(self, call: Call) -> Call:
        """The call as the host's clock times it."""
        return timing.awaiting_jax(call) if self._awaits_jax else call

    @functools.cached_property
    def _records_per_call(self) -> int:
        if records := trace.record(self._call):
            return len(records)
        raise WrongResult(_NO_WORK)

    def _call_and_wait(self, *arguments: Any) -> Any:
        if self._on_gpu:
            wait_for_gpu()  # for a check's writes, which a call on another stream could overtake
        result = self.job.function(*arguments)
        if self._on_gpu:
            wait_for_gpu(result)
        elif wait_for_jax(result):
            self._awaits_jax = True
        return result

    def _check(self) -> None:
        if self.job.check is not None:
            with _failing_if_not_implemented("the call"):
                self.job.check(self._finished_call)

    def _accept(self, seconds: float) -> None:
        """Fail the case if its call cannot have done its work in this time."""
        if seconds == 0 and self._clock == "trace":
            raise WrongResult(_NO_WORK)
        if not (self._on_gpu and self._timed_by_host):  # a launch ends before its work
            self.device.limits.expect_possible(self.job, seconds)
        self._has_unverified_calls = True

    def _refuse_unfit(self, job: Job) -> None:  # noqa: B027  (not every figure needs a count)
        """Raise ValueError if the job lacks what the figure is made of."""

    @abc.abstractmethod
    def _figure(self, seconds: float) -> float: ...


class Bandwidth(_Case):
    """The base of a benchmark that reports GB/s, as ``track_bandwidth``.

    A subclass declares its cases with the attributes below, and defines `prepare`. The figure is
    the job's `nbytes` over the time of one call, where a GB is 10^9 bytes.

    Attributes
    ----------
    version : int
        Raise it when what is measured changes. That starts a new history.
    axes : dict of lists
        The full grid: each axis's name and values. An axis ``backend`` is put before them.
    default : list of dict
        The default grid: the cases that match any entry. An entry gives a value, or a list of
        them, for some axes, and matches every value of the others. By default all cases.
    backends : tuple of str
        ``("cpu",)`` or ``("cuda",)`` for a class that has only one.
    arrays : {"cupy", "torch", "jax", None}
        Whose arrays the device makes. The default gives NumPy's on the CPU and CuPy's on the GPU.
        Triton kernels take ``"torch"``. None is for a class that needs no GPU library.
    study : Study or Matrix, optional
        A comparison among the cases, for tables and the dashboard.
    formerly : tuple, optional
        A renamed benchmark's former full name, and a dict with the value that its results stand
        for on each new axis. It keeps the history.
    control : bool
        Whether the class measures the machine rather than the commit, and so is never blamed.

    Raises
    ------
    ValueError
        When a subclass is defined, if one of these attributes has a mistake.

    Examples
    --------
    >>> class Add(Bandwidth):
    ...     version = 1
    ...     axes = {"size": [2**14, 2**25]}
    ...
    ...     def prepare(self, device, size):
    ...         a, b = device.input(0, size, "float32"), device.input(1, size, "float32")
    ...         out = device.output(size, "float32")
    ...         check = elementwise_check(device, out, lambda a, b: a + b, [a, b])
    ...         return Job(device.xp.add, (a, b, out), 3 * out.nbytes, check)
    """

    unit = "GB/s"
    _method, _timed_by_host = "track_bandwidth", False

    def track_bandwidth(self, *params: Any) -> dict[str, Any]:
        """The benchmark that asv runs."""
        return self.measure()

    def _refuse_unfit(self, job: Job) -> None:
        if not job.nbytes > 0:
            raise ValueError(f"{type(self).__name__} reports GB/s, so its Job needs `nbytes`")

    def _figure(self, seconds: float) -> float:
        return self.job.nbytes / seconds / 1e9


class Throughput(_Case):
    """The base of a benchmark that reports GFLOP/s, as ``track_throughput``.

    It is for kernels that arithmetic bounds. The figure is the job's `flops` over the time of one
    call. A subclass is written as for `Bandwidth`.

    Examples
    --------
    >>> class Product(Throughput):
    ...     version = 1
    ...     axes = {"n": [256, 1024]}
    ...
    ...     def prepare(self, device, n):
    ...         a, b = device.input(0, (n, n), "float32"), device.input(1, (n, n), "float32")
    ...         check = result_check(device, lambda a, b: a @ b, [a, b])
    ...         return Job(device.xp.matmul, (a, b), flops=2 * n**3, check=check)
    """

    unit = "GFLOP/s"
    _method, _timed_by_host = "track_throughput", False

    def track_throughput(self, *params: Any) -> dict[str, Any]:
        """The benchmark that asv runs."""
        return self.measure()

    def _refuse_unfit(self, job: Job) -> None:
        if not (job.flops or 0) > 0:
            raise ValueError(f"{type(self).__name__} reports GFLOP/s, so its Job needs `flops`")

    def _figure(self, seconds: float) -> float:
        return (self.job.flops or 0) / seconds / 1e9


class Latency(_Case):
    """The base of a benchmark that reports the seconds of one small call, as ``time_call``.

    The time is the host's, so on a GPU it is the time to launch the work. A subclass is written as
    for `Bandwidth`.
    """

    _method, _timed_by_host = "time_call", True

    def time_call(self, *params: Any) -> None:
        """The benchmark that asv runs."""
        self.loop(_CALLS_AT_ONCE)

    @staticmethod
    def timer() -> float:
        """Makes stock asv's figure that of one call."""
        return time.perf_counter() / _CALLS_AT_ONCE

    def setup(self, backend: str, *values: Any) -> None:
        """Prepare the case with these parameters, and check its result."""
        super().setup(backend, *values)
        trace.detach()

    def _wall_sampler_for(self, call: Call) -> Sampler:
        if not self._on_gpu:
            return timing.host_sampler(self._host_call(call))

        def clock(calls: int) -> float:
            trace.detach()
            wait_for_gpu()
            return seconds_for_calls(call, calls)

        return Sampler(clock, _LAUNCHES_PER_SAMPLE, lambda: False)

    def _figure(self, seconds: float) -> float:
        return seconds
