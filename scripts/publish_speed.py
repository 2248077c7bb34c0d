"""Times `asv publish` and the front page on a made-up history of 1,000 commits by 500 cases.

    python -m scripts.publish_speed FOLDER

FOLDER is filled on the first call and reused by later ones. Chromium must be on PATH.
"""

import functools
import http.server
import math
import shutil
import sys
import threading
import time
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

from accelkern.tracking.asv_plugin import project as asv_project
from accelkern.tracking.asv_plugin.publish import publish
from tests.tracking.dashboard.synthetic import Project, benchmark, configuration

COMMITS, BENCHMARKS, MEASURED, DECLARED, STEPS = 1000, 25, 20, 80, 300


def fill(folder: Path) -> None:
    """As in a real history, most of each declared grid has not run."""
    project, random = Project(folder, COMMITS), np.random.default_rng(0)
    sizes = [str(size) for size in range(DECLARED)]
    names = (f"family{n % 5}.Kernel{n}.track_bandwidth" for n in range(BENCHMARKS))
    project.declare(*(benchmark(name, size=sizes) for name in names))
    cases = [case for entry in project.benchmarks for case in project.cases(entry)[:MEASURED]]
    steps = np.ones((COMMITS, len(cases)))
    steps.flat[random.integers(steps.size, size=STEPS)] = random.choice([0.8, 1.25], STEPS)
    figures = 100 / steps.cumprod(axis=0) * random.normal(1, 0.04, steps.shape)
    ratios = steps * random.normal(1, 0.01, steps.shape)
    for n in range(COMMITS):
        figure, ratio = (dict(zip(cases, x[n].tolist(), strict=True)) for x in (figures, ratios))
        project.measure(n, lambda case, figure=figure: figure.get(case, math.nan))
        project.pair(n, lambda case, ratio=ratio: ratio.get(case, math.nan))


def load_time(site: Path) -> float:
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=site)
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        start = time.perf_counter()
        page.goto(f"http://127.0.0.1:{server.server_port}/")
        return time.perf_counter() - start


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    if not folder.exists():
        fill(folder)
    conf, start = configuration(folder), time.perf_counter()
    publish(asv_project.Project(conf))
    seconds, site = time.perf_counter() - start, Path(conf.html_dir)
    megabytes = sum(file.stat().st_size for file in site.rglob("*")) / 1e6
    print(f"publish {seconds:.1f} s, site {megabytes:.0f} MB, front page {load_time(site):.2f} s")
