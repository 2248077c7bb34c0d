"""A loop over short vectors, one a step, that tells LLVM each container's size and alignment."""

from collections.abc import Callable
from typing import Any

from numba import types
from numba.core import cgutils

from ..runtime import jit
from ..runtime.intrinsics import WORD, emitter
from ..runtime.vectors import Vectors, steps
from .variants import COMPUTE_STEPS, VectorVariant


def loop_for(variant: VectorVariant) -> Callable:
    size = variant.room * variant.dtype.itemsize
    evaluate = _compute if variant.kernel == "compute" else _stream

    @emitter(types.void(*[types.int64] * 4))
    def loop(context: Any, builder: Any, source: Any, out: Any, start: Any, stop: Any) -> None:
        vectors = Vectors(context, builder, variant.dtype, variant.room)

        def place(address: Any, index: Any) -> Any:
            moved = builder.add(address, builder.mul(index, WORD(size)))
            return builder.inttoptr(moved, vectors.stored.as_pointer())

        with steps(builder, start, stop, 1) as index:
            a = vectors.widen(builder.load(place(source, index), align=variant.alignment))
            result = vectors.narrow(evaluate(vectors, a))
            builder.store(result, place(out, index), align=variant.alignment)

    def body(words: Any, start: int, stop: int, _chunk: int) -> None:
        loop(words[0], words[1], start, stop)

    return body


task = jit.task(loop_for)


def _stream(vectors: Vectors, a: Any) -> Any:
    return vectors.apply("add", a, vectors.constant(vectors.element, 1))


def _compute(vectors: Vectors, a: Any) -> Any:
    builder = vectors.builder
    acc = cgutils.alloca_once_value(builder, a)
    with steps(builder, WORD(0), WORD(COMPUTE_STEPS), 1):
        product = vectors.round(vectors.apply("mul", builder.load(acc), a))
        builder.store(vectors.round(vectors.apply("add", product, a)), acc)
    return vectors.apply("sub", builder.load(acc), a)
