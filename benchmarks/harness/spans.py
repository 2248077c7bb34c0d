"""Reads just the start and the end of each of CUPTI's records, straight from its buffers.

cupti-python takes 55 µs to make an object of a record, which would triple the cost of a sample.
The records of kernels, copies and fills have all begun with the same 32 bytes since CUDA 9.
"""

import ctypes
import functools
import os
import struct
from ctypes import CFUNCTYPE, POINTER, c_size_t, c_uint32, c_uint64, c_void_p
from typing import Any, NamedTuple

# About a thousand records. CUPTI clears each buffer, and asks for more as it needs them.
BUFFER_BYTES = 256 << 10
_HEAD = struct.Struct("I12xQQ")


class Span(NamedTuple):
    kind: int
    start: int
    end: int


received: list[Span] = []
_lent_buffers: dict[int, Any] = {}


def receive() -> None:
    """Have CUPTI's records added to `received` from now on. cupti-python must have loaded CUPTI."""
    if status := _library().cuptiActivityRegisterCallbacks(_lend_buffer, _read_buffer):
        raise RuntimeError(f"CUPTI refused to deliver its records, with error {status}")


@functools.cache
def _library() -> ctypes.CDLL:
    for version in range(20, 11, -1):
        try:
            return ctypes.CDLL(f"libcupti.so.{version}", mode=os.RTLD_NOLOAD)
        except OSError:
            continue
    raise OSError("CUPTI is not loaded")


@CFUNCTYPE(None, POINTER(c_void_p), POINTER(c_size_t), POINTER(c_size_t))
def _lend_buffer(address: Any, nbytes: Any, most_records: Any) -> None:
    buffer = (c_uint64 * (BUFFER_BYTES // 8))()
    _lent_buffers[ctypes.addressof(buffer)] = buffer
    address[0], nbytes[0], most_records[0] = ctypes.addressof(buffer), BUFFER_BYTES, 0


@CFUNCTYPE(None, c_void_p, c_uint32, c_void_p, c_size_t, c_size_t)
def _read_buffer(context: int, stream: int, address: int, nbytes: int, used_bytes: int) -> None:
    record = c_void_p()
    arguments = c_void_p(address), c_size_t(used_bytes), ctypes.byref(record)
    while _library().cuptiActivityGetNextRecord(*arguments) == 0:
        received.append(Span(*_HEAD.unpack(ctypes.string_at(record, _HEAD.size))))
    _lent_buffers.pop(address, None)
