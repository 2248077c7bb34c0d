"""Runs an expression over CuPy arrays, on their device and its current stream."""

import functools
import itertools
import math
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..runtime import cuda, layout
from ..runtime.layout import Shape, Strides
from .engine import Loop

_KERNELS = Path(__file__).with_name("kernels.cu")
_WIDEST = 16
# A sum's blocks loop. With this many threads a processor, the last blocks to finish cost under 1%.
_SUMMING_THREADS = 16384
# Up to this many steps, one block is faster than a grid and a second launch to add it up.
_STEPS_OF_ONE_BLOCK = 4


class Variant(NamedTuple):
    block: int
    unroll: int
    vector_bytes: int
    rank: int = 0
    counter: str = "uint32"
    aligned: bool = True


def contiguous_variant(loop: Loop, vector_bytes: int = _WIDEST) -> Variant:
    """16 bytes of each array in flight for each thread saturate an H100; sums gain from 32."""
    unroll = min(_WIDEST // vector_bytes, 8)
    return (
        Variant(512, 2 * unroll, vector_bytes) if loop.sums else Variant(256, unroll, vector_bytes)
    )


def strided_variant(loop: Loop, rank: int, count: int, aligned: bool) -> Variant:
    counter = "uint32" if count < 2**32 else "uint64"
    return Variant(256, 4, loop.dtype.itemsize, rank, counter, aligned)


def source(loop: Loop, variant: Variant, adds_totals: bool = False) -> cuda.Source:
    arrays = [f"x{index}" for index in range(loop.expression.arrays)]
    scalars = [f"s{index}" for index in range(loop.expression.scalars)]
    statements: list[str] = []

    def apply(operation: str, *inputs: str) -> str:
        name = f"v{len(statements)}"
        statements.append(f"const Term {name} = op::{operation}({', '.join(inputs)});")
        return name

    operands = [f"x[{index}]" for index in range(len(arrays))]
    # A float scalar arrives as the double of the same value, which RawKernel passes 0.5 µs sooner.
    passed, cast = ("T", "") if loop.dtype.kind in "iu" else ("float64", "from_float64<T>")
    result = loop.expression.evaluate(operands + [f"{s}_term" for s in scalars], apply)
    kind = "totals" if adds_totals else f"strided{variant.rank}" if variant.rank else "contiguous"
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
        ALIGNED=int(variant.aligned),
        **({"ADDS_TOTALS": 1} if adds_totals else {}),
    )


@functools.cache
def _kernel(loop: Loop, variant: Variant, adds_totals: bool = False) -> Any:
    return cuda.kernel(source(loop, variant, adds_totals))


class _Launch(NamedTuple):
    kernel: Any
    block: tuple[int]
    blocks: int
    extent: tuple  # the kernel's last parameters
    # For each input: its position, the distances from `out` between which their bytes may overlap,
    # and whether it has out's strides. None if `out` overlaps itself.
    hazards: list[tuple[int, int, int, bool]] | None


class Compiled:
    empty_like = staticmethod(cuda.empty_like)

    def __init__(self, loop: Loop, constants: tuple) -> None:
        import cupy

        self._cupy, self._loop, self.constants = cupy, loop, constants
        self._current_device = cupy.cuda.runtime.getDevice
        self._word = loop.dtype.itemsize
        self._is_float = loop.dtype.kind not in "iu"
        self._launch_for = functools.lru_cache(maxsize=1024)(self._plan)

    def run_plain(self, arrays: tuple, scalars: tuple, out: Any, is_checked: bool = False) -> Any:
        operands = arrays if out is None else (out, *arrays)
        first = arrays[0]
        kind, shape, dtype, device = type(first), first.shape, first.dtype, self._current_device()
        distances, differing_bits, is_contiguous = [], 0, True
        start = operands[0].data.ptr if type(operands[0]) is kind else 0
        for array in operands:
            if type(array) is not kind or array.dtype != dtype or array.shape != shape:
                return None
            memory = array.data
            if memory.device_id != device:
                return None
            distance = memory.ptr - start
            distances.append(distance)
            differing_bits |= distance % _WIDEST
            if not array._c_contiguous:
                is_contiguous = False
        strides = None if is_contiguous else tuple([array.strides for array in operands])
        launch = self._launch_for(shape, strides, differing_bits, start % self._word)
        if launch is None:
            return None
        kernel, block, blocks, extent, hazards = launch
        if scalars and self._is_float:
            scalars = tuple(map(float, scalars))
        if out is None:
            return self._sum(kernel, block, blocks, arrays + scalars + extent)
        if not is_checked:
            if hazards is None:
                return None
            for position, nearest, farthest, is_alike in hazards:
                distance = distances[position]
                if nearest < distance < farthest and (distance or not is_alike):
                    return None
        kernel((blocks,), block, operands + scalars + extent)
        return out

    def run(self, arrays: tuple, scalars: tuple, out: Any) -> Any:
        with arrays[0].device:
            if arrays[0].size == 0:
                return self._cupy.zeros((), self._loop.dtype) if out is None else out
            return self.run_plain(arrays, scalars, out, is_checked=True)

    def _plan(
        self, shape: Shape, strides: tuple[Strides, ...] | None, differing_bits: int, phase: int
    ) -> _Launch | None:
        """`differing_bits` are the low ones of the distances from the first array to the others."""
        loop, word, count = self._loop, self._word, math.prod(shape)
        if count == 0:
            return None
        if strides is None:
            shape, strides = (count,), ((word,),) * (loop.expression.arrays + (not loop.sums))
        axes, offsets = layout.collapse(shape, strides, word)
        steps = {stride for axis in axes for stride in axis.strides}
        aligned = not any(value % word for value in (phase, differing_bits, *steps))
        if aligned and len(axes) == 1 and steps == {word} and not any(offsets):
            variant = contiguous_variant(loop, math.gcd(differing_bits, _WIDEST))
            extent: tuple = (count,)
        else:
            variant = strided_variant(loop, len(axes), count, aligned)
            table = itertools.chain(offsets, *((axis.extent, *axis.strides) for axis in axes))
            extent = count, cuda.struct(*table)
        blocks = -(-count * word // (variant.block * variant.unroll * variant.vector_bytes))

        hazards = None
        if not layout.overlaps_itself(shape, strides[0], word):
            (low, high), *spans = (layout.span(shape, each, word) for each in strides)
            hazards = [
                (position, low - end, high - begin, strides[position] == strides[0])
                for position, (begin, end) in enumerate(spans, 1)
            ]
        return _Launch(_kernel(loop, variant), (variant.block,), blocks, extent, hazards)

    def _sum(self, kernel: Any, block: tuple[int], blocks: int, values: tuple) -> Any:
        result = self._cupy.ndarray((), self._loop.dtype)
        if blocks <= _STEPS_OF_ONE_BLOCK:
            kernel((1,), block, (result, *values))
            return result
        processors = cuda.device_attribute(self._current_device(), "MultiProcessorCount")
        blocks = min(blocks, processors * _SUMMING_THREADS // block[0])
        totals = self._cupy.ndarray((blocks,), np.float64)
        kernel((blocks,), block, (totals, *values))
        adding = contiguous_variant(self._loop)
        _kernel(self._loop, adding, True)((1,), (adding.block,), (result, totals, blocks))
        return result
