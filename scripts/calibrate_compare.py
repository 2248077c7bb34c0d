"""Measures how often `accelkern.tracking.compare` is right, and how long it takes.

Head does 1% more work than base on the CPU, and 0.3% more on the GPU. The factor is half of that.
"""

import argparse
import collections
import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from accelkern.tracking import compare

# Each makes a call that does this share of the usual work.
Workload = Callable[[float], Callable[[], Any]]


def python_loop(share: float) -> Callable[[], Any]:
    count = round(10_000 * share)
    return lambda: sum(range(count))


def on_arrays(xp: Any, function: str, size: int) -> Workload:
    x, out = xp.ones((2, 2 * size), "float32")

    def workload(share: float) -> Callable[[], Any]:
        part = slice(round(size * share / 1024) * 1024)
        call, arguments = getattr(xp, function), (x[part], out[part])
        return lambda: call(*arguments)

    return workload


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--identical", type=int, default=50, help="runs with the same work")
    parser.add_argument("--planted", type=int, default=20, help="runs with more work")
    args = parser.parse_args()
    if args.backend == "cpu":
        extra, workloads = 0.01, {"Python": python_loop, "NumPy": on_arrays(np, "sin", 102_400)}
    else:
        import cupy

        extra, workloads = 0.003, {"CuPy": on_arrays(cupy, "negative", 1 << 26)}

    for name, workload in workloads.items():
        for share, runs in (1 + extra, args.planted), (1, args.identical):
            found, seconds = [], []
            for _ in range(runs):
                started = time.monotonic()
                found.append(compare(workload(1), workload(share), factor=1 + extra / 2))
                seconds.append(time.monotonic() - started)
            verdicts = dict(collections.Counter(each.verdict for each in found))
            print(
                f"{name}, {share:.3f} of the work: {verdicts}, median ratio "
                f"{statistics.median(each.ratio for each in found):.4f}, "
                f"{statistics.median(seconds):.2f} s a run and at most {max(seconds):.2f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
