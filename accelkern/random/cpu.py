"""Fills NumPy arrays.

A task's words begin with the address of a `groups_task`, the array's address, the seed, a block,
and how many bytes past that block's start the array begins in the stream.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..runtime import cpython, dispatch, entries, host, jit, layout, structs, threads
from ..runtime.intrinsics import address_of, call_task, pointer, stack_buffer, stack_words
from ..runtime.vectors import VECTOR_BYTES
from . import axes
from .cpu_loops import GROUP_BYTES, groups_task
from .formulas import BLOCK_BYTES

# About 1.5 µs of work, which repays handing it to a thread.
_CHUNK_BYTES = 32 << 10
# Chunks grow with the job, since each one has ragged ends.
_MAX_CHUNKS = 256
# Below this, aligning the stores costs more than it saves.
_WORTH_ALIGNING = 16 * GROUP_BYTES
# Strided arrays are generated in tiles that stay in L1. A tile's row is a group, less the block
# that is lost where the row starts inside one.
_TILE_ROWS = 32
_ROW_BYTES, _ROW_PITCH = GROUP_BYTES - BLOCK_BYTES, GROUP_BYTES + BLOCK_BYTES
_TILE_BYTES = _TILE_ROWS * GROUP_BYTES
# Tiles of fewer elements cost more to set up than to copy.
_SMALL_TILE = 128
# With room for the groups that reach over its ends.
_tile_on_stack = stack_buffer(_TILE_ROWS * _ROW_PITCH + 2 * GROUP_BYTES)
# Beside a tile, the smallest stack has no room to spare. NumPy allows 64 axes.
_coordinates_on_stack, _given_on_stack = stack_buffer(8 * 64), stack_buffer(8 * 4)

_GROUPS, _OUT, _SEED, _BLOCK, _SKIP, _OPTION = range(6)
# The entry's state is a tuple: these settings, and a function that gives a strided array's job.
_DENSE_TASK, _GROUPS_TASK, _CACHE_BYTES = range(3)
# A job's words. Those of a plan from `_tiling` follow.
_TASK, _COUNT, _GRAIN, _TILING = range(4)


def compiled(distribution: str, dtype: np.dtype) -> dispatch.Compiled:
    settings = [_dense_task(), groups_task(distribution, dtype), host.cache_bytes()]
    return entries.compiled(_entry(), (np.array(settings, np.int64), _strided_job))


@functools.lru_cache(maxsize=1024)
def _strided_job(described: bytes) -> np.ndarray | None:
    """From the item size and each axis's extent and stride. None if the array overlaps itself."""
    itemsize, *pairs = np.frombuffer(described, np.int64).tolist()
    shape, strides = tuple(pairs[::2]), tuple(pairs[1::2])
    if layout.overlaps_itself(shape, strides, itemsize):
        return None
    plan, tiles = _tiling(axes.in_stream_order(shape, strides, itemsize), itemsize)
    grain = -(-tiles * _TILE_BYTES // (math.prod(shape) * itemsize))
    return np.array([_tiles_task(itemsize), tiles, grain, *plan], np.int64)


@jit.entry
def _entry() -> Callable:
    """Takes `out`, the seed, and either the offset or a block and the values of it to skip."""

    def body(state: int, arguments: Any, count: int) -> int:
        out, words = arguments[0], stack_words()
        dtype = cpython.as_array(out).dtype
        seed, is_seed = cpython.as_unsigned(arguments[1])
        position, is_position = cpython.as_unsigned(arguments[2])
        if not (is_seed and is_position):
            return entries.DECLINED
        items, itemsize = cpython.as_tuple(state).items, cpython.itemsize(dtype)
        settings, nbytes = cpython.words_of(items[0]), cpython.size_of(out) * itemsize
        data, flags = cpython.as_array(out).data, cpython.as_array(out).flags
        if flags & structs.WRITEABLE == 0:
            return entries.DECLINED
        words[_GROUPS], words[_OUT], words[_SEED] = settings[_GROUPS_TASK], data, seed
        if count == 3:
            block, skip = divmod(np.uint64(position), np.uint64(BLOCK_BYTES // itemsize))
            words[_BLOCK], words[_SKIP] = block, np.int64(skip) * itemsize
        else:
            words[_BLOCK], words[_SKIP] = position, cpython.low_64_bits(arguments[3]) * itemsize

        if flags & structs.C_CONTIGUOUS:
            words[_OPTION] = nbytes > settings[_CACHE_BYTES]
            grain = _CHUNK_BYTES * ((nbytes - 1) // (_CHUNK_BYTES * _MAX_CHUNKS) + 1)
            threads.run_chunks(settings[_DENSE_TASK], words, nbytes, grain)
        elif not _fill_strided(words, out, items[1]):
            return entries.DECLINED
        cpython.retain(out)
        return out

    return body


@jit.helper
def _fill_strided(words: Any, out: int, job_for: int) -> bool:
    array, described = cpython.as_array(out), stack_words()
    described[0] = cpython.itemsize(array.dtype)
    for axis in range(array.rank):
        described[1 + 2 * axis], described[2 + 2 * axis] = array.extents[axis], array.strides[axis]
    answer = cpython.ask(job_for, address_of(described), 8 * (1 + 2 * array.rank))
    has_job = answer != 0 and answer != cpython.none()
    if has_job:
        job = cpython.words_of(answer)
        words[_OPTION] = address_of(job) + 8 * _TILING
        threads.run_chunks(job[_TASK], words, job[_COUNT], job[_GRAIN])
    cpython.release(answer)
    return has_job


@jit.task
def _dense_task() -> Callable:
    """Counts bytes. Its option says whether to write past the cache."""

    def body(words: Any, start: int, stop: int, chunk: int) -> None:
        out = words[_OUT]
        # Whole groups start at a block of the stream, and at a cache line too if both can be had.
        aligns = stop - start >= _WORTH_ALIGNING and (out - words[_SKIP]) % BLOCK_BYTES == 0
        gap = -(out + start) % VECTOR_BYTES if aligns else -(words[_SKIP] + start) % BLOCK_BYTES
        head = min(start + gap, stop)
        tail = stop - (stop - head) % GROUP_BYTES
        _write_part(words, start, head)
        _generate(words, head, tail - head, out + head, aligns and words[_OPTION] != 0)
        _write_part(words, tail, stop)

    return body


@jit.helper
def _generate(words: Any, start: int, nbytes: int, to: int, bypass_cache: bool) -> None:
    """Put the array's bytes from `start` on at `to`, with the rest of their groups around them."""
    blocks, before = divmod(words[_SKIP] + start, BLOCK_BYTES)
    given = pointer(_given_on_stack(), np.int64)
    given[0], given[1], given[2] = to - before, words[_SEED], words[_BLOCK] + blocks
    given[3] = bypass_cache
    if nbytes:
        call_task(words[_GROUPS], given, 0, (before + nbytes + GROUP_BYTES - 1) // GROUP_BYTES, 0)


@jit.helper
def _write_part(words: Any, start: int, stop: int) -> None:
    """Less than a group."""
    scratch = address_of(stack_words()) + BLOCK_BYTES
    _generate(words, start, stop - start, scratch, False)
    source, out = pointer(scratch, np.uint32), pointer(words[_OUT] + start, np.uint32)
    for index in range((stop - start) // 4):
        out[index] = source[index]


_WIDTH, _HEIGHT, _ROW_AXIS, _RANK, _AXES = range(5)


def _tiling(table: list[axes.Axis], itemsize: int) -> tuple[list[int], int]:
    """A plan for `_tiles_task`, and the number of tiles.

    A tile's rows lie along the axis that is densest in memory, and its columns follow the stream
    through the axes inside that one. It is generated row by row, and stored column by column.
    """
    index = table.index(min(table, key=axes.distance))
    while index + 1 < len(table) and table[index + 1].step < _SMALL_TILE:
        index += 1
    rows, _, columns = table[index]
    width = columns if columns * itemsize <= 2 * _ROW_BYTES else _ROW_BYTES // itemsize
    height = _TILE_ROWS if width < columns else _TILE_BYTES // (width * itemsize)
    sheets = table[-1].extent * table[-1].step // (rows * columns)
    plan = [width, height, index, len(table), *np.ravel(table)]
    return plan, sheets * -(-rows // height) * -(-columns // width)


@jit.task
def _tiles_task(itemsize: int) -> Callable:
    """Its option is a plan from `_tiling`."""
    element = np.dtype(f"u{itemsize}").type

    def body(words: Any, start: int, stop: int, chunk: int) -> None:
        plan, tile = pointer(words[_OPTION], np.int64), _tile_on_stack() + VECTOR_BYTES
        width, height, axis = plan[_WIDTH], plan[_HEIGHT], _AXES + 3 * plan[_ROW_AXIS]
        all_rows, stride, all_columns = plan[axis], plan[axis + 1], plan[axis + 2]
        coordinates = pointer(_coordinates_on_stack(), np.int64)
        for number in range(start, stop):
            rest, top = divmod(number, (all_rows + height - 1) // height)
            sheet, left = divmod(rest, (all_columns + width - 1) // width)
            rows = min(height, all_rows - top * height)
            first = (sheet * all_rows + top * height) * all_columns + left * width
            columns = min(width, all_columns - left * width)
            if width == all_columns:
                pitch = width * itemsize
                _generate(words, first * itemsize, rows * pitch, tile, False)
            else:
                pitch = _ROW_PITCH
                for row in range(rows):
                    position = (first + row * all_columns) * itemsize
                    _generate(words, position, _ROW_BYTES, tile + row * pitch, False)
            to = words[_OUT] + _seek(plan, coordinates, first)
            for source in range(tile, tile + columns * itemsize, itemsize):
                for row in range(rows):
                    value = pointer(source + row * pitch, element)[0]
                    pointer(to + row * stride, element)[0] = value
                to += _advance(plan, coordinates)

    return body


@jit.helper
def _seek(plan: Any, coordinates: Any, index: int) -> int:
    """Set the coordinates of the element with this index in C order, and return its offset."""
    offset = 0
    for axis in range(plan[_RANK]):
        index, coordinates[axis] = divmod(index, plan[_AXES + 3 * axis])
        offset += coordinates[axis] * plan[_AXES + 3 * axis + 1]
    return offset


@jit.helper
def _advance(plan: Any, coordinates: Any) -> int:
    """Move on to the next element in C order, and return the bytes moved."""
    moved = 0
    for axis in range(plan[_RANK]):
        extent, stride = plan[_AXES + 3 * axis], plan[_AXES + 3 * axis + 1]
        coordinates[axis] += 1
        if coordinates[axis] < extent:
            return moved + stride
        coordinates[axis] = 0
        moved -= (extent - 1) * stride
    return moved
