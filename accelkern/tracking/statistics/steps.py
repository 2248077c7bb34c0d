"""Finding changes in one case's history. Pure functions over arrays.

Everything is a logarithm of time, or of a ratio of times: positive is slower, and sizes add.
"""

from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np
from scipy import ndimage, special

# The chance of a false alarm that each detector is allowed on one flat series of Gaussian noise.
# It is far below the 1% aimed at, because real noise has heavier tails.
FALSE_ALARM = 2e-4
# A short history cannot tell its own noise, so it starts from these, worth two observations.
PRIOR_FIGURE_NOISE, PRIOR_RATIO_NOISE, PRIOR_WEIGHT = 0.04, 0.005, 2
LEAST_FIGURE_NOISE, FEWEST_ALIKE = 0.002, 8
# Numbers of commits over which shifts of level and drifts are sought.
SCALES = (3, 4, 6, 8, 10, 12, 16, 24, 32, 48, 64)
# Standard errors by which ratios must agree with a shift that the figures have already shown.
CORROBORATION = 2.5
# The sizes from which, on a noisy machine, the newest figure alone counts, and a brief level.
LONE_STEP, BRIEF_STEP = float(np.log(1.5)), 0.15

# A control that moves by this much has met a change of the machine, not its own noise.
SWING = 0.2
LONGEST_DIP, BRIEF = 8, 4  # numbers of figures

Evidence = Literal["paired", "drift", "unconfirmed", "machine"]


@dataclass(frozen=True)
class Change:
    """The commits after `start`, up to and including `end`, changed the time by `size`."""

    start: int
    end: int
    size: float
    evidence: Evidence


class Figures(NamedTuple):
    positions: np.ndarray
    times: np.ndarray
    prior: float = PRIOR_FIGURE_NOISE  # the noise to expect before looking at them


class Ratios(NamedTuple):
    """Each commit against its parent."""

    positions: np.ndarray
    values: np.ndarray
    significant: np.ndarray  # the interval leaves out "no change"
    confirmed: np.ndarray  # the paired run itself said slower or faster
    too_noisy: np.ndarray


def find_changes(ratios: Ratios, machines: list[Figures], threshold: float) -> list[Change]:
    """Steps and drifts from the ratios; then whatever else the figures of any machine show."""
    positions = ratios.positions
    noise = ratio_noise(ratios.values)
    outstanding = np.abs(ratios.values) >= max(threshold, critical(len(positions)) * noise)
    stepped = ratios.confirmed | (outstanding & ratios.significant)
    changes = [
        Change(int(position) - 1, int(position), float(size), "paired")
        for position, size in zip(positions[stepped], ratios.values[stepped], strict=True)
    ]
    small = np.where(stepped | ratios.too_noisy, 0, ratios.values)
    for first, last in drifts(small, threshold):
        changes.append(_summed(positions, small, first, last))

    explained = list(changes)
    for figures in machines:
        rest = figures.times - level(explained, figures.positions)
        for first, last, size in shifts(rest, threshold, figures.prior):
            # A change's size differs a little between machines, and its place is uncertain.
            near = figures.positions[np.clip([first - 2, last + 2], 0, len(rest) - 1)]
            if any(
                known.start < near[1] and near[0] < known.end
                for known in changes
                if known.evidence != "machine"
                if abs(size) < abs(known.size) or (known not in explained and size * known.size > 0)
            ):
                continue
            start, end = int(figures.positions[first]), int(figures.positions[last])
            shift = Change(start, end, size, "unconfirmed")
            changes.append(_weighed(shift, ratios, small, noise, threshold))
    return sorted(changes, key=lambda change: (change.end, change.start))


def steadied(figures: Figures, control: Figures) -> Figures:
    """The figures without the large swings of the control that they share.

    The machine may swing between the control's turn and the case's, so each figure is corrected
    or not, whichever makes the whole series smoothest (Viterbi's algorithm).
    """
    if len(control.positions) < 2 or len(figures.positions) < 2:
        return figures
    swing = np.interp(figures.positions, control.positions, control.times) - np.quantile(
        control.times, 0.2
    )
    swing[np.abs(swing) < SWING] = 0
    # A case in cache does not follow the machine's swings, and a step of its own is none of them.
    jumps = np.diff(swing)
    followed = np.diff(figures.times)[np.abs(jumps) > SWING] / jumps[np.abs(jumps) > SWING] > 0.5
    if not followed.any() or followed.mean() < 0.3:
        return figures
    choices = list(zip(figures.times.tolist(), (figures.times - swing).tolist(), strict=True))
    costs, parents = [0.0, 0.0], []
    for (kept, corrected), current in pairwise(choices):
        ways = [(costs[0] + abs(time - kept), costs[1] + abs(time - corrected)) for time in current]
        parents.append([int(second < first) for first, second in ways])
        costs = [min(way) for way in ways]
    path = [int(costs[1] < costs[0])]
    for parent in reversed(parents):
        path.append(parent[path[-1]])
    return figures._replace(times=figures.times - swing * path[::-1])


