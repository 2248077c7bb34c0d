"""Runs an expression over NumPy arrays. Checks and planning are compiled too."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ..copy import copy
from ..runtime import cpython, entries, host, jit, tiles
from ..runtime.intrinsics import address_of, call_entry, more_stack_words, pointer, stack_words
from ..runtime.vectors import VECTOR_BYTES
from .cpu_loops import BACKWARDS, DENSE, REPEATED, SPACED, Variant, tile_task
from .engine import Loop

# A plan is a tuple: the settings, a function that gives the loop for a variant's bytes, and `copy`.
# The last of the settings are the constants, each in the low bytes of a word.
_WALK, _CONTIGUOUS_LOOP, _CACHE_BYTES, _SUMS, _IS_FLOAT, _CONSTANT_COUNT, _CONSTANTS = range(7)
# Elements with gaps between them are loaded one by one, so wider vectors gain nothing.
_SPACED_LANES = 4


def in_front_of(otherwise: Callable | None, plans: dict[np.dtype, tuple]) -> Callable:
    return entries.builtin(_entry(), plans, otherwise)


def sorting_in_front_of(otherwise: Callable, mixes: dict[int, dict]) -> Callable:
    """For operands in any order. `mixes` has the plans by a bit for each that is an array."""
    return entries.builtin(_sorting_entry(), (_entry(), mixes), otherwise)


class Compiled:
    constants = ()  # the plan holds them

    def __init__(self, loop: Loop, constants: tuple) -> None:
        @functools.cache
        def task_for(variant: bytes) -> int:
            return tile_task(loop, Variant(variant[0], variant[1], tuple(variant[2:])))

        patterns = [DENSE] * (loop.expression.arrays + (not loop.sums))
        contiguous = task_for(bytes([0, VECTOR_BYTES // loop.dtype.itemsize, *patterns]))
        settings = [tiles.walk_task(), contiguous, host.cache_bytes(), loop.sums]
        settings += [loop.dtype.kind not in "iu", len(constants)]
        settings += [int.from_bytes(constant.tobytes(), "little") for constant in constants]
        self.plan = np.array(settings, np.uint64), task_for, copy
        self._plans = {loop.dtype: self.plan}
        self.run_plain = in_front_of(None, self._plans)

    def run(self, arrays: tuple, scalars: tuple, out: Any) -> Any:
        self._plans.setdefault(arrays[0].dtype, self.plan)  # a number with fields is another key
        result = self.run_plain(arrays, scalars, out)
        if result is None:
            raise AssertionError("the arguments were not checked")
        return result


@jit.entry
def _entry() -> Callable:
    """Takes a tuple of arrays, one of scalars, and `out`, which may be None."""

    def body(plans: int, arguments: Any, _: int) -> int:
        inputs, input_count = (
            cpython.as_tuple(arguments[0]).items,
            cpython.as_tuple(arguments[0]).length,
        )
        dtype = cpython.dtype_of(inputs[0])
        found = cpython.lookup(plans, dtype) if dtype else 0
        if found == 0:
            return entries.DECLINED
        items = cpython.as_tuple(found).items
        settings, arrays, scalars = cpython.words_of(items[0]), stack_words(), stack_words()
        outputs = 0 if settings[_SUMS] else 1
        for position in range(input_count):
            if position and not cpython.are_alike(inputs[0], inputs[position]):
                return entries.DECLINED
            arrays[outputs + position] = inputs[position]
        if not _store_scalars(settings, arguments[1], dtype, scalars):
            return entries.DECLINED
        count, totals = outputs + input_count, stack_words()
        plan = more_stack_words(tiles.plan_words(inputs[0], count))
        plan[tiles.SCALARS] = address_of(scalars)
        out = target = 0
        if outputs:
            arrays[0] = out = target = cpython.output_for(inputs[0], arguments[2])
            if out == 0:
                return entries.DECLINED
        nbytes = tiles.describe(plan, arrays, count)
        if nbytes and out == arguments[2]:
            if tiles.first_overlaps_itself(plan):
                target = 0
            elif tiles.first_clobbers_another(plan):  # so the result takes a detour
                arrays[0] = target = cpython.output_for(out, cpython.none())
                if target:
                    tiles.describe(plan, arrays, count)
            if target == 0:
                cpython.release(out)
                return entries.DECLINED

        totals[0], is_new = 0, target != arguments[2]
        chunks = _run(items, plan, nbytes, cpython.itemsize(dtype), is_new, totals) if nbytes else 1
        if target != out:
            arrays[0], arrays[1] = target, out
            if not cpython.error_is_set():
                cpython.release(cpython.vectorcall(items[2], address_of(arrays), 2, 0))
            cpython.release(target)
        return out if outputs else _sum(totals, chunks, dtype, settings[_IS_FLOAT] != 0)

    return body


@jit.entry
def _sorting_entry() -> Callable:
    """Takes a tuple of operands, and `out`."""

    def body(state: int, arguments: Any, _: int) -> int:
        operands, items = cpython.as_tuple(arguments[0]).items, cpython.as_tuple(state).items
        count = cpython.as_tuple(arguments[0]).length
        mix = array_count = 0
        for position in range(count):
            if cpython.dtype_of(operands[position]):
                mix, array_count = mix | 1 << position, array_count + 1
        key = cpython.new_int(mix)
        plans = cpython.lookup(items[1], key) if key else 0
        cpython.release(key)
        if plans == 0:
            return entries.DECLINED
        given, result = stack_words(), entries.DECLINED
        given[0] = _picked(operands, count, mix, array_count)
        given[1], given[2] = _picked(operands, count, ~mix, count - array_count), arguments[1]
        if given[0] and given[1]:
            result = call_entry(cpython.low_64_bits(items[0]), plans, given, 3)
        cpython.release(given[0])
        cpython.release(given[1])
        return result

    return body


@jit.helper
def _picked(operands: Any, count: int, bits: int, length: int) -> int:
    """A new tuple of the operands whose bits are set."""
    picked, filled = cpython.new_tuple(length), 0
    for position in range(count if picked else 0):
        if bits >> position & 1:
            cpython.retain(operands[position])
            cpython.as_tuple(picked).items[filled] = operands[position]
            filled += 1
    return picked


@jit.helper
def _run(items: Any, plan: Any, nbytes: int, itemsize: int, is_new: bool, totals: Any) -> int:
    """As tiles.run. Where the loop cannot be compiled, it leaves the exception set."""
    settings = cpython.words_of(items[0])
    tiles.cut(plan, nbytes, settings[_CACHE_BYTES], is_new)
    # In place, the lines that are written are in the cache already.
    for position in range(1, plan[tiles.ARRAYS] if plan[tiles.EXCEEDS_CACHE] else 0):
        plan[tiles.EXCEEDS_CACHE] &= not tiles.is_same_as_first(plan, position)
    loop = settings[_CONTIGUOUS_LOOP]
    if not tiles.is_contiguous(plan, nbytes):
        loop = _loop_for(plan, itemsize, items[1])
    return tiles.run(plan, settings[_WALK], loop, totals) if loop else 0


@jit.helper
def _store_scalars(settings: Any, given: int, dtype: int, words: Any) -> bool:
    scalars, count = cpython.as_tuple(given).items, cpython.as_tuple(given).length
    for position in range(count):
        address = address_of(words) + 8 * position
        if not cpython.store_scalar(scalars[position], dtype, settings[_IS_FLOAT] != 0, address):
            return False
    for position in range(settings[_CONSTANT_COUNT]):
        words[count + position] = settings[_CONSTANTS + position]
    return True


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
