"""Runs a one-dimensional task over every row of strided arrays, on all cores."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from . import jit, threads
from .intrinsics import call_task, pointer, stack_words
from .layout import Axis, Layout

# Elements in one call of the row task, where rows are cut to keep their cache lines in L1.
_TRANSPOSED_PIECE = 64
_SWAPPED_PIECE = 512
# Shorter rows cost more to call than to walk across.
SHORT_ROW = 8

_ARRAYS, _ROW, _PIECE, _PIECE_AXIS, _AXES, _TABLE = range(6)


class Walk:
    """The order in which the rows of a layout are visited, in pieces of at most `grain`."""

    def __init__(self, layout: Layout, grain: int) -> None:
        row, *outer = layout.axes
        piece, across = grain, []
        if outer and row.extent < SHORT_ROW <= outer[0].extent:
            piece, across, row = _SWAPPED_PIECE, [row], outer.pop(0)
        elif (axis := _axis_along_cache_lines(row, outer)) is not None:
            piece, across = _TRANSPOSED_PIECE, [outer.pop(axis)]
        piece = min(piece, row.extent)
        pieces = Axis(-(-row.extent // piece), tuple(step * piece for step in row.strides))
        axes = [*across, pieces, *outer]

        self.strides = row.strides
        self._calls = math.prod(axis.extent for axis in axes)
        self._calls_per_chunk = max(1, grain // piece)
        self.chunks = -(-self._calls // self._calls_per_chunk)
        table = [word for axis in axes for word in (axis.extent, *axis.strides)]
        header = len(row.strides), row.extent, piece, len(across), len(axes)
        self._plan = np.array([*header, *table, *layout.offsets], np.int64)

    def run(self, task: int, arrays: Sequence[np.ndarray], *others: object) -> None:
        """As threads.run(task, n, ..., *arrays, *others), with the arrays moved to each piece."""
        count = len(arrays) + len(others)
        threads.run(
            _walk_task(),
            self._calls,
            self._calls_per_chunk,
            self._plan,
            task,
            count,
            *arrays,
            *others,
        )


walk = functools.lru_cache(maxsize=1024)(Walk)


def _axis_along_cache_lines(row: Axis, outer: list[Axis]) -> int | None:
    """An outer axis along which some array is denser than along the row, as in a transpose."""
    for array, row_step in enumerate(row.strides):
        steps = [(abs(axis.strides[array]), index) for index, axis in enumerate(outer)]
        denser = [(step, index) for step, index in steps if 0 < step < abs(row_step)]
        if denser:
            return min(denser)[1]
    return None


@jit.task
def _walk_task() -> Callable:
    def body(words: Any, start: int, stop: int, chunk: int) -> None:
        plan, task = pointer(words[0], np.int64), words[1]
        arrays, axes, width = plan[_ARRAYS], plan[_AXES], plan[_ARRAYS] + 1
        moved, position = stack_words(), stack_words()
        for word in range(words[2]):
            moved[word] = words[3 + word] + (
                plan[_TABLE + axes * width + word] if word < arrays else 0
            )
        rest = start
        for axis in range(axes):
            entry = _TABLE + axis * width
            rest, position[axis] = divmod(rest, plan[entry])
            for array in range(arrays):
                moved[array] += position[axis] * plan[entry + 1 + array]

        for _ in range(start, stop):
            left = plan[_ROW] - position[plan[_PIECE_AXIS]] * plan[_PIECE]
            call_task(task, moved, 0, min(plan[_PIECE], left), chunk)
            for axis in range(axes):  # count on, like an odometer
                entry = _TABLE + axis * width
                step = 1 if position[axis] + 1 < plan[entry] else -position[axis]
                position[axis] += step
                for array in range(arrays):
                    moved[array] += step * plan[entry + 1 + array]
                if step == 1:
                    break

    return body
