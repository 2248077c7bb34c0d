"""The CPU's inner loops, generated from an expression. Each does the rows of one tile."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from llvmlite import ir

from ..runtime import jit
from ..runtime.intrinsics import WORD, call
from ..runtime.tile_loops import Axis, Tile, loop_body
from ..runtime.vectors import VECTOR_BYTES, Vectors, steps
from .engine import Loop

# An array's access pattern along a row: one element, consecutive ones either way, or with gaps.
REPEATED, DENSE, BACKWARDS, SPACED = range(4)

# Enough independent sums to hide the latency of a multiply-add.
_ACCUMULATORS = 4
# Terms in each float32 accumulator before it is added into float64.
_TERMS = 32
# Below this many vectors, aligning the output costs more than it saves.
_WORTH_ALIGNING = 32


class Variant(NamedTuple):
    along: int  # the tile's axis that rows lie along
    lanes: int  # a shorter row goes element by element
    patterns: tuple[int, ...]  # for each array, the output first if there is one


@jit.task
def tile_task(loop: Loop, variant: Variant) -> Callable:
    emitter = _Summing if loop.sums else _Storing
    return loop_body(
        len(variant.patterns), lambda context, tile: emitter(context, tile, loop, variant).emit()
    )


class _Rows:
    def __init__(self, context: Any, tile: Tile, loop: Loop, variant: Variant) -> None:
        self.context, self.tile, self.builder = context, tile, tile.builder
        self.loop, self.patterns = loop, variant.patterns
        self.one, self.vectors = self.of(1), self.of(variant.lanes)
        self.is_widest = variant.lanes * loop.dtype.itemsize == VECTOR_BYTES
        (extent, strides), *self.outer_axes = tile.axes[variant.along :]
        size = loop.dtype.itemsize
        known = {REPEATED: WORD(0), DENSE: WORD(size), BACKWARDS: WORD(-size)}
        self.length = extent if variant.along else self.builder.udiv(extent, WORD(size))
        self.row = Axis(self.length, list(map(known.get, self.patterns, strides)))
        self.last = self.builder.sub(self.length, WORD(variant.lanes))
        self.is_short = self.builder.icmp_signed("<", self.last, WORD(0))

    def of(self, lanes: int) -> Vectors:
        return Vectors(self.context, self.builder, self.loop.dtype, lanes)

    @contextlib.contextmanager
    def each_row(self) -> Iterator[list[Any]]:
        places = self.tile.start
        with contextlib.ExitStack() as loops:
            for axis in reversed(self.outer_axes):
                index = loops.enter_context(steps(self.builder, WORD(0), axis.extent, 1))
                places = self.tile.moved(places, axis, index)
            yield places

    def scalars(self, vectors: Vectors) -> list[Any]:
        offsets = range(0, 8 * self.loop.expression.scalars, 8)
        return [
            vectors.load_repeated(self.builder.add(self.tile.scalars, WORD(at))) for at in offsets
        ]

    def inputs(self, vectors: Vectors, row: list[Any], index: Any) -> list[Any]:
        loads = {
            REPEATED: vectors.load_repeated,
            DENSE: vectors.load,
            BACKWARDS: vectors.load_backwards,
        }
        arrays = zip(
            self.tile.moved(row, self.row, index), self.row.strides, self.patterns, strict=True
        )
        return [
            vectors.load_spaced(at, stride) if pattern == SPACED else loads[pattern](at)
            for at, stride, pattern in list(arrays)[-self.loop.expression.arrays :]
        ]


class _Storing(_Rows):
    def emit(self) -> None:
        with self.builder.if_else(self.is_short) as (by_element, by_vector):
            with by_element:
                scalars = self.scalars(self.one)
                with self.each_row() as row:
                    self._span(self.one, scalars, row, WORD(0), self.length)
            with by_vector:
                self._by_vector()

    def _by_vector(self) -> None:
        builder, vectors, scalars = self.builder, self.vectors, self.scalars(self.vectors)
        if not (self.is_widest and self.patterns[0] == DENSE):
            with self.each_row() as row:
                self._row(scalars, row, WORD(vectors.lanes))
            return
        size = WORD(self.loop.dtype.itemsize)
        is_long = builder.icmp_signed(">=", self.length, WORD(_WORTH_ALIGNING * vectors.lanes))
        with self.each_row() as row:
            past_line = builder.and_(row[0], WORD(VECTOR_BYTES - 1))
            can_align = builder.icmp_signed("==", builder.urem(past_line, size), WORD(0))
            aligns = builder.and_(is_long, can_align)
            early = builder.select(aligns, builder.udiv(past_line, size), WORD(0))
            second = builder.sub(WORD(vectors.lanes), early)
            bypasses = builder.and_(aligns, self.tile.exceeds_cache)
            with builder.if_else(bypasses) as (past_the_cache, through_it):
                with past_the_cache:
                    self._span(vectors, scalars, row, second, self.last, bypass=True)
                    for index in WORD(0), self.last:
                        self._store(vectors, self._value(vectors, scalars, row, index), row, index)
                with through_it:
                    self._row(scalars, row, second)
        with builder.if_then(self.tile.exceeds_cache):
            builder.fence("seq_cst")

    def _row(self, scalars: list[Any], row: list[Any], second: Any) -> None:
        """The first and the last vector overlap the others.

        They are computed first and stored last, which is right in place too.
        """
        vectors = self.vectors
        ends = [(at, self._value(vectors, scalars, row, at)) for at in (WORD(0), self.last)]
        self._span(vectors, scalars, row, second, self.last)
        for index, value in ends:
            self._store(vectors, value, row, index)

    def _span(
        self, vectors: Vectors, scalars: list, row: list, start: Any, end: Any, bypass: bool = False
    ) -> None:
        with steps(self.builder, start, end, vectors.lanes) as index:
            self._store(vectors, self._value(vectors, scalars, row, index), row, index, bypass)

    def _value(self, vectors: Vectors, scalars: list[Any], row: list[Any], index: Any) -> Any:
        def apply(operation: str, *values: Any) -> Any:
            return vectors.round(vectors.apply(operation, *values))

        return self.loop.expression.evaluate(self.inputs(vectors, row, index) + scalars, apply)

    def _store(
        self, vectors: Vectors, value: Any, row: list[Any], index: Any, bypass_cache: bool = False
    ) -> None:
        out = self.tile.moved(row, self.row, index)[0]
        if self.patterns[0] == SPACED:
            vectors.store_spaced(value, out, self.row.strides[0])
        else:
            vectors.store(value, out, bypass_cache)


class _Summing(_Rows):
    """Adds to the tile's total, which is a float64 or an int64."""

    def emit(self) -> None:
        builder, vectors, length = self.builder, self.vectors, self.length
        with builder.if_else(self.is_short) as (by_element, by_vector):
            with by_element, self._sum(self.one) as total, self.each_row() as row:
                self._span(self.one, total, row, WORD(0), length)
            with by_vector:
                start = WORD(0)
                if self.is_widest:
                    widest = self.of(_ACCUMULATORS * vectors.lanes // (1 + vectors.is_narrow_float))
                    start = builder.and_(length, WORD(-widest.lanes))
                    has_any = builder.icmp_signed(">", start, WORD(0))
                    with (
                        builder.if_then(has_any),
                        self._sum(widest) as total,
                        self.each_row() as row,
                    ):
                        self._span(widest, total, row, WORD(0), start)
                whole = builder.and_(length, WORD(-vectors.lanes))
                with self._sum(vectors) as total, self.each_row() as row:
                    self._span(vectors, total, row, start, whole)
                    self._add_rest(total, row, whole)

    def _add_rest(self, total: Any, row: list[Any], start: Any) -> None:
        """From the row's last vector, less the lanes that have been counted."""
        builder, vectors = self.builder, self.vectors
        with builder.if_then(builder.icmp_signed("<", start, self.length)):
            byte = ir.IntType(8)
            counted = vectors.repeated(builder.trunc(builder.sub(start, self.last), byte))
            is_new = builder.icmp_signed(
                ">=", vectors.of(byte)(list(range(vectors.lanes))), counted
            )
            term = self._term(vectors, row, self.last)
            self._add(vectors, total, builder.select(is_new, term, vectors.held(None)))

    @contextlib.contextmanager
    def _sum(self, vectors: Vectors) -> Iterator[Any]:
        """A vector of sums, which are added to the tile's total afterwards."""
        kind = ir.DoubleType() if vectors.is_float else WORD
        sums = self._zeroed(vectors.of(kind) if vectors.is_float else vectors.held)
        yield sums
        total = self.builder.bitcast(self.tile.total, kind.as_pointer())
        self._add(vectors, total, self._across_lanes(vectors, self.builder.load(sums)))

    def _span(self, vectors: Vectors, total: Any, row: list[Any], start: Any, stop: Any) -> None:
        builder, reach = self.builder, _TERMS * vectors.lanes
        with steps(builder, start, stop, reach) as block:
            partial = self._zeroed(vectors.held)
            end = call(builder, "llvm.smin.i64", WORD, builder.add(block, WORD(reach)), stop)
            with steps(builder, block, end, vectors.lanes) as index:
                self._add(vectors, partial, self._term(vectors, row, index))
            self._add(vectors, total, builder.load(partial))

    def _zeroed(self, kind: Any) -> Any:
        with self.builder.goto_entry_block():
            slot = self.builder.alloca(kind)
        self.builder.store(kind(None), slot)
        return slot

    def _add(self, vectors: Vectors, slot: Any, value: Any) -> None:
        before = self.builder.load(slot)
        if value.type != before.type:
            value = self.builder.fpext(value, before.type)
        self.builder.store(self._apply(vectors, "add", before, value), slot)

    def _term(self, vectors: Vectors, row: list[Any], index: Any) -> Any:
        operands = self.inputs(vectors, row, index) + self.scalars(vectors)
        return self.loop.expression.evaluate(operands, functools.partial(self._apply, vectors))

    @staticmethod
    def _apply(vectors: Vectors, operation: str, *values: Any) -> Any:
        value = vectors.apply(operation, *values)
        if vectors.is_float:  # a sum may be more exact than NumPy's, so it may use FMA
            value.flags.append("contract")
        return value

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
