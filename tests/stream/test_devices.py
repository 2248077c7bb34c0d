import pytest

import accelkern as ak


def test_work_follows_the_current_stream_and_waits_for_no_other(cupy):
    spin = cupy.RawKernel(
        """extern "C" __global__ void spin(long long cycles) {
            for (long long start = clock64(); clock64() - start < cycles;) {}
        }""",
        "spin",
    )
    x, other = cupy.zeros(1 << 20), cupy.cuda.Stream(non_blocking=True)
    spin((1,), (1,), (1,)), x.fill(0)

    def work():
        x.fill(2)
        return ak.dot(ak.scale(x, 3), x)

    with cupy.cuda.Stream(non_blocking=True) as mine:
        work(), x.fill(0)  # compiles and allocates, either of which may wait
        cupy.cuda.Device().synchronize()
        with other:
            spin((1,), (1,), (3_000_000_000,))
        spin((1,), (1,), (100_000_000,))
        total = work()
        mine.synchronize()
        assert float(total) == 12 << 20
    assert not other.done


def test_arrays_on_another_device(cupy):
    if cupy.cuda.runtime.getDeviceCount() < 2:
        pytest.skip("needs two GPUs")
    here = cupy.ones(100)
    with cupy.cuda.Device(1):
        there = cupy.ones(100)
    result = ak.add(there, there)
    assert result.device.id == 1 and result.tolist() == [2] * 100
    with pytest.raises(ValueError, match=r"GPU 0 but b is an array on GPU 1"):
        ak.add(here, there)
