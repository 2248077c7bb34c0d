"""Lays a copy out for the CPU: layout.collapse's loops, found in compiled code and cut in tiles.

A plan is a block of int64 words. Axis 0 counts the bytes of a row, and axes 0 to 2 always exist.
A tile is a box along those three; the other axes are walked one step at a time.
"""

from typing import Any

import numpy as np

from ..runtime import cpython, jit
from ..runtime.intrinsics import address_of, pointer

OUT, SRC, RANK, EXCEEDS_CACHE, SIDES = range(5)
# Three words for each axis follow. NumPy allows 64 axes, so they fit in STACK_WORDS.
_AXES = SIDES + 3
EXTENT, OUT_STRIDE, SRC_STRIDE = range(3)

# Bytes of payload in one chunk. About 1 µs from L2, which is what handing it to a thread costs.
_CHUNK_BYTES = 128 << 10
# However short a row is, it costs about as much as this many contiguous bytes.
_ROW_COST_BYTES = 32
# Chunks grow with the job, since each one restarts the prefetchers.
_MAX_CHUNKS = 256
_LINE_BYTES = 64
# Up to this many times the size of the cache, writing past it loses up to 30%.
_MOSTLY_CACHED = 1.5
# Rows along each side of a transposed tile, whose cache lines then stay in L1.
_TRANSPOSED_SIDE = 64
# An innermost loop of fewer rows costs more to start than to run, so the next axis goes inside.
_FEW_ROWS = 8
_SWAPPED_SIDE = 256


@jit.helper
def axis_of(plan: Any, index: int) -> Any:
    return pointer(address_of(plan) + 8 * (_AXES + 3 * index), np.int64)


@jit.helper
def _set(axis: Any, extent: int, out_stride: int, src_stride: int) -> None:
    axis[EXTENT], axis[OUT_STRIDE], axis[SRC_STRIDE] = extent, out_stride, src_stride


@jit.helper
def _swap(a: Any, b: Any) -> None:
    for field in range(3):
        a[field], b[field] = b[field], a[field]


@jit.helper
def describe(plan: Any, src: int, out: int) -> int:
    """Write the fewest axes that walk `out` forwards through memory; returns the bytes to copy."""
    plan[SRC], array_rank, extents, dtype, _ = cpython.array_fields(src)
    plan[OUT] = cpython.array_fields(out)[0]
    out_strides, src_strides = cpython.array_strides(out), cpython.array_strides(src)
    nbytes, rank = cpython.itemsize(dtype), 1
    _set(axis_of(plan, 0), nbytes, 1, 1)
    for index in range(array_rank - 1, -1, -1):
        extent, out_stride, src_stride = extents[index], out_strides[index], src_strides[index]
        nbytes *= extent
        if extent == 1:
            continue
        if out_stride < 0:
            plan[OUT] += out_stride * (extent - 1)
            plan[SRC] += src_stride * (extent - 1)
            out_stride, src_stride = -out_stride, -src_stride
        _set(axis_of(plan, rank), extent, out_stride, src_stride)
        place, rank = rank, rank + 1
        while place > 1 and axis_of(plan, place - 1)[OUT_STRIDE] > out_stride:
            _swap(axis_of(plan, place - 1), axis_of(plan, place))
            place -= 1

    last = 0
    for index in range(1, rank):
        inner, axis = axis_of(plan, last), axis_of(plan, index)
        if (
            axis[OUT_STRIDE] == inner[OUT_STRIDE] * inner[EXTENT]
            and axis[SRC_STRIDE] == inner[SRC_STRIDE] * inner[EXTENT]
        ):
            inner[EXTENT] *= axis[EXTENT]
        else:
            last += 1
            _swap(axis_of(plan, last), axis)
    for index in range(last + 1, 3):
        _set(axis_of(plan, index), 1, 0, 0)
    plan[RANK] = max(last + 1, 3)
    return nbytes


@jit.helper
def is_free_of_overlap(plan: Any) -> bool:
    """Whether `out` neither overlaps itself nor spans any of the bytes that `src` spans."""
    covered, src_low, src_high = 1, plan[SRC], plan[SRC] + 1
    for index in range(plan[RANK]):
        axis = axis_of(plan, index)
        if axis[EXTENT] > 1 and axis[OUT_STRIDE] < covered:
            return False
        covered += axis[OUT_STRIDE] * (axis[EXTENT] - 1)
        reach = axis[SRC_STRIDE] * (axis[EXTENT] - 1)
        src_low, src_high = src_low + min(reach, 0), src_high + max(reach, 0)
    return src_high <= plan[OUT] or plan[OUT] + covered <= src_low


@jit.helper
def cut_into_tiles(plan: Any, nbytes: int, cache_bytes: int) -> tuple[int, int]:
    """Pick the two innermost axes and a tile's sides; returns the tiles, and those of a chunk."""
    row, first, second = axis_of(plan, 0), axis_of(plan, 1), axis_of(plan, 2)
    read = 1
    for index in range(plan[RANK]):
        read *= axis_of(plan, index)[EXTENT] if axis_of(plan, index)[SRC_STRIDE] else 1
    plan[EXCEEDS_CACHE] = read + nbytes > _MOSTLY_CACHED * cache_bytes
    width = min(row[EXTENT], _CHUNK_BYTES)
    rows = _CHUNK_BYTES // max(width, _ROW_COST_BYTES)
    inner_side = outer_side = rows

    densest = first
    for index in range(2, plan[RANK]):
        if 0 < abs(axis_of(plan, index)[SRC_STRIDE]) < abs(densest[SRC_STRIDE]):
            densest = axis_of(plan, index)
    if first[EXTENT] < _FEW_ROWS and first[EXTENT] < second[EXTENT] and width < _LINE_BYTES:
        _swap(first, second)
        inner_side = _SWAPPED_SIDE
    elif address_of(densest) != address_of(first) and width < _LINE_BYTES:
        _swap(second, densest)
        outer_side = min(_TRANSPOSED_SIDE, second[EXTENT])
        inner_side = max(_TRANSPOSED_SIDE, _SWAPPED_SIDE // outer_side)
    inner_side = min(inner_side, first[EXTENT])
    outer_side = min(outer_side, max(1, rows // inner_side), second[EXTENT])
    plan[SIDES], plan[SIDES + 1], plan[SIDES + 2] = width, inner_side, outer_side

    tiles = 1
    for index in range(plan[RANK]):
        tiles *= steps_along(plan, index)
    return tiles, max(1, rows // (inner_side * outer_side), tiles // _MAX_CHUNKS)


@jit.helper
def steps_along(plan: Any, index: int) -> int:
    extent = axis_of(plan, index)[EXTENT]
    return extent if index > 2 else (extent + plan[SIDES + index] - 1) // plan[SIDES + index]
