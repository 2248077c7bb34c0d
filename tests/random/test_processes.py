"""Other CPUs, thread counts and forks, each in an interpreter of its own."""

import os
import platform

import pytest

from tests.runtime.test_processes import python

WITH_THE_FALLBACK = """
    from accelkern.runtime import structs
    structs.are_as_declared = lambda: False
"""
GOLDEN = """
    from tests.random.test_format import GOLDEN, test_golden_values
    for stream in GOLDEN:
        test_golden_values(np, *stream)
"""


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="needs x86")
@pytest.mark.parametrize("features", ["sse2", "avx", "avx2", "avx2,fma"])
def test_every_vector_width_with_and_without_fma(features):
    from llvmlite import binding

    if not all(binding.get_host_cpu_features()[name] for name in features.split(",")):
        pytest.skip(f"this CPU lacks {features}")
    # Only the generated loop differs between these, and the fallback compiles nothing else.
    code = GOLDEN if features == "sse2" else WITH_THE_FALLBACK + GOLDEN
    python(code, NUMBA_CPU_NAME="x86-64", NUMBA_CPU_FEATURES="+" + features.replace(",", ",+"))


def test_one_thread():
    python(GOLDEN, NUMBA_NUM_THREADS=1)


def test_eight_threads_at_once_from_the_first_call(xp):
    python(f"""
        import threading, {xp.__name__} as xp
        from concurrent.futures import ThreadPoolExecutor
        together = threading.Barrier(8)
        def work(seed):
            together.wait()
            return [ak.random.normal(xp.empty(size), seed) for size in [100_000, 10] * 10]
        for seed, arrays in enumerate(list(ThreadPoolExecutor(8).map(work, range(8)))):
            expected = xp.asarray(ak.random.normal(np.empty(100_000), seed))
            assert all((array == expected[: array.size]).all() for array in arrays)
    """)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child():
    python("""
        import multiprocessing
        def fill():
            return ak.random.normal(np.empty(500_000), 1)
        expected = fill()
        with multiprocessing.get_context("fork").Pool(1) as children:
            assert (children.apply(fill) == expected).all()
    """)
