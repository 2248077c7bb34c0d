"""Copies between host and device, on the device's current stream, and waits for them."""

import functools
import itertools
import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ..runtime import dispatch, structs
from ..runtime.arguments import address
from ..runtime.cuda import cached_plans
from ..runtime.layout import Shape, Strides
from . import cuda, driver
from .geometry import is_plain

# The size of a staging buffer. Downloads use half, or the cores would fall asleep between pieces.
_PIECE_BYTES = 4 << 20
# The device reads memory faster than it reads the cores' caches, 40 against 23 GB/s, so larger
# copies than this are staged past them.
_CACHED_BYTES = 1 << 20

# The driver packs pageable memory on one core, and for most widths takes 0.3 to 0.7 µs a row.
_SMALL_BYTES = 1 << 20
# It is also quicker than cores that must be woken, for one run of up to this size.
_SMALL_RUN_BYTES = 2 << 20
_FEW_ROWS = 64
# It is far quicker with widths that are multiples of 16, or of 4 below that.
_FEW_ROUND_ROWS = {driver.TO_DEVICE: 4096, driver.TO_HOST: 1024}
# From pinned memory it takes 1.4 ns a row at least. The cores beat that by packing the narrowest
# rows, and a kernel by spreading packed ones, once there are enough to repay the start.
_PACKED_BY_CORES = 8, 50_000  # the widest row, and the fewest rows
_SPREAD_BY_KERNEL = 63, 8192


class _Route(NamedTuple):
    start: driver.Start | None  # the driver's copy, if that is best for pinned memory
    is_small: bool  # whether it is best for pageable memory too


@functools.cache
def compiled() -> dispatch.Compiled:
    import cupy

    current_device, current_stream = cupy.cuda.runtime.getDevice, cupy.cuda.get_current_stream

    def fast_path(given: tuple) -> Any:
        src, out = given
        uploads = type(src) is np.ndarray
        host, device = (src, out) if uploads else (out, src)
        if type(host) is not np.ndarray:
            return None
        shape, dtype, memory = host.shape, host.dtype, device.data
        if device.shape != shape or (device.dtype is not dtype and device.dtype != dtype):
            return None
        if memory.device_id != current_device() or not (uploads or host.flags.writeable):
            return None
        route = _route(shape, out.strides, src.strides, dtype, uploads)
        if route is None:
            return None
        (start, is_small), on_host, stream = route, structs.data_address(host), current_stream()
        if start and (is_small or driver.is_pinned(on_host)):
            if uploads:
                start(memory.ptr, on_host, stream.ptr)
            else:
                start(on_host, memory.ptr, stream.ptr)
            stream.synchronize()
        else:
            _in_pieces(*_in_host_order(host, device), uploads, stream)
        return out

    def run(src: Any, out: Any) -> Any:
        src, out = (np.asarray(x) if isinstance(x, np.ndarray) else x for x in (src, out))
        with (out if isinstance(src, np.ndarray) else src).device:
            return dispatch.accepted(fast_path((src, out)))

    return dispatch.Compiled(run, fast_path)


@cached_plans
def _route(
    shape: Shape, out: Strides, src: Strides, dtype: np.dtype, uploads: bool
) -> _Route | None:
    if not is_plain(shape, out, dtype):
        return None
    rows = driver.pitched(shape, out, src, dtype.itemsize)
    if rows is None or _is_narrow(rows, *_PACKED_BY_CORES):
        return _Route(None, False)
    kind = driver.TO_DEVICE if uploads else driver.TO_HOST
    is_round = rows.width % (16 if rows.width > 16 else 4) == 0
    most_rows = _FEW_ROUND_ROWS[kind] if is_round else _FEW_ROWS
    most_bytes = _SMALL_RUN_BYTES if rows.height == 1 else _SMALL_BYTES
    is_small = rows.height <= most_rows and rows.width * rows.height <= most_bytes
    return _Route(rows.starter(kind), is_small)


def _is_narrow(rows: driver.Pitched, widest: int, fewest: int) -> bool:
    return rows.width <= widest and rows.height >= fewest


def _in_pieces(host: np.ndarray, device: Any, uploads: bool, stream: Any) -> None:
    most = min(host.size, max(1, _PIECE_BYTES // (1 if uploads else 2) // host.itemsize))
    pairs: Iterable[tuple] = [(host, device)]
    if most < host.size:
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
        stages = [driver.pinned(most * host.itemsize) for _ in range(1 + (most < host.size))]
        staged = (
            (on_host, np.ndarray(on_host.shape, host.dtype, stage), on_device)
            for (on_host, on_device), stage in zip(pairs, itertools.cycle(stages))
        )
        (_upload if uploads else _download)(staged, stream, host.nbytes > _CACHED_BYTES)
    finally:
        stream.synchronize()


def _in_host_order(host: np.ndarray, device: Any) -> tuple[np.ndarray, Any]:
    """Views whose C order follows the host's memory, which leaves transposing to the device."""
    order = _order(host.strides)
    return (host, device) if order is None else (host.transpose(order), device.transpose(order))


@functools.lru_cache(maxsize=1024)
def _order(strides: Strides) -> list[int] | None:
    order = sorted(range(len(strides)), key=lambda axis: -abs(strides[axis]))
    return None if order == sorted(order) else order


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
    uploads = isinstance(src, np.ndarray)
    rows = driver.pitched(src.shape, out.strides, src.strides, src.itemsize)
    if rows and not _is_narrow(rows, *_SPREAD_BY_KERNEL):
        start = rows.starter(driver.TO_DEVICE if uploads else driver.TO_HOST)
        start(address(out), address(src), stream.ptr)
        return
    packed = type(out if uploads else src)(src.shape, src.dtype)
    if uploads:
        _cross(src, packed, stream)
        cuda.compiled().run(packed, out)
    else:
        cuda.compiled().run(src, packed)
        _cross(packed, out, stream)


def _copy_on_host(src: np.ndarray, out: np.ndarray, past_the_cache: bool) -> None:
    dispatch.backend(__package__, src).compiled(past_the_cache).run(src, out)


def _upload(staged: Iterator[tuple], stream: Any, past_the_cache: bool) -> None:
    for number, (on_host, stage, on_device) in enumerate(staged):
        _copy_on_host(on_host, stage, past_the_cache)
        if number:
            stream.synchronize()  # frees the other stage for the next piece
        _cross(stage, on_device, stream)


def _download(staged: Iterator[tuple], stream: Any, past_the_cache: bool) -> None:
    arrived = None
    for on_host, stage, on_device in staged:
        _cross(on_device, stage, stream)
        if arrived:
            _copy_on_host(*arrived, past_the_cache)
        stream.synchronize()
        arrived = stage, on_host
    if arrived:
        _copy_on_host(*arrived, past_the_cache)
