"""Arrays for tests, moved as bytes so that every dtype and layout reaches either back end."""

import math

import numpy as np
from hypothesis import strategies as st

from accelkern.runtime.arguments import FLOATS, INTEGERS

DTYPES = FLOATS + INTEGERS


def put(xp, array):
    """A contiguous copy on the back end."""
    array = np.asarray(array)
    data = xp.array(np.frombuffer(array.tobytes(), np.uint8))
    return _over(xp, data, array.shape, array.dtype, 0, None)


def get(array):
    if isinstance(array, (np.ndarray, np.generic)):
        return np.array(array)
    return array.get()


def _over(xp, data, shape, dtype, offset, strides):
    if xp is np:
        return np.ndarray(shape, dtype, data, offset, strides)
    return xp.ndarray(shape, dtype, data.data + offset, strides)


def any_bits(size, dtype, seed=0):
    """Values from the dtype's whole range: subnormals, infinities and NaNs too."""
    dtype = np.dtype(dtype)
    return (
        np.random.default_rng(seed)
        .integers(256, size=size * dtype.itemsize, dtype="u1")
        .view(dtype)
    )


def moderate(shape, dtype, seed=0):
    random = np.random.default_rng(seed)
    if np.dtype(dtype).kind in "iu":
        return any_bits(math.prod(np.atleast_1d(shape)), dtype, seed).reshape(shape)
    return random.uniform(-2, 2, shape).astype(dtype)


def assert_same_bits(got, expected):
    """Any NaN stands for a NaN."""
    got, expected = get(got), np.asarray(expected)
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    got, expected = got.ravel(), expected.ravel()
    bits = f"u{got.itemsize}"
    with np.errstate(all="ignore"):
        same = (got.view(bits) == expected.view(bits)) | ((got != got) & (expected != expected))
    assert same.all(), f"{(~same).sum()} differ, first at {np.flatnonzero(~same)[0]}"


class Arena:
    """The same bytes on the host and on a back end, to take the same views of both."""

    def __init__(self, xp, values):
        self.xp, self.dtype = xp, values.dtype
        self.host = np.frombuffer(values.tobytes(), np.uint8).copy()
        self.data = xp.array(self.host)

    def views(self, shape, offset, strides):
        """The back end's view and the host's; `offset` and `strides` are in bytes."""
        return [
            _over(xp, data, shape, self.dtype, offset, strides)
            for xp, data in ((self.xp, self.data), (np, self.host))
        ]


@st.composite
def placements(draw, shape, itemsize, slack=40):
    """The offset and strides of a view that is transposed, stepped, reversed, padded or shifted."""
    strides, offset, covered = [0] * len(shape), draw(st.integers(0, slack)), 1
    for axis in draw(st.permutations(range(len(shape))[::-1])):
        step = draw(st.sampled_from([1, 1, 1, 2, -1]))
        strides[axis] = step * covered
        offset += (shape[axis] - 1) * covered * (step < 0)
        covered = abs(step) * covered * shape[axis] + draw(st.sampled_from([0, 0, 3]))
    return offset * itemsize, tuple(stride * itemsize for stride in strides)


shapes = st.one_of(
    st.tuples(st.integers(1, 5000)),
    st.tuples(st.integers(1, 150), st.integers(1, 150)),
    st.lists(st.integers(1, 9), max_size=4).map(tuple),
)
# Elements that hold any of those shapes in any placement.
ARENA_SIZE = 1 << 17
