"""Shapes and byte strides, reduced to the fewest loops that visit every element."""

import functools
from typing import NamedTuple

Shape = tuple[int, ...]
Strides = tuple[int, ...]


class Axis(NamedTuple):
    extent: int
    strides: Strides  # one for each array


class Layout(NamedTuple):
    axes: tuple[Axis, ...]  # innermost first, and never empty
    offsets: tuple[int, ...]  # from each array's address to where the loops start


@functools.lru_cache(maxsize=1024)
def collapse(shape: Shape, strides: tuple[Strides, ...], itemsize: int) -> Layout:
    """Loops over arrays of one shape that walk the first of them forwards through memory."""
    offsets = [0] * len(strides)
    axes = []
    for extent, steps in zip(shape, zip(*strides, strict=True), strict=True):
        if extent == 1:
            continue
        if steps[0] < 0:
            offsets = [at + step * (extent - 1) for at, step in zip(offsets, steps, strict=True)]
            steps = tuple(-step for step in steps)
        axes.append(Axis(extent, steps))
    axes.sort(key=_pitches)

    merged = axes[:1] or [Axis(1, (itemsize,) * len(strides))]
    for axis in axes[1:]:
        inner = merged[-1]
        if axis.strides == tuple(step * inner.extent for step in inner.strides):
            merged[-1] = Axis(inner.extent * axis.extent, inner.strides)
        else:
            merged.append(axis)
    return Layout(tuple(merged), tuple(offsets))


def _pitches(axis: Axis) -> tuple[int, int]:
    """How far the first array to move along it moves, and then how far all do together."""
    distances = [abs(step) for step in axis.strides]
    return next(filter(None, distances), 0), sum(distances)


def broadcasts_to(shape: Shape, target: Shape) -> bool:
    pairs = zip(reversed(shape), reversed(target), strict=False)
    return len(shape) <= len(target) and all(extent in (1, wanted) for extent, wanted in pairs)


def broadcast_strides(shape: Shape, strides: Strides, target: Shape) -> Strides:
    """The strides of an array when it is seen in a shape that it broadcasts to."""
    own = [0 if extent == 1 else step for extent, step in zip(shape, strides, strict=True)]
    return (0,) * (len(target) - len(shape)) + tuple(own)


@functools.lru_cache(maxsize=1024)
def span(shape: Shape, strides: Strides, itemsize: int) -> tuple[int, int]:
    """The first byte of a non-empty array and the one past its last, relative to its address."""
    reaches = [step * (extent - 1) for extent, step in zip(shape, strides, strict=True)]
    return sum(min(r, 0) for r in reaches), sum(max(r, 0) for r in reaches) + itemsize


def overlapping_distances(a: tuple[int, int], b: tuple[int, int]) -> tuple[int, int]:
    """Arrays with these spans may overlap if b's address less a's lies strictly between these."""
    return a[0] - b[1], a[1] - b[0]


@functools.lru_cache(maxsize=1024)
def overlaps_itself(shape: Shape, strides: Strides, itemsize: int) -> bool:
    """Whether some axis steps by less than the axes inside it cover."""
    if 0 in shape:
        return False
    covered = itemsize
    for extent, (step,) in collapse(shape, (strides,), itemsize).axes:
        if step < covered:
            return True
        covered += step * (extent - 1)
    return False
