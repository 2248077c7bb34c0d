import concurrent.futures
import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import accelkern as ak
from accelkern.copy import bus
from accelkern.runtime.host import cache_bytes
from tests.arrays import any_bits, get, placements, put, shapes
from tests.forks import assert_passes_before_and_after_a_fork

# One of each width, since only bytes are moved.
WIDTHS = ["uint8", "float16", "float32", "float64", "complex128"]


def copy_both_ways(buffers, shape, dtype, *places):
    """With copy2d, and with NumPy on the twins. Each place is an offset and strides."""
    (src, src_twin), (out, out_twin) = (
        buffer.views(shape, dtype, *place) for buffer, place in zip(buffers, places, strict=True)
    )
    assert ak.copy2d(src, out) is out
    out_twin[...] = src_twin.copy()


def check_copy(buffers, shape, dtype, *places):
    copy_both_ways((buffers[0], buffers[1].reset()), shape, dtype, *places)
    buffers[1].assert_equals_twin()


@pytest.mark.parametrize("word", [1, 2, 4, 8, 16])
def test_every_row_length_and_alignment(buffers, word):
    lengths = [*range(word, 70, word), 112, 128, 144, 240, 256, 1008, 1008 + word, 8192 + word]
    start = 0
    buffers[1].reset()
    for row, (shift, gap) in itertools.product(lengths, [(0, 0), (word, 0), (0, 2 * word)]):
        pitch = row + word
        source, target = (start + shift, (pitch, 1)), (start, (pitch + gap, 1))
        copy_both_ways(buffers, (19, row), "uint8", source, target)
        start += (20 * (pitch + gap) + 15) // 16 * 16
    buffers[1].assert_equals_twin()


def test_tall_copies_leave_the_padding(buffers):
    check_copy(buffers, (70_000, 3), "uint8", (0, (7, 1)), (0, (7, 1)))


@pytest.mark.parametrize("offsets", [(0, 0), (2, 0), (0, 2), (6, 6), (1, 36)])
def test_one_long_run_at_any_alignment(buffers, offsets):
    check_copy(buffers, (1_500_001,), "float16", *[(offset, (2,)) for offset in offsets])


@pytest.mark.parametrize("dtype", WIDTHS)
@given(data=st.data())
def test_any_views(buffers, dtype, data):
    shape, itemsize = data.draw(shapes), np.dtype(dtype).itemsize
    check_copy(buffers, shape, dtype, *[data.draw(placements(shape, itemsize)) for _ in "ab"])


@pytest.mark.parametrize("dtype", WIDTHS)
@pytest.mark.parametrize("shape", [(333, 401), (3, 40_001), (40_001, 3), (5, 70, 3, 45)])
def test_transposes(buffers, dtype, shape):
    in_c_order, reversed_axes = (np.empty(shape, dtype, order).strides for order in "CF")
    check_copy(buffers, shape, dtype, (0, reversed_axes), (16, in_c_order))
    if len(shape) == 4:  # the dense axes are apart, with others around them
        check_copy(
            buffers,
            shape,
            dtype,
            (0, np.empty((5, 45, 3, 70), dtype).swapaxes(1, 3).strides),
            (0, in_c_order),
        )


@pytest.mark.parametrize("dtype", WIDTHS)
@pytest.mark.parametrize("steps", [(0, 0), (0, 1), (1, 0), (-301, -1), (1, 1), (602, 2)])
def test_broadcast_reversed_and_sliding_sources(buffers, dtype, steps):
    size = np.dtype(dtype).itemsize
    source = 70_000 * size, [step * size for step in steps]
    check_copy(buffers, (200, 301), dtype, source, (size, (303 * size, size)))


@pytest.mark.parametrize("piece_bytes", [100, 7000, 100_000])
def test_copies_of_many_pieces(buffers, monkeypatch, piece_bytes):
    monkeypatch.setattr(bus, "_PIECE_BYTES", piece_bytes)
    padded, dense = (4, (40_000, 400, 4)), (0, (22_400, 280, 4))
    check_copy(buffers, (5, 80, 70), "float32", padded, dense)
    check_copy(buffers, (5, 80, 70), "float32", dense, padded)


@given(shape=st.lists(st.integers(1, 9), max_size=4).map(tuple), most=st.integers(1, 200))
def test_pieces_cover_an_array_once_and_in_order(shape, most):
    array = np.arange(np.prod(shape)).reshape(shape)
    pieces = [array[index].ravel() for index in bus.pieces(shape, most)]
    assert max(piece.size for piece in pieces) <= most
    assert np.array_equal(np.concatenate(pieces), array.ravel())


@pytest.mark.parametrize("shape", [(0, 5), (5, 0), (), (1, 1)])
def test_empty_and_rank_0(buffers, shape):
    check_copy(buffers, shape, "float32", (8, None), (4, None))


