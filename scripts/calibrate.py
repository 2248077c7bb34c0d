"""Measures how often `asv continuous` is wrong on this machine.

It clones the repository's HEAD into a scratch folder and runs the real command: on two commits that
differ in a comment alone, and on one that slows triad down.
"""

import argparse
import collections
import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]

_IN_MEMORY = r"^stream\.(Triad|Add|Copy|Dot)\.track_bandwidth.*'float64', 32Mi"
_IN_CACHE = r"^stream\.(Triad|Scale|Nstream)\.track_bandwidth.*'float32', (16Ki|1Mi)"
_CALLS = r"^stream\.Call\.time_call.*'(triad|add)', 'float64'"
SUITES = {
    "harness": [_IN_MEMORY, _IN_CACHE, _CALLS],
    "memory": [_IN_MEMORY],
    "plain": ["^plain"],
    "product": ["^product"],
}

# Every commit gets this wrapper, and the slower one differs in EXTRA.
PLANT = """
from time import perf_counter as _clock

EXTRA = 0.0
_triad = triad


def triad(b, c, s, out):
    if type(b).__module__ == "numpy":
        start = _clock()
        _triad(b, c, s, out)
        # The padding keeps a small call's share from vanishing between two readings of the clock.
        end = start + (_clock() - start + 5e-7) * (1 + EXTRA)
        while _clock() < end:
            pass
        return out
    # Some of the work is done twice. A kernel's start and end cost as much as moving about 4 MB,
    # so only large arrays can be slowed by as little as is asked.
    again = int(b.size * (EXTRA - 4e6 / (3 * b.nbytes))) // 1024 * 1024
    if again > 0:
        middle = slice(b.size // 2, b.size // 2 + again)  # which neither end leaves in the cache
        _triad(b[middle], c[middle], s, out[middle])
    return _triad(b, c, s, out)
"""

PLAIN = """
import json, random, re
import numpy as np
import accelkern

TEXT = json.dumps({str(n): list(range(n % 20)) for n in range(300)})
B, C, OUT = np.ones((3, 8192))

def time_triad(): accelkern.triad(B, C, 0.5, OUT)
def time_parse(): json.loads(TEXT)
def time_search(): re.findall("[1-3]+,", TEXT)
def time_loop(): sum(n * n for n in range(2000))

class Arrays:
    params = [10**3, 10**6]
    def setup(self, n): self.x = np.random.default_rng(0).random(n)
    def time_sum(self, n): self.x.sum()
    def time_exp(self, n): np.exp(self.x)

class Lists:
    def setup(self): self.items = random.Random(0).sample(range(5000), 5000)
    def time_sort(self): self.items.sort()
    def time_index(self): dict.fromkeys(self.items)
"""

PRODUCT = """
from .harness import Job, Throughput

class Product(Throughput):
    version, backends, arrays = 1, ("cuda",), "torch"

    def prepare(self, device):
        import torch
        a, b, out = (torch.randn(8192, 8192, device="cuda", dtype=torch.bfloat16) for _ in range(3))
        return Job(lambda: torch.matmul(a, b, out=out), (), flops=2 * 8192**3, check=None)
"""

NEIGHBOUR = """
import os, random, time
parent, data = os.getppid(), bytearray(64 << 20)
while os.getppid() == parent:
    end = time.monotonic() + random.uniform(0.02, 0.5)
    while time.monotonic() < end:
        data[: 32 << 20] = memoryview(data)[32 << 20 :]
    time.sleep(random.uniform(0.02, 0.5))
"""


def git(folder: Path, *arguments: str) -> None:
    identity = ["-c", "user.name=calibration", "-c", "user.email=calibration@example.invalid"]
    subprocess.run(["git", *identity, *arguments], cwd=folder, check=True, capture_output=True)


