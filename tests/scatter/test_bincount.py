import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import accelkern as ak
from accelkern.runtime.arguments import INTEGERS
from tests.arrays import DTYPES, assert_same_bits, put
from tests.scatter.oracle import DISTRIBUTIONS, LISTED_ROUTE, draw_indices, draw_values


def assert_counts_like_numpy(xp, indices, weights=None, minlength=0, view=np.s_[:]):
    wide = None if weights is None else weights[view].astype("f8")
    expected = np.bincount(indices[view].astype("i8"), wide, minlength)
    arguments = put(xp, indices)[view], None if weights is None else put(xp, weights)[view]
    for _ in range(2):  # a kind of call takes a shorter way in once it is known
        result = ak.bincount(*arguments, minlength=minlength)
        assert type(result) is xp.ndarray
        assert_same_bits(result, expected)


@given(
    bins=st.integers(0, 20).flatmap(lambda power: st.integers(1, 1 << power)),
    count=st.integers(0, 19).flatmap(lambda power: st.integers(1 << power, 2 << power)),
    distribution=st.sampled_from(DISTRIBUTIONS),
    weighted=st.booleans(),
    minlength=st.sampled_from([0, 1, np.int8(100), 100_000]),
    view=st.sampled_from([np.s_[:], np.s_[:], np.s_[::-1], np.s_[::3]]),
)
def test_any_sizes_and_views(xp, bins, count, distribution, weighted, minlength, view):
    weights = np.arange(count) % 7 - 2.5 if weighted else None
    assert_counts_like_numpy(xp, draw_indices(distribution, bins, count), weights, minlength, view)


@pytest.mark.parametrize("index", [*INTEGERS, "bool"])
def test_every_index_type(xp, index):
    for count in 1000, 300_001:
        drawn = draw_indices("uniform", 40_000, count, "u1" if index == "bool" else index)
        assert_counts_like_numpy(xp, drawn.astype(index))


@pytest.mark.parametrize("dtype", [*DTYPES, "bool"])
def test_every_weight_type_is_summed_in_float64(xp, dtype):
    weights = np.random.default_rng(0).integers(-100, 100, 100_001)
    weights = (abs(weights) if dtype == "uint64" else weights).astype(dtype)
    assert_counts_like_numpy(xp, draw_indices("zipf", 50, weights.size), weights)


def test_any_byte_but_zero_is_true(xp):
    mask = np.array([255, 0, 2, 1], "u1").view(bool)
    assert_counts_like_numpy(xp, mask)
    assert_counts_like_numpy(xp, np.array([0, 1, 1, 2], "i4"), mask)


def test_subnormal_weights(xp):
    assert_counts_like_numpy(xp, np.array([1, 1], "i4"), np.full(2, 1e-40, "f4"))


@pytest.mark.parametrize("minlength", [0, 3])
def test_no_indices(xp, minlength):
    nothing = xp.zeros(0, "i4")
    ak.bincount(xp.zeros(1, "i4"))
    assert_same_bits(ak.bincount(nothing, minlength=minlength), np.zeros(minlength, "i8"))
    assert_same_bits(ak.bincount(nothing, xp.zeros(0), minlength), np.zeros(minlength))


def test_more_than_2_to_the_32_indices(xp):
    indices = xp.broadcast_to(xp.ones(1, "u1"), (2**32 + 5,))
    assert ak.bincount(indices).tolist() == [0, 2**32 + 5]


@pytest.mark.parametrize("weights", [None, "int8", "float16", "float64"])
def test_many_bins(xp, weights):
    indices = draw_indices("uniform", *LISTED_ROUTE)
    indices[::3] = 5
    values = weights and draw_values(indices.size, weights)
    got = ak.bincount(put(xp, indices), weights and put(xp, values))
    assert_same_bits(got, np.bincount(indices, values))


@pytest.mark.parametrize("bins", [1 << 20, (1 << 21) + 1, 1 << 22])
def test_a_large_result_holds_nothing_of_earlier_arrays(xp, bins):
    indices = np.array([0, bins - 9, 5, 5])
    for _ in range(3):
        xp.full(bins, -1, "int64")
        counts = ak.bincount(put(xp, indices), minlength=bins)
        assert_same_bits(counts, np.bincount(indices, minlength=bins))
