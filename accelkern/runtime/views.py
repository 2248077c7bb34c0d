"""NumPy and CuPy arrays over memory that another library owns."""

import types
from typing import Any

import numpy as np

from . import layout
from .layout import Shape, Strides

HOST = -1  # in place of a CUDA device's number


def dtype_named(name: str) -> np.dtype:
    """Raises a TypeError for a name that NumPy does not know."""
    if name not in np.sctypeDict:
        import ml_dtypes  # noqa: F401  (slow to import; it teaches NumPy bfloat16 and 8-bit floats)

    return np.dtype(name)


def view_at(address: int, shape: Shape, strides: Strides, dtype: np.dtype, device: int) -> Any:
    """The strides count elements. The view does not keep the memory alive."""
    strides = tuple(step * dtype.itemsize for step in strides)
    begin, end = (0, 0) if 0 in shape else layout.span(shape, strides, dtype.itemsize)
    if device == HOST:
        if begin == end:
            return np.empty(shape, dtype)
        interface = {"data": (address + begin, False), "shape": (end - begin,), "typestr": "|u1"}
        data = np.asarray(types.SimpleNamespace(__array_interface__=interface | {"version": 3}))
        return np.ndarray(shape, dtype, data, -begin, strides)

    import cupy

    memory = cupy.cuda.UnownedMemory(address + begin, end - begin, None, device)
    with cupy.cuda.Device(device):
        if begin == end:
            return cupy.ndarray(shape, dtype)
        return cupy.ndarray(shape, dtype, cupy.cuda.MemoryPointer(memory, -begin), strides)
