"""Shares a scatter among the threads. No two ever add to the same place, so it needs no atomics.

The updates are cut into *stretches* and the bins into *slices*; a *part*, which one thread does,
adds one stretch to one slice. With several stretches, each sums into a private *row* of scratch
memory, and the rows are merged into `out`. Where most updates fall in a narrow *window* of bins,
the rows cover only that, and the other updates *spill* into lists that are added afterwards.
A *survey* is a pass that finds the least and the largest index.
"""

from typing import Any, NamedTuple

from ..runtime import cpython, jit, threads
from ..runtime.intrinsics import address_of, call_task, stack_words
from . import cpu_blocks as blocks
from . import cpu_parts as parts
from .cpu_memory import BLOCK

# A part or a merge of this size takes several microseconds, against one to hand it to a thread.
_UPDATES_OF_A_PART = 1 << 14
_MERGE_BYTES = 256 << 10
_MOST_STRETCHES = 128
# Each slice of the bins reads all the updates, which with more slices takes longer than adding.
_MOST_SLICES = 8
# A row of scratch memory is cleared and merged, which pays from this many updates a bin.
_UPDATES_OF_A_BIN = 2
# Rows that spare the threads a check and the sorting into slices pay up to this many bytes.
_SCRATCH_BYTES_OF_AN_UPDATE = 10
# Scratch memory may be this large, or that much a thread. From 32 MiB on, malloc maps fresh pages
# for each call, which took as long as the sums.
_SCRATCH_BYTES = 24 << 20
_SCRATCH_BYTES_OF_A_THREAD = 2 << 20
# All the copies of a row must leave room in L1 for the updates.
_COPIED_BYTES = 4 << 10
# Rows start on lines of their own, at distances that map to different cache sets.
_LINE = 128
# Bins that fit in L2 need no prefetching, and take less time to add to than to sort into slices.
_NEAR_BYTES = 1 << 20
# Fewer updates are added by one thread before several have sorted them by slice or window.
_SORTED_UPDATES = 1 << 18
# Open sums of 16-bit floats are slower than a row of float32 with up to this many bins an update.
# That row also rounds each sum only once, so it is taken however large it is.
_NARROW_BINS_OF_AN_UPDATE = 6
# A window on the bins stays in L2, and is worth a pass if few of the sampled updates miss it.
_WINDOW_BYTES = 256 << 10
_UPDATES_OF_A_WINDOW_BIN = 8
_SAMPLES, _MOST_MISSES = 61, 12  # a prime, so as not to follow a period in the indices
# The most memory for the lists of the updates that miss it.
_SPILL_BYTES = 1 << 30
# A result with fewer bins comes from memory that is mapped already, and needs no parts.touch.
_FRESH_BINS = 1 << 22
# calloc clears such memory on one core. From this many bins, all cores do it sooner.
_SHARED_CLEARING_BINS = 3 << 19


class Settings(NamedTuple):
    """The tasks for one kind of call, and what else depends on its dtypes alone."""

    read_indices: int
    read_values: int
    stages_values: bool
    add_near: int
    add_far: int
    read_int64: int
    survey: int
    clear: int
    touch: int
    accumulate: int
    merge: int
    total_size: int
    is_float: bool


# Their places as words. The first three are those of parts.accumulate.
_ADD_NEAR, _ADD_FAR, _READ_INT64, _SURVEY, _CLEAR, _TOUCH, _ACCUMULATE, _MERGE = range(3, 11)
_TOTAL_SIZE, IS_FLOAT = range(11, 13)
_OUT_OF_MEMORY = -1


class _Route(NamedTuple):
    """See the words of parts.accumulate."""

    low: int
    high: int
    stretches: int
    slices: int
    copies: int
    spill_room: int


@jit.helper
def prepare(settings: Any, words: Any) -> None:
    """Complete the words of parts.accumulate that say where the updates are."""
    for word in range(parts.ADD):
        words[word] = settings[word]
    words[parts.SURVEY_GRAIN] = 0


