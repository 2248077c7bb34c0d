"""Runs an expression over CuPy arrays, on their device and its current stream."""

import functools
import math
import re
from collections.abc import Callable
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..runtime import arguments, cuda, cuda_launch, cuda_tiles, dispatch, layout
from ..runtime.cuda_launch import ADDRESS, INTEGER, Launch, Parameter
from ..runtime.layout import Axis, Shape
from .engine import Kernel, Loop

_KERNELS = Path(__file__).with_name("kernels.cu")
_WIDEST = 16  # bytes in one access of a thread
# A sum's blocks loop. With this many threads a processor, the last blocks to finish cost under 1%.
_SUMMING_THREADS = 16384
# Up to this many steps, one block is faster than a grid and a second launch to add it up.
_STEPS_OF_ONE_BLOCK = 4
# A thread holds 16 elements of each input of a tile, and more inputs would outgrow its registers.
_MOST_TILED_INPUTS = 6


class Variant(NamedTuple):
    block: int
    unroll: int
    vector_bytes: int
    rank: int = 0
    counter: str = "uint32"
    offset: str = "int32"
    aligned: bool = True
    repeated: int = 0
    tile: int = 0
    transposed: int = 0


def contiguous_variant(loop: Loop, vector_bytes: int = _WIDEST) -> Variant:
    """16 bytes of each array in flight for each thread saturate an H100; sums gain from 32."""
    unroll = min(_WIDEST // vector_bytes, 8)
    return (
        Variant(512, 2 * unroll, vector_bytes) if loop.sums else Variant(256, unroll, vector_bytes)
    )


def strided_variant(loop: Loop, rank: int, count: int, reach: int, aligned: bool) -> Variant:
    """`reach` bounds the bytes from any array's address to its elements."""
    counter = "uint32" if count < 2**31 else "uint64"
    offset = "int32" if reach < 2**31 and count < 2**31 else "int64"
    return Variant(256, 4, loop.dtype.itemsize, rank, counter, offset, aligned)


def vector_variant(strided: Variant, vector_bytes: int, repeated: int) -> Variant:
    """A repeated input brings few bytes, so the others keep 32 a thread in flight."""
    unroll = min(2 * _WIDEST // vector_bytes, strided.unroll)
    return strided._replace(unroll=unroll, vector_bytes=vector_bytes, repeated=repeated)


def tiled_variant(loop: Loop, rank: int, side: int, transposed: int) -> Variant:
    return Variant(256, 1, loop.dtype.itemsize, rank, tile=side, transposed=transposed)


def source(loop: Loop, variant: Variant, adds_totals: bool = False) -> cuda.Source:
    arrays = [f"x{index}" for index in range(loop.expression.arrays)]
    scalars = [f"s{index}" for index in range(loop.expression.scalars)]
    statements: list[str] = []

    def apply(operation: str, *inputs: str) -> str:
        name = f"v{len(statements)}"
        statements.append(f"const Term {name} = op::{operation}({', '.join(inputs)});")
        return name

    operands = [f"x[{index}]" for index in range(len(arrays))]
    # A float scalar arrives as a double and is rounded here, which spares the host 0.5 µs.
    passed, cast = ("T", "") if loop.dtype.kind in "iu" else ("float64", "from_float64<T>")
    result = loop.expression.evaluate(operands + [f"{s}_term" for s in scalars], apply)
    walk = f"{'tiled' if variant.tile else 'strided'}{variant.rank}"
    kind = "totals" if adds_totals else walk if variant.rank else "contiguous"
    return cuda.source(
        _KERNELS,
        re.sub(r"\W", "", f"accelkern_{loop.name}_{loop.dtype}_{kind}", flags=re.ASCII),
        DTYPE=loop.dtype.name,
        INPUTS=len(arrays),
        PARAMETERS=", ".join(
            [f"const T* {x}" for x in arrays] + [f"{passed} {s}" for s in scalars]
        ),
        SCALARS=" ".join(f"const Term {s}_term = to_term({cast}({s}));" for s in scalars),
        ARRAYS=", ".join(arrays),
        STATEMENTS=" ".join([*statements, f"return {result};"]),
        SUMS=int(loop.sums),
        BLOCK=variant.block,
        UNROLL=variant.unroll,
        VECTOR_BYTES=variant.vector_bytes,
        RANK=variant.rank,
        INDEX=variant.counter,
        OFFSET=variant.offset,
        ALIGNED=int(variant.aligned),
        REPEATED=variant.repeated,
        TILE=variant.tile,
        TRANSPOSED=variant.transposed,
        **({"ADDS_TOTALS": 1} if adds_totals else {}),
    )


@functools.cache
def _kernel(loop: Loop, variant: Variant, adds_totals: bool) -> Any:
    return cuda.kernel(source(loop, variant, adds_totals))


def _bound(loop: Loop, variant: Variant, blocks: int, last: list[Parameter]) -> Launch:
    """Takes the addresses of the output and the inputs, and then the scalars."""
    scalar = INTEGER if loop.dtype.kind in "iu" else "d"
    given = [ADDRESS] * (1 + loop.expression.arrays) + [scalar] * loop.expression.scalars
    return cuda_launch.bound(_kernel(loop, variant, False), blocks, variant.block, [*given, *last])


def _bound_to_add_totals(loop: Loop, count: int) -> Launch:
    """Takes the addresses of the result and of the blocks' totals."""
    variant = contiguous_variant(loop)
    parameters: list[Parameter] = [ADDRESS, ADDRESS, [count]]
    return cuda_launch.bound(_kernel(loop, variant, True), 1, variant.block, parameters)


def _walk(
    loop: Loop, loops: layout.Layout, reach: int, phase: int, differing_bits: int
) -> tuple[Variant, int, list[Parameter]]:
    """The kernel for these loops, the blocks that cover them, and its last parameters."""
    (axes, offsets), word = loops, loop.dtype.itemsize
    inner, count = axes[0], math.prod(axis.extent for axis in axes)
    pitches = [stride for axis in axes[1:] for stride in axis.strides]
    aligned = not any(value % word for value in (phase, differing_bits, *inner.strides, *pitches))
    if aligned and len(axes) == 1 and set(inner.strides) == {word} and not any(offsets):
        variant = contiguous_variant(loop, math.gcd(differing_bits, _WIDEST))
        step = variant.block * variant.unroll * variant.vector_bytes
        return variant, -(-count * word // step), [[count]]
    may_tile = aligned and not loop.sums and loop.expression.arrays <= _MOST_TILED_INPUTS
    if may_tile and (tiles := cuda_tiles.tiles_for(axes, word)):
        variant = tiled_variant(loop, len(axes), tiles.side, tiles.transposed)
        return variant, tiles.blocks, [[*offsets, *tiles.words]]

    variant = strided_variant(loop, len(axes), count, reach, aligned)
    lanes = _lanes(axes, word, phase, differing_bits, *offsets) if aligned else 1
    if lanes > 1:
        input_strides = inner.strides[-loop.expression.arrays :]
        repeated = sum(1 << at for at, stride in enumerate(input_strides) if stride == 0)
        variant, count = vector_variant(variant, lanes * word, repeated), count // lanes
        axes = Axis(inner.extent // lanes, tuple(lanes * step for step in inner.strides)), *axes[1:]
    table = [each for axis in axes for each in (*cuda.divisor(axis.extent), *axis.strides)]
    blocks = -(-count // (variant.block * variant.unroll))
    return variant, blocks, [[count], [*offsets, *table]]


def _lanes(axes: tuple[Axis, ...], word: int, *starts: int) -> int:
    """The most elements in a vector, such that every row is whole and aligned vectors."""
    inner, *outer = axes
    if not set(inner.strides) <= {0, word}:
        return 1
    pitches = [axis.strides[at] for axis in outer for at, step in enumerate(inner.strides) if step]
    return math.gcd(_WIDEST, inner.extent * word, *starts, *pitches) // word


class _Launch(NamedTuple):
    start: Launch
    # For each input: its place among the addresses, the distances from `out` between which their
    # bytes may overlap, and whether it has out's strides. None if `out` overlaps itself.
    hazards: list[tuple[int, int, int, bool]] | None
    # For a sum that several blocks share: how many they are, and what adds up their totals.
    totals: int = 0
    add_totals: Any = None


def compiled(kernel: Kernel, loop: Loop, constants: list) -> dispatch.Compiled:
    launcher = _Launcher(kernel, loop, constants)
    return dispatch.Compiled(launcher.run, launcher.fast_path)


def _picker(positions: list[int]) -> Callable[[tuple], tuple]:
    """Gives a tuple even of one item or none, which itemgetter does for a slice alone."""
    if len(positions) > 1:
        return itemgetter(*positions)
    return itemgetter(slice(positions[0], positions[0] + 1) if positions else slice(0))


def _plain_scalars(dtype: np.dtype) -> tuple[tuple[type, ...], float, float]:
    """The types and the range of the numbers that a launch takes as they are."""
    if dtype.kind in "iu":
        return (int,), np.iinfo(dtype).min, np.iinfo(dtype).max
    if dtype.name == "bfloat16":  # whose rounding of a double is for ml_dtypes to define
        return (), 0, 0
    return (float, int), float(np.finfo(dtype).min), float(np.finfo(dtype).max)


class _Launcher:
    def __init__(self, kernel: Kernel, loop: Loop, constants: list) -> None:
        import cupy

        self._cupy, self._loop, self._current_device = cupy, loop, cupy.cuda.runtime.getDevice
        self._sums = loop.sums
        self._arrays = _picker(kernel.array_positions)
        self._names, self._scalar_positions = kernel.names, kernel.scalar_positions
        self._plain_types, self._least, self._most = _plain_scalars(loop.dtype)
        self._as_number = int if loop.dtype.kind in "iu" else float
        self._constants = list(map(self._as_number, constants))
        self._launch_for = cuda.cached_plans(self._plan)

    def fast_path(self, given: tuple) -> Any:
        arrays, out, device = self._arrays(given), given[-1], self._current_device()
        leader, others = out, arrays
        if self._sums:
            leader, others = arrays[0], arrays[1:]
        elif out is None:
            first = arrays[0]
            if first.data.device_id != device:
                return None
            is_dense = first._c_contiguous
            leader = type(first)(first.shape, first.dtype) if is_dense else cuda.empty_like(first)
        shape, memory, is_contiguous = leader.shape, leader.data, leader._c_contiguous
        if memory.device_id != device:
            return None
        address, differing_bits = memory.ptr, 0
        values = [address]
        for array in others:
            memory = array.data
            if memory.device_id != device:
                return None
            its_address = memory.ptr
            values.append(its_address)
            differing_bits |= its_address - address
            if array.shape != shape or not array._c_contiguous:
                is_contiguous = False
        views = None
        if not is_contiguous:
            views = tuple([(each.shape, each.strides) for each in (leader, *others)])
        launch = self._launch_for(shape, views, differing_bits % _WIDEST, address % _WIDEST, device)
        if launch is None:
            return None
        start, hazards, totals, add_totals = launch
        for position in self._scalar_positions:
            scalar = given[position]
            if not (type(scalar) in self._plain_types and self._least <= scalar <= self._most):
                name = self._names[position]
                scalar = self._as_number(arguments.scalar(name, scalar, leader.dtype))
            values.append(scalar)
        values += self._constants

        if self._sums:
            result = type(leader)((), leader.dtype)
            room = self._cupy.cuda.alloc(8 * totals) if totals else result.data
            start(room.ptr, *values)
            if totals:
                add_totals(result.data.ptr, room.ptr)
            return result
        if out is not None:
            if hazards is None:
                return None
            for position, nearest, farthest, has_same_strides in hazards:
                distance = values[position] - address
                if nearest < distance < farthest and (distance or not has_same_strides):
                    return None
        start(*values)
        return leader

    def run(self, *given: Any) -> Any:
        first, out = self._arrays(given)[0], given[-1]
        with first.device:
            if first.size == 0:
                shape = () if self._sums else first.shape
                return self._cupy.zeros(shape, self._loop.dtype) if out is None else out
            return dispatch.accepted(self.fast_path(given))

    def _plan(
        self, shape: Shape, views: tuple | None, differing_bits: int, phase: int, device: int
    ) -> _Launch | None:
        """`views` has each array's shape and strides, unless all are contiguous and of one shape.

        `phase` has the low bits of the first array's address, and `differing_bits` those of its
        distances to the others.
        """
        loop, word, count = self._loop, self._loop.dtype.itemsize, math.prod(shape)
        if count == 0:
            return None
        if views is None:
            shape, views = (count,), (((count,), (word,)),) * loop.array_count
        if not all(layout.broadcasts_to(its_shape, shape) for its_shape, _ in views):
            return None
        strides = tuple(layout.broadcast_strides(its, steps, shape) for its, steps in views)
        spans = [layout.span(shape, each, word) for each in strides]
        reach = max(end - begin for begin, end in spans)
        loops = layout.collapse(shape, strides, word)
        variant, blocks, last = _walk(loop, loops, reach, phase, differing_bits)

        if loop.sums:
            if blocks <= _STEPS_OF_ONE_BLOCK:
                return _Launch(_bound(loop, variant, 1, last), None)
            processors = cuda.device_attribute(device, "MultiProcessorCount")
            blocks = min(blocks, processors * _SUMMING_THREADS // variant.block)
            add_totals = _bound_to_add_totals(loop, blocks)
            return _Launch(_bound(loop, variant, blocks, last), None, blocks, add_totals)
        hazards = None
        if not layout.overlaps_itself(shape, strides[0], word):
            hazards = [
                (at, *layout.overlapping_distances(spans[0], span), strides[at] == strides[0])
                for at, span in enumerate(spans[1:], 1)
            ]
        return _Launch(_bound(loop, variant, blocks, last), hazards)
