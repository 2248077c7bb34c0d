"""Where figures from separate runs move to another level.

Every figure is a logarithm of time, so positive is slower and sizes add.
"""

from itertools import pairwise

import numpy as np
from scipy import ndimage

# The standard errors by which two levels must differ. Real noise has heavy tails.
BAR = 5
# The noise of a machine that has too few figures to tell its own, and the least of any.
USUAL_NOISE, LEAST_NOISE = 0.02, 0.002
# A case's own figures outweigh what similar cases say of its noise once it has this many.
PRIOR_WEIGHT = 8
# A level of this many figures or fewer is brief.
BRIEF = 4
# The numbers of figures to either side of a cut that are compared.
WINDOWS = np.array([[1], [4], [16], [64]])


def _jumps(times: np.ndarray) -> np.ndarray:
    """Successive differences, scaled to the noise, without the largest: they may be real steps."""
    jumps = np.sort(np.abs(np.diff(times))) / np.sqrt(2)
    return jumps[: -1 - len(jumps) // 16]


def shared_noise(alike: list[np.ndarray]) -> float:
    """The noise of a machine's similar cases: a GPU is far steadier than a shared CPU."""
    each = [np.sqrt(np.mean(_jumps(times) ** 2)) for times in alike if len(times) > 2]
    return max(float(np.quantile(each, 0.8)), LEAST_NOISE) if len(each) > 4 else USUAL_NOISE


def noise_of(times: np.ndarray, shared: float) -> float:
    """The standard deviation of one case's figures. A few steady ones may be luck."""
    jumps = _jumps(times)
    own = jumps @ jumps / max(len(jumps), 1)
    blend = (PRIOR_WEIGHT * shared**2 + len(jumps) * own) / (PRIOR_WEIGHT + len(jumps))
    return float(np.sqrt(max(own, blend)))


def shifts(times: np.ndarray, shared: float, threshold: float) -> list[tuple[int, float]]:
    """The index of the first figure at each new level, and the size of the shift."""
    # A busy machine slows a run or two. At either end, only one slower than all those counts.
    smooth = ndimage.grey_opening(times, 3, mode="nearest")
    spikes = times - smooth
    for end in 0, -1:
        if spikes[end] > 1.5 * spikes[1:-1].max(initial=0):
            smooth[end] = times[end]
    noise = noise_of(np.minimum(times, smooth + 2 * shared), shared)
    edges = _cuts(smooth, BAR * noise)
    while len(edges) > 2:
        sizes = np.diff([np.median(times[left:right]) for left, right in pairwise(edges)])
        # A few disturbed runs in a row look like a level, on a machine where any case has them.
        lengths = np.diff(edges)
        is_brief = np.minimum(lengths[:-1], lengths[1:]) <= BRIEF
        least = np.maximum(max(threshold, 2 * noise), is_brief * BAR * max(noise, shared))
        strengths = np.abs(sizes) / least
        if strengths.min() >= 1:
            return list(zip(_placed(times, edges), sizes.tolist(), strict=True))
        del edges[1 + strengths.argmin()]
    return []


def _placed(times: np.ndarray, edges: list[int]) -> list[int]:
    """The inner edges, each moved to where its two levels fit best. Smoothing can shift them."""
    edges = list(edges)
    for at in range(1, len(edges) - 1):
        left, cut, right = edges[at - 1 : at + 2]
        old, new = np.median(times[left:cut]), np.median(times[cut:right])
        # A figure far beyond both levels was disturbed, and may belong to either.
        to_old, to_new = (
            np.minimum(abs(times[left:right] - x), abs(new - old)) for x in (old, new)
        )
        edges[at] = left + 1 + int(np.cumsum(to_old - to_new)[:-1].argmin())
    return edges[1:-1]


def _cuts(times: np.ndarray, bar: float) -> list[int]:
    """Cuts where the means to either side differ most, until no difference passes the bar."""
    totals = np.concatenate([[0], np.cumsum(times)])
    edges, pending = [0, len(times)], [(0, len(times))]
    while pending:
        left, right = pending.pop()
        cuts = np.arange(left + 1, right)
        before, after = np.minimum(WINDOWS, cuts - left), np.minimum(WINDOWS, right - cuts)
        old = (totals[cuts] - totals[cuts - before]) / before
        new = (totals[cuts + after] - totals[cuts]) / after
        scores = (np.abs(new - old) / np.sqrt(1 / before + 1 / after)).max(axis=0)
        if scores.max(initial=0) > bar:
            cut = int(cuts[scores.argmax()])
            edges.append(cut)
            pending += [(left, cut), (cut, right)]
    return sorted(edges)


def recovery(times: np.ndarray, loss: float) -> list[tuple[int, float]]:
    """The shift, if any, after which the figures beat all earlier ones by most of a known loss.

    A busy machine only ever slows a run, so this shows a revert that `shifts` takes for noise.
    """
    best_before = np.minimum.accumulate(times)[:-1]
    worst_after = np.maximum.accumulate(times[::-1])[::-1][1:]
    gains = best_before - worst_after
    if gains.max(initial=0) < loss / 2:
        return []
    return [(int(gains.argmax()) + 1, -float(gains.max()))]
