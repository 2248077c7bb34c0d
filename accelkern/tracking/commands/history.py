"""`accelkern history`: measures commits against their parents, and stores each as it is done."""

import json
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..asv_plugin.continuous import comparer
from ..asv_plugin.project import PLAIN_ERRORS, Project, selection
from ..asv_plugin.run import Runner
from ..experiment import locks
from ..model.errors import UserError
from ..reports import verdict as report
from ..reports.terminal import say
from ..results.files import write_atomically
from ..results.formats import PAIR, PEERS, POOL_FILE, pair_document, read_pool
from . import bench, suite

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
class HistoryJob:
    project: Project
    pool: str | None
    sync: Callable[[], None]

    def __post_init__(self) -> None:
        self.project.load_plugins()
        self.git, self.branch = self.project.git, self.project.branches[0]
        self.folder = self.project.results / self.project.machine["machine"]

    def measure(self, revisions: str | None, shard: str) -> int:
        """Exits 0 even where cases are slower or fail: that is history, for the site to show."""
        if self.git.is_shallow():
            raise UserError("This clone is shallow: run `git fetch --unshallow`.")
        commits = share(self.git.commits_in(revisions or self.branch)[::-1], shard)
        self._join()
        pool = read_pool(self.folder)
        paired = self.project.results.glob(f"*/*{PAIR}")
        done = {file.stem for file in paired if read_pool(file.parent) == pool}
        if revisions is None:
            commits = new_commits(commits, done)
        commits = [commit for commit in commits if commit[:8] not in done]
        say(f"{len(commits)} commits to measure for {pool}")
        missed = []
        for commit in commits:
            try:
                with locks.exclusive_use(say):
                    self._measure(commit)
            except PLAIN_ERRORS as error:
                say(str(error))
                missed.append(commit[:8])
            self._try_sync()
        self.sync()
        if missed:
            raise UserError(f"Could not measure {', '.join(missed)}; the next run tries again.")
        return 0

    def measure_full(self) -> int:
        """The whole grid at the branch's tip, and then its peers among the packages here."""
        commit = self.git.commit(self.branch)
        self._join()
        with locks.exclusive_use(say):
            Runner(self.project, True, True).measure([commit], selection(None, full=True))
            self._try_sync()
            target = suite.target_of(self.project, commit)
            figures = bench.measure(target, suite.matching_cases(target, "", False), peers=True)
        document = bench.as_document(target, figures)
        self._store(commit, PEERS, {**document, "commit": commit, "time": time.time()})
        self.sync()
        return 0

    def _join(self) -> None:
        self.sync()
        if self.pool and not (self.folder / POOL_FILE).exists():
            write_atomically(self.folder / POOL_FILE, f"{self.pool}\n")

    def _measure(self, commit: str) -> None:
        chosen, outcomes = selection(None), []
        if parent := self.git.text_of("rev-parse", "--verify", "--quiet", f"{commit}^"):
            command = ["asv", "continuous", "{base}", "{head}", "-b"]
            verdict = comparer(self.project, chosen, self.project.settings()).verdict(
                parent, commit, command
            )
            report.show(verdict, only_changed=True)
            outcomes = verdict.outcomes
        # What a paired run leaves out: the roofline, and the failures of a broken build.
        Runner(self.project, True, True).measure([commit], chosen)
        self._store(commit, PAIR, pair_document(parent or None, commit, outcomes))

    def _store(self, commit: str, suffix: str, document: dict[str, Any]) -> None:
        write_atomically(self.folder / f"{commit[:8]}{suffix}", json.dumps(document))

    def _try_sync(self) -> None:
        """A remote that is away for a moment must not cost the remaining commits."""
        try:
            self.sync()
        except UserError as error:
            say(str(error))
