"""The CPU's inner loops: each reads or adds one block of updates.

Staging a block as int64 bins and as terms of the totals' dtype lets vector code check it, and
keeps the loops apart, so that each is compiled for one dtype instead of for every combination.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from ..runtime import jit
from ..runtime.intrinsics import Definition, pointer
from .cpu_memory import BLOCK, LANES, accessors, converter, held_dtype, prefetch, stored_dtype

# The words of these tasks. The inputs, and where the next block of each lies:
INDICES, INDEX_STRIDE, VALUES, VALUE_STRIDE, NEXT_INDICES, NEXT_VALUES = range(6)
# The addresses of the staged block (no BINS, no staging), and its extreme indices:
BINS, TERMS, LEAST, LARGEST = range(6, 10)
# Where it is added: the address, the bytes between bins, and those between COPIES copies or 0:
TOTALS, STRIDE, PITCH = range(10, 13)
# For narrow floats: the address of the open sums, their room, and how many there are:
OPEN, OPEN_ROOM, OPENED = range(13, 16)

# An addition to memory waits about 10 cycles for the last one to the same place.
COPIES = 4
# An open sum is a bin's offset and a float32. Its number must fit in a narrow float's bits.
OPEN_BYTES, MOST_OPEN = 12, 1 << 16
# Updates between asking for a bin's cache line and needing it.
_AHEAD = 48
_LARGEST_INT64 = 2**63 - 1


@jit.task
def read_indices(dtype: np.dtype) -> Callable:
    load, size, kind = accessors(dtype)[0], dtype.itemsize, stored_dtype(dtype).type
    ceiling = kind(min(np.iinfo(kind).max, _LARGEST_INT64))

    def body(words: Any, start: int, stop: int, _: int) -> None:
        stride, bins = words[INDEX_STRIDE], pointer(words[BINS], np.int64)
        first, count = words[INDICES] + start * stride, stop - start
        least = largest = load(first, 0)
        if stride == size and words[BINS] == 0:
            for at in range(count):
                index = load(first, at * size)
                least, largest = min(least, index), max(largest, index)
        elif stride == size:
            for at in range(count):
                bins[at] = index = load(first, at * size)
                least, largest = min(least, index), max(largest, index)
        elif words[BINS]:  # in two loops, so that the second is vectorised
            for at in range(count):
                bins[at] = load(first, at * stride)
            for at in range(count):
                least, largest = min(least, kind(bins[at])), max(largest, kind(bins[at]))
        else:
            for at in range(count if stride else 1):
                index = load(first, at * stride)
                least, largest = min(least, index), max(largest, index)
        words[LEAST], words[LARGEST] = min(least, ceiling), min(largest, ceiling)

    return body


@jit.task
def read_values(dtype: np.dtype, total: np.dtype) -> Callable:
    load, size, kind = accessors(dtype)[0], dtype.itemsize, total.type
    total_size = total.itemsize
    widen, is_narrow = converter(dtype, total), held_dtype(dtype) != dtype

    def body(words: Any, start: int, stop: int, _: int) -> None:
        stride, terms = words[VALUE_STRIDE], pointer(words[TERMS], kind)
        first = words[VALUES] + start * stride
        if stride == size:
            whole = (stop - start) // LANES * LANES if is_narrow else 0
            for at in range(0, whole, LANES):
                widen(first + at * size, words[TERMS] + at * total_size)
            for at in range(whole, stop - start):
                terms[at] = load(first, at * size)
        elif stride == 0:
            value = load(first, 0)
            for at in range(stop - start):
                terms[at] = value
        else:
            for at in range(stop - start):
                terms[at] = load(first, at * stride)

    return body


@intrinsic
def _add_in_any_order(typing: Any, a: Any, b: Any) -> Definition:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if isinstance(a, types.Float):
            return builder.fadd(*values, flags=("reassoc",))
        return builder.add(*values)

    return a(a, a), emit


@jit.helper
def _staged(words: Any, count: int, kind: Any) -> tuple[Any, Any, int]:
    """The block's bins, terms and length. Updates that all have one bin become a single one."""
    bins, terms = pointer(words[BINS], np.int64), pointer(words[TERMS], kind)
    if count < 2 or words[LEAST] != words[LARGEST]:
        return bins, terms, count
    total = terms[0]
    for at in range(1, count):
        total = _add_in_any_order(total, terms[at])
    spare = pointer(words[BINS] + 8, kind)
    spare[0] = total
    return bins, spare, 1


