"""Arrays of any library, by way of DLPack.

The capsules are read here because NumPy's `from_dlpack` knows no bfloat16. A capsule is never
consumed: it keeps the memory alive while it is held, and releases it when it is dropped.
"""

import ctypes
import math
import sys
from ctypes import POINTER, c_char_p, c_int32, c_int64, c_uint8, c_uint16, c_uint32, c_uint64
from typing import Any

import numpy as np

from . import views

_VERSION = 1, 0
CPU, CUDA, _PINNED = 1, 2, 3  # DLDeviceType
_BFLOAT, _BOOL = 4, 6  # DLDataTypeCode
_TYPE_NAMES = {0: "int", 1: "uint", 2: "float", _BFLOAT: "bfloat", 5: "complex"}
_READ_ONLY, _IS_COPIED = 1, 2
_DEFAULT_STREAM = 1  # the protocol's number for CUDA's stream 0


class _Tensor(ctypes.Structure):
    """DLTensor."""

    _fields_ = (
        ("data", c_uint64),
        ("device_type", c_int32),
        ("device", c_int32),
        ("rank", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


class _Versioned(ctypes.Structure):
    """DLManagedTensorVersioned."""

    _fields_ = (
        ("version", c_uint32 * 2),
        ("context_and_deleter", c_uint64 * 2),
        ("flags", c_uint64),
        ("tensor", _Tensor),
    )


class _Functions(ctypes.Structure):
    """DLPackExchangeAPI, as far as it is used."""

    _fields_ = (
        ("version", c_uint32 * 2),
        ("older_table_and_others", c_uint64 * 4),
        ("describe", c_uint64),
    )


def describing_function(cls: type) -> int:
    """The address of describe(array, DLTensor*), which takes no reference; 0 if there is none."""
    if not hasattr(cls, "__dlpack_c_exchange_api__"):  # before DLPack 1.3
        return 0
    table = _Functions.from_address(_opened(cls.__dlpack_c_exchange_api__)[1])
    return table.describe if table.version[0] == _VERSION[0] else 0


def _opened(capsule: object) -> tuple[bytes, int]:
    """A capsule's name and pointer."""
    name_of = ctypes.PYFUNCTYPE(c_char_p, ctypes.py_object)
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, c_char_p)
    name = name_of(("PyCapsule_GetName", ctypes.pythonapi))(capsule)
    return name, pointer_of(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name)


def _contents(capsule: object) -> tuple[_Tensor, int]:
    """The tensor and its flags. Before DLPack 1.0, nothing says that it may be written."""
    name, address = _opened(capsule)
    if name == b"dltensor":
        return _Tensor.from_address(address), _READ_ONLY
    managed = _Versioned.from_address(address)
    if name != b"dltensor_versioned" or managed.version[0] != _VERSION[0]:
        raise BufferError("its capsule is of an unknown version")
    return managed.tensor, managed.flags


def device_of(name: str, array: Any) -> int:
    kind, number = array.__dlpack_device__()
    if kind not in (CPU, CUDA, _PINNED):
        raise TypeError(f"{name} is on a device of DLPack type {kind}, not the CPU or a CUDA GPU")
    return number if kind == CUDA else views.HOST


def view(name: str, array: Any, is_written: bool) -> tuple[Any, object]:
    """A view that is ready for CuPy's current stream, and the capsule that keeps it valid."""
    device, options = device_of(name, array), {}
    if device != views.HOST:
        options["stream"] = sys.modules["cupy"].cuda.get_current_stream().ptr or _DEFAULT_STREAM
    try:
        try:
            capsule = array.__dlpack__(max_version=_VERSION, copy=False, **options)
        except TypeError:  # a library from before DLPack 1.0
            capsule = array.__dlpack__(**options)
        tensor, flags = _contents(capsule)
    except BufferError as error:
        raise TypeError(f"{name} cannot be shared through DLPack: {error}") from error
    if is_written and flags & (_READ_ONLY | _IS_COPIED):
        raise ValueError(
            f"{name} is immutable: this {type(array).__name__} is not shared for writing"
        )
    shape = tuple(tensor.shape[: tensor.rank])
    if tensor.strides:
        strides = tuple(tensor.strides[: tensor.rank])
    else:
        strides = tuple(math.prod(shape[axis + 1 :]) for axis in range(tensor.rank))
    address = tensor.data + tensor.byte_offset
    return views.view_at(address, shape, strides, _dtype(name, tensor), device), capsule


def _dtype(name: str, tensor: _Tensor) -> Any:
    if tensor.lanes == 1 and tensor.bits >= 8:
        if tensor.code == _BOOL:
            return views.dtype_named("bool")
        if tensor.code in _TYPE_NAMES:
            return views.dtype_named(f"{_TYPE_NAMES[tensor.code]}{tensor.bits}")
    raise TypeError(
        f"{name} has an unsupported dtype: DLPack code {tensor.code}, {tensor.bits} bits"
    )


def like(model: Any, result: Any) -> Any:
    """`result` as an array of the library of `model`, or as it is if that has no `from_dlpack`."""
    result = np.asarray(result) if isinstance(result, np.generic) else result
    if hasattr(model, "__array_namespace__"):
        library = model.__array_namespace__()
    else:
        library = sys.modules.get(type(model).__module__.partition(".")[0])
    if not hasattr(library, "from_dlpack"):
        return result
    return library.from_dlpack(_Bfloat16(result) if result.dtype.name == "bfloat16" else result)


class _Bfloat16:
    """Exports an array as 16-bit integers, and corrects the type in the capsule."""

    def __init__(self, array: Any) -> None:
        self._bits = array.view("u2")

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._bits.__dlpack_device__()

    def __dlpack__(self, **options: Any) -> object:
        capsule = self._bits.__dlpack__(**options)
        _contents(capsule)[0].code = _BFLOAT
        return capsule
