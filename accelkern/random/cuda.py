"""Fills CuPy arrays, on their device and its current stream."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..runtime import cuda, dispatch, layout
from ..runtime.layout import Shape, Strides
from . import axes, formulas
from .engine import start_in_stream
from .formulas import BLOCK_BYTES, Value

_KERNELS = Path(__file__).with_name("kernels.cu")
# Up to this many interleaved rows, a warp that follows the stream still writes whole sectors.
_FEW_ROWS = 4


class Variant(NamedTuple):
    kind: str  # the kernels' macros of these names say what they mean
    threads: int
    steps: int
    rank: int = 1
    counter: str = "uint64"
    aligned: bool = True
    rows: int = 1

    @property
    def row_blocks(self) -> int:
        """Odd, which spreads the rows over the banks of shared memory."""
        return self.threads * self.steps // self.rows - 1 | 1


DENSE = Variant("dense", 256, 2)
STAGED = Variant("staged", 128, 4)
ACROSS = Variant("across", 256, 8)
INTERLEAVED = Variant("interleaved", 256, 4, rows=2)
# For rows that ACROSS would store in parts of sectors: up to this many side by side, with enough
# values among them to keep a block's threads busy.
_MOST_INTERLEAVED, _LEAST_INTERLEAVED_VALUES, _SECTOR_BYTES = 96, 2048, 32
# Normals are bound by arithmetic. On an H100, sharing a thread's set-up among more blocks gains a
# tenth, once the array is large enough to fill the device that way.
DENSE_LONG = Variant("dense", 256, 16)
_LONG_BYTES = 32 << 20


def source(distribution: str, dtype: np.dtype, variant: Variant) -> cuda.Source:
    constants = [0.0]  # C++ has no empty arrays

    def literal(number: float) -> str:
        if isinstance(number, int):
            return f"{number:#x}ull"
        if dtype.itemsize == 4:
            return number.hex()
        constants.append(number)
        return f"constants[{len(constants) - 1}]"

    def philox(*words: Value) -> Sequence[Value]:
        return formulas.philox(words[:4], words[4:])

    transform = functools.partial(formulas.transform, distribution, dtype)
    return cuda.source(
        _KERNELS,
        f"accelkern_{distribution}_{dtype}_{variant.kind}",
        DTYPE=dtype.name,
        PHILOX=_statements(philox, ["c0", "c1", "c2", "c3", "k0", "k1"], literal),
        TRANSFORM=_statements(transform, ["a", "b"], literal),
        FLOAT64_CONSTANTS=", ".join(number.hex() for number in constants),
        THREADS=variant.threads,
        STEPS=variant.steps,
        ROWS=variant.rows,
        ROW_BLOCKS=variant.row_blocks,
        RANK=variant.rank,
        INDEX=variant.counter,
        ALIGNED=int(variant.aligned),
        **{variant.kind.upper(): 1},
    )


def _statements(
    formula: Callable[..., Sequence[Value]], inputs: Sequence[str], literal: Callable[[float], str]
) -> str:
    statements: list[str] = []

    def apply(operation: str, *operands: Any) -> str:
        codes = [
            each if isinstance(each, str) else f"decltype({operands[0]})({literal(each)})"
            for each in operands
        ]
        name = f"v{len(statements)}"
        statements.append(f"auto {name} = op::{operation}({', '.join(codes)});")
        return name

    results = formula(*[Value(apply, name) for name in inputs])
    return " ".join([*statements, f"return {{{', '.join(each.code for each in results)}}};"])


def compiled(distribution: str, dtype: np.dtype) -> dispatch.Compiled:
    launcher = _Launcher(distribution, dtype)
    return dispatch.Compiled(launcher.run, launcher.fast_path)


class _Launcher:
    def __init__(self, distribution: str, dtype: np.dtype) -> None:
        import cupy

        self._current_device = cupy.cuda.runtime.getDevice
        # A RawKernel's function for the current device, whose look-up takes 0.5 µs.
        self._function = functools.cache(
            lambda variant, device: cuda.kernel(source(distribution, dtype, variant)).kernel
        )
        self._long = DENSE_LONG if distribution == "normal" else DENSE
        self._itemsize, self._lanes = dtype.itemsize, BLOCK_BYTES // dtype.itemsize

    def fast_path(self, given: tuple) -> Any:
        out, seed, offset = given
        if out.data.device_id != self._current_device():
            return None
        seed, block, skip = start_in_stream(out, seed, offset)
        return self._launch(out, seed, block, skip)

    def run(self, out: Any, seed: int, block: int, skip: int) -> Any:
        with out.device:
            return dispatch.accepted(self._launch(out, seed, block, skip))

    def _launch(self, out: Any, seed: int, block: int, skip: int) -> Any:
        memory, count, itemsize = out.data, out.size, self._itemsize
        address = memory.ptr
        if count and out._c_contiguous and address % BLOCK_BYTES == skip * itemsize:
            variant = self._long if count * itemsize > _LONG_BYTES else DENSE
            table: list = []
        elif count and not layout.overlaps_itself(out.shape, out.strides, itemsize):
            variant, count, *table = plan(out.shape, out.strides, itemsize, address % itemsize == 0)
        else:
            return None
        if variant.kind == "across":
            grid = -(-count // variant.threads)
        elif variant.kind == "interleaved":
            grid = count // variant.rows
        else:
            grid = -(-(skip + count) // (variant.threads * variant.steps * self._lanes))
        # RawKernel takes Python's integers 0.5 µs sooner than NumPy's, but only as int64.
        start = (np.uint64(seed), np.uint64(block)) if (seed | block) >> 63 else (seed, block)
        function = self._function(variant, memory.device_id)
        function((grid,), (variant.threads,), (out, *start, skip, count, *table))
        return out


@functools.lru_cache(maxsize=1024)
def plan(
    shape: Shape, strides: Strides, itemsize: int, aligned: bool
) -> tuple[Variant, int, object]:
    """The kernel for an array that is not dense, with its `count` and its Layout struct."""
    row, *outer = axes.in_stream_order(shape, strides, itemsize)
    variant, count = STAGED, math.prod(shape)
    counter = "uint32" if count < 2**31 else "uint64"
    ordered = [row, *outer]
    if min(ordered, key=axes.distance).step > _FEW_ROWS:
        ordered = [*sorted(outer, key=axes.distance), row]
        rows, variant, steps = ordered[0].extent, ACROSS, ACROSS.steps
        is_ragged = rows <= _MOST_INTERLEAVED and rows * itemsize % _SECTOR_BYTES
        if is_ragged and rows * row.extent >= _LEAST_INTERLEAVED_VALUES:
            variant = INTERLEAVED._replace(rows=rows)
            steps = variant.row_blocks - 1
        count = count // row.extent * -(-row.extent * itemsize // (steps * BLOCK_BYTES))
    aligned = aligned and not any(axis.stride % itemsize for axis in ordered)
    words = [(*cuda.divisor(axis.extent), axis.stride, axis.step) for axis in ordered]
    table = cuda.struct(*itertools.chain(*words))
    return variant._replace(rank=len(ordered), counter=counter, aligned=aligned), count, table
