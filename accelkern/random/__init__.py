"""Random fills whose values depend on the seed and the position alone, on every device.

The stream is a stored format: docs/random.md defines it, and no release may change it.
"""

from ..runtime.arguments import Array
from .engine import Fill

_bits = Fill("bits", ("uint32",))
_uniform = Fill("uniform", ("float32", "float64"))
_normal = Fill("normal", ("float32", "float64"))


def bits(out: Array, seed: int, offset: int = 0) -> Array:
    """Fill a uint32 array with the words of Philox4x32-10 from word `offset` on; returns `out`."""
    return _bits.call(out, seed, offset)


def uniform(out: Array, seed: int, offset: int = 0) -> Array:
    """Fill a float array with values in [0, 1), from position `offset` on; returns `out`."""
    return _uniform.call(out, seed, offset)


def normal(out: Array, seed: int, offset: int = 0) -> Array:
    """Fill a float array with standard normals, from position `offset` on; returns `out`."""
    return _normal.call(out, seed, offset)
