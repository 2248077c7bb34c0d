"""One case's measurement on one build."""

import dataclasses
import math
import statistics
from collections.abc import Sequence
from typing import Any

from .case import Case
from .errors import Failed, Skipped

# Of a normal distribution: over half its interquartile range, for one sample.
_ERROR_OF_A_MEDIAN = 1.858
_ERRORS_IN_95_PERCENT = 1.96


@dataclasses.dataclass
class Figure:
    case: Case
    samples: list[float] = dataclasses.field(default_factory=list)
    # What the harness adds: bytes, updates, throttling and peers.
    details: dict[str, Any] = dataclasses.field(default_factory=dict)
    problem: Skipped | Failed | None = None
    # The calls in each sample; None where the benchmark returned one number.
    calls: int | None = None
    seconds_taken: float = 0.0
    profile: bytes | None = None

    @property
    def value(self) -> float | None:
        """Where peers were measured, the figure from taking turns with them."""
        return self.details.get("value", statistics.median(self.samples)) if self.samples else None

    @property
    def noise(self) -> float | None:
        """Half the samples' interquartile range, as a share of their median."""
        if len(self.samples) < 2 or statistics.median(self.samples) == 0:
            return None
        low, median, high = statistics.quantiles(self.samples, method="inclusive")
        return (high - low) / 2 / abs(median)

    @property
    def error(self) -> float | None:
        """The standard error of `value` within its process, as a share of it."""
        if "error" in self.details or self.noise is None:
            return self.details.get("error")
        return _ERROR_OF_A_MEDIAN * self.noise / math.sqrt(len(self.samples))

    @property
    def speedup_margins(self) -> dict[str, float | None]:
        errors = self.details.get("peer_errors", {})
        return {name: margin_of_ratio(self.error, errors.get(name)) for name in self.speedups}

    @property
    def remarks(self) -> list[str]:
        if self.problem:
            return [str(self.problem)]
        if self.details.get("always_throttled"):
            return ["the GPU throttled all the time, so this is its throttled speed"]
        dropped = self.details.get("throttled_samples")
        return [f"{dropped} samples dropped while the GPU throttled"] if dropped else []

    @property
    def speedups(self) -> dict[str, float]:
        """How many times faster than each peer, the best peer first."""
        power = 1 if self.case.higher_is_better else -1
        peers = self.details.get("peers", {})
        ratios = {name: (self.value / theirs) ** power for name, theirs in peers.items()}
        return dict(sorted(ratios.items(), key=lambda item: item[1]))

    def share_of(self, rooflines: dict[str | None, float]) -> float | None:
        roofline = rooflines.get(self.case.backend)
        return (
            self.value / roofline if self.value and roofline and self.case.unit == "GB/s" else None
        )

    def describe(self, rooflines: dict[str | None, float]) -> dict[str, Any]:
        return {
            "name": self.case.name,
            "unit": self.case.unit,
            **self.details,
            "value": self.value,
            "noise": self.noise,
            "samples": self.samples,
            "share_of_roofline": self.share_of(rooflines),
            "speedups": self.speedups,
            "speedup_margins": self.speedup_margins,
            **({type(self.problem).__name__.lower(): str(self.problem)} if self.problem else {}),
        }


def margin_of_ratio(first: float | None, second: float | None) -> float | None:
    """Half the 95% interval of a ratio, from the relative errors of its two figures."""
    if first is None or second is None:
        return None
    return _ERRORS_IN_95_PERCENT * math.hypot(first, second)


def rooflines(figures: Sequence[Figure]) -> dict[str | None, float]:
    return {f.case.backend: f.value for f in figures if f.case.is_control and f.value}
