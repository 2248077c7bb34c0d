"""Copies between NumPy arrays. Checks and planning are compiled too, to keep small calls short."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ..runtime import cpython, dispatch, entries, host, jit, tiles
from ..runtime.intrinsics import more_stack_words, stack_words
from . import records
from .cpu_loops import tile_task

_WALK, _LOOP, _CACHE_BYTES = range(3)
# Up to this many times the size of the cache, writing past it loses up to 30%.
_MOSTLY_CACHED = 1.5
# Moving more than this takes long enough to let other threads have the GIL.
_LONG_MOVE_BYTES = 256 << 10


@functools.cache
def compiled(past_the_cache: bool = False) -> dispatch.Compiled:
    cache_bytes = 0 if past_the_cache else int(_MOSTLY_CACHED * host.cache_bytes())
    settings = np.array([tiles.walk_task(), tile_task(), cache_bytes], np.int64)
    return entries.compiled(_entry(), (settings, _value_bytes))


@functools.lru_cache(maxsize=64)
def _value_bytes(dtype: np.dtype) -> int:
    """How many of an element's bytes are neither padding nor references."""
    if dtype.hasobject:
        return -1
    element = np.empty(1, dtype)
    return sum(part.nbytes for part, _ in records.parts(element, element))


@jit.entry
def _entry() -> Callable:
    """Takes `src` and `out`, which may be None."""

    def body(state: int, arguments: Any, _: int) -> int:
        items, src = cpython.as_tuple(state).items, arguments[0]
        dtype = cpython.dtype_of(src)
        # NumPy would give the copy of a string of no characters room for one.
        if dtype == 0 or cpython.itemsize(dtype) == 0:
            return entries.DECLINED
        if not cpython.is_plain_bytes(dtype):
            value_bytes = cpython.take_int(cpython.call_with(items[1], dtype))
            if value_bytes != cpython.itemsize(dtype) or cpython.error_is_set():
                return entries.DECLINED
        out = cpython.output_for(src, arguments[1])
        if out == 0 or _copy(cpython.words_of(items[0]), src, out, out != arguments[1]):
            return out
        cpython.release(out)
        return entries.DECLINED

    return body


@jit.helper
def _copy(settings: Any, src: int, out: int, is_new: bool) -> bool:
    plan = more_stack_words(tiles.plan_words(src, 2))
    nbytes = _describe(plan, src, out)
    if nbytes == 0:
        return True
    overlap = tiles.NO_OVERLAP if is_new else tiles.overlap(plan)
    if overlap == tiles.OVERLAPS_ITSELF:
        return False
    if overlap == tiles.NO_OVERLAP:
        if not tiles.is_same_as_first(plan, 1):
            _run(settings, plan, nbytes, is_new)
    elif tiles.is_contiguous(plan, nbytes):
        interpreter = cpython.release_gil() if nbytes > _LONG_MOVE_BYTES else 0
        cpython.move_bytes(plan[tiles.STARTS], plan[tiles.STARTS + 1], nbytes)
        if interpreter:
            cpython.acquire_gil(interpreter)
    else:
        between = cpython.output_for(src, cpython.none())
        if between == 0:
            return False
        for from_, to in (src, between), (between, out):
            _run(settings, plan, _describe(plan, from_, to), to == between)
        cpython.release(between)
    return True


@jit.helper
def _describe(plan: Any, src: int, out: int) -> int:
    arrays = stack_words()
    arrays[0], arrays[1] = out, src
    return tiles.describe(plan, arrays, 2)


@jit.helper
def _run(settings: Any, plan: Any, nbytes: int, is_new: bool) -> None:
    tiles.cut(plan, nbytes, settings[_CACHE_BYTES], is_new)
    tiles.run(plan, settings[_WALK], settings[_LOOP], stack_words())
