"""The argument rules that kernels share. Each check raises before anything is written."""

import numbers
import sys
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from . import layout, structs

# A NumPy or a CuPy array; in a public function, any that speaks DLPack. CuPy is optional, so its
# type cannot be named.
Array: TypeAlias = Any

FLOATS = ("float16", "bfloat16", "float32", "float64")
INTEGERS = ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")


def is_cuda(value: object) -> bool:
    # Whoever holds a CuPy array has imported CuPy, so there is no need to do it here.
    cupy = sys.modules.get("cupy")
    return cupy is not None and type(value) is cupy.ndarray


def is_array(value: object) -> bool:
    # Other subclasses carry meaning that a kernel would drop: a mask, a unit, matrix algebra.
    return type(value) in (np.ndarray, np.memmap) or is_cuda(value)


def is_scalar(value: object) -> bool:
    if isinstance(value, np.generic) or (type(value) is np.ndarray and value.ndim == 0):
        return value.dtype.kind in "biuf" or value.dtype.type.__name__ == "bfloat16"
    return isinstance(value, numbers.Real)


def check_array(name: str, value: object) -> None:
    if is_array(value):
        return
    if isinstance(value, np.ma.MaskedArray):
        raise TypeError(f"{name} is a masked array, whose mask would be lost; pass {name}.filled()")
    raise TypeError(
        f"{name} must be a NumPy, CuPy or DLPack array, not {type(value).__name__}; "
        "convert it with asarray"
    )


def place(array: Array) -> str:
    return f"an array on GPU {array.data.device_id}" if is_cuda(array) else "an array on the host"


def check_same_place(arrays: Mapping[str, Array]) -> None:
    """Check that all are arrays, and that all live on the host or all on one device."""
    for name, array in arrays.items():
        check_array(name, array)
    (first_name, first), *others = arrays.items()
    for name, array in others:
        if place(array) != place(first):
            error = ValueError if is_cuda(array) and is_cuda(first) else TypeError
            raise error(
                f"{first_name} is {place(first)} but {name} is {place(array)}; "
                "move one of them, since kernels transfer nothing"
            )


def check_alike(arrays: Mapping[str, Array]) -> None:
    check_same_dtype(arrays)
    check_same_shape(arrays)


def check_same_dtype(arrays: Mapping[str, Array]) -> None:
    _check_same("dtype", arrays, TypeError, "nothing is promoted")


def check_same_shape(arrays: Mapping[str, Array]) -> None:
    _check_same("shape", arrays, ValueError, "nothing is broadcast")


def _check_same(what: str, arrays: Mapping[str, Array], error: type, rule: str) -> None:
    (first_name, first), *others = arrays.items()
    expected = getattr(first, what)
    for name, array in others:
        if (found := getattr(array, what)) != expected:
            raise error(f"{first_name} has {what} {expected} but {name} has {found}; {rule}")


def check_one_dimension(name: str, array: Array) -> None:
    if array.ndim != 1:
        raise ValueError(f"{name} has shape {array.shape}, but must have one dimension")


def check_dtype(name: str, dtype: np.dtype, allowed: tuple[str, ...] = FLOATS + INTEGERS) -> None:
    if not dtype.isnative:
        raise TypeError(
            f"{name} has the byte-swapped dtype {dtype.str}; convert it with astype('{dtype.name}')"
        )
    if dtype.name not in allowed:
        raise TypeError(f"{name} has dtype {dtype}, but must have one of {', '.join(allowed)}")


def check_plain_bytes(name: str, dtype: np.dtype) -> None:
    """Check that copying the elements' bytes copies their values."""
    if dtype.hasobject:
        raise TypeError(f"{name} has dtype {dtype}, which holds references instead of values")


def check_writable(name: str, array: Array) -> None:
    if isinstance(array, np.ndarray) and not array.flags.writeable:
        raise ValueError(f"{name} is read-only")
    if layout.overlaps_itself(array.shape, array.strides, array.itemsize):
        raise ValueError(
            f"{name} is broadcast or overlaps itself (shape {array.shape}, strides {array.strides})"
        )


def scalar(name: str, value: Any, dtype: np.dtype) -> np.generic:
    """`value` in the arrays' dtype: floats round to it, integers must fit."""
    if type(value) is float and dtype.kind not in "iu":
        return dtype.type(value)
    if type(value) not in (float, int) and not is_scalar(value):
        raise TypeError(f"{name} must be a real number, not {_described(value)}")
    try:
        if dtype.kind not in "iu":
            return dtype.type(float(value))
        if type(value) is int:
            return dtype.type(value)
        if not float(value).is_integer():
            raise TypeError(f"{name} is {value}, but arrays of {dtype} need a whole number")
        return dtype.type(int(value))
    except OverflowError:
        raise ValueError(f"{name} is {value}, which does not fit in {dtype}") from None


def integer(name: str, value: object) -> int:
    if not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be an integer, not {_described(value)}")
    return int(value)


def _described(value: object) -> str:
    return place(value) if is_array(value) else type(value).__name__


def address(array: Array) -> int:
    return structs.data_address(array) if isinstance(array, np.ndarray) else array.data.ptr


def may_overlap(a: Array, b: Array) -> bool:
    """Whether the byte ranges that two arrays of one place span have anything in common."""
    if isinstance(a, np.ndarray):
        return np.may_share_memory(a, b)
    if a.size == 0 or b.size == 0:
        return False
    nearest, farthest = layout.overlapping_distances(
        layout.span(a.shape, a.strides, a.itemsize), layout.span(b.shape, b.strides, b.itemsize)
    )
    return nearest < address(b) - address(a) < farthest


def is_clobbered_by(source: Array, out: Array) -> bool:
    """Whether writing `out` element by element could change `source` before it is read."""
    if source is out or not may_overlap(source, out):
        return False
    return address(source) != address(out) or source.strides != out.strides
