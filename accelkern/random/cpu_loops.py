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


def _swapped(count: int) -> list[int]:
    return [at + lane for at in range(0, count, 4) for lane in (0, 2, 1, 3)]


class _Emitter:
    """Each of Philox's four words is a vector of 32-bit lanes, one for each block.

    Vector units multiply the even and the odd lanes apart, and the one shuffle that gathers the
    products' halves again swaps the middle two of every four lanes. That swap is never undone:
    words 2 and 3 stay swapped against words 0 and 1, and each round crosses between them.
    """

    def __init__(self, context: Any, builder: Any, dtype: np.dtype) -> None:
        self.context, self.builder, self.dtype = context, builder, dtype
        triple, _, features = context.codegen().magic_tuple()
        self._has_fma = "+fma" in features or not triple.startswith("x86")
        register_lanes = 16 if "+avx512f" in features else 8 if "+avx2" in features else 4
        # Enough independent registers to hide the latencies, and few enough to spill little.
        self._blocks = 2 * register_lanes
        # Each lane's block, such that no value has to leave its 16 bytes of a register.
        by_register = np.arange(self._blocks).reshape(-1, 4, register_lanes // 4)
        self._order = by_register.swapaxes(1, 2).ravel().tolist()

    def loop(
        self, distribution: str, groups: Any, address: Any, seed: Any, first: Any, bypass: Any
    ) -> None:
        builder = self.builder
        # LLVM would spill registers across cache lines, which took up to twice as long.
        builder.function.attributes.alignstack = VECTOR_BYTES
        builder.function.attributes.add("noinline")
        bypasses = builder.trunc(bypass, ir.IntType(1))
        count, key = builder.mul(groups, WORD(GROUP_BLOCKS)), self._halves(seed)
        changed_bits = builder.xor(first, builder.add(first, count))
        # While the counter's high word stands still, part of two rounds moves out of the loop.
        with builder.if_else(builder.icmp_unsigned(">=", changed_bits, WORD(2**32))) as branches:
            for branch, carries in zip(branches, (True, False), strict=True):
                with branch, steps(builder, WORD(0), count, self._blocks) as at:
                    words = formulas.philox(self._counter(first, at, carries), key)
                    values = self._values(distribution, words)
                    to = builder.add(address, builder.mul(at, WORD(BLOCK_BYTES)))
                    with builder.if_else(bypasses) as (past_the_cache, through_it):
                        with past_the_cache:
                            self._store(values, to, True)
                        with through_it:
                            self._store(values, to, False)
        with builder.if_then(bypasses):
            builder.fence("seq_cst")

    def _counter(self, first: Any, at: Any, carries: bool) -> list[Value]:
        builder = self.builder
        start, high = self._halves(builder.add(first, at))
        kind = start.code.type
        low, zero = start + self._value(kind(self._order)), self._value(kind(None))
        if not carries:
            return [low, self._halves(first)[1], zero, zero]
        carry = builder.zext(builder.icmp_unsigned("<", low.code, start.code), kind)
        return [low, high + self._value(carry), zero, zero]

    def _values(self, distribution: str, words: Sequence[Value]) -> Any:
        """In the stream's order."""
        a, b, places = self._integers(*(word.code for word in words))
        pair = formulas.transform(distribution, self.dtype, self._value(a), self._value(b))
        lanes = [lane + half for lane in np.argsort(places) for half in (0, len(places))]
        return self._shuffled(pair[0].code, pair[1].code, lanes)

    def _store(self, values: Any, to: Any, bypass_cache: bool) -> None:
        builder = self.builder
        line = Vectors(self.context, builder, self.dtype, VECTOR_BYTES // self.dtype.itemsize)
        for start in range(0, values.type.count, line.lanes):
            part = self._shuffled(values, values, range(start, start + line.lanes))
            line.store(part, builder.add(to, WORD(start * self.dtype.itemsize)), bypass_cache)

    def _integers(self, w0: Any, w1: Any, w2: Any, w3: Any) -> tuple[Any, Any, list[int]]:
        """The first and the second integer of each pair of values, and each pair's place."""
        order, count = self._order, self._blocks
        if self.dtype.itemsize == 4:
            places = [2 * block for block in order] + [2 * order[at] + 1 for at in _swapped(count)]
            both = range(2 * count)
            return self._shuffled(w0, w2, both), self._shuffled(w1, w3, both), places

        def joined(low: Any, high: Any, lanes: Sequence[int]) -> Any:
            halves = self._shuffled(low, high, [at + half for at in lanes for half in (0, count)])
            return self.builder.bitcast(halves, ir.VectorType(WORD, count))

        # The order in which vector units widen lanes: the low two of every four, then the high two.
        lanes = np.arange(count).reshape(2, -1, 2, 2).swapaxes(1, 2).ravel().tolist()
        swapped = [_swapped(count)[lane] for lane in lanes]
        return joined(w0, w1, lanes), joined(w2, w3, swapped), [order[lane] for lane in lanes]

    def _halves(self, word: Any) -> tuple[Value, Value]:
        """The low and the high half, each in every lane."""
        both = self.builder.bitcast(word, ir.VectorType(_I32, 2))
        low, high = (self._shuffled(both, both, [half] * self._blocks) for half in (0, 1))
        return self._value(low), self._value(high)

    def _products(self, x: Any, factor: int) -> Any:
        """The 64-bit products of the even lanes, and those of the odd ones."""
        builder, wide = self.builder, ir.VectorType(WORD, self._blocks // 2)
        pairs = builder.bitcast(x, wide)
        even = builder.and_(pairs, wide([0xFFFFFFFF] * wide.count))
        odd = builder.lshr(pairs, wide([32] * wide.count))
        products = [builder.mul(each, wide([factor] * wide.count)) for each in (even, odd)]
        return [builder.bitcast(each, x.type) for each in products]

    def _half_of(self, products: list[Any], half: int) -> Any:
        count = self._blocks
        four = 0, 2, count, count + 2
        lanes = [at + lane + half for at in range(0, count, 4) for lane in four]
        return self._shuffled(products[0], products[1], lanes)

    def _shuffled(self, a: Any, b: Any, lanes: Sequence[int]) -> Any:
        mask = ir.VectorType(_I32, len(lanes))(list(map(int, lanes)))
        return self.builder.shuffle_vector(a, b, mask)

    def _value(self, code: Any) -> Value:
        return Value(self._apply, code)

    def _apply(self, operation: str, x: Any, *others: Any) -> Any:
        if operation == "wide_product":
            return self._products(x, *others)
        if operation in ("low", "high"):
            return self._half_of(x, int(operation == "high"))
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
        return getattr(builder, operation)(x, *operands)
