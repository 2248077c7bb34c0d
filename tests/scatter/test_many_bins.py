"""More bins than updates, where the CPU picks its route by a sample or a survey of the indices."""

import sys
import tracemalloc

import numpy as np
import pytest

import accelkern as ak
from accelkern.scatter.cpu_routes import _SAMPLES
from tests.arrays import assert_same_bits, get, put
from tests.runtime.test_processes import python
from tests.scatter.oracle import added_at, assert_adds_like_numpy, draw_indices, draw_values

BINS, COUNT = 2_000_003, 300_007


def skewed(kind):
    """Most fall near one bin, and the others anywhere."""
    random = np.random.default_rng(0)
    near = {"low": 0, "middle": BINS // 2, "high": BINS - 200}.get(kind, 1000)
    indices = near + random.integers(200, size=COUNT)
    anywhere = random.integers(-BINS, BINS, size=COUNT)
    is_stray = random.random(COUNT) < 0.05
    if kind == "unlike its sample":
        is_stray = np.arange(COUNT) % (COUNT // _SAMPLES) != 0
    return np.where(is_stray, anywhere, indices)


KINDS = ["low", "middle", "high", "unlike its sample"]


@pytest.mark.parametrize("dtype", ["int8", "float16", "float32", "int64"])
@pytest.mark.parametrize("kind", KINDS)
def test_skewed_indices(xp, kind, dtype):
    out, indices = draw_values(BINS, dtype, 1), skewed(kind)
    assert_adds_like_numpy(xp, out, indices, draw_values(COUNT, dtype))
    assert_adds_like_numpy(xp, out, indices.astype("int32"), 1)


@pytest.mark.parametrize("kind", KINDS)
def test_a_bad_index_among_skewed_ones_leaves_out_as_it_was(xp, kind):
    for at, index in (0, BINS), (COUNT // 2 + 1, -BINS - 1), (-1, 2**40):
        out, indices = xp.zeros(BINS, "float32"), skewed(kind)
        indices[at] = index
        with pytest.raises(IndexError, match=str(index)):
            ak.scatter_add(out, put(xp, indices), 1)
        assert not out.any()


@pytest.mark.parametrize("dtype", ["float16", "int32"])
def test_skewed_indices_into_a_reversed_view(xp, dtype):
    host, indices, values = np.zeros(2 * BINS, dtype), skewed("middle"), draw_values(COUNT, dtype)
    out = put(xp, host)
    ak.scatter_add(out[::-2], put(xp, indices), put(xp, values))
    host[::-2] = added_at(host[::-2], indices, values)
    assert_same_bits(out, host)


@pytest.mark.parametrize("dtype", ["bfloat16", "float64"])
@pytest.mark.parametrize("bins", [COUNT, BINS])
@pytest.mark.parametrize("first", [0, -100_000, 100_000])
def test_sorted_indices(xp, dtype, bins, first):
    indices = first + draw_indices("sorted", bins - abs(first), COUNT)
    for ordered in indices, indices[::-1]:
        assert_adds_like_numpy(xp, draw_values(bins, dtype, 1), ordered, draw_values(COUNT, dtype))


@pytest.mark.parametrize("kind", KINDS)
def test_bincount_of_skewed_indices(xp, kind):
    indices, weights = 5 + 3 * (skewed(kind) % BINS), draw_values(COUNT, "float32")
    for part in np.s_[:], np.s_[:100]:
        ours = put(xp, indices[part])
        assert np.array_equal(get(ak.bincount(ours)), np.bincount(indices[part]))
        weighted = ak.bincount(ours, put(xp, weights[part]))
        assert np.array_equal(get(weighted), np.bincount(indices[part], weights[part]))


def test_the_lists_of_a_window_are_bounded():
    out, indices = np.zeros(2 * BINS, "int64"), np.broadcast_to(7, 2**29)
    ak.scatter_add(out, indices[:1], 0)
    tracemalloc.start()
    try:
        ak.scatter_add(out, indices, 1)
        assert tracemalloc.get_traced_memory()[1] < 1.1 * 2**30
    finally:
        tracemalloc.stop()
    assert out[7] == out.sum() == indices.size


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on the address space")
def test_a_call_with_no_room_for_lists_does_without():
    python("""
        import psutil, resource
        out, indices = np.zeros(2**22, "int64"), np.broadcast_to(7, 2**27)
        ak.scatter_add(out, indices, 1)
        limit = psutil.Process().memory_info().vms + 2**28
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
        ak.scatter_add(out, indices, 1)
        assert out[7] == out.sum() == 2 * indices.size
    """)


@pytest.mark.parametrize("has_hot_bins", [False, True])
@pytest.mark.parametrize(
    ("bins", "dtype"), [(100_001, "float32"), (50_000, "int64"), (90_000, "int16")]
)
def test_bins_that_fill_the_shared_memory_of_two_blocks(xp, bins, dtype, has_hot_bins):
    indices, out = draw_indices("uniform", bins, 4_500_001), draw_values(bins, dtype)
    if has_hot_bins:
        indices[::50], indices[7::50] = -3, 5
    assert_adds_like_numpy(xp, out, indices, draw_values(indices.size, dtype))
    assert_adds_like_numpy(xp, out, indices, 2)

    indices[-1], target = bins, put(xp, out)
    with pytest.raises(IndexError):
        ak.scatter_add(target, put(xp, indices), 2)
    ak.scatter_add(target, put(xp, indices), 2, mode="drop")
    assert_same_bits(target, added_at(out, indices[:-1], 2))
