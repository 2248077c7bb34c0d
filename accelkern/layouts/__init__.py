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


def vector_probe(a: Array, out: Array, kernel: str, container: str, width: int) -> probes.Probe:
    """A call that runs `kernel` on each row of `a`, a short vector of `width` elements.

    kernel: "stream" writes a + 1. "compute" starts from acc = a, sets acc = acc * a + a 64 times,
        and writes acc - a.
    container: "packed" vectors are aligned to their element, "aligned" ones to their whole size.
        An aligned width of 3 takes rows of 4, whose last element in `out` may become anything.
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
    """A call that writes b + s * c to `out`, indexing the 2-D or 3-D arrays in the given form.

    form: "raw" is a pointer with hand-made offsets, "strided" a view with run-time strides, and
        "unit stride" a view whose inner stride is known to be 1. Only "strided" takes arrays that
        are not C-contiguous.
    """
    probes.check_choice("form", form, FORMS)
    probes.check_arrays({"b": b, "c": c, "out": out}, VIEW_DTYPES, contiguous=form != "strided")
    if out.ndim not in (2, 3):
        raise ValueError(f"out has shape {out.shape}, but must be 2-D or 3-D")
    variant = ViewVariant(form, out.dtype, out.ndim)
    scalar = arguments.scalar("s", s, out.dtype)
    return probes.backend(__name__, out).view_probe(variant, b, c, scalar, out)
