"""One case's measurement on one build."""

import dataclasses
import statistics
from collections.abc import Sequence
from typing import Any

from .case import Case
from .errors import Failed, Skipped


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
            **({type(self.problem).__name__.lower(): str(self.problem)} if self.problem else {}),
        }


def rooflines(figures: Sequence[Figure]) -> dict[str | None, float]:
    return {f.case.backend: f.value for f in figures if f.case.is_control and f.value}
