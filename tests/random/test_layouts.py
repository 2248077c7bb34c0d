"""A value depends on its position alone, however the array is laid out or cut up."""

import functools
import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import accelkern as ak
from accelkern.random.engine import Fill
from accelkern.runtime import host
from benchmarks.random import exact_values
from tests.arrays import ARENA_SIZE, Arena, any_bits, assert_same_bits, get, placements, shapes
from tests.random.streams import WIDE_FLOATS, draw, each_stream

SEED = 0xFEDCBA9876543210


@functools.cache
def stream(distribution, dtype):
    return draw(np, distribution, dtype, 1 << 21, SEED)


def check_view(xp, distribution, dtype, shape, start, strides, offset, room=ARENA_SIZE):
    """The view gets the stream's values, and no other byte changes."""
    arena = Arena(xp, any_bits(room, dtype))
    out, expected = arena.views(shape, start, strides)
    expected[...] = stream(distribution, dtype)[offset:][: math.prod(shape)].reshape(shape)
    assert getattr(ak.random, distribution)(out, SEED, offset) is out
    assert_same_bits(arena.data, arena.host)


@pytest.mark.parametrize("dtype", WIDE_FLOATS)
@settings(max_examples=150)
@given(data=st.data(), shape=shapes, offset=st.integers(0, 9))
def test_any_view(xp, dtype, data, shape, offset):
    start, strides = data.draw(placements(shape, np.dtype(dtype).itemsize))
    check_view(xp, "uniform", dtype, shape, start, strides, offset)


@each_stream
@pytest.mark.parametrize(
    ("shape", "steps"),
    [
        ((300_001,), (1,)),
        ((100_001,), (3,)),
        ((501, 503), (1, 502)),
        ((501, 503), (507, 1)),
        ((70_000, 3), (4, 1)),
        ((70_000, 3), (1, 70_001)),
        ((2, 100_001), (1, 2)),
        ((5, 3, 9001), (40_000, 1, 4)),
        ((63, 35), (1, 63)),
    ],
)
def test_views_that_many_threads_share(xp, distribution, dtype, shape, steps):
    itemsize = np.dtype(dtype).itemsize
    strides = tuple(step * itemsize for step in steps)
    check_view(xp, distribution, dtype, shape, itemsize, strides, 2, room=310_000)


@pytest.mark.parametrize("dtype", WIDE_FLOATS)
def test_every_alignment_against_every_phase_of_the_stream(xp, dtype):
    itemsize = np.dtype(dtype).itemsize
    for count in 1, 2, 5, 127, 128, 129, 4099:
        for start in [*range(0, 64, itemsize), 1]:
            for offset in range(4):
                check_view(xp, "uniform", dtype, (count,), start, (itemsize,), offset, room=4200)


def test_a_field_of_packed_records(xp):
    check_view(xp, "uniform", "float32", (50, 70), 1, (5, 250), 1)
    check_view(xp, "uniform", "float32", (3500,), 0, (5,), 1)


def test_many_short_axes(xp):
    check_view(xp, "uniform", "float32", (2,) * 10, 0, tuple(4 * 3**n for n in range(10))[::-1], 3)
    check_view(xp, "uniform", "float32", (2,) * 10, 0, tuple(4 * 2**n for n in range(10)), 3)


@each_stream
@pytest.mark.parametrize("first", [0, 1, 6])
def test_filling_in_pieces_equals_filling_at_once(xp, distribution, dtype, first):
    expected = stream(distribution, dtype)
    out = xp.zeros(expected.size, dtype)
    cuts = [0, first, 1000, 1003, 70_001, 700_001 + first, out.size - 3, out.size]
    for start, stop in itertools.pairwise(cuts):
        getattr(ak.random, distribution)(out[start:stop], SEED, offset=start)
    assert_same_bits(out, expected)


@each_stream
def test_a_long_fill_across_the_carry_into_the_counters_high_word(xp, distribution, dtype):
    per_block, count = 16 // np.dtype(dtype).itemsize, (33 << 20) // np.dtype(dtype).itemsize
    offset = per_block * (2**32 - 12_345)
    got = get(draw(xp, distribution, dtype, count, SEED, offset))
    at = np.r_[0:count:997, count - 1]
    exact = exact_values(distribution, got.dtype, SEED, offset + at)
    np.testing.assert_allclose(got[at], exact.astype(float), 1e-6 * (distribution == "normal"))


@pytest.mark.parametrize(("start", "offset"), [(0, 0), (3, 3), (1, 0)])
def test_an_array_beyond_the_cache(monkeypatch, start, offset):
    monkeypatch.setattr(host, "cache_bytes", lambda: 1 << 16)
    monkeypatch.setattr(ak.random, "_uniform", Fill("uniform", ("float32",)))
    out = ak.random.uniform(np.zeros(200_003, "float32")[start:], SEED, offset)
    exact = exact_values("uniform", out.dtype, SEED, offset + np.arange(out.size))
    assert_same_bits(out, exact.astype("float32"))


@each_stream
def test_empty_and_zero_dimensional_arrays(xp, distribution, dtype):
    assert draw(xp, distribution, dtype, (3, 0), SEED, 1).shape == (3, 0)
    assert get(draw(xp, distribution, dtype, (), SEED, 5)) == stream(distribution, dtype)[5]


def test_a_memory_mapped_file(tmp_path):
    out = np.memmap(tmp_path / "noise", "float64", "w+", shape=50_000)
    assert_same_bits(ak.random.normal(out, SEED), stream("normal", "float64")[:50_000])


@pytest.mark.parametrize("dtype", WIDE_FLOATS)
def test_interleaved_rows_that_run_backwards_and_are_not_aligned(xp, dtype):
    size = np.dtype(dtype).itemsize
    strides = -size, -7 * size
    check_view(xp, "uniform", dtype, (7, 1501), 11_000 * size + 1, strides, 3, room=12_000)
