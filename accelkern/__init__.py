"""Memory-bound kernels at the hardware's limit, for NumPy and CuPy arrays."""

from . import random
from .scatter import bincount, scatter_add
from .stream import add, copy, dot, nstream, scale, triad
from .stream.decorator import elementwise

__all__ = [
    "add",
    "bincount",
    "copy",
    "dot",
    "elementwise",
    "nstream",
    "random",
    "scale",
    "scatter_add",
    "triad",
]
