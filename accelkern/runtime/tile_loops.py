"""What the generated loops over a tile begin with."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types

from . import tiles
from .intrinsics import WORD, WORDS, emitter


class Axis(NamedTuple):
    extent: Any
    strides: list[Any]


class Tile:
    """A loop's words as LLVM values, and the code that walks through them."""

    def __init__(self, builder: Any, words: Any, arrays: int) -> None:
        def word(block: Any, index: int) -> Any:
            return builder.load(builder.gep(block, [WORD(index)]))

        plan = builder.inttoptr(word(words, tiles.PLAN), words.type)
        self.builder, self.scalars = builder, word(plan, tiles.SCALARS)
        self.exceeds_cache = builder.trunc(word(plan, tiles.EXCEEDS_CACHE), ir.IntType(1))
        self.total = builder.gep(words, [WORD(tiles.TOTAL)])
        self.start = [word(words, tiles.ADDRESSES + array) for array in range(arrays)]
        self.axes = []
        for index in range(3):
            first = tiles.STARTS + (index + 1) * (arrays + 1) + tiles.STRIDES
            strides = [word(plan, first + array) for array in range(arrays)]
            self.axes.append(Axis(word(words, tiles.EXTENTS + index), strides))

    def moved(self, places: Sequence[Any], axis: Axis, index: Any) -> list[Any]:
        pairs = zip(places, axis.strides, strict=True)
        return [self.builder.add(place, self.builder.mul(index, step)) for place, step in pairs]


def loop_body(arrays: int, emit_loop: Callable[[Any, Tile], None]) -> Callable:
    """The body of a task that does one tile, from emit_loop(context, tile)."""

    @emitter(types.void(WORDS))
    def loop(context: Any, builder: Any, words: Any) -> None:
        emit_loop(context, Tile(builder, words, arrays))

    def body(words: Any, start: int, stop: int, chunk: int) -> None:
        loop(words)

    return body
