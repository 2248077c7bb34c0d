"""Copies between host and device, on the device's current stream, and waits for them."""

import functools
import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..runtime import arguments
from ..runtime.layout import Shape, Strides
from . import cuda
from .geometry import rows_of

_PIECE_BYTES = 8 << 20
_MAX_PITCH = 2**31 - 1
_PINNED = 1  # cudaMemoryTypeHost
_TO_DEVICE, _TO_HOST = 1, 2  # cudaMemcpyKind
_SMALL_BYTES = 1 << 20
_FEW_ROWS = 4096
_WIDE_ROW_BYTES = 1024


def transfer(src: Any, out: Any) -> None:
    """For arrays that are alike and not empty, one of them on a device."""
    import cupy

    uploads = isinstance(src, np.ndarray)
    host, device = (src, out) if uploads else (out, src)
    with device.device:
        stream = cupy.cuda.get_current_stream()
        try:
            pitched = _pitched(src.shape, out.strides, src.strides, src.itemsize)
            if pitched is not None and _driver_is_best(host, *pitched[:2]):
                _by_driver(src, out, pitched, stream)
            else:
                (_upload if uploads else _download)(*_in_host_order(host, device), stream)
        finally:
            stream.synchronize()


@functools.lru_cache(maxsize=1024)
def _pitched(shape: Shape, out: Strides, src: Strides, itemsize: int) -> tuple[int, ...] | None:
    """Width, height, both pitches and both offsets, if cudaMemcpy2D can do this copy."""
    width, axes, offsets = rows_of(shape, out, src, itemsize)
    if not axes:
        return width, 1, width, width, *offsets
    (height, pitches), *others = axes
    if others or not all(width <= pitch <= _MAX_PITCH for pitch in pitches):
        return None
    return width, height, *pitches, *offsets


def _driver_is_best(host: np.ndarray, width: int, height: int) -> bool:
    if height > _FEW_ROWS and width < _WIDE_ROW_BYTES:
        return False
    return width * height <= _SMALL_BYTES or _is_pinned(host)


def _is_pinned(host: np.ndarray) -> bool:
    import cupy

    return cupy.cuda.runtime.pointerGetAttributes(arguments.address(host)).type == _PINNED


def _by_driver(src: Any, out: Any, pitched: tuple[int, ...], stream: Any) -> None:
    import cupy

    width, height, out_pitch, src_pitch, out_offset, src_offset = pitched
    to, from_ = arguments.address(out) + out_offset, arguments.address(src) + src_offset
    kind = _TO_DEVICE if isinstance(src, np.ndarray) else _TO_HOST
    if height == 1:  # which may be wider than any pitch
        cupy.cuda.runtime.memcpyAsync(to, from_, width, kind, stream.ptr)
    else:
        cupy.cuda.runtime.memcpy2DAsync(
            to, out_pitch, from_, src_pitch, width, height, kind, stream.ptr
        )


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


class _Stage:
    """Room for one packed piece at each end of the bus."""

    def __init__(self, nbytes: int, stream: Any) -> None:
        import cupy

        self._cupy, self._nbytes, self._stream = cupy, nbytes, stream
        self._pinned = cupy.cuda.alloc_pinned_memory(nbytes)
        self.crossed = cupy.cuda.Event(disable_timing=True)

    @functools.cached_property
    def _scratch(self) -> Any:
        return self._cupy.cuda.alloc(self._nbytes)

    def on_host(self, piece: Any) -> np.ndarray:
        return np.ndarray(piece.shape, piece.dtype, self._pinned)

    def on_device(self, piece: Any) -> Any:
        if piece._c_contiguous:
            return piece
        return self._cupy.ndarray(piece.shape, piece.dtype, self._scratch)

    def send(self, piece: Any) -> None:
        packed = self.on_device(piece)
        packed.data.copy_from_host_async(self._pinned.ptr, piece.nbytes, self._stream)
        self.crossed.record(self._stream)
        if packed is not piece:
            cuda.copy_checked(packed, piece)

    def fetch(self, piece: Any) -> None:
        packed = self.on_device(piece)
        if packed is not piece:
            cuda.copy_checked(piece, packed)
        packed.data.copy_to_host_async(self._pinned.ptr, piece.nbytes, self._stream)
        self.crossed.record(self._stream)


def _staged(host: np.ndarray, device: Any, stream: Any) -> Iterator[tuple[np.ndarray, Any, _Stage]]:
    """Two stages take turns, so that the cores fill or empty one while the other crosses."""
    most = min(host.size, max(1, _PIECE_BYTES // host.itemsize))
    stages = [_Stage(most * host.itemsize, stream) for _ in range(1 + (most < host.size))]
    try:
        for index, stage in zip(pieces(host.shape, most), itertools.cycle(stages)):
            yield host[index], device[index], stage
    finally:
        stream.synchronize()  # before another thread can get the pinned memory from CuPy's pool


def _upload(host: np.ndarray, device: Any, stream: Any) -> None:
    from . import cpu

    stream.synchronize()  # earlier work may still be writing a pinned source
    for source, target, stage in _staged(host, device, stream):
        stage.crossed.synchronize()
        cpu.copy_checked(source, stage.on_host(source))
        stage.send(target)


def _download(host: np.ndarray, device: Any, stream: Any) -> None:
    from . import cpu

    def unpack(target: np.ndarray, stage: _Stage) -> None:
        stage.crossed.synchronize()
        cpu.copy_checked(stage.on_host(target), target)

    crossing = []
    for target, source, stage in _staged(host, device, stream):
        stage.fetch(source)
        crossing.append((target, stage))
        if len(crossing) == 2:
            unpack(*crossing.pop(0))
    unpack(*crossing.pop())
