import itertools
from unittest import mock

import pytest

import accelkern as ak
from benchmarks import copy2d
from benchmarks.harness import WrongResult, cases


@pytest.fixture
def device(xp):
    """A fresh one, which has made nothing yet."""
    cases._device.cache_clear()
    yield cases._device("cpu" if xp.__name__ == "numpy" else "cuda")
    cases._device.cache_clear()


def combinations(rows):
    for dtype, row, pitch in itertools.product(["uint8", "float32"], rows, copy2d.PITCHES):
        if copy2d.Rows.exists(dtype=dtype, row=row):
            yield dtype, row, pitch


def test_combinations_share_their_buffers_and_their_data(device):
    with (
        mock.patch.object(device, "_allocate", wraps=device._allocate) as allocate,
        mock.patch.object(device, "fill", wraps=device.fill) as fill,
    ):
        for combination in combinations(copy2d.ROWS):
            copy2d.Rows().setup(device.name, *combination, copy2d.CACHED)
    assert (allocate.call_count, fill.call_count) == (2, 1)


def test_all_pairs_of_memories_share_six_buffers(cupy):
    buffers = {}
    for pair in itertools.product(copy2d.MEMORIES, repeat=2):
        for combination in combinations([4096]):
            case = copy2d.Memories()
            case.setup("cuda", *pair, *combination)
            for array in case.job.arguments:
                owner = array.data.mem if isinstance(array, cupy.ndarray) else array.base
                buffers[owner.ptr if isinstance(array, cupy.ndarray) else id(owner)] = owner
    assert len(buffers) == 6


@pytest.mark.parametrize("columns", [99, 101])
def test_a_copy_of_too_little_or_too_much_fails_its_case(xp, device, monkeypatch, columns):
    def wrong(*arrays):
        strided = xp.lib.stride_tricks.as_strided
        ak.copy(*(strided(array, (len(array), columns), array.strides) for array in arrays))

    monkeypatch.setattr(ak, "copy2d", wrong)
    with pytest.raises(WrongResult):
        copy2d.Rows().setup(device.name, "uint8", 100, "odd", copy2d.CACHED)
