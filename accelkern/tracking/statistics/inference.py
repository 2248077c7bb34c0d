"""From log ratios of head's time over base's to a verdict. Pure functions, no processes.

A process has luck of its own, such as where its pages lie, so its samples are not independent.
The unit of evidence is a pair of processes: each gives one ratio, the median of its turns.
"""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from scipy.special import stdtrit

from ..model.outcome import FASTER, SLOWER, TOO_NOISY, UNCHANGED

# The chance, over a whole suite, of calling any case slower when none is.
FALSE_ALARM_RATE = 0.01
# The numbers of fresh pairs at which a suspect is judged. Each look spends part of that chance.
LOOKS = (3, 4, 6, 8, 11, 15, 20)
CONFIDENCE = 0.95


class Estimate(NamedTuple):
    value: float
    error: float  # standard error
    freedom: int  # degrees of freedom

    def margin(self, tail: float = (1 - CONFIDENCE) / 2) -> float:
        """How far off the value is, in one direction, with a chance of `tail`."""
        return -float(stdtrit(self.freedom, tail)) * self.error if self.freedom else math.inf


def within_pair(turns: Sequence[float]) -> Estimate:
    """The median, with an error from a spread that disturbed turns do not move."""
    median = statistics.median(turns)
    deviation = 1.4826 * statistics.median(abs(turn - median) for turn in turns)
    return Estimate(median, 1.2533 * deviation / math.sqrt(len(turns)), len(turns) - 1)


def across_pairs(ratios: Sequence[float]) -> Estimate:
    """The trimmed mean with Tukey and McLaughlin's error, so that one wild pair decides nothing."""
    count = len(ratios)
    cut = count // 7
    kept = sorted(ratios)[cut : count - cut]
    winsorised = [kept[0]] * cut + kept + [kept[-1]] * cut
    squares = statistics.variance(winsorised) * (count - 1)
    error = math.sqrt(squares / (len(kept) * (len(kept) - 1)))
    return Estimate(statistics.fmean(kept), error, len(kept) - 1)


def is_suspect(screen: Estimate, threshold: float) -> bool:
    """Half the threshold is left for the luck of the one pair that screens."""
    size = abs(screen.value)
    if screen.freedom == 0:
        return size != 0
    return size > threshold / 2 or size + screen.margin() > threshold


def judge(ratios: Sequence[float], threshold: float, suspects: int) -> str | None:
    """The verdict from fresh pairs, or None while more are needed.

    The screen's own ratio is not among them: having picked the suspect, it is biased.
    """
    if len(ratios) not in LOOKS:
        return None
    estimate = across_pairs(ratios)
    size = abs(estimate.value)
    if size >= threshold and size > estimate.margin(FALSE_ALARM_RATE / (suspects * len(LOOKS))):
        return by_size(estimate.value, threshold)
    if size + estimate.margin() < threshold:
        return UNCHANGED
    return TOO_NOISY if len(ratios) == LOOKS[-1] else None


def by_size(value: float, threshold: float) -> str:
    return UNCHANGED if abs(value) < threshold else SLOWER if value > 0 else FASTER
