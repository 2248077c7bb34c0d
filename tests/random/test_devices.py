import numpy as np
import pytest

import accelkern as ak
from accelkern.random import cuda as random_cuda
from accelkern.runtime import cuda
from tests.arrays import assert_same_bits
from tests.random.streams import draw, each_stream


def need_memory(cupy, nbytes):
    cupy.get_default_memory_pool().free_all_blocks()
    if cupy.cuda.Device().mem_info[0] < 1.1 * nbytes:
        pytest.skip(f"needs {nbytes / 1e9:.0f} GB on the GPU")


@each_stream
def test_many_values_equal_the_cpus_bit_for_bit(cupy, distribution, dtype):
    count, piece = 1 << 28, np.empty(1 << 23, dtype)
    need_memory(cupy, count * piece.itemsize)
    words = f"u{piece.itemsize}"
    on_gpu = draw(cupy, distribution, dtype, count, 2**63 + 5).view(words)
    for start in range(0, count, piece.size):
        getattr(ak.random, distribution)(piece, 2**63 + 5, start)
        assert (cupy.asarray(piece.view(words)) == on_gpu[start : start + piece.size]).all()


def test_eight_gigabytes(cupy):
    need_memory(cupy, 8 << 30)
    out = ak.random.normal(cupy.full(1 << 30, np.nan), 3)
    assert abs(float(out.mean())) < 5 / out.size**0.5
    assert_same_bits(out[-1000:], draw(np, "normal", "float64", 1000, 3, out.size - 1000))


def test_more_than_four_billion_elements(cupy):
    rows, columns = 2**16 + 1, 2**16 + 3
    count = rows * columns
    need_memory(cupy, 4 * count)
    flat = cupy.zeros(count, "uint32")
    for seed, offset, out in (
        (1, 0, flat.reshape(rows, columns)),
        (2, 1, flat.reshape(rows, columns)),
        (3, 1, flat.reshape(columns, rows).T),
    ):
        ak.random.bits(out, seed, offset)
        for row in 0, rows // 2, rows - 1:
            expected = draw(np, "bits", "uint32", columns, seed, offset + row * columns)
            assert_same_bits(out[row], expected)


def test_the_square_root_is_correctly_rounded_for_every_radius(cupy):
    header = cuda.source(random_cuda._KERNELS.with_name("operations.cuh"), "roots")
    text = """extern "C" __global__ void NAME(uint32 first, uint32* wrong) {
        const float32 x = op::as_float(first + blockIdx.x * blockDim.x + threadIdx.x);
        if (op::sqrt(x) != __fsqrt_rn(x)) atomicAdd(wrong, 1);
    }"""
    first, last = np.array([2.0**-41, 2.0**6], "float32").view("uint32")
    wrong = cupy.zeros((), "uint32")
    roots = cuda.kernel(header._replace(text=header.text + text))
    roots((int(last - first) // 256,), (256,), (first, wrong))
    assert int(wrong) == 0


def test_a_fill_follows_the_current_stream(cupy):
    spin = cupy.RawKernel(
        """extern "C" __global__ void late(double* x) {
            for (long long start = clock64(); clock64() - start < 100000000;) {}
            x[0] = -1;
        }""",
        "late",
    )
    out = ak.random.uniform(cupy.empty(100), 0)
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        spin((1,), (1,), (out,))
        ak.random.uniform(out, 1)
        assert not stream.done
        stream.synchronize()
    assert_same_bits(out, draw(np, "uniform", "float64", 100, 1))


def test_an_array_on_another_device(cupy):
    if cupy.cuda.runtime.getDeviceCount() < 2:
        pytest.skip("needs two GPUs")
    with cupy.cuda.Device(1):
        there = cupy.empty(100)
    assert_same_bits(ak.random.normal(there, 1), draw(np, "normal", "float64", 100, 1))
