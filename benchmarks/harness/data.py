"""Inputs that vary by index, yet are as quick to make as a copy."""

import functools
from typing import Any

import numpy as np

#: The elements after which an input repeats. It is a prime, so that no vector width, block or
#: chunk lines up with the repetition.
PERIOD = 65521


def dtype_of(name: Any) -> np.dtype:
    """Look up a NumPy dtype, bfloat16 and the 8-bit floats included.

    Parameters
    ----------
    name : str or dtype
        ``"bfloat16"``, a name such as ``"float8_e4m3fn"``, or anything that `numpy.dtype` takes.

    Returns
    -------
    numpy.dtype
        The dtype.
    """
    if isinstance(name, str) and name.startswith(("bfloat", "float8")):
        import ml_dtypes  # slow to import, so only for the cases that need it

        return np.dtype(getattr(ml_dtypes, name))
    return np.dtype(name)


@functools.cache
def pattern(slot: int, dtype: np.dtype) -> np.ndarray:
    """Make the values that `Device.input` repeats.

    Floats are positive and about 2^-7: no term of a sum can go missing unnoticed, and 2^29
    products still add up to a finite float16. Integers are from 1 to 99.

    Parameters
    ----------
    slot : int
        The input's slot. Each has values of its own.
    dtype : numpy.dtype
        Their type.

    Returns
    -------
    numpy.ndarray
        `PERIOD` values. Do not write to them.
    """
    random = np.random.default_rng(slot)
    if dtype.kind in "iu":
        return random.integers(1, 100, PERIOD).astype(dtype)
    return (random.uniform(0.5, 1.5, PERIOD) * 2**-7).astype(dtype)
