"""The CPU's inner loops, generated from an expression.

A task's words are: the arrays' addresses (the output first, if there is one), the scalars'
addresses, one word of options, and for strided rows the arrays' strides.
"""

import itertools
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from ..runtime import jit
from ..runtime.intrinsics import WORD, WORDS, Definition, call
from ..runtime.vectors import VECTOR_BYTES, Vectors, steps
from .engine import Loop

# Enough independent sums to hide the latency of a multiply-add.
_ACCUMULATORS = 4
# Terms in each float32 accumulator before it is added into float64.
_TERMS = 32
# Below this many vectors, aligning the output costs more than it saves.
_WORTH_ALIGNING = 32
# Short rows are mostly tail, which would otherwise go element by element.
_TAIL_BYTES = 16


@jit.task
def row_task(loop: Loop, pace: tuple[int, ...] | None) -> Callable:
    """`pace` has each array's stride in elements, 1 or 0; with None they are read at run time."""

    @intrinsic
    def row(typing: Any, words: Any, start: Any, stop: Any, chunk: Any) -> Definition:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
            emitter = (_Summing if loop.sums else _Storing)(context, builder, loop, values[0], pace)
            emitter.emit(*values[1:])

        return types.void(WORDS, types.int64, types.int64, types.int64), emit

    def body(words: Any, start: int, stop: int, chunk: int) -> None:
        row(words, start, stop, chunk)

    return body


class _Row:
    def __init__(
        self, context: Any, builder: Any, loop: Loop, words: Any, pace: tuple[int, ...] | None
    ) -> None:
        self.context, self.builder, self.loop, self.pace = context, builder, loop, pace
        self.one = Vectors(context, builder, loop.dtype, 1)
        count = loop.expression.arrays + (not loop.sums)
        options = count + loop.expression.scalars

        def word(index: int) -> Any:
            return builder.load(builder.gep(words, [WORD(index)]))

        self.addresses = [word(index) for index in range(count)]
        self.scalars = [word(index) for index in range(count, options)]
        self.options = word(options)
        self.strides = [
            WORD(pace[index] * loop.dtype.itemsize) if pace else word(options + 1 + index)
            for index in range(count)
        ]

    def at(self, index: Any) -> list[Any]:
        pairs = zip(self.addresses, self.strides, strict=True)
        return [self.builder.add(base, self.builder.mul(index, stride)) for base, stride in pairs]

    def load_inputs(self, vectors: Vectors, index: Any) -> list[Any]:
        places = list(zip(self.at(index), self.pace or itertools.repeat(1), strict=False))
        inputs = places[-self.loop.expression.arrays :]
        return [vectors.load(at) if moves else vectors.load_repeated(at) for at, moves in inputs]

    def whole_steps(self, start: Any, stop: Any, step: int) -> Any:
        """Where the last whole step ends; `step` is a power of two."""
        return self.builder.add(
            start, self.builder.and_(self.builder.sub(stop, start), WORD(-step))
        )

    def least(self, a: Any, b: Any) -> Any:
        return call(self.builder, "llvm.smin.i64", WORD, a, b)