def _without_dips(times: np.ndarray) -> np.ndarray:
    """Some machines flip between two speeds. Short spells at the slow one are moved to the fast."""
    depth = times - ndimage.grey_opening(times, size=LONGEST_DIP + 1, mode="mirror")
    deep = depth > 2 * SWING
    if np.count_nonzero(np.diff(deep, prepend=False) & deep) < 3:
        return times
    return times - deep * np.median(depth[deep])


def level(changes: list[Change], positions: np.ndarray) -> np.ndarray:
    """The sum of the changes so far, each spread evenly over its commits."""
    total = np.zeros(len(positions))
    for change in changes:
        total += np.interp(positions, [change.start, change.end], [0, change.size])
    return total


def _summed(positions: np.ndarray, ratios: np.ndarray, first: int, last: int) -> Change:
    size = float(ratios[first : last + 1].sum())
    evidence: Evidence = "drift" if last > first else "paired"
    return Change(int(positions[first]) - 1, int(positions[last]), size, evidence)


def _weighed(
    shift: Change, ratios: Ratios, small: np.ndarray, noise: float, threshold: float
) -> Change:
    """What the ratios say of a shift in the figures: commits did it, did not, or nothing."""
    first, stop = ratios.positions.searchsorted([shift.start, shift.end], side="right")
    if stop - first < shift.end - shift.start or ratios.too_noisy[first:stop].any():
        return shift
    totals = np.sign(shift.size) * np.concatenate([[0], np.cumsum(small)])
    reach = SCALES[-1] // 4
    starts = np.arange(max(first - reach, 0), stop)[:, None]
    stops = np.arange(first + 1, min(stop + reach, len(small)) + 1)[None, :]
    sums = totals[stops] - totals[starts]
    enough = (stops > starts) & (sums >= max(threshold, abs(shift.size) / 2))
    scores = np.where(enough, sums / np.sqrt(np.maximum(stops - starts, 1)), 0)
    row, column = np.unravel_index(scores.argmax(), scores.shape)
    if scores[row, column] < CORROBORATION * noise:
        return Change(shift.start, shift.end, shift.size, "machine")
    return _summed(ratios.positions, small, starts[row, 0], stops[0, column] - 1)


@cache
def critical(count: int) -> float:
    """The standard errors that the largest of `count` tests must exceed (Student, Bonferroni)."""
    # From few points the prior carries the estimate of noise, and counts as knowledge of it.
    freedom = 12 + count / 2
    return float(-special.stdtrit(freedom, FALSE_ALARM / 2 / max(count, 1)))


