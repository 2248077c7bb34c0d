"""Structured arrays as plain bytes. What lies between their fields may be other fields' data."""

import functools

import numpy as np

from ..runtime import arguments
from ..runtime.arguments import Array


def parts(src: Array, out: Array) -> list[tuple[Array, Array]]:
    """Pairs of views without fields that make up the copy."""
    if src.dtype.names is None:
        return [(src, out)]
    return [(_bytes(src, *run), _bytes(out, *run)) for run in _runs(src.dtype)]


@functools.lru_cache(maxsize=64)
def _runs(dtype: np.dtype) -> list[list[int]]:
    """Where each run of bytes that belong to fields starts and stops."""
    return np.flatnonzero(np.diff(_in_fields(dtype), prepend=0, append=0)).reshape(-1, 2).tolist()


def _in_fields(dtype: np.dtype) -> np.ndarray:
    if dtype.subdtype:
        element, shape = dtype.subdtype
        return np.tile(_in_fields(element), np.prod(shape))
    used = np.full(dtype.itemsize, dtype.fields is None or dtype.kind != "V")
    for field, offset, *_ in (dtype.fields or {}).values():
        used[offset : offset + field.itemsize] |= _in_fields(field)
    return used


def _bytes(array: Array, start: int, stop: int) -> Array:
    if arguments.is_cuda(array):
        shape, strides = (*array.shape, stop - start), (*array.strides, 1)
        return type(array)(shape, np.uint8, array.data + start, strides)
    return array[..., None].view(np.uint8)[..., start:stop]
