"""What tells one layout kernel from another."""

from typing import NamedTuple

import numpy as np

from ..runtime.arguments import FLOATS

KERNELS = ("stream", "compute")
COMPUTE_STEPS = 64
VECTOR_DTYPES = ("int8", "int16", "int32", "int64", *FLOATS)
WIDTHS = {"aligned": (2, 3, 4, 8, 16), "packed": (2, 3, 4, 5, 6, 7, 8, 16, 32)}

FORMS = ("raw", "strided", "unit stride")
VIEW_DTYPES = ("float32", "float64")


class VectorVariant(NamedTuple):
    kernel: str
    dtype: np.dtype
    width: int
    container: str

    @property
    def room(self) -> int:
        """The elements from one vector to the next."""
        return 1 << (self.width - 1).bit_length() if self.container == "aligned" else self.width

    @property
    def alignment(self) -> int:
        return self.dtype.itemsize * (self.room if self.container == "aligned" else 1)


class ViewVariant(NamedTuple):
    form: str
    dtype: np.dtype
    rank: int
