"""Inputs that vary by index, yet are as quick to make as a copy."""

import functools
from typing import Any

import numpy as np

# A prime, so that no vector width, block or chunk lines up with the repetition.
PERIOD = 65521


def dtype_of(name: Any) -> np.dtype:
    if name == "bfloat16":
        import ml_dtypes  # slow to import, so only for the cases that need it

        return np.dtype(ml_dtypes.bfloat16)
    return np.dtype(name)


@functools.cache
def pattern(slot: int, dtype: np.dtype) -> np.ndarray:
    """The PERIOD values that an input repeats.

    Floats are positive and about 2^-7: no term of a sum can go missing unnoticed, and 2^29
    products still add up to a finite float16.
    """
    random = np.random.default_rng(slot)
    if dtype.kind in "iu":
        return random.integers(1, 100, PERIOD).astype(dtype)
    return (random.uniform(0.5, 1.5, PERIOD) * 2**-7).astype(dtype)


def as_bits(array: Any) -> Any:
    """A view that any array library can index and fill, whatever the dtype."""
    return array.view(f"u{array.itemsize}")
