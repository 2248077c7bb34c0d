"""Probes of the hardware's atomics, each with a racy twin that shows what atomicity costs."""

import numpy as np

from ..runtime import arguments, probes
from ..runtime.arguments import Array
from .variant import ACCESSES, DTYPES, OPERATIONS, PATTERNS, Variant

__all__ = ["probe"]


def probe(slots: Array, updates: int, operation: str, pattern: str, access: str) -> probes.Probe:
    """Make a call in which each work item ``i in range(updates)`` updates one of `slots`.

    Parameters
    ----------
    slots : array
        A contiguous NumPy or CuPy array of 32- or 64-bit numbers; its length n is a power of two.
    updates : int
        The number of work items.
    operation : {"add", "cas"}
        "add" adds 1. "cas" adds ``i + 1`` in a compare-and-swap loop.
    pattern : {"seq", "stride"}
        "seq" takes slot ``i % n``, and "stride" slot ``(i // 32 + 32 * (i % 32)) % n``.
    access : {"atomic", "plain"}
        "plain" is a load and a store, which lose updates but show what atomicity costs.

    Returns
    -------
    callable
        Takes no arguments and checks nothing, so that timing it times the kernel alone.

    Raises
    ------
    TypeError
        If an argument has the wrong type or dtype.
    ValueError
        If a choice is unknown, `updates` is out of range, or `slots` has the wrong layout.

    Examples
    --------
    >>> from accelkern.atomics import probe
    >>> slots = np.zeros(4, np.int64)
    >>> probe(slots, 10, "add", "seq", "atomic")()
    >>> slots
    array([3, 3, 2, 2])
    """
    probes.check_choice("operation", operation, OPERATIONS)
    probes.check_choice("pattern", pattern, PATTERNS)
    probes.check_choice("access", access, ACCESSES)
    probes.check_arrays({"slots": slots}, DTYPES, contiguous=True)
    # The remainder is then a mask. A division would cost more than the plain update does.
    if slots.ndim != 1 or slots.size.bit_count() != 1:
        raise ValueError(f"slots has shape {slots.shape}, but must be 1-D and a power of two long")
    updates = arguments.integer("updates", updates)
    if not 0 <= updates < 2**62:
        raise ValueError(f"updates is {updates}, but must be from 0 to 2**62 - 1")

    # Integers wrap alike whatever their sign, so both signs share a kernel.
    dtype = np.dtype(f"u{slots.itemsize}") if slots.dtype.kind == "i" else slots.dtype
    variant = Variant(dtype.name, operation, pattern, access)
    return probes.backend(__name__, slots).probe(variant, slots, updates)
