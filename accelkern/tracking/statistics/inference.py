"""From log ratios of head's time over base's to a verdict. Pure functions, no processes.

A process has luck of its own, such as where its pages lie, so its samples are not independent.
The unit of evidence is a pair of processes: each gives one ratio, the median of its turns.
"""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from scipy.special import stdtrit

from ..model.outcome import FASTER, FEWEST_FRESH_PAIRS, SLOWER, TOO_NOISY, UNCHANGED

CONFIDENCE = 0.95
# The chance, over a whole suite, of calling any case slower when none is.
FALSE_ALARM_RATE = 0.01
# The numbers of fresh pairs at which a change may be confirmed. Each spends part of that chance.
LOOKS = (FEWEST_FRESH_PAIRS, 6, 8, 11, 15, 20, 27, 36, 48, 64)
# A case that still points to a slowdown fails the change, so it gets more chances to clear itself.
MOST_PAIRS = 160
# A count that comes out exactly the same each time needs fewer.
_EXACT_PAIRS = 3
# The luck of the suite's other cases counts as two observations of a case's own, and being
# known from many cases, adds degrees of freedom.
_LUCK_WEIGHT, _LUCK_FREEDOM = 2, 12
# A guess at that luck counts as this many cases.
_GUESS_WEIGHT = 4
# A screen that is this many thresholds off is never written off as bad luck.
_LARGE = 4
_MAD_TO_DEVIATION, _MEDIAN_OVER_MEAN_ERROR = 1.4826, 1.2533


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
    deviation = _MAD_TO_DEVIATION * statistics.median(abs(turn - median) for turn in turns)
    error = _MEDIAN_OVER_MEAN_ERROR * deviation / math.sqrt(len(turns))
    return Estimate(median, error, len(turns) - 1)


def across_pairs(ratios: Sequence[float], luck: float | None = None) -> Estimate:
    """The trimmed mean with Tukey and McLaughlin's error, so that one wild pair decides nothing.

    `luck` is the deviation to expect of a pair. With it, even one pair gives an interval.
    """
    cut = len(ratios) // 7
    kept = sorted(ratios)[cut : len(ratios) - cut]
    winsorised = [kept[0]] * cut + kept + [kept[-1]] * cut
    squares, freedom = statistics.pvariance(winsorised) * len(ratios), len(kept) - 1
    if luck is None:
        variance = squares / freedom if freedom else math.inf
    else:
        variance = (squares + _LUCK_WEIGHT * luck**2) / (freedom + _LUCK_WEIGHT)
        freedom += _LUCK_FREEDOM
    return Estimate(statistics.fmean(kept), math.sqrt(variance / len(kept)), freedom)


def typical_luck(screens: Sequence[Estimate], guess: float) -> float:
    """The deviation of one pair's ratio, from like cases, most of which have not changed.

    The part of their spread that their own samples explain is not luck.
    """
    excess = [(_MAD_TO_DEVIATION * each.value) ** 2 - each.error**2 for each in screens]
    seen = max(statistics.median_low(excess), 0) if screens else guess**2
    seen = min(seen, (3 * guess) ** 2)  # more than that is a change to most cases, not luck
    return math.sqrt(statistics.fmean([guess**2, seen], [_GUESS_WEIGHT, len(screens)]))


class Judgement(NamedTuple):
    verdict: str
    estimate: Estimate
    # Whether more pairs are needless, or unlikely to help.
    is_final: bool


def judge(
    screen: Estimate, fresh: Sequence[float], threshold: float, luck: float | None, suspects: int
) -> Judgement:
    """What is known of a case from the pair that screened it and the fresh pairs since.

    Only fresh pairs can confirm a change: the screen's ratio picked the suspect, so it is biased.
    For ruling a slowdown out, that bias is on the safe side.
    """
    if luck is not None:
        luck = math.hypot(luck, screen.error)
    together = across_pairs([screen.value, *fresh], luck)
    apart = across_pairs(fresh, luck) if len(fresh) >= 2 else together
    if confirmed := _confirmed(screen, fresh, apart, threshold, suspects):
        return confirmed
    estimates = [apart, together] if screen.value < _LARGE * threshold else [together]
    for estimate in estimates:
        if estimate.value + estimate.margin() <= threshold:
            return _ruled_out(estimate, len(fresh), threshold)
    return Judgement(TOO_NOISY, estimates[0], _is_given_up(estimates[0], len(fresh), threshold))


def _confirmed(
    screen: Estimate, fresh: Sequence[float], shown: Estimate, threshold: float, suspects: int
) -> Judgement | None:
    """The test uses the case's own spread alone. `shown` also knows the suite's luck."""
    is_exact = len(fresh) == _EXACT_PAIRS and screen.error == 0 and set(fresh) == {screen.value}
    if len(fresh) not in LOOKS and not is_exact:
        return None
    own = across_pairs(fresh)
    tail = FALSE_ALARM_RATE / (suspects * len(LOOKS))
    if abs(own.value) < threshold or abs(own.value) <= own.margin(tail):
        return None
    return Judgement(by_size(own.value, threshold), own if is_exact else shown, True)


def _ruled_out(estimate: Estimate, pairs: int, threshold: float) -> Judgement:
    if estimate.value > -threshold:
        return Judgement(UNCHANGED, estimate, True)
    # A gain is worth a few pairs, but no more than that.
    has_had_enough = pairs >= LOOKS[0]
    is_faster = has_had_enough and estimate.value + estimate.margin() < -threshold / 2
    return Judgement(FASTER if is_faster else UNCHANGED, estimate, has_had_enough)


def _is_given_up(estimate: Estimate, pairs: int, threshold: float) -> bool:
    """Whether more pairs are unlikely to decide an undecided case."""
    if estimate.value >= threshold:
        return pairs >= (MOST_PAIRS if estimate.value >= estimate.margin() else LOOKS[-1])
    is_just_below = estimate.margin() < threshold / 2
    is_hopeless = estimate.margin() * math.sqrt(pairs / LOOKS[-1]) > threshold
    return pairs >= LOOKS[-1] or (pairs >= LOOKS[2] and (is_just_below or is_hopeless))


def by_size(value: float, threshold: float) -> str:
    return UNCHANGED if abs(value) < threshold or value == 0 else SLOWER if value > 0 else FASTER
