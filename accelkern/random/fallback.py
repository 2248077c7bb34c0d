"""Fills through a buffer, on one thread, where the CPU's entries cannot run."""

import numpy as np

from ..runtime import jit
from ..runtime.dispatch import Compiled
from .cpu_loops import GROUP_BYTES, groups_task


def compiled(distribution: str, dtype: np.dtype) -> Compiled:
    task = groups_task(distribution, dtype)

    def run(out: np.ndarray, seed: int, block: int, skip: int) -> None:
        groups = (skip + out.size) * dtype.itemsize // GROUP_BYTES + 1
        values = np.empty(groups * GROUP_BYTES // dtype.itemsize, dtype)
        jit.call(task, [values.ctypes.data, seed, block, 0], 0, groups, 0)
        out[...] = values[skip : skip + out.size].reshape(out.shape)

    return Compiled(run)
