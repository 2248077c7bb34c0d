"""Scatter with NumPy, where the CPU's entries cannot run."""

from typing import Any

import numpy as np

from ..runtime.dispatch import Compiled
from .kinds import MOST_BINS, Kind


def adder(kind: Kind) -> Compiled:
    @np.errstate(all="ignore")
    def run(out: Any, indices: Any, values: Any) -> Any:
        if int(indices.min()) < -out.size or int(indices.max()) >= out.size:
            return None
        totals = out.astype(np.float64 if kind.is_float else out.dtype)
        np.add.at(totals, indices.astype(np.intp), values.astype(totals.dtype))
        out[...] = totals
        return out

    return Compiled(run)


def counter(kind: Kind) -> Compiled:
    def run(indices: Any, weights: Any, minlength: int) -> Any:
        if indices.size and not 0 <= int(indices.min()) <= int(indices.max()) < MOST_BINS - 1:
            return None
        weights = None if weights is None else weights.astype(np.float64)
        return np.bincount(indices.astype(np.intp), weights, minlength).astype(kind.out)

    return Compiled(run)