def _noise(values: np.ndarray, prior: float) -> float:
    """The standard deviation from successive differences, with the few largest clipped."""
    jumps = np.sort(np.abs(np.diff(values))) / np.sqrt(2)
    if len(jumps) < 3:
        return prior
    # Large jumps that are many are no steps: some machines flip between two speeds.
    ordinary = 3 * 1.4826 * jumps[(len(jumps) - 1) // 2]
    jumps = np.minimum(jumps, max(ordinary, jumps[max(-3 - len(jumps) // 16, -len(jumps))]))
    return float(np.sqrt((PRIOR_WEIGHT * prior**2 + jumps @ jumps) / (PRIOR_WEIGHT + len(jumps))))


def figure_noise(times: np.ndarray, prior: float = PRIOR_FIGURE_NOISE) -> float:
    return _noise(times, prior)


def expected_noise(alike: list[Figures]) -> float:
    """A prior for each of a machine's similar cases: a GPU is far steadier than a shared CPU."""
    jumps = [np.median(np.abs(np.diff(each.times))) for each in alike if len(each.times) > 1]
    if len(jumps) < FEWEST_ALIKE:
        return PRIOR_FIGURE_NOISE
    return float(np.clip(np.quantile(jumps, 0.8), LEAST_FIGURE_NOISE, PRIOR_FIGURE_NOISE))


def ratio_noise(ratios: np.ndarray) -> float:
    return _noise(ratios, PRIOR_RATIO_NOISE)


def drifts(ratios: np.ndarray, threshold: float) -> list[tuple[int, int]]:
    """First and last index of each run of small ratios that add up to more than chance allows."""
    noise = ratio_noise(ratios)
    tamed = np.clip(ratios, -3 * noise, 3 * noise)
    if len(tamed) > SCALES[-1]:
        tamed -= tamed.mean()  # a constant bias between the two sides is no drift
    free = np.ones(len(ratios), bool)
    found: list[tuple[int, int]] = []
    while True:
        sums, sizes, taken = (np.concatenate([[0], np.cumsum(x)]) for x in (tamed, ratios, ~free))
        best, run = critical(len(ratios)) * noise, None
        for count in (count for count in SCALES if count <= len(ratios)):
            usable = np.abs(sizes[count:] - sizes[:-count]) >= threshold
            usable &= taken[count:] == taken[:-count]
            scores = np.abs(sums[count:] - sums[:-count]) * usable / np.sqrt(count)
            if scores.max() > best:
                best, run = scores.max(), (int(scores.argmax()), int(scores.argmax()) + count - 1)
        if run is None:
            return found
        found.append(run)
        free[run[0] : run[1] + 1] = False


def shifts(times: np.ndarray, threshold: float, prior: float) -> list[tuple[int, int, float]]:
    """Shifts of level: the last index at the old one, the first at the new one, and the size."""
    if len(times) < 2:
        return []
    times = _without_dips(times)
    noise = figure_noise(times, prior)
    least = max(threshold, 2 * noise)
    leeway = prior / PRIOR_FIGURE_NOISE  # the outliers of a steadier machine are smaller too
    smooth = ndimage.median_filter(times, 3, mode="mirror")
    if len(times) < 5:
        smooth = times.copy()
    elif abs(times[-1] - np.median(times[-4:-1])) > max(LONE_STEP * leeway, 8 * noise):
        smooth[-1] = times[-1]
    # The median of three hides single outliers, at the price of a noisier mean.
    edges = _split(smooth, 1.15 * critical(len(times)) * noise)

    while len(edges) > 2:
        sizes = np.abs(np.diff([np.median(times[a:b]) for a, b in pairwise(edges)]))
        lengths = np.diff(edges)
        # A few disturbed runs in a row look like a level, so a brief one must stand out far.
        brief = np.minimum(lengths[:-1], lengths[1:]) <= BRIEF
        strengths = sizes / np.where(brief, max(least, BRIEF_STEP * leeway), least)
        if strengths.min() >= 1:
            break
        del edges[1 + strengths.argmin()]
    found = []
    for index in range(1, len(edges) - 1):
        left, right = edges[index - 1], edges[index + 1]
        old, new = np.median(times[left : edges[index]]), np.median(times[edges[index] : right])
        if abs(new - old) < least:  # moving its neighbour has left nothing of it
            continue
        # The likeliest place: each figure votes for the nearer level, an outlier no louder.
        progress = (times[left:right] - old) / (new - old)
        votes = np.cumsum(np.clip(progress, 0, 1) - 0.5)
        edges[index] = left + 1 + int(votes[:-1].argmin())
        # Figures that lie clearly between the levels make it a slope, whose cause is a range.
        margin = 4 * noise / abs(new - old)
        between = (margin < progress) & (progress < 1 - margin)
        first, last = edges[index] - 1, edges[index]
        while first > left and between[first - left]:
            first -= 1
        while last < right - 1 and between[last - left]:
            last += 1
        found.append((first, last, float(new - old)))
    return found


def _split(times: np.ndarray, bar: float) -> list[int]:
    """Cuts where the means to either side differ most, at any scale, until none passes the bar."""
    totals = np.concatenate([[0], np.cumsum(times)])
    scales = np.array([1, *SCALES[::2]])[:, None]
    edges, pending = [0, len(times)], [(0, len(times))]
    while pending:
        left, right = pending.pop()
        if right - left < 2:
            continue
        cuts = np.arange(left + 1, right)
        before, after = np.minimum(scales, cuts - left), np.minimum(scales, right - cuts)
        old = (totals[cuts] - totals[cuts - before]) / before
        new = (totals[cuts + after] - totals[cuts]) / after
        scores = (np.abs(new - old) / np.sqrt(1 / before + 1 / after)).max(axis=0)
        if scores.max() > bar:
            cut = int(cuts[scores.argmax()])
            edges.append(cut)
            pending += [(left, cut), (cut, right)]
    return sorted(edges)


def comeback(figures: Figures, loss: Change, threshold: float) -> Change | None:
    """Where the figures returned for good to their level before an unconfirmed loss.

    A return can be too gradual or too recent to be found as a step of its own.
    """
    before = figures.times[figures.positions <= loss.start][-BRIEF:]
    if loss.evidence != "unconfirmed" or loss.size <= 0 or not len(before):
        return None
    slow = figures.times > np.median(before) + min(threshold, loss.size / 2)
    last = int(np.flatnonzero(slow | (figures.positions <= loss.end))[-1])
    if len(slow) - last <= 2:  # one good figure may be luck
        return None
    start, end = map(int, figures.positions[last : last + 2])
    return Change(start, end, -loss.size, "unconfirmed")


def settle(changes: list[Change], threshold: float) -> list[tuple[float, Change | None]]:
    """For each change, how much of its loss remains, and the gain that ended it, if one did.

    A gain pays off the latest losses first. The machine's gain pays off only unconfirmed ones,
    which rest on nothing but the figures that have now come back.
    """
    remaining = [max(change.size, 0) for change in changes]
    ended: list[Change | None] = [None] * len(changes)
    unpaid: list[int] = []
    for index, change in enumerate(changes):
        of_machine = change.evidence == "machine"
        if change.size > 0 and not of_machine:
            unpaid.append(index)
        gain = -change.size
        for loss in unpaid[::-1]:
            if gain <= 0 or (of_machine and changes[loss].evidence != "unconfirmed"):
                continue
            paid = min(gain, remaining[loss])
            remaining[loss] -= paid
            gain -= paid
            if remaining[loss] <= min(threshold, changes[loss].size / 2):
                ended[loss] = change
                unpaid.remove(loss)
    return list(zip(remaining, ended, strict=True))
