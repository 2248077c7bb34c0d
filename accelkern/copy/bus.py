"""Copies between host and device, on the device's current stream, and waits for them."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..runtime.arguments import address
from ..runtime.layout import Shape
from . import cuda, driver

# Of one staging buffer. Pieces of 2 to 4 MiB were fastest.
_PIECE_BYTES = 4 << 20
_PINNED = 1  # cudaMemoryTypeHost

# The driver packs pageable memory on one core, and takes 0.3 to 0.7 µs a row for most widths.
_SMALL_BYTES = 1 << 20
_FEW_ROWS = 32
_FEW_ROUND_ROWS = 1024
# From pinned memory a row takes it at least as long as packing this many bytes takes us,
_ROW_COST_BYTES = 28
# and we need as long as for this many to get going.
_START_COST_BYTES = 800_000


def transfer(src: Any, out: Any) -> None:
    """For arrays that are alike and not empty, one of them on a device."""
    import cupy

    uploads = isinstance(src, np.ndarray)
    host, device = (src, out) if uploads else (out, src)
    if device.data.device_id != cupy.cuda.runtime.getDevice():
        with device.device:
            return transfer(src, out)

    stream = cupy.cuda.get_current_stream()
    rows = driver.pitched(src.shape, out.strides, src.strides, src.itemsize)
    try:
        if rows and (_is_small(rows) or (not _is_narrow(rows) and _is_pinned(host))):
            _start(rows, src, out)
            return
        host, device = _in_host_order(host, device)
        most = min(host.size, max(1, _PIECE_BYTES // host.itemsize))
        pairs = ((host[index], device[index]) for index in pieces(host.shape, most))
        is_pinned = _is_pinned(host)
        if is_pinned and host.flags.c_contiguous:
            for pair in pairs:
                _cross(*(pair if uploads else pair[::-1]))
            return
        if is_pinned:
            stream.synchronize()  # earlier work may still be writing it
        # Two take turns, so that the cores fill or empty one while the other crosses. They go
        # back to CuPy's pool only after the wait below.
        count = 1 if most == host.size else 2
        stages = [cupy.cuda.alloc_pinned_memory(most * host.itemsize) for _ in range(count)]
        staged = (
            (on_host, np.ndarray(on_host.shape, host.dtype, stage), on_device)
            for (on_host, on_device), stage in zip(pairs, itertools.cycle(stages))
        )
        (_upload if uploads else _download)(staged, stream)
    finally:
        stream.synchronize()


def _is_small(rows: driver.Pitched) -> bool:
    most_rows = _FEW_ROUND_ROWS if rows.width.bit_count() == 1 else _FEW_ROWS
    return rows.height <= most_rows and rows.width * rows.height <= _SMALL_BYTES


def _is_narrow(rows: driver.Pitched) -> bool:
    return rows.height * (_ROW_COST_BYTES - rows.width) > _START_COST_BYTES


def _is_pinned(host: np.ndarray) -> bool:
    import cupy

    return cupy.cuda.runtime.pointerGetAttributes(address(host)).type == _PINNED


def _start(rows: driver.Pitched, src: Any, out: Any) -> None:
    kind = driver.TO_DEVICE if isinstance(src, np.ndarray) else driver.TO_HOST
    rows.start(address(out), address(src), kind)


def _in_host_order(host: np.ndarray, device: Any) -> tuple[np.ndarray, Any]:
    """Views whose C order follows the host's memory, which leaves transposing to the device."""
    order = sorted(range(host.ndim), key=lambda axis: -abs(host.strides[axis]))
    return host.transpose(order), device.transpose(order)


def pieces(shape: Shape, most: int) -> Iterator[tuple]:
    """Indices that cut an array, in C order, into views of at most that many elements."""
    if math.prod(shape) <= most:
        yield (...,)
        return
    axis = next(axis for axis in range(len(shape)) if math.prod(shape[axis + 1 :]) <= most)
    step = most // math.prod(shape[axis + 1 :])
    for outer in itertools.product(*map(range, shape[:axis])):
        for start in range(0, shape[axis], step):
            yield *outer, slice(start, start + step)


def _cross(src: Any, out: Any) -> None:
    """Queue the copy of a piece whose end on the host is pinned and contiguous."""
    import cupy

    rows = driver.pitched(src.shape, out.strides, src.strides, src.itemsize)
    if rows and not _is_narrow(rows):
        _start(rows, src, out)
        return
    packed = cupy.ndarray(src.shape, src.dtype)
    if isinstance(src, np.ndarray):
        _cross(src, packed)
        cuda.copy_checked(packed, out)
    else:
        cuda.copy_checked(src, packed)
        _cross(packed, out)


def _upload(staged: Iterator[tuple], stream: Any) -> None:
    from . import cpu

    for number, (on_host, stage, on_device) in enumerate(staged):
        cpu.copy_checked(on_host, stage)
        if number:
            stream.synchronize()  # frees the other stage for the next piece
        _cross(stage, on_device)


def _download(staged: Iterator[tuple], stream: Any) -> None:
    from . import cpu

    arrived = None
    for on_host, stage, on_device in staged:
        _cross(on_device, stage)
        if arrived:
            cpu.copy_checked(*arrived)
        stream.synchronize()
        arrived = stage, on_host
    if arrived:
        cpu.copy_checked(*arrived)
