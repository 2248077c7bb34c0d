import ctypes
import mmap
import os

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import accelkern as ak
from tests.arrays import (
    ARENA_SIZE,
    DTYPES,
    FLOATS,
    Arena,
    any_bits,
    assert_same_bits,
    get,
    moderate,
    placements,
    put,
    shapes,
)

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

# Each takes three arrays and a scalar, and writes to the first array.
KERNELS = {
    "copy": (lambda o, b, c, s: ak.copy(b, out=o), lambda o, b, c, s: b.copy()),
    "scale": (lambda o, b, c, s: ak.scale(b, s, out=o), lambda o, b, c, s: s * b),
    "add": (lambda o, b, c, s: ak.add(b, c, out=o), lambda o, b, c, s: b + c),
    "triad": (lambda o, b, c, s: ak.triad(b, c, s, out=o), lambda o, b, c, s: b + s * c),
    "nstream": (lambda o, b, c, s: ak.nstream(o, b, c, s), lambda o, b, c, s: o + (b + s * c)),
}
ONE_OF_EACH_WIDTH = ["uint8", "float16", "float32", "float64"]


def scalar_for(dtype):
    return np.dtype(dtype).type(0.3 if dtype in FLOATS else 3)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", KERNELS)
def test_equals_numpy_bit_for_bit(xp, name, dtype):
    kernel, oracle = KERNELS[name]
    s = scalar_for(dtype)
    for make in any_bits, moderate:
        for size in 1, 63, 4099, 300_007:
            arrays = [make(size, dtype, seed) for seed in range(3)]
            out, b, c = (put(xp, array) for array in arrays)
            assert kernel(out, b, c, s) is out
            assert_same_bits(out, oracle(*arrays, s))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_every_16_bit_float_rounds_as_in_numpy(xp, dtype):
    every = np.arange(1 << 16, dtype=np.uint16).view(dtype)
    for s in map(every.dtype.type, (0.3, 1e-3, 1.5, -700)):
        other = np.roll(every, 1234)
        assert_same_bits(ak.triad(put(xp, other), put(xp, every), s), other + s * every)


@pytest.mark.parametrize("dtype", ONE_OF_EACH_WIDTH)
@pytest.mark.parametrize("name", ["copy", "triad", "nstream"])
@given(data=st.data())
def test_any_views_of_one_buffer_act_as_if_inputs_were_read_first(xp, name, dtype, data):
    kernel, oracle = KERNELS[name]
    arena = Arena(xp, moderate(3 * ARENA_SIZE, dtype))
    shape, itemsize = data.draw(shapes), arena.dtype.itemsize
    views = []
    for _ in range(3):
        offset, strides = data.draw(placements(shape, itemsize))
        region = data.draw(st.integers(0, 2)) * ARENA_SIZE * itemsize
        views.append(arena.views(shape, region + offset, strides))
    ours, host = zip(*views, strict=True)
    s = scalar_for(dtype)

    kernel(*ours, s)
    host[0][...] = oracle(*host, s)
    assert_same_bits(get(arena.data).view(dtype), arena.host.view(dtype))


@pytest.mark.parametrize("shifted", range(3))
@pytest.mark.parametrize(
    ("dtype", "shift"),
    [
        ("float16", 1),
        ("float16", 2),
        ("float16", 4),
        ("float32", 8),
        ("float32", 1),
        ("float64", 3),
    ],
)
def test_any_alignment(xp, dtype, shift, shifted):
    size, itemsize = 70_001, np.dtype(dtype).itemsize
    arenas = [Arena(xp, np.zeros(size + 8, dtype)) for _ in range(3)]
    views = [a.views((size,), shift * (i == shifted), (itemsize,)) for i, a in enumerate(arenas)]
    for seed, (arena, (_, host)) in enumerate(zip(arenas, views, strict=True)):
        host[...] = moderate(size, dtype, seed)
        arena.data[...] = xp.asarray(arena.host)
    (out, expected), (b, host_b), (c, host_c) = views

    ak.triad(b, c, 0.3, out=out)
    expected[...] = host_b + scalar_for(dtype) * host_c
    assert_same_bits(arenas[0].data, arenas[0].host)
    exact = host_b.astype("f8") @ host_c.astype("f8")
    assert float(get(ak.dot(b, c))) == pytest.approx(exact, rel=1e-3)


