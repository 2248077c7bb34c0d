"""mode="drop", which leaves bad indices out."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import accelkern as ak
from tests.arrays import assert_same_bits, put
from tests.scatter.oracle import LISTED_ROUTE, ROUTES, added_at, draw_indices, draw_values


def added_in_range(out, indices, values):
    is_good = (indices >= -out.size) & (indices < out.size)
    return added_at(out, indices[is_good], np.broadcast_to(values, indices.shape)[is_good])


def spoilt_updates(distribution, bins, count, dtype):
    indices = draw_indices(distribution, bins, count)
    indices[::7] = np.resize([bins, -bins - 1, -1, 2**31 - 1, -(2**31)], indices[::7].size)
    return indices, draw_values(count, dtype)


@given(
    st.integers(0, 200),
    arrays(st.sampled_from(["int8", "int32", "int64", "uint64"]), st.integers(0, 2000)),
)
def test_any_index_is_added_or_left_out(xp, bins, indices):
    memory = put(xp, np.zeros(bins + 2, "int32"))
    ak.scatter_add(memory[1:-1], put(xp, indices), 3, mode="drop")
    assert_same_bits(memory, np.pad(added_in_range(np.zeros(bins, "int32"), indices, 3), 1))


@pytest.mark.parametrize("dtype", ["int16", "float32"])
@pytest.mark.parametrize("distribution", ["uniform", "zipf"])
@pytest.mark.parametrize(("bins", "count"), [*ROUTES, LISTED_ROUTE])
def test_every_route_drops(xp, bins, count, distribution, dtype):
    out, updates = draw_values(bins, dtype), spoilt_updates(distribution, bins, count, dtype)
    expected, given = added_in_range(out, *updates), [put(xp, each) for each in updates]
    for _ in range(2):
        assert_same_bits(ak.scatter_add(put(xp, out), *given, mode="drop"), expected)


def test_the_default_still_raises_and_other_modes_are_refused(xp):
    out, indices = xp.zeros(4), xp.array([1, 4])
    assert ak.scatter_add(out, indices, 1, mode="drop").tolist() == [0, 1, 0, 0]
    with pytest.raises(IndexError, match="indices holds 4"):
        ak.scatter_add(out, indices, 1)
    with pytest.raises(ValueError, match="mode is 'clip'"):
        ak.scatter_add(out, indices, 1, mode="clip")
    assert out.tolist() == [0, 1, 0, 0]


@pytest.mark.parametrize("dtype", ["int16", "float32"])
@pytest.mark.parametrize(("bins", "count"), [*ROUTES[2:], LISTED_ROUTE])
def test_a_graph_replays_it_and_touches_no_later_array(cupy, bins, count, dtype):
    updates = spoilt_updates("uniform", bins, count, dtype)
    expected = np.zeros(bins, dtype)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        out, *given = (put(cupy, each) for each in (expected, *updates))
        ak.scatter_add(out, *given, mode="drop")
        stream.begin_capture()
        ak.scatter_add(out, *given, mode="drop")
        graph = stream.end_capture()
        later = cupy.ones(1000)
        graph.launch(), graph.launch()
        for _ in range(3):
            expected = added_in_range(expected, *updates)
        assert_same_bits(out, expected)
        assert later.get().tolist() == [1] * 1000
