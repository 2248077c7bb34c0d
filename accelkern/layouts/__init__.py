"""Probes of what a data layout costs: aligned against packed vectors, views against pointers."""

from ..runtime import arguments, probes
from ..runtime.arguments import Array
from .variants import (
    FORMS,
    KERNELS,
    VECTOR_DTYPES,
    VIEW_DTYPES,
    WIDTHS,
    VectorVariant,
    ViewVariant,
)

__all__ = ["vector_probe", "view_probe"]


def vector_probe(a: Array, out: Array, kernel: str, container: str, width: int) -> probes.Probe:
    """Make a call that runs a kernel on each row of `a`, as a short vector.

    Parameters
    ----------
    a, out : array
        Contiguous NumPy or CuPy arrays of one float or signed dtype, with one vector in each row.
    kernel : {"stream", "compute"}
        "stream" writes ``a + 1``. "compute" starts from ``acc = a``, sets ``acc = acc * a + a``
        64 times, and writes ``acc - a``.
    container : {"packed", "aligned"}
        Packed vectors are aligned to their element, and aligned ones to their whole size. An
        aligned width of 3 takes rows of 4, whose last element in `out` may become anything.
    width : int
        The elements of a vector: 2 to 8, 16 or 32 if packed; 2, 3, 4, 8 or 16 if aligned.

    Returns
    -------
    callable
        Takes no arguments and checks nothing, so that timing it times the kernel alone.

    Raises
    ------
    TypeError
        If an argument has the wrong type or dtype.
    ValueError
        If a choice is unknown, or the arrays have the wrong shape, layout or alignment.

    Examples
    --------
    >>> from accelkern.layouts import vector_probe
    >>> out = np.empty((1, 3))
    >>> vector_probe(np.array([[1.0, 2.0, 3.0]]), out, "stream", "packed", 3)()
    >>> out
    array([[2., 3., 4.]])
    """
    probes.check_choice("kernel", kernel, KERNELS)
    probes.check_choice("container", container, WIDTHS)
    probes.check_choice(f"the width of {container} vectors", width, WIDTHS[container])
    arrays = {"a": a, "out": out}
    probes.check_arrays(arrays, VECTOR_DTYPES, contiguous=True)
    variant = VectorVariant(kernel, a.dtype, int(width), container)
    if a.shape[1:] != (variant.room,):
        raise ValueError(
            f"a has shape {a.shape}, but {container} vectors of width {width} "
            f"need (count, {variant.room})"
        )
    for name, array in arrays.items():
        probes.check_aligned(name, array, variant.alignment)
    return probes.backend(__name__, a).vector_probe(variant, a, out)


def view_probe(b: Array, c: Array, s: float, out: Array, form: str) -> probes.Probe:
    """Make a call that writes ``b + s * c`` to `out`, indexing the arrays in the given form.

    Parameters
    ----------
    b, c, out : array
        NumPy or CuPy arrays of float32 or float64, of one 2-D or 3-D shape.
    s : scalar
        Takes the arrays' dtype.
    form : {"raw", "strided", "unit stride"}
        A pointer with computed offsets, a view with run-time strides, or a view whose inner stride
        is known to be 1. Only "strided" takes arrays that are not C-contiguous.

    Returns
    -------
    callable
        Takes no arguments and checks nothing, so that timing it times the kernel alone.

    Raises
    ------
    TypeError
        If an argument has the wrong type or dtype.
    ValueError
        If `form` is unknown, or the arrays have the wrong shape or layout.

    Examples
    --------
    >>> from accelkern.layouts import view_probe
    >>> out = np.empty((1, 2))
    >>> view_probe(np.ones((1, 2)), np.ones((1, 2)), 0.5, out, "raw")()
    >>> out
    array([[1.5, 1.5]])
    """
    probes.check_choice("form", form, FORMS)
    probes.check_arrays({"b": b, "c": c, "out": out}, VIEW_DTYPES, contiguous=form != "strided")
    if out.ndim not in (2, 3):
        raise ValueError(f"out has shape {out.shape}, but must be 2-D or 3-D")
    variant = ViewVariant(form, out.dtype, out.ndim)
    scalar = arguments.scalar("s", s, out.dtype)
    return probes.backend(__name__, out).view_probe(variant, b, c, scalar, out)
