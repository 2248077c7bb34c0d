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
    """Multiply an array by a scalar: ``s * a``.

    Parameters
    ----------
    a : array
        A NumPy, CuPy or DLPack array of a float or integer dtype, with any strides.
    s : scalar
        Takes the arrays' dtype. With integer arrays it must be whole and must fit.
    out : array, optional
        Receives the result, and may overlap the inputs. By default a new array.

    Returns
    -------
    array
        `out`, with the bits that NumPy would give.

    Raises
    ------
    TypeError
        If an input is no array, dtypes differ or are unsupported, or host and device arrays
        are mixed, or `s` is not a number of the arrays' kind.
    ValueError
        If shapes do not broadcast, devices differ, `s` does not fit, or `out` cannot be written.

    Examples
    --------
    >>> ak.scale(np.array([1.0, 2.0]), 3)
    array([3., 6.])
    """
    return _scale.call(a, s, out)


def add(a: Array, b: Array, out: Array = None) -> Array:
    """Add two arrays: ``a + b``.

    Parameters
    ----------
    a, b : array
        NumPy, CuPy or DLPack arrays of one float or integer dtype. They broadcast as in NumPy.
    out : array, optional
        Receives the result, and may overlap the inputs. By default a new array.

    Returns
    -------
    array
        `out`, with the bits that NumPy would give.

    Raises
    ------
    TypeError
        If an input is no array, dtypes differ or are unsupported, or host and device arrays
        are mixed.
    ValueError
        If shapes do not broadcast, devices differ, or `out` cannot be written.

    Examples
    --------
    >>> ak.add(np.array([1, 2]), np.array([10, 20]))
    array([11, 22])
    """
    return _add.call(a, b, out)


def triad(b: Array, c: Array, s: float, out: Array = None) -> Array:
    """Compute ``b + s * c`` in one pass over memory.

    Parameters
    ----------
    b, c : array
        NumPy, CuPy or DLPack arrays of one float or integer dtype. They broadcast as in NumPy.
    s : scalar
        Takes the arrays' dtype. With integer arrays it must be whole and must fit.
    out : array, optional
        Receives the result, and may overlap the inputs. By default a new array.

    Returns
    -------
    array
        `out`, with the bits that NumPy would give.

    Raises
    ------
    TypeError
        If an input is no array, dtypes differ or are unsupported, or host and device arrays
        are mixed, or `s` is not a number of the arrays' kind.
    ValueError
        If shapes do not broadcast, devices differ, `s` does not fit, or `out` cannot be written.

    Examples
    --------
    >>> ak.triad(np.array([1.0, 2.0]), np.array([10.0, 20.0]), 0.5)
    array([ 6., 12.])
    """
    return _triad.call(b, c, s, out)


def nstream(a: Array, b: Array, c: Array, s: float) -> Array:
    """Compute ``a += b + s * c`` in place, in one pass over memory.

    Parameters
    ----------
    a, b, c : array
        NumPy, CuPy or DLPack arrays of one float or integer dtype. They broadcast as in NumPy.
    s : scalar
        Takes the arrays' dtype. With integer arrays it must be whole and must fit.

    Returns
    -------
    array
        `a`, with the bits that NumPy would give.

    Raises
    ------
    TypeError
        If an input is no array, dtypes differ or are unsupported, or host and device arrays
        are mixed, or `s` is not a number of the arrays' kind.
    ValueError
        If shapes do not broadcast to that of `a`, devices differ, `s` does not fit, or `a` cannot
        be written.

    Examples
    --------
    >>> a = np.array([1.0, 2.0])
    >>> ak.nstream(a, np.ones(2), np.array([10.0, 20.0]), 0.5) is a
    True
    >>> a
    array([ 7., 13.])
    """
    return _nstream.call(a, b, c, s, a)


def dot(a: Array, b: Array) -> Any:
    """Sum ``a * b`` over all elements, whatever the rank.

    Floats narrower than float64 are accumulated wider than they are, and integers wrap.

    Parameters
    ----------
    a, b : array
        NumPy, CuPy or DLPack arrays of one float or integer dtype. They broadcast as in NumPy.

    Returns
    -------
    scalar
        In the arrays' dtype: a NumPy scalar, or for other arrays one of rank 0, which spares a
        wait for the GPU.

    Raises
    ------
    TypeError
        If an input is no array, dtypes differ or are unsupported, or host and device arrays
        are mixed.
    ValueError
        If shapes do not broadcast or devices differ.

    Examples
    --------
    >>> ak.dot(np.array([1.0, 2.0]), np.array([3.0, 4.0]))
    np.float64(11.0)
    """
    return _dot.call(a, b, None)
