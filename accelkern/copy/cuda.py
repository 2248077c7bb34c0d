"""Copies within one device, on its current stream."""

import functools
import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..runtime import cuda, cuda_launch, cuda_tiles, dispatch, layout
from ..runtime.cuda_launch import ADDRESS
from ..runtime.layout import Axis, Shape, Strides
from . import driver
from .geometry import Rows, is_plain, rows_of

_KERNELS = Path(__file__).with_name("kernels.cu")
_VECTOR_BYTES = 16
# Memory is written in whole sectors. A plan depends on the destination's address modulo this.
_SECTOR_BYTES = 32
# Shorter rows go word by word, since a vector's ragged ends take up to six stores.
_VECTOR_ROW_BYTES = 64
# A launch takes the host longer than a call of the driver, whose copy is as quick up to here.
_DRIVER_RUN_BYTES = 1 << 20
_DRIVER_PITCHED_BYTES = 256 << 10
_DRIVER_ROWS = 4096


class Variant(NamedTuple):
    """The macros of kernels.cu."""

    word: int
    rank: int
    tile: int = 0
    slot: int = 0
    boundary: int = 0
    shifted: bool = False
    ragged: bool = False
    unroll: int = 1
    block: int = 256
    index_bytes: int = 4
    offset_bytes: int = 8


class Plan(NamedTuple):
    variant: Variant
    blocks: int
    words: list[int]  # the kernel's Plan struct


def source(variant: Variant) -> cuda.Source:
    macros = {name.upper(): int(value) for name, value in variant._asdict().items()}
    kind = "tiles" if variant.tile else "rows"
    return cuda.source(_KERNELS, f"accelkern_copy_{kind}{variant.word}", **macros)


def plan(rows: Rows, out_address: int, src_address: int) -> Plan:
    starts = out_address + rows.offsets[0], src_address + rows.offsets[1]
    strides = [stride for axis in rows.axes for stride in axis.strides]
    word = math.gcd(_VECTOR_BYTES, rows.nbytes, *starts, *strides)
    if word == rows.nbytes and (tiles := cuda_tiles.tiles_for(rows.axes, word)):
        variant = Variant(word, len(rows.axes), tiles.side)
        return Plan(variant, tiles.blocks, [*rows.offsets, *tiles.words])
    return _rows_plan(rows, starts, word)


def _rows_plan(rows: Rows, starts: tuple[int, int], word: int) -> Plan:
    axes = rows.axes or (Axis(1, (0, 0)),)
    pitches = [axis.strides[0] for axis in axes]
    is_short = rows.nbytes < _VECTOR_ROW_BYTES
    slot, boundary = (word, word) if is_short else (_VECTOR_BYTES, _SECTOR_BYTES)
    # Rows start at multiples of `step` from the first, which bounds how far past a boundary.
    step = math.gcd(boundary, *pitches)
    longest_lead = boundary - step + starts[0] % step
    slots = -(-(longest_lead + rows.nbytes) // boundary) * (boundary // slot)
    count = slots * math.prod(axis.extent for axis in axes)
    drifts = [starts[0] - starts[1], *(axis.strides[0] - axis.strides[1] for axis in axes)]
    reach = rows.nbytes + sum(axis.extent * max(map(abs, axis.strides)) for axis in axes)
    # Fetching ahead costs up to 30% for rows of one word, and for words that leave no gaps.
    is_ragged = not is_short or word < rows.nbytes < pitches[0]
    is_ragged &= any(value % _SECTOR_BYTES for value in (starts[0], rows.nbytes, *pitches))
    variant = Variant(
        word,
        len(axes),
        slot=slot,
        boundary=boundary,
        shifted=any(drift % slot for drift in drifts),
        ragged=is_ragged,
        unroll=4 if slot < _VECTOR_BYTES else 1,
        index_bytes=4 if count < 2**31 else 8,
        offset_bytes=4 if reach < 2**31 - _SECTOR_BYTES else 8,
    )
    last_row = rows.offsets[1] + sum(max(0, axis.strides[1]) * (axis.extent - 1) for axis in axes)
    words = [*rows.offsets, rows.nbytes, count, last_row + rows.nbytes, *cuda.divisor(slots)]
    for axis in axes:
        words += [*cuda.divisor(axis.extent), *axis.strides]
    return Plan(variant, -(-count // (variant.block * variant.unroll)), words)


class _Route(NamedTuple):
    # The distances from `src` to `out` between which their bytes may overlap.
    nearest: int
    farthest: int
    # Either the driver's copy or a kernel.
    start: driver.Start | None
    launch: Any = None


@cuda.cached_plans
def _route(
    shape: Shape, out: Strides, src: Strides, dtype: np.dtype, to: int, from_: int, device: int
) -> _Route | None:
    """`to` and `from_` are the addresses' low bits. A launch is bound to `device`."""
    if not is_plain(shape, out, dtype):
        return None
    itemsize = dtype.itemsize
    spans = layout.span(shape, src, itemsize), layout.span(shape, out, itemsize)
    distances = layout.overlapping_distances(*spans)

    rows = driver.pitched(shape, out, src, itemsize)
    if rows and rows.height <= _DRIVER_ROWS:
        most = _DRIVER_RUN_BYTES if rows.height == 1 else _DRIVER_PITCHED_BYTES
        if rows.width * rows.height <= most:
            return _Route(*distances, rows.starter(driver.ON_DEVICE))
    variant, blocks, words = plan(rows_of(shape, out, src, itemsize), to, from_)
    launch = cuda_launch.bound(_kernel(variant), blocks, variant.block, [ADDRESS, ADDRESS, words])
    return _Route(*distances, None, launch)


@functools.cache
def _kernel(variant: Variant) -> Any:
    return cuda.kernel(source(variant))


@functools.cache
def compiled() -> dispatch.Compiled:
    import cupy

    current_device, current_stream = cupy.cuda.runtime.getDevice, cupy.cuda.get_current_stream

    def fast_path(given: tuple) -> Any:
        src, out = given
        if out is None:
            out = cuda.empty_like(src)
        shape, source, target, device = src.shape, src.data, out.data, current_device()
        if out.shape != shape or not source.device_id == target.device_id == device:
            return None
        to, from_ = target.ptr, source.ptr
        to_bits, from_bits = to % _SECTOR_BYTES, from_ % _VECTOR_BYTES
        route = _route(shape, out.strides, src.strides, src.dtype, to_bits, from_bits, device)
        if route is None:
            return None
        nearest, farthest, start, launch = route
        if nearest < to - from_ < farthest:
            return None
        if start:
            start(to, from_, current_stream().ptr)
        else:
            launch(to, from_)
        return out

    def run(src: Any, out: Any) -> Any:
        with src.device:
            return dispatch.accepted(fast_path((src, out)))

    return dispatch.Compiled(run, fast_path)
