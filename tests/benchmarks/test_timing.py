"""Samplers for any call, and the waiting and tracing beneath them."""

import ast
import json
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from benchmarks.harness import idle, spans, timing, trace
from scripts import gpu_workloads

SPIN = """
template <int> __global__ void spin(long long cycles) {
    __shared__ volatile char room[512];
    room[threadIdx.x] = 0;
    for (long long start = clock64(); clock64() - start < cycles;) {}
}
"""


@pytest.fixture
def spin(cupy):
    """Launches a kernel that runs for this many cycles."""
    module = cupy.RawModule(code=SPIN, name_expressions=["spin<1>"])
    kernel = module.get_function("spin<1>")
    return lambda cycles, blocks=1: kernel((blocks,), (32,), (cycles,), shared_mem=256)


def test_busy_time_counts_overlaps_once_and_gaps_not_at_all():
    times = [(50, 60), (0, 10), (5, 20), (6, 8)]
    records = [spans.Span(0, start, end) for start, end in times]
    assert trace.busy_seconds(records) == pytest.approx(30e-9)


@pytest.mark.skipif(sys.platform != "linux", reason="CUPTI's Python package is for Linux")
def test_names_are_demangled():
    names = ["_Z4spinILi1EEvx", "add_kernel", "_Z!"]
    assert list(map(trace.demangled, names)) == ["void spin<1>(long long)", *names[1:]]


def test_idle_stands_alone_and_starts_no_gpu():
    ast.parse(Path(idle.__file__).read_text(), feature_version=(3, 8))
    script = f"""if True:
        import os, runpy
        idle = runpy.run_path({idle.__file__!r})
        idle["wait_for_gpu"]()
        maps = open("/proc/self/maps").read() if os.path.exists("/proc/self/maps") else ""
        print(idle["gpu_in_use"](), "libcuda" in maps)
    """
    assert subprocess.check_output([sys.executable, "-IS", "-c", script]).split() == [b"False"] * 2


def test_a_call_that_uses_no_gpu(xp):
    xp.ones(1)

    def call():
        time.sleep(0.002)

    assert timing.wall_sampler(call).sample() >= 0.002
    assert (timing.device_sampler(call), timing.kernels(call)) == (None, [])


def test_waiting_covers_other_streams_and_threads(cupy, spin):
    stream, seen = cupy.cuda.Stream(non_blocking=True), []

    def wait_elsewhere():
        seen.append(idle.gpu_in_use())
        idle.wait_for_gpu()

    with stream:
        spin(100_000_000)
    (thread := threading.Thread(target=wait_elsewhere)).start()
    thread.join()
    assert stream.done and seen == [True]


@pytest.mark.parametrize("make_sampler", [timing.wall_sampler, timing.device_sampler])
def test_more_work_on_a_stream_that_is_never_joined_takes_longer(traced, cupy, spin, make_sampler):
    stream = cupy.cuda.Stream(non_blocking=True)

    def seconds(launches):
        def call():
            with stream:
                for _ in range(launches):
                    spin(2_000_000)

        return min(make_sampler(call).samples())

    assert seconds(4) > 2 * seconds(1) > 2 * 2_000_000 / 5e9


def test_without_a_trace_there_is_still_a_wall_time(spin, monkeypatch):
    monkeypatch.setenv("ACCELKERN_GPU_CLOCK", "idle")
    assert timing.device_sampler(lambda: spin(1)) is None
    assert timing.wall_sampler(lambda: spin(2_000_000)).sample() > 2_000_000 / 5e9


def test_kernels_lists_each_distinct_piece_of_work(traced, cupy, spin):
    x = cupy.ones(1000)

    def call():
        spin(1000), spin(1000), spin(1000, blocks=3)
        x.data.memset_async(0, x.nbytes)
        x.get()

    found = json.loads(json.dumps(timing.kernels(call)))
    assert [(each["name"], each["launches"], each["grid"]) for each in found] == [
        ("void spin<1>(long long)", 2, [1, 1, 1]),
        ("void spin<1>(long long)", 1, [3, 1, 1]),
        ("memset", 1, None),
        ("memcpy DtoH", 1, None),
    ]
    first = found[0]
    assert (first["block"], first["shared_bytes"], first["local_bytes"]) == ([32, 1, 1], 768, 0)
    assert first["registers"] > 0 and all(each["seconds"] > 0 for each in found)


def test_quick_records_agree_with_full_ones_however_many_buffers_they_fill(traced, cupy, spin):
    x = cupy.ones(1000)

    def call():
        spin(20_000), x.data.memset_async(0, x.nbytes), x.get()

    quick, full = trace.record(call, 1000), trace.record(call, 1000, in_full=True)
    assert sorted(each.kind for each in quick) == sorted(each.kind for each in full)
    assert len(quick) == 3000 and trace.busy_seconds(quick) > 1000 * 20_000 / 5e9


def test_the_trace_counts_nanoseconds_after_pytorchs_profiler(traced, spin):
    torch = pytest.importorskip("torch")
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA], acc_events=True):
        torch.ones(1, device="cuda")
    [record] = trace.record(lambda: spin(1000))
    assert abs(record.start - time.time_ns()) < 10e9


def test_a_triton_kernels_block_size_and_warps_show(traced):
    pytest.importorskip("triton")
    launches = [
        timing.kernels(gpu_workloads.triton_kernel(1 << 16, block, warps))
        for block, warps in ((1024, 4), (128, 1))
    ]
    assert [(each["name"], each["grid"][0], each["block"][0]) for [each] in launches] == [
        ("add", 64, 128),
        ("add", 512, 32),
    ]
