"""The atomics probes on NumPy arrays."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from ..runtime import jit, probes, threads
from ..runtime.intrinsics import Definition, pointer
from .variant import Variant

# Taking a chunk is an atomic update too, which this many make negligible.
_GRAIN = 1 << 13
# Atomicity without ordering, as on the GPU.
_RELAXED = "monotonic"


def probe(variant: Variant, slots: np.ndarray, updates: int) -> probes.Probe:
    return functools.partial(threads.run, task(variant), updates, _GRAIN, slots, slots.size - 1)


def loop_for(variant: Variant) -> Callable:
    element = np.dtype(variant.dtype).type
    strided, swaps = variant.pattern == "stride", variant.operation == "cas"
    update = _add_plainly if variant.access == "plain" else _add_by_swapping if swaps else _add

    def body(words: Any, start: int, stop: int, _chunk: int) -> None:
        slots, mask = pointer(words[0], element), words[1]
        for i in range(start, stop):
            slot = ((i >> 5) + 32 * (i & 31) if strided else i) & mask
            update(slots, slot, element(i + 1 if swaps else 1))

    return body


task = jit.task(loop_for)


def _update(emit_update: Callable[[Any, Any, Any], None]) -> Any:
    """Makes update(slots, index, amount) from a function that emits it for one slot."""

    @intrinsic
    def update(typing: Any, slots: Any, index: Any, amount: Any) -> Definition:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
            emit_update(builder, builder.gep(values[0], [values[1]]), values[2])

        return types.void(slots, types.int64, slots.dtype), emit

    return update


def _addition(amount: Any) -> str:
    return "add" if isinstance(amount.type, ir.IntType) else "fadd"


def _bytes(amount: Any) -> int:
    return 8 if amount.type in (ir.IntType(64), ir.DoubleType()) else 4


@_update
def _add(builder: Any, slot: Any, amount: Any) -> None:
    builder.atomic_rmw(_addition(amount), slot, amount, _RELAXED)


@_update
def _add_plainly(builder: Any, slot: Any, amount: Any) -> None:
    # Relaxed accesses are ordinary moves to the processor, but LLVM neither merges nor drops them.
    seen = builder.load_atomic(slot, _RELAXED, _bytes(amount))
    total = getattr(builder, _addition(amount))(seen, amount)
    builder.store_atomic(total, slot, _RELAXED, _bytes(amount))


@_update
def _add_by_swapping(builder: Any, slot: Any, amount: Any) -> None:
    # It compares bits, because a NaN never equals itself and would keep the loop going.
    bits = ir.IntType(8 * _bytes(amount))
    slot = builder.bitcast(slot, bits.as_pointer())
    first, before = builder.load_atomic(slot, _RELAXED, _bytes(amount)), builder.basic_block
    attempt, done = builder.append_basic_block("attempt"), builder.append_basic_block("done")
    builder.branch(attempt)

    builder.position_at_end(attempt)
    expected = builder.phi(bits)
    total = getattr(builder, _addition(amount))(builder.bitcast(expected, amount.type), amount)
    outcome = builder.cmpxchg(slot, expected, builder.bitcast(total, bits), _RELAXED)
    expected.add_incoming(first, before)
    expected.add_incoming(builder.extract_value(outcome, 0), attempt)
    builder.cbranch(builder.extract_value(outcome, 1), done, attempt)
    builder.position_at_end(done)
