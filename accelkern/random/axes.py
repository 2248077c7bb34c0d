"""An array's axes as the stream sees them: it runs in C order, whatever the strides are."""

from typing import NamedTuple

from ..runtime.layout import Shape, Strides


class Axis(NamedTuple):
    extent: int
    stride: int  # bytes between neighbours
    step: int  # stream positions between neighbours


def in_stream_order(shape: Shape, strides: Strides, itemsize: int) -> list[Axis]:
    """The fewest axes that visit a non-empty array in C order, innermost first."""
    axes: list[Axis] = []
    step = 1
    for extent, stride in zip(reversed(shape), reversed(strides), strict=True):
        if extent == 1:
            continue
        if axes and stride == axes[-1].stride * axes[-1].extent:
            axes[-1] = axes[-1]._replace(extent=axes[-1].extent * extent)
        else:
            axes.append(Axis(extent, stride, step))
        step *= extent
    return axes or [Axis(1, itemsize, 1)]


def distance(axis: Axis) -> int:
    return abs(axis.stride)
