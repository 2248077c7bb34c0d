"""The tasks that the threads share out: a survey of the indices, the sums, and their merging."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..runtime import cpython, jit
from ..runtime.intrinsics import address_of, call_task, pointer, stack_words
from . import cpu_blocks as blocks
from .cpu_memory import (
    BLOCK,
    LANES,
    accessors,
    converter,
    held_dtype,
    keep_in_range,
    prefetch,
    stack_block,
)

# The words of `accumulate`. The tasks of cpu_blocks, and whether dense values need staging:
READ_INDICES, READ_VALUES, STAGES_VALUES, ADD = range(4)
INDICES, INDEX_STRIDE, VALUES, VALUE_STRIDE, COUNT = range(4, 9)
TOTALS, STRIDE, BINS = range(9, 12)
# Part p adds stretch p // SLICES of the updates to slice p % SLICES of the bins from LOW to HIGH.
STRETCHES, SLICES, LOW, HIGH = range(12, 16)
# In scratch memory each stretch has COPIES rows of PITCH bytes; in `out`, both are 0.
COPIES, PITCH = range(16, 18)
# The address of each part's room for open sums, and how many fit in one.
OPEN, OPEN_ROOM = range(18, 20)
# The same for lists of the updates outside LOW and HIGH; see `spill_list`. No room, no lists.
SPILLS, SPILL_ROOM = range(20, 22)
SPILL_BYTES = 16  # of one update
STATUS = 22
DONE, OUT_OF_RANGE, SPILLED_TOO_MUCH = range(3)
# The updates in a chunk of the survey, or 0 if there was none; and each chunk's extreme indices.
SURVEY_GRAIN, FOUND = range(23, 25)
MOST_SURVEY_CHUNKS = 100

# Four updates for each page meet 98% of the pages.
_BINS_OF_A_TOUCH = 128


@jit.helper
def _extremes(words: Any, start: int, stop: int) -> tuple[int, int]:
    block = stack_words()
    block[blocks.INDICES], block[blocks.INDEX_STRIDE] = words[INDICES], words[INDEX_STRIDE]
    block[blocks.BINS] = 0
    call_task(words[READ_INDICES], block, start, stop, 0)
    return block[blocks.LEAST], block[blocks.LARGEST]


@jit.helper
def sample(words: Any, count: int, start: int, stop: int, to: int) -> None:
    """Of `count` indices from all over the updates, write those from `start` to `stop` as int64."""
    block, step = stack_words(), words[COUNT] // count
    block[blocks.INDEX_STRIDE] = words[INDEX_STRIDE] * step
    block[blocks.INDICES], block[blocks.BINS] = words[INDICES], to
    call_task(words[READ_INDICES], block, start, stop, 0)


@jit.task
def survey() -> Callable:
    def body(words: Any, start: int, stop: int, chunk: int) -> None:
        words[FOUND + 2 * chunk], words[FOUND + 2 * chunk + 1] = _extremes(words, start, stop)

    return body


@jit.task
def clear() -> Callable:
    """Writes 0 to the 8-byte bins from `start` to `stop`."""

    def body(words: Any, start: int, stop: int, _: int) -> None:
        cpython.set_bytes(words[TOTALS] + 8 * start, 0, 8 * (stop - start))

    return body


@jit.task
def touch() -> Callable:
    """Writes 0 to some of the 8-byte bins that the updates will meet, from `start` to `stop`.

    A fresh page that is read before it is written is mapped twice, which interrupts every core.
    """

    def body(words: Any, start: int, stop: int, _: int) -> None:
        count = min(words[COUNT], words[BINS] // _BINS_OF_A_TOUCH)
        count = words[COUNT] // (words[COUNT] // count)  # so that its steps reach the end
        bins = pointer(stack_block(), np.int64)
        for first in range(0, count, BLOCK):
            length = min(BLOCK, count - first)
            sample(words, count, first, first + length, address_of(bins))
            for at in range(length):
                if start <= bins[at] < stop:
                    pointer(words[TOTALS], np.int64)[bins[at]] = 0

    return body


@jit.helper
def spill_list(words: Any, part: int) -> tuple[Any, int, int]:
    """A list's length, and the addresses of its int64 bins and of its terms."""
    start = words[SPILLS] + part * spill_bytes(words[SPILL_ROOM])
    return pointer(start, np.int64), start + 8, start + 8 + 8 * words[SPILL_ROOM]


@jit.helper
def spill_bytes(room: int) -> int:
    return 8 + SPILL_BYTES * room if room else 0


