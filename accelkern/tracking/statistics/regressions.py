"""What is left of each loss in a level, and which comparisons would settle what it is unsure of."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from .levels import Change, Level, Ratios

# The tip is compared with an older commit after this many commits that changed the build.
DRIFT_INTERVAL = 10
# That commit is the same for all cases and for this many commits, and at least as far back.
DRIFT_REACH = 100
# The parts of a drift that is this short are too small to measure.
SHORTEST_DRIFT = 16

# Why a comparison is wanted, the most useful first.
REASONS = (
    "to confirm a slowdown",
    "to confirm a gain",
    "to see what is left of a regression",
    "to narrow a slowdown down",
    "to look for drift",
)
CONFIRM_LOSS, CONFIRM_GAIN, RECHECK, NARROW, DRIFT = range(len(REASONS))


class Standing(NamedTuple):
    """A change that counts, as of the newest commit. Later gains reduce a loss, or end it."""

    change: Change
    size: float
    margin: float
    ended_by: Change | None = None


def standings(level: Level) -> list[Standing]:
    """A loss stands for as much as the level has stayed above where it was before."""
    changes, sizes = level.changes, level.sizes
    alone = np.eye(len(changes))
    reverts = _reverts(level)
    is_left = np.ones(len(changes), bool)
    is_left[[*reverts, *reverts.values()]] = False
    found = []
    for index in np.flatnonzero(level.counts(sizes, level.margin(alone))).tolist():
        change, later = changes[index], np.arange(len(changes)) >= index
        if change.size < 0 or index in reverts:
            ended_by = changes[reverts[index]] if index in reverts else None
            found.append(Standing(change, change.size, float(level.margin(alone[index])), ended_by))
            continue
        weights = np.cumsum(alone[index:], axis=0) * (is_left & later)
        totals, margins = weights @ sizes, level.margin(weights)
        is_lowest = totals == np.minimum.accumulate(totals)
        ended = np.flatnonzero(is_lowest & ~((totals > 0) & level.counts(totals, margins)))
        at = 0 if len(ended) else totals.argmin()
        ended_by = changes[index + ended[0]] if len(ended) else None
        found.append(Standing(change, float(totals[at]), float(margins[at]), ended_by))
    return found


def _reverts(level: Level) -> dict[int, int]:
    """The gain that undoes each loss of its own size, whatever other losses came between."""
    sizes, covariance = level.sizes, level.covariance
    reverts: dict[int, int] = {}
    for gain in np.flatnonzero(sizes < 0).tolist():
        if losses := [
            loss for loss in range(gain)[::-1] if sizes[loss] > 0 and loss not in reverts
        ]:
            loss = losses[np.abs(sizes[losses] + sizes[gain]).argmin()]
            variance = covariance[np.ix_([loss, gain], [loss, gain])].sum()
            if not level.counts(sizes[loss] + sizes[gain], 2 * abs(variance) ** 0.5):
                reverts[loss] = gain
    return reverts


def questions(
    level: Level, ratios: Ratios, wanted: list[Standing], was_asked: Callable[[int, int], bool]
) -> Iterator[tuple[int, int, int]]:
    """The reason, base and head of each comparison that would tell more about one case."""
    tip = int(level.positions[-1])
    for change, _, _, ended_by in wanted:
        start, end = change.start, change.end
        spans: list[tuple[int, int, int]] = []
        if change.evidence == "unconfirmed":
            spans.append((CONFIRM_LOSS if change.size > 0 else CONFIRM_GAIN, start, end))
        if change.size > 0 and not ended_by:
            if end - start > (SHORTEST_DRIFT if change.evidence == "drift" else 1):
                middle, quarter = (start + end) // 2, max((end - start) // 4, 1)
                parts = (start, middle), (middle, end), (start, start + quarter)
                spans += [(NARROW, *part) for part in (*parts, (end - quarter, end))]
            spans.append((RECHECK, start, tip))
        elif ended_by:
            spans.append((RECHECK, start, ended_by.end))
        # One at a time, since each answer may make the others needless.
        yield from [span for span in spans if not was_asked(*span[1:])][:1]

    base = max((tip // DRIFT_REACH - 1) * DRIFT_REACH, int(level.positions[0]))
    base = min([base, *(c.start for c in level.changes if c.start < base < c.end)])
    is_long = ratios.heads - ratios.bases > 1
    is_check = is_long & ratios.is_decided & (ratios.bases <= base)
    checked = int(ratios.heads[is_check].max(initial=base))
    since = ratios.where(~is_long & (ratios.heads > checked))
    unexplained = since.sizes.sum() - (level.at(since.heads) - level.at(since.bases)).sum()
    is_due = tip - checked - since.are_exact.sum() >= DRIFT_INTERVAL
    if (is_due or unexplained > level.threshold) and not was_asked(base, tip):
        yield DRIFT, base, tip
