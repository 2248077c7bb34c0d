import functools
import itertools

import numpy as np
import pytest

from accelkern.copy import bus, cuda
from tests.arrays import any_bits, get

BUFFER_BYTES = 1 << 22
PLACES = ["host", "pinned", "device"]


class Buffer:
    """Random bytes in one memory, and a twin on the host to which NumPy does the same."""

    def __init__(self, xp, place, seed):
        self._first = any_bits(BUFFER_BYTES, "u1", seed)
        self.twin = self._first.copy()
        if place == "pinned":
            memory = xp.cuda.alloc_pinned_memory(BUFFER_BYTES)
            self.data = np.frombuffer(memory, np.uint8, BUFFER_BYTES)
        else:
            self.data = (xp if place == "device" else np).empty(BUFFER_BYTES, np.uint8)
        self._xp = xp if place == "device" else np
        self._original = self._xp.asarray(self._first)

    def reset(self):
        self.data[...], self.twin[...] = self._original, self._first
        return self

    def views(self, shape, dtype, offset, strides):
        """Of the data and of the twin; `offset` and `strides` are in bytes."""
        twin = np.ndarray(shape, dtype, self.twin, offset, strides)
        if self._xp is np:
            return np.ndarray(shape, dtype, self.data, offset, strides), twin
        return self._xp.ndarray(shape, dtype, self.data.data + offset, strides), twin

    def assert_equals_twin(self):
        wrong = np.flatnonzero((self.data if self._xp is np else get(self.data)) != self.twin)
        assert wrong.size == 0, f"{wrong.size} bytes differ, first at {wrong[0]}"


_buffer = functools.cache(Buffer)


def _forget_routes():
    cuda._route.cache_clear()
    bus._route.cache_clear()


def _pairs():
    for pair in itertools.product(PLACES, repeat=2):
        marks = [] if pair == ("host", "host") else [pytest.mark.gpu]
        yield pytest.param((pair, False), id="-".join(pair), marks=marks)
        if "device" in pair:
            yield pytest.param((pair, True), id="-".join([*pair, "as-if-large"]), marks=marks)


@pytest.fixture(scope="module", params=list(_pairs()))
def buffers(request):
    """A source and a destination for each pair of memories. Each is made once for all tests."""
    pair, as_if_large = request.param
    with pytest.MonkeyPatch.context() as patch:
        if as_if_large:  # the CUDA driver would get most copies of the tests' size
            patch.setattr(cuda, "_DRIVER_ROWS", 0)
            patch.setattr(bus, "_SMALL_BYTES", 0)
            patch.setattr(bus, "_SMALL_RUN_BYTES", 0)
            patch.setattr(bus, "_PACKED_BY_CORES", (40, 2))
            patch.setattr(bus, "_SPREAD_BY_KERNEL", (63, 2))
        _forget_routes()
        yield [
            _buffer(np if place == "host" else request.getfixturevalue("cupy"), place, end).reset()
            for end, place in enumerate(pair)
        ]
    _forget_routes()


@pytest.fixture(scope="session")
def buffer(xp):
    """One in the back end's own memory."""
    return _buffer(xp, "host" if xp is np else "device", 2)