@jit.helper
def survey(settings: Any, words: Any) -> tuple[int, int]:
    """The least and the largest index. They are read once, however often this is asked."""
    count = words[parts.COUNT]
    if words[parts.SURVEY_GRAIN] == 0:
        grain = (count // (parts.MOST_SURVEY_CHUNKS * _UPDATES_OF_A_PART) + 1) * _UPDATES_OF_A_PART
        words[parts.SURVEY_GRAIN] = 2 * grain if count < 2 * grain else grain
        _run(settings[_SURVEY], words, count, words[parts.SURVEY_GRAIN], count)
    least, largest, found = words[parts.FOUND], words[parts.FOUND + 1], parts.FOUND
    for _ in range(words[parts.SURVEY_GRAIN], count, words[parts.SURVEY_GRAIN]):
        found += 2
        least, largest = min(least, words[found]), max(largest, words[found + 1])
    return least, largest


@jit.helper
def new_zeros(settings: Any, words: Any, dtype: int, length: int, bins: int) -> int:
    """A new result, of which the updates meet only the first `bins`; 0 without memory for it."""
    is_shared = _SHARED_CLEARING_BINS <= length < _FRESH_BINS
    zeros, count = cpython.new_vector(length, dtype, not is_shared), words[parts.COUNT]
    if zeros == 0:
        return 0
    words[parts.TOTALS], words[parts.BINS] = cpython.as_array(zeros).data, bins
    if is_shared:
        threads.run_in_parallel(settings[_CLEAR], words, length, _MERGE_BYTES // 8)
    elif settings[IS_FLOAT] and bins >= _FRESH_BINS:
        # Map its pages by writing to them. x86 adds integers with a write anyway.
        slices = _workers(count) if count >= _SORTED_UPDATES else 1
        _run(settings[_TOUCH], words, bins, bins // slices + 1, count)
    return zeros


@jit.helper
def add(settings: Any, words: Any, out: int, bins: int) -> bool:
    """Add the updates to the first bins of `out`; False if an index is out of range."""
    count, total_size = words[parts.COUNT], settings[_TOTAL_SIZE]
    is_narrow = total_size != cpython.itemsize(cpython.dtype_of(out))
    workers, words[parts.BINS] = _workers(count), bins
    low, high = _bins_met(settings, words) if words[parts.SURVEY_GRAIN] else (0, bins)
    route = _choose(total_size, is_narrow, low, high, count, workers)
    if count >= _SORTED_UPDATES and route.stretches < max(workers, 2):
        width = min(_WINDOW_BYTES // total_size, count // (_UPDATES_OF_A_WINDOW_BIN * workers))
        first = _busy_window(words, width) if width < high - low else -1
        if first >= 0:
            room = min(count // 3, _SPILL_BYTES // parts.SPILL_BYTES) // workers + BLOCK
            status = _run_route(
                settings, words, out, _Route(first, first + width, workers, 1, 1, room)
            )
            if status == _OUT_OF_MEMORY:  # the window only saves time
                cpython.clear_error()
            elif status != parts.SPILLED_TOO_MUCH:
                return status == parts.DONE
    if route.copies == 0:
        low, high = _bins_met(settings, words)
        if low == high:
            return False
        route = _choose(total_size, is_narrow, low, high, count, workers)
    return _run_route(settings, words, out, route) == parts.DONE


@jit.helper
def _bins_met(settings: Any, words: Any) -> tuple[int, int]:
    """A range that holds every update's bin. It is empty if an index is out of range."""
    (least, largest), bins = survey(settings, words), words[parts.BINS]
    if least < -bins or largest >= bins:
        return 0, 0
    return (least, largest + 1) if least >= 0 else (0, bins)


@jit.helper
def _workers(count: int) -> int:
    if count < 2 * _UPDATES_OF_A_PART:
        return 1
    return min(threads.started_threads(), count // _UPDATES_OF_A_PART)


@jit.helper
def _choose(
    total_size: int, is_narrow: bool, low: int, high: int, count: int, workers: int
) -> _Route:
    rows, bins = 0, high - low
    if count >= BLOCK:
        rows = count // _UPDATES_OF_A_BIN // bins
        if workers > 1:
            affordable = count * _SCRATCH_BYTES_OF_AN_UPDATE // (bins * total_size)
            rows = max(rows, min(workers, affordable))
        room = max(_SCRATCH_BYTES, workers * _SCRATCH_BYTES_OF_A_THREAD)
        rows = min(rows, room // max(bins * total_size, _LINE))
        rows = max(rows, is_narrow and bins <= _NARROW_BINS_OF_AN_UPDATE * count)
    if rows < (1 if is_narrow else min(workers, 2)):
        is_cheap = not is_narrow and (bins * total_size <= _NEAR_BYTES or count < _SORTED_UPDATES)
        return _Route(low, high, 1, 1 if is_cheap else min(workers, _MOST_SLICES), 0, 0)
    if rows < workers:
        return _Route(low, high, rows, min(workers // rows, _MOST_SLICES), 1, 0)
    has_room = bins * total_size < _COPIED_BYTES - _LINE and rows >= workers * blocks.COPIES
    copies = blocks.COPIES if has_room else 1
    # More stretches balance the load and shorten the float32 sums, while their rows cost little.
    cheap = min(rows // (32 * copies), count // (8 * _UPDATES_OF_A_PART), _MOST_STRETCHES)
    return _Route(low, high, max(cheap // workers, 1) * workers, 1, copies, 0)


@jit.helper
def _busy_window(words: Any, width: int) -> int:
    """The first of `width` bins that take most of a sample of the updates, or -1."""
    indices, bins = stack_words(), words[parts.BINS]
    parts.sample(words, _SAMPLES, 0, _SAMPLES, address_of(indices))
    for centre in range(0, _SAMPLES, _SAMPLES // 4):
        low, misses = max(0, min(max(indices[centre], 0) - width // 2, bins - width)), 0
        for at in range(_SAMPLES):
            misses += (indices[at] < low) | (indices[at] >= low + width)
        if misses <= _MOST_MISSES:
            return low
    return -1


@jit.helper
def _run_route(settings: Any, words: Any, out: int, route: _Route) -> int:
    """Returns the status. Unless that is DONE, scratch memory alone has been written."""
    target, count, total_size = cpython.as_array(out), words[parts.COUNT], settings[_TOTAL_SIZE]
    data, dtype, stride = target.data, target.dtype, target.strides[0]
    rows, width = route.stretches * route.copies, route.high - route.low
    pitch = (width * total_size // _LINE + 1 | 1) * _LINE if rows else 0
    spill_bytes, open_room = route.stretches * parts.spill_bytes(route.spill_room), 0
    if total_size != cpython.itemsize(dtype) and (rows == 0 or spill_bytes):
        open_room = min(count + count % 2, blocks.MOST_OPEN)  # even, to keep each part's aligned
    most_slices = min(max(route.stretches, route.slices), _MOST_SLICES)
    nbytes = rows * pitch + spill_bytes + most_slices * open_room * blocks.OPEN_BYTES
    scratch = room = 0
    if nbytes:
        scratch = cpython.new_vector(nbytes // cpython.itemsize(dtype), dtype, False)
        if scratch == 0:
            return _OUT_OF_MEMORY
        room = cpython.as_array(scratch).data
    words[parts.SPILLS], words[parts.PITCH] = room + rows * pitch, pitch
    words[parts.OPEN], words[parts.OPEN_ROOM] = room + rows * pitch + spill_bytes, open_room

    if rows:
        _accumulate(settings, words, room - route.low * total_size, total_size, route)
    else:
        _accumulate(settings, words, data, stride, route)
    status = words[parts.STATUS]
    if rows and status == parts.DONE:
        merged, grain = stack_words(), max(_MERGE_BYTES // (rows * total_size), BLOCK)
        merged[0], merged[1] = data + route.low * stride, stride
        merged[2], merged[3], merged[4] = room, pitch, rows
        _run(settings[_MERGE], merged, width, grain, count)
        for part in range(route.stretches if spill_bytes else 0):
            _add_spilled(settings, words, part, data, stride)
    cpython.release(scratch)
    return status


@jit.helper
def _add_spilled(settings: Any, words: Any, part: int, data: int, stride: int) -> None:
    length, bins, terms = parts.spill_list(words, part)
    own = stack_words()
    for word in range(parts.FOUND):
        own[word] = words[word]
    own[parts.READ_INDICES], own[parts.STAGES_VALUES] = settings[_READ_INT64], False
    own[parts.INDICES], own[parts.INDEX_STRIDE] = bins, 8
    own[parts.VALUES], own[parts.VALUE_STRIDE] = terms, settings[_TOTAL_SIZE]
    own[parts.COUNT], own[parts.SURVEY_GRAIN] = length[0], 0
    slices = min(_workers(length[0]), words[parts.STRETCHES], _MOST_SLICES)
    _accumulate(settings, own, data, stride, _Route(0, words[parts.BINS], 1, slices, 0, 0))


@jit.helper
def _accumulate(settings: Any, words: Any, totals: int, stride: int, route: _Route) -> None:
    is_near = stride == settings[_TOTAL_SIZE] and (route.high - route.low) * stride <= _NEAR_BYTES
    is_near = route.copies or (is_near and not words[parts.OPEN_ROOM])
    words[parts.ADD] = settings[_ADD_NEAR if is_near else _ADD_FAR]
    words[parts.TOTALS], words[parts.STRIDE], words[parts.STATUS] = totals, stride, parts.DONE
    words[parts.LOW], words[parts.HIGH], words[parts.STRETCHES] = route[:3]
    words[parts.SLICES], words[parts.COPIES], words[parts.SPILL_ROOM] = route[3:]
    _run(settings[_ACCUMULATE], words, route.stretches * route.slices, 1, words[parts.COUNT])


@jit.helper
def _run(task: int, words: Any, count: int, grain: int, updates: int) -> None:
    if updates >= 2 * _UPDATES_OF_A_PART:
        threads.run_in_parallel(task, words, count, grain)
    else:
        call_task(task, words, 0, count, 0)
