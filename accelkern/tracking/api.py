"""`measure` and `compare`: the verdict's sampling and statistics, for callables in this process."""

import contextlib
import dataclasses
import html
import inspect
import math
import statistics
import time
from collections.abc import Callable, Mapping
from typing import Any, Self

from ..benchmarks.harness import timing
from .experiment import paired
from .model.case import FIGURE, WALL, Case
from .model.errors import UserError
from .model.outcome import SLOWER
from .model.policy import Policy
from .model.units import format_figure
from .statistics import inference

# Samples are taken in blocks, which stand in for the verdict's fresh processes.
_BLOCK_SECONDS = 0.035
_BLOCKS, _FEWEST_BLOCKS = 8, 3
# The time allowed, which leaves room for the warm-up within a second, and more for slow calls.
_SECONDS, _CALLS_BEYOND_THAT = 0.8, 30
# Warming up ends when a block is no faster than the one before it, by this share.
_STEADY, _WARM_UP_BLOCK_SECONDS, _WARM_UP_SECONDS = 0.02, 0.015, 2.0
_CASE = Case("call", 0, {}, {"name": "call", "type": "time", "unit": "seconds"})
_GPU_CASE = Case(
    "call", 0, {"backend": "cuda"}, {**_CASE.benchmark, "accelkern": {"timed_by_host": False}}
)


class _Table:
    """Prints `_rows` in a terminal and in a notebook. The first row holds the headings."""

    def _rows(self) -> list[list[str]]:
        raise NotImplementedError

    def __repr__(self) -> str:
        rows = self._rows()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join("   ".join(map(str.ljust, row, widths)).rstrip() for row in rows)

    def _repr_html_(self) -> str:
        rows = (
            "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in row)
            for index, row in enumerate(self._rows())
            for tag in ["td" if index else "th"]
        )
        return "<table>" + "".join(f"<tr>{row}</tr>" for row in rows) + "</table>"


@dataclasses.dataclass(frozen=True, repr=False)
class Measurement(_Table):
    """The time of one call, as `measure` returns it.

    Attributes
    ----------
    seconds : float
        The wall time of one call, until the GPU is idle if it uses one.
    interval : tuple of float
        Its 95% interval, for this process.
    device_seconds : float or None
        The time for which one call keeps the GPU busy. None if it uses none, or without CUPTI.
    kernels : tuple of dict
        The `name`, `launches`, `seconds`, `grid`, `block`, `registers`, `local_bytes` and
        `shared_bytes` of each kernel, copy and fill of one call.
    nbytes, flops : float or None
        As they were given to `measure`.
    """

    seconds: float
    interval: tuple[float, float]
    device_seconds: float | None = None
    kernels: tuple[dict[str, Any], ...] = ()
    nbytes: float | None = None
    flops: float | None = None

    def _rows(self) -> list[list[str]]:
        columns = {
            "time": _seconds(self.seconds),
            "95% interval": _between(self.interval, _seconds),
        }
        if self.device_seconds is not None:
            columns["on the device"] = _seconds(self.device_seconds)
        for title, count, unit in (
            ("bandwidth", self.nbytes, "GB/s"),
            ("rate", self.flops, "GFLOP/s"),
        ):
            if count is not None:
                columns[title] = format_figure(count / self.seconds / 1e9, unit)
        return [list(columns), list(columns.values())]


@dataclasses.dataclass(frozen=True, repr=False)
class Comparison(_Table):
    """Two callables side by side, as `compare` returns them.

    Attributes
    ----------
    ratio : float
        Head's time over base's. Where both use a GPU it is the device's time, unless only the wall
        time is slower, as when a change burdens the host or adds a wait.
    interval : tuple of float
        Its 95% interval, for this process.
    verdict : str
        "slower", "faster", "unchanged" or "too noisy".
    base, head : Measurement
    clock : str
        Which time the ratio is of: "wall" or "device".
    """

    ratio: float
    interval: tuple[float, float]
    verdict: str
    base: Measurement
    head: Measurement
    clock: str = "wall"

    def _rows(self) -> list[list[str]]:
        on_device = self.clock == "device"
        times = [
            _seconds(s.device_seconds if on_device else s.seconds) for s in (self.base, self.head)
        ]
        ratios = [f"{self.ratio:.3f}", _between(self.interval, "{:.3f}".format)]
        return [
            ["verdict", "base", "head", f"{self.clock} time ratio", "95% interval"],
            [self.verdict, *times, *ratios],
        ]


