"""Runs an expression over NumPy arrays."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types

from ..runtime import cpython, host, jit, pool, rows, threads
from ..runtime.intrinsics import STACK_WORDS, address_of, call_task, pointer, stack_words
from .cpu_loops import row_task
from .engine import Loop

# Bytes of traffic in one chunk. About 1 µs from L2, which is what handing it to a thread costs.
_CHUNK_BYTES = 128 << 10
# Chunks grow with the job, since each one restarts the prefetchers.
_MAX_CHUNKS = STACK_WORDS
# A strided element costs about as much as this many contiguous bytes.
_STRIDED_BYTES = 64

_POOL, _TASK, _NDARRAY, _ITEMSIZE, _GRAIN, _CACHED_COUNT = range(6)


class Compiled:
    def __init__(self, loop: Loop, constants: tuple) -> None:
        self._loop, self.constants = loop, constants
        self._total = np.dtype(np.int64 if loop.dtype.kind in "iu" else np.float64)
        traffic = (loop.expression.arrays + (not loop.sums)) * loop.dtype.itemsize
        # A power of two, so that all chunks start equally aligned.
        self._grain = 1 << (_CHUNK_BYTES // traffic).bit_length()
        # Past the cache, an ordinary store would first read the line that it overwrites.
        self._cached_count = host.cache_bytes() // traffic
        self._plan = np.array(
            [
                threads.POOL_ADDRESS,
                row_task(loop, True),
                id(np.ndarray),
                loop.dtype.itemsize,
                self._grain,
                self._cached_count,
            ],
            np.int64,
        )
        self._plan_address = self._plan.ctypes.data
        self._entry = _plain_entry(self._total.name if loop.sums else None)

    @staticmethod
    def empty_like(array: np.ndarray) -> np.ndarray:
        return np.empty_like(array, subok=False)

    def run_plain(self, arrays: tuple, scalars: tuple, out: Any) -> Any:
        result = self._entry(self._plan_address, arrays, scalars, out)
        if result is None:
            return None
        return self._finished(result) if out is None else out

    def run(self, arrays: tuple, scalars: tuple, out: Any) -> Any:
        loop = self._loop
        operands = arrays if loop.sums else (out, *arrays)
        count = arrays[0].size
        if count == 0:
            return self._finished(0) if loop.sums else out

        layout = loop.layout(operands)
        dense = (loop.dtype.itemsize,) * len(operands)
        least = self._grain if layout.axes[0].strides == dense else _CHUNK_BYTES // _STRIDED_BYTES
        walk = rows.walk(layout, _grain_for.py_func(count, least))
        task = row_task(loop, walk.strides == dense)
        if loop.sums:
            partials = np.zeros(walk.chunks, self._total)
            walk.run(task, operands, *scalars, partials, *walk.strides)
            return self._finished(partials.cumsum()[-1])
        bypass_cache = count > self._cached_count and not any(array is out for array in arrays)
        walk.run(task, operands, *scalars, bypass_cache, *walk.strides)
        return out

    def _finished(self, total: Any) -> np.generic:
        dtype = self._loop.dtype
        return np.int64(total).astype(dtype) if dtype.kind in "iu" else dtype.type(total)


@jit.helper
def _grain_for(count: int, least: int) -> int:
    return least * ((count + least * _MAX_CHUNKS - 1) // (least * _MAX_CHUNKS))


@jit.entry
def _plain_entry(total_type: str | None) -> tuple[Callable, Any]:
    """Runs the kernel if its arguments plainly need no closer look; else it returns None."""
    sums = total_type is not None
    total_class = np.dtype(total_type or "int64").type

    def body(plan_address: int, arrays: Any, scalars: Any, out: Any) -> Any:
        plan, words = pointer(plan_address, np.int64), stack_words()
        state = pointer(plan[_POOL], np.int64)
        count, used, in_place = _gather(
            plan, words, address_of(arrays), 0 if sums else address_of(out)
        )
        grain = _grain_for(max(count, 1), plan[_GRAIN])
        if count <= 0 or (count > grain and state[pool.THREADS] == 0):
            return None
        for position in range(cpython.tuple_size(address_of(scalars))):
            words[used] = cpython.tuple_item(address_of(scalars), position) + cpython.HEADER
            used += 1

        partials = pointer(address_of(stack_words()), total_class)
        chunks = (count + grain - 1) // grain if sums else 0
        for chunk in range(chunks):
            partials[chunk] = 0
        words[used] = address_of(partials) if sums else count > plan[_CACHED_COUNT] and not in_place
        if count <= grain:
            call_task(plan[_TASK], words, 0, count, 0)
        else:
            pool.share_out(state, plan[_TASK], words, count, grain)
        total = total_class(0)
        for chunk in range(chunks):
            total += partials[chunk]
        return total

    result = types.Optional(getattr(types, total_type or "int64"))
    return body, result(types.int64, cpython.OBJECT, cpython.OBJECT, cpython.OBJECT)


@jit.helper
def _gather(plan: Any, words: Any, arrays: int, out: int) -> tuple[int, int, bool]:
    """Write the addresses of `out` (unless 0) and the arrays to `words`.

    Returns the element count (0 to decline), the words used, and whether `out` is an input too.
    """
    declined = 0, 0, False
    used, in_place = 0, False
    first = cpython.tuple_item(arrays, 0)
    _, rank, extents, dtype, _ = cpython.array_fields(first)
    count = 1
    for axis in range(rank):
        count *= extents[axis]
    order = cpython.C_CONTIGUOUS | cpython.F_CONTIGUOUS

    for position in range(-1 if out else 0, cpython.tuple_size(arrays)):
        array = out if position < 0 else cpython.tuple_item(arrays, position)
        if cpython.type_of(array) != plan[_NDARRAY]:
            return declined
        data, its_rank, its_extents, its_dtype, flags = cpython.array_fields(array)
        order &= flags
        if order == 0 or its_rank != rank or its_dtype != dtype:
            return declined
        for axis in range(rank):
            if its_extents[axis] != extents[axis]:
                return declined
        if position < 0:
            if flags & cpython.WRITEABLE == 0:
                return declined
        elif out and abs(data - words[0]) < count * plan[_ITEMSIZE]:
            if data != words[0]:
                return declined
            in_place = True
        words[used] = data
        used += 1
    return count, used, in_place
