import numpy as np
import pytest

import accelkern as ak
from tests.arrays import assert_same_bits, put
from tests.scatter.oracle import draw_indices, draw_values


@pytest.fixture
def good(xp):
    """Arguments that have worked, so that the fast path has to decline the bad ones."""
    arguments = xp.zeros(4, "f4"), xp.zeros(3, "i4"), xp.zeros(3, "f4")
    ak.scatter_add(*arguments), ak.scatter_add(*arguments[:2], 0), ak.bincount(*arguments[1:])
    return arguments


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize(
    ("bins", "count"),
    [(5, 100), (5, 70_001), (3000, 8_500_001), (200_000, 2_200_001), (3_000_000, 50_001)],
)
def test_a_bad_index_anywhere_leaves_out_untouched(xp, dtype, bins, count):
    start, values = draw_values(bins, dtype), put(xp, np.ones(count, dtype))
    out, indices = put(xp, start), put(xp, draw_indices("uniform", bins, count))
    for position, bad in (0, bins), (count // 2, -bins - 1), (count - 1, 2**31 - 1), (7, -(2**31)):
        indices[position] = bad
        with pytest.raises(IndexError, match=f"indices holds {bad}, .* of size {bins}$"):
            ak.scatter_add(out, indices, values)
        assert_same_bits(out, start)
        indices[position] = 0
    assert ak.scatter_add(out, indices, values) is out


@pytest.mark.parametrize(
    ("index", "bad"),
    [
        ("i8", 2**32),
        ("i8", -(2**63)),
        ("u8", 2**64 - 1),
        ("u4", 2**32 - 1),
        ("u1", 255),
        ("i1", -5),
    ],
)
@pytest.mark.parametrize("count", [1, 3000])
def test_a_bad_index_does_not_wrap_into_range(xp, index, bad, count):
    out = xp.zeros(4, "f4")
    with pytest.raises(IndexError, match=f"holds {bad},"):
        ak.scatter_add(out, put(xp, np.full(count, bad, index)), put(xp, np.ones(count, "f4")))
    assert out.tolist() == [0] * 4


def test_an_empty_out_has_no_valid_index(xp, good):
    with pytest.raises(IndexError, match="size 0"):
        ak.scatter_add(xp.zeros(0, "f4"), *good[1:])


@pytest.mark.parametrize("index", ["i1", "i4", "i8"])
@pytest.mark.parametrize("count", [3, 500_001])
def test_bincount_takes_no_negative_index(xp, index, count):
    indices = np.ones(count, index)
    indices[-1] = -1
    for _ in range(2):
        with pytest.raises(ValueError, match="holds -1, but bincount takes no negative"):
            ak.bincount(put(xp, indices))


@pytest.mark.parametrize("index", [2**62, 2**63 - 1, 2**64 - 1])
def test_bincount_of_more_bins_than_can_be(xp, index):
    with pytest.raises(ValueError, match=f"holds {index}, which is more bins"):
        ak.bincount(put(xp, np.array([index], "u8")))


def test_scatter_add_refuses_what_it_cannot_do(xp, good):
    out, indices, values = good
    broadcast = xp.broadcast_to(out[:1], (4,))
    for error, message, arguments in [
        (TypeError, "indices has dtype float32", (out, values, values)),
        (TypeError, "indices has dtype bool", (out, xp.ones(3, bool), values)),
        (TypeError, "indices must be .* not list", (out, [0, 1, 2], values)),
        (TypeError, "values must be .* not list", (out, indices, [1, 2, 3])),
        (TypeError, "values must be .* not NoneType", (out, indices, None)),
        (TypeError, "out must be .* not list", ([0.0], indices, values)),
        (TypeError, "out has dtype complex64", (xp.zeros(4, "c8"), indices, 1)),
        (TypeError, "out has dtype float32 but values has float64", (out, indices, xp.ones(3))),
        (TypeError, "whole number", (xp.zeros(4, "i4"), indices, 0.5)),
        (ValueError, "does not fit in uint8", (xp.zeros(4, "u1"), indices, 256)),
        (ValueError, r"shape \(3,\) but values has \(1,\)", (out, indices, values[:1])),
        (ValueError, r"but values has \(3, 1\)", (out, indices, values.reshape(3, 1))),
        (ValueError, "out .* must have one dimension", (out.reshape(2, 2), indices, values)),
        (ValueError, "out is (broadcast|read-only)", (broadcast, indices, 1)),
    ]:
        with pytest.raises(error, match=message):
            ak.scatter_add(*arguments)
    assert out.tolist() == [0] * 4


def test_bincount_refuses_what_it_cannot_do(xp, good):
    _, indices, weights = good
    for error, message, arguments in [
        (TypeError, "indices has dtype float32", (weights,)),
        (TypeError, "indices must be .* not list", ([0, 1],)),
        (TypeError, "weights must be .* not float", (indices, 1.0)),
        (TypeError, "weights has dtype complex64", (indices, xp.zeros(3, "c8"))),
        (TypeError, "minlength must be an integer", (indices, weights, 1.0)),
        (TypeError, "minlength must be an integer", (indices, weights, None)),
        (ValueError, "minlength is -1", (indices, weights, -1)),
        (ValueError, "one dimension", (indices.reshape(3, 1), weights.reshape(3, 1))),
        (ValueError, r"but weights has \(2,\)", (indices, weights[:2])),
    ]:
        with pytest.raises(error, match=message):
            ak.bincount(*arguments)


@pytest.mark.parametrize("position", range(3))
def test_foreign_arrays(position):
    plain = [np.zeros(4, "f4"), np.zeros(4, "i4"), np.ones(4, "f4")]
    ak.scatter_add(*plain), ak.bincount(*plain[1:])
    array = plain[position]
    for foreign, cause in (
        (np.ma.array(array), "mask"),
        (array.view(array.dtype.newbyteorder()), ">"),
    ):
        arguments = [foreign if each is array else each for each in plain]
        with pytest.raises(TypeError, match=cause):
            ak.scatter_add(*arguments)
        if position:
            with pytest.raises(TypeError, match=cause):
                ak.bincount(*arguments[1:])


def test_a_read_only_out():
    out, indices = np.zeros(4), np.zeros(2, "i4")
    ak.scatter_add(out, indices, 0)
    out.flags.writeable = False
    with pytest.raises(ValueError, match="out is read-only"):
        ak.scatter_add(out, indices, 1)
    assert not out.any()


@pytest.mark.parametrize("position", range(3))
def test_host_and_device_arrays_do_not_mix(cupy, position):
    for most, one in (np, cupy), (cupy, np):
        arguments = [most.zeros(4, "i4") for _ in range(3)]
        ak.scatter_add(*arguments), ak.bincount(*arguments[1:])
        arguments[position] = one.zeros(4, "i4")
        with pytest.raises(TypeError, match=r"host.*GPU|GPU.*host"):
            ak.scatter_add(*arguments)
        if position:
            with pytest.raises(TypeError, match=r"host.*GPU|GPU.*host"):
                ak.bincount(*arguments[1:])
