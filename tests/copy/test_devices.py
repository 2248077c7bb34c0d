import numpy as np
import pytest

import accelkern as ak

# Wide rows, which the driver takes from pinned memory; narrow ones, which the cores pack.
SHAPES = [(100, 5000), (200_000, 2)]


@pytest.fixture
def spin(cupy):
    kernel = cupy.RawKernel(
        """extern "C" __global__ void spin(long long cycles) {
            for (long long start = clock64(); clock64() - start < cycles;) {}
        }""",
        "spin",
    )
    kernel((1,), (1,), (1,))
    return lambda cycles: kernel((1,), (1,), (cycles,))


@pytest.mark.parametrize("pinned", [False, True])
@pytest.mark.parametrize("shape", SHAPES)
def test_the_host_is_done_on_return_and_only_the_current_stream_is_awaited(
    cupy, spin, shape, pinned
):
    import cupyx

    host = (cupyx.empty_pinned if pinned else np.empty)(shape, np.int32)[:, 1:]
    first, second = (cupy.zeros(shape, np.int32)[:, :-1] for _ in range(2))

    def work(cycles):
        spin(cycles), first.fill(1), ak.copy2d(first, second)
        fetched = (ak.copy2d(second, host) == 1).all()
        host[...] = 2
        spin(cycles), ak.copy2d(host, first)
        host[...] = 3
        return fetched and (ak.copy2d(first, host) == 2).all()

    other = cupy.cuda.Stream(non_blocking=True)
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True):
        assert work(1)  # compiles and allocates, either of which may wait
        with other:
            spin(1_500_000_000)
        assert work(20_000_000)
    assert not other.done
    other.synchronize()


@pytest.mark.parametrize("shape", SHAPES)
def test_a_pinned_source_is_read_after_the_stream_has_written_it(cupy, spin, shape):
    import cupyx

    host, ones, out = cupyx.zeros_pinned(shape), cupy.ones(shape), cupy.zeros(shape)
    ak.copy2d(host[:, 1:], out[:, 1:])
    spin(50_000_000)
    ones.get(out=host, blocking=False)
    assert ak.copy2d(host[:, 1:], out[:, 1:]).all()


def test_more_than_2_to_the_32_elements(cupy):
    src, out = cupy.zeros(2**32 + 5, np.uint8), cupy.zeros(2**32 + 5, np.uint8)
    src[-5:] = cupy.arange(1, 6)
    assert ak.copy2d(src, out)[-6:].tolist() == [0, 1, 2, 3, 4, 5]
    assert ak.copy2d(src[::-1], out)[:6].tolist() == [5, 4, 3, 2, 1, 0]
    assert not out[-5:].any()


def test_arrays_on_another_device(cupy):
    if cupy.cuda.runtime.getDeviceCount() < 2:
        pytest.skip("needs two GPUs")
    with cupy.cuda.Device(1):
        there = cupy.zeros((9000, 4))[:, 1:]
    ak.copy2d(np.ones(there.shape), there)
    assert ak.copy2d(ak.copy(there), np.zeros(there.shape)).all()
    with pytest.raises(ValueError, match=r"GPU 1 but out is an array on GPU 0"):
        ak.copy2d(there, cupy.zeros(there.shape))
