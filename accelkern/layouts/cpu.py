"""The layout probes on NumPy arrays."""

import functools
import math

import numpy as np

from ..runtime import probes, threads
from . import cpu_vectors, cpu_views
from .variants import COMPUTE_STEPS, VectorVariant, ViewVariant

# A chunk's bytes in each array: enough to dwarf the cost of handing a chunk to a thread.
_CHUNK_BYTES = 128 << 10


def vector_probe(variant: VectorVariant, a: np.ndarray, out: np.ndarray) -> probes.Probe:
    # By the width and not the room, so that both containers get the same chunks.
    grain = _CHUNK_BYTES // (variant.width * a.itemsize)
    if variant.kernel == "compute":
        grain //= COMPUTE_STEPS
    return functools.partial(threads.run, cpu_vectors.task(variant), len(a), grain, a, out)


def view_probe(
    variant: ViewVariant, b: np.ndarray, c: np.ndarray, s: np.generic, out: np.ndarray
) -> probes.Probe:
    rows = math.prod(out.shape[:-1]) if out.size else 0
    grain = max(1, _CHUNK_BYTES // max(1, out.shape[-1] * out.itemsize))
    words = cpu_views.words(b, c, s, out)
    return functools.partial(threads.run, cpu_views.task(variant), rows, grain, *words)
