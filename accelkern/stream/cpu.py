"""Runs an expression over NumPy arrays. Checks and planning are compiled too."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ..copy import copy
from ..runtime import cpython, dispatch, entries, host, jit, tiles
from ..runtime.intrinsics import address_of, more_stack_words, pointer, stack_words
from ..runtime.vectors import VECTOR_BYTES
from .cpu_loops import BACKWARDS, DENSE, REPEATED, SPACED, Variant, tile_task
from .engine import Kernel, Loop

# The entry's state is a tuple: the settings, a function from a variant's bytes to its loop, `copy`.
_SETTINGS, _TASK_FOR, _COPY = range(3)
# The settings. _IS_ARRAY has a bit for each operand; each constant is in the low bytes of a word.
_WALK, _CONTIGUOUS_LOOP, _CACHE_BYTES, _SUMS, _IS_FLOAT = range(5)
_FIRST_ARRAY, _IS_ARRAY, _CONSTANT_COUNT, _CONSTANTS = range(5, 9)
# Elements with gaps between them are loaded one by one, so wider vectors gain nothing.
_SPACED_LANES = 4


def compiled(kernel: Kernel, loop: Loop, constants: list) -> dispatch.Compiled:
    @functools.cache
    def task_for(variant: bytes) -> int:
        return tile_task(loop, Variant(variant[0], variant[1], tuple(variant[2:])))

    lanes, positions = VECTOR_BYTES // loop.dtype.itemsize, kernel.array_positions
    contiguous = task_for(bytes([0, lanes] + [DENSE] * loop.array_count))
    settings = [tiles.walk_task(), contiguous, host.cache_bytes(), loop.sums]
    settings += [loop.dtype.kind not in "iu", positions[0], sum(1 << at for at in positions)]
    settings += [len(constants), *(int.from_bytes(each.tobytes(), "little") for each in constants)]
    return entries.compiled(_entry(), (np.array(settings, np.uint64), task_for, copy))


@jit.entry
def _entry() -> Callable:
    """Takes the operands and then `out`, which may be None."""

    def body(state: int, arguments: Any, argument_count: int) -> int:
        items, arrays, scalars = cpython.as_tuple(state).items, stack_words(), stack_words()
        settings, given_out = cpython.words_of(items[_SETTINGS]), arguments[argument_count - 1]
        first, totals = arguments[settings[_FIRST_ARRAY]], stack_words()
        dtype = cpython.as_array(first).dtype
        count = _sort_operands(settings, arguments, argument_count - 1, arrays, scalars)
        model = _model(arrays, count, first, given_out, settings[_SUMS] != 0) if count else 0
        if model == 0:
            return entries.DECLINED
        plan = more_stack_words(tiles.plan_words(model, count))
        plan[tiles.SCALARS] = address_of(scalars)
        out = target = 0
        if not settings[_SUMS]:
            arrays[0] = out = target = cpython.output_for(model, given_out)
            if out == 0:
                return entries.DECLINED
        nbytes = tiles.describe(plan, arrays, count)
        overlap = tiles.overlap(plan) if nbytes and out == given_out else tiles.NO_OVERLAP
        if overlap == tiles.OVERLAPS_AN_INPUT:  # compute into a new array, and copy that to `out`
            arrays[0] = target = cpython.output_for(out, cpython.none())
            if target:
                tiles.describe(plan, arrays, count)
        if overlap == tiles.OVERLAPS_ITSELF or (out and not target):
            cpython.release(out)
            return entries.DECLINED

        totals[0], is_new = 0, target != given_out
        chunks = _run(items, plan, nbytes, cpython.itemsize(dtype), is_new, totals) if nbytes else 1
        if target != out:
            arrays[0], arrays[1] = target, out
            if not cpython.error_is_set():
                cpython.release(cpython.vectorcall(items[_COPY], address_of(arrays), 2, 0))
            cpython.release(target)
        return out or _sum(totals, chunks, dtype, settings[_IS_FLOAT] != 0)

    return body


@jit.helper
def _sort_operands(settings: Any, operands: Any, count: int, arrays: Any, scalars: Any) -> int:
    """List the arrays, behind room for any output, and convert the scalars and the constants.

    Returns the number of arrays, the output included, or 0 if an operand does not fit.
    """
    first, is_float = operands[settings[_FIRST_ARRAY]], settings[_IS_FLOAT] != 0
    array_count, scalar_count = 0 if settings[_SUMS] else 1, 0
    for position in range(count):
        operand = operands[position]
        if settings[_IS_ARRAY] >> position & 1:
            fits = cpython.has_dtype(operand, cpython.as_array(first).dtype)
            arrays[array_count], array_count = operand, array_count + 1
        else:
            address, scalar_count = address_of(scalars) + 8 * scalar_count, scalar_count + 1
            fits = cpython.store_scalar(operand, cpython.as_array(first).dtype, is_float, address)
        if not fits:
            return 0
    for position in range(settings[_CONSTANT_COUNT]):
        scalars[scalar_count + position] = settings[_CONSTANTS + position]
    return array_count


@jit.helper
def _model(arrays: Any, count: int, first: int, out: int, sums: bool) -> int:
    """The array that all inputs broadcast to: `out`, or else an input. 0 if there is none."""
    model, start = first, 0 if sums else 1
    if out != cpython.none():
        if not cpython.has_dtype(out, cpython.as_array(first).dtype):
            return 0
        model = out
    elif not sums:  # a sum's plan takes its shape from the first input
        for position in range(start + 1, count):
            if not cpython.broadcasts_to(arrays[position], model):
                model = arrays[position]
    for position in range(start, count):
        if not cpython.broadcasts_to(arrays[position], model):
            return 0
    return model


@jit.helper
def _run(items: Any, plan: Any, nbytes: int, itemsize: int, is_new: bool, totals: Any) -> int:
    """As tiles.run. Where the loop cannot be compiled, it leaves the exception set."""
    settings = cpython.words_of(items[_SETTINGS])
    tiles.cut(plan, nbytes, settings[_CACHE_BYTES], is_new)
    # In place, the lines that are written are in the cache already.
    for position in range(1, plan[tiles.ARRAYS] if plan[tiles.EXCEEDS_CACHE] else 0):
        plan[tiles.EXCEEDS_CACHE] &= not tiles.is_same_as_first(plan, position)
    loop = settings[_CONTIGUOUS_LOOP]
    if not tiles.is_contiguous(plan, nbytes):
        loop = _loop_for(plan, itemsize, items[_TASK_FOR])
    return tiles.run(plan, settings[_WALK], loop, totals) if loop else 0


@jit.helper
def _loop_for(plan: Any, itemsize: int, task_for: int) -> int:
    """The loop for this plan's tiles, which is compiled when it is first needed."""
    variant = pointer(address_of(stack_words()), np.uint8)
    along = 0 if tiles.axis_of(plan, 0)[tiles.EXTENT] > itemsize else 1
    length = plan[tiles.SIDES + 1] if along else plan[tiles.SIDES] // itemsize
    lanes = VECTOR_BYTES // itemsize
    for array in range(plan[tiles.ARRAYS]):
        stride = tiles.axis_of(plan, 1)[tiles.STRIDES + array] if along else itemsize
        if stride == 0:
            variant[2 + array] = REPEATED
        elif abs(stride) == itemsize:
            variant[2 + array] = DENSE if stride > 0 else BACKWARDS
        else:
            variant[2 + array], lanes = SPACED, _SPACED_LANES
    while lanes > length:
        lanes >>= 1
    variant[0], variant[1] = along, lanes
    return cpython.take_int(cpython.ask(task_for, address_of(variant), 2 + plan[tiles.ARRAYS]))


@jit.helper
def _sum(totals: Any, count: int, dtype: int, is_float: bool) -> int:
    """A new NumPy scalar, from totals that are float64 or int64."""
    if cpython.error_is_set():
        return 0
    floats = pointer(address_of(totals), np.float64)
    for chunk in range(1, count):
        if is_float:
            floats[0] += floats[chunk]
        else:
            totals[0] += totals[chunk]
    if is_float and cpython.itemsize(dtype) < 8:
        number = cpython.float_from_bits(totals[0])
        is_rounded = number != 0 and cpython.pack(dtype, address_of(totals), number) == 0
        cpython.release(number)
        if not is_rounded:
            return 0
    return cpython.new_scalar(address_of(totals), dtype, 0)
