"""The layout probes on CuPy arrays."""

from pathlib import Path

import numpy as np

from ..runtime import cuda, probes
from ..runtime.arguments import Array
from .variants import COMPUTE_STEPS, VectorVariant, ViewVariant

_FOLDER = Path(__file__).parent
_BLOCK = 256
# CUDA's limit on a grid's second and third extents.
_MAX_OUTER_BLOCKS = 65535


def vector_source(variant: VectorVariant) -> cuda.Source:
    kernel, dtype, width, container = variant
    return cuda.source(
        _FOLDER / "vectors.cu",
        f"accelkern_{kernel}_{container}_{dtype}x{width}",
        DTYPE=dtype.name,
        WIDTH=width,
        ROOM=variant.room,
        ALIGNMENT=variant.alignment,
        STEPS=COMPUTE_STEPS if kernel == "compute" else 0,
        BLOCK=_BLOCK,
    )


def vector_probe(variant: VectorVariant, a: Array, out: Array) -> probes.Probe:
    grid = (-(-len(a) // _BLOCK),)
    return probes.launch(vector_source(variant), grid, (_BLOCK,), (a, out, len(a)), (a, out))


def view_source(variant: ViewVariant) -> cuda.Source:
    form, dtype, rank = variant
    return cuda.source(
        _FOLDER / "views.cu",
        f"accelkern_triad_{rank}d_{form.replace(' ', '_')}_{dtype}",
        DTYPE=dtype.name,
        RANK=rank,
        RAW=int(form == "raw"),
        UNIT_STRIDE=int(form == "unit stride"),
        BLOCK=_BLOCK,
    )


def view_probe(variant: ViewVariant, b: Array, c: Array, s: np.generic, out: Array) -> probes.Probe:
    planes, rows, columns = (1, *out.shape)[-3:]
    across = min(_BLOCK, 1 << (columns - 1).bit_length())
    down = _BLOCK // across
    grid = (
        -(-columns // across),
        min(-(-rows // down), _MAX_OUTER_BLOCKS),
        min(planes, _MAX_OUTER_BLOCKS),
    )
    arrays = b, c, out
    operands = arrays if variant.form == "raw" else map(_view, arrays)
    values = *operands, s, cuda.struct(*out.shape)
    return probes.launch(view_source(variant), grid, (across, down), values, arrays)


def _view(array: Array) -> object:
    return cuda.struct(array.data.ptr, *(stride // array.itemsize for stride in array.strides))
