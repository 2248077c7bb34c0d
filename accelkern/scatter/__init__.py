"""Sums of values by index: numpy.add.at and numpy.bincount, on either back end."""

import contextlib
import functools
import operator
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from ..copy import copy
from ..runtime import arguments, dispatch
from ..runtime.arguments import Array
from ..runtime.foreign import Parameters
from .kinds import MOST_BINS, Kind


def scatter_add(
    out: Array, indices: Array, values: Any, mode: Literal["raise", "drop"] = "raise"
) -> Array:
    """Add each value to ``out[index]``, as `numpy.add.at` does.

    Floats are added in no fixed order.

    Parameters
    ----------
    out : array
        A one-dimensional NumPy, CuPy or DLPack array of a float or integer dtype.
    indices : array
        Integers, in any shape. A negative index counts from the end.
    values : array or scalar
        One value for all indices, or an array with the shape of `indices` and the dtype of `out`.
    mode : {"raise", "drop"}, optional
        What an index out of range does. To raise, a call on a GPU waits until the indices are
        checked. "drop" leaves its update out, never waits, and can be captured in a CUDA graph.

    Returns
    -------
    array
        `out`.

    Raises
    ------
    IndexError
        If an index is out of range and `mode` is "raise". `out` is then left as it was.
    TypeError
        If an argument has the wrong type or dtype, or host and device arrays are mixed.
    ValueError
        If a shape or `mode` is wrong, devices differ, a scalar does not fit, or `out` cannot be
        written.

    Examples
    --------
    >>> ak.scatter_add(np.zeros(4), np.array([2, 0, 2, -1]), np.array([1.0, 2.0, 3.0, 4.0]))
    array([2., 0., 4., 4.])
    >>> ak.scatter_add(np.zeros(4), np.array([2, 9]), 1, mode="drop")
    array([0., 0., 1., 0.])
    """
    if mode == "raise":
        return _add(out, indices, values)
    if mode != "drop":
        raise ValueError(f"mode is {mode!r}, but must be 'raise' or 'drop'")
    return _drop_dispatcher.call(out, indices, values)


def bincount(indices: Array, weights: Array = None, minlength: int = 0) -> Array:
    """Count how often each index occurs, or sum its weights, as `numpy.bincount` does.

    Parameters
    ----------
    indices : array
        A one-dimensional NumPy, CuPy or DLPack array of integers or booleans, none negative.
    weights : array, optional
        Floats, integers or booleans, with the shape of `indices`.
    minlength : int, optional
        The fewest bins that the result has.

    Returns
    -------
    array
        ``max(indices.max() + 1, minlength)`` bins: int64 counts, or float64 sums of weights.

    Raises
    ------
    TypeError
        If an argument has the wrong type or dtype, or host and device arrays are mixed.
    ValueError
        If an index or `minlength` is negative or too large, a shape is wrong, or devices differ.

    Examples
    --------
    >>> ak.bincount(np.array([2, 0, 2]), minlength=4)
    array([1, 0, 2, 0])
    """
    return _count(indices, weights, minlength)


def _checked_add(out: Array, indices: Array, values: Any, drops: bool = False) -> Array:
    given = out, indices, values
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
    if indices.size == 0 or (drops and out.size == 0):
        return out

    kind = Kind(out.dtype, indices.dtype, values.dtype if "values" in inputs else None, drops)
    compiled = _compiled(dispatch.backend(__name__, out).adder, kind)
    (_drop_dispatcher if drops else _add_dispatcher).open(compiled, given, cpu_keys=2)
    flat = _flattened(list(inputs.values()))
    flat = [copy(array) if arguments.may_overlap(array, out) else array for array in flat]
    if drops and not arguments.is_cuda(out):
        flat = _in_range(flat, out.size)
        if flat[0].size == 0:
            return out
    values = flat[1] if "values" in inputs else values
    if out.size == 0 or compiled.run(out, flat[0], values) is None:
        least, largest = _extremes(indices)
        raise IndexError(
            f"indices holds {largest if largest >= out.size else least}, "
            f"which is out of bounds for out of size {out.size}"
        )
    return out


def _checked_count(indices: Array, weights: Array, minlength: int) -> Array:
    given = indices, weights, minlength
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
    compiled = _compiled(dispatch.backend(__name__, indices).counter, kind)
    if [array.dtype for array in flat] == [array.dtype for array in inputs.values()]:
        _count_dispatcher.open(compiled, given, cpu_keys=2)
    result = compiled.run(flat[0], None if weights is None else flat[1], minlength)
    if result is None:
        least, largest = _extremes(indices)
        if least < 0:
            raise ValueError(f"indices holds {least}, but bincount takes no negative index")
        raise ValueError(f"indices holds {largest}, which is more bins than an array can have")
    return result


_ADD_PARAMETERS = Parameters(("out", "indices", "values"), written=0)
_COUNT_PARAMETERS = Parameters(("indices", "weights", "minlength"), written=None)
_add_dispatcher = dispatch.Dispatcher(
    _checked_add, _ADD_PARAMETERS, lambda call: globals().update(_add=call)
)
_drop_dispatcher = dispatch.Dispatcher(functools.partial(_checked_add, drops=True), _ADD_PARAMETERS)
_count_dispatcher = dispatch.Dispatcher(
    _checked_count, _COUNT_PARAMETERS, lambda call: globals().update(_count=call)
)
_add, _count = _add_dispatcher.call, _count_dispatcher.call


def _in_range(updates: list[np.ndarray], bins: int) -> list[np.ndarray]:
    """The indices and any values, less the bad updates, which the CPU's kernels would decline."""
    is_good = (updates[0] >= -bins) & (updates[0] < bins)
    return updates if is_good.all() else [array[is_good] for array in updates]


def _as_numbers(array: Array) -> Array:
    """Booleans as 0 and 1, for the GPU. Any byte but 0 is a True, and images often store 255."""
    if array.dtype != bool or not arguments.is_cuda(array):
        return array
    with array.device:
        return (array.view(np.uint8) != 0).view(np.uint8)


def _length(name: str, value: Any) -> int:
    try:
        length = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {type(value).__name__}") from None
    if not 0 <= length < MOST_BINS:
        raise ValueError(f"{name} is {length}, but must be at least 0 and below 2**60")
    return length


@functools.cache
def _compiled(compile_for: Callable, kind: Kind) -> dispatch.Compiled:
    """Its `run` returns None, with nothing written, if an index is out of range."""
    return compile_for(kind)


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
