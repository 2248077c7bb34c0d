"""The CUDA runtime's own copies, for the cases where they are the best route."""

import functools
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from ..runtime.layout import Shape, Strides
from .geometry import rows_of

TO_DEVICE, TO_HOST, ON_DEVICE = 1, 2, 3  # cudaMemcpyKind
_PINNED = 1  # cudaMemoryTypeHost
_MAX_PITCH = 2**31 - 1

# start(out, src, stream) queues a copy between the arrays at those addresses.
Start = Callable[[int, int, int], None]


class Pitched(NamedTuple):
    """A copy that cudaMemcpy2D can do. Lengths are in bytes."""

    width: int
    height: int
    out_pitch: int
    src_pitch: int
    out_offset: int
    src_offset: int

    def starter(self, kind: int) -> Start:
        width, height, out_pitch, src_pitch, out_offset, src_offset = self
        copy, copy2d = runtime().memcpyAsync, runtime().memcpy2DAsync
        if height == 1:  # which may be wider than any pitch
            return lambda out, src, stream: copy(
                out + out_offset, src + src_offset, width, kind, stream
            )
        return lambda out, src, stream: copy2d(
            out + out_offset, out_pitch, src + src_offset, src_pitch, width, height, kind, stream
        )


@functools.cache
def runtime() -> Any:
    import cupy

    return cupy.cuda.runtime


def pinned(nbytes: int) -> Any:
    """From CuPy's pool."""
    return sys.modules["cupy"].cuda.alloc_pinned_memory(nbytes)


def is_pinned(address: int) -> bool:
    return runtime().pointerGetAttributes(address).type == _PINNED


@functools.lru_cache(maxsize=1024)
def pitched(shape: Shape, out: Strides, src: Strides, itemsize: int) -> Pitched | None:
    width, axes, offsets = rows_of(shape, out, src, itemsize)
    if not axes:
        return Pitched(width, 1, width, width, *offsets)
    (height, pitches), *others = axes
    if others or not all(width <= pitch <= _MAX_PITCH for pitch in pitches):
        return None
    return Pitched(width, height, *pitches, *offsets)
