"""Copies with NumPy, where the CPU's entries cannot run."""

import numpy as np

from ..runtime.dispatch import Compiled


def compiled(past_the_cache: bool = False) -> Compiled:
    return Compiled(lambda src, out: np.copyto(out, src))
