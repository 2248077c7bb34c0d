"""Runs an expression over NumPy arrays. Checks and planning are compiled too."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ..runtime import cpython, entries, host, jit, tiles
from ..runtime.intrinsics import address_of, pointer, stack_words
from ..runtime.vectors import VECTOR_BYTES
from .cpu_loops import BACKWARDS, DENSE, REPEATED, SPACED, Variant, tile_task
from .engine import Loop

# A plan is a tuple: the settings, and a function that gives the loop for a variant's bytes.
# The last of the settings are the constants, each in the low bytes of a word.
_WALK, _CONTIGUOUS_LOOP, _CACHE_BYTES, _SUMS, _IS_FLOAT, _CONSTANT_COUNT, _CONSTANTS = range(7)
# Elements with gaps between them are loaded one by one, so wider vectors gain nothing.
_SPACED_LANES = 4


def in_front_of(otherwise: Callable | None, plans: dict[np.dtype, tuple]) -> Callable:
    return entries.builtin(_entry(), plans, otherwise)


class Compiled:
    empty_like = staticmethod(functools.partial(np.empty_like, subok=False))
    constants = ()  # the plan holds them

    def __init__(self, loop: Loop, constants: tuple) -> None:
        @functools.cache
        def task_for(variant: bytes) -> int:
            return tile_task(loop, Variant(variant[0], variant[1], tuple(variant[2:])))

        paces = [DENSE] * (loop.expression.arrays + (not loop.sums))
        contiguous = task_for(bytes([0, VECTOR_BYTES // loop.dtype.itemsize, *paces]))
        settings = [tiles.walk_task(), contiguous, host.cache_bytes(), loop.sums]
        settings += [loop.dtype.kind not in "iu", len(constants)]
        settings += [int.from_bytes(constant.tobytes(), "little") for constant in constants]
        self.plan = np.array(settings, np.uint64), task_for
        self._plans = {loop.dtype: self.plan}
        self.run_plain = in_front_of(None, self._plans)

    def run(self, arrays: tuple, scalars: tuple, out: Any) -> Any:
        dtype = arrays[0].dtype
        if arrays[0].size == 0:
            return dtype.type(0) if out is None else out
        self._plans.setdefault(dtype, self.plan)  # a number with fields is another key
        # The entry takes no memmap.
        views = tuple(map(np.asarray, arrays))
        result = self.run_plain(views, scalars, None if out is None else np.asarray(out))
        if result is None:
            raise AssertionError("the arguments were not checked")
        return result if out is None else out


@jit.entry
def _entry() -> Callable:
    """Takes a tuple of arrays, one of scalars, and `out`, which may be None."""

    def body(plans: int, arguments: Any, _: int) -> int:
        inputs, input_count = cpython.tuple_fields(arguments[0])
        dtype = cpython.dtype_of(inputs[0])
        found = cpython.lookup(plans, dtype) if dtype else 0
        if found == 0:
            return entries.DECLINED
        items = cpython.tuple_fields(found)[0]
        settings, arrays, scalars = cpython.words_of(items[0]), stack_words(), stack_words()
        outputs = 0 if settings[_SUMS] else 1
        for position in range(input_count):
            if position and not cpython.are_alike(inputs[0], inputs[position]):
                return entries.DECLINED
            arrays[outputs + position] = inputs[position]
        if not _store_scalars(settings, arguments[1], dtype, scalars):
            return entries.DECLINED
        out = 0
        if outputs:
            arrays[0] = out = cpython.output_for(inputs[0], arguments[2])
            if out == 0:
                return entries.DECLINED

        plan, totals, loop = pointer(tiles.plan_on_stack(), np.int64), stack_words(), 0
        nbytes = tiles.describe(plan, arrays, outputs + input_count)
        if nbytes and (out != arguments[2] or tiles.can_write_first(plan)):
            tiles.cut(plan, nbytes, settings[_CACHE_BYTES])
            is_contiguous = tiles.axis_of(plan, 0)[tiles.EXTENT] == nbytes
            size = cpython.itemsize(dtype)
            loop = settings[_CONTIGUOUS_LOOP] if is_contiguous else _loop_for(plan, size, items[1])
        if loop == 0:
            cpython.release(out)
            return entries.DECLINED
        # In place, the lines that are written are in the cache already.
        for position in range(1, plan[tiles.ARRAYS] if plan[tiles.EXCEEDS_CACHE] else 0):
            plan[tiles.EXCEEDS_CACHE] &= not tiles.is_first(plan, position)
        plan[tiles.SCALARS] = address_of(scalars)
        chunks = tiles.run(plan, settings[_WALK], loop, totals)
        return out if outputs else _sum(totals, chunks, dtype, settings[_IS_FLOAT] != 0)

    return body


@jit.helper
def _store_scalars(settings: Any, given: int, dtype: int, words: Any) -> bool:
    scalars, count = cpython.tuple_fields(given)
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
    answer = cpython.ask(task_for, address_of(variant), 2 + plan[tiles.ARRAYS])
    task = cpython.low_64_bits(answer) if answer else 0
    cpython.release(answer)
    return task


@jit.helper
def _sum(totals: Any, count: int, dtype: int, is_float: bool) -> int:
    """A new NumPy scalar, from totals that are float64 or int64."""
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
