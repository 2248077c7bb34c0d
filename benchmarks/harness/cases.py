"""The base classes of benchmarks: a subclass declares its grid and prepares a Job."""

import abc
import functools
import inspect
import os
import statistics
import time
from collections.abc import Mapping, Sequence
from typing import Any

from . import declarations, grid
from .checks import WrongResult
from .cpu import Cpu
from .cuda import Cuda
from .device import Device
from .job import Call, Job, Skip
from .sampling import Sampler, seconds_for_calls

_PEER_ROUNDS = 7
# A slow peer stops taking turns once it has used this much.
_PEER_SECONDS = 1.0
# Calls in one invocation of `time_call`, since stock asv times each invocation by itself.
_CALLS_AT_ONCE = 1000


@functools.cache
def _device(backend: str) -> Device:
    if (only := os.environ.get("ACCELKERN_BACKEND") or backend) != backend:
        raise Skip(f"ACCELKERN_BACKEND is {only}")
    return {"cpu": Cpu, "cuda": Cuda}[backend]()


class _Case(abc.ABC):
    """What all harness classes share. An instance runs one case at a time.

    Stock asv calls `setup` and the benchmark method; the tracker also uses the other methods.
    """

    version: int
    backends: Sequence[str] = declarations.BACKENDS
    axes: Mapping[str, Sequence] = {}
    default: Sequence[Mapping[str, Any]] = ({},)
    study: grid.Study | grid.Matrix | None = None
    formerly: tuple[str, Mapping[str, Any]] | None = None
    control = False

    _method: str
    _timed_by_host: bool
    _prepared: tuple | None = None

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
        try:
            self._call()  # a first call may take another path than the ones that are timed
            if self.job.check is not None:
                self.job.check(self._call)
        except NotImplementedError as error:
            raise RuntimeError(f"the call failed: {error!r}") from error  # asv would skip it
        self._prepared = backend, *values

    def load(self, backend: str, *values: Any) -> None:
        """Set up without checking the result."""
        case = dict(zip(self.axes, values, strict=True))
        if not self.exists(backend=backend, **case):
            raise Skip("not part of the grid")
        self.device = _device(backend)
        try:
            self.job = self.prepare(self.device, **case)
        except NotImplementedError as error:
            if isinstance(error, Skip):
                raise
            raise RuntimeError(f"the set-up failed: {error!r}") from error
        self._call = functools.partial(self.job.function, *self.job.arguments)
        self._prepared = None
        self.__dict__.pop("_sampler", None)

    def measure(self) -> dict[str, Any]:
        """Samples in the benchmark's unit, as asv takes them."""
        seconds = self._sampler.samples()
        self._check_possible(statistics.median(seconds))
        return {"samples": [self._figure(each) for each in seconds], "number": 1}

    def turn(self) -> float:
        """One sample, for a comparison that takes turns with another process."""
        seconds = self._sampler.turn()
        self._check_possible(seconds)
        return self._figure(seconds)

    def measure_peers(self) -> dict[str, Any]:
        """The median figure of this case and of each peer, taking turns."""
        samplers, absent = {"": self._sampler_for(self._call)}, {}
        for name, bind in self.job.peers.items():
            try:
                call = bind(*self.job.arguments)
                call()
            except Exception as error:  # it is not installed, or cannot do this case
                absent[name] = str(error).partition("\n")[0]
            else:
                samplers[name] = self._sampler_for(call)
        seconds: dict[str, list[float]] = {name: [] for name in samplers}
        for _ in range(_PEER_ROUNDS):
            for name, sampler in samplers.items():
                _wait_for_spinning_threads()
                for take in sampler.turn, sampler.sample, sampler.sample:
                    if sum(seconds[name]) < _PEER_SECONDS:
                        seconds[name].append(take())
        figures = {name: self._figure(statistics.median(each)) for name, each in seconds.items()}
        return {"value": figures.pop(""), "peers": figures, "absent_peers": absent}

    def details(self) -> dict[str, Any]:
        """What a report says of the case beside its figure."""
        return {
            "memory": self.job.memory,
            "bytes": int(self.job.nbytes),
            "updates": self.job.updates,
            "throttled_samples": self._sampler.dropped,
            "always_throttled": self._sampler.always_throttled,
        }

    def kernel_resources(self) -> dict[str, dict[str, int]]:
        return self.device.kernel_resources(self._call)

    def loop(self, calls: int) -> None:
        """Make this many calls and wait for them, for a profiler to watch."""
        seconds_for_calls(self._call, calls)
        self.device.synchronize()

    @functools.cached_property
    def _sampler(self) -> Sampler:
        return self._sampler_for(self._call, steady=True)

    @abc.abstractmethod
    def _sampler_for(self, call: Call, steady: bool = False) -> Sampler:
        """`steady` is for figures that are compared between processes. Not all peers allow it."""

    @abc.abstractmethod
    def _figure(self, seconds: float) -> float: ...

    def _check_possible(self, seconds: float) -> None:
        peak = self.device.peak_bytes_per_second
        if self.job.memory and peak and self.job.nbytes / seconds > peak:
            raise WrongResult(
                f"{self.job.nbytes / seconds / 1e9:.0f} GB/s is above the device's peak of "
                f"{peak / 1e9:.0f} GB/s, so bytes are miscounted or work is left out"
            )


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

    def _sampler_for(self, call: Call, steady: bool = False) -> Sampler:
        device = self.device
        flushed = self.job.memory and device.needs_flush(self.job.nbytes)
        max_calls = 1 if flushed else device.max_calls_per_sample
        is_short = steady and not self.job.memory
        clock = device.steady_clock(call) if is_short else device.clock(call, flushed)
        return Sampler(clock, max_calls, device.is_throttled)

    def _figure(self, seconds: float) -> float:
        return self.job.nbytes / seconds / 1e9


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

    def _sampler_for(self, call: Call, steady: bool = False) -> Sampler:
        def clock(calls: int) -> float:
            self.device.synchronize()
            return seconds_for_calls(call, calls)

        return Sampler(clock, self.device.max_calls_per_sample, lambda: False)

    def _figure(self, seconds: float) -> float:
        return seconds


def _wait_for_spinning_threads() -> None:
    """OpenMP and BLAS threads spin after a call, on the cores that the next library needs."""
    for _ in range(100):
        used = time.process_time()
        time.sleep(0.005)
        if time.process_time() - used < 0.001:
            return
