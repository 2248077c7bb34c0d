"""One case's level over a history, and the one answer to "how do these two commits differ?".

Every size is a logarithm of a ratio of times: positive is slower, and sizes add. A commit is its
position on the branch, and a link joins two measured commits that follow each other.

The level is flat except at its changes, because adding up every ratio would add up their noise
too. Ratios say where the changes are, and least squares gives their sizes. Figures, which come from
separate runs, are asked only about links that no ratio covers.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from scipy.linalg import block_diag

from . import shifts

# What one pair of processes leaves out of its interval: their own luck, 1-3% on a shared CPU.
LUCK = 0.02
# The share by which a change's size differs from run to run. One loss of 1.96 was undone by 1.85.
WOBBLE = 0.04
# Ratios are stored with five digits.
ROUNDING = 1e-4
# A machine's newest figures, whose median gives the level its height.
HEIGHT_FIGURES = 15
# The most steps in which a change spreads over its commits, so that a level has few corners.
STEPS = 16

Evidence = Literal["paired", "drift", "unconfirmed"]
# The answers. The first three also describe a link, from the best known to the least.
ANSWERS = (
    *("unchanged", "too noisy", "no ratio"),
    *("slower", "faster", "seems slower", "seems faster"),
)
UNCHANGED, TOO_NOISY, NO_RATIO, SLOWER, FASTER, SEEMS_SLOWER, SEEMS_FASTER = range(len(ANSWERS))


class Change(NamedTuple):
    """The commits after `start`, up to and including `end`, changed the time by `size`."""

    start: int
    end: int
    size: float
    evidence: Evidence


class Figures(NamedTuple):
    """What one machine measured by one method."""

    positions: np.ndarray
    times: np.ndarray
    shared_noise: float = shifts.USUAL_NOISE


class Ratios(NamedTuple):
    """Comparisons of two commits that took turns, the shortest spans first."""

    bases: np.ndarray
    heads: np.ndarray
    sizes: np.ndarray
    margins: np.ndarray
    pairs: np.ndarray
    is_decided: np.ndarray  # unchanged, or confirmed
    is_confirmed: np.ndarray  # slower or faster, in fresh processes

    def where(self, chosen: np.ndarray) -> "Ratios":
        return Ratios(*(column[chosen] for column in self))

    @property
    def are_exact(self) -> np.ndarray:
        """As for two identical builds."""
        return (self.sizes == 0) & (self.margins == 0)

    @property
    def variances(self) -> np.ndarray:
        luck = LUCK * (self.pairs == 1) * ~self.are_exact
        return (self.margins / 2) ** 2 + luck**2 + (WOBBLE * self.sizes) ** 2 + ROUNDING**2


@dataclass(frozen=True)
class Level:
    positions: np.ndarray  # the measured commits
    links: np.ndarray  # UNCHANGED, TOO_NOISY or NO_RATIO for each
    changes: list[Change]  # in order; they never overlap
    covariance: np.ndarray  # of their sizes
    threshold: float

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.array([change.size for change in self.changes])

    def at(self, positions: np.ndarray | int) -> np.ndarray:
        """The sum of the changes so far, each spread evenly over its commits."""
        return _progress(self.changes, positions) @ self.sizes

    def margin(self, weights: np.ndarray) -> np.ndarray:
        """Half the 95% interval of a weighted sum of the changes."""
        return 2 * np.sqrt(np.abs((weights @ self.covariance * weights).sum(axis=-1)))

    def margin_between(self, base: np.ndarray | int, head: int) -> np.ndarray:
        return self.margin(_progress(self.changes, head) - _progress(self.changes, base))

    def counts(self, size: np.ndarray | float, margin: np.ndarray | float) -> np.ndarray:
        """Whether a difference reaches the threshold, and its interval leaves out zero."""
        return (np.abs(size) >= self.threshold - ROUNDING) & (np.abs(size) > margin)

    def answers(self, base: int, heads: np.ndarray) -> np.ndarray:
        """How each of these later commits differs from base, as an index of ANSWERS.

        "unchanged" holds only as far as the links do: see `gaps`.
        """
        weights = _progress(self.changes, heads) - _progress(self.changes, base)
        sizes = weights @ self.sizes
        # Nobody knows which commits of a range made its change, so a part of it is a guess too.
        is_unconfirmed = np.array([c.evidence == "unconfirmed" for c in self.changes], bool)
        guessed = weights * ((weights < 1) | is_unconfirmed) @ self.sizes
        is_sure = np.abs(sizes) > 2 * np.abs(guessed)
        is_large = np.abs(sizes) >= max(self.threshold, ROUNDING)
        return np.where(
            self.counts(sizes, self.margin(weights)),
            np.where(is_sure, SLOWER, SEEMS_SLOWER) + (sizes < 0),
            np.where(is_large, TOO_NOISY, UNCHANGED),
        )

    def gaps(self) -> list[list[int]]:
        """The start, end and kind of each run of links that no ratio has decided."""
        edges = np.flatnonzero(np.diff(self.links, prepend=-1, append=-1))
        runs = np.column_stack([*self.positions[[edges[:-1], edges[1:]]], self.links[edges[:-1]]])
        return runs[runs[:, 2] != UNCHANGED].tolist()

    def corners(self) -> np.ndarray:
        """The ends of the stretches in which the level is flat."""
        moves = np.diff(self.at(self.positions), prepend=np.nan, append=np.nan) != 0
        return self.positions[moves[:-1] | moves[1:]]

    def height(self, figures: Figures) -> tuple[float, float]:
        """What to add to the level to meet a machine's newest figures, and its margin."""
        rest = (figures.times - self.at(figures.positions))[-HEIGHT_FIGURES:]
        height = float(np.median(rest))
        spread = 1.5 * np.median(np.abs(rest - height)) if len(rest) > 4 else figures.shared_noise
        return height, 2.5 * float(spread) / len(rest) ** 0.5


