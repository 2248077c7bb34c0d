"""Updates whose sums are exact in any order, and NumPy's answer for them."""

import numpy as np

import accelkern as ak
from tests.arrays import assert_same_bits, get, moderate, put

DISTRIBUTIONS = ("uniform", "zipf", "sorted", "one bin", "two bins", "cyclic")
# (bins, updates) that between them take every route of both back ends.
ROUTES = [(5, 100), (3, 70_001), (3000, 300_001), (200_000, 90_001), (3_000_000, 5001)]
LONG_ROUTES = [(7, 8_500_001), (20_000, 2_200_001), (60_000, 8_500_001), (300_000, 2_500_001)]
LISTED_ROUTE = 5_500_000, 3_200_001


def draw_indices(distribution, bins, count, dtype="int32", seed=0):
    random = np.random.default_rng(seed)
    bins = min(bins, np.iinfo(dtype).max + 1)
    draw = {
        "uniform": lambda: random.integers(bins, size=count),
        "zipf": lambda: (random.zipf(1.2, count) - 1) % bins,
        "sorted": lambda: np.sort(random.integers(bins, size=count)),
        "one bin": lambda: np.full(count, bins - 1),
        "two bins": lambda: np.arange(count) % 2 * (bins - 1),
        "cyclic": lambda: np.arange(count) % bins,
    }
    return draw[distribution]().astype(dtype)


def draw_values(shape, dtype, seed=0):
    """Integers from their whole range, and floats that are small whole numbers."""
    if np.dtype(dtype).kind in "iu":
        return moderate(shape, dtype, seed).copy()
    return np.random.default_rng(seed).integers(-3, 4, shape).astype(dtype)


def added_at(out, indices, values):
    """Floats are added in float64 and rounded once."""
    wide = out.astype(out.dtype if out.dtype.kind in "iu" else np.float64)
    np.add.at(wide, indices.astype(np.int64), np.asarray(values).astype(wide.dtype))
    return wide.astype(out.dtype)


def assert_adds_like_numpy(xp, out, indices, values):
    """Twice, because a kind of call takes the fast path once it is known."""
    expected = added_at(out, indices, values)
    arguments = put(xp, indices), values if np.ndim(values) == 0 else put(xp, values)
    for _ in range(2):
        target = put(xp, out)
        assert ak.scatter_add(target, *arguments) is target
        assert_same_bits(get(target), expected)
