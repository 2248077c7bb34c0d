"""Walks strided arrays of one shape on all cores: layout.collapse's loops, cut into tiles.

A plan is a block of int64 words. Its axis 0 counts the bytes of a run, which has no gap in any of
the arrays, and axes 0 to 2 always exist. A tile is a box along those three, and one call of a
family's loop; the other axes are walked one step at a time.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from . import cpython, jit, threads
from .intrinsics import STACK_WORDS, address_of, call_task, pointer, stack_words

MAX_CHUNKS = STACK_WORDS

# A plan's words. SCALARS is the address of a kernel's scalars, and SIDES the three sides of a tile.
ARRAYS, RANK, EXCEEDS_CACHE, SCALARS, _LOOP, _TOTALS, _TILES, _GRAIN, SIDES = range(9)
# The arrays' first addresses follow, and then each axis: its extent, and a stride for each array.
STARTS = SIDES + 3
EXTENT, STRIDES = range(2)
# A loop's words: the plan, a sum that it may add to, the tile's extents and each array's address.
PLAN, TOTAL, EXTENTS = range(3)
ADDRESSES = EXTENTS + 3

NO_OVERLAP, OVERLAPS_AN_INPUT, OVERLAPS_ITSELF = range(3)

# Bytes of traffic in one chunk. About 1 µs from L2, which is what handing it to a thread costs.
_CHUNK_BYTES = 256 << 10
# From this size on, malloc maps fresh pages. The system clears each at its first use, which puts it
# in the cache, so a new result this large gains nothing from stores that bypass the cache.
_MAPPED_BYTES = 32 << 20
# However short a run is, it costs about as much as this many contiguous bytes.
_RUN_COST_BYTES = 32
_LINE_BYTES, _PAGE_BYTES = 64, 4096
# Runs along each side of a transposed tile, whose cache lines then stay in L1.
_TRANSPOSED_SIDE = 64
# An innermost loop of fewer runs costs more to start than to run, so the next axis goes inside,
# unless each of its steps is to another page.
_FEW_RUNS = 8
_SWAPPED_SIDE = 256


@jit.helper
def plan_words(first: int, count: int) -> int:
    """The size of a plan for `count` arrays like this one. The largest outgrows a small stack."""
    axes = max(cpython.as_array(first).rank + 1, 3)
    return STARTS + (axes + 1) * (count + 1)


@jit.helper
def axis_of(plan: Any, index: int) -> Any:
    return pointer(address_of(plan) + 8 * (STARTS + (index + 1) * (plan[ARRAYS] + 1)), np.int64)


@jit.helper
def _swap(plan: Any, a: int, b: int) -> None:
    one, other = axis_of(plan, a), axis_of(plan, b)
    for field in range(STRIDES + plan[ARRAYS]):
        one[field], other[field] = other[field], one[field]


@jit.helper
def _pitch(plan: Any, index: int) -> int:
    """The distance that the first array to move along this axis moves by."""
    axis, array = axis_of(plan, index), 0
    while axis[STRIDES + array] == 0 and array + 1 < plan[ARRAYS]:
        array += 1
    return abs(axis[STRIDES + array])


@jit.helper
def describe(plan: Any, arrays: Any, count: int) -> int:
    """Write the fewest axes that walk the first array forwards; returns the bytes of that array.

    The others must broadcast to its shape.
    """
    first = cpython.as_array(arrays[0])
    plan[ARRAYS], extents, nbytes, rank = count, first.extents, cpython.itemsize(first.dtype), 1
    axis_of(plan, 0)[EXTENT] = nbytes
    for array in range(count):
        plan[STARTS + array] = cpython.as_array(arrays[array]).data
        axis_of(plan, 0)[STRIDES + array] = 1
    for index in range(first.rank - 1, -1, -1):
        if extents[index] == 1:
            continue
        axis, is_backwards = axis_of(plan, rank), first.strides[index] < 0
        axis[EXTENT] = extents[index]
        for array in range(count):
            its = cpython.as_array(arrays[array])
            its_index = index + its.rank - first.rank
            stride = its.strides[its_index] if its_index >= 0 and its.extents[its_index] > 1 else 0
            plan[STARTS + array] += stride * (extents[index] - 1) if is_backwards else 0
            axis[STRIDES + array] = -stride if is_backwards else stride
        nbytes, place, rank = nbytes * extents[index], rank, rank + 1
        while place > 1 and _pitch(plan, place - 1) > _pitch(plan, place):
            _swap(plan, place - 1, place)
            place -= 1

    last = 0  # Merge each axis into the one before it, where it carries on in every array.
    for index in range(1, rank):
        inner, axis, continues = axis_of(plan, last), axis_of(plan, index), True
        for field in range(STRIDES, STRIDES + count):
            continues &= axis[field] == inner[field] * inner[EXTENT]
        if continues:
            inner[EXTENT] *= axis[EXTENT]
        else:
            last += 1
            _swap(plan, last, index)
    for index in range(last + 1, 3):
        for field in range(STRIDES + count):
            axis_of(plan, index)[field] = field == EXTENT
    plan[RANK] = max(last + 1, 3)
    return nbytes


@jit.helper
def is_contiguous(plan: Any, nbytes: int) -> bool:
    return axis_of(plan, 0)[EXTENT] == nbytes


@jit.helper
def is_same_as_first(plan: Any, array: int) -> bool:
    """Whether this array has the very elements of the first one."""
    same = plan[STARTS + array] == plan[STARTS]
    for index in range(plan[RANK] if same else 0):
        same &= axis_of(plan, index)[STRIDES + array] == axis_of(plan, index)[STRIDES]
    return same


@jit.helper
def overlap(plan: Any) -> int:
    """What stands in the way of writing the first array while the others are read."""
    covered = 1
    for index in range(plan[RANK]):
        axis = axis_of(plan, index)
        if axis[EXTENT] > 1 and axis[STRIDES] < covered:
            return OVERLAPS_ITSELF
        covered += axis[STRIDES] * (axis[EXTENT] - 1)
    for array in range(1, plan[ARRAYS]):
        if not (_is_apart(plan, array) or is_same_as_first(plan, array)):
            return OVERLAPS_AN_INPUT
    return NO_OVERLAP


@jit.helper
def _is_apart(plan: Any, array: int) -> bool:
    """Whether an array shares no byte with the first. They may interleave, as two columns do."""
    covered, low = 1, plan[STARTS + array] - plan[STARTS]
    high = low + 1
    for index in range(plan[RANK]):
        axis = axis_of(plan, index)
        reach = axis[STRIDES + array] * (axis[EXTENT] - 1)
        covered += axis[STRIDES] * (axis[EXTENT] - 1)
        low, high = low + min(reach, 0), high + max(reach, 0)
    period = 0
    for index in range(plan[RANK] - 1, -1, -1):
        # Both lie in these spans and in copies of them at multiples of the period.
        if period == 0:
            if high <= 0 or covered <= low:
                return True
        elif covered <= low % period <= period - (high - low):
            return True
        axis = axis_of(plan, index)
        reach = axis[STRIDES + array] * (axis[EXTENT] - 1)
        covered -= axis[STRIDES] * (axis[EXTENT] - 1)
        low, high = low - min(reach, 0), high - max(reach, 0)
        period = math.gcd(period, math.gcd(axis[STRIDES], axis[STRIDES + array]))
    return False


@jit.helper
def cut(plan: Any, nbytes: int, cache_bytes: int, is_new: bool) -> None:
    """Pick the two axes that go with the runs, and the sides of a tile.

    `is_new` says that the first array has just been allocated.
    """
    is_large = nbytes * plan[ARRAYS] > cache_bytes and _traffic(plan) > cache_bytes
    plan[EXCEEDS_CACHE] = is_large and not (is_new and nbytes >= _MAPPED_BYTES)
    first, second = axis_of(plan, 1), axis_of(plan, 2)
    width = axis_of(plan, 0)[EXTENT]
    if is_contiguous(plan, nbytes) and nbytes * plan[ARRAYS] < 2 * _CHUNK_BYTES:
        plan[SIDES] = width
        plan[SIDES + 1] = plan[SIDES + 2] = plan[_TILES] = plan[_GRAIN] = 1
        return
    inner_side = outer_side = nbytes
    if width < _LINE_BYTES:
        if first[EXTENT] < min(_FEW_RUNS, second[EXTENT]) and _pitch(plan, 2) < _PAGE_BYTES:
            _swap(plan, 1, 2)
            inner_side = _SWAPPED_SIDE
        elif _densest_axis(plan) != 1:
            _swap(plan, 2, _densest_axis(plan))
            outer_side = min(_TRANSPOSED_SIDE, second[EXTENT])
            if first[EXTENT] > _SWAPPED_SIDE:  # else whole rows, which the hardware prefetches
                inner_side = max(_TRANSPOSED_SIDE, _SWAPPED_SIDE // outer_side)
    runs, run_cost = nbytes // width, 0
    for field in range(STRIDES, STRIDES + plan[ARRAYS]):
        fills_vectors = first[field] == 0 or first[field] == width
        run_cost += max(width, _RUN_COST_BYTES // (first[EXTENT] if fills_vectors else 1))
    chunks = _chunk_count(runs * run_cost)
    if runs < chunks:  # in whole lines, so that all start equally aligned
        width = min(width, (nbytes - 1) // chunks + _LINE_BYTES & -_LINE_BYTES)
    runs = (runs - 1) // chunks + 1
    inner_side = min(inner_side, runs, first[EXTENT])
    outer_side = min(outer_side, (runs - 1) // inner_side + 1, second[EXTENT])
    plan[SIDES], plan[SIDES + 1], plan[SIDES + 2] = width, inner_side, outer_side

    tiles = 1
    for index in range(plan[RANK]):
        tiles *= _steps_along(plan, index)
    plan[_TILES], plan[_GRAIN] = tiles, max(tiles // chunks, (tiles - 1) // MAX_CHUNKS + 1)


@jit.helper
def _chunk_count(cost_bytes: int) -> int:
    """A power of two or a multiple of 16, which the usual numbers of cores share evenly.

    A larger job gets larger chunks, since the hardware's prefetchers start again with each.
    """
    wanted, chunks = min(cost_bytes // _CHUNK_BYTES, MAX_CHUNKS), 1
    while chunks < wanted:
        chunks += min(chunks, 16)
    return chunks


@jit.helper
def _traffic(plan: Any) -> int:
    total = 0
    for field in range(STRIDES, STRIDES + plan[ARRAYS]):
        nbytes = 1
        for index in range(plan[RANK]):
            nbytes *= axis_of(plan, index)[EXTENT] if axis_of(plan, index)[field] else 1
        total += nbytes
    return total


@jit.helper
def _densest_axis(plan: Any) -> int:
    """Axis 1, unless some array is denser along another, as in a transpose."""
    for field in range(STRIDES, STRIDES + plan[ARRAYS]):
        densest = 1
        for index in range(2, plan[RANK]):
            if 0 < abs(axis_of(plan, index)[field]) < abs(axis_of(plan, densest)[field]):
                densest = index
        if densest != 1:
            return densest
    return 1


@jit.helper
def _steps_along(plan: Any, index: int) -> int:
    extent = axis_of(plan, index)[EXTENT]
    if index > 2:
        return extent
    return 1 if extent == plan[SIDES + index] else (extent - 1) // plan[SIDES + index] + 1


@jit.helper
def run(plan: Any, walk: int, loop: int, totals: Any) -> int:
    """Call `loop` for each tile; returns how many chunks have left their sums in `totals`.

    `walk` is the address of `walk_task`. The chunks do not depend on the number of threads.
    """
    plan[_LOOP], plan[_TOTALS] = loop, address_of(totals)
    tiles, grain = plan[_TILES], plan[_GRAIN]
    threads.run_chunks(walk, plan, tiles, grain)
    return 1 if tiles == grain else (tiles - 1) // grain + 1


@jit.task
def walk_task() -> Callable:
    def body(plan: Any, start: int, stop: int, chunk: int) -> None:
        tile = stack_words()
        tile[PLAN], tile[TOTAL] = address_of(plan), 0
        for number in range(start, stop):
            for array in range(plan[ARRAYS]):
                tile[ADDRESSES + array] = plan[STARTS + array]
            rest = number
            for index in range(plan[RANK]):
                axis, position, steps = axis_of(plan, index), 0, 1
                if rest:
                    steps = _steps_along(plan, index)
                if steps > 1:
                    rest, position = divmod(rest, steps)
                if index < 3:
                    position *= plan[SIDES + index]
                    tile[EXTENTS + index] = min(axis[EXTENT] - position, plan[SIDES + index])
                for array in range(plan[ARRAYS] if position else 0):
                    tile[ADDRESSES + array] += position * axis[STRIDES + array]
            call_task(plan[_LOOP], tile, 0, 0, 0)
        pointer(plan[_TOTALS], np.int64)[chunk] = tile[TOTAL]

    return body
