"""What comparing one case on base and head showed."""

import dataclasses
import math
import statistics
from collections.abc import Mapping
from typing import Any

from . import units
from .case import Case
from .errors import Failed, Skipped
from .figure import Figure

SLOWER, FASTER, UNCHANGED, TOO_NOISY = "slower", "faster", "unchanged", "too noisy"
# Of cases that were not measured on both sides.
FAILED, MISSING, MENDED, ADDED, SKIPPED = "failed", "missing", "mended", "added", "skipped"
NOT_MEASURED = "not measured"
# To confirm a change. Where each process picks one of two speeds, fewer would too often agree.
FEWEST_FRESH_PAIRS = 5
# A margin beyond this, a factor of 20,000, is no interval worth the name.
_WIDEST = 10


@dataclasses.dataclass
class Side:
    """What base or head did in one case."""

    samples: list[float] = dataclasses.field(default_factory=list)
    problem: Skipped | Failed | None = None
    details: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    @property
    def figure(self) -> float | None:
        return statistics.median(self.samples) if self.samples and not self.problem else None

    def as_figure(self, case: Case) -> Figure:
        samples, calls = ([] if self.problem else self.samples), (1 if case.repeats else None)
        return Figure(case, samples, dict(self.details), self.problem, calls)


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
    threshold: float = 0.0  # a logarithm too
    environment: str = ""
    accepted: str | None = None  # the reason
    # False where the project has asked that a change be reported, and never block.
    blocks: bool = True
    # Of a slowdown: lines of text on where the time went, the likeliest cause first.
    cause: list[str] = dataclasses.field(default_factory=list)
    # The packages that differ, with their versions on base and on head.
    dependencies: dict[str, tuple[str | None, str | None]] = dataclasses.field(default_factory=dict)

    @property
    def is_alarming(self) -> bool:
        """Whether it is undecided, and yet points to a slowdown."""
        # A few pairs have a wide interval whatever they show, so their ratio alone counts.
        margin = self.margin if self.pairs > FEWEST_FRESH_PAIRS else 0.0
        return self.verdict == TOO_NOISY and (self.change or 0) >= max(self.threshold, margin)

    @property
    def ratio(self) -> float | None:
        """None also for figures such as 0 and 3, which have only a difference."""
        base, head = self.base.figure, self.head.figure
        if self.change is None or not (base is None or head is None or units.has_ratio(base, head)):
            return None
        return math.exp(self.change)

    @property
    def interval(self) -> tuple[float, float] | None:
        if self.ratio is None or self.margin > _WIDEST:
            return None
        return self.ratio / math.exp(self.margin), self.ratio * math.exp(self.margin)

    @property
    def figures(self) -> tuple[float | None, float | None]:
        """Base's, and head's as the ratio has it.

        Their own medians can stem from different moments, and so contradict the ratio of turns.
        """
        base, ratio = self.base.figure, self.ratio
        if base is None or ratio is None:
            return base, self.head.figure
        return base, float(f"{base / ratio if self.case.higher_is_better else base * ratio:.12g}")

    @property
    def word(self) -> str:
        """The verdict, in words that fit the unit."""
        if self.verdict not in (SLOWER, FASTER) or units.is_speed(self.case.unit):
            return self.verdict
        return "larger" if (self.verdict == SLOWER) != self.case.higher_is_better else "smaller"

    @property
    def detail(self) -> str:
        sides = ("head", self.head), ("base", self.base)
        return next((f"{name}: {side.problem}" for name, side in sides if side.problem), "")
