"""How long an experiment may go on after its screen. The worse a doubt, the more time it gets."""

import enum
import time
from collections.abc import Sequence

from ..model.outcome import TOO_NOISY, Outcome

# Where a process is slow to start, this many pairs of the slowest case must still fit.
_FEWEST_PAIRS = 3


class Doubt(enum.Enum):
    """Each with its default budget: seconds at least, and a multiple of the screen's time."""

    # The case could hide no more than twice its threshold.
    SLIGHT = 2.0, 0.3
    # It could hide more, or it points to a gain.
    WIDE = 20.0, 2.0
    # It points to a slowdown, or it would leave the change without a verdict.
    URGENT = 60.0, 8.0


def doubt_of(outcome: Outcome, undecided: float) -> Doubt:
    """`undecided` is the share of such cases in the suite. With most, a change gets no verdict."""
    is_undecided = outcome.verdict == TOO_NOISY
    if outcome.is_alarming or outcome.change is None or (is_undecided and undecided > 1 / 2):
        return Doubt.URGENT
    upper = outcome.change + outcome.margin
    if is_undecided and (upper > 2 * outcome.threshold or undecided > 1 / 4):
        return Doubt.WIDE
    return Doubt.WIDE if upper < -outcome.threshold / 2 else Doubt.SLIGHT


class Budget:
    def __init__(self, costs: Sequence[float], started: float, limit: float | None) -> None:
        """`costs` are the seconds of each case in the screen. A `limit` counts from `started`."""
        now, slowest = time.monotonic(), _FEWEST_PAIRS * max(costs, default=0)
        self._ends = {}
        for doubt in Doubt:
            least, times = doubt.value
            default = max(least, times * sum(costs), 0 if doubt is Doubt.SLIGHT else slowest)
            self._ends[doubt] = now + default if limit is None else started + limit

    def seconds_left(self, doubt: Doubt) -> float:
        return self._ends[doubt] - time.monotonic()
