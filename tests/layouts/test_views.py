import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from accelkern.layouts import view_probe
from accelkern.layouts.variants import FORMS, VIEW_DTYPES
from tests.arrays import ARENA_SIZE, Arena, any_bits, assert_same_bits, moderate, placements, put


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("dtype", VIEW_DTYPES)
@pytest.mark.parametrize(
    "shape",
    [(1, 1), (301, 517), (5, 33, 700), (0, 4), (3, 4, 0), (70_000, 1, 3), (70_000, 129)],
    ids=str,
)
def test_every_form_equals_numpy(xp, form, dtype, shape):
    b, c = (np.resize(any_bits(10_007, dtype, seed), shape) for seed in range(2))
    out = xp.zeros(shape, dtype)
    view_probe(put(xp, b), put(xp, c), 0.3, out, form)()
    with np.errstate(all="ignore"):
        assert_same_bits(out, b + 0.3 * c)


@given(shape=st.lists(st.integers(1, 12), min_size=2, max_size=3).map(tuple), data=st.data())
def test_the_strided_form_follows_any_strides(xp, shape, data):
    arenas = [Arena(xp, moderate(ARENA_SIZE, "float32", seed)) for seed in range(3)]
    views = [arena.views(shape, *data.draw(placements(shape, 4))) for arena in arenas]
    (b, host_b), (c, host_c), (out, host_out) = views
    view_probe(b, c, 3, out, "strided")()
    host_out[...] = host_b + 3 * host_c
    assert_same_bits(arenas[2].data, arenas[2].host)


@pytest.mark.parametrize("form", FORMS)
def test_a_probe_keeps_its_inputs_alive(xp, form):
    out = xp.zeros((64, 64))
    call = view_probe(xp.full((64, 64), 1.0), xp.full((64, 64), 2.0), 3, out, form)
    others = [xp.zeros((64, 64)) for _ in range(4)]
    call()
    assert (out == 7).all() and not any(other.any() for other in others)


@pytest.mark.parametrize(
    ("change", "error", "cause"),
    [
        (lambda a: {"form": "mdspan"}, ValueError, "'raw', 'strided', 'unit stride'"),
        (lambda a: {"b": a.copy().T}, ValueError, "b must be C-contiguous"),
        (lambda a: {"c": a.copy().T, "form": "unit stride"}, ValueError, "c must be C-contiguous"),
        (lambda a: {"b": a.T, "form": "strided"}, ValueError, "b overlaps out"),
        (lambda a: dict.fromkeys(["b", "c", "out"], a[0]), ValueError, "2-D or 3-D"),
        (lambda a: dict.fromkeys(["b", "c", "out"], a.view("int64")), TypeError, "int64"),
        (lambda a: {"s": "2"}, TypeError, "real number"),
    ],
)
def test_refusals(xp, change, error, cause):
    a = xp.zeros((4, 4))
    with pytest.raises(error, match=cause):
        view_probe(**{"b": a, "c": a, "s": 2, "out": a, "form": "raw"} | change(a))


def test_strides_of_part_of_an_element_are_refused(xp):
    a, _ = Arena(xp, np.zeros(64)).views((2, 2), 0, (36, 8))
    with pytest.raises(ValueError, match="not whole elements"):
        view_probe(a, a, 2, a, "strided")
