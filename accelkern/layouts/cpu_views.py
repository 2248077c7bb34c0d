"""A triad over Numba's flat, any-layout or C-layout arrays."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import carray
from numba.np.unsafe.ndarray import to_fixed_tuple
from numpy.lib.stride_tricks import as_strided

from ..runtime import jit
from ..runtime.intrinsics import pointer
from .variants import ViewVariant

# The task's words. Each array's is followed by the address of its strides.
_SCALAR, _SHAPE, _B, _C, _OUT = 0, 1, 2, 4, 6


def words(b: np.ndarray, c: np.ndarray, s: np.generic, out: np.ndarray) -> list[object]:
    arrays = [word for array in (b, c, out) for word in (array, np.array(array.strides, np.int64))]
    return [s, np.array(out.shape, np.int64), *arrays]


@jit.task
def task(variant: ViewVariant) -> Callable:
    element, rank = variant.dtype.type, variant.rank
    wrap = {"raw": _flat, "strided": _any_layout, "unit stride": _c_layout}[variant.form]
    locate = _offset if variant.form == "raw" else _indices
    split = _row if rank == 2 else _plane_and_row

    def body(words: Any, start: int, stop: int, _chunk: int) -> None:
        s = pointer(words[_SCALAR], element)[0]
        shape = to_fixed_tuple(_integers(words[_SHAPE]), rank)
        b_strides = to_fixed_tuple(_integers(words[_B + 1]), rank)
        c_strides = to_fixed_tuple(_integers(words[_C + 1]), rank)
        out_strides = to_fixed_tuple(_integers(words[_OUT + 1]), rank)
        b = wrap(pointer(words[_B], element), shape, b_strides)
        c = wrap(pointer(words[_C], element), shape, c_strides)
        out = wrap(pointer(words[_OUT], element), shape, out_strides)
        # Unsigned, or Numba would test every index for a negative value to count from the end.
        for row in range(np.uint64(start), np.uint64(stop)):
            outer = split(row, shape)
            for column in range(np.uint64(shape[-1])):
                at = locate(outer + (column,), shape)  # noqa: RUF005  (Numba cannot unpack here)
                out[at] = b[at] + s * c[at]

    return body


@jit.helper
def _integers(address: int) -> Any:
    return carray(pointer(address, np.int64), 3)


@jit.helper
def _flat(data: Any, shape: Any, _strides: Any) -> Any:
    return carray(data, carray(data, shape).size)


@jit.helper
def _any_layout(data: Any, shape: Any, strides: Any) -> Any:
    return as_strided(carray(data, shape), shape, strides)


@jit.helper
def _c_layout(data: Any, shape: Any, _strides: Any) -> Any:
    return carray(data, shape)


@jit.helper
def _row(row: int, _shape: Any) -> Any:
    return (row,)


@jit.helper
def _plane_and_row(row: int, shape: Any) -> Any:
    return divmod(row, np.uint64(shape[1]))


@jit.helper
def _indices(indices: Any, _shape: Any) -> Any:
    return indices


@jit.helper
def _offset(indices: Any, shape: Any) -> Any:
    offset = indices[0]
    for axis in range(1, len(indices)):
        offset = offset * np.uint64(shape[axis]) + indices[axis]
    return offset
