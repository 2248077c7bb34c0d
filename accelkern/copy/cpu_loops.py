"""The CPU's inner loops: one for each kind of tile."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from llvmlite import ir

from ..runtime import jit
from ..runtime.intrinsics import WORD, call, emit_prefetch
from ..runtime.tile_loops import Axis, Tile, loop_body
from ..runtime.vectors import VECTOR_BYTES, Vectors, steps

_SIZES = [1 << power for power in range(VECTOR_BYTES.bit_length())]
# Shorter rows have too few whole cache lines to be worth aligning.
_LONG_ROW_BYTES = 256
# How far ahead rows are fetched, since gaps mislead the hardware: up to 1.4× for rows of 256 bytes.
_PREFETCH_BYTES = 2048
# Asking for a row that is no wider, or that is a single move, costs more than it gains.
_PREFETCHED_ROW_BYTES = 16
# The side of a square that is transposed in registers.
_MOST_LANES = 16
# The vectors that a repeated element is stored in, for long rows and for short ones.
_FILL_BYTES = VECTOR_BYTES, 16
_I32 = ir.IntType(32)
_OUT, _SRC = range(2)


@jit.task
def tile_task() -> Callable:
    return loop_body(2, lambda context, tile: _Copy(context, tile).emit())


class _Copy:
    """Emits the copy of `inner` × `outer` rows of `width` bytes.

    Source and destination are apart, so a last vector may cover bytes a second time.
    """

    def __init__(self, context: Any, tile: Tile) -> None:
        self.context, self.builder, self.start = context, tile.builder, tile.start
        (self.width, _), self.inner, self.outer = tile.axes
        self.exceeds_cache, self._moved = tile.exceeds_cache, tile.moved
        self.done = self.builder.append_basic_block("done")

    def emit(self) -> None:
        builder, width = self.builder, self.width
        is_one_move = builder.or_(*(self._is(width, "==", size) for size in _SIZES[-2:]))
        is_wide = builder.and_(
            self._is(width, ">", _PREFETCHED_ROW_BYTES), builder.not_(is_one_move)
        )
        with builder.if_then(builder.and_(self.exceeds_cache, is_wide)):
            self._rows_in_memory()
        for size in _SIZES:
            with self._case(self._is(width, "==", size)):
                if size <= 8:
                    self._dense_elements(size)
                self._each_row(functools.partial(self._move, at=WORD(0), size=size), unroll=4)
            if size > 1:
                with self._case(self._is(width, "<", 2 * size)):
                    self._each_row(functools.partial(self._both_ends, size=size))
        with self._case(self._is(width, "<", _LONG_ROW_BYTES)):
            self._each_row(functools.partial(self._lines, start=WORD(0)))
        self._each_row(self._aligned_lines)
        builder.branch(self.done)
        builder.position_at_end(self.done)

    def _is(self, value: Any, comparison: str, number: int) -> Any:
        return self.builder.icmp_signed(comparison, value, WORD(number))

    @contextlib.contextmanager
    def _case(self, *conditions: Any) -> Iterator[None]:
        with self.builder.if_then(functools.reduce(self.builder.and_, conditions)):
            yield
            self.builder.branch(self.done)

    def _each_row(self, copy_row: Callable[..., None], unroll: int = 1) -> None:
        builder, inner = self.builder, self.inner
        whole = builder.and_(inner.extent, WORD(-unroll))
        with steps(builder, WORD(0), self.outer.extent, 1) as line:
            places = self._moved(self.start, self.outer, line)
            with steps(builder, WORD(0), whole, unroll) as index:
                for offset in range(unroll):
                    copy_row(*self._moved(places, inner, builder.add(index, WORD(offset))))
            if unroll > 1:
                with steps(builder, whole, inner.extent, 1) as index:
                    copy_row(*self._moved(places, inner, index))

    @contextlib.contextmanager
    def _each_block(self, places: Any, axis: Axis, length: int) -> Iterator[list[Any]]:
        last = self.builder.sub(axis.extent, WORD(length))
        with steps(self.builder, WORD(0), axis.extent, length) as index:
            yield self._moved(places, axis, call(self.builder, "llvm.smin.i64", WORD, index, last))

    def _vectors(self, size: int, lanes: int) -> Vectors:
        return Vectors(self.context, self.builder, np.dtype(f"u{size}"), lanes)

    def _dense_elements(self, size: int) -> None:
        """Whole vectors for a destination without gaps, from a broadcast or transposed source."""
        inner, outer, lanes = self.inner, self.outer, min(_MOST_LANES, VECTOR_BYTES // size)
        with self.builder.if_then(self._is(inner.strides[_OUT], "==", size)):
            for nbytes in _FILL_BYTES:
                wide = self._vectors(size, nbytes // size)
                is_long = self._is(inner.extent, ">=", wide.lanes)
                with (
                    self._case(self._is(inner.strides[_SRC], "==", 0), is_long),
                    self._each_block(self.start, outer, 1) as line,
                ):
                    value = wide.load_repeated(line[_SRC])
                    with self._each_block(line, inner, wide.lanes) as (out, _):
                        wide.store(value, out)
            are_long = [self._is(axis.extent, ">=", lanes) for axis in (inner, outer)]
            with (
                self._case(self._is(outer.strides[_SRC], "==", size), *are_long),
                self._each_block(self.start, outer, lanes) as band,
                self._each_block(band, inner, lanes) as square,
            ):
                self._transpose(square, self._vectors(size, lanes))

    def _transpose(self, corner: list[Any], vectors: Vectors) -> None:
        lanes, half = vectors.lanes, vectors.lanes // 2
        lines = [vectors.load(self._moved(corner, self.inner, WORD(i))[1]) for i in range(lanes)]
        zips = [
            vectors.of(_I32)([first + lane // 2 + lane % 2 * lanes for lane in range(lanes)])
            for first in (0, half)
        ]
        for _ in range(half.bit_length()):  # each round moves one bit from lane to line number
            pairs = zip(lines[:half], lines[half:], strict=True)
            lines = [self.builder.shuffle_vector(a, b, mask) for a, b in pairs for mask in zips]
        for index, line in enumerate(lines):
            vectors.store(line, self._moved(corner, self.outer, WORD(index))[0])

    def _move(self, out: Any, src: Any, at: Any, size: int, bypass_cache: bool = False) -> None:
        vectors = self._vectors(min(size, 8), max(size // 8, 1))
        value = vectors.load(self.builder.add(src, at))
        vectors.store(value, self.builder.add(out, at), bypass_cache)

    def _both_ends(self, out: Any, src: Any, size: int) -> None:
        self._move(out, src, WORD(0), size)
        self._move(out, src, self.builder.sub(self.width, WORD(size)), size)

    def _lines(self, out: Any, src: Any, start: Any) -> None:
        last = self.builder.sub(self.width, WORD(VECTOR_BYTES))
        with steps(self.builder, start, last, VECTOR_BYTES) as at:
            self._move(out, src, at, VECTOR_BYTES)
        self._move(out, src, last, VECTOR_BYTES)

    def _aligned_lines(self, out: Any, src: Any) -> None:
        self._move(out, src, WORD(0), VECTOR_BYTES)
        self._lines(out, src, self.builder.sub(WORD(VECTOR_BYTES), self._past_line(out)))

    def _rows_in_memory(self) -> None:
        builder = self.builder
        rows_ahead = builder.udiv(WORD(_PREFETCH_BYTES), self.width)

        def through_the_cache(out: Any, src: Any, most: int) -> None:
            for later in self._moved((out, src), self.inner, rows_ahead):
                for at in range(0, most, VECTOR_BYTES):
                    emit_prefetch(builder, builder.add(later, WORD(at)))
            if most > 2 * VECTOR_BYTES:
                self._lines(out, src, WORD(0))
            else:
                self._both_ends(out, src, most // 2)

        def past_the_cache(out: Any, src: Any) -> None:
            later_out, later_src = self._moved((out, src), self.inner, rows_ahead)
            for end in later_out, builder.add(later_out, self.width):
                with builder.if_then(self._is(self._past_line(end), "!=", 0)):
                    emit_prefetch(builder, end)  # a line that is written in part must be read
            # No line gets both kinds of store, which would make it travel twice.
            head = self._past_line(builder.neg(out))
            tail = builder.sub(self.width, self._past_line(builder.add(out, self.width)))
            self._part_of_line(out, src, WORD(0), head)
            with steps(builder, head, tail, VECTOR_BYTES) as at:
                emit_prefetch(builder, builder.add(later_src, at))
                self._move(out, src, at, VECTOR_BYTES, bypass_cache=True)
            self._part_of_line(out, src, tail, builder.sub(self.width, tail))

        most = 2 * _PREFETCHED_ROW_BYTES
        while most <= _LONG_ROW_BYTES:
            with self._case(self._is(self.width, "<", most)):
                self._each_row(functools.partial(through_the_cache, most=most))
            most *= 2
        self._each_row(past_the_cache)
        builder.fence("seq_cst")
        builder.branch(self.done)

    def _past_line(self, address: Any) -> Any:
        return self.builder.and_(address, WORD(VECTOR_BYTES - 1))

    def _part_of_line(self, out: Any, src: Any, start: Any, count: Any) -> None:
        builder = self.builder
        with builder.if_then(self._is(count, "!=", 0)):
            for size in _SIZES[:-1]:
                with builder.if_then(self._is(builder.and_(count, WORD(size)), "!=", 0)):
                    before = builder.and_(count, WORD(size - 1))
                    self._move(out, src, builder.add(start, before), size)
