"""Copies between NumPy arrays. Checks and planning are compiled too, to keep small calls short."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types

from ..runtime import cpython, host, jit, pool, threads
from ..runtime.intrinsics import address_of, call_task, pointer, stack_words
from . import cpu_plan
from .cpu_loops import tiles_task

_POOL, _TASK, _NDARRAY, _CACHE_BYTES, _IS_CHECKED = range(5)
# Two chunks take longer on two cores that share no cache than on one.
_CHUNKS_WORTH_SHARING = 3


def copy_checked(src: np.ndarray, out: np.ndarray, past_the_cache: bool = False) -> None:
    """For arrays that are alike, apart and not empty."""
    entry = _bound_entry(True, 0 if past_the_cache else host.cache_bytes())
    if not entry(src, out):
        threads.start()
        entry(src, out)


def short_way() -> Callable[[Any, Any], bool]:
    return _bound_entry(False, host.cache_bytes())


_settings: list[np.ndarray] = []  # kept alive for the entries that hold their addresses


@functools.cache
def _bound_entry(is_checked: bool, cache_bytes: int) -> Callable[[Any, Any], bool]:
    words = [threads.POOL_ADDRESS, tiles_task(), id(np.ndarray), cache_bytes, is_checked]
    _settings.append(settings := np.array(words, np.int64))
    return functools.partial(_entry(), settings.ctypes.data)


@jit.entry
def _entry() -> tuple[Callable, Any]:
    """Declines with False what needs a closer look, or threads that have not been started."""

    def body(settings_address: int, src_object: Any, out_object: Any) -> bool:
        settings, plan = pointer(settings_address, np.int64), stack_words()
        src, out = address_of(src_object), address_of(out_object)
        is_checked = settings[_IS_CHECKED] != 0
        if not (is_checked or _are_alike(src, out, settings[_NDARRAY])):
            return False
        nbytes = cpu_plan.describe(plan, src, out)
        if nbytes == 0 or not (is_checked or cpu_plan.is_free_of_overlap(plan)):
            return False
        tiles, grain = cpu_plan.cut_into_tiles(plan, nbytes, settings[_CACHE_BYTES])
        state = pointer(settings[_POOL], np.int64)
        if tiles < _CHUNKS_WORTH_SHARING * grain:
            call_task(settings[_TASK], plan, 0, tiles, 0)
        elif state[pool.THREADS]:
            pool.share_out(state, settings[_TASK], plan, tiles, grain)
        else:
            return False
        return True

    return body, types.boolean(types.int64, cpython.OBJECT, cpython.OBJECT)


@jit.helper
def _are_alike(src: int, out: int, ndarray: int) -> bool:
    if cpython.type_of(src) != ndarray or cpython.type_of(out) != ndarray:
        return False
    _, rank, extents, dtype, _ = cpython.array_fields(src)
    _, out_rank, out_extents, out_dtype, flags = cpython.array_fields(out)
    alike = rank == out_rank and dtype == out_dtype and flags & cpython.WRITEABLE != 0
    for axis in range(rank):
        alike = alike and extents[axis] == out_extents[axis]
    return alike and not (cpython.holds_references(dtype) or cpython.is_void(dtype))
