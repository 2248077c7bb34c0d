"""Times the kernels beside their peers, on cases that nobody tuned them for.

    python -m scripts.sweep --backend cuda --seconds 300 [--seed 7] [--json cases.jsonl]

Sizes, dtypes, views and index distributions are drawn from the seed, which is new for each run
unless it is given. A time is that of calls back to back, by the wall clock. Each case is timed on
NumPy or CuPy arrays and, with PyTorch, on tensors over the same memory.
"""

import argparse
import contextlib
import functools
import importlib
import itertools
import json
import math
import secrets
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import ml_dtypes  # noqa: F401  (lets NumPy resolve the name "bfloat16")
import numpy as np

import accelkern as ak
from benchmarks import peers
from benchmarks.harness import Skip
from benchmarks.harness.sampling import wait_for_spinning_threads

DTYPES = ["float16", "bfloat16", "float32", "float32", "float64", "int32", "int64"]
VIEWS = ["dense", "dense", "offset", "every other", "padded", "transposed", "row", "column"]
DISTRIBUTIONS = ["uniform", "zipf", "sorted"]
# The most that we may take of the best peer's time: in long calls, and in short ones or on views.
LONG_LIMIT, SHORT_LIMIT = 1.05, 1.5
LONG_SECONDS = {"cpu": 1e-3, "cuda": 1e-4}
LARGEST = {"cpu": 2e7, "cuda": 1e8}
ROUNDS, ROUND_SECONDS = 5, 0.003
# The peers add 16-bit floats by compare-and-swap, and take minutes over a bin with more updates.
MOST_CONTENDED = 1 << 14


class Case(NamedTuple):
    kernel: str
    details: str
    arguments: tuple
    is_view: bool = False
    options: dict[str, Any] = {}


