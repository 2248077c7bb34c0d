"""Random fills whose values depend on the seed and the position alone, on every device.

The stream is a stored format: docs/random.md defines it, and no release may change it.
"""

from ..runtime.arguments import Array
from .engine import Fill

__all__ = ["bits", "normal", "uniform"]

_bits = Fill("bits", ("uint32",))
_uniform = Fill("uniform", ("float32", "float64"))
_normal = Fill("normal", ("float32", "float64"))


def bits(out: Array, seed: int, offset: int = 0) -> Array:
    """Fill an array with the random words of Philox4x32-10.

    Parameters
    ----------
    out : array
        A NumPy, CuPy or DLPack array of uint32, with any shape and strides.
    seed : int
        From 0 to ``2**64 - 1``. The same seed gives the same values on every device.
    offset : int, optional
        The position in the seed's stream of the first element; the others follow in C order.

    Returns
    -------
    array
        `out`.

    Raises
    ------
    TypeError
        If `out` is not an array of uint32, or `seed` or `offset` is no integer.
    ValueError
        If `seed` or `offset` is out of range, or `out` is read-only or overlaps itself.

    Examples
    --------
    >>> [hex(word) for word in ak.random.bits(np.empty(2, np.uint32), seed=0)]
    ['0x6627e8d5', '0xe169c58d']
    """
    return _bits.call(out, seed, offset)


def uniform(out: Array, seed: int, offset: int = 0) -> Array:
    """Fill an array with uniform random values in [0, 1).

    Parameters
    ----------
    out : array
        A NumPy, CuPy or DLPack array of float32 or float64, with any shape and strides.
    seed : int
        From 0 to ``2**64 - 1``. The same seed gives the same values on every device.
    offset : int, optional
        The position in the seed's stream of the first element; the others follow in C order.

    Returns
    -------
    array
        `out`.

    Raises
    ------
    TypeError
        If `out` is not an array of float32 or float64, or `seed` or `offset` is no integer.
    ValueError
        If `seed` or `offset` is out of range, or `out` is read-only or overlaps itself.

    Examples
    --------
    >>> ak.random.uniform(np.empty(2, np.float32), seed=0)
    array([0.39904642, 0.88052016], dtype=float32)
    >>> ak.random.uniform(np.empty(1, np.float32), seed=0, offset=1)
    array([0.88052016], dtype=float32)
    """
    return _uniform.call(out, seed, offset)


def normal(out: Array, seed: int, offset: int = 0) -> Array:
    """Fill an array with standard normal values, which are always finite.

    Parameters
    ----------
    out : array
        A NumPy, CuPy or DLPack array of float32 or float64, with any shape and strides.
    seed : int
        From 0 to ``2**64 - 1``. The same seed gives the same values on every device.
    offset : int, optional
        The position in the seed's stream of the first element; the others follow in C order.

    Returns
    -------
    array
        `out`.

    Raises
    ------
    TypeError
        If `out` is not an array of float32 or float64, or `seed` or `offset` is no integer.
    ValueError
        If `seed` or `offset` is out of range, or `out` is read-only or overlaps itself.

    Examples
    --------
    >>> ak.random.normal(np.empty(2, np.float32), seed=0)
    array([0.6648117, 1.181262 ], dtype=float32)
    """
    return _normal.call(out, seed, offset)