@pytest.mark.parametrize("view", [np.s_[:, :], np.s_[:, 1:], np.s_[::-1, ::2]])
def test_arrays_beyond_the_cache(xp, view):
    b, c = moderate((2500, 2501), "float64"), moderate((2500, 2501), "float64", 1)
    out, expected = xp.zeros(b.shape), np.zeros(b.shape)
    ak.triad(put(xp, b)[view], put(xp, c)[view], 0.3, out=out[view])
    expected[view] = b[view] + 0.3 * c[view]
    assert_same_bits(out, expected)


def test_overlapping_copy_shifts(xp):
    x = xp.arange(5)
    ak.copy(x[:-1], out=x[1:])
    assert x.tolist() == [0, 0, 1, 2, 3]


def test_transposing_in_place(xp):
    host = moderate((300, 300), "float32")
    x = put(xp, host)
    assert_same_bits(ak.copy(x.T, out=x), host.T)


def test_broadcast_and_fortran_inputs(xp):
    row, square = moderate(40, "float32"), moderate((40, 40), "float32", 1)
    got = ak.add(xp.broadcast_to(put(xp, row), (40, 40)), put(xp, square).T)
    assert_same_bits(got, row + square.T)
    assert ak.scale(put(xp, square).T, 2).flags.f_contiguous


@pytest.mark.parametrize("s", [0.1, 7, True, np.float64(0.1), np.int8(7), np.array(0.1)])
def test_scalars_take_the_arrays_dtype(xp, s):
    a = moderate(100, "float32")
    assert_same_bits(ak.scale(put(xp, a), s), np.float32(s) * a)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_scalars_are_rounded_as_numpy_rounds_them(xp, dtype):
    ones, ties = np.ones(3, dtype), [1 + 2.0**-bits + 2.0**-40 for bits in (8, 11, 24)]
    with np.errstate(over="ignore"):
        for s in [0.1, *ties, 1e-7, 1e-40, -0.0, 2049, 2**24 + 1, 7e4, 1e39]:
            assert_same_bits(ak.scale(put(xp, ones), s), ones * ones.dtype.type(float(s)))


def test_integer_scalars_keep_all_their_bits(xp):
    assert ak.scale(xp.ones(3, np.uint64), 2**64 - 1).tolist() == [2**64 - 1] * 3
    assert ak.scale(xp.ones(3, np.int8), -2.0).tolist() == [-2] * 3


def test_subnormals_are_kept(xp):
    tiny = np.full(100, 1e-40, np.float32)
    assert_same_bits(ak.add(put(xp, tiny), put(xp, tiny)), tiny + tiny)
    assert float(get(ak.dot(put(xp, tiny), xp.ones(100, "f4")))) == pytest.approx(1e-38, 1e-4, 0)


@pytest.mark.parametrize("shape", [(0,), (3, 0), ()])
def test_empty_and_rank_0(xp, shape):
    a = xp.ones(shape, np.float32)
    assert_same_bits(ak.triad(a, a, 2), np.full(shape, 3, np.float32))
    assert_same_bits(ak.copy(a), np.ones(shape, np.float32))
    assert_same_bits(ak.dot(a, a), np.float32(a.size))


def zeros_in_little_memory(size, piece=1 << 26):
    """Whole pieces share their pages, since touching 4 GiB of new ones takes many seconds."""
    whole = np.frombuffer(mmap.mmap(-1, size, mmap.MAP_PRIVATE), np.uint8)
    map_at = ctypes.CFUNCTYPE(*[ctypes.c_size_t] * 7)(("mmap", ctypes.CDLL(None)))
    fixed, access = 0x10, mmap.PROT_READ | mmap.PROT_WRITE
    with os.fdopen(os.memfd_create("zeros"), "wb") as file:
        file.truncate(piece)
        for at in range(whole.ctypes.data, whole.ctypes.data + size - piece, piece):
            flags = mmap.MAP_SHARED | mmap.MAP_POPULATE | fixed
            assert map_at(at, piece, access, flags, file.fileno(), 0) == at
    return whole