@pytest.mark.parametrize("dtype", ["uint8", "float64"])
@settings(max_examples=60)
@given(data=st.data())
def test_overlapping_views_act_as_if_the_source_were_read_first(buffer, dtype, data):
    shape, itemsize = data.draw(shapes), np.dtype(dtype).itemsize
    places = [data.draw(placements(shape, itemsize)) for _ in "ab"]
    check_copy((buffer, buffer), shape, dtype, *places)


@pytest.mark.parametrize("shift", [-500, -499, -1, 0, 1, 499, 500])
def test_overlap_down_to_one_byte(buffer, shift):
    check_copy((buffer, buffer), (500,), "uint8", (1000, (1,)), (1000 + shift, (1,)))


@pytest.mark.parametrize(
    ("row", "pitch"), [(100, 103), (128, 130), (256, 320), (1001, 1006), (300_001, 300_004)]
)
def test_rows_beyond_the_cache(xp, row, pitch):
    host = np.resize(any_bits(65521, "u1"), (cache_bytes() // pitch, pitch))
    out = xp.zeros(host.shape, np.uint8)
    ak.copy2d(xp.asarray(host)[:, :row], out[:, 1 : row + 1])
    got = get(out)
    assert np.array_equal(got[:, 1 : row + 1], host[:, :row])
    assert not got[:, 0].any() and not got[:, row + 1 :].any()


def test_offsets_beyond_2_to_the_32(xp):
    x = xp.zeros(2**32 + 5, np.uint8)
    ends = xp.lib.stride_tricks.as_strided(x, (2, 5), (2**32, 1))
    values = np.arange(1, 11, dtype=np.uint8).reshape(2, 5)
    ak.copy2d(values, ends)
    assert x[-6:].tolist() == [0, 6, 7, 8, 9, 10]
    assert (
        ak.copy(ends).tolist() == ak.copy2d(ends, np.zeros_like(values)).tolist() == values.tolist()
    )


@pytest.mark.parametrize(
    "dtype", ["bool", "bfloat16", "S3", "U5", ">f8", "M8[s]", "i2,f8,u1", "V0"]
)
def test_any_numpy_dtype(dtype):
    shape, dtype = (30, 20), np.dtype(dtype)
    src = np.ndarray(shape, dtype, any_bits(600 * dtype.itemsize + 1, "u1"))[::-1, 3:]
    out = np.zeros(shape, dtype.newbyteorder().newbyteorder())
    assert ak.copy2d(src, out[:, :-3]).tobytes() == src.tobytes()
    assert not any(out[:, -3:].tobytes())


ENDS = np.dtype("i4,i2,u1,f8")[["f0", "f2", "f3"]]


@pytest.mark.parametrize("dtype", [ENDS, [("a", "u1"), ("b", ENDS, (2,))], "i2,f8,u1"])
@pytest.mark.parametrize("shape", [(), (30, 20)])
def test_bytes_between_fields_stay(buffers, dtype, shape):
    check_copy(buffers, (9,), "uint8", (0, None), (0, None))  # opens the fast path
    check_copy(buffers, shape, np.dtype(dtype), (3, None), (8, None))


@pytest.mark.parametrize("shift", [-6, 6])
def test_overlapping_records_are_read_first(buffer, shift):
    check_copy((buffer, buffer), (50,), ENDS, (100, None), (100 + shift, None))


def test_the_highest_rank():
    src = np.arange(1 << 12).reshape((2,) * 12 + (1,) * 52).T
    assert np.array_equal(ak.copy2d(src, np.empty(src.shape, src.dtype)), src)


def test_copy_makes_a_like_array(xp):
    host = any_bits(60 * 50, "i4").reshape(60, 50)
    copied = ak.copy(put(xp, host).T)
    assert copied.flags.f_contiguous and np.array_equal(get(copied), host.T)


def _copies_a_large_array():
    src = any_bits(1 << 22, "u1").reshape(-1, 64)[:, 1:]
    assert np.array_equal(ak.copy(src), src)


def test_after_a_fork():
    assert_passes_before_and_after_a_fork(_copies_a_large_array)


def test_copy_stays_the_function_beside_its_package():
    from accelkern.copy import cpu  # noqa: F401

    assert ak.copy(np.arange(3)).tolist() == [0, 1, 2]


def test_threads_at_once(xp):
    def there_and_back(seed):
        host = any_bits(1 << 21, "u1", seed).reshape(-1, 64)[:, :50]
        there = ak.copy2d(host, xp.empty((len(host), 53), np.uint8)[:, 3:])
        return np.array_equal(ak.copy2d(there, np.empty_like(host)), host)

    with concurrent.futures.ThreadPoolExecutor(8) as executor:
        assert all(executor.map(there_and_back, range(16)))
