import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest

import accelkern as ak


@pytest.mark.parametrize("count", [1000, 100_000, 3_000_000])
def test_work_follows_the_current_stream_and_waits_for_no_other(cupy, count):
    spin = cupy.RawKernel(
        """extern "C" __global__ void spin(long long cycles) {
            for (long long start = clock64(); clock64() - start < cycles;) {}
        }""",
        "spin",
    )
    indices, other = cupy.zeros(count, "i4"), cupy.cuda.Stream(non_blocking=True)

    def work(cycles):
        spin((1,), (1,), (cycles,))
        indices.fill(2)
        return ak.scatter_add(cupy.zeros(3, "i8"), indices, 1), ak.bincount(indices)

    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True):
        work(1), indices.fill(-9)  # compiles and allocates, either of which may wait
        cupy.cuda.Device().synchronize()
        with other:
            spin((1,), (1,), (1_000_000_000,))
        assert [result.tolist() for result in work(20_000_000)] == [[0, 0, count]] * 2
    assert not other.done


def test_spare_scratch_memory_is_clean_after_any_size_stream_or_error(cupy):
    indices, streams = cupy.arange(50_000) % 10, [cupy.cuda.Stream() for _ in range(2)]
    for turn, bins in enumerate([5000, 10, 9, 10, 5000, 5000, 10, 9, 5000]):
        with streams[turn // 5]:
            out = cupy.zeros(bins, "i2")
            if bins < 10:
                with pytest.raises(IndexError):
                    ak.scatter_add(out, indices, 1)
            else:
                assert ak.scatter_add(out, indices, 1).tolist() == [5000] * 10 + [0] * (bins - 10)


def test_arrays_on_another_device(cupy):
    if cupy.cuda.runtime.getDeviceCount() < 2:
        pytest.skip("needs two GPUs")
    here = cupy.ones(100, "i4")
    ak.scatter_add(cupy.zeros(2, "i4"), here, here)
    with cupy.cuda.Device(1):
        out, there = cupy.zeros(2, "i4"), cupy.ones(100, "i4")
    assert ak.scatter_add(out, there, there).tolist() == [0, 100]
    assert ak.bincount(there).device.id == 1
    with pytest.raises(ValueError, match=r"GPU 1 but indices is an array on GPU 0"):
        ak.scatter_add(out, here, there)


def test_a_call_works_without_room_for_lists(cupy):
    out, indices = cupy.zeros(1 << 26, "f4"), cupy.arange(1 << 26, dtype="i4")[::-1]
    pool = cupy.cuda.MemoryPool()
    pool.set_limit(size=1 << 20)
    with cupy.cuda.using_allocator(pool.malloc):
        ak.scatter_add(out, indices, 3)
    assert (out == 3).all()


def test_a_call_that_fails_in_a_capture_spoils_no_later_one(cupy):
    out, indices = cupy.zeros(10**7, "f2"), cupy.arange(1000, dtype="i4")
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream() as stream:
        ak.scatter_add(out, indices, 1)
        stream.begin_capture()
        with pytest.raises(cupy.cuda.runtime.CUDARuntimeError):
            ak.scatter_add(out, indices, 1)
        with contextlib.suppress(cupy.cuda.runtime.CUDARuntimeError):
            stream.end_capture()
        ak.scatter_add(out, indices, 1)
        assert (out[:1000] == 2).all() and not out[1000:].any()


def test_no_block_of_the_memory_pool_is_kept(cupy):
    out, indices = cupy.zeros(100, "f2"), cupy.zeros(5000, "i4")
    pool = cupy.cuda.MemoryPool()

    def call():
        with cupy.cuda.using_allocator(pool.malloc):
            ak.scatter_add(out, indices, 1)
            return pool.used_bytes()

    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(call).result() == 0
