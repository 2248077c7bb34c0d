"""One made-up history with something for every view to show."""

import json
import re

import numpy as np

from tests.tracking.dashboard.synthetic import Project, benchmark

MARKUP = '=1+1 <img src=x onerror="console.error(1)"> <b>bold</b> & %{x}'
SLOW_TRIAD = "stream.Triad.track_bandwidth('cpu', 'float32', 32Mi)"
BACKEND = {"backend": ["'cpu'"]}
STREAM = {**BACKEND, "dtype": ["'float32'", "'float64'"], "size": ["1Ki", "1Mi", "32Mi"]}
PLACES = ["'host'", "'pinned'", "'device'"]
ALIGNED = {"study": {"axis": "container", "baseline": "'aligned'", "highlight": 1.5}}
RAW = {"study": {"axis": "form", "baseline": "'raw'", "highlight": None}}
MATRIX = {"study": {"rows": "source", "columns": "destination"}}
# A pattern of cases, the commits, and what each multiplies their time by.
STEPS = [
    (r"Triad.*float32', 32Mi", [40], 1.3),
    (r"Triad.*float64', 32Mi", [40], 1.12),
    (r"Dot.*32Mi", range(20, 30), 1.012),
    (r"time_call", [10], 1.5),
    (r"time_call", [15], 1 / 1.5),
    (r"Copy2d.*'device', 'device'", [33], 0.45),
    (r"Views.*strided", [50], 1.2),
]


def showcase(folder):
    project = Project(
        folder,
        60,
        {40: MARKUP, 33: "Copy rows in wide words"},
        {50: ("Views", "Checks bounds now")},
    )
    project.declare(
        benchmark("roofline.Copy.track_bandwidth", declared={"control": True}, **BACKEND),
        benchmark("stream.Triad.track_bandwidth", **STREAM),
        benchmark("stream.Dot.track_bandwidth", **STREAM),
        benchmark("stream.Small.time_call", unit="seconds"),
        benchmark(
            "layouts.Vectors.track_bandwidth",
            declared=ALIGNED,
            **BACKEND,
            element=["'int8'", "'float16'", "'float32'"],
            width=["2", "4", "8", "16"],
            container=["'aligned'", "'packed'"],
        ),
        benchmark(
            "layouts.Views.track_bandwidth",
            declared=RAW,
            **BACKEND,
            form=["'raw'", "'strided'", "'<i>unit</i>'"],
        ),
        benchmark(
            "copy.Copy2d.track_bandwidth",
            declared=MATRIX,
            **BACKEND,
            source=PLACES,
            destination=PLACES,
        ),
    )
    random = np.random.default_rng(6)

    def ratio(name, n):
        return np.prod([by for cases, at, by in STEPS if n in at and re.search(cases, name)])

    def figure(name, n):
        time = np.prod([ratio(name, earlier) for earlier in range(n + 1)]) * random.normal(1, 0.01)
        if "time_call" in name:
            return 1.1e-6 * time
        if name in failed:
            return None
        slower = {"1Ki": 6, "1Mi": 0.7, "float64": 0.9, "16, 'packed'": 3, "8, 'packed'": 1.7}
        slower |= {"'host'": 4, "'pinned'": 2, "Dot": 1.2}
        upgrade = 1.2 if n >= 45 and "'pinned', 'pinned'" in name else 1
        return 50 / time / upgrade / np.prod([by for key, by in slower.items() if key in name])

    for n in range(60):
        failed = (
            {"stream.Dot.track_bandwidth('cpu', 'float64', 1Ki)": "wrong result"} if n > 56 else {}
        )
        versions = {"driver": "570.1" if n < 45 else "580.2"}
        project.measure(n, lambda name, n=n: figure(name, n), versions=versions, failed=failed)
        if n:
            project.pair(
                n,
                lambda name, n=n: ratio(name, n) * random.normal(1, 0.003),
                cause=[MARKUP] if n == 40 else [],
            )
    for base, head in (0, 19), (19, 29), (0, 59):
        between = range(base + 1, head + 1)
        project.pair(
            head, lambda name, at=between: np.prod([ratio(name, n) for n in at]), base=base
        )
    project.pair(55, lambda name: 1.04 if "time_call" in name else np.nan, verdict="too noisy")
    peers = [{"name": SLOW_TRIAD, "value": 40.0, "peers": {"NumPy": 16.0, "PyTorch": 32.0}}]
    peers.append({"name": "stream.Small.time_call", "value": 999.96e-9, "peers": {"NumPy": 5e-7}})
    document = {"format": 1, "commit": project.hashes[-1], "cases": peers}
    project.path("box", "last.peers").write_text(json.dumps(document))
    return project
