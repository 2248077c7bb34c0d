import itertools

import numpy as np
import pytest

from accelkern.runtime.cuda import Source
from benchmarks.harness import (
    PERIOD,
    Bandwidth,
    Count,
    Job,
    Skip,
    WrongResult,
    cuda,
    pattern,
    sampling,
)
from benchmarks.harness.cpu import Cpu
from tests.nvrtc import OLDEST, compile_source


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


def test_a_memory_case_that_beats_the_stated_peak_fails(monkeypatch):
    class Idle(Bandwidth):
        version = 1

        def prepare(self, device):
            return Job(int, (), 1 << 40, lambda call: None, memory=True)

    monkeypatch.setattr(Cpu, "peak_bytes_per_second", 1e11)
    (idle := Idle()).setup("cpu")
    with pytest.raises(WrongResult, match="above the device's peak"):
        idle.track_bandwidth("cpu")


def test_a_small_memory_case_is_flushed_before_each_call(device, monkeypatch):
    events, flush = [], device.flush_cache
    monkeypatch.setattr(device, "flush_cache", lambda: (events.append("flush"), flush()))
    assert device.needs_flush(device.cache_bytes) and not device.needs_flush(8 * device.cache_bytes)
    device.clock(lambda: events.append("call"), flushed=True)(2)
    assert events[-4:] == ["flush", "call"] * 2


def test_the_gate_compiles():
    assert "globaltimer" in compile_source(Source("gate", cuda.GATE.read_text()), OLDEST)


def test_a_call_that_synchronises_is_timed_without_the_gate(cupy):
    device, x = cuda.Cuda(), cupy.ones(1000)
    clock, calls = device.clock(lambda: calls.append(float(x.sum())), flushed=False), []
    assert clock(1) > 0 and len(calls) == 3
    assert clock(1) > 0 and len(calls) == 4


def test_short_calls_are_replayed_unless_they_cannot_be_captured(cupy):
    device, x = cuda.Cuda(), cupy.zeros(1)

    def add_one():
        calls.append(cupy.add(x, 1, out=x))

    def on_the_default_stream():
        with cupy.cuda.Stream.null:
            add_one()

    for call, host_calls in (add_one, 0), (on_the_default_stream, 5):
        calls = []
        clock = device.steady_clock(call)
        clock(5), calls.clear(), x.fill(0)
        assert clock(5) > 0
        assert (float(x[0]), len(calls)) == (5, host_calls)
