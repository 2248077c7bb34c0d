"""Measures how often the dashboard is wrong after `asv run` on a busy machine.

It makes two histories of ten commits in a scratch clone: one in which no commit changes the speed,
and one in which the sixth slows triad down. Each run starts with no results.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from accelkern.tracking.builds.git import Git

from .calibrate import SUITES, bursty_neighbour, make_clone

COMMITS, CULPRIT = 10, 5


def open_regressions(folder: Path, suite: str) -> list[dict[str, Any]]:
    """What the front page shows after a run."""
    shutil.rmtree(folder / ".asv/results", ignore_errors=True)
    patterns = [part for pattern in SUITES[suite] for part in ("--bench", pattern)]
    for command in ["run", f"HEAD~{COMMITS}..HEAD", *patterns], ["publish"]:
        subprocess.run(
            [sys.executable, "-m", "asv", *command],
            cwd=folder,
            env={**os.environ, "ACCELKERN_BACKEND": "cpu"},
            stdout=subprocess.DEVNULL,
            check=True,
        )
    changes = json.loads((folder / ".asv/html/data/changes.json").read_text())["changes"]
    return [each for each in changes if each["ratio"] > 1 and each["state"] == "open"]


def experiment(slowdown: float, runs: int, suite: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "clone")
        make_clone(folder, {f"c{n}": slowdown if n >= CULPRIT else 0.0 for n in range(COMMITS)})
        expected = {Git(folder).commit(f"c{CULPRIT}")} if slowdown else set()
        right, started = 0, time.monotonic()
        for _ in range(runs):
            found = open_regressions(folder, suite)
            blamed = {each["end"] for each in found}
            right += blamed == expected and all("triad" in each["case"].lower() for each in found)
            listed = (f"{each['end'][:8]} {each['case']} {each['ratio']:.3f}" for each in found)
            print(*listed, sep="; ", file=sys.stderr, flush=True)
    seconds = (time.monotonic() - started) / runs
    print(
        f"a step of {slowdown:.0%}: {right} of {runs} runs right, {seconds:.0f} s a run", flush=True
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suite", choices=SUITES, default="harness")
    parser.add_argument("--runs", type=int, default=10, help="of each history")
    args = parser.parse_args()
    with bursty_neighbour():
        for slowdown in 0.1, 0.0:
            experiment(slowdown, args.runs, args.suite)


if __name__ == "__main__":
    main()