def test_more_than_2_to_the_32_elements(xp):
    size, can_share = 2**32 + 5, xp is np and hasattr(os, "memfd_create")
    x = zeros_in_little_memory(size) if can_share else xp.zeros(size, np.uint8)
    x[-5:] = xp.arange(1, 6)
    assert int(ak.dot(x, x)) == 55
    assert int(ak.dot(x[::-1], xp.broadcast_to(x[-5], x.shape))) == 15
    assert ak.scale(x, 3, out=x)[-6:].tolist() == [0, 3, 6, 9, 12, 15]


@pytest.mark.parametrize("dtype", ["bool", "complex64", "complex128"])
def test_copy_takes_other_dtypes(xp, dtype):
    host = (moderate((60, 50), "float32") * (1 + 2j) if "x" in dtype else np.eye(60, 50)).astype(
        dtype
    )
    for view in np.s_[...], np.s_[::2, ::-3]:
        assert np.array_equal(get(ak.copy(put(xp, host)[view])), host[view])


@pytest.mark.parametrize("dtype", ["S3", "U5", ">f8", "M8[s]", "i2,f8,u1", "V0"])
def test_copy_takes_any_numpy_dtype(dtype):
    dtype = np.dtype(dtype)
    host = np.ndarray((30, 20), dtype, any_bits(600 * dtype.itemsize + 1, "u1"))
    for view in host, host.T, host[::2, ::-3]:
        copied = ak.copy(view)
        assert copied.dtype == dtype
        assert copied.tobytes() == view.tobytes()


def test_memory_maps_work(tmp_path):
    mapped = np.memmap(tmp_path / "data", "f4", "w+", shape=100)
    ak.scale(np.ones(100, "f4"), 2, out=mapped)
    assert ak.add(mapped, mapped).tolist() == [4] * 100


@pytest.mark.parametrize("dtype", DTYPES)
def test_dot_is_as_close_as_numpy(xp, dtype):
    for size in 1, 77, 5003, 300_007:
        a, b = moderate(size, dtype), moderate(size, dtype, 1)
        got = ak.dot(put(xp, a), put(xp, b))
        assert got.shape == () and got.dtype == a.dtype
        assert isinstance(got, np.generic if xp is np else xp.ndarray)
        assert_sums_products(get(got), a, b)


@pytest.mark.parametrize("dtype", ONE_OF_EACH_WIDTH)
@given(data=st.data())
def test_dot_of_any_views(xp, dtype, data):
    arena, shape = Arena(xp, moderate(ARENA_SIZE, dtype)), data.draw(shapes)
    views = [arena.views(shape, *data.draw(placements(shape, arena.dtype.itemsize))) for _ in "ab"]
    ours, host = zip(*views, strict=True)
    assert_sums_products(get(ak.dot(*ours)), *host)


def assert_sums_products(got, a, b):
    if a.dtype.kind in "iu":
        assert got == np.dot(a.ravel(), b.ravel())
        return
    products = a.astype("f8").ravel() * b.astype("f8").ravel()
    rounding = {"bfloat16": 2**-8, "float16": 2**-11, "float32": 2**-24, "float64": 2**-53}
    of_terms = 4 * min(rounding[a.dtype.name], 2**-24) * np.abs(products).sum()
    exact = products.sum()
    assert abs(float(got) - exact) <= rounding[a.dtype.name] * abs(exact) + of_terms + 2**-25 * (
        a.itemsize == 2
    )


def test_long_sums_do_not_stall(xp):
    ones = xp.ones(2**25, np.float32)
    assert float(ak.dot(ones, ones)) == 2**25
    halves = xp.ones(4096, np.float16)
    assert float(ak.dot(halves, halves)) == 4096


@pytest.mark.parametrize("dtype", ["int8", "bfloat16", "float64"])
@pytest.mark.parametrize("rows", [3, 300])
def test_an_input_that_repeats_along_its_rows(xp, dtype, rows):
    column, full = moderate((rows, 1), dtype), moderate((rows, 333), dtype, 1)
    repeated = xp.broadcast_to(put(xp, column), full.shape)
    for _ in range(2):  # a second call may take the fast path
        assert_same_bits(ak.add(put(xp, full), repeated), full + column)
        got = get(ak.dot(repeated, put(xp, full)))
        assert_sums_products(got, np.broadcast_to(column, full.shape), full)
