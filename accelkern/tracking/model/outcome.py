"""What comparing one case on base and head showed."""

import dataclasses
import math
import statistics
from typing import Any

from .case import Case
from .errors import Failed, Skipped

SLOWER, FASTER, UNCHANGED, TOO_NOISY = "slower", "faster", "unchanged", "too noisy"
# Of cases that were not measured on both sides.
FAILED, MISSING, MENDED, ADDED, SKIPPED = "failed", "missing", "mended", "added", "skipped"


@dataclasses.dataclass
class Side:
    """What base or head did in one case."""

    samples: list[float] = dataclasses.field(default_factory=list)
    problem: Skipped | Failed | None = None

    @property
    def figure(self) -> float | None:
        return statistics.median(self.samples) if self.samples and not self.problem else None


@dataclasses.dataclass
class Outcome:
    case: Case
    verdict: str
    base: Side
    head: Side
    # The logarithm of head's time over base's, and half the width of its 95% interval.
    change: float | None = None
    margin: float = math.inf
    pairs: int = 0
    environment: str = ""
    accepted: str | None = None  # the reason
    # False where the project has asked that a change be reported, and never block.
    blocks: bool = True
    # Of a slowdown: lines of text on where the time went, the likeliest cause first.
    cause: list[str] = dataclasses.field(default_factory=list)
    # The packages that differ, with their versions on base and on head.
    dependencies: dict[str, tuple[str | None, str | None]] = dataclasses.field(default_factory=dict)
    # For GPU kernels: {kernel: {resource: amount}} of base and of head.
    resources: tuple[dict[str, Any], ...] = ()

    @property
    def ratio(self) -> float | None:
        return None if self.change is None else math.exp(self.change)

    @property
    def interval(self) -> tuple[float, float] | None:
        if self.change is None or self.margin == math.inf:
            return None
        return math.exp(self.change - self.margin), math.exp(self.change + self.margin)

    @property
    def figures(self) -> tuple[float | None, float | None]:
        return self.base.figure, self.head.figure

    @property
    def detail(self) -> str:
        sides = ("head", self.head), ("base", self.base)
        return next((f"{name}: {side.problem}" for name, side in sides if side.problem), "")
