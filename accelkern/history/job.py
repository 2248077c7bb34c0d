"""`accelkern history`: measures commits against their parents, and stores each as it is done."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from asv.util import UserError

from ..dashboard.commits import first_parents
from ..dashboard.stored import PAIR, PEERS, POOL_FILE, pair_document, read_pool
from ..tracking import machine
from ..tracking.git import Git
from ..tracking.store import report_folder, write_atomically

# How far behind the newest measured commit one that was missed is still made up for.
LOOK_BACK = 20


def new_commits(commits: list[str], done: set[str]) -> list[str]:
    """Of a branch's commits, oldest first, those that came after its history began."""
    measured = [index for index, commit in enumerate(commits) if commit[:8] in done]
    if not measured:
        return commits[-1:]
    start = max(measured[0], measured[-1] - LOOK_BACK)
    return [commit for commit in commits[start:] if commit[:8] not in done]


def share(commits: list[str], shard: str) -> list[str]:
    """Shard I/N is one run of neighbours, so that each build serves as head and then as base."""
    parsed = re.fullmatch(r"(\d+)/(\d+)", shard)
    if not parsed or not int(parsed[1]) < int(parsed[2]):
        raise UserError(f"--shard is {shard!r}, but must be I/N with I from 0 to N-1, such as 0/4.")
    index, count = int(parsed[1]), int(parsed[2])
    return commits[index * len(commits) // count : (index + 1) * len(commits) // count]


@dataclass
class Job:
    root: Path  # the folder of asv.conf.json
    conf: Any
    pool: str | None
    sync: Callable[[], None]

    def __post_init__(self) -> None:
        self.git = Git(self.root / self.conf.repo)
        self.results = self.root / self.conf.results_dir
        self.folder = self.results / machine.describe()["machine"]
        self.branch = self.conf.branches[0] or "HEAD"

    def measure(self, revisions: str | None, shard: str) -> int:
        """Exits 0 even where cases are slower or fail: that is history, for the site to show."""
        commits = share(self._first_parents(revisions or self.branch), shard)
        self._join()
        pool = read_pool(self.folder)
        paired = self.results.glob(f"*/*{PAIR}")
        done = {file.stem for file in paired if read_pool(file.parent) == pool}
        if revisions is None:
            commits = new_commits(commits, done)
        commits = [commit for commit in commits if commit[:8] not in done]
        print(f"{len(commits)} commits to measure for {pool}", flush=True)
        missed = []
        for commit in commits:
            if not self._measure(commit):
                missed.append(commit[:8])
            self._try_sync()
        self.sync()
        if missed:
            raise UserError(f"Could not measure {', '.join(missed)}; the next run tries again.")
        return 0

    def measure_full(self) -> int:
        """The whole grid at the branch's tip, then the peers of the installed code."""
        commit = self.git.commit(self.branch)
        if commit != self.git.commit("HEAD"):
            raise UserError(
                f"The peers are timed beside the installed code: check out {self.branch}."
            )
        self._join()
        self._run("asv", "run", "--skip-existing", f"{commit}^!", ACCELKERN_SUITE="full")
        if not self._has_figures(commit):
            raise UserError(f"Could not measure {commit[:8]}.")
        self._try_sync()
        with tempfile.TemporaryDirectory() as scratch:
            report = Path(scratch, "peers.json")
            self._run("accelkern", "bench", "--peers", "--json", str(report))
            if not report.exists():
                raise UserError("The full grid is stored, but the peers could not be measured.")
            measured = json.loads(report.read_bytes())
            self._store(commit, PEERS, {**measured, "commit": commit, "time": time.time()})
        self.sync()
        return 0

    def _first_parents(self, revisions: str) -> list[str]:
        if self.git.text_of("rev-parse", "--is-shallow-repository") == "true":
            raise self.git.not_found("the parents of its commits")
        return [commit.hash for commit in first_parents(self.git, revisions)]

    def _join(self) -> None:
        self.sync()
        if self.pool and not (self.folder / POOL_FILE).exists():
            write_atomically(self.folder / POOL_FILE, f"{self.pool}\n")

    def _measure(self, commit: str) -> bool:
        verdict: dict[str, Any] = {"base": None, "head": commit, "cases": []}
        if parent := self.git.text_of("rev-parse", "--verify", "--quiet", f"{commit}^"):
            report = report_folder(self.results) / "verdict.json"
            report.unlink(missing_ok=True)
            self._run("asv", "continuous", "--only-changed", parent, commit)
            if not report.exists():
                return False
            verdict = json.loads(report.read_bytes())
        # What a paired run leaves out: the roofline, and the failures of a broken build.
        self._run("asv", "run", "--skip-existing", f"{commit}^!")
        if not self._has_figures(commit):
            return False
        self._store(commit, PAIR, pair_document(verdict))
        return True

    def _has_figures(self, commit: str) -> bool:
        return any(self.folder.glob(f"{commit[:8]}-*.json"))

    def _store(self, commit: str, suffix: str, document: dict[str, Any]) -> None:
        write_atomically(self.folder / f"{commit[:8]}{suffix}", json.dumps(document))

    def _try_sync(self) -> None:
        """A remote that is away for a moment must not cost the remaining commits."""
        try:
            self.sync()
        except UserError as error:
            print(error, file=sys.stderr, flush=True)

    def _run(self, *command: str, **variables: str) -> None:
        environment = {**os.environ, **variables}
        subprocess.run([sys.executable, "-m", *command], cwd=self.root, env=environment)