def make_clone(folder: Path, extras: dict[str, float]) -> None:
    """Adds a tagged commit for each of `extras`, whose triad takes that much longer."""
    git(ROOT, "clone", ".", str(folder))
    git(folder, "checkout", "-B", "main")
    (folder / "benchmarks/plain.py").write_text(PLAIN)
    (folder / "benchmarks/product.py").write_text(PRODUCT)
    git(folder, "add", ".")
    source = folder / "accelkern" / "__init__.py"
    base = source.read_text() + PLANT
    for tag, extra in extras.items():
        source.write_text(base.replace("EXTRA = 0.0", f"EXTRA = {extra}  # {tag}"))
        git(folder, "commit", "--all", "--message", tag)
        git(folder, "tag", tag)


def continuous(folder: Path, head: str, args: argparse.Namespace) -> dict[str, Any]:
    options = [part for pattern in SUITES[args.suite] for part in ("--bench", pattern)]
    options += ["--factor", args.factor] if args.factor else []
    command = [sys.executable, "-m", "asv", "continuous", "base", head, *options]
    variables = {**os.environ, "ACCELKERN_BACKEND": args.backend}
    done = subprocess.run(
        command, cwd=folder, env=variables, capture_output=True, text=True, check=False
    )
    report = folder / ".asv" / "reports" / "verdict.json"
    if not report.exists():
        sys.exit(done.stdout + done.stderr)
    return json.loads(report.read_text())


@contextlib.contextmanager
def bursty_neighbour() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", NEIGHBOUR]) as process:
        try:
            yield
        finally:
            process.kill()


def is_planted(case: dict[str, Any]) -> bool:
    return "triad" in case["name"].lower()


def is_right(report: dict[str, Any], planted: bool) -> bool:
    if not planted:
        return report["exit_code"] == 0
    blamed = [case for case in report["cases"] if case["verdict"] == "slower" and case["blocks"]]
    return report["exit_code"] == 1 and all(map(is_planted, blamed))


def experiment(title: str, folder: Path, head: str, runs: int, args: argparse.Namespace) -> None:
    reports, started = [], time.monotonic()
    for number in range(1, runs + 1):
        report = continuous(folder, head, args)
        reports.append(report)
        unusual = [
            f"{case['name']} {case['verdict']} {case['ratio'] or 0:.3f} ({case['pairs']} pairs)"
            for case in report["cases"]
            if case["verdict"] != "unchanged"
        ]
        print(f"{title} {number}/{runs}: {report['reason']}", *unusual, file=sys.stderr, flush=True)
    if not reports:
        return

    cases = [case for report in reports for case in report["cases"]]
    right = sum(is_right(report, head == "slower") for report in reports)
    noisy = sum(case["verdict"] == "too noisy" for case in cases)
    print(
        f"{title}: {right} of {runs} runs right, {noisy} of {len(cases)} cases too noisy, "
        f"{(time.monotonic() - started) / runs:.0f} s a run",
        flush=True,
    )
    by_name = collections.defaultdict(list)
    for case in filter(is_planted, cases if head == "slower" else []):
        by_name[case["name"]].append(case)
    for name, found in sorted(by_name.items()):
        caught = sum(case["verdict"] == "slower" for case in found)
        ratio = statistics.median(case["ratio"] or 0 for case in found)
        print(f"  {name}: median ratio {ratio:.3f}, slower in {caught} of {runs}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--suite", choices=SUITES, default="harness")
    parser.add_argument("--quiet", type=int, default=50, help="runs with no change of speed")
    parser.add_argument("--busy", type=int, default=50, help="the same beside a bursty process")
    parser.add_argument("--planted", type=int, default=20, help="runs with a slowdown")
    parser.add_argument("--slowdown", type=float, default=0.1)
    parser.add_argument("--factor", help="passed on to asv")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "clone")
        make_clone(folder, {"base": 0.0, "same": 0.0, "slower": args.slowdown})
        experiment(f"triad {args.slowdown:.0%} slower", folder, "slower", args.planted, args)
        experiment("no change, quiet", folder, "same", args.quiet, args)
        with bursty_neighbour() if args.busy else contextlib.nullcontext():
            experiment("no change, busy", folder, "same", args.busy, args)


if __name__ == "__main__":
    main()