class _Storing(_Row):
    """Its option says whether to write past the cache."""

    def emit(self, start: Any, stop: Any, chunk: Any) -> None:
        builder, size = self.builder, self.loop.dtype.itemsize
        if not self.pace:
            self._span(self.one, start, stop)
            return
        wide = Vectors(self.context, builder, self.loop.dtype, VECTOR_BYTES // size)

        gap = builder.and_(builder.neg(self.at(start)[0]), WORD(VECTOR_BYTES - 1))
        aligns = builder.and_(
            builder.icmp_signed(">=", builder.sub(stop, start), WORD(_WORTH_ALIGNING * wide.lanes)),
            builder.icmp_signed("==", builder.urem(gap, WORD(size)), WORD(0)),
        )
        body = builder.add(start, builder.select(aligns, builder.udiv(gap, WORD(size)), WORD(0)))
        tail = self.whole_steps(body, stop, wide.lanes)

        self._span(self.one, start, body)
        bypasses = builder.and_(aligns, builder.trunc(self.options, ir.IntType(1)))
        with builder.if_else(bypasses) as (past_the_cache, through_it):
            with past_the_cache:
                self._span(wide, body, tail, bypass_cache=True)
                builder.fence("seq_cst")
            with through_it:
                self._span(wide, body, tail)
        narrow = Vectors(self.context, builder, self.loop.dtype, _TAIL_BYTES // size)
        rest = self.whole_steps(tail, stop, narrow.lanes)
        self._span(narrow, tail, rest)
        self._span(self.one, rest, stop)

    def _span(self, vectors: Vectors, start: Any, stop: Any, bypass_cache: bool = False) -> None:
        scalars = [vectors.load_repeated(address) for address in self.scalars]

        def apply(operation: str, *values: Any) -> Any:
            return vectors.round(vectors.apply(operation, *values))

        with steps(self.builder, start, stop, vectors.lanes) as index:
            out, operands = self.at(index)[0], self.load_inputs(vectors, index) + scalars
            vectors.store(self.loop.expression.evaluate(operands, apply), out, bypass_cache)


class _Summing(_Row):
    """Its option is the address of one float64 or int64 for each chunk, which it adds to."""

    def emit(self, start: Any, stop: Any, chunk: Any) -> None:
        builder = self.builder
        self.kind = ir.DoubleType() if self.one.is_float else WORD
        self.total = builder.gep(builder.inttoptr(self.options, self.kind.as_pointer()), [chunk])
        if self.pace:
            held_bytes = 4 if self.one.is_narrow_float else self.loop.dtype.itemsize
            lanes = _ACCUMULATORS * VECTOR_BYTES // held_bytes
            for width in lanes, lanes // _ACCUMULATORS:
                end = self.whole_steps(start, stop, width)
                self._span(Vectors(self.context, builder, self.loop.dtype, width), 1, start, end)
                start = end
        else:
            end = self.whole_steps(start, stop, _ACCUMULATORS)
            self._span(self.one, _ACCUMULATORS, start, end)
            start = end
        self._span(self.one, 1, start, stop)

    def _span(self, vectors: Vectors, unroll: int, start: Any, stop: Any) -> None:
        builder, step = self.builder, vectors.lanes * unroll
        with builder.if_then(builder.icmp_signed("<", start, stop)):
            wide = self._zeroed(vectors.of(self.kind) if vectors.is_float else vectors.held)
            with steps(builder, start, stop, _TERMS * step) as block:
                sums = [self._zeroed(vectors.held) for _ in range(unroll)]
                end = self.least(builder.add(block, WORD(_TERMS * step)), stop)
                with steps(builder, block, end, step) as index:
                    for offset, partial in enumerate(sums):
                        self._add_term(vectors, partial, builder.add(index, WORD(offset)))
                for partial in sums:
                    value = builder.load(partial)
                    if value.type != wide.allocated_type:
                        value = builder.fpext(value, wide.allocated_type)
                    builder.store(vectors.apply("add", builder.load(wide), value), wide)
            value = self._across_lanes(vectors, builder.load(wide))
            builder.store(vectors.apply("add", builder.load(self.total), value), self.total)

    def _zeroed(self, kind: Any) -> Any:
        with self.builder.goto_entry_block():
            slot = self.builder.alloca(kind)
        self.builder.store(kind(None), slot)
        return slot

    def _add_term(self, vectors: Vectors, partial: Any, index: Any) -> None:
        def apply(operation: str, *values: Any) -> Any:
            value = vectors.apply(operation, *values)
            if vectors.is_float:  # a sum may be more exact than NumPy's, so it may use FMA
                value.flags.append("contract")
            return value

        operands = self.load_inputs(vectors, index)
        operands += [vectors.load_repeated(address) for address in self.scalars]
        term = self.loop.expression.evaluate(operands, apply)
        self.builder.store(apply("add", self.builder.load(partial), term), partial)

    def _across_lanes(self, vectors: Vectors, value: Any) -> Any:
        builder, lanes = self.builder, vectors.lanes
        while lanes > 1:
            lanes //= 2
            mask = ir.VectorType(ir.IntType(32), lanes)
            low = builder.shuffle_vector(value, value, mask(list(range(lanes))))
            high = builder.shuffle_vector(value, value, mask(list(range(lanes, 2 * lanes))))
            value = vectors.apply("add", low, high)
        value = builder.extract_element(value, WORD(0))
        return value if vectors.is_float else builder.sext(value, WORD)
