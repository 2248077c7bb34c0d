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

from ..benchmarks.harness.sampling import Sampler, seconds_for_calls
from .experiment import paired
from .model.case import FIGURE, Case
from .model.errors import UserError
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
        The wall time of one call.
    interval : tuple of float
        Its 95% interval, for this process.
    nbytes, flops : float or None
        As they were given to `measure`.
    """

    seconds: float
    interval: tuple[float, float]
    nbytes: float | None = None
    flops: float | None = None

    def _rows(self) -> list[list[str]]:
        columns = {
            "time": _seconds(self.seconds),
            "95% interval": _between(self.interval, _seconds),
        }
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
        Head's time over base's.
    interval : tuple of float
        Its 95% interval, for this process.
    verdict : str
        "slower", "faster", "unchanged" or "too noisy".
    base, head : Measurement
    """

    ratio: float
    interval: tuple[float, float]
    verdict: str
    base: Measurement
    head: Measurement

    def _rows(self) -> list[list[str]]:
        times = [_seconds(side.seconds) for side in (self.base, self.head)]
        ratios = [f"{self.ratio:.3f}", _between(self.interval, "{:.3f}".format)]
        return [
            ["verdict", "base", "head", "time ratio", "95% interval"],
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
    return dataclasses.replace(_summary(blocks), nbytes=nbytes, flops=flops)


def compare(
    base: Callable[[], Any], head: Callable[[], Any], factor: float | None = None
) -> Comparison:
    """Tell whether `head` is slower than `base`, by letting them take turns.

    Parameters
    ----------
    base, head : callable
        Each takes no arguments, and is called many times.
    factor : float, optional
        The ratio from which a difference counts. The default is 1.05, which is 5%.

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
    settings = paired.Settings(policy, has_luck=False, precision=0, seconds_per_pair=_BLOCK_SECONDS)
    subjects = _Callable(base), _Callable(head)
    settings.budget = _SECONDS + _CALLS_BEYOND_THAT * sum(each.seconds for each in subjects)
    experiment = paired.Experiment(*subjects, settings)
    (outcome,) = experiment.run([_CASE])
    if experiment.was_interrupted:
        raise KeyboardInterrupt
    assert outcome.ratio and outcome.interval  # a callable's errors are raised, not recorded
    sides = _summary(outcome.base.samples), _summary(outcome.head.samples)
    return Comparison(outcome.ratio, outcome.interval, outcome.verdict, *sides)


class _Callable:
    """A callable as a subject of the experiment, and as its own worker."""

    details: Mapping[str, Any] = {}

    def __init__(self, call: Callable[[], Any]) -> None:
        if not callable(call):
            raise TypeError(
                f"expected a callable, such as `lambda: f(x)`, not {type(call).__name__}"
            )
        result = call()
        if inspect.iscoroutine(result) or inspect.isgenerator(result):
            result.close()
            raise TypeError(f"the call returns a {type(result).__name__}, whose work never runs")
        self._sampler = Sampler(
            lambda calls: seconds_for_calls(call, calls), 1 << 20, lambda: False
        )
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

    def start(self) -> contextlib.AbstractContextManager[Self]:
        return contextlib.nullcontext(self)

    def turn(self) -> dict[str, float]:
        return {FIGURE: self._sampler.turn()}

    def close(self) -> dict[str, float]:
        return {}

    def open(self, case: Case | None = None) -> None:
        """There is nothing to set up."""

    wait_until_open = open


def _summary(blocks: list[float]) -> Measurement:
    estimate = inference.across_pairs([math.log(seconds) for seconds in blocks])
    seconds, spread = math.exp(estimate.value), math.exp(estimate.margin())
    return Measurement(seconds, (seconds / spread, seconds * spread))


def _seconds(value: float) -> str:
    return format_figure(value, "seconds")


def _between(interval: tuple[float, float], written: Callable[[float], str]) -> str:
    return " to ".join(map(written, interval))