@jit.task
def add_near(total: np.dtype) -> Callable:
    """For dense totals that fit in the caches."""
    (load, store), size, kind = accessors(total), total.itemsize, total.type
    part = BLOCK // COPIES

    def body(words: Any, _start: int, length: int, _: int) -> None:
        bins, terms, count = _staged(words, length, kind)
        totals, pitch = words[TOTALS], words[PITCH]
        if count < BLOCK:
            for at in range(count):
                place = bins[at] * size
                store(totals, place, load(totals, place) + terms[at])
        else:
            next_indices, index_step = words[NEXT_INDICES], 2 * COPIES * words[INDEX_STRIDE]
            next_values, value_step = words[NEXT_VALUES], 2 * COPIES * words[VALUE_STRIDE]
            # Distant updates take turns, since neighbours often wait for the same bin.
            for step in range(part // 2):
                prefetch(next_indices + step * index_step)
                prefetch(next_values + step * value_step)
                for turn in range(2 * COPIES):
                    copy = totals + turn % COPIES * pitch
                    at = turn % COPIES * part + 2 * step + turn // COPIES
                    place = bins[at] * size
                    store(copy, place, load(copy, place) + terms[at])

    return body


@jit.task
def add_far(total: np.dtype) -> Callable:
    """For totals with any stride, and anywhere in memory."""
    (load, store), kind = accessors(total), total.type

    def body(words: Any, _start: int, length: int, _: int) -> None:
        bins, terms, count = _staged(words, length, kind)
        totals, stride = words[TOTALS], words[STRIDE]
        ahead = min(_AHEAD, count)
        for at in range(ahead):
            prefetch(totals + bins[at] * stride)
        steps = (count - ahead) // 8
        next_indices, index_step = words[NEXT_INDICES], 8 * words[INDEX_STRIDE]
        next_values, value_step = words[NEXT_VALUES], 8 * words[VALUE_STRIDE]
        for step in range(steps):
            prefetch(next_indices + step * index_step)
            prefetch(next_values + step * value_step)
            for turn in range(8):
                at = 8 * step + turn
                prefetch(totals + bins[at + _AHEAD] * stride)
                place = bins[at] * stride
                store(totals, place, load(totals, place) + terms[at])
        for at in range(8 * steps, count):
            place = bins[at] * stride
            store(totals, place, load(totals, place) + terms[at])

    return body


@jit.task
def add_narrow(dtype: np.dtype) -> Callable:
    """Sums 16-bit floats in float32, in place, without a float32 for every bin.

    While a bin's sum is open, the bin holds that sum's number instead of its value. Any value
    could pass for a number, so it counts only if the sum names the bin in return.
    A block of no updates closes the sums.
    """
    load, store = accessors(dtype)
    load_number, store_number = accessors(np.dtype(np.uint16))

    def body(words: Any, _start: int, length: int, _: int) -> None:
        bins, terms, count = _staged(words, length, np.float32)
        totals, stride, opened = words[TOTALS], words[STRIDE], words[OPENED]
        places = pointer(words[OPEN], np.int64)
        sums = pointer(words[OPEN] + 8 * words[OPEN_ROOM], np.float32)
        if count == 0 or opened + count > words[OPEN_ROOM]:
            for number in range(opened):
                store(totals, places[number], sums[number])
            opened = 0
        for at in range(min(_AHEAD, count)):
            prefetch(totals + bins[at] * stride)
        for at in range(count):
            prefetch(totals + bins[min(at + _AHEAD, count - 1)] * stride)
            place = bins[at] * stride
            number = load_number(totals, place)
            if places[min(number, opened)] == place and number < opened:
                sums[number] += terms[at]
            else:
                places[opened], sums[opened] = place, load(totals, place) + terms[at]
                store_number(totals, place, opened)
                opened += 1
        words[OPENED] = opened

    return body