@jit.task
def accumulate(word: np.dtype, zero: int) -> Callable:
    """`word` is an unsigned type as wide as the totals, and `zero` the bits that they start as."""
    size, kind = word.itemsize, word.type
    start_bits = kind(zero)

    def body(words: Any, part: int, _stop: int, _chunk: int) -> None:
        stretch, slice_ = divmod(part, words[SLICES])
        bins, count = words[BINS], words[COUNT]
        base, span = words[LOW], words[HIGH] - words[LOW]
        low = base + _share(span, slice_, words[SLICES])
        high = base + _share(span, slice_ + 1, words[SLICES])
        first = _share(count, stretch, words[STRETCHES])
        last = _share(count, stretch + 1, words[STRETCHES])

        block, staged_terms = stack_words(), stack_block()
        _describe(block, words, stretch, part)
        block[blocks.BINS] = stack_block()
        for copy in range(words[COPIES]):
            row = pointer(block[blocks.TOTALS] + copy * words[PITCH], kind)
            for at in range(low, high + (words[SPILL_ROOM] > 0)):
                row[at] = start_bits

        value_stride, spilled = words[VALUE_STRIDE], 0
        for start in range(first, last, BLOCK):
            if words[SLICES] > 1 and _is_known_to_miss(words, start, low, high):
                continue
            length = min(BLOCK, last - start)
            call_task(words[READ_INDICES], block, start, start + length, 0)
            if not _wrap(block, length, bins):
                words[STATUS] = OUT_OF_RANGE
                break
            if words[SLICES] > 1 and (block[blocks.LARGEST] < low or block[blocks.LEAST] >= high):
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
                if words[SPILL_ROOM]:
                    if spilled + BLOCK > words[SPILL_ROOM]:
                        words[STATUS] = SPILLED_TOO_MUCH
                        break
                    _, to_bins, to_terms = spill_list(words, part)
                    to_bins, to_terms = to_bins + 8 * spilled, to_terms + size * spilled
                    to = pointer(to_bins, np.int64), pointer(to_terms, kind)
                    spilled += _keep(block, terms, length, to, high, low)
                    _divert(block, length, low, high)
                else:
                    to = pointer(block[blocks.BINS], np.int64), pointer(staged_terms, kind)
                    length = _keep(block, terms, length, to, low, high)
                    block[blocks.TERMS] = staged_terms
            if length:
                call_task(words[ADD], block, 0, length, 0)
        if block[blocks.OPENED]:
            call_task(words[ADD], block, 0, 0, 0)
        if words[SPILL_ROOM]:
            spill_list(words, part)[0][0] = spilled

    return body


@jit.helper
def _share(whole: int, part: int, parts: int) -> int:
    """Where a part starts. A multiple of 64, so that parts of bins share few cache lines."""
    return min(whole, (whole // parts // 64 + 1) * 64 * part)


@jit.helper
def _is_known_to_miss(words: Any, start: int, low: int, high: int) -> bool:
    """Whether the survey saw no bin of this slice near that block, as in sorted indices."""
    if words[SURVEY_GRAIN] == 0 or words[STRETCHES] > 1:  # else a block lies within one chunk
        return False
    found = FOUND + 2 * (start // words[SURVEY_GRAIN])
    return words[found] >= high or (words[found] >= 0 and words[found + 1] < low)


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
def _divert(block: Any, length: int, low: int, high: int) -> None:
    """Send the updates that miss these bins to the spare one after them, which is never merged."""
    bins = pointer(block[blocks.BINS], np.int64)
    for at in range(length):
        bins[at] = high if bins[at] < low else min(bins[at], high)


@jit.helper
def _keep(block: Any, terms: Any, length: int, to: tuple[Any, Any], low: int, high: int) -> int:
    """Copy the updates from bin `low` up to `high`, with no branch to mispredict; count them.

    If `high` is the lower, they are all but those from `high` up to `low`.
    """
    bins, (kept_bins, kept_terms) = pointer(block[blocks.BINS], np.int64), to
    next_indices, index_stride = block[blocks.NEXT_INDICES], block[blocks.INDEX_STRIDE]
    next_values, value_stride = block[blocks.NEXT_VALUES], block[blocks.VALUE_STRIDE]
    kept, whole = 0, length - length % LANES
    for at in range(0, whole, LANES):
        prefetch(next_indices + at * index_stride)
        prefetch(next_values + at * value_stride)
        kept += keep_in_range(bins, terms, at, kept_bins, kept_terms, kept, low, high - low)
    for at in range(whole, length):
        kept_bins[kept] = bin_ = bins[at]
        kept_terms[kept] = terms[at]
        kept += int(np.uint64(bin_ - low) < np.uint64(high - low))
    return kept


@jit.task
def merge(dtype: np.dtype) -> Callable:
    """Words: `out` and its stride, and the scratch memory, its pitch and its number of rows."""
    (load, store), size, total = accessors(dtype), dtype.itemsize, held_dtype(dtype).type
    wide = total if dtype.kind in "iu" else np.float64
    widen, narrow = converter(dtype, np.dtype(wide)), converter(np.dtype(wide), dtype)
    is_narrow = held_dtype(dtype) != dtype

    def body(words: Any, start: int, stop: int, _: int) -> None:
        stride, sums = words[1], pointer(stack_block(), wide)
        for first in range(start, stop, BLOCK):
            length, out = min(BLOCK, stop - first), words[0] + first * stride
            whole = length // LANES * LANES if is_narrow else 0
            if stride == size:
                for at in range(0, whole, LANES):
                    widen(out + at * size, address_of(sums) + 8 * at)
                for at in range(whole, length):
                    sums[at] = load(out, at * size)
            else:
                for at in range(length):
                    sums[at] = load(out, at * stride)
            for row in range(words[4]):
                totals = pointer(words[2] + row * words[3], total)
                for at in range(length):
                    sums[at] += totals[first + at]
            if stride == size:
                for at in range(0, whole, LANES):
                    narrow(address_of(sums) + 8 * at, out + at * size)
                for at in range(whole, length):
                    store(out, at * size, sums[at])
            else:
                for at in range(length):
                    store(out, at * stride, sums[at])

    return body
