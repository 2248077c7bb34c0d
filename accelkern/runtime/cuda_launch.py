"""Launches a kernel straight through the CUDA driver.

RawKernel makes an object of every argument on every call, which a short kernel waits for. Here
what a shape of call fixes is written once, and each call adds only its addresses and scalars.
"""

import ctypes
import functools
import struct
import sys
from collections.abc import Callable, Sequence
from typing import Any

# launch(values) queues the kernel on the current stream.
Launch = Callable[[Sequence[Any]], None]
# A parameter that each call gives, as its code in the module `struct`: "q", "Q", "f" or "d". Or a
# C struct that is the same for all calls, as its int64 members. An integer may be wider than the
# kernel's parameter, which takes its low bytes.
Parameter = str | Sequence[int]
ADDRESS = "Q"

# CUlaunchConfig: the grid, the block and the shared memory; then the stream and no attributes.
_GEOMETRY, _STREAM = struct.Struct("=7I4x"), "=Q16x"
_SLOT_BYTES = 8


def bound(
    raw: Any, blocks: int, threads: int, parameters: Sequence[Parameter], shared_bytes: int = 0
) -> Launch:
    """A launch of this RawKernel on the current device, which lacks only the calls' values."""
    cuda, launch_kernel = sys.modules["cupy"].cuda, _driver().cuLaunchKernelEx
    function, current_stream = raw.kernel, cuda.get_current_stream
    geometry = _GEOMETRY.pack(blocks, 1, 1, threads, 1, 1, shared_bytes)
    codes = [each for each in parameters if isinstance(each, str)]
    varying = struct.Struct(_STREAM + "".join(codes).replace("f", "f4x"))
    write, stream_at = varying.pack_into, _GEOMETRY.size
    # A call borrows a buffer, since the driver reads it while other threads run.
    idle: list[tuple[Any, tuple]] = []

    def launch(values: Sequence[Any]) -> None:
        try:
            borrowed = idle.pop()
        except IndexError:
            borrowed = _new_buffer(function.ptr, geometry, parameters)
        buffer, driver_arguments = borrowed
        write(buffer, stream_at, current_stream().ptr, *values)
        if launch_kernel(*driver_arguments):
            cuda.runtime.setDevice(cuda.runtime.getDevice())  # a new thread has no context yet
            if status := launch_kernel(*driver_arguments):
                raise cuda.driver.CUDADriverError(status)
        idle.append(borrowed)

    return launch


def _new_buffer(function: int, geometry: bytes, parameters: Sequence[Parameter]) -> tuple:
    """Holds the configuration, the calls' values and the structs. Gives the driver's arguments."""
    slot_at = len(geometry) + struct.calcsize(_STREAM)
    slots = sum(isinstance(each, str) for each in parameters)
    data, offsets = geometry.ljust(slot_at + slots * _SLOT_BYTES, b"\0"), []
    for parameter in parameters:
        if isinstance(parameter, str):
            offsets.append(slot_at)
            slot_at += _SLOT_BYTES
        else:
            offsets.append(len(data))
            data += struct.pack(f"={len(parameter)}q", *parameter)
    buffer = ctypes.create_string_buffer(data)
    addresses = (ctypes.c_void_p * len(offsets))(*[ctypes.addressof(buffer) + at for at in offsets])
    return buffer, (ctypes.byref(buffer), ctypes.c_void_p(function), ctypes.byref(addresses), None)


@functools.cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
