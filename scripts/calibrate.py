"""Measures how often `asv continuous` is wrong on this machine.

It clones the repository's HEAD into a scratch folder, and runs the real command, with the shipped
thresholds, on identical commits and on a commit that slows triad down.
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

# Four cases in memory, six in cache and two small calls.
CASES = (
    r"^stream\.(Triad|Add|Copy|Dot)\.track_bandwidth.*'float64', 32Mi",
    r"^stream\.(Triad|Scale|Nstream)\.track_bandwidth.*'float32', (16Ki|1Mi)",
    r"^stream\.Call\.time_call.*'(triad|add)', 'float64'",
)
SLOWDOWNS = {"cpu": 0.10, "cuda": 0.04}

# Both commits get this wrapper, and differ in EXTRA alone.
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
    # Some of the work is done twice. A launch costs as much as moving about 5 MB, so only large
    # arrays can be slowed by as little as is asked.
    again = int(b.size * (EXTRA - 5e6 / (3 * b.nbytes))) // 1024 * 1024
    if again > 0:
        middle = slice(b.size // 2, b.size // 2 + again)  # which neither end leaves in the cache
        _triad(b[middle], c[middle], s, out[middle])
    return _triad(b, c, s, out)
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


def make_clone(folder: Path, slowdown: float) -> None:
    """Tags three commits: base, same and slower."""
    git(ROOT, "clone", ".", str(folder))
    git(folder, "checkout", "-B", "main")
    source = folder / "accelkern" / "__init__.py"
    base = source.read_text() + PLANT
    texts = {
        "base": base,
        "same": base,
        "slower": base.replace("EXTRA = 0.0", f"EXTRA = {slowdown}"),
    }
    for tag, text in texts.items():
        source.write_text(text)
        git(folder, "commit", "--all", "--allow-empty", "--message", tag)
        git(folder, "tag", tag)


def continuous(folder: Path, head: str, backend: str) -> dict[str, Any]:
    patterns = [part for pattern in CASES for part in ("--bench", pattern)]
    command = [sys.executable, "-m", "asv", "continuous", "base", head, *patterns]
    variables = {**os.environ, "ACCELKERN_BACKEND": backend}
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
    blamed = [case for case in report["cases"] if case["verdict"] == "slower"]
    return report["exit_code"] == 1 and all(map(is_planted, blamed))


def experiment(title: str, folder: Path, head: str, backend: str, runs: int) -> None:
    reports, started = [], time.monotonic()
    for number in range(1, runs + 1):
        report = continuous(folder, head, backend)
        reports.append(report)
        unusual = [
            f"{case['name']} {case['verdict']} {case['ratio'] or 0:.3f}"
            for case in report["cases"]
            if case["verdict"] != "unchanged" and not (head == "slower" and is_planted(case))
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
        ratio = statistics.median(case["ratio"] for case in found)
        print(
            f"  {name}: median ratio {ratio:.3f}, called slower in {caught} of {runs}", flush=True
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", choices=SLOWDOWNS, default="cpu")
    parser.add_argument("--quiet", type=int, default=50, help="runs of identical code")
    parser.add_argument("--busy", type=int, default=50, help="the same beside a bursty process")
    parser.add_argument("--planted", type=int, default=20, help="runs with a slowdown")
    parser.add_argument("--slowdown", type=float, help="default: 0.10 for cpu, 0.04 for cuda")
    args = parser.parse_args()
    slowdown = args.slowdown or SLOWDOWNS[args.backend]

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "clone")
        make_clone(folder, slowdown)
        experiment(f"triad {slowdown:.0%} slower", folder, "slower", args.backend, args.planted)
        experiment("identical, quiet", folder, "same", args.backend, args.quiet)
        with bursty_neighbour():
            experiment("identical, busy", folder, "same", args.backend, args.busy)


if __name__ == "__main__":
    main()
