"""Memory-bound kernels at the hardware's limit, for NumPy and CuPy arrays."""

from . import random
from .stream import add, copy, dot, nstream, scale, triad
from .stream.decorator import elementwise

__all__ = ["add", "copy", "dot", "elementwise", "nstream", "random", "scale", "triad"]
