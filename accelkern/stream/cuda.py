"""Runs an expression over CuPy arrays, on their device and its current stream."""

import functools
import itertools
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..runtime import cuda
from ..runtime.layout import Layout
from .engine import Loop

_KERNELS = Path(__file__).with_name("kernels.cu")
_VECTOR_BYTES = 16
# A sum's grid fills the device once, and each block loops.
_THREADS_PER_PROCESSOR = 2048
# Up to this many steps, one block is faster than a grid and a second launch to add it up.
_STEPS_OF_ONE_BLOCK = 4


class Variant(NamedTuple):
    block: int
    unroll: int
    rank: int = 0
    counter: str = "uint32"
    aligned: bool = True


def contiguous_variant(loop: Loop) -> Variant:
    return Variant(512, 4) if loop.sums else Variant(256, 1)


def strided_variant(rank: int, count: int, aligned: bool) -> Variant:
    return Variant(256, 4, rank, "uint32" if count < 2**32 else "uint64", aligned)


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
        self._variant = contiguous_variant(loop)
        self._word = loop.dtype.itemsize
        self._per_block = self._variant.block * self._variant.unroll * _VECTOR_BYTES // self._word
        self._is_bfloat16 = loop.dtype.name == "bfloat16"

    @functools.cached_property
    def _contiguous(self) -> Any:
        return _kernel(self._loop, self._variant)

    def empty_like(self, array: Any) -> Any:
        if array._c_contiguous and array.data.device_id == self._current_device():
            return self._cupy.ndarray(array.shape, array.dtype)
        with array.device:
            return self._cupy.empty_like(array)

    def run_plain(self, arrays: tuple, scalars: tuple, out: Any) -> Any:
        first = arrays[0]
        kind, shape, dtype, nbytes = type(first), first.shape, first.dtype, first.nbytes
        device, written = self._current_device(), None
        for array in arrays if out is None else (out, *arrays):
            if type(array) is not kind or array.dtype != dtype or array.shape != shape:
                return None
            memory = array.data
            address = memory.ptr
            if not array._c_contiguous or memory.device_id != device or address % self._word:
                return None
            if written is None:
                written = address
            elif out is not None and 0 < abs(address - written) < nbytes:
                return None
        if nbytes == 0:
            return None
        if self._is_bfloat16:
            scalars = tuple(map(cuda.by_value, scalars))
        count = nbytes // self._word
        blocks = -(-count // self._per_block)
        return self._launch(
            self._contiguous, self._variant, blocks, out, (*arrays, *scalars, count)
        )

    def run(self, arrays: tuple, scalars: tuple, out: Any) -> Any:
        loop, first = self._loop, arrays[0]
        count = first.size * loop.words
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
                blocks = -(-count // self._per_block)
                return self._launch(self._contiguous, self._variant, blocks, out, values)
            variant = strided_variant(len(layout.axes), count, aligned)
            blocks = -(-count // (variant.block * variant.unroll))
            return self._launch(_kernel(loop, variant), variant, blocks, out, (*values, table))

    def _launch(self, kernel: Any, variant: Variant, blocks: int, out: Any, values: tuple) -> Any:
        block = (variant.block,)
        if out is not None:
            kernel((blocks,), block, (out, *values))
            return out
        result = self._cupy.ndarray((), self._loop.dtype)
        if blocks <= _STEPS_OF_ONE_BLOCK:
            kernel((1,), block, (result, *values))
            return result
        processors = cuda.device_attribute(self._current_device(), "MultiProcessorCount")
        blocks = min(blocks, processors * _THREADS_PER_PROCESSOR // variant.block)
        totals = self._cupy.ndarray((blocks,), np.float64)
        kernel((blocks,), block, (totals, *values))
        _kernel(self._loop, self._variant, True)(
            (1,), (self._variant.block,), (result, totals, blocks)
        )
        return result


@functools.lru_cache(maxsize=1024)
def _describe(layout: Layout, word: int) -> tuple[np.ndarray, bool, set[int]]:
    """The kernel's Layout struct, whether the data is one dense run, and the distinct strides."""
    words = [*layout.offsets, *itertools.chain(*((a.extent, *a.strides) for a in layout.axes))]
    table = np.array([(words,)], np.dtype([("words", np.int64, (len(words),))]))
    strides = {stride for axis in layout.axes for stride in axis.strides}
    return table, len(layout.axes) == 1 and strides == {word} and not any(layout.offsets), strides
