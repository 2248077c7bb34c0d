"""BabelStream-style kernels: one expression each, compiled for either back end."""

from typing import Any

from ..runtime.arguments import Array
from .engine import Kernel

_scale = Kernel("scale", lambda a, s: s * a, scalars={"s"})
_add = Kernel("add", lambda a, b: a + b)
_triad = Kernel("triad", lambda b, c, s: b + s * c, scalars={"s"})
_nstream = Kernel("nstream", lambda a, b, c, s: a + (b + s * c), scalars={"s"}, out_name="a")
_dot = Kernel("dot", lambda a, b: a * b, sums=True)


def scale(a: Array, s: float, out: Array = None) -> Array:
    """s * a"""
    return _scale.call(a, s, out)


def add(a: Array, b: Array, out: Array = None) -> Array:
    """a + b"""
    return _add.call(a, b, out)


def triad(b: Array, c: Array, s: float, out: Array = None) -> Array:
    """b + s * c"""
    return _triad.call(b, c, s, out)


def nstream(a: Array, b: Array, c: Array, s: float) -> Array:
    """a += b + s * c, in place; returns `a`."""
    return _nstream.call(a, b, c, s, a)


def dot(a: Array, b: Array) -> Any:
    """The sum of a * b over all elements: a NumPy scalar, or a 0-d CuPy array."""
    return _dot.call(a, b, None)
