"""Made-up repositories and results, in the formats that asv and the plugin write."""

import dataclasses
import json
import math
import subprocess
import time
from itertools import product
from pathlib import Path

from asv.config import Config

from accelkern.tracking.asv_plugin import project as asv_project
from accelkern.tracking.asv_plugin.publish import publish, settings_of
from accelkern.tracking.dashboard.doubts import doubts
from accelkern.tracking.model.case import case_name, cases_of
from accelkern.tracking.model.outcome import Outcome, Side
from accelkern.tracking.results.formats import store_pair

COLUMNS = ["result", "params", "version", "started_at", "duration"]
COLUMNS += ["stats_ci_99_a", "stats_ci_99_b", "stats_q_25", "stats_q_75"]
START = int(time.time()) - 4 * 24 * 3600  # so that no machine is stale


def git(folder, *arguments, **options):
    command = ["git", "-C", folder, "-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    done = subprocess.run([*command, *arguments], check=True, capture_output=True, **options)
    return done.stdout.decode().strip()


def benchmark(name, unit="GB/s", version="1", declared=None, **axes):
    return {
        "name": name,
        "unit": unit,
        "version": version,
        "param_names": list(axes),
        "params": list(axes.values()),
        "accelkern": declared or {},
    }


def configuration(folder):
    conf = Config()
    conf.project, conf.repo, conf.branches = "demo", str(folder), ["main"]
    conf.results_dir, conf.html_dir = str(folder / ".asv/results"), str(folder / ".asv/html")
    return conf


class Project:
    def __init__(self, folder, commits, subjects=None, accepted=None, start=START):
        self.folder, self.start = Path(folder), start
        self.results, self.html = self.folder / ".asv/results", self.folder / ".asv/html"
        self.results.mkdir(parents=True)
        git(self.folder, "init", "--initial-branch=main")
        stream = b""
        for n in range(commits):
            subject = (subjects or {}).get(n, f"Change number {n}").encode()
            committer = f"committer Test <test@example.invalid> {start + 3600 * n} +0000"
            stream += f"commit refs/heads/main\n{committer}\ndata {len(subject)}\n".encode()
            stream += subject + b"\n"
            if entry := (accepted or {}).get(n):
                text = "[[accept]]\ncases = '{}'\nreason = '{}'\n".format(*entry)
                stream += f"M 100644 inline accepted.toml\ndata {len(text)}\n{text}\n".encode()
        git(self.folder, "fast-import", input=stream)
        self.hashes = git(self.folder, "rev-list", "--reverse", "main").split()
        self.conf = configuration(self.folder)

    def declare(self, *benchmarks):
        self.benchmarks = benchmarks
        listing = {entry["name"]: entry for entry in benchmarks}
        (self.results / "benchmarks.json").write_text(json.dumps({**listing, "version": 2}))

    def path(self, machine, name):
        folder = self.results / machine
        folder.mkdir(exist_ok=True)
        (folder / "machine.json").write_text(json.dumps({"machine": machine, "version": 1}))
        return folder / name

    def cases(self, entry):
        return [case_name(entry["name"], values) for values in product(*entry["params"])]

    def measure(
        self,
        n,
        figure,
        machine="box",
        env="py3.11",
        versions=None,
        failed=None,
        at=None,
        clock=None,
    ):
        """Stores `figure(case name)` for every declared case at commit `n`."""
        rows = {}
        for entry in self.benchmarks:
            values = [figure(name) for name in self.cases(entry)]
            low, high = ([v and round(v * k, 9) for v in values] for k in (0.99, 1.01))
            row = [
                values,
                entry["params"],
                entry["version"],
                1000 * (at or self.start + 3600 * n),
                1.0,
            ]
            broken = None in values and not any(v is not None and v == v for v in values)
            rows[entry["name"]] = [None, *row[1:]] if broken else [*row, low, high, low, high]
        result = {
            "commit_hash": self.hashes[n],
            "env_name": env,
            "date": 1000 * (self.start + 3600 * n),
            "params": {"machine": machine},
            "python": env[2:],
            "requirements": {},
            "env_vars": {},
            "result_columns": COLUMNS,
            "results": rows,
            "durations": {},
            "version": 2,
        }
        path = self.path(machine, f"{self.hashes[n][:8]}-{env}.json")
        path.write_text(json.dumps(result))
        meta = {
            "format": 1,
            "versions": {"python": env[2:], **(versions or {})},
            "benchmarks": {
                entry["name"]: {key: entry.get(key) for key in ("unit", "param_names", "number")}
                for entry in self.benchmarks
            },
            "clocks": {name: clock for e in self.benchmarks for name in self.cases(e) if clock},
            "skipped": {},
            "failed": failed or {},
        }
        path.with_suffix(".meta").write_text(json.dumps(meta))
        return path

    def pair(self, n, ratio, machine="box", pool=None, base=None, suffix="", **fields):
        """Stores `ratio(case name)`, the time of commit `n` over that of base or its parent."""
        outcomes = []
        for case in (case for entry in self.benchmarks for case in cases_of(entry)):
            if not math.isnan(r := ratio(case.name)):
                verdict = "slower" if r > 1.05 else "faster" if r < 1 / 1.05 else "unchanged"
                sides = (1e-6, 1e-6 * r) if case.unit == "seconds" or suffix else (100.0, 100 / r)
                outcome = Outcome(
                    dataclasses.replace(case, name=case.name + suffix),
                    verdict,
                    *(Side([figure]) for figure in sides),
                    change=math.log(r),
                    margin=0.02,
                    pairs=1 if verdict == "unchanged" else 4,
                    environment="py3.11",
                )
                outcomes.append(dataclasses.replace(outcome, **fields))
        base = n - 1 if base is None else base
        folder = self.path(machine, "")
        store_pair(folder, self.hashes[base], self.hashes[n], base == n - 1, outcomes)
        if pool:
            self.path(machine, "pool.txt").write_text(pool)

    def doubts(self, machine="box"):
        """Each as (base, head, cases)."""
        project = asv_project.Project(self.conf)
        found = doubts(project.git, settings_of(project), machine)
        return [(self.hashes.index(d.base), self.hashes.index(d.head), d.cases) for d in found]

    def publish(self, **options):
        publish(asv_project.Project(self.conf), **options)
        return (self.html / "index.html").read_text("utf-8")

    def data(self, name):
        return json.loads((self.html / "data" / name).read_text())

    def changes(self):
        """Each as (case, first commit before, commit, evidence, state)."""
        number = self.hashes.index
        return [
            (c["case"], number(c["start"]), number(c["end"]), c["evidence"], c["state"])
            for c in self.data("changes.json")["changes"]
        ]
