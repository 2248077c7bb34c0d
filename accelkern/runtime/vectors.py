"""LLVM vector code for each dtype, with NumPy's rounding. LLVM picks the instructions."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from llvmlite import ir

from .intrinsics import WORD, call

# One cache line a step. Narrower machines split it into several registers.
VECTOR_BYTES = 64

_I16, _I32, _F32 = ir.IntType(16), ir.IntType(32), ir.FloatType()


class Vectors:
    """Emits code for `lanes` elements of one dtype. 16-bit floats are held as float32."""

    def __init__(self, context: Any, builder: Any, dtype: np.dtype, lanes: int) -> None:
        self.builder, self.dtype, self.lanes = builder, dtype, lanes
        self.is_float = dtype.kind not in "iu"
        self.is_narrow_float = self.is_float and dtype.itemsize == 2
        if self.is_float:
            self.element = ir.DoubleType() if dtype.itemsize == 8 else _F32
        else:
            self.element = ir.IntType(8 * dtype.itemsize)
        self.held = self.of(self.element)
        self.stored = self.of(_I16) if self.is_narrow_float else self.held
        self._narrowed: dict[int, Any] = {}  # saves rounding a rounded value to store it
        triple, _, features = context.codegen().magic_tuple()
        # Without these instructions LLVM would call a library that the JIT does not have.
        self._converts_halves = "+f16c" in features or not triple.startswith("x86")

    def of(self, element: Any) -> Any:
        return ir.VectorType(element, self.lanes)

    def constant(self, element: Any, value: float) -> Any:
        return self.of(element)([value] * self.lanes)

    def repeated(self, value: Any) -> Any:
        first = self.builder.insert_element(self.of(value.type)(ir.Undefined), value, _I32(0))
        return self.builder.shuffle_vector(first, first, self.constant(_I32, 0))

    def load(self, address: Any) -> Any:
        place = self.builder.inttoptr(address, self.stored.as_pointer())
        return self.widen(self.builder.load(place, align=1))

    def load_repeated(self, address: Any) -> Any:
        """One element, in every lane."""
        builder = self.builder
        value = builder.load(builder.inttoptr(address, self.stored.element.as_pointer()), align=1)
        return self.widen(self.repeated(value))

    def load_spaced(self, address: Any, stride: Any) -> Any:
        vector = self.stored(ir.Undefined)
        for lane, place in self._places(address, stride):
            vector = self.builder.insert_element(vector, self.builder.load(place, align=1), lane)
        return self.widen(vector)

    def load_backwards(self, address: Any) -> Any:
        last = self.builder.sub(address, WORD((self.lanes - 1) * self.dtype.itemsize))
        value = self.load(last)
        return self.builder.shuffle_vector(value, value, self.of(_I32)([*range(self.lanes)][::-1]))

    def store_spaced(self, value: Any, address: Any, stride: Any) -> None:
        stored = self.narrow(value)
        for lane, place in self._places(address, stride):
            self.builder.store(self.builder.extract_element(stored, lane), place, align=1)

    def _places(self, address: Any, stride: Any) -> Iterator[tuple[Any, Any]]:
        for lane in range(self.lanes):
            place = self.builder.add(address, self.builder.mul(stride, WORD(lane)))
            yield _I32(lane), self.builder.inttoptr(place, self.stored.element.as_pointer())

    def store(self, value: Any, address: Any, bypass_cache: bool = False) -> None:
        """`bypass_cache` needs an aligned address, and a fence after the last store."""
        place = self.builder.inttoptr(address, self.stored.as_pointer())
        alignment = self.lanes * self.dtype.itemsize if bypass_cache else 1
        store = self.builder.store(self.narrow(value), place, align=alignment)
        if bypass_cache:
            store.set_metadata("nontemporal", self.builder.module.add_metadata([_I32(1)]))

    def apply(self, operation: str, *values: Any) -> Any:
        """add, sub, mul, div, neg or abs. A 16-bit float's result still has to be rounded."""
        builder = self.builder
        if operation != "abs":
            return getattr(builder, f"f{operation}" if self.is_float else operation)(*values)
        (value,) = values
        if self.is_float:
            return self.intrinsic("fabs", value)
        if self.dtype.kind == "u":
            return value
        negative = builder.icmp_signed("<", value, self.constant(self.element, 0))
        return builder.select(negative, builder.neg(value), value)

    def intrinsic(self, name: str, *values: Any) -> Any:
        kind = values[0].type
        suffix = f"v{kind.count}{kind.element.intrinsic_name}"
        return call(self.builder, f"llvm.{name}.{suffix}", kind, *values)

    def round(self, value: Any) -> Any:
        stored = self.narrow(value)
        rounded = self.widen(stored)
        self._narrowed[id(rounded)] = stored
        return rounded

    def widen(self, stored: Any) -> Any:
        builder = self.builder
        if not self.is_narrow_float:
            return stored
        if self.dtype.name == "bfloat16":
            bits = builder.shl(builder.zext(stored, self.of(_I32)), self._bits(16))
            return builder.bitcast(bits, self.held)
        if self._converts_halves:
            return builder.fpext(builder.bitcast(stored, self.of(ir.HalfType())), self.held)
        return self._widen_half_in_software(builder.zext(stored, self.of(_I32)))

    def narrow(self, value: Any) -> Any:
        builder = self.builder
        if not self.is_narrow_float:
            return value
        if id(value) in self._narrowed:
            return self._narrowed[id(value)]
        bits = builder.bitcast(value, self.of(_I32))
        if self.dtype.name == "bfloat16":
            # NaNs need no care: arithmetic on widened bfloat16 leaves their low half zero.
            return builder.trunc(self._drop_bits(bits, 16), self.stored)
        if self._converts_halves:
            return builder.bitcast(builder.fptrunc(value, self.of(ir.HalfType())), self.stored)
        return builder.trunc(self._narrow_half_in_software(bits), self.stored)

    def _bits(self, value: int) -> Any:
        return self.constant(_I32, value)

    def _drop_bits(self, bits: Any, count: int) -> Any:
        """Shift right, rounding to nearest with ties to even."""
        builder = self.builder
        odd = builder.and_(builder.lshr(bits, self._bits(count)), self._bits(1))
        raised = builder.add(builder.add(bits, self._bits((1 << count - 1) - 1)), odd)
        return builder.lshr(raised, self._bits(count))

    def _widen_half_in_software(self, half: Any) -> Any:
        builder, bits = self.builder, self._bits
        moved = builder.shl(builder.and_(half, bits(0x7FFF)), bits(13))
        # Multiplying corrects the exponent's bias, and normalises subnormals on the way.
        finite = builder.fmul(builder.bitcast(moved, self.held), self.constant(_F32, 2.0**112))
        magnitude = builder.select(
            builder.icmp_unsigned("<", moved, bits(0x7C00 << 13)),
            builder.bitcast(finite, self.of(_I32)),
            builder.or_(moved, bits(0x7F800000)),
        )
        sign = builder.shl(builder.and_(half, bits(0x8000)), bits(16))
        return builder.bitcast(builder.or_(magnitude, sign), self.held)

    def _narrow_half_in_software(self, single: Any) -> Any:
        builder, bits = self.builder, self._bits
        magnitude = builder.and_(single, bits(0x7FFFFFFF))
        # Adding 0.5 rounds to a multiple of 2^-24, which is a subnormal half's last place.
        sum_ = builder.fadd(builder.bitcast(magnitude, self.held), self.constant(_F32, 0.5))
        half = builder.sub(builder.bitcast(sum_, self.of(_I32)), bits(0x3F000000))
        normal = self._drop_bits(builder.sub(magnitude, bits(112 << 23)), 13)
        for least, value in (
            (113 << 23, normal),
            (143 << 23, bits(0x7C00)),
            (0x7F800001, bits(0x7E00)),
        ):
            half = builder.select(builder.icmp_unsigned(">=", magnitude, bits(least)), value, half)
        return builder.or_(half, builder.and_(builder.lshr(single, bits(16)), bits(0x8000)))


@contextlib.contextmanager
def steps(builder: Any, start: Any, stop: Any, step: int) -> Iterator[Any]:
    """Emit `for index in range(start, stop, step)`, which LLVM neither unrolls nor vectorises."""
    before = builder.basic_block
    test, body, after = (builder.append_basic_block(name) for name in ("test", "body", "after"))
    builder.branch(test)
    builder.position_at_end(test)
    index = builder.phi(WORD)
    index.add_incoming(start, before)
    builder.cbranch(builder.icmp_signed("<", index, stop), body, after)
    builder.position_at_end(body)
    yield index
    index.add_incoming(builder.add(index, WORD(step)), builder.basic_block)
    module = builder.module
    hints = [module.add_metadata(["llvm.loop.disable_nonforced"])]
    loop = ir.values.MDValue(module, hints, name=str(len(module.metadata)))
    loop.operands = (loop, *hints)  # a loop's metadata must begin with itself
    builder.branch(test).set_metadata("llvm.loop", loop)
    builder.position_at_end(after)
