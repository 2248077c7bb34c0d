"""The short way in: checks and runs a call in compiled code, or declines it."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types

from ..runtime import cpython, jit, pool, rows
from ..runtime.intrinsics import STACK_WORDS, address_of, call_task, pointer, stack_words

# A kernel's plan. STRIDED_TASK is 0 until a call has needed it compiled.
POOL, TASK, NDARRAY, ITEMSIZE, GRAIN, CACHED_COUNT, STRIDED_TASK = range(7)

# Chunks grow with the job, since each one restarts the prefetchers.
_MAX_CHUNKS = STACK_WORDS
# Views up to this size take less time on one core than planning a walk for several would.
_SMALL_VIEW = 1 << 15


@jit.helper
def grain_for(count: int, least: int) -> int:
    return least * ((count + least * _MAX_CHUNKS - 1) // (least * _MAX_CHUNKS))


@jit.entry
def entry(total_type: str | None) -> tuple[Callable, Any]:
    """Returns a sum's total, 0 for any other kernel, and None where it declines."""
    sums = total_type is not None
    total_class = np.dtype(total_type or "int64").type

    def body(plan_address: int, inputs: Any, scalars: Any, out: Any) -> Any:
        plan, arrays, words = pointer(plan_address, np.int64), stack_words(), stack_words()
        used = 0 if sums else 1
        arrays[0] = address_of(out)
        for position in range(cpython.tuple_size(address_of(inputs))):
            arrays[used] = cpython.tuple_item(address_of(inputs), position)
            used += 1
        count, is_contiguous = _size_if_alike(plan, arrays, used, not sums)
        if count == 0:
            return None
        array_count = used
        for position in range(array_count):
            words[position] = cpython.array_fields(arrays[position])[0]
        for position in range(cpython.tuple_size(address_of(scalars))):
            words[used] = cpython.tuple_item(address_of(scalars), position) + cpython.HEADER
            used += 1

        grain = grain_for(count, plan[GRAIN]) if is_contiguous else count
        partials = pointer(address_of(stack_words()), total_class)
        chunks = (count + grain - 1) // grain if sums else 0
        for chunk in range(chunks):
            partials[chunk] = 0
        words[used] = address_of(partials) if sums else 0

        if not is_contiguous:
            if count > _SMALL_VIEW or not _run_rows(plan, arrays, array_count, words, used, sums):
                return None
        else:
            bypasses_cache = not sums and count > plan[CACHED_COUNT]
            for position in range(1, 1 if sums else array_count):
                distance = abs(words[position] - words[0])
                if 0 < distance < count * plan[ITEMSIZE]:
                    return None
                bypasses_cache &= distance != 0
            words[used] |= bypasses_cache
            state = pointer(plan[POOL], np.int64)
            if count <= grain:
                call_task(plan[TASK], words, 0, count, 0)
            elif state[pool.THREADS]:
                pool.share_out(state, plan[TASK], words, count, grain)
            else:
                return None
        total = total_class(0)
        for chunk in range(chunks):
            total += partials[chunk]
        return total

    result = types.Optional(getattr(types, total_type or "int64"))
    return body, result(types.int64, cpython.OBJECT, cpython.OBJECT, cpython.OBJECT)


@jit.helper
def _size_if_alike(plan: Any, arrays: Any, count: int, writes: bool) -> tuple[int, bool]:
    """The arrays' size, or 0 to decline, and whether they are contiguous in one order."""
    for position in range(count):
        if cpython.type_of(arrays[position]) != plan[NDARRAY]:
            return 0, False
    _, rank, extents, dtype, flags = cpython.array_fields(arrays[0])
    is_alike = not writes or flags & cpython.WRITEABLE != 0
    for position in range(1, count):
        _, its_rank, its_extents, its_dtype, its_flags = cpython.array_fields(arrays[position])
        flags &= its_flags
        is_alike &= its_rank == rank and its_dtype == dtype
        for axis in range(rank):
            is_alike = is_alike and its_extents[axis] == extents[axis]
    size = 1 if is_alike else 0
    for axis in range(rank):
        size *= extents[axis]
    return size, flags & (cpython.C_CONTIGUOUS | cpython.F_CONTIGUOUS) != 0


@jit.helper
def _run_rows(plan: Any, arrays: Any, count: int, words: Any, options: int, sums: bool) -> bool:
    """Run views row by row, unless their bytes may overlap."""
    _, rank, extents, _, _ = cpython.array_fields(arrays[0])
    first, size = cpython.array_strides(arrays[0]), plan[ITEMSIZE]
    along = -1
    for axis in range(rank):
        if extents[axis] > 1:
            if not (sums or _steps_past_inner_axes(first, extents, rank, axis, size)):
                return False
            if along < 0 or abs(first[axis]) < abs(first[along]):
                along = axis
    if extents[along] < rows.SHORT_ROW:
        for axis in range(rank):
            along = axis if extents[axis] > extents[along] else along

    task, out_low, out_high = plan[TASK], 0, 0
    for position in range(count):
        strides = cpython.array_strides(arrays[position])
        words[options + 1 + position] = strides[along]
        task = task if strides[along] == size else plan[STRIDED_TASK]
        low, high, is_out = words[position], words[position] + size, words[position] == words[0]
        for axis in range(rank):
            reach = strides[axis] * (extents[axis] - 1)
            low, high = low + min(reach, 0), high + max(reach, 0)
            is_out &= strides[axis] == first[axis]
        if position == 0:
            out_low, out_high = low, high
        elif not (sums or is_out) and low < out_high and out_low < high:
            return False
    if task == 0:
        return False

    place = stack_words()
    for axis in range(rank):
        place[axis] = 0
    step = 1
    while step == 1:
        call_task(task, words, 0, extents[along], 0)
        step = 0
        for axis in range(rank - 1, -1, -1):  # count on, like an odometer
            if axis != along and step != 1:
                step = 1 if place[axis] + 1 < extents[axis] else -place[axis]
                place[axis] += step
                for position in range(count):
                    words[position] += step * cpython.array_strides(arrays[position])[axis]
    return True


@jit.helper
def _steps_past_inner_axes(strides: Any, extents: Any, rank: int, axis: int, size: int) -> bool:
    covered = size
    for other in range(rank):
        if other != axis and abs(strides[other]) <= abs(strides[axis]):
            covered += abs(strides[other]) * (extents[other] - 1)
    return abs(strides[axis]) >= covered
