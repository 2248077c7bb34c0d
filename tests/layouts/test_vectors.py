import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from accelkern.layouts import vector_probe
from accelkern.layouts.variants import KERNELS, VECTOR_DTYPES, WIDTHS
from tests.arrays import any_bits, assert_same_bits, get, put

CONTAINERS = [(container, width) for container, widths in WIDTHS.items() for width in widths]


def oracle(kernel, a):
    with np.errstate(all="ignore"):
        if kernel == "stream":
            return a + a.dtype.type(1)
        acc = a
        for _ in range(64):
            acc = acc * a + a
        return acc - a


def aligned_copy(xp, values):
    """NumPy promises less than the 128 bytes of the widest vector."""
    spare = 128 // values.itemsize
    flat = put(xp, np.zeros(values.size + spare, values.dtype))
    address = flat.ctypes.data if xp is np else flat.data.ptr
    result = flat[-address % 128 // values.itemsize :][: values.size].reshape(values.shape)
    bits = f"u{values.itemsize}"
    result.view(bits)[...] = xp.asarray(values.view(bits))
    return result


def check(xp, kernel, dtype, container, width, count):
    room = 4 if (container, width) == ("aligned", 3) else width
    values = any_bits((count + 1) * room, dtype, seed=count).reshape(-1, room)
    if "float" in dtype:  # near 1 every step shows in the result, which stays finite
        values[::2] = np.random.default_rng(0).uniform(0.95, 1.05, values[::2].shape)
    a, out = aligned_copy(xp, values), aligned_copy(xp, values[::-1])
    vector_probe(a[:-1], out[:-1], kernel, container, width)()
    assert_same_bits(get(out)[:-1, :width], oracle(kernel, values[:-1, :width]))
    assert_same_bits(get(out)[-1], values[0])


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("dtype", VECTOR_DTYPES)
@pytest.mark.parametrize(("container", "width"), CONTAINERS)
def test_every_variant_equals_numpy(xp, kernel, dtype, container, width):
    check(xp, kernel, dtype, container, width, 1027)


@pytest.mark.parametrize("container", WIDTHS)
@given(count=st.integers(0, 40_000), kernel=st.sampled_from(KERNELS))
def test_any_count(xp, container, kernel, count):
    check(xp, kernel, "int32", container, 3, count)


def test_packed_vectors_may_start_at_any_element_and_run_in_place(xp):
    values = np.arange(801, dtype="float32")
    flat = aligned_copy(xp, values)
    a = flat[1:].reshape(-1, 8)
    with pytest.raises(ValueError, match="a must start at a multiple of 32 bytes"):
        vector_probe(a, a, "stream", "aligned", 8)
    vector_probe(a, a, "stream", "packed", 8)()
    values[1:] += 1
    assert_same_bits(flat, values)


@pytest.mark.parametrize(
    ("change", "error", "cause"),
    [
        (lambda a: {"kernel": "copy"}, ValueError, "'stream', 'compute'"),
        (lambda a: {"container": "vec"}, ValueError, "'aligned', 'packed'"),
        (lambda a: {"container": "aligned", "width": 5}, ValueError, "width of aligned vectors"),
        (lambda a: {"width": 3}, ValueError, r"need \(count, 3\)"),
        (lambda a: {"a": a[0], "out": a[0]}, ValueError, r"need \(count, 4\)"),
        (lambda a: {"a": a[:-1], "out": a[1:]}, ValueError, "a overlaps out"),
        (lambda a: {"a": a[::2], "out": a[::2]}, ValueError, "contiguous"),
        (lambda a: {"out": a[1:]}, ValueError, "shape"),
        (lambda a: {"out": a.view("float32")}, TypeError, "dtype"),
        (lambda a: {"a": a.view("uint32"), "out": a.view("uint32")}, TypeError, "uint32"),
    ],
)
def test_refusals(xp, change, error, cause):
    a = xp.zeros((6, 4), "int32")
    good = {"a": a, "out": a, "kernel": "stream", "container": "packed", "width": 4}
    with pytest.raises(error, match=cause):
        vector_probe(**good | change(a))
