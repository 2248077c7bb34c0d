"""Runs an expression over CuPy arrays, on their device and its current stream."""

import functools
import itertools
import math
import operator
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..runtime import cuda
from ..runtime.layout import Layout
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
    result = loop.expression.evaluate(operands + [f"to_term({s})" for s in scalars], apply)
    kind = "totals" if adds_totals else f"strided{variant.rank}" if variant.rank else "contiguous"
    return cuda.source(
        _KERNELS,
        re.sub(r"\W", "", f"accelkern_{loop.name}_{loop.dtype}_{kind}", flags=re.ASCII),
        DTYPE=loop.dtype.name,
        INPUTS=len(arrays),
        PARAMETERS=", ".join([f"const T* {x}" for x in arrays] + [f"T {s}" for s in scalars]),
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


class Compiled:
    def __init__(self, loop: Loop, constants: tuple) -> None:
        import cupy

        self._cupy, self._loop, self.constants = cupy, loop, constants
        self._current_device = cupy.cuda.runtime.getDevice
        self._word = loop.dtype.itemsize
        self._is_bfloat16 = loop.dtype.name == "bfloat16"
        self._contiguous = functools.cache(self._contiguous_launch)

    def empty_like(self, array: Any) -> Any:
        if array._c_contiguous and array.data.device_id == self._current_device():
            return self._cupy.ndarray(array.shape, array.dtype)
        with array.device:
            return self._cupy.empty_like(array)

    def run_plain(self, arrays: tuple, scalars: tuple, out: Any) -> Any:
        operands = arrays if out is None else (out, *arrays)
        first = arrays[0]
        kind, shape, dtype, nbytes = type(first), first.shape, first.dtype, first.nbytes
        device, start, differing_bits = self._current_device(), 0, 0
        for array in operands:
            if type(array) is not kind or array.dtype != dtype or array.shape != shape:
                return None
            memory = array.data
            if not array._c_contiguous or memory.device_id != device:
                return None
            address = memory.ptr
            if not start:
                start = address
            elif address != start and -nbytes < address - start < nbytes and out is not None:
                return None
            differing_bits |= address ^ start
        if nbytes == 0 or (start | differing_bits) % self._word:
            return None
        if self._is_bfloat16:
            scalars = tuple(map(cuda.by_value, scalars))
        count = nbytes // self._word
        kernel, block, per_block = self._contiguous(differing_bits % _WIDEST)
        blocks = -(-count // per_block)
        if out is None:
            return self._sum(kernel, block, blocks, (*arrays, *scalars, count))
        kernel((blocks,), block, (*operands, *scalars, count))
        return out

    def run(self, arrays: tuple, scalars: tuple, out: Any) -> Any:
        loop, first = self._loop, arrays[0]
        count = first.size
        with first.device:
            if count == 0:
                return self._cupy.zeros((), loop.dtype) if loop.sums else out
            operands = arrays if loop.sums else (out, *arrays)
            layout = loop.layout(operands)
            table, dense, strides = _describe(layout, self._word)
            addresses = [array.data.ptr for array in operands]
            aligned = not any(value % self._word for value in (*addresses, *strides))
            values = (*arrays, *map(cuda.by_value, scalars), count)
            if dense and aligned:
                differing_bits = functools.reduce(
                    operator.or_, [a ^ addresses[0] for a in addresses]
                )
                kernel, block, per_block = self._contiguous(differing_bits % _WIDEST)
            else:
                variant = strided_variant(loop, len(layout.axes), count, aligned)
                kernel, block = _kernel(loop, variant), (variant.block,)
                per_block, values = variant.block * variant.unroll, (*values, table)
            blocks = -(-count // per_block)
            if loop.sums:
                return self._sum(kernel, block, blocks, values)
            kernel((blocks,), block, (out, *values))
            return out

    def _contiguous_launch(self, differing_bits: int) -> tuple[Any, tuple[int], int]:
        """The kernel, block and elements a block for addresses that differ in these bits."""
        variant = contiguous_variant(self._loop, math.gcd(differing_bits, _WIDEST))
        per_block = variant.block * variant.unroll * variant.vector_bytes // self._word
        return _kernel(self._loop, variant), (variant.block,), per_block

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


@functools.lru_cache(maxsize=1024)
def _describe(layout: Layout, word: int) -> tuple[Any, bool, set[int]]:
    """The kernel's Layout struct, whether the data is one dense run, and the distinct strides."""
    words = [*layout.offsets, *itertools.chain(*((a.extent, *a.strides) for a in layout.axes))]
    table = cuda.struct(*words)
    strides = {stride for axis in layout.axes for stride in axis.strides}
    return table, len(layout.axes) == 1 and strides == {word} and not any(layout.offsets), strides
