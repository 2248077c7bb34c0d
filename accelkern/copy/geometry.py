"""A copy as rows of bytes, which are contiguous on both sides, along strided axes."""

from typing import NamedTuple

import numpy as np

from ..runtime import layout
from ..runtime.layout import Axis, Shape, Strides


class Rows(NamedTuple):
    """Strides and offsets come in pairs: the destination's, then the source's."""

    nbytes: int  # of one row
    axes: tuple[Axis, ...]  # the destination's densest first; none if the copy is one run
    offsets: tuple[int, ...]


def rows_of(shape: Shape, out: Strides, src: Strides, itemsize: int) -> Rows:
    """The longest rows of a non-empty copy."""
    axes, offsets = layout.collapse((*shape, itemsize), ((*out, 1), (*src, 1)), 1)
    if axes[0].strides == (1, 1):
        return Rows(axes[0].extent, axes[1:], offsets)
    return Rows(1, axes, offsets)


def is_plain(shape: Shape, out: Strides, dtype: np.dtype) -> bool:
    """Whether there are bytes to copy, which are all of the values, and a place for each."""
    if dtype.hasobject or dtype.names is not None or dtype.itemsize == 0 or 0 in shape:
        return False
    return not layout.overlaps_itself(shape, out, dtype.itemsize)
