"""Memory-bound kernels at the hardware's limit, for NumPy, CuPy, PyTorch and DLPack arrays.

The examples in the docstrings assume ``import numpy as np, accelkern as ak``.
"""

from . import random
from .copy import copy, copy2d
from .scatter import bincount, scatter_add
from .stream import add, dot, nstream, scale, triad
from .stream.decorator import elementwise

__all__ = [
    "add",
    "bincount",
    "copy",
    "copy2d",
    "dot",
    "elementwise",
    "nstream",
    "random",
    "scale",
    "scatter_add",
    "triad",
]
