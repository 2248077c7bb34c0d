"""Copies between host and device, on the device's current stream, and waits for them."""

import functools
import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..runtime.arguments import address
from ..runtime.layout import Shape, Strides
from . import cuda, driver

# Of one staging buffer. Pieces of 2 to 4 MiB were fastest.
_PIECE_BYTES = 4 << 20

# The driver packs pageable memory on one core, and for most widths takes 0.3 to 0.7 µs a row.
_SMALL_BYTES = 1 << 20
_FEW_ROWS = 64
# It is far quicker with widths that are multiples of 16, or of 4 below that.
_FEW_ROUND_ROWS = {driver.TO_DEVICE: 4096, driver.TO_HOST: 1024}
# From pinned memory it takes 1.4 ns a row at least. The cores beat that by packing the narrowest
# rows, and a kernel by spreading packed ones, once there are enough to repay the start.
_PACKED_BY_CORES = 8, 50_000  # the widest row, and the fewest rows
_SPREAD_BY_KERNEL = 63, 8192


class _Route(NamedTuple):
    rows: driver.Pitched | None  # for the driver, if that is best for pinned memory
    is_small: bool  # whether it is best for pageable memory too


def transfer(src: Any, out: Any) -> None:
    """For arrays that are alike and not empty, one of them on a device."""
    import cupy

    uploads = isinstance(src, np.ndarray)
    host, device, kind = (src, out, driver.TO_DEVICE) if uploads else (out, src, driver.TO_HOST)
    if device.data.device_id != driver.runtime().getDevice():
        with device.device:
            return transfer(src, out)

    stream = cupy.cuda.get_current_stream()
    rows, is_small = _route(src.shape, out.strides, src.strides, src.itemsize, kind)
    if rows and (is_small or driver.is_pinned(address(host))):
        rows.start(address(out), address(src), kind, stream.ptr)
        stream.synchronize()
    else:
        _in_pieces(*_in_host_order(host, device), uploads, stream)


@functools.lru_cache(maxsize=1024)
def _route(shape: Shape, out: Strides, src: Strides, itemsize: int, kind: int) -> _Route:
    rows = driver.pitched(shape, out, src, itemsize)
    if rows is None or _is_narrow(rows, *_PACKED_BY_CORES):
        return _Route(None, False)
    is_round = rows.width % (16 if rows.width > 16 else 4) == 0
    most_rows = _FEW_ROUND_ROWS[kind] if is_round else _FEW_ROWS
    return _Route(rows, rows.height <= most_rows and rows.width * rows.height <= _SMALL_BYTES)


def _is_narrow(rows: driver.Pitched, widest: int, fewest: int) -> bool:
    return rows.width <= widest and rows.height >= fewest


def _in_pieces(host: np.ndarray, device: Any, uploads: bool, stream: Any) -> None:
    import cupy

    most = min(host.size, max(1, _PIECE_BYTES // host.itemsize))
    pairs = ((host[index], device[index]) for index in pieces(host.shape, most))
    is_pinned = driver.is_pinned(address(host))
    try:
        if is_pinned and host.flags.c_contiguous:
            for src, out in pairs if uploads else (pair[::-1] for pair in pairs):
                _cross(src, out, stream)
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


def _cross(src: Any, out: Any, stream: Any) -> None:
    """Queue the copy of a piece whose end on the host is pinned and contiguous."""
    import cupy

    uploads = isinstance(src, np.ndarray)
    rows = driver.pitched(src.shape, out.strides, src.strides, src.itemsize)
    if rows and not _is_narrow(rows, *_SPREAD_BY_KERNEL):
        kind = driver.TO_DEVICE if uploads else driver.TO_HOST
        rows.start(address(out), address(src), kind, stream.ptr)
        return
    packed = cupy.ndarray(src.shape, src.dtype)
    if uploads:
        _cross(src, packed, stream)
        cuda.copy_checked(packed, out)
    else:
        cuda.copy_checked(src, packed)
        _cross(packed, out, stream)


def _upload(staged: Iterator[tuple], stream: Any) -> None:
    from . import cpu

    for number, (on_host, stage, on_device) in enumerate(staged):
        # The device reads memory faster than it reads the cores' caches: 40 against 23 GB/s.
        cpu.copy_checked(on_host, stage, past_the_cache=True)
        if number:
            stream.synchronize()  # frees the other stage for the next piece
        _cross(stage, on_device, stream)


def _download(staged: Iterator[tuple], stream: Any) -> None:
    from . import cpu

    arrived = None
    for on_host, stage, on_device in staged:
        _cross(on_device, stage, stream)
        if arrived:
            cpu.copy_checked(*arrived, past_the_cache=True)
        stream.synchronize()
        arrived = stage, on_host
    if arrived:
        cpu.copy_checked(*arrived, past_the_cache=True)