def level_of(ratios: Ratios, machines: Sequence[Figures], threshold: float) -> Level:
    every = [ratios.bases, ratios.heads, *(figures.positions for figures in machines)]
    positions = np.unique(np.concatenate(every))
    decided = ratios.where(ratios.is_decided)
    noisy = ratios.where(~ratios.is_decided)
    small = ratios.where((ratios.heads - ratios.bases == 1) & (np.abs(ratios.sizes) < threshold))
    is_small = _covered(positions, small.bases, small.heads)
    changes, covariance = _paired_changes(decided, positions, is_small, threshold)
    paired = Level(positions, np.empty(0), changes, covariance, threshold)

    links = np.where(_covered(positions, decided.bases, decided.heads), UNCHANGED, NO_RATIO)
    guesses = []
    for base, head, size, _, pairs, variance in zip(*noisy[:5], noisy.variances, strict=True):
        span = links[slice(*positions.searchsorted([base, head]))]
        if pairs > 1 and (span == NO_RATIO).all() and paired.counts(size, 2 * variance**0.5):
            guesses.append((Change(int(base), int(head), float(size), "unconfirmed"), variance))
            span[:] = TOO_NOISY
        elif len(span) == 1:
            span[span == NO_RATIO] = TOO_NOISY
    is_open = links == NO_RATIO
    for figures in machines:
        known = [*changes, *(change for change, _ in guesses)]
        guesses += _shifts(figures, known, positions, is_open, threshold)

    changes = [*changes, *(change for change, _ in guesses)]
    covariance = block_diag(covariance, np.diag([variance for _, variance in guesses]))
    order = np.argsort([change.start for change in changes])
    return Level(positions, links, sorted(changes), covariance[order][:, order], threshold)


def _paired_changes(
    ratios: Ratios, positions: np.ndarray, is_small: np.ndarray, threshold: float
) -> tuple[list[Change], np.ndarray]:
    """Single commits first; then a change for each longer ratio that the shorter do not explain.

    `is_small` marks the links whose own ratios are below the threshold, as in a drift.
    """
    is_long = ratios.heads - ratios.bases > 1
    steps = ratios.where(ratios.is_confirmed & ~is_long)
    changes = [Change(head - 1, head, 0, "paired") for head in steps.heads.tolist()]
    is_taken = _covered(positions, steps.bases, steps.heads)
    is_heard, variances = ~is_long, ratios.variances
    while True:
        holds, is_usable = _held(changes, ratios)
        fitted = is_usable & is_heard
        sizes, covariance = _least_squares(holds[fitted], ratios.where(fitted))
        changes = [c._replace(size=size) for c, size in zip(changes, sizes.tolist(), strict=True)]
        if is_heard.all():
            return changes, covariance
        rest = ratios.sizes - holds @ sizes
        errors = np.sqrt(variances + (holds @ covariance * holds).sum(axis=1))
        is_off = np.abs(rest) > np.maximum(3 * errors, threshold / 2)
        is_news = is_usable & ~is_heard & np.where(holds.any(axis=1), is_off, ratios.is_confirmed)
        if not is_news.any():
            is_heard[:] = True
            continue
        index = is_news.argmax()
        is_heard[: index + 1] = True

        # Shorter ratios that found next to nothing narrow it down. Those of single commits do
        # not, since a drift consists of such.
        clear = is_heard & is_usable & (is_long | ratios.are_exact)
        clear &= np.abs(rest) < abs(rest[index]) / 3
        is_cleared = _covered(positions, ratios.bases[clear], ratios.heads[clear])
        span = _covered(positions, ratios.bases[[index]], ratios.heads[[index]])
        is_free, is_inferred = span & ~is_taken, holds[index].any()
        piece = _longest(is_free, is_cleared) or (not is_inferred and _longest(is_free))
        if not piece:
            continue
        is_taken |= span
        start, end = positions[list(piece)].tolist()
        evidence: Evidence = "drift" if is_small[slice(*piece)].all() else "paired"
        drifts = (c for c in changes if c.evidence == "drift" and c.size * rest[index] > 0)
        if grown := next((c for c in drifts if start == c.end or end == c.start), None):
            changes.remove(grown)
            start, end = min(start, grown.start), max(end, grown.end)
        elif is_inferred:  # by subtracting other changes, whose sizes may be off
            evidence = "unconfirmed"
        changes.append(Change(start, end, 0, evidence))


