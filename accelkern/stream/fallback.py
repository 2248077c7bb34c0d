"""Runs an expression with NumPy's own operations, where the CPU's entries cannot run."""

from typing import Any

import numpy as np

from ..runtime.dispatch import Compiled
from .engine import Kernel, Loop
from .expression import UFUNCS


def compiled(kernel: Kernel, loop: Loop, constants: list) -> Compiled:
    wide = np.float64 if loop.sums and loop.dtype.kind not in "iu" else loop.dtype

    @np.errstate(all="ignore")
    def run(*given: Any) -> Any:
        operands = [given[at] for at in kernel.array_positions + kernel.scalar_positions]
        operands = [np.asarray(each, wide) for each in operands + constants]
        value = loop.expression.evaluate(operands, lambda name, *inputs: UFUNCS[name](*inputs))
        if loop.sums:
            return value.sum().astype(loop.dtype)
        out = np.empty_like(operands[0]) if given[-1] is None else given[-1]
        out[...] = value
        return out

    return Compiled(run)
