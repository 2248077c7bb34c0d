"""Where the GPU transposes tiles in shared memory: the host's side of tile.cuh."""

import math
from typing import NamedTuple

from . import cuda
from .layout import Axis


class Tiles(NamedTuple):
    side: int
    blocks: int  # one for each tile
    transposed: int  # a bit for each input that is read down the tile
    # The extents across and down, and then for each axis the divisor of its steps, which are tiles
    # on the first two, and each array's stride.
    words: list[int]


def tiles_for(axes: tuple[Axis, ...], itemsize: int) -> Tiles | None:
    """None unless an input is densest along another axis than the output, and both are long.

    The axes are those of `layout.collapse`, for the output and then the inputs.
    """
    if len(axes) < 2:
        return None
    (across, *others), side = axes, 64 if itemsize <= 4 else 32
    inputs = range(1, len(across.strides))
    for array in inputs:
        down = min(others, key=lambda axis: abs(axis.strides[array]) or math.inf)
        is_transposed = [0 < abs(down.strides[at]) < abs(across.strides[at]) for at in inputs]
        if is_transposed[array - 1] and min(across.extent, down.extent) >= side // 2:
            break
    else:
        return None
    others.remove(down)
    steps = [-(-axis.extent // side) for axis in (across, down)] + [axis.extent for axis in others]
    words = [across.extent, down.extent]
    for count, axis in zip(steps, [across, down, *others], strict=True):
        words += [*cuda.divisor(count), *axis.strides]
    transposed = sum(bit << at for at, bit in enumerate(is_transposed))
    return Tiles(side, math.prod(steps), transposed, words)
