"""CUDA's driver, called directly, so that the harness needs no GPU library of its own."""

import ctypes
import dataclasses
import enum
import functools
import math
import sys
import weakref
from typing import Any

import numpy as np

from .job import Skip

_OUT_OF_MEMORY, _STUB_LIBRARY, _NO_DEVICE = 2, 34, 100
_Address, _Size = ctypes.c_uint64, ctypes.c_size_t


class Attribute(enum.IntEnum):
    """The driver's numbers for what it can tell of a device."""

    CLOCK_KHZ = 13
    PROCESSORS = 16
    IS_INTEGRATED = 18
    MEMORY_CLOCK_KHZ = 36
    MEMORY_BUS_BITS = 37
    L2_BYTES = 38
    GENERATION = 75


@functools.cache
def _library() -> ctypes.CDLL:
    try:
        library = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        raise Skip("no GPU: there is no CUDA driver") from None
    if library.cuInit(0) in (_STUB_LIBRARY, _NO_DEVICE):
        raise Skip("no GPU: the CUDA driver finds no device")
    return library


def _call(name: str, *arguments: Any) -> None:
    if status := getattr(_library(), name)(*arguments):
        text = ctypes.c_char_p(b"unknown error")
        _library().cuGetErrorString(status, ctypes.byref(text))
        kind = MemoryError if status == _OUT_OF_MEMORY else RuntimeError
        raise kind(f"{name}: {(text.value or b'unknown error').decode()}")


def start() -> None:
    """Enter the first visible GPU's primary context, which CuPy, PyTorch and JAX all share."""
    _call("cuInit", 0)
    context = ctypes.c_void_p()
    _call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
    _call("cuCtxSetCurrent", context)


def has_current_context() -> bool:
    context = ctypes.c_void_p()
    _call("cuCtxGetCurrent", ctypes.byref(context))
    return bool(context)


def attribute(which: Attribute) -> int:
    value = ctypes.c_int()
    _call("cuDeviceGetAttribute", ctypes.byref(value), int(which), 0)
    return value.value


def bus_id() -> str:
    text = ctypes.create_string_buffer(32)
    _call("cuDeviceGetPCIBusId", text, len(text), 0)
    return text.value.decode()


def copy(source: int, destination: int, nbytes: int) -> None:
    """Start a copy between two addresses on the device."""
    _call("cuMemcpyDtoDAsync_v2", _Address(destination), _Address(source), _Size(nbytes), None)


def release_persisting_lines() -> None:
    """Let L2 evict the lines that a kernel marked to stay. Old cards have none, and refuse."""
    _library().cuCtxResetPersistingL2Cache()


class Allocation:
    """Device memory, which is freed when nothing refers to it."""

    def __init__(self, nbytes: int) -> None:
        address = _Address()
        _call("cuMemAlloc_v2", ctypes.byref(address), _Size(max(nbytes, 1)))
        self.address, self.nbytes = address.value, nbytes
        weakref.finalize(self, _library().cuMemFree_v2, address).atexit = False


@dataclasses.dataclass(frozen=True)
class RawArray:
    """A contiguous array on the GPU that belongs to no library. Each can be given a view of it."""

    allocation: Allocation
    address: int
    shape: tuple[int, ...]
    dtype: np.dtype

    @classmethod
    def zeros(cls, nbytes: int) -> "RawArray":
        allocation = Allocation(nbytes)
        array = cls(allocation, allocation.address, (nbytes,), np.dtype(np.uint8))
        array.set_bytes(0)
        _call("cuCtxSynchronize")
        return array

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        data = self.address, False
        return {"shape": self.shape, "typestr": self.dtype.str, "data": data, "version": 2}

    def __getitem__(self, part: Any) -> "RawArray":
        """All of it for `...`, or a run of its elements for a slice."""
        if part is ...:
            return self
        if not isinstance(part, slice) or part.step not in (None, 1):
            raise TypeError("an array of no library takes only slices without a step")
        run = range(self.size)[part]
        address = self.address + run.start * self.dtype.itemsize
        return dataclasses.replace(self, address=address, shape=(len(run),))

    def view(self, dtype: Any) -> "RawArray":
        dtype = np.dtype(dtype)
        return dataclasses.replace(self, shape=(self.nbytes // dtype.itemsize,), dtype=dtype)

    def reshape(self, shape: tuple[int, ...]) -> "RawArray":
        return dataclasses.replace(self, shape=shape)

    def set_bytes(self, value: int) -> None:
        """Start to set every byte."""
        _call("cuMemsetD8Async", _Address(self.address), value, _Size(self.nbytes), None)

    def download(self) -> np.ndarray:
        values = np.empty(self.shape, self.dtype)
        host = ctypes.c_void_p(values.ctypes.data)
        _call("cuMemcpyDtoH_v2", host, _Address(self.address), _Size(self.nbytes))
        return values

    def fill(self, values: np.ndarray) -> None:
        """Repeat the values over the array: upload them once, then double what is there."""
        values = np.ascontiguousarray(values)
        filled, host = min(values.nbytes, self.nbytes), ctypes.c_void_p(values.ctypes.data)
        _call("cuMemcpyHtoD_v2", _Address(self.address), host, _Size(filled))
        while 0 < filled < self.nbytes:
            copy(self.address, self.address + filled, min(filled, self.nbytes - filled))
            filled *= 2
        _call("cuCtxSynchronize")
