"""Memory operations that the CPU loops need and Numba lacks."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from ..runtime.intrinsics import WORD, Definition, call, emit_prefetch, emitter, stack_buffer
from ..runtime.vectors import Vectors

# Updates that are staged at a time. Their bins and terms stay in L1 beside the totals.
BLOCK = 512
# Updates in one step of the loops that are vectorised by hand.
LANES = 8
_I32 = ir.IntType(32)

stack_block = stack_buffer(8 * BLOCK)


@emitter(types.void(types.int64))
def prefetch(context: Any, builder: Any, address: Any) -> None:
    emit_prefetch(builder, address)


@intrinsic
def keep_in_range(
    typing: Any,
    bins: Any,
    terms: Any,
    at: Any,
    kept_bins: Any,
    kept_terms: Any,
    kept: Any,
    low: Any,
    length: Any,
) -> Definition:
    """Of LANES updates from `at`, copy those with an unsigned bin - low < length; count them."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bins, terms, at, kept_bins, kept_terms, kept, low, length = values
        repeated = Vectors(context, builder, np.dtype(np.int64), LANES).repeated
        term = context.get_value_type(signature.args[1].dtype)

        def load(array: Any, element: Any) -> Any:
            vector = ir.VectorType(element, LANES)
            return builder.load(
                builder.bitcast(builder.gep(array, [at]), vector.as_pointer()), align=1
            )

        offsets = builder.sub(load(bins, WORD), repeated(low))
        inside = builder.icmp_unsigned("<", offsets, repeated(length))
        for source, target, element in (bins, kept_bins, WORD), (terms, kept_terms, term):
            _store_selected(
                context, builder, load(source, element), inside, builder.gep(target, [kept])
            )
        return builder.zext(builder.ctpop(builder.bitcast(inside, ir.IntType(LANES))), WORD)

    word = types.int64
    return word(bins, terms, word, kept_bins, kept_terms, word, word, word), emit


def _store_selected(context: Any, builder: Any, vector: Any, selected: Any, target: Any) -> None:
    """Store the selected lanes side by side; what follows them, up to LANES, is overwritten."""
    # LLVM aborts on some other widths and machines, so it compresses only what has an instruction.
    if "+avx512f" in context.codegen().magic_tuple()[2]:
        words = builder.zext(vector, ir.VectorType(WORD, LANES))
        name = f"llvm.experimental.vector.compress.v{LANES}i64"
        packed = call(builder, name, words.type, words, selected, words.type(ir.Undefined))
        place = builder.bitcast(target, vector.type.as_pointer())
        builder.store(builder.trunc(packed, vector.type), place, align=1)
        return
    for lane in map(_I32, range(LANES)):
        builder.store(builder.extract_element(vector, lane), target)
        target = builder.gep(target, [builder.zext(builder.extract_element(selected, lane), WORD)])


def stored_dtype(dtype: np.dtype) -> np.dtype:
    return np.dtype(np.uint8) if dtype.kind == "b" else dtype


def held_dtype(dtype: np.dtype) -> np.dtype:
    """What `accessors` hold an element as: Numba has no 16-bit floats."""
    return dtype if dtype.kind in "iu" or dtype.itemsize != 2 else np.dtype(np.float32)


def accessors(dtype: np.dtype) -> tuple[Any, Any]:
    """load(base, offset) and store(base, offset, value), at any alignment; offsets are bytes."""
    is_bool, dtype = dtype.kind == "b", stored_dtype(dtype)
    held = getattr(types, held_dtype(dtype).name)
    is_narrow = held_dtype(dtype) != dtype

    def place(builder: Any, one: Vectors, base: Any, offset: Any) -> Any:
        # An offset from a pointer, unlike a sum of integers, lets LLVM vectorise the loop around.
        byte = builder.gep(builder.inttoptr(base, ir.IntType(8).as_pointer()), [offset])
        return builder.bitcast(byte, one.stored.element.as_pointer())

    @emitter(held(types.int64, types.int64))
    def load(context: Any, builder: Any, base: Any, offset: Any) -> Any:
        one = Vectors(context, builder, dtype, 1)
        value = builder.load(place(builder, one, base, offset), align=1)
        if is_bool:  # any byte but 0 is a True
            return builder.zext(builder.icmp_unsigned("!=", value, value.type(0)), value.type)
        if not is_narrow:
            return value
        return builder.bitcast(one.widen(builder.bitcast(value, one.stored)), one.element)

    @emitter(types.void(types.int64, types.int64, held))
    def store(context: Any, builder: Any, base: Any, offset: Any, value: Any) -> None:
        one = Vectors(context, builder, dtype, 1)
        if is_narrow:
            narrow = one.narrow(builder.bitcast(value, one.held))
            value = builder.bitcast(narrow, one.stored.element)
        builder.store(value, place(builder, one, base, offset), align=1)

    return load, store


def converter(source: np.dtype, target: np.dtype) -> Any:
    """convert(from, to) copies LANES floats, where either type has 16 bits; else it is empty.

    LLVM vectorises the conversions of all other types by itself.
    """

    @emitter(types.void(types.int64, types.int64))
    def convert(context: Any, builder: Any, from_: Any, to: Any) -> None:
        given, wanted = (Vectors(context, builder, each, LANES) for each in (source, target))
        if given.is_narrow_float or wanted.is_narrow_float:
            resize = builder.fpext if given.is_narrow_float else builder.fptrunc
            wanted.store(resize(given.load(from_), wanted.held), to)

    return convert
