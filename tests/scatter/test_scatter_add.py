from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import accelkern as ak
from accelkern.runtime.arguments import FLOATS, INTEGERS
from tests.arrays import ARENA_SIZE, DTYPES, Arena, assert_same_bits, get, placements, put, shapes
from tests.forks import assert_passes_before_and_after_a_fork
from tests.scatter.oracle import (
    DISTRIBUTIONS,
    LISTED_ROUTE,
    LONG_ROUTES,
    ROUTES,
    added_at,
    assert_adds_like_numpy,
    draw_indices,
    draw_values,
)


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_on_every_route(xp, dtype):
    for bins, count in ROUTES:
        indices = draw_indices("zipf" if bins < 10_000 else "uniform", bins, count)
        out = draw_values(bins, dtype, seed=1)
        assert_adds_like_numpy(xp, out, indices, draw_values(count, dtype))


@pytest.mark.parametrize("dtype", ["float16", "float64", "int8", "int64"])
def test_a_scalar_stands_for_all_values(xp, dtype):
    for bins, count in ROUTES:
        out = draw_values(bins, dtype, seed=1)
        assert_adds_like_numpy(xp, out, draw_indices("uniform", bins, count), -2)


@pytest.mark.parametrize("index", INTEGERS)
def test_every_index_type_and_negative_indices(xp, index):
    for bins, count in (100, 50), (100, 70_001), (70_000, 9001):
        limits = np.iinfo(index)
        low, high = max(-bins, limits.min), min(bins - 1, limits.max)
        indices = np.random.default_rng(0).integers(low, high, count, index, endpoint=True)
        indices[:2] = low, high
        assert_adds_like_numpy(xp, np.zeros(bins, "f4"), indices, draw_values(count, "f4"))


@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
@pytest.mark.parametrize(("bins", "count"), [*LONG_ROUTES, LISTED_ROUTE])
def test_every_distribution_of_millions_of_updates(xp, bins, count, distribution):
    indices = draw_indices(distribution, bins, count)
    assert_adds_like_numpy(xp, draw_values(bins, "f4"), indices, draw_values(count, "f4"))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64", "int8", "int64"])
@pytest.mark.parametrize("is_scalar", [False, True])
def test_millions_of_bins_whose_regions_are_met_in_different_ways(xp, dtype, is_scalar):
    """A GPU treats each region by how many updates it takes, and how close together they come."""
    bins, random = 7_000_003, np.random.default_rng(0)
    regions = (
        (0, 20_000, 900_000),
        (50_000, 90_000, 40_000),
        (-5000, 0, 9000),
        (0, 10**6, 1_900_000),
    )
    scattered = [random.integers(*region, dtype="i4") for region in regions]
    scattered = random.permutation(np.concatenate([*scattered, np.full(2000, 70_000, "i4")]))
    in_order = np.sort(random.integers(2 * 10**6, 3 * 10**6, 400_001, "i4"))
    indices = np.concatenate([scattered, in_order])
    values = -2 if is_scalar else draw_values(indices.size, dtype)
    start = draw_values(bins, dtype, seed=1)

    out, spoiled = put(xp, start), put(xp, np.append(indices[:-1], np.int32(bins)))
    with pytest.raises(IndexError):
        ak.scatter_add(out, spoiled, values if is_scalar else put(xp, values))
    assert_same_bits(out, start)
    assert_adds_like_numpy(xp, start, indices, values)