class Draw:
    """Draws one case, from the run's seed and the case's number alone."""

    def __init__(self, xp: Any, largest: float, seed: int, number: int) -> None:
        self.xp, self.largest, self.random = xp, largest, np.random.default_rng([seed, number])

    def case(self) -> Case:
        return self.pick([self.stream, self.stream, self.scatter, self.fill])()

    def pick(self, choices: list) -> Any:
        return choices[self.random.integers(len(choices))]

    def size(self, least: float, most: float) -> int:
        return int(math.exp(self.random.uniform(math.log(least), math.log(most))))

    def array(self, shape: tuple, dtype: str) -> Any:
        period = self.xp.asarray(self.random.uniform(1, 3, 1009).astype(dtype))
        count = math.prod(shape)
        return self.xp.tile(period, count // period.size + 1)[:count].reshape(shape)

    def view(self, view: str, rows: int, columns: int, dtype: str) -> Any:
        shape, index = {
            "dense": ((rows, columns), ...),
            "offset": ((rows * columns + 1,), np.s_[1:]),
            "every other": ((rows, 2 * columns), np.s_[:, ::2]),
            "padded": ((rows, columns + self.pick([1, 3, 16])), np.s_[:, :columns]),
            "transposed": ((columns, rows), ...),
            "row": ((columns,), ...),
            "column": ((rows, 1), ...),
        }[view]
        array = self.array(shape, dtype)[index]
        if view == "offset":
            return array.reshape(rows, columns)
        return array.T if view == "transposed" else array

    def stream(self) -> Case:
        kernel = self.pick(["copy", "scale", "add", "triad", "nstream", "dot"])
        dtype, count = self.pick(DTYPES), self.size(100, self.largest)
        if kernel == "dot":
            pair = self.array((count,), dtype), self.array((count,), dtype)
            return Case(kernel, f"{dtype} {count:,}", pair)
        view = self.pick(VIEWS[:-2] if kernel in ("copy", "scale") else VIEWS)
        columns = self.size(3, count / 3)
        shape = count // columns, columns
        a, b, out = self.view(view, *shape, dtype), *(self.array(shape, dtype) for _ in range(2))
        arguments = {
            "copy": (a, out),
            "scale": (a, 2, out),
            "add": (b, a, out),
            "triad": (b, a, 2, out),
            "nstream": (out, b, a, 0),  # which keeps `out` small however often it is called
        }[kernel]
        return Case(
            kernel, f"{dtype} {shape[0]:,} x {columns:,} {view}", arguments, view != "dense"
        )

    def scatter(self) -> Case:
        dtype, distribution = self.pick(DTYPES), self.pick(DISTRIBUTIONS)
        bins, count = self.size(1, self.largest / 2), self.size(100, self.largest / 2)
        if "16" in dtype:
            count = min(count, MOST_CONTENDED * (bins if distribution == "uniform" else 1))
        shares = self.xp.random.default_rng(int(self.random.integers(2**31))).random(count)
        if distribution == "zipf":
            indices = self.xp.minimum((1 - shares) ** -5 - 1, 2.0**62).astype(np.int64) % bins
        else:
            indices = (shares * bins).astype(np.int64)
        if distribution == "sorted":
            indices.sort()
        indices, values = indices.astype(self.pick(["int32", "int64"])), self.array((count,), dtype)
        details = f"{count:,} {distribution} {indices.dtype} into {bins:,}"
        mode = self.pick(["raise", "drop", "counts", "weights"])
        if mode == "counts":
            return Case("bincount", details, (indices, None))
        if mode == "weights":
            return Case("bincount", f"{details}, {dtype} weights", (indices, values))
        arguments = self.array((bins,), dtype), indices, values
        return Case("scatter_add", f"{details} {dtype}, {mode}", arguments, options={"mode": mode})

    def fill(self) -> Case:
        kernel = self.pick(["random.uniform", "random.normal"])
        dtype, count = self.pick(["float32", "float64"]), self.size(100, self.largest)
        return Case(kernel, f"{dtype} {count:,}", (self.xp.empty(count, dtype), 1))


def our_calls(case: Case) -> dict[str, Callable]:
    function: Any = functools.reduce(getattr, case.kernel.split("."), ak)
    calls: dict[str, Callable] = {
        "arrays": functools.partial(function, *case.arguments, **case.options)
    }
    with contextlib.suppress(ImportError, Skip):
        tensors = [peers.tensor(x) if hasattr(x, "strides") else x for x in case.arguments]
        calls["tensors"] = functools.partial(function, *tensors, **case.options)
    return calls


def peer_calls(case: Case, backend: str) -> dict[str, Callable]:
    calls = {}
    for name, (backends, bind) in peers.PEERS[case.kernel].items():
        if backend in backends and not (case.is_view and name == "cudaMemcpy"):
            # Each library has its own way to say that it is missing, or lacks a dtype.
            with contextlib.suppress(Exception):
                call = bind(*case.arguments)
                call()
                calls[name] = call
    return calls


def _no_wait() -> None:
    """A call on the CPU is done when it returns."""


def seconds_of(calls: dict[str, Callable], wait: Callable[[], None]) -> dict[str, float]:
    """The median of some rounds, in which the calls take turns."""

    def timed(call: Callable, repeats: int) -> float:
        if wait is _no_wait:
            wait_for_spinning_threads()
        call()  # compiles, wakes threads and fills the caches
        wait()
        start = time.perf_counter()
        for _ in range(repeats):
            call()
        wait()
        return (time.perf_counter() - start) / repeats

    first = {name: timed(call, 1) for name, call in calls.items()}
    rounds: dict[str, list] = {name: [] for name in calls}
    for _, name in itertools.product(range(ROUNDS), calls):
        if first[name] < 10 * first["arrays"]:  # else it is too far behind to need a better figure
            rounds[name].append(timed(calls[name], math.ceil(ROUND_SECONDS / first[name])))
    return {name: statistics.median(rounds[name] or [first[name]]) for name in calls}


def measure(case: Case, backend: str, wait: Callable[[], None]) -> dict[str, Any] | None:
    """None if no peer can do the case."""
    ours, rivals = our_calls(case), peer_calls(case, backend)
    if not rivals:
        return None
    seconds = seconds_of(ours | rivals, wait)
    best = min(rivals, key=seconds.__getitem__)
    is_long = seconds[best] >= LONG_SECONDS[backend] and not case.is_view
    return {
        "case": f"{case.kernel} {case.details}",
        "peer": best,
        "seconds": seconds,
        "ratios": {name: seconds[name] / seconds[best] for name in ours},
        "limit": LONG_LIMIT if is_long else SHORT_LIMIT,
    }


def report(rows: list[dict[str, Any]], worst: int) -> None:
    for kind in "arrays", "tensors":
        timed = [row for row in rows if kind in row["ratios"]]
        if not timed:
            continue
        behind = [row for row in timed if row["ratios"][kind] > row["limit"]]
        median = statistics.median(row["ratios"][kind] for row in timed)
        print(
            f"\nOn {kind}: {len(timed)} cases, {len(behind)} behind; "
            f"the median takes {median:.2f} of the best peer's time"
        )
        for row in sorted(behind, key=lambda row: -row["ratios"][kind] / row["limit"])[:worst]:
            ours, theirs = (1e6 * row["seconds"][name] for name in (kind, row["peer"]))
            print(
                f"{row['ratios'][kind]:6.2f}  #{row['number']} {row['case']}: "
                f"{ours:.1f} us, {row['peer']} {theirs:.1f}"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--backend", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6))
    parser.add_argument("--seconds", type=float, default=60, help="start no case after this")
    parser.add_argument("--case", type=int, nargs="+", help="run only the cases of these numbers")
    parser.add_argument("--worst", type=int, default=20, help="list so many cases that are behind")
    parser.add_argument("--json", type=Path, help="write every case here, one a line")
    options = parser.parse_args()

    xp = importlib.import_module("cupy" if options.backend == "cuda" else "numpy")
    wait = xp.cuda.runtime.deviceSynchronize if options.backend == "cuda" else _no_wait
    print(f"Seed {options.seed}", flush=True)
    rows, deadline = [], time.monotonic() + options.seconds
    for number in options.case or itertools.count():
        if time.monotonic() > deadline:
            break
        case = Draw(xp, LARGEST[options.backend], options.seed, number).case()
        with np.errstate(all="ignore"):
            if row := measure(case, options.backend, wait):
                rows.append({"seed": options.seed, "number": number, **row})
    report(rows, options.worst)
    if options.json:
        options.json.write_text("".join(json.dumps(row) + "\n" for row in rows))


if __name__ == "__main__":
    main()
