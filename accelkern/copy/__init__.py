"""Copies of any dtype and strides, within one memory and between host and device."""

import numpy as np

from ..runtime import arguments, dispatch
from ..runtime.arguments import Array
from ..runtime.cuda import empty_like as cupy_empty_like
from ..runtime.foreign import Parameters
from . import records


def copy(src: Array, out: Array = None) -> Array:
    """Copy an array within the host's memory or within one device.

    Parameters
    ----------
    src : array
        A NumPy, CuPy or DLPack array with any strides, of any dtype that holds no references.
    out : array, optional
        Has the shape and dtype of `src`, and may overlap it. By default a new array.

    Returns
    -------
    array
        `out`.

    Raises
    ------
    TypeError
        If an argument is no array, dtypes differ or hold references, or host and device arrays
        are mixed, which `copy2d` allows.
    ValueError
        If shapes or devices differ, or `out` is read-only or overlaps itself.

    Examples
    --------
    >>> x = np.arange(5)
    >>> ak.copy(x[:-1], out=x[1:])
    array([0, 1, 2, 3])
    """
    return _copy(src, out)


def copy2d(src: Array, out: Array) -> Array:
    """Copy between any two of host, pinned host and device memory.

    On return a host destination is complete, and a host source may be reused.

    Parameters
    ----------
    src, out : array
        NumPy, CuPy or DLPack arrays of one shape and dtype. Pitches and offsets are those of the
        views; any rank and strides work, and bytes outside `out` are never written.

    Returns
    -------
    array
        `out`.

    Raises
    ------
    TypeError
        If an argument is no array, or dtypes differ or hold references.
    ValueError
        If shapes or devices differ, or `out` is read-only or overlaps itself.

    Examples
    --------
    >>> frame = np.zeros((2, 4), int)
    >>> _ = ak.copy2d(np.ones((2, 2), int), frame[:, 1:3])
    >>> frame
    array([[0, 1, 1, 0],
           [0, 1, 1, 0]])
    """
    if out is None:
        arguments.check_array("out", out)
    return _copy2d(src, out)


def _run_checked(dispatcher: dispatch.Dispatcher, src: Array, out: Array, crosses: bool) -> Array:
    """`crosses` says that one array is on the host and the other on a device."""
    given = src, out
    arguments.check_array("src", src)
    if out is None:
        out = cupy_empty_like(src) if arguments.is_cuda(src) else np.empty_like(src, subok=False)
    arguments.check_array("out", out)
    if not crosses:
        arguments.check_same_place({"src": src, "out": out})
    if src.dtype != out.dtype or src.shape != out.shape:  # quicker than the call that names it
        arguments.check_alike({"src": src, "out": out})
    arguments.check_plain_bytes("src", src.dtype)
    arguments.check_writable("out", out)

    backend = dispatch.module(".bus", __name__) if crosses else dispatch.backend(__name__, src)
    compiled = backend.compiled()
    dispatcher.open(compiled, given, cpu_keys=0)
    if not crosses and arguments.may_overlap(src, out):
        if not arguments.is_clobbered_by(src, out):  # the very same elements
            return out
        src = copy(src)
    if src.nbytes:
        for pair in records.parts(src, out):
            compiled.run(*pair)
    return out


def _checked_copy(src: Array, out: Array) -> Array:
    return _run_checked(_copy_dispatcher, src, out, crosses=False)


def _checked_copy2d(src: Array, out: Array) -> Array:
    crosses = arguments.is_cuda(src) != arguments.is_cuda(out)
    return _run_checked(_copy2d_dispatcher, src, out, crosses)


_PARAMETERS = Parameters(("src", "out"), written=1)
_copy_dispatcher = dispatch.Dispatcher(
    _checked_copy, _PARAMETERS, lambda call: globals().update(_copy=call)
)
_copy2d_dispatcher = dispatch.Dispatcher(
    _checked_copy2d, _PARAMETERS, lambda call: globals().update(_copy2d=call)
)
_copy, _copy2d = _copy_dispatcher.call, _copy2d_dispatcher.call
