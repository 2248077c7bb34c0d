import functools

import numpy as np
import pytest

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


@pytest.fixture(
    scope="session",
    params=[
        pytest.param(
            (source, to),
            id=f"{source}-{to}",
            marks=[] if source == to == "host" else pytest.mark.gpu,
        )
        for source in PLACES
        for to in PLACES
    ],
)
def buffers(request):
    """A source and a destination for each pair of memories. Each is made once for all tests."""
    return [
        _buffer(np if place == "host" else request.getfixturevalue("cupy"), place, end).reset()
        for end, place in enumerate(request.param)
    ]


@pytest.fixture(scope="session")
def buffer(xp):
    """One in the back end's own memory."""
    return _buffer(xp, "host" if xp is np else "device", 2)
