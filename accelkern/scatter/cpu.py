"""Scatter over NumPy arrays. No two threads ever add to the same place, so it needs no atomics."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import types

from ..runtime import cpython, jit, threads
from ..runtime.intrinsics import address_of, call_task, pointer, stack_words
from . import cpu_blocks as blocks
from . import cpu_parts as parts
from .cpu_memory import BLOCK, held_dtype
from .kinds import MOST_BINS, Kind

# Up to this many updates, one thread is done before several would have started and merged.
_SMALL = 1 << 15
# Each of these is several microseconds of work, against one to hand it to a thread.
_UPDATES_OF_A_PART = 1 << 14
_SURVEY_BYTES = 256 << 10
_MERGE_BYTES = 256 << 10
_MOST_CHUNKS = 128
# Each slice of the bins reads all the updates, which with more slices takes longer than adding.
_MOST_SLICES = 8
# A row of scratch memory is cleared and merged, which pays from this many updates a bin.
_UPDATES_OF_A_BIN = 2
# Scratch memory may be this large, or that much a thread. From 32 MiB on, malloc maps fresh pages
# for each call, which took as long as the sums.
_SCRATCH_BYTES = 24 << 20
_SCRATCH_BYTES_OF_A_THREAD = 2 << 20
# All the copies of a row must leave room in L1 for the updates.
_COPIED_BYTES = 4 << 10
# Rows start on lines of their own, at distances that map to different cache sets.
_LINE = 128

# A plan's words follow those of parts.accumulate that depend on the dtypes alone.
_ACCUMULATE, _NDARRAY, _OUT_SIZE, _INDEX_SIZE, _VALUE_SIZE, _OPENS = range(
    parts.ADD + 1, parts.ADD + 7
)
_DONE, _REFUSED, _LARGE, _DECLINED = -1, -2, -3, -4


class Route(NamedTuple):
    stretches: int
    slices: int
    copies: int  # of the bins in scratch memory, for each stretch; 0 to add to `out` itself
    pitch: int


@functools.lru_cache(maxsize=1024)
def choose_route(total_bytes: int, bins: int, count: int, thread_count: int) -> Route:
    workers = max(1, min(thread_count, count // _UPDATES_OF_A_PART))
    pitch = (bins * total_bytes // _LINE + 1 | 1) * _LINE
    room = max(_SCRATCH_BYTES, workers * _SCRATCH_BYTES_OF_A_THREAD)
    rows = min(count // (_UPDATES_OF_A_BIN * bins), room // max(bins * total_bytes, _LINE))
    if rows < min(workers, 2):
        return Route(1, min(workers, _MOST_SLICES), 0, 0)
    if rows < workers:
        return Route(rows, min(workers // rows, _MOST_SLICES), 1, pitch)
    copies = blocks.COPIES if pitch <= _COPIED_BYTES and rows >= workers * blocks.COPIES else 1
    # More stretches balance the load and shorten the float32 sums, while their rows cost little.
    cheap = min(rows // (32 * copies), count // (8 * _UPDATES_OF_A_PART), _MOST_CHUNKS)
    return Route(max(cheap // workers, 1) * workers, 1, copies, pitch)


def _bits(dtype: np.dtype) -> np.dtype:
    """Signed and unsigned integers add alike, and so share their compiled loops."""
    return np.dtype(f"u{dtype.itemsize}") if dtype.kind in "iu" else np.dtype(dtype.type)


class Compiled:
    def __init__(self, kind: Kind) -> None:
        self._kind, self._out = kind, _bits(kind.out)
        self._total = total = held_dtype(self._out)
        self._is_narrow = total != self._out
        value = self._out if kind.values is None or kind.values == kind.out else kind.values
        self._readers = (
            blocks.read_indices(kind.indices),
            blocks.read_values(value, total),
            value != total,
        )
        word = np.dtype(f"u{total.itemsize}")
        # Adding -0.0 changes no float, not even -0.0.
        self._accumulate = parts.accumulate(word, int(np.array(-0.0).astype(total).view(word)))
        self._add_in_place = (
            blocks.add_narrow(self._out) if self._is_narrow else blocks.add_far(total)
        )
        sizes = (
            kind.out.itemsize,
            kind.indices.itemsize,
            0 if kind.values is None else value.itemsize,
        )
        self._plan = np.array(
            [
                *self._readers,
                self._add_in_place,
                self._accumulate,
                id(np.ndarray),
                *sizes,
                self._is_narrow,
            ],
            np.int64,
        )
        self._plan_address = self._plan.ctypes.data
        self._small, self._one = _add_entry(), kind.out.type(1)

    def add_plain(self, out: Any, indices: Any, values: Any) -> bool | None:
        """Whether all indices were in range, or None if the arguments need a closer look."""
        status = self._small(self._plan_address, out, indices, values)
        if status == _DONE:
            return True
        if status == _LARGE:
            flat = values if self._kind.values is None else values.reshape(-1)
            return self.add(out, indices.reshape(-1), flat)
        return False if status == _REFUSED else None

    def add(self, out: Any, indices: Any, values: Any, checked: bool = False) -> bool:
        bins, count, total = out.size, indices.size, self._total
        route = choose_route(total.itemsize, bins, count, threads.thread_count())
        open_room, open_sums = 0, None
        if route.copies:
            rows = route.stretches * route.copies
            scratch = np.empty(rows * route.pitch, np.uint8)
            totals = scratch, total.itemsize
            add = blocks.add_near(total)
        else:
            if not checked:
                least, largest = self._extremes(indices)
                if least < -bins or largest >= bins:
                    return False
            totals, add = (out, out.strides[0]), self._add_in_place
            if self._is_narrow:
                open_room = _open_room.py_func(count)
                open_sums = np.empty(route.slices * open_room * blocks.OPEN_BYTES, np.uint8)

        refused = np.zeros(1, np.int64)
        value_stride = 0 if self._kind.values is None else values.strides[0]
        updates = indices, indices.strides[0], values, value_stride, count
        arguments = *self._readers, add, *updates, *totals, bins, *route, open_sums, open_room
        threads.run(self._accumulate, route.stretches * route.slices, 1, *arguments, refused)
        if route.copies and not refused[0]:
            grain = max(_MERGE_BYTES // (rows * total.itemsize), BLOCK)
            merged = out, out.strides[0], scratch, route.pitch, rows
            threads.run(parts.merge(self._out), bins, grain, *merged)
        return not refused[0]

    @functools.cached_property
    def count_plain(self) -> Callable:
        """A closure, since attribute look-ups would be a fifth of a small call's time."""
        plan, bins_needed, add, zeros = self._plan_address, _bins_entry(), self._small, np.zeros
        dtype, one = self._kind.out, self._one

        def count_plain(indices: Any, weights: Any, minlength: Any) -> Any:
            if type(minlength) is not int or minlength < 0:
                return None
            values = one if weights is None else weights
            bins = bins_needed(plan, indices, values)
            if bins < 0:
                return self.count(indices, weights, minlength) if bins == _LARGE else None
            out = zeros(bins if bins > minlength else minlength, dtype)
            add(plan, out, indices, values)
            return out

        return count_plain

    def count(self, indices: Any, weights: Any, minlength: int) -> Any:
        """The bins, or None if an index cannot have one."""
        least, largest = self._extremes(indices) if indices.size else (0, -1)
        if least < 0 or largest >= MOST_BINS - 1:
            return None
        out = np.zeros(max(largest + 1, minlength), self._kind.out)
        if indices.size:
            self.add(out[: largest + 1], indices, self._one if weights is None else weights, True)
        return out

    def _extremes(self, indices: Any) -> tuple[int, int]:
        count = indices.size
        grain = max(_SURVEY_BYTES // indices.itemsize, -(-count // _MOST_CHUNKS))
        found = np.empty(2 * -(-count // grain), np.int64)
        threads.run(
            parts.survey(), count, grain, self._readers[0], indices, *indices.strides, found
        )
        values = found.tolist()
        return min(values), max(values)


@jit.helper
def _open_room(count: int) -> int:
    return min(count + count % 2, blocks.MOST_OPEN)  # even, to keep each part's room aligned


@jit.entry
def _add_entry() -> tuple[Callable, Any]:
    """Does a small call whose arrays are plain and apart; returns a status."""

    def body(plan_address: int, out: Any, indices: Any, values: Any) -> int:
        plan, words = pointer(plan_address, np.int64), stack_words()
        if cpython.type_of(address_of(out)) != plan[_NDARRAY]:
            return _DECLINED
        totals, rank, extents, _, flags = cpython.array_fields(address_of(out))
        if rank != 1 or flags & cpython.WRITEABLE == 0:
            return _DECLINED
        bins, stride = extents[0], cpython.array_strides(address_of(out))[0]
        count = _gather(plan, words, address_of(indices), address_of(values))
        if count == 0 or bins == 0 or abs(stride) < plan[_OUT_SIZE]:
            return _DECLINED
        low, high = _span(totals, stride, bins, plan[_OUT_SIZE])
        for data, size in (parts.INDICES, _INDEX_SIZE), (parts.VALUES, _VALUE_SIZE):
            its_low, its_high = _span(words[data], words[data + 1], count, plan[size])
            if low < its_high and its_low < high:
                return _DECLINED
        if count > _SMALL:
            return _LARGE
        least, largest = _extremes_of(words)
        if least < -bins or largest >= bins:
            return _REFUSED

        words[parts.TOTALS], words[parts.STRIDE], words[parts.BINS] = totals, stride, bins
        words[parts.STRETCHES] = words[parts.SLICES] = 1
        words[parts.COPIES] = words[parts.PITCH] = words[parts.OPEN] = 0
        words[parts.OPEN_ROOM] = room = _open_room(count)
        if plan[_OPENS]:
            words[parts.OPEN] = cpython.allocate(room * blocks.OPEN_BYTES)
            if words[parts.OPEN] == 0:
                return _DECLINED
        refused = stack_words()
        refused[0], words[parts.REFUSED] = 0, address_of(refused)
        call_task(plan[_ACCUMULATE], words, 0, 1, 0)
        cpython.free(words[parts.OPEN])
        return _REFUSED if refused[0] else _DONE

    return body, types.int64(types.int64, cpython.OBJECT, cpython.OBJECT, cpython.OBJECT)


@jit.entry
def _bins_entry() -> tuple[Callable, Any]:
    """The number of bins that a small, plain bincount needs; for any other, a status."""

    def body(plan_address: int, indices: Any, weights: Any) -> int:
        plan, words = pointer(plan_address, np.int64), stack_words()
        count = _gather(plan, words, address_of(indices), address_of(weights))
        if count == 0 or cpython.array_fields(address_of(indices))[1] != 1:
            return _DECLINED
        if count > _SMALL:
            return _LARGE
        least, largest = _extremes_of(words)
        return _DECLINED if least < 0 or largest >= MOST_BINS - 1 else largest + 1

    return body, types.int64(types.int64, cpython.OBJECT, cpython.OBJECT)


@jit.helper
def _gather(plan: Any, words: Any, indices: int, values: int) -> int:
    """Describe contiguous or 1-D updates in `words`; returns their number, or 0 to decline."""
    for word in range(parts.ADD + 1):
        words[word] = plan[word]
    if not _gather_run(plan, words, parts.INDICES, indices, plan[_INDEX_SIZE]):
        return 0
    _, rank, extents, _, _ = cpython.array_fields(indices)
    if plan[_VALUE_SIZE] == 0:
        words[parts.VALUES], words[parts.VALUE_STRIDE] = values + cpython.HEADER, 0
    elif _gather_run(plan, words, parts.VALUES, values, plan[_VALUE_SIZE]):
        _, its_rank, its_extents, _, _ = cpython.array_fields(values)
        if its_rank != rank:
            return 0
        for axis in range(rank):
            if its_extents[axis] != extents[axis]:
                return 0
    else:
        return 0
    words[parts.COUNT] = 1
    for axis in range(rank):
        words[parts.COUNT] *= extents[axis]
    return words[parts.COUNT]


@jit.helper
def _gather_run(plan: Any, words: Any, word: int, array: int, itemsize: int) -> bool:
    """Write an array's address and stride from `word` on, if one stride walks through it."""
    if cpython.type_of(array) != plan[_NDARRAY]:
        return False
    words[word], rank, _, _, flags = cpython.array_fields(array)
    words[word + 1] = cpython.array_strides(array)[0] if rank == 1 else itemsize
    return rank == 1 or flags & cpython.C_CONTIGUOUS != 0


@jit.helper
def _span(first: int, stride: int, count: int, itemsize: int) -> tuple[int, int]:
    last = first + (count - 1) * stride
    return min(first, last), max(first, last) + itemsize


@jit.helper
def _extremes_of(words: Any) -> tuple[int, int]:
    reader, indices = words[parts.READ_INDICES], words[parts.INDICES]
    return parts.extremes(reader, indices, words[parts.INDEX_STRIDE], 0, words[parts.COUNT])
