"""Shares a scatter among the threads. No two ever add to the same place, so it needs no atomics."""

from typing import Any, NamedTuple

from ..runtime import cpython, jit, threads
from ..runtime.intrinsics import address_of, call_task, stack_words
from . import cpu_blocks as blocks
from . import cpu_parts as parts
from .cpu_memory import BLOCK

# Each of these is several microseconds of work, against one to hand it to a thread.
_UPDATES_OF_A_PART = 1 << 14
_SURVEYED_UPDATES = 1 << 14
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


class Settings(NamedTuple):
    """The tasks for one kind of call, and what else depends on its dtypes alone."""

    read_indices: int
    read_values: int
    stages_values: bool
    add_near: int
    add_far: int
    survey: int
    accumulate: int
    merge: int
    total_size: int
    is_float: bool


# Their places as words. The first three are those of parts.accumulate.
_ADD_NEAR, _ADD_FAR, _SURVEY, _ACCUMULATE, _MERGE, _TOTAL_SIZE, IS_FLOAT = range(3, 10)


@jit.helper
def add(settings: Any, words: Any, out: int, bins: int, is_checked: bool) -> bool:
    """Add the updates in `words` to the first bins of `out`; False if an index is out of range."""
    data, _, _, strides, dtype, _ = cpython.array_fields(out)
    count, total_size, stride = words[parts.COUNT], settings[_TOTAL_SIZE], strides[0]
    for word in range(parts.ADD):
        words[word] = settings[word]
    workers = 1
    if count >= 2 * _UPDATES_OF_A_PART:
        workers = min(threads.started_threads(), count // _UPDATES_OF_A_PART)
    stretches, slices, copies, pitch = _choose(total_size, bins, count, workers)
    if not (copies or is_checked):
        least, largest = survey(settings, words)
        if least < -bins or largest >= bins:
            return False

    rows, open_room = stretches * copies, 0
    if not copies and total_size != cpython.itemsize(dtype):
        open_room = min(count + count % 2, blocks.MOST_OPEN)  # even, to keep each part's aligned
    scratch = room = 0
    if rows or open_room:
        nbytes = rows * pitch + slices * open_room * blocks.OPEN_BYTES
        scratch = cpython.new_vector(nbytes // cpython.itemsize(dtype), dtype, False)
        if scratch == 0:
            return False
        room = cpython.array_fields(scratch)[0]
    words[parts.ADD] = settings[_ADD_NEAR if copies else _ADD_FAR]
    words[parts.TOTALS], words[parts.STRIDE] = (room, total_size) if copies else (data, stride)
    words[parts.BINS], words[parts.STRETCHES], words[parts.SLICES] = bins, stretches, slices
    words[parts.COPIES], words[parts.PITCH] = copies, pitch
    words[parts.OPEN], words[parts.OPEN_ROOM], words[parts.REFUSED] = room, open_room, 0
    _run(settings[_ACCUMULATE], words, stretches * slices, 1, count)

    if rows and not words[parts.REFUSED]:
        merged = stack_words()
        merged[0], merged[1], merged[2], merged[3], merged[4] = data, stride, room, pitch, rows
        _run(settings[_MERGE], merged, bins, max(_MERGE_BYTES // (rows * total_size), BLOCK), count)
    cpython.release(scratch)
    return not words[parts.REFUSED]


@jit.helper
def _choose(total_size: int, bins: int, count: int, workers: int) -> tuple[int, int, int, int]:
    """The stretches, slices, copies and pitch that parts.accumulate takes."""
    rows = count // (_UPDATES_OF_A_BIN * bins) if count >= BLOCK else 0
    if rows:
        room = max(_SCRATCH_BYTES, workers * _SCRATCH_BYTES_OF_A_THREAD)
        rows = min(rows, room // max(bins * total_size, _LINE))
    if rows < min(workers, 2):
        return 1, min(workers, _MOST_SLICES), 0, 0
    pitch = (bins * total_size // _LINE + 1 | 1) * _LINE
    if rows < workers:
        return rows, min(workers // rows, _MOST_SLICES), 1, pitch
    copies = blocks.COPIES if pitch <= _COPIED_BYTES and rows >= workers * blocks.COPIES else 1
    # More stretches balance the load and shorten the float32 sums, while their rows cost little.
    cheap = min(rows // (32 * copies), count // (8 * _UPDATES_OF_A_PART), _MOST_CHUNKS)
    return max(cheap // workers, 1) * workers, 1, copies, pitch


@jit.helper
def survey(settings: Any, words: Any) -> tuple[int, int]:
    """The least and the largest of the indices in `words`."""
    given, found, count = stack_words(), stack_words(), words[parts.COUNT]
    given[0], given[1] = settings[parts.READ_INDICES], words[parts.INDICES]
    given[2], given[3] = words[parts.INDEX_STRIDE], address_of(found)
    grain = count
    if count >= 2 * _UPDATES_OF_A_PART:
        grain = max(_SURVEYED_UPDATES, count // _MOST_CHUNKS + 1)
    _run(settings[_SURVEY], given, count, grain, count)
    least, largest = found[0], found[1]
    for chunk in range(1, (count - 1) // grain + 1):
        least, largest = min(least, found[2 * chunk]), max(largest, found[2 * chunk + 1])
    return least, largest


@jit.helper
def _run(task: int, words: Any, count: int, grain: int, updates: int) -> None:
    if updates < 2 * _UPDATES_OF_A_PART:
        call_task(task, words, 0, count, 0)
    else:
        threads.share_out(task, words, count, grain)
