"""Runs an expression over NumPy arrays."""

from typing import Any

import numpy as np

from ..runtime import host, layout, rows, threads
from . import cpu_entry
from .cpu_loops import row_task
from .engine import Loop

# Bytes of traffic in one chunk. About 1 µs from L2, which is what handing it to a thread costs.
_CHUNK_BYTES = 128 << 10
# A strided element costs about as much as this many contiguous bytes.
_STRIDED_BYTES = 64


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
                0,
            ],
            np.int64,
        )
        self._plan_address = self._plan.ctypes.data
        self._entry = cpu_entry.entry(self._total.name if loop.sums else None)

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

        strides = tuple([array.strides for array in operands])
        collapsed = layout.collapse(arrays[0].shape, strides, loop.dtype.itemsize)
        dense = (loop.dtype.itemsize,) * len(operands)
        least = (
            self._grain if collapsed.axes[0].strides == dense else _CHUNK_BYTES // _STRIDED_BYTES
        )
        walk = rows.walk(collapsed, cpu_entry.grain_for.py_func(count, least))
        task = row_task(loop, walk.strides == dense)
        if walk.strides != dense:
            self._plan[cpu_entry.STRIDED_TASK] = task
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
