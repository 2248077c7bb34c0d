import numpy as np
import pytest

import accelkern as ak
from tests.arrays import get


@pytest.fixture
def views(buffers):
    """views(end, ...) is a view of the source (0) or the destination (1), which must not change."""

    def view(end, shape=(4, 8), dtype="f4", strides=None):
        return buffers[end].views(shape, dtype, 0, strides)[0]

    ak.copy2d(view(0), view(1))  # bad calls must also be refused once the fast path is open
    buffers[1].reset()
    yield view
    buffers[1].assert_equals_twin()


@pytest.mark.parametrize(
    ("out", "error", "message"),
    [
        ({"shape": (4, 7)}, ValueError, r"src has shape \(4, 8\) but out has \(4, 7\)"),
        ({"shape": (4, 8, 1)}, ValueError, "nothing is broadcast"),
        ({"dtype": "i4"}, TypeError, "src has dtype float32 but out has int32"),
        ({"strides": (0, 4)}, ValueError, "out is broadcast or overlaps itself"),
        ({"strides": (28, 4)}, ValueError, "out is broadcast or overlaps itself"),
        ({"strides": (64, 2)}, ValueError, "out is broadcast or overlaps itself"),
    ],
)
def test_an_unfit_destination_is_refused(views, out, error, message):
    with pytest.raises(error, match=message):
        ak.copy2d(views(0), views(1, **out))


@pytest.mark.parametrize(
    ("foreign", "message"),
    [
        ([[1.0] * 8] * 4, "must be a NumPy, CuPy or DLPack array, not list"),
        (np.ma.masked_less(np.ones((4, 8), "f4"), 3), "masked array"),
        (np.ones((4, 8), ">f4"), ">f4"),
    ],
)
def test_foreign_arrays_are_refused(views, foreign, message):
    for pair in (foreign, views(1)), (views(0), foreign):
        with pytest.raises(TypeError, match=message):
            ak.copy2d(*pair)


def test_a_read_only_destination_is_refused(views):
    out = np.zeros((4, 8), "f4")
    out.flags.writeable = False
    with pytest.raises(ValueError, match="out is read-only"):
        ak.copy2d(views(0), out)
    assert not out.any()


@pytest.mark.parametrize("dtype", [object, "i4,O", np.dtypes.StringDType()])
def test_references_are_not_copied_as_bytes(dtype):
    ak.copy(np.ones(1))
    both = np.zeros((2, 3), dtype)
    with pytest.raises(TypeError, match="holds references"):
        ak.copy2d(both[0], both[1])


def test_copy_does_not_cross_the_bus(cupy):
    host, device = np.ones(8), cupy.zeros(8)
    ak.copy(host), ak.copy(device)
    with pytest.raises(TypeError, match="src is an array on the host but out is an array on GPU"):
        ak.copy(host, out=device)
    with pytest.raises(TypeError, match="src is an array on GPU 0 but out is an array on the"):
        ak.copy(device, out=host)
    assert host.all() and not get(device).any()
