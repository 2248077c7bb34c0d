"""Sums of values by index: numpy.add.at and numpy.bincount, on either back end."""

import contextlib
import functools
import importlib
import operator
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from ..copy import copy
from ..runtime import arguments
from ..runtime.arguments import Array
from .kinds import Kind

# Calls that have passed the checks, by their types and dtypes. A back end's `add_plain` and
# `count_plain` take the next such call unchecked, and decline with None unless all is plain.
_known_adds: dict[tuple, Any] = {}
_known_counts: dict[tuple, Any] = {}


def scatter_add(out: Array, indices: Array, values: Any) -> Array:
    """Add each value to out[index], as numpy.add.at does; returns `out`.

    `values` is a scalar, or an array with the shape of `indices` and the dtype of `out`.
    An index out of range raises IndexError and leaves `out` as it was.
    """
    return _add(out, indices, values)


def bincount(indices: Array, weights: Array = None, minlength: int = 0) -> Array:
    """How often each index occurs (int64), or the sum of its weights (float64)."""
    return _count(indices, weights, minlength)


def _add_in_python(out: Array, indices: Array, values: Any) -> Array:
    try:
        if type(values) is type(out):
            compiled = _known_adds[type(out), out.dtype, indices.dtype, values.dtype]
        else:
            compiled = _known_adds[type(out), out.dtype, indices.dtype, None]
            values = arguments.scalar("values", values, out.dtype)
    except (AttributeError, KeyError, TypeError):
        done = None
    else:
        done = compiled.add_plain(out, indices, values)
    if done is None:
        done = _checked_add(out, indices, values)
    if not done:
        least, largest = _extremes(indices)
        raise IndexError(
            f"indices holds {largest if largest >= out.size else least}, "
            f"which is out of bounds for out of size {out.size}"
        )
    return out


def _count_in_python(indices: Array, weights: Array, minlength: int) -> Array:
    try:
        count_plain = _known_counts[
            type(indices), indices.dtype, None if weights is None else weights.dtype
        ]
    except (AttributeError, KeyError, TypeError):
        return _checked_count(indices, weights, minlength)
    result = count_plain(indices, weights, minlength)
    return _checked_count(indices, weights, minlength) if result is None else result


# Once the CPU back end has run a function, its entry stands in front of that one.
_add: Callable = _add_in_python
_count: Callable = _count_in_python


def _checked_add(out: Array, indices: Array, values: Any) -> bool:
    """Whether all the indices were in range."""
    global _add
    arguments.check_array("out", out)
    inputs = {"indices": indices} | ({} if arguments.is_scalar(values) else {"values": values})
    arguments.check_same_place({"out": out, **inputs})
    arguments.check_dtype("out", out.dtype)
    arguments.check_dtype("indices", indices.dtype, arguments.INTEGERS)
    arguments.check_one_dimension("out", out)
    arguments.check_writable("out", out)
    if "values" in inputs:
        arguments.check_same_dtype({"out": out, "values": values})
        arguments.check_same_shape(inputs)
    else:
        values = arguments.scalar("values", values, out.dtype)
    if indices.size == 0 or out.size == 0:
        return indices.size == 0

    value_dtype = values.dtype if "values" in inputs else None
    compiled = _compiled(arguments.is_cuda(out), Kind(out.dtype, indices.dtype, value_dtype))
    _known_adds[type(out), out.dtype, indices.dtype, value_dtype] = compiled
    if not arguments.is_cuda(out):
        _add = _backend(False).add_in_front_of(_add_in_python)
    flat = _flattened(list(inputs.values()))
    flat = [copy(array) if arguments.may_overlap(array, out) else array for array in flat]
    return compiled.add(out, flat[0], flat[1] if "values" in inputs else values)


def _checked_count(indices: Array, weights: Array, minlength: int) -> Array:
    global _count
    inputs = {"indices": indices} | ({} if weights is None else {"weights": weights})
    arguments.check_same_place(inputs)
    arguments.check_dtype("indices", indices.dtype, (*arguments.INTEGERS, "bool"))
    arguments.check_one_dimension("indices", indices)
    if weights is not None:
        arguments.check_dtype(
            "weights", weights.dtype, (*arguments.FLOATS, *arguments.INTEGERS, "bool")
        )
        arguments.check_same_shape(inputs)
    minlength = _length("minlength", minlength)

    flat = [_as_numbers(array) for array in _flattened(list(inputs.values()))]
    weight_dtype = None if weights is None else flat[1].dtype
    kind = Kind(np.dtype(np.int64 if weights is None else np.float64), flat[0].dtype, weight_dtype)
    compiled = _compiled(arguments.is_cuda(indices), kind)
    if all(array.dtype != bool for array in inputs.values()):
        _known_counts[type(indices), indices.dtype, weight_dtype] = compiled.count_plain
    if not arguments.is_cuda(indices):
        _count = _backend(False).count_in_front_of(_count_in_python)
    result = compiled.count(flat[0], None if weights is None else flat[1], minlength)
    if result is None:
        least, largest = _extremes(indices)
        if least < 0:
            raise ValueError(f"indices holds {least}, but bincount takes no negative index")
        raise ValueError(f"indices holds {largest}, which is more bins than an array can have")
    return result


def _as_numbers(array: Array) -> Array:
    """For the GPU. Any byte but 0 is a True, and images often store 255."""
    if array.dtype != bool or not arguments.is_cuda(array):
        return array
    with array.device:
        return (array.view(np.uint8) != 0).view(np.uint8)


def _length(name: str, value: Any) -> int:
    try:
        length = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {type(value).__name__}") from None
    if length < 0:
        raise ValueError(f"{name} is {length}, but must not be negative")
    return length


@functools.cache
def _compiled(is_cuda: bool, kind: Kind) -> Any:
    return _backend(is_cuda).Compiled(kind)


def _backend(is_cuda: bool) -> ModuleType:
    return importlib.import_module(".cuda" if is_cuda else ".cpu", __package__)


def _flattened(arrays: list[Array]) -> list[Array]:
    """Aligned 1-D arrays with the same pairs of elements: views if possible, else copies."""
    if all(array.flags.f_contiguous for array in arrays):
        arrays = [array.T for array in arrays]
    return [_flat(array) for array in arrays]


def _flat(array: Array) -> Array:
    if any(step % array.itemsize for step in (arguments.address(array), *array.strides)):
        array = copy(array)
    with _device_of(array):
        return array.reshape(-1)


def _extremes(indices: Array) -> tuple[int, int]:
    flat = _flat(indices)
    with _device_of(flat):
        return int(flat.min()), int(flat.max())


def _device_of(array: Array) -> Any:
    return array.device if arguments.is_cuda(array) else contextlib.nullcontext()
