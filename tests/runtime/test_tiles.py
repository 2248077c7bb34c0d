"""Row lengths, patterns and overlaps, which pick among the loops over a tile."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import accelkern as ak
from accelkern.copy.cpu import compiled
from tests.arrays import Arena, assert_same_bits, get, moderate, put
from tests.runtime.test_processes import python
from tests.stream.test_values import ONE_OF_EACH_WIDTH, assert_sums_products

LENGTHS = [1, 2, 3, 4, 7, 8, 9, 16, 31, 33, 64, 65, 130, 259, 2100]


def assert_rows_of_each_length(xp, dtype, step):
    for length in LENGTHS:
        shape = (3, 4, 2 * length + 1)
        hosts = [moderate(shape, dtype, seed).copy() for seed in range(2)]
        a, b = (put(xp, host) for host in hosts)
        ours, other = np.s_[:, 1:, 1 : length + 1], np.s_[:, :3, ::step]
        source, host_source = b[other][..., :length], hosts[1][other][..., :length]

        assert_sums_products(get(ak.dot(a[ours], source)), hosts[0][ours], host_source)
        ak.add(a[ours], source, out=a[ours])
        hosts[0][ours] += host_source
        assert_same_bits(a, hosts[0])
        ak.add(source, a[ours], out=source)
        host_source += hosts[0][ours]
        assert_same_bits(b, hosts[1])
        ak.copy(xp.broadcast_to(source[..., :1], source.shape), out=a[ours])
        hosts[0][ours] = host_source[..., :1]
        assert_same_bits(a, hosts[0])


@pytest.mark.parametrize("dtype", ONE_OF_EACH_WIDTH)
@pytest.mark.parametrize("step", [1, -1, 2])
def test_rows_of_each_length_in_place(xp, dtype, step):
    assert_rows_of_each_length(xp, dtype, step)


@pytest.mark.parametrize("cpu", ["generic", "haswell"])
def test_other_cpus(cpu):
    from numpy._core._multiarray_umath import __cpu_features__

    if cpu == "haswell" and not __cpu_features__.get("AVX2"):
        pytest.skip("needs AVX2")
    python(
        """
        from tests.runtime.test_tiles import assert_rows_of_each_length
        for dtype, step in ("uint8", -1), ("float16", 1), ("float16", 2):
            assert_rows_of_each_length(np, dtype, step)
        """,
        NUMBA_CPU_NAME=cpu,
        NUMBA_CPU_FEATURES="+avx2,+fma,+f16c" if cpu == "haswell" else "",
    )


def test_an_infinity_is_counted_once_where_vectors_overlap(xp):
    for at in range(21):
        host = np.ones((2, 22), "float32")
        host[1, at] = np.inf
        x = put(xp, host)[:, :21]
        assert float(ak.dot(x, x)) == np.inf


@settings(max_examples=300)
@given(data=st.data())
def test_views_that_interleave_or_overlap(xp, data):
    arena = Arena(xp, moderate(1200, "uint8"))
    shape = data.draw(st.tuples(st.integers(1, 4), st.integers(1, 4), st.integers(1, 5)))
    strides = st.tuples(*map(st.sampled_from, ([96, -96, 100], [12, 24, -12], [1, 2, -1])))
    (out, host_out), (source, host_source) = (
        arena.views(shape, data.draw(st.integers(500, 530)), data.draw(strides)) for _ in range(2)
    )
    if data.draw(st.booleans()):
        ak.copy(source, out)
        host_out[...] = host_source.copy()
    else:
        ak.triad(out, source, 3, out)
        host_out[...] = host_out + 3 * host_source
    assert_same_bits(arena.data, arena.host)


@pytest.mark.parametrize("shape", [(3, 200_001), (70_001, 5), (301, 3, 3, 70), (513, 700)])
def test_views_of_many_tiles(xp, shape):
    hosts = moderate(shape, "int32"), moderate(shape[::-1], "int32", 1).T
    a, b = put(xp, hosts[0]), put(xp, hosts[1].T).T
    for view in np.s_[..., 1:], np.s_[::-1, ..., ::2]:
        for other, host in zip((a, b), hosts, strict=True):
            assert_same_bits(ak.add(a[view], other[view]), hosts[0][view] + host[view])
            assert_sums_products(get(ak.dot(a[view], other[view])), hosts[0][view], host[view])


@pytest.mark.parametrize("width", [16, 17, 31, 32, 33, 63, 64, 65, 127, 128, 255, 256, 321])
def test_rows_that_are_copied_past_the_cache(width):
    src, out = moderate((70, width + 5), "uint8"), np.zeros((70, width + 3), "uint8")
    compiled(past_the_cache=True).run(src[:, 5:], out[:, :width])
    assert np.array_equal(out[:, :width], src[:, 5:]) and not out[:, width:].any()


def test_the_most_arrays_and_axes():
    names = ", ".join(f"x{index}" for index in range(64))
    total = ak.elementwise(eval(f"lambda {names}: sum([{names}][1:], x0)"))
    x = moderate((3,) * 6 + (1,) * 58, "int16")[(slice(2),) * 6]
    assert_same_bits(total(*[x] * 64), 64 * x)