@pytest.mark.parametrize("dtype", ["float16", "int8"])
@pytest.mark.parametrize(("bins", "count"), [(3_000_000, 700), (3_000_000, 1024), (2**26, 5001)])
def test_far_more_bins_than_updates(xp, dtype, bins, count):
    reached = np.unique(draw_indices("uniform", bins, count // 2))
    ranks, values = draw_indices("uniform", reached.size, count), draw_values(count, dtype)
    expected, out = np.zeros(reached.size, dtype), xp.zeros(bins, dtype)
    for _ in range(2):
        ak.scatter_add(out, put(xp, reached[ranks]), put(xp, values))
        expected = added_at(expected, ranks, values)
        assert_same_bits(out[put(xp, reached)], expected)


@pytest.mark.parametrize("dtype", ["float32", "int64"])
@given(
    bins=st.integers(0, 20).flatmap(lambda power: st.integers(1, 1 << power)),
    count=st.integers(0, 18).flatmap(lambda power: st.integers(1 << power >> 1, 1 << power)),
    distribution=st.sampled_from(DISTRIBUTIONS),
)
def test_any_sizes(xp, dtype, bins, count, distribution):
    indices = draw_indices(distribution, bins, count)
    assert_adds_like_numpy(xp, draw_values(bins, dtype), indices, draw_values(count, dtype))


@pytest.mark.parametrize("dtype", ["bfloat16", "int32"])
@given(data=st.data(), shape=shapes, bins=st.integers(1, 3000))
def test_any_views_and_nothing_outside_them(xp, dtype, data, shape, bins):
    def views(values, shape):
        arena = Arena(xp, values)
        return arena, *arena.views(shape, *data.draw(placements(shape, values.itemsize)))

    _, indices, host_indices = views(draw_indices("uniform", bins, ARENA_SIZE), shape)
    _, values, host_values = views(draw_values(ARENA_SIZE, dtype), shape)
    arena, out, host_out = views(draw_values(ARENA_SIZE, dtype, seed=1), (bins,))
    ak.scatter_add(out, indices, values)
    host_out[...] = added_at(host_out, host_indices, host_values)
    assert_same_bits(arena.data, arena.host)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize(("bins", "count"), [*ROUTES, (2_200_000, 400_001)])
def test_arrays_that_are_not_aligned_to_their_elements(xp, dtype, bins, count):
    def shifted(values, stride):
        arena = Arena(xp, np.zeros(values.size * stride + 8, "u1"))
        arena.dtype = values.dtype
        arena.views(values.shape, 1, (stride,))[1][...] = values
        arena.data[...] = xp.asarray(arena.host)
        return arena, *arena.views(values.shape, 1, (stride,))

    indices, values = draw_indices("uniform", bins, count), draw_values(count, dtype)
    arena, out, host_out = shifted(draw_values(bins, dtype), 5)
    ak.scatter_add(out, shifted(indices, 4)[1], shifted(values, values.itemsize)[1])
    host_out[...] = added_at(host_out, indices, values)
    assert_same_bits(arena.data, arena.host)


@pytest.mark.parametrize("size", [5, 100_000])
def test_inputs_that_overlap_out_are_read_first(xp, size):
    start = np.random.default_rng(0).permutation(size).astype("i4")
    for _ in range(2):
        out = put(xp, start)
        ak.scatter_add(out, out[1:], out[:-1])
        assert_same_bits(out, added_at(start, start[1:], start[:-1]))


def test_a_reversed_input_that_overlaps_out_is_read_first(xp):
    start = np.arange(3000, dtype="i4")
    indices = np.arange(2000, dtype="i4")[::-1] % 1500
    for _ in range(2):
        data = put(xp, start)
        ak.scatter_add(data[:1500], put(xp, indices), data[:999:-1])
        assert_same_bits(data[:1500], added_at(start[:1500], indices, start[:999:-1]))


@pytest.mark.parametrize("scalar", [0.1, 3, np.float64(0.1), np.array(0.1), True])
def test_a_scalar_takes_the_dtype_of_out(xp, scalar):
    out = ak.scatter_add(xp.zeros(2, "f4"), put(xp, np.array([1], "i4")), scalar)
    assert_same_bits(out, np.array([0, scalar], "f4"))


def test_no_updates(xp):
    for bins in 0, 3:
        out = xp.ones(bins, "f4")
        assert ak.scatter_add(out, xp.zeros((0, 2), "i4"), xp.zeros((0, 2), "f4")) is out
        assert out.tolist() == [1] * bins


@pytest.mark.parametrize("bins", [1, 100_000, 20_000_000])
def test_five_million_updates_of_one_bin(xp, bins):
    out = ak.scatter_add(xp.zeros(bins, "f4"), xp.zeros(5_000_000, "i4"), xp.ones(5_000_000, "f4"))
    assert out[0] == 5_000_000


@pytest.mark.parametrize("bins", [1, 1 << 22])
def test_a_float32_sum_goes_on_where_numpy_stalls(xp, bins):
    indices, ones = (xp.broadcast_to(xp.full(1, 1, t), (1 << 25,)) for t in ("i4", "f4"))
    assert ak.scatter_add(xp.zeros(bins + 1, "f4"), indices, ones)[1] == 1 << 25


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("bins", [2, 5_000_000])
def test_narrow_floats_are_summed_wider(xp, dtype, bins):
    indices = draw_indices("two bins", bins, 8192)
    out = ak.scatter_add(
        put(xp, np.zeros(bins, dtype)), put(xp, indices), put(xp, np.ones(8192, dtype))
    )
    assert get(out)[[0, -1]].tolist() == [4096, 4096]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("bins", "count"), [(50, 300_000), (100_000, 300_000)])
def test_at_least_as_close_as_numpy(xp, dtype, bins, count):
    indices = draw_indices("zipf", bins, count)
    values = np.random.default_rng(0).uniform(0, 0.25, count).astype(dtype)
    exact, theirs = np.bincount(indices, values.astype("f8"), bins), np.zeros(bins, dtype)
    np.add.at(theirs, indices, values)
    ours = ak.scatter_add(put(xp, np.zeros(bins, dtype)), put(xp, indices), put(xp, values))
    our_error, their_error = (abs(get(each).astype("f8") - exact).max() for each in (ours, theirs))
    assert our_error <= their_error + exact.max() * (1e-13 if dtype == "float64" else 1e-7)


@pytest.mark.parametrize(("bins", "count"), [*ROUTES, LONG_ROUTES[-1], LISTED_ROUTE])
def test_subnormals_survive(xp, bins, count):
    tiny, indices = np.float32(1e-40), draw_indices("uniform", bins, count)
    out, values = np.full(bins, tiny), np.full(count, np.float32(1e-45))
    values[::3] = 0
    assert_adds_like_numpy(xp, out, indices, values)
    assert_adds_like_numpy(xp, out, indices[:1], tiny)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize(("bins", "count"), ROUTES)
def test_a_nan_or_an_infinity_stays_in_its_bin(xp, dtype, bins, count):
    indices, values = draw_indices("sorted", bins, count), draw_values(count, dtype)
    values[0], values[-1] = np.nan, np.inf
    assert_adds_like_numpy(xp, np.zeros(bins, dtype), indices, values)


def test_bins_without_updates_keep_their_bits(xp):
    for dtype in "float16", "float32":
        out = put(xp, np.full(9, -0.0, dtype))
        ak.scatter_add(out, xp.zeros(3_000_000, "i4"), put(xp, np.zeros(3_000_000, dtype)))
        assert_same_bits(get(out)[1:], np.full(8, -0.0, dtype))


def test_more_than_2_to_the_32_bins(xp):
    out = xp.zeros(2**32 + 5, "u1")
    ak.scatter_add(out, xp.array([2**32, 2**32 + 1, -3, 2**32 + 3, -1, -1, 4]), 3)
    assert (out[:5].tolist(), out[-5:].tolist()) == ([0, 0, 0, 0, 3], [3, 3, 3, 3, 6])


def test_more_than_2_to_the_32_updates(xp):
    indices = xp.broadcast_to(xp.ones(1, "u1"), (2**32 + 5,))
    assert ak.scatter_add(xp.zeros(2, "i8"), indices, 1).tolist() == [0, 2**32 + 5]


def test_eight_threads_at_once_of_which_some_fail(xp):
    indices, values = draw_indices("uniform", 1000, 200_000, "u2"), draw_values(200_000, "u4")
    arguments = put(xp, indices), put(xp, values)

    def work(turn):
        out = xp.zeros(999 + turn % 2, "u4")
        try:
            return get(ak.scatter_add(out, *arguments))
        except IndexError:
            return get(out)

    expected = np.zeros(999, "u4"), added_at(np.zeros(1000, "u4"), indices, values)
    with ThreadPoolExecutor(8) as pool:
        for turn, result in enumerate(pool.map(work, range(48))):
            assert_same_bits(result, expected[turn % 2])


def _count_in_threads():
    assert ak.bincount(np.arange(1_000_000) % 10).tolist() == [100_000] * 10


def test_a_forked_child():
    assert_passes_before_and_after_a_fork(_count_in_threads)
