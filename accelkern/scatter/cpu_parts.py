"""The tasks that the threads share out: a survey of the indices, the sums, and their merging."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..runtime import jit
from ..runtime.intrinsics import call_task, pointer, stack_words
from . import cpu_blocks as blocks
from .cpu_memory import (
    BLOCK,
    LANES,
    accessors,
    held_dtype,
    keep_in_range,
    prefetch,
    stack_block,
)

# The words of `accumulate`. The tasks of cpu_blocks, and whether dense values need staging:
READ_INDICES, READ_VALUES, STAGES_VALUES, ADD = range(4)
INDICES, INDEX_STRIDE, VALUES, VALUE_STRIDE, COUNT = range(4, 9)
TOTALS, STRIDE, BINS = range(9, 12)
# Part p adds stretch p // SLICES of the updates to slice p % SLICES of the bins.
STRETCHES, SLICES = range(12, 14)
# In scratch memory each stretch has COPIES rows of PITCH bytes; in `out`, both are 0.
COPIES, PITCH = range(14, 16)
# The address of each part's room for open sums, and how many fit in one.
OPEN, OPEN_ROOM = range(16, 18)
# Set to 1 on meeting an index that is out of range.
REFUSED = 18


@jit.helper
def extremes(
    read_indices: int, indices: int, stride: int, start: int, stop: int
) -> tuple[int, int]:
    block = stack_words()
    block[blocks.INDICES], block[blocks.INDEX_STRIDE], block[blocks.BINS] = indices, stride, 0
    call_task(read_indices, block, start, stop, 0)
    return block[blocks.LEAST], block[blocks.LARGEST]


@jit.task
def survey() -> Callable:
    """Words: the task that reads indices, their address and stride, two int64 for each chunk."""

    def body(words: Any, start: int, stop: int, chunk: int) -> None:
        found = pointer(words[3], np.int64)
        found[2 * chunk], found[2 * chunk + 1] = extremes(words[0], words[1], words[2], start, stop)

    return body


@jit.task
def accumulate(word: np.dtype, zero: int) -> Callable:
    """`word` is an unsigned type as wide as the totals, and `zero` the bits that they start as."""
    size, kind = word.itemsize, word.type
    start_bits = kind(zero)

    def body(words: Any, part: int, _stop: int, _chunk: int) -> None:
        stretch, slice_ = divmod(part, words[SLICES])
        bins, count = words[BINS], words[COUNT]
        low, high = _share(bins, slice_, words[SLICES]), _share(bins, slice_ + 1, words[SLICES])
        first = _share(count, stretch, words[STRETCHES])
        last = _share(count, stretch + 1, words[STRETCHES])

        block, staged_terms = stack_words(), stack_block()
        _describe(block, words, stretch, part)
        block[blocks.BINS] = stack_block()
        for copy in range(words[COPIES]):
            row = pointer(block[blocks.TOTALS] + copy * words[PITCH], kind)
            for at in range(low, high):
                row[at] = start_bits

        value_stride = words[VALUE_STRIDE]
        for start in range(first, last, BLOCK):
            length = min(BLOCK, last - start)
            call_task(words[READ_INDICES], block, start, start + length, 0)
            if not _wrap(block, length, bins):
                words[REFUSED] = 1
                break
            if block[blocks.LARGEST] < low or block[blocks.LEAST] >= high:
                continue

            block[blocks.TERMS] = staged_terms
            if value_stride == size and not words[STAGES_VALUES]:
                block[blocks.TERMS] = words[VALUES] + start * size
            elif value_stride != 0 or start == first or words[SLICES] > 1:
                call_task(words[READ_VALUES], block, start, start + length, 0)
            block[blocks.NEXT_INDICES] = words[INDICES] + (start + 2 * BLOCK) * words[INDEX_STRIDE]
            block[blocks.NEXT_VALUES] = words[VALUES] + (start + 2 * BLOCK) * value_stride

            if block[blocks.LEAST] < low or block[blocks.LARGEST] >= high:
                terms = pointer(block[blocks.TERMS], kind)
                length = _keep(block, terms, pointer(staged_terms, kind), length, low, high)
                block[blocks.TERMS] = staged_terms
            if length:
                call_task(words[ADD], block, 0, length, 0)
        if block[blocks.OPENED]:
            call_task(words[ADD], block, 0, 0, 0)

    return body


@jit.helper
def _share(whole: int, part: int, parts: int) -> int:
    """Where a part starts. A multiple of 64, so that parts of bins share few cache lines."""
    return min(whole, (whole // parts // 64 + 1) * 64 * part)


@jit.helper
def _describe(block: Any, words: Any, stretch: int, part: int) -> None:
    block[blocks.INDICES], block[blocks.INDEX_STRIDE] = words[INDICES], words[INDEX_STRIDE]
    block[blocks.VALUES], block[blocks.VALUE_STRIDE] = words[VALUES], words[VALUE_STRIDE]
    block[blocks.TOTALS] = words[TOTALS] + stretch * words[COPIES] * words[PITCH]
    block[blocks.STRIDE] = words[STRIDE]
    block[blocks.PITCH] = words[PITCH] if words[COPIES] > 1 else 0
    block[blocks.OPEN] = words[OPEN] + part * words[OPEN_ROOM] * blocks.OPEN_BYTES
    block[blocks.OPEN_ROOM], block[blocks.OPENED] = words[OPEN_ROOM], 0


@jit.helper
def _wrap(block: Any, length: int, bins: int) -> bool:
    """Turn the staged indices into bins; False if one is out of range."""
    least, largest = block[blocks.LEAST], block[blocks.LARGEST]
    if least < -bins or largest >= bins:
        return False
    if least < 0:
        staged = pointer(block[blocks.BINS], np.int64)
        for at in range(length):
            staged[at] += bins if staged[at] < 0 else 0
        block[blocks.LEAST] = least + bins if largest < 0 else 0
        block[blocks.LARGEST] = largest + bins if largest < 0 else bins - 1
    return True


@jit.helper
def _keep(block: Any, terms: Any, kept_terms: Any, length: int, low: int, high: int) -> int:
    """Move the updates of one slice to the front, with no branch to mispredict; count them."""
    bins = pointer(block[blocks.BINS], np.int64)
    next_indices, index_stride = block[blocks.NEXT_INDICES], block[blocks.INDEX_STRIDE]
    next_values, value_stride = block[blocks.NEXT_VALUES], block[blocks.VALUE_STRIDE]
    kept, whole = 0, length - length % LANES
    for at in range(0, whole, LANES):
        prefetch(next_indices + at * index_stride)
        prefetch(next_values + at * value_stride)
        kept += keep_in_range(bins, terms, kept_terms, at, kept, low, high)
    for at in range(whole, length):
        bins[kept] = bin_ = bins[at]
        kept_terms[kept] = terms[at]
        kept += (low <= bin_) & (bin_ < high)
    return kept


@jit.task
def merge(dtype: np.dtype) -> Callable:
    """Words: `out` and its stride, and the scratch memory, its pitch and its number of rows."""
    (load, store), size, total = accessors(dtype), dtype.itemsize, held_dtype(dtype).type
    wide = total if dtype.kind in "iu" else np.float64

    def body(words: Any, start: int, stop: int, _: int) -> None:
        stride, sums = words[1], pointer(stack_block(), wide)
        for first in range(start, stop, BLOCK):
            length, out = min(BLOCK, stop - first), words[0] + first * stride
            if stride == size:
                for at in range(length):
                    sums[at] = load(out, at * size)
            else:
                for at in range(length):
                    sums[at] = load(out, at * stride)
            for row in range(words[4]):
                totals = pointer(words[2] + row * words[3], total)
                for at in range(length):
                    sums[at] += totals[first + at]
            if stride == size:
                for at in range(length):
                    store(out, at * size, sums[at])
            else:
                for at in range(length):
                    store(out, at * stride, sums[at])

    return body
