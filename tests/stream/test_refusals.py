import numpy as np
import pytest

import accelkern as ak


@pytest.fixture
def ones(xp):
    array = xp.ones(8, np.float32)
    ak.triad(array, array, 1)  # bad calls must also be refused once the fast path is open
    return array


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x, out: ak.triad(x, x[:4], 1, out), ValueError, r"c has shape \(4,\) but out has"),
        (lambda x, out: ak.triad(x, x.reshape(2, 4), 1, out), ValueError, "does not broadcast"),
        (lambda x, out: ak.triad(x[:4], x[:4], 1, out), ValueError, "but out has"),
        (lambda x, out: ak.triad(x, x.view("i4"), 1, out), TypeError, "c has int32"),
        (lambda x, out: ak.triad(x, x, 1, out.view("i4")), TypeError, "out has int32"),
        (lambda x, out: ak.triad(x, [1.0] * 8, 1, out), TypeError, "c must be .* not list"),
        (lambda x, out: ak.triad([1.0] * 8, x, 1, out), TypeError, "b must be .* not list"),
        (lambda x, out: ak.triad(x, 2.0, 1, out), TypeError, "c must be .* not float"),
        (lambda x, out: ak.triad(x, x, 1, [0] * 8), TypeError, "out must be .* not list"),
        (lambda x, out: ak.triad(x, x, x, out), TypeError, "s must be a real number"),
        (lambda x, out: ak.triad(x, x, "2", out), TypeError, "s must be .* not str"),
        (lambda x, out: ak.triad(x, x, 1j, out), TypeError, "s must be .* not complex"),
        (lambda x, out: ak.triad(x, x, 10**400, out), ValueError, "does not fit in float32"),
        (lambda x, out: ak.nstream(None, x, x, 1), TypeError, "a must be .* not NoneType"),
        (lambda x, out: ak.scale(x.view("i4"), 0.5, out.view("i4")), TypeError, "whole number"),
        (lambda x, out: ak.scale(x.view("u4"), -1, out.view("u4")), ValueError, "does not fit"),
        (
            lambda x, out: ak.scale(x.view("c8"), 2, out.view("c8")),
            TypeError,
            "a has dtype complex",
        ),
        (lambda x, out: ak.add(x, x[:4]), ValueError, r"a has shape \(8,\) and b has shape"),
        (lambda x, out: ak.add(x[None], x, out), ValueError, r"a has shape \(1, 8\) but out"),
        (lambda x, out: ak.nstream(out[:1], x, x, 1), ValueError, "b has shape .* but a has"),
        (lambda x, out: ak.dot(x, x[:4]), ValueError, "a has shape"),
    ],
)
def test_bad_arguments_are_named_and_nothing_is_written(xp, ones, call, error, message):
    out = xp.zeros_like(ones)
    with pytest.raises(error, match=message):
        call(ones, out)
    assert not out.any()


@pytest.mark.parametrize("strides", [(0, 4), (4, 4)])
def test_an_output_that_overlaps_itself_is_refused(xp, ones, strides):
    memory = xp.zeros_like(ones)
    out = xp.lib.stride_tricks.as_strided(memory, (2, 4), strides)
    with pytest.raises(ValueError, match="out is broadcast or overlaps itself"):
        ak.scale(ones.reshape(2, 4), 2, out=out)
    assert not memory.any()


def test_a_read_only_output_is_refused():
    x, out = np.ones(8), np.zeros(8)
    ak.nstream(x, x, x, 1)
    out.flags.writeable = False
    with pytest.raises(ValueError, match="a is read-only"):
        ak.nstream(out, x, x, 1)
    assert not out.any()


@pytest.mark.parametrize(
    ("foreign", "message"),
    [
        (np.ma.masked_less(np.arange(8.0), 3), "masked array"),
        (np.arange(8.0).astype(">f8"), "byte-swapped|has >f8"),
        (np.arange(8.0).view(type("Metres", (np.ndarray,), {})), "not Metres"),
    ],
)
def test_foreign_arrays_are_refused(foreign, message):
    x = np.ones(8)
    ak.add(x, x)
    for pair in (foreign, foreign), (x, foreign):
        with pytest.raises(TypeError, match=message):
            ak.add(*pair)


def test_references_are_not_copied_as_bytes():
    with pytest.raises(TypeError, match="src has dtype object"):
        ak.copy(np.array([[], {}], object))


def test_mixed_places_are_refused(cupy):
    host, device = np.ones(8), cupy.ones(8)
    ak.add(host, host), ak.add(device, device)
    with pytest.raises(TypeError, match="a is an array on the host but b is an array on GPU 0"):
        ak.add(host, device)
    with pytest.raises(TypeError, match="a is an array on GPU 0 but out is an array on the host"):
        ak.add(device, device, out=host)
