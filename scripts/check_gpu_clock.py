"""Checks the trace clock against each framework's own profiler.

    python -m scripts.check_gpu_clock [WORKLOAD ...]

It exits with 1 if a figure is more than 2% from the profiler's, or if the work done twice does not
read as twice as long.
"""

import argparse
import json
import multiprocessing
import statistics
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from benchmarks.harness import timing
from benchmarks.harness.idle import wait_for_gpu
from scripts.gpu_workloads import WORKLOADS, Call

CALLS = 50
TOLERANCE = 0.02


def repeat(call: Call) -> None:
    for _ in range(CALLS - 1):
        call()
    wait_for_gpu(call())


def by_torch(call: Call, folder: Path) -> float:
    from torch.profiler import ProfilerActivity, profile

    with profile(activities=[ProfilerActivity.CUDA], acc_events=True) as profiler:
        repeat(call)
    on_gpu = [event for event in profiler.events() if event.device_type.name == "CUDA"]
    return sum(event.device_time for event in on_gpu) / 1e6 / CALLS


def by_proton(call: Call, folder: Path) -> float:
    import triton.profiler as proton

    def nanoseconds(node: dict[str, Any]) -> float:
        return node["metrics"].get("time (ns)", 0) + sum(map(nanoseconds, node["children"]))

    proton.start(str(folder / "profile"))
    repeat(call)
    proton.finalize()
    return nanoseconds(json.loads((folder / "profile.hatchet").read_text())[0]) / 1e9 / CALLS


def by_jax(call: Call, folder: Path) -> float:
    import jax

    with jax.profiler.trace(folder):
        repeat(call)
    data = jax.profiler.ProfileData.from_file(str(next(folder.rglob("*.xplane.pb"))))
    lines = [line for plane in data.planes if "GPU" in plane.name for line in plane.lines]
    events = [event for line in lines if line.name.startswith("Stream") for event in line.events]
    return sum(event.duration_ns for event in events) / 1e9 / CALLS


def by_cupy(call: Call, folder: Path) -> float:
    """Its events see the current stream only, so the wait for the other goes between them."""
    from cupyx.profiler import benchmark

    return (
        statistics.median(benchmark(repeat, (call,), n_repeat=3, n_warmup=1).gpu_times[0]) / CALLS
    )


PROFILERS = {"triton_kernel": by_proton, "jax_jitted": by_jax, "cupy_non_blocking_stream": by_cupy}


def by_the_trace(call: Call) -> tuple[float, float]:
    """The seconds of the call, and of the call made twice."""
    once, twice = timing.device_sampler(call), timing.device_sampler(lambda: (call(), call()))
    if once is None or twice is None:
        raise RuntimeError("no trace can be had; is cupti-python installed?")
    return statistics.median(once.samples()), statistics.median(twice.samples())


def measure(name: str, by_profiler: bool, all_compiled: Any, gpu: Any) -> Any:
    try:
        call = WORKLOADS[name]()
        wait_for_gpu(call())
    finally:
        all_compiled.wait()
    with gpu, tempfile.TemporaryDirectory() as folder:
        if by_profiler:
            return PROFILERS.get(name, by_torch)(call, Path(folder))
        return by_the_trace(call)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"some of {', '.join(WORKLOADS)}")
    names = parser.parse_args().workloads or list(WORKLOADS)
    if unknown := set(names) - set(WORKLOADS):
        parser.error(f"there is no workload {unknown.pop()!r}")

    # Each clock has a process of its own, since a profiler wants CUPTI for itself. They compile
    # side by side, and then take the GPU in turn.
    context, processes, all_agree = multiprocessing.get_context("spawn"), 2 * len(names), True
    with context.Manager() as manager, ProcessPoolExecutor(processes, context) as pool:
        shared = manager.Barrier(processes), manager.Lock()
        futures = {
            name: [
                pool.submit(measure, name, by_profiler, *shared) for by_profiler in (False, True)
            ]
            for name in names
        }
        print(f"{'':26}{'trace, µs':>10}{'profiler':>10}{'ratio':>8}{'twice':>8}")
        for name, (ours, theirs) in futures.items():
            if error := ours.exception() or theirs.exception():
                print(f"{name:26}failed: {error!r}")
                all_agree = False
                continue
            (once, twice), profiled = ours.result(), theirs.result()
            ratios = once / profiled, twice / once
            print(
                f"{name:26}{once * 1e6:10.2f}{profiled * 1e6:10.2f}{ratios[0]:8.3f}{ratios[1]:8.3f}"
            )
            all_agree &= max(abs(ratios[0] - 1), abs(ratios[1] / 2 - 1)) <= TOLERANCE
    return 0 if all_agree else 1


if __name__ == "__main__":
    sys.exit(main())
