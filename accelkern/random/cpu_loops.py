"""The CPU's inner loop, generated from the formulas."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from ..runtime import jit
from ..runtime.intrinsics import WORD, WORDS, call, emitter
from ..runtime.vectors import VECTOR_BYTES, Vectors, steps
from . import formulas, soft_fma
from .formulas import BLOCK_BYTES, Value

# The loop writes whole groups of this many blocks.
GROUP_BLOCKS = 32
GROUP_BYTES = GROUP_BLOCKS * BLOCK_BYTES

_I32 = ir.IntType(32)
_FLOATS = {32: ir.FloatType(), 64: ir.DoubleType()}


@jit.task
def groups_task(distribution: str, dtype: np.dtype) -> Callable:
    """Writes `stop` groups. Its words are an address, the seed, the first block, and whether to
    write past the cache, for which the address must be that of a cache line."""

    @emitter(types.void(WORDS, types.int64))
    def groups(context: Any, builder: Any, words: Any, count: Any) -> None:
        given = [builder.load(builder.gep(words, [WORD(index)])) for index in range(4)]
        _Emitter(context, builder, dtype).loop(distribution, count, *given)

    def body(words: Any, start: int, stop: int, chunk: int) -> None:
        groups(words, stop)

    return body


class _Emitter:
    """Philox's words are held in 64-bit lanes, whose high halves are ignored: that is where
    vector units multiply, so no round has to move them."""

    def __init__(self, context: Any, builder: Any, dtype: np.dtype) -> None:
        self.context, self.builder, self.dtype = context, builder, dtype
        triple, _, features = context.codegen().magic_tuple()
        self._has_fma = "+fma" in features or not triple.startswith("x86")
        # Enough independent registers to hide the latencies, and few enough to spill little.
        self._blocks = GROUP_BLOCKS if "+avx512f" in features else 16 if "+avx2" in features else 4

    def loop(
        self, distribution: str, groups: Any, address: Any, seed: Any, first: Any, bypass: Any
    ) -> None:
        builder = self.builder
        bypasses = builder.trunc(bypass, ir.IntType(1))
        key = self._repeated(seed)
        with steps(builder, WORD(0), builder.mul(groups, WORD(GROUP_BLOCKS)), self._blocks) as at:
            lane = self._value(key.code.type(list(range(self._blocks))))
            block = self._repeated(builder.add(first, at)) + lane
            zero = self._value(key.code.type(None))
            words = formulas.philox((block, block.high(), zero, zero), (key, key.high()))
            pair = formulas.transform(distribution, self.dtype, *self._integers(*words))
            values = self._interleaved(pair[0].code, pair[1].code)
            to = builder.add(address, builder.mul(at, WORD(BLOCK_BYTES)))
            with builder.if_else(bypasses) as (past_the_cache, through_it):
                with past_the_cache:
                    self._store(values, to, True)
                with through_it:
                    self._store(values, to, False)
        with builder.if_then(bypasses):
            builder.fence("seq_cst")

    def _store(self, values: Any, to: Any, bypass_cache: bool) -> None:
        builder = self.builder
        line = Vectors(self.context, builder, self.dtype, VECTOR_BYTES // self.dtype.itemsize)
        for start in range(0, values.type.count, line.lanes):
            part = self._shuffled(values, values, range(start, start + line.lanes))
            line.store(part, builder.add(to, WORD(start * self.dtype.itemsize)), bypass_cache)

    def _integers(self, w0: Value, w1: Value, w2: Value, w3: Value) -> list[Value]:
        """The first and the second integer of each pair of values, in the stream's order."""
        count, halves = 2 * self._blocks, ir.VectorType(_I32, 2 * self._blocks)
        lows = [lane - lane % 2 + lane % 2 * count for lane in range(count)]
        integers = []
        for pair in ((w0, w1), (w2, w3)) if self.dtype.itemsize == 8 else ((w0, w2), (w1, w3)):
            left, right = (self.builder.bitcast(word.code, halves) for word in pair)
            joined = self._shuffled(left, right, lows)
            kind = w0.code.type if self.dtype.itemsize == 8 else halves
            integers.append(self._value(self.builder.bitcast(joined, kind)))
        return integers

    def _interleaved(self, a: Any, b: Any) -> Any:
        count = a.type.count
        return self._shuffled(a, b, [lane // 2 + lane % 2 * count for lane in range(2 * count)])

    def _repeated(self, word: Any) -> Value:
        single = self.builder.bitcast(word, ir.VectorType(WORD, 1))
        return self._value(self._shuffled(single, single, [0] * self._blocks))

    def _shuffled(self, a: Any, b: Any, lanes: Sequence[int]) -> Any:
        return self.builder.shuffle_vector(a, b, ir.VectorType(_I32, len(lanes))(list(lanes)))

    def _value(self, code: Any) -> Value:
        return Value(self._apply, code)

    def _apply(self, operation: str, x: Any, *others: Any) -> Any:
        builder, kind = self.builder, x.type

        def constant(number: float) -> Any:
            return kind([number] * kind.count)

        def of(element: Any) -> Any:
            return ir.VectorType(element, kind.count)

        operands = [each if isinstance(each, ir.Value) else constant(each) for each in others]
        match operation:
            case "fma" if not self._has_fma:
                values = map(self._value, (x, *operands))
                return soft_fma.fma(formulas.Float(self.dtype), *values).code
            case "fma" | "sqrt":
                name = f"llvm.{operation}.v{kind.count}{kind.element.intrinsic_name}"
                return call(builder, name, kind, x, *operands)
            case "add" | "sub" | "mul" if not isinstance(kind.element, ir.IntType):
                return getattr(builder, f"f{operation}")(x, *operands)
            case "xor_":
                return builder.xor(x, *operands)
            case "and_or":
                return builder.or_(builder.and_(x, operands[0]), operands[1])
            case "subtracted_from":
                return builder.sub(operands[0], x)
            case "if_odd":
                return builder.select(builder.trunc(x, of(ir.IntType(1))), *operands)
            case "to_float":
                return builder.uitofp(x, of(_FLOATS[kind.element.width]))
            case "as_float":
                return builder.bitcast(x, of(_FLOATS[kind.element.width]))
            case "as_bits":
                return builder.bitcast(x, of(ir.IntType(8 * self.dtype.itemsize)))
            case "wide_product":
                return builder.mul(builder.and_(x, constant(0xFFFFFFFF)), *operands)
            case "high":
                return builder.lshr(x, constant(32))
            case "low":
                return x
        return getattr(builder, operation)(x, *operands)
