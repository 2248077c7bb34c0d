"""The dtypes of one call, which pick its compiled kernels on either back end."""

from typing import NamedTuple

import numpy as np

# That many 8-byte bins are more bytes than an array can have.
MOST_BINS = 2**60


class Kind(NamedTuple):
    out: np.dtype
    indices: np.dtype
    values: np.dtype | None  # None where one scalar stands for all the values
    drops: bool = False  # whether bad indices are left out instead of reported

    @property
    def is_float(self) -> bool:
        return self.out.kind not in "iu"
