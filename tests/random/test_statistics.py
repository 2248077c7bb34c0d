"""Seeded, so these never flicker. A right generator passes each limit 99,999 times in 100,000."""

import functools

import numpy as np
import pytest
from scipy import special, stats

from tests.arrays import get
from tests.random.streams import WIDE_FLOATS, draw

COUNT = 1 << 21
SIGMAS, UNLIKELY = 4.5, 1e-5
LAWS = {"uniform": stats.uniform(), "normal": stats.norm()}

each_law = pytest.mark.parametrize("distribution", LAWS)
each_float = pytest.mark.parametrize("dtype", WIDE_FLOATS)


@functools.lru_cache(maxsize=4)
def sample(xp, distribution, dtype, seed=2024):
    return get(draw(xp, distribution, dtype, COUNT, seed)).astype(np.float64)


def assert_uncorrelated(a, b):
    assert abs(np.corrcoef(a, b)[0, 1]) < SIGMAS / a.size**0.5


def assert_even(cells, count):
    assert UNLIKELY < stats.chisquare(np.bincount(cells, minlength=count)).pvalue < 1 - UNLIKELY


@each_law
@each_float
def test_moments(xp, distribution, dtype):
    law, power = LAWS[distribution], np.ones(COUNT)
    for order in range(1, 7):
        power *= sample(xp, distribution, dtype)
        variance = law.moment(2 * order) - law.moment(order) ** 2
        assert abs(power.mean() - law.moment(order)) < SIGMAS * (variance / COUNT) ** 0.5


@each_law
@each_float
def test_kolmogorov_smirnov(xp, distribution, dtype):
    values = sample(xp, distribution, dtype)
    for half in values[::2], values[1::2]:
        assert stats.kstest(half, LAWS[distribution].cdf, method="asymp").pvalue > UNLIKELY


@each_law
@each_float
def test_serial_correlation(xp, distribution, dtype):
    values = sample(xp, distribution, dtype)
    for series in values, values**2:
        for lag in 1, 2, 3, 4, 128:
            assert_uncorrelated(series[:-lag], series[lag:])


@each_float
def test_a_pair_of_normals_covers_the_plane_evenly(xp, dtype):
    cells = (special.ndtr(sample(xp, "normal", dtype)) * 64).astype(int)
    assert_even(cells[::2] * 64 + cells[1::2], 64 * 64)


@each_float
def test_tails_and_centre(xp, dtype):
    edges = np.array([-np.inf, -5, -4.5, -4, -3.5, -1e-5, 0, 1e-5, 3.5, 4, 4.5, 5, np.inf])
    counts, pieces = 0, 32
    for piece in range(pieces):
        values = draw(xp, "normal", dtype, COUNT, 7, piece * COUNT)
        magnitudes = abs(values)
        counts += np.histogram(get(values[(magnitudes > 3.5) | (magnitudes < 1e-5)]), edges)[0]
    expected = pieces * COUNT * np.diff(special.ndtr(edges))
    counted = np.r_[0:4, 5:7, 8:12]
    assert (abs(counts - expected) < SIGMAS * expected**0.5)[counted].all()


def test_every_byte_of_the_words_is_even(xp):
    for byte in get(draw(xp, "bits", "uint32", COUNT, 2024)).view("u1").reshape(-1, 16).T:
        assert_even(byte, 256)


@pytest.mark.parametrize("other", [2025, 2024 + 2**32])
def test_neighbouring_seeds_are_unrelated(xp, other):
    assert_uncorrelated(sample(xp, "normal", "float32"), sample(xp, "normal", "float32", other))
