"""Copies within one device, on its current stream."""

import functools
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..runtime import cuda, layout
from ..runtime.layout import Axis, Shape, Strides
from .geometry import Rows, rows_of

_KERNELS = Path(__file__).with_name("kernels.cu")
_VECTOR_BYTES = 16
# A plan depends on the addresses modulo this.
_LINE_BYTES = 128
# Rows of up to this many words go word by word; longer ones in vectors with ragged ends.
_FEW_WORDS = 4
# From here on a row's slots start on a cache line, so that warps do not share sectors.
_LONG_ROW_BYTES = 8192


class Variant(NamedTuple):
    """The macros of kernels.cu."""

    word: int
    slot: int
    rank: int
    shifted: bool = False
    tile: int = 0
    unroll: int = 1
    block: int = 256
    counter: str = "uint32"
    prefetch: int = 0


class Plan(NamedTuple):
    variant: Variant
    blocks: int
    words: list[int]  # the kernel's Plan struct


def source(variant: Variant) -> cuda.Source:
    macros = {key.upper(): int(v) for key, v in variant._asdict().items() if key != "counter"}  # type: ignore[call-overload]
    kind = "tiles" if variant.tile else "rows"
    return cuda.source(
        _KERNELS, f"accelkern_copy_{kind}{variant.word}", INDEX=variant.counter, **macros
    )


def plan(rows: Rows, out_address: int, src_address: int) -> Plan:
    starts = out_address + rows.offsets[0], src_address + rows.offsets[1]
    strides = [stride for axis in rows.axes for stride in axis.strides]
    word = math.gcd(_VECTOR_BYTES, rows.nbytes, *starts, *strides)
    if word == rows.nbytes and len(rows.axes) > 1:
        first, *others = rows.axes
        second = min(others, key=lambda axis: abs(axis.strides[1]) or math.inf)
        others.remove(second)
        tile = 64 if word <= 4 else 32
        is_transposed = 0 < abs(second.strides[1]) < abs(first.strides[1])
        if is_transposed and min(first.extent, second.extent) >= tile // 2:
            return _tiles_plan(rows, [first, second, *others], tile)
    return _rows_plan(rows, starts, word)


def _rows_plan(rows: Rows, starts: tuple[int, int], word: int, **tuning: Any) -> Plan:
    axes = rows.axes or (Axis(1, (0, 0)),)
    slot = tuning.pop("slot", word if rows.nbytes <= _FEW_WORDS * word else _VECTOR_BYTES)
    drifts = [starts[0] - starts[1], *(axis.strides[0] - axis.strides[1] for axis in axes)]
    boundary = tuning.pop("boundary", _LINE_BYTES if rows.nbytes >= _LONG_ROW_BYTES else slot)
    # Rows start at multiples of `step` from the first, which bounds how far past a boundary.
    step = math.gcd(boundary, *(axis.strides[0] for axis in axes))
    longest_lead = boundary - step + starts[0] % step
    slots = -(-(longest_lead + rows.nbytes) // boundary) * (boundary // slot)
    count = slots * math.prod(axis.extent for axis in axes)
    variant = Variant(
        word,
        slot,
        len(axes),
        shifted=any(drift % slot for drift in drifts),
        unroll=4 if slot < _VECTOR_BYTES else 1 if word == slot else 2,
        counter="uint32" if count < 2**31 else "uint64",
    )._replace(**tuning)
    words = [*rows.offsets, rows.nbytes, boundary - 1, count, *_divisor(slots)]
    for axis in axes:
        words += [*_divisor(axis.extent), *axis.strides]
    return Plan(variant, -(-count // (variant.block * variant.unroll)), words)


def _tiles_plan(rows: Rows, axes: list[Axis], tile: int) -> Plan:
    steps = [-(-axis.extent // tile) for axis in axes[:2]] + [axis.extent for axis in axes[2:]]
    words = [*rows.offsets, axes[0].extent, axes[1].extent]
    for count, axis in zip(steps, axes, strict=True):
        words += [*_divisor(count), *axis.strides]
    return Plan(Variant(rows.nbytes, rows.nbytes, len(axes), tile=tile), math.prod(steps), words)


def _divisor(value: int) -> tuple[int, int, int]:
    """With the multiplier and shift that divide numbers below 2^31 by it."""
    shift = (value - 1).bit_length()
    return value, (((1 << shift) - value) << 32) // value + 1, shift


class _Launch(NamedTuple):
    start: Callable[[tuple], None]
    table: np.ndarray
    # The distances from `src` to `out` between which their bytes may overlap.
    nearest: int
    farthest: int


@functools.lru_cache(maxsize=1024)
def _launch(
    shape: Shape, out: Strides, src: Strides, itemsize: int, out_phase: int, src_phase: int
) -> _Launch | None:
    """None if there is nothing to copy, or no proper place to copy to."""
    if itemsize == 0 or 0 in shape or layout.overlaps_itself(shape, out, itemsize):
        return None
    variant, blocks, words = plan(rows_of(shape, out, src, itemsize), out_phase, src_phase)
    out_low, out_high = layout.span(shape, out, itemsize)
    src_low, src_high = layout.span(shape, src, itemsize)
    return _Launch(
        functools.partial(_kernel(variant), (blocks,), (variant.block,)),
        np.array([(words,)], np.dtype([("words", np.int64, (len(words),))])),
        src_low - out_high,
        src_high - out_low,
    )


@functools.cache
def _kernel(variant: Variant) -> Any:
    return cuda.kernel(source(variant))


@functools.cache
def short_way() -> Callable[[Any, Any], bool]:
    import cupy

    array_type, current_device = cupy.ndarray, cupy.cuda.runtime.getDevice

    def copy_if_plain(src: Any, out: Any) -> bool:
        if type(out) is not array_type:
            return False
        shape, dtype, source, target = src.shape, src.dtype, src.data, out.data
        if out.shape != shape or out.dtype != dtype or dtype.hasobject:
            return False
        if not source.device_id == target.device_id == current_device():
            return False
        to, from_ = target.ptr, source.ptr
        launch = _launch(
            shape, out.strides, src.strides, dtype.itemsize, to % _LINE_BYTES, from_ % _VECTOR_BYTES
        )
        if launch is None:
            return False
        start, table, nearest, farthest = launch
        if nearest < to - from_ < farthest:
            return False
        start((out, src, table))
        return True

    return copy_if_plain


def copy_checked(src: Any, out: Any) -> None:
    """For arrays that are alike, apart and not empty."""
    with src.device:
        if not short_way()(src, out):
            raise AssertionError("the arguments were not checked")


def empty_like(array: Any) -> Any:
    import cupy

    if array._c_contiguous and array.data.device_id == cupy.cuda.runtime.getDevice():
        return cupy.ndarray(array.shape, array.dtype)
    with array.device:
        return cupy.empty_like(array)
