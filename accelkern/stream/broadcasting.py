"""NumPy's broadcasting, for the checked path.

Fast paths broadcast for themselves where `out` or an input that they lead with has the full shape.
"""

import sys
from collections.abc import Mapping, Sequence

import numpy as np

from ..runtime import arguments, layout
from ..runtime.arguments import Array
from ..runtime.layout import Shape


def common_shape(inputs: Mapping[str, Array]) -> Shape:
    shape: Shape = ()
    for name, array in inputs.items():
        rank = max(len(shape), array.ndim)
        ours, its = ((1,) * (rank - len(each)) + each for each in (shape, array.shape))
        shape = tuple(other if one == 1 else one for one, other in zip(ours, its, strict=True))
        if not layout.broadcasts_to(array.shape, shape):
            shapes = " and ".join(f"{key} has shape {each.shape}" for key, each in inputs.items())
            raise ValueError(f"{shapes}; {name} does not broadcast with those before it")
    return shape


def check_fit(inputs: Mapping[str, Array], out_name: str, out: Array) -> None:
    for name, array in inputs.items():
        if not layout.broadcasts_to(array.shape, out.shape):
            raise ValueError(
                f"{name} has shape {array.shape} but {out_name} has {out.shape}, "
                "to which it does not broadcast"
            )


def stretched(array: Array, shape: Shape) -> Array:
    if array.shape == shape:
        return array
    if not arguments.is_cuda(array):
        return np.broadcast_to(array, shape)
    return sys.modules["cupy"].broadcast_to(array, shape)


def new_result(inputs: Sequence[Array], shape: Shape) -> Array:
    """Laid out like the first input of that shape, or else in C order."""
    model = next((array for array in inputs if array.shape == shape), None)
    first = inputs[0]
    if not arguments.is_cuda(first):
        if model is None:
            return np.empty(shape, first.dtype)
        return np.empty_like(model, subok=False)
    cupy = sys.modules["cupy"]
    with first.device:
        return cupy.empty(shape, first.dtype) if model is None else cupy.empty_like(model)
