"""What the tracker asks of an open case."""

import json

import pytest

from benchmarks.harness import Bandwidth, Job, Latency, Throughput, WrongResult, trace

SIZE = 1 << 16


def adding(device, **options):
    x, out = device.input(0, SIZE, "f4"), device.output(SIZE, "f4")
    return Job(device.xp.add, (x, x, out), 2 * x.nbytes, None, **options)


@pytest.mark.parametrize(
    ("base", "forced", "on_gpu"),
    [(Bandwidth, "", "trace"), (Bandwidth, "idle", "idle"), (Latency, "", "host")],
)
def test_a_case_names_its_clock(open_case, backend, monkeypatch, base, forced, on_gpu):
    if backend == "cuda":
        pytest.importorskip("cupti")
    monkeypatch.setenv("ACCELKERN_GPU_CLOCK", forced)
    case, clock = open_case(adding, base), on_gpu if backend == "cuda" else "host"
    turn = case.turn()
    assert json.loads(json.dumps(case.details()))["clock"] == clock
    assert set(turn) == ({"figure", "wall"} if clock == "trace" else {"figure"})
    assert bool(case.kernels()) == (backend == "cuda" and not forced)


def test_an_unknown_clock_is_refused(monkeypatch):
    monkeypatch.setenv("ACCELKERN_GPU_CLOCK", "events")
    with pytest.raises(ValueError, match="not 'events'"):
        trace.is_available()


def test_throughput_is_operations_over_time(open_case, monkeypatch):
    case = open_case(lambda device: adding(device, flops=SIZE), Throughput)
    monkeypatch.setattr(case._sampler, "samples", lambda: [SIZE * 1e-9 / 4])
    assert case.track_throughput()["samples"] == [pytest.approx(4)]
    assert (case.unit, case.details()["flops"]) == ("GFLOP/s", SIZE)


@pytest.mark.parametrize(("base", "count"), [(Throughput, "flops"), (Bandwidth, "nbytes")])
def test_a_job_without_its_count_is_refused(open_case, base, count):
    with pytest.raises(ValueError, match=f"needs `{count}`"):
        open_case(lambda device: Job(abs, (1,), check=None), base)


def test_teardown_verifies_only_what_has_not_been(open_case):
    checks = []

    def prepare(device):
        job = adding(device)
        job.check = checks.append
        return job

    case = open_case(prepare)
    for step in case.teardown, case.turn, case.verify, case.teardown:
        step()
    assert len(checks) == 2


def test_a_small_memory_case_is_flushed_before_each_call(open_case, monkeypatch):
    case, events = open_case(lambda device: adding(device, memory=True)), []
    flush, call = case.device.flush_cache, case._call
    monkeypatch.setattr(case.device, "flush_cache", lambda: (events.append("flush"), flush()))
    monkeypatch.setattr(case, "_call", lambda: (events.append("call"), call()))
    case.measure()
    assert events[-4:] == ["flush", "call"] * 2
    assert not case.device.needs_flush(8 * case.device.cache_bytes)


def test_peak_memory_is_what_one_call_holds_at_once(open_case, backend):
    def two_at_once(x):
        for _ in range(3):
            x.copy(), x.copy()

    case = open_case(lambda device: Job(two_at_once, (device.input(0, SIZE, "f4"),), 8, None))
    expected = {"host": 8 * SIZE} if backend == "cpu" else {"host": 0, "device": 8 * SIZE}
    assert case.peak_memory() == case.peak_memory() == expected
    assert not any(open_case(adding).peak_memory().values())


@pytest.mark.parametrize("backend", ["cuda"])
class TestOnTheGpu:
    @pytest.mark.parametrize("base", [Bandwidth, Latency])
    def test_a_case_with_no_work_on_the_device_fails(self, traced, open_case, base):
        case = open_case(lambda device: Job(abs, (1,), 8, None), base)
        with pytest.raises(WrongResult, match="no work on the GPU"):
            case.turn()
            case.verify()

    def test_memory_from_the_driver_counts(self, traced, cupy, open_case):
        runtime = cupy.cuda.runtime
        job = Job(lambda: runtime.free(runtime.malloc(3 << 20)), (), 8, None)
        assert open_case(lambda device: job).peak_memory()["device"] == 3 << 20

    def test_a_burden_on_the_host_shows_in_the_wall_time_alone(self, traced, open_case):
        def burdened(device):
            job = adding(device)
            job.function = lambda *arguments: (sum(range(100_000)), device.xp.add(*arguments))
            return job

        plain, slowed = (
            max(open_case(prepare).turn()["figure"] for _ in range(3))
            for prepare in (adding, burdened)
        )
        assert slowed > plain / 2
        case = open_case(burdened)
        assert case.turn()["wall"] > 20 * case.job.nbytes / (plain * 1e9)

    def test_peers_are_compared_by_wall_time(self, traced, cupy, open_case):
        def burdened(*arguments):
            return lambda: (sum(range(100_000)), cupy.add(*arguments))

        found = open_case(lambda device: adding(device, peers={"slow": burdened})).measure_peers()
        assert found["value"] > 2 * found["peers"]["slow"]
