from concurrent.futures import ThreadPoolExecutor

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


def test_new_threads_share_a_kernel_and_keep_their_own_arguments(cupy):
    ones, totals = cupy.ones(1000), cupy.zeros((4, 1000))
    ak.nstream(totals[0], ones, ones, -1)

    def work(total, s):
        for _ in range(300):
            ak.nstream(total, ones, ones, s)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(work, list(totals), range(4)))
    cupy.cuda.Device().synchronize()
    assert totals.tolist() == [[300 * (1 + s)] * 1000 for s in range(4)]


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
