import numpy as np
import pytest

import accelkern as ak
from tests.arrays import Arena, assert_same_bits, get


@pytest.mark.parametrize(
    ("seed", "offset", "error", "message"),
    [
        (-1, 0, ValueError, "seed is -1"),
        (2**64, 0, ValueError, "seed is 18446744073709551616"),
        (1.0, 0, TypeError, "seed must be an integer, not float"),
        (None, 0, TypeError, "seed must be an integer, not NoneType"),
        (0, -1, ValueError, "offset is -1"),
        (0, 2**65 - 9, ValueError, "room for 10 values"),
        (0, "1", TypeError, "offset must be an integer, not str"),
    ],
)
def test_bad_seeds_and_offsets(xp, seed, offset, error, message):
    out = xp.zeros(10)
    with pytest.raises(error, match=message):
        ak.random.normal(out, seed, offset)
    assert not get(out).any()


def test_numpy_integers_are_seeds_and_offsets(xp):
    got = ak.random.uniform(xp.empty(300), np.uint64(2**64 - 1), np.int8(127))
    assert_same_bits(got, ak.random.uniform(np.empty(300), 2**64 - 1, 127))


@pytest.mark.parametrize(
    ("distribution", "dtype"),
    [("bits", "int32"), ("bits", "uint64"), ("uniform", "float16"), ("normal", "uint32")],
)
def test_other_dtypes(xp, distribution, dtype):
    with pytest.raises(TypeError, match=f"out has dtype {dtype}"):
        getattr(ak.random, distribution)(xp.zeros(4, dtype), 0)


@pytest.mark.parametrize(
    ("out", "message"),
    [
        ([0.0], "not list"),
        (10, "not int"),
        (np.float64(0), "not float64"),
        (np.ma.zeros(4), "masked"),
        (np.zeros(4, np.dtype(float).newbyteorder()), "byte-swapped"),
    ],
)
def test_foreign_arrays(out, message):
    ak.random.uniform(np.empty(4), 0)  # so that the fast path is open
    with pytest.raises(TypeError, match=message):
        ak.random.uniform(out, 0)


def test_a_read_only_array():
    out = np.zeros(4)
    out.flags.writeable = False
    with pytest.raises(ValueError, match="out is read-only"):
        ak.random.uniform(out, 0)
    assert not out.any()


@pytest.mark.parametrize("strides", [(0, 8), (8, 8)])
def test_an_array_that_overlaps_itself(xp, strides):
    arena = Arena(xp, np.zeros(16))
    with pytest.raises(ValueError, match="broadcast or overlaps itself"):
        ak.random.uniform(arena.views((4, 4), 0, strides)[0], 0)
    assert not get(arena.data).any()
