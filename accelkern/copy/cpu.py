"""Copies between NumPy arrays. Checks and planning are compiled too, to keep small calls short."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ..runtime import cpython, entries, host, jit, tiles
from ..runtime.intrinsics import pointer, stack_words
from .cpu_loops import tile_task

_WALK, _LOOP, _CACHE_BYTES, _IS_CHECKED = range(4)
# Up to this many times the size of the cache, writing past it loses up to 30%.
_MOSTLY_CACHED = 1.5


def copy_checked(src: np.ndarray, out: np.ndarray, past_the_cache: bool = False) -> None:
    """For arrays that are alike, apart and not empty."""
    if in_front_of(None, True, past_the_cache)(np.asarray(src), np.asarray(out)) is None:
        raise AssertionError("the arguments were not checked")


@functools.cache
def in_front_of(
    otherwise: Callable | None, is_checked: bool = False, past_the_cache: bool = False
) -> Callable:
    cache_bytes = 0 if past_the_cache else int(_MOSTLY_CACHED * host.cache_bytes())
    settings = np.array([tiles.walk_task(), tile_task(), cache_bytes, is_checked], np.int64)
    return entries.builtin(_entry(), settings, otherwise)


@jit.entry
def _entry() -> Callable:
    """Takes `src` and `out`, which may be None."""

    def body(state: int, arguments: Any, _: int) -> int:
        settings, src = cpython.words_of(state), arguments[0]
        dtype = cpython.dtype_of(src)
        if dtype == 0 or not (settings[_IS_CHECKED] or cpython.is_plain_bytes(dtype)):
            return entries.DECLINED
        arrays, plan = stack_words(), pointer(tiles.plan_on_stack(), np.int64)
        arrays[0] = out = cpython.output_for(src, arguments[1])
        arrays[1] = src
        if out == 0:
            return entries.DECLINED
        nbytes = tiles.describe(plan, arrays, 2)
        if nbytes == 0 or (out == arguments[1] and not tiles.can_write_first(plan)):
            cpython.release(out)
            return entries.DECLINED
        if not tiles.is_first(plan, 1):
            tiles.cut(plan, nbytes, settings[_CACHE_BYTES])
            tiles.run(plan, settings[_WALK], settings[_LOOP], stack_words())
        return out

    return body
