import itertools
import platform
import subprocess
import sys

import numpy as np
import pytest

from benchmarks.harness import PERIOD, Count, Skip, cuda, pattern, sampling
from benchmarks.harness.cpu import Cpu


@pytest.fixture
def device(xp):
    return Cpu() if xp is np else cuda.Cuda()


def test_counts_in_names():
    assert repr([Count(n) for n in (0, 1000, 2**14, 3 << 20, 2**30)]) == "[0, 1000, 16Ki, 3Mi, 1Gi]"


def test_inputs_are_made_once_for_the_cases_that_share_them(device, monkeypatch):
    fills, fill = [], device.fill
    monkeypatch.setattr(
        device, "fill", lambda array, values: (fills.append(array.size), fill(array, values))
    )
    for size, dtype in (200_000, "f4"), (1000, "f4"), (200_000, "f4"), (70_000, "i2"):
        values = device.read(device.input(0, size, dtype))
        assert np.array_equal(values, pattern(0, np.dtype(dtype))[np.arange(size) % PERIOD])
    assert fills == [200_000, 70_000]


def test_too_little_memory_is_a_skip(device):
    with pytest.raises(Skip, match="too little memory"):
        device.output(1 << 45, "u1")


def test_sampling_stops_on_precision_or_time():
    steady = sampling.Sampler(lambda calls: calls * 1e-5, 1000, lambda: False)
    assert steady.samples() == pytest.approx([1e-5] * sampling.MIN_SAMPLES)
    assert steady.calls == pytest.approx(100, abs=1)
    spread = itertools.cycle([1e-3, 2e-3, 3e-3])
    assert len(sampling.Sampler(lambda calls: next(spread), 1, lambda: False).samples()) > 8


def test_throttled_samples_are_dropped_and_counted():
    seconds, throttled = itertools.cycle([9e-3, 2e-3]), itertools.cycle([True, False])
    sampler = sampling.Sampler(lambda calls: next(seconds), 1, lambda: next(throttled))
    assert sampler.samples() == [2e-3] * 8 and sampler.dropped == 9


def test_a_turn_takes_a_throttled_sample_as_it_is():
    sampler = sampling.Sampler(lambda calls: 9e-3, 1, lambda: True)
    assert (sampler.turn(), sampler.dropped) == (9e-3, 0)


def test_small_gpu_arrays_lie_in_one_place_whichever_case_comes_first(cupy):
    def distance(device):
        return device.output(100, "f4").data.ptr - device.input(1, 100, "f4").data.ptr

    fresh, used = cuda.Cuda(), cuda.Cuda()
    for slot, size in (1, 10), (0, 1 << 22), (1, 1 << 20), (2, 1 << 25):
        used.input(slot, size, "f4")
    assert distance(fresh) == distance(used)


def test_a_card_that_has_idled_is_woken_once(cupy, monkeypatch):
    device, calls = cuda.Cuda(), []
    monkeypatch.setattr(device._sensors, "speed", lambda: 300)
    monkeypatch.setattr(device._sensors, "full_speed", 1900)
    device.wake(lambda: calls.append(1))
    woken = len(calls)
    device.wake(lambda: calls.append(1))
    assert len(calls) == woken > 0


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="it is glibc's habit")
def test_a_kernel_that_allocates_meets_the_same_heap_alone_as_after_a_larger_case():
    script = """if True:
        import resource, numpy as np
        from benchmarks.harness.cpu import Cpu

        def page_faults():
            before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
            x * x + x * x + np.sqrt(x * x)
            return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

        x = Cpu().input(0, 1 << 17, "f8")
        print(min(page_faults() for _ in range(5)))
    """
    assert int(subprocess.check_output([sys.executable, "-c", script])) < 10