def _held(changes: list[Change], ratios: Ratios) -> tuple[np.ndarray, np.ndarray]:
    """Which changes each ratio spans, and whether it spans none of them in part."""
    shares = _progress(changes, ratios.heads) - _progress(changes, ratios.bases)
    return shares, ((shares == 0) | (shares == 1)).all(axis=1)


def _least_squares(holds: np.ndarray, ratios: Ratios) -> tuple[np.ndarray, np.ndarray]:
    weighted = holds.T / ratios.variances
    covariance = np.linalg.inv(weighted @ holds + ROUNDING * np.eye(holds.shape[1]))
    return covariance @ (weighted @ ratios.sizes), covariance


def _shifts(
    figures: Figures,
    known: list[Change],
    positions: np.ndarray,
    is_open: np.ndarray,
    threshold: float,
) -> list[tuple[Change, float]]:
    """The shifts at links that are still open, which they then close, and their variances."""
    if len(figures.positions) < 2 or not is_open.any():
        return []
    sizes = np.array([change.size for change in known])
    rest = figures.times - _progress(known, figures.positions) @ sizes
    noise = shifts.noise_of(rest, figures.shared_noise)
    found = shifts.shifts(rest, figures.shared_noise, threshold)
    if known and (loss := max(known)).size > 0:
        later = figures.positions.searchsorted(loss.end, "right")
        if all(index < later for index, _ in found):
            found += [each for each in shifts.recovery(rest, loss.size) if each[0] >= later]
    guesses = []
    for index, size in found:
        span = _covered(positions, figures.positions[[index - 1]], figures.positions[[index]])
        if piece := _longest(span & is_open):
            start, end = positions[list(piece)].tolist()
            is_open[span] = False
            variance = min(noise, abs(size) / shifts.BAR) ** 2 + (WOBBLE * size) ** 2
            guesses.append((Change(start, end, size, "unconfirmed"), variance))
    return guesses


def _progress(changes: list[Change], positions: np.ndarray | int) -> np.ndarray:
    """The share of each change that has happened at each position."""
    starts, ends = np.array([change[:2] for change in changes]).reshape(-1, 2).T
    steps = np.minimum(ends - starts, STEPS)
    done = (np.asarray(positions)[..., None] - starts) * steps // (ends - starts)
    return np.clip(done / steps, 0, 1)


def _covered(positions: np.ndarray, bases: np.ndarray, heads: np.ndarray) -> np.ndarray:
    """Whether each link lies within one of these spans."""
    opened, closed = (
        np.bincount(positions.searchsorted(ends), minlength=len(positions))
        for ends in (bases, heads)
    )
    return np.cumsum(opened - closed)[:-1] > 0


def _longest(is_free: np.ndarray, is_cleared: np.ndarray | None = None) -> tuple[int, int] | None:
    """The first and last commit of the longest run of free links, less cleared ones at its ends."""
    wanted = is_free if is_cleared is None else is_free & ~is_cleared
    runs = np.flatnonzero(np.diff(is_free, prepend=False, append=False)).reshape(-1, 2)
    links = max((a + np.flatnonzero(wanted[a:b]) for a, b in runs), key=len, default=runs)
    return (int(links[0]), int(links[-1]) + 1) if len(links) else None
