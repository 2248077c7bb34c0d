"""The time and memory of `asv publish` and `accelkern sync` on a made-up history of 500 cases.

    python -m scripts.publish_speed FOLDER COMMITS

FOLDER is filled on the first call and reused by later ones.
"""

import math
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from tests.tracking.dashboard.synthetic import Project, benchmark, git

BENCHMARKS, MEASURED, DECLARED = 25, 20, 80
CONFIGURATION = """{"version": 1, "project": "demo", "repo": ".", "branches": ["main"],
"plugins": [".accelkern.tracking"], "results_dir": ".asv/results", "html_dir": ".asv/html"}"""


def fill(folder: Path, commits: int) -> None:
    """As in a real history, most of each declared grid has not run."""
    project, random = Project(folder, commits), np.random.default_rng(0)
    sizes = [str(size) for size in range(DECLARED)]
    names = (f"family{n % 5}.Kernel{n}.track_bandwidth" for n in range(BENCHMARKS))
    project.declare(*(benchmark(name, size=sizes) for name in names))
    cases = [case for entry in project.benchmarks for case in project.cases(entry)[:MEASURED]]
    steps = np.ones((commits, len(cases)))
    stepped = random.integers(steps.size, size=commits // 3)
    steps.flat[stepped] = random.choice([0.8, 1.25], len(stepped))
    figures = 100 / steps.cumprod(axis=0) * random.normal(1, 0.04, steps.shape)
    ratios = steps * random.normal(1, 0.01, steps.shape)
    for n in range(commits):
        figure, ratio = (dict(zip(cases, x[n].tolist(), strict=True)) for x in (figures, ratios))
        project.measure(n, lambda case, figure=figure: figure.get(case, math.nan))
        if n:
            project.pair(n, lambda case, ratio=ratio: ratio.get(case, math.nan))
    (folder / "asv.conf.json").write_text(CONFIGURATION)
    git(folder, "init", "--bare", "remote.git")
    run(folder, "accelkern", "sync", "--remote", "remote.git")


def run(folder: Path, *command: str) -> None:
    """The memory is the peak of the largest process, git included."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", *command], cwd=folder)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed")
    seconds, used = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    print(
        f"{command[1]}: {seconds:.0f} s, {used:.0f} s of CPU, {usage.ru_maxrss * 1.024e-3:.0f} MB"
    )


if __name__ == "__main__":
    folder = Path(sys.argv[1]).absolute()
    if not folder.exists():
        fill(folder, int(sys.argv[2]))
    run(folder, "asv", "publish")
    print(f"site: {sum(f.stat().st_size for f in folder.glob('.asv/html/**/*')) / 1e6:.0f} MB")
    with tempfile.TemporaryDirectory() as empty:
        git(empty, "init")
        Path(empty, "asv.conf.json").write_text(CONFIGURATION)
        run(Path(empty), "accelkern", "sync", "--remote", str(folder / "remote.git"))
