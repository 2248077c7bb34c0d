"""Runs an expression over NumPy arrays."""

from typing import Any

import numpy as np

from ..runtime import host, layout, rows, threads
from . import cpu_entry
from .cpu_loops import row_task
from .engine import Loop

# Bytes of traffic in one chunk. About 1 µs from L2, which is what handing it to a thread costs.
_CHUNK_BYTES = 128 << 10
# A strided element costs about as much as 64 contiguous bytes.
_STRIDED_GRAIN = _CHUNK_BYTES // 64


class Compiled:
    empty_like = staticmethod(host.empty_like)

    def __init__(self, loop: Loop, constants: tuple) -> None:
        self._loop, self.constants = loop, constants
        self._total = np.dtype(np.int64 if loop.dtype.kind in "iu" else np.float64)
        self._wrap = None
        if loop.dtype.kind in "iu":
            self._wrap = int(np.iinfo(loop.dtype).min), 1 << 8 * loop.dtype.itemsize
        operands = loop.expression.arrays + (not loop.sums)
        traffic = operands * loop.dtype.itemsize
        # A power of two, so that all chunks start equally aligned.
        self._grain = 1 << (_CHUNK_BYTES // traffic).bit_length()
        # Past the cache, an ordinary store would first read the line that it overwrites.
        self._cached_count = host.cache_bytes() // traffic
        self._plan = np.array(
            [
                threads.POOL_ADDRESS,
                row_task(loop, (1,) * operands),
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
        least = self._grain if self._pace(collapsed.axes[0].strides) else _STRIDED_GRAIN
        walk = rows.walk(collapsed, cpu_entry.grain_for.py_func(count, least))
        pace = self._pace(walk.strides)
        task = row_task(loop, pace)
        if pace is None or 0 in pace:  # small views like this one can now take the short way
            self._plan[cpu_entry.STRIDED_TASK] = row_task(loop, None)
        if loop.sums:
            partials = np.zeros(walk.chunks, self._total)
            walk.run(task, operands, *scalars, partials, *walk.strides)
            return self._finished(partials.cumsum()[-1])
        bypass_cache = count > self._cached_count and not any(array is out for array in arrays)
        walk.run(task, operands, *scalars, bypass_cache, *walk.strides)
        return out

    def _pace(self, strides: tuple[int, ...]) -> tuple[int, ...] | None:
        """The strides in elements, if every array is dense or repeats one element."""
        size = self._loop.dtype.itemsize
        return tuple([step // size for step in strides]) if {0, size} >= set(strides) else None

    def _finished(self, total: Any) -> np.generic:
        if self._wrap is not None:
            least, values = self._wrap
            total = (int(total) - least) % values + least
        return self._loop.dtype.type(total)