def measure(
    call: Callable[[], Any], nbytes: float | None = None, flops: float | None = None
) -> Measurement:
    """Time a callable, once its time is steady.

    Parameters
    ----------
    call : callable
        Takes no arguments, and is called many times.
    nbytes, flops : float, optional
        The bytes that one call moves and the operations that it does, for rates in the table.

    Returns
    -------
    Measurement

    Examples
    --------
    >>> measure(lambda: sum(range(1000))).seconds < 0.01
    True
    """
    for name, count in ("nbytes", nbytes), ("flops", flops):
        if count is not None and not count > 0:
            raise ValueError(f"{name} is {count!r}, but must be above 0")
    subject = _Callable(call)
    blocks: list[float] = []
    deadline = time.monotonic() + _SECONDS
    while len(blocks) < (_BLOCKS if time.monotonic() < deadline else _FEWEST_BLOCKS):
        blocks.append(subject.block(_BLOCK_SECONDS))
    on_device = timing.device_sampler(call)
    found = subject.measurement(blocks, on_device.samples() if on_device else [])
    return dataclasses.replace(found, nbytes=nbytes, flops=flops)


def compare(
    base: Callable[[], Any], head: Callable[[], Any], factor: float | None = None
) -> Comparison:
    """Tell whether `head` is slower than `base`, by letting them take turns.

    Parameters
    ----------
    base, head : callable
        Each takes no arguments, and is called many times.
    factor : float, optional
        The ratio from which a difference counts. The default is 1.05, which is 5%, and 1.02 for
        the device's time.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> compare(lambda: sum(range(1000)), lambda: sum(range(5000))).verdict
    'slower'
    """
    try:
        policy = Policy(factor=factor)
    except UserError as error:
        raise ValueError(str(error)) from None
    settings = paired.Settings(
        policy, has_luck=False, precision=0, seconds_per_pair=_BLOCK_SECONDS, patience=1
    )
    subjects = _Callable(base), _Callable(head)
    settings.budget = _SECONDS + _CALLS_BEYOND_THAT * sum(each.seconds for each in subjects)
    samplers = [timing.device_sampler(call) for call in (base, head)]
    if all(samplers):
        subjects[0].on_device, subjects[1].on_device = samplers
    experiment = paired.Experiment(*subjects, settings)
    outcomes = experiment.run([_GPU_CASE if all(samplers) else _CASE])
    if experiment.was_interrupted:
        raise KeyboardInterrupt
    first, wall = outcomes[0], outcomes[-1]  # the same, without a GPU
    sides = [
        subject.measurement(timed.samples, traced.samples if first is not wall else [])
        for subject, timed, traced in zip(
            subjects, (wall.base, wall.head), (first.base, first.head), strict=True
        )
    ]
    found = wall if wall.verdict == SLOWER and first.verdict != SLOWER else first
    ratio, interval = found.ratio or 1.0, found.interval or (0.0, math.inf)
    clock = "wall" if found is wall else "device"
    return Comparison(ratio, interval, found.verdict, sides[0], sides[1], clock)


class _Callable:
    """A callable as a subject of the experiment, and as its own worker."""

    details: Mapping[str, Any] = {}
    on_device: Any = None  # the sampler of the GPU's trace, where turns use it

    def __init__(self, call: Callable[[], Any]) -> None:
        if not callable(call):
            raise TypeError(
                f"expected a callable, such as `lambda: f(x)`, not {type(call).__name__}"
            )
        result = call()
        if inspect.iscoroutine(result) or inspect.isgenerator(result):
            result.close()
            raise TypeError(f"the call returns a {type(result).__name__}, whose work never runs")
        self._call, self._sampler = call, timing.wall_sampler(call)
        deadline, before = time.monotonic() + _WARM_UP_SECONDS, math.inf
        while (now := self.block(_WARM_UP_BLOCK_SECONDS)) < before * (1 - _STEADY):
            if time.monotonic() > deadline:
                break
            before = now
        self.seconds = now

    def block(self, seconds: float) -> float:
        """The median of that many seconds of samples."""
        end, samples = time.monotonic() + seconds, [self._sampler.sample()]
        while time.monotonic() < end:
            samples.append(self._sampler.sample())
        return statistics.median(samples)

    def measurement(self, blocks: list[float], on_device: list[float]) -> Measurement:
        estimate = inference.across_pairs([math.log(seconds) for seconds in blocks])
        seconds, spread = math.exp(estimate.value), math.exp(min(estimate.margin(), 100))
        interval = seconds / spread, seconds * spread
        if not on_device:
            return Measurement(seconds, interval)
        kernels = tuple(timing.kernels(self._call))
        return Measurement(seconds, interval, statistics.median(on_device), kernels)

    def start(self) -> contextlib.AbstractContextManager[Self]:
        return contextlib.nullcontext(self)

    def turn(self) -> dict[str, float]:
        wall = self._sampler.turn()
        return {FIGURE: self.on_device.batch(), WALL: wall} if self.on_device else {FIGURE: wall}

    def close(self) -> dict[str, float]:
        return {}

    def open(self, case: Case | None = None) -> None:
        """There is nothing to set up."""

    wait = open

    def warm_up(self) -> None:
        self.turn()


def _seconds(value: float | None) -> str:
    return format_figure(value, "seconds")


def _between(interval: tuple[float, float], written: Callable[[float], str]) -> str:
    return " to ".join(map(written, interval))
