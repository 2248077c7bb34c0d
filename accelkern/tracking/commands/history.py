"""`accelkern history`: measures commits against their parents, and stores each as it is done."""

import json
import re
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ..asv_plugin.continuous import comparer
from ..asv_plugin.project import Project, selection
from ..asv_plugin.publish import settings_of
from ..asv_plugin.run import Runner
from ..builds.builder import Builder
from ..comparisons import neighbours
from ..comparisons.change import nearest_that_builds
from ..dashboard.doubts import doubts
from ..experiment import locks
from ..model.case import Case
from ..model.errors import UserError
from ..reports import figures as report
from ..reports.terminal import say
from ..results.files import write_atomically
from ..results.formats import PEERS, POOL_FILE, read_pool, read_store, store_pair
from . import bench, suite

# Comparisons that one run spends on what the history is unsure of.
MOST_DOUBTS = 8
# Stands for what a first commit, which has no parent, has been compared in.
_EVERY_CASE, _EVERY_ENVIRONMENT = "*", ""
# A failure may pass, so a case is compared this often before its failure is final.
_TRIES = 2
# How far behind the newest measured commit one that was missed is still made up for.
LOOK_BACK = 20


def recent(commits: list[str], measured: set[str]) -> list[str]:
    """Of a branch's commits, oldest first, those that came after its history began."""
    found = [index for index, commit in enumerate(commits) if commit in measured]
    return commits[max(found[0], found[-1] - LOOK_BACK) :] if found else commits[-1:]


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
    patterns: Sequence[str] = ()
    branch: str | None = None

    def __post_init__(self) -> None:
        self.project.load_plugins()
        self.git, self.chosen = self.project.git, selection(self.patterns)
        self.tip = self.git.commit(self.branch or self.project.branches[0])
        self.folder = self.project.results / self.project.machine["machine"]

    def measure(self, revisions: str | None, shard: str) -> int:
        """Exits 0 even where cases are slower or fail: that is history, for the site to show."""
        if self.git.is_shallow():
            raise UserError("This clone is shallow: run `git fetch --unshallow`.")
        commits = share(self.git.commits_in(revisions or self.tip)[::-1], shard)
        self._join()
        pool = read_pool(self.folder)
        compared = self._compared_with_parents(pool)
        if revisions is None:
            commits = recent(commits, {commit for commit, _ in compared})
        with locks.exclusive_use(say):
            runner, builders = Runner(self.project), self.project.builders()
            cases = runner.cases(builders[0], commits[::-1], self.chosen) if commits else []
            for builder in builders:
                name = builder.environment.name
                done = {c: compared[c, name] | compared[c, _EVERY_ENVIRONMENT] for c in commits}
                left = {commit: _left_to_compare(cases, done[commit]) for commit in commits}
                say(f"{sum(map(bool, left.values()))} commits to measure for {pool} in {name}")
                for chain, due in neighbours.chains(self.git, left):
                    self._measure(runner, builder, chain, due)
            if shard == "0/1":  # else other shards are still at work
                self._settle_doubts(cases)
        self.sync()
        return 0

    def measure_full(self) -> int:
        """The whole grid at the branch's tip, and then its peers among the packages here."""
        self._join()
        with locks.exclusive_use(say):
            runner = Runner(self.project, skip_successful=True, skip_failed=True)
            runner.measure([self.tip], selection(self.patterns, full=True))
            self._try_sync()
            cases = runner.cases(self.project.builders()[0], [self.tip], self.chosen)
            # Only the harness knows peers, and other suites may not even build with this Python.
            if cases := [case for case in cases if case.harness]:
                target = suite.target_of(self.project, self.tip)
                document = bench.as_document(target, bench.measure(target, cases, peers=True))
                document |= {"commit": self.tip, "time": time.time()}
                write_atomically(self.folder / f"{self.tip[:8]}{PEERS}", json.dumps(document))
        self.sync()
        return 0

    def _compared_with_parents(self, pool: str) -> dict[tuple[str, str], set[str]]:
        """By commit and environment, the cases that any machine of the pool has compared."""
        store, parents = read_store(self.project.results), self.git.first_parents()
        compared: dict[tuple[str, str], set[str]] = defaultdict(set)
        failures: Counter[tuple[str, str, str]] = Counter()
        for pair in store.pairs:
            if store.pools[pair.machine] == pool and pair.base == parents.get(pair.head):
                key = pair.head, pair.environment
                names = pair.names if pair.base else [_EVERY_CASE]
                compared[key].update(name for name in names if name not in pair.failures)
                failures.update({(*key, name): count for name, count in pair.failures.items()})
        for (commit, environment, name), count in failures.items():
            if count >= _TRIES:
                compared[commit, environment].add(name)
        return compared

    def _measure(
        self, runner: Runner, builder: Builder, chain: list[str], cases: list[Case]
    ) -> None:
        """A commit that does not build gets no ratios, and so is tried again by later runs."""
        parent = self.git.parent(chain[-1])
        base = parent and nearest_that_builds([builder], parent)
        for step in runner.take_turns(builder, chain, base, cases):
            if self.git.parent(step.commit) is None and not step.target.unbuilt:
                store_pair(self.folder, None, step.commit, True, [])
            self._try_sync()

    def _settle_doubts(self, cases: list[Case]) -> None:
        project = self.project
        asked: set[tuple[str, str]] = set()
        settings = settings_of(project)._replace(branches=[self.branch or project.branches[0]])
        judge = comparer(project, self.chosen, project.settings())
        by_name = {case.name: case for case in cases}
        while len(asked) < MOST_DOUBTS:
            found = doubts(self.git, settings, self.folder.name)
            open_ones = (d for d in found if d[:2] not in asked and by_name.keys() & set(d.cases))
            if (doubt := next(open_ones, None)) is None:
                return
            asked.add(doubt[:2])
            say(f"Comparing {doubt.base[:8]} with {doubt.head[:8]}: {doubt.reason}")
            due = [by_name[name] for name in doubt.cases if name in by_name]
            for builder in judge.builders:
                outcomes = judge.outcomes(builder, doubt.base, doubt.head, due)
                for line in filter(None, map(report.change, outcomes)):
                    say(line)
                if not any(builder.target(commit).unbuilt for commit in doubt[:2]):
                    is_parent = doubt.base == self.git.parent(doubt.head)
                    store_pair(self.folder, doubt.base, doubt.head, is_parent, outcomes)
            self._try_sync()

    def _join(self) -> None:
        self.sync()
        if self.pool and not (self.folder / POOL_FILE).exists():
            write_atomically(self.folder / POOL_FILE, f"{self.pool}\n")

    def _try_sync(self) -> None:
        """A remote that is away for a moment must not cost the remaining commits."""
        try:
            self.sync()
        except UserError as error:
            say(str(error))


def _left_to_compare(cases: list[Case], compared: set[str]) -> list[Case]:
    """With the controls, if any other case is left."""
    left = [case for case in cases if case.is_control or case.name not in compared]
    return [] if _EVERY_CASE in compared or all(case.is_control for case in left) else left
