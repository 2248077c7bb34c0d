"""Fills CuPy arrays, on their device and its current stream."""

import functools
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..runtime import cuda
from ..runtime.layout import Shape, Strides
from . import axes, formulas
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


DENSE = Variant("dense", 256, 8)
STAGED = Variant("staged", 256, 4)
ACROSS = Variant("across", 256, 8)
# One block for each thread is sooner done, until that fills the device several times.
DENSE_SHORT = Variant("dense", 256, 1)
_SHORT_BLOCKS = 1 << 18


def source(distribution: str, dtype: np.dtype, variant: Variant) -> cuda.Source:
    return cuda.source(
        _KERNELS,
        f"accelkern_{distribution}_{dtype}_{variant.kind}",
        DTYPE=dtype.name,
        PHILOX=_statements(
            lambda *words: formulas.philox(words[:4], words[4:]),
            ["c0", "c1", "c2", "c3", "k0", "k1"],
        ),
        TRANSFORM=_statements(functools.partial(formulas.transform, distribution, dtype), "ab"),
        THREADS=variant.threads,
        STEPS=variant.steps,
        RANK=variant.rank,
        INDEX=variant.counter,
        ALIGNED=int(variant.aligned),
        **{variant.kind.upper(): 1},
    )


def _statements(formula: Callable[..., Sequence[Value]], inputs: Sequence[str]) -> str:
    statements: list[str] = []

    def apply(operation: str, *operands: Any) -> str:
        codes = [
            each if isinstance(each, str) else f"decltype({operands[0]})({_literal(each)})"
            for each in operands
        ]
        name = f"v{len(statements)}"
        statements.append(f"auto {name} = op::{operation}({', '.join(codes)});")
        return name

    results = formula(*[Value(apply, name) for name in inputs])
    return " ".join([*statements, f"return {{{', '.join(each.code for each in results)}}};"])


def _literal(number: float) -> str:
    return f"{number:#x}ull" if isinstance(number, int) else number.hex()


@functools.cache
def _kernel(distribution: str, dtype: np.dtype, variant: Variant) -> Any:
    return cuda.kernel(source(distribution, dtype, variant))


class Compiled:
    def __init__(self, distribution: str, dtype: np.dtype) -> None:
        import cupy

        self._current_device = cupy.cuda.runtime.getDevice
        self._kernel = functools.cache(functools.partial(_kernel, distribution, dtype))
        self._itemsize, self._lanes = dtype.itemsize, BLOCK_BYTES // dtype.itemsize

    def run_plain(self, out: Any, seed: int, block: int, skip: int) -> bool:
        memory, count = out.data, out.size
        if not (
            count
            and out._c_contiguous
            and memory.device_id == self._current_device()
            and memory.ptr % BLOCK_BYTES == skip * self._itemsize
        ):
            return False
        variant = DENSE if count > _SHORT_BLOCKS * self._lanes else DENSE_SHORT
        self._launch(variant, out, seed, block, skip, count)
        return True

    def run(self, out: Any, seed: int, block: int, skip: int) -> None:
        with out.device:
            if not self.run_plain(out, seed, block, skip):
                aligned = out.data.ptr % self._itemsize == 0
                variant, count, table = plan(out.shape, out.strides, self._itemsize, aligned)
                self._launch(variant, out, seed, block, skip, count, table)

    def _launch(
        self, variant: Variant, out: Any, seed: int, block: int, skip: int, count: int, *table: Any
    ) -> None:
        if variant.kind == "across":
            grid = -(-count // variant.threads)
        else:
            grid = -(-(skip + count) // (variant.threads * variant.steps * self._lanes))
        values = out, np.uint64(seed), np.uint64(block), skip, count, *table
        self._kernel(variant)((grid,), (variant.threads,), values)


@functools.lru_cache(maxsize=1024)
def plan(
    shape: Shape, strides: Strides, itemsize: int, aligned: bool
) -> tuple[Variant, int, np.ndarray]:
    """The kernel for an array that is not dense, with its `count` and its Layout struct."""
    row, *outer = axes.in_stream_order(shape, strides, itemsize)
    variant, count = STAGED, math.prod(shape)
    counter = "uint32" if count < 2**32 else "uint64"
    ordered = [row, *outer]
    if min(ordered, key=axes.distance).step > _FEW_ROWS:
        variant, ordered = ACROSS, [*sorted(outer, key=axes.distance), row]
        count = count // row.extent * -(-row.extent * itemsize // (ACROSS.steps * BLOCK_BYTES))
    aligned = aligned and not any(axis.stride % itemsize for axis in ordered)
    table = np.array([(ordered,)], np.dtype([("axes", np.int64, (len(ordered), 3))]))
    return variant._replace(rank=len(ordered), counter=counter, aligned=aligned), count, table
