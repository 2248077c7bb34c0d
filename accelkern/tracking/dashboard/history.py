"""The stored figures and ratios of one branch, arranged by series and commit."""

import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cache, cached_property
from itertools import pairwise

import numpy as np
from packaging.utils import canonicalize_name

from ..results.formats import BENCHMARK_FAILED, FAILED, RATIO, Cause, Pair, Peers, Run, Store
from ..statistics.levels import Ratios
from .catalog import WALL_SUFFIX, Catalog
from .commits import Commit

# Machines are stale once they have left a commit unmeasured, and run nothing, for this long.
STALE_SECONDS = 7 * 24 * 3600


class Machine:
    """The figures of one machine, in one line of environments."""

    def __init__(
        self, name: str, folder: str, runs: dict[int, Run], peers: Peers | None, catalog: Catalog
    ) -> None:
        self.name, self.folder, self.peers, self._catalog = name, folder, peers, catalog
        self.runs = runs  # by position, in order
        self.positions = np.array(list(runs), int)
        table = np.full((len(runs), len(catalog.series)), np.nan, order="F")
        numbers = np.empty(0, int)
        for row, run in zip(table, runs.values(), strict=True):
            before, numbers, figures = numbers, catalog.numbers(run), run.figures
            is_tried = figures != BENCHMARK_FAILED
            if not is_tried.all():  # the run before tells which cases were tried
                is_tried |= np.isin(numbers, before) | (len(before) == 0)
                figures = np.where(figures == BENCHMARK_FAILED, FAILED, figures)
            numbers = numbers[is_tried]
            row[numbers] = figures[is_tried]
        self.numbers: list[int] = np.flatnonzero(~np.isnan(table).all(axis=0)).tolist()
        self._figures = {number: table[:, number].copy() for number in self.numbers}

    def attempts(self, number: int) -> tuple[np.ndarray, np.ndarray]:
        """The positions at which a series was run, and its figures or FAILED."""
        figures = self._figures.get(number, np.full(len(self.runs), np.nan))
        return self.positions[~np.isnan(figures)], figures[~np.isnan(figures)]

    def figures(self, number: int) -> tuple[np.ndarray, np.ndarray]:
        """The same, without failures."""
        positions, figures = self.attempts(number)
        return positions[figures != FAILED], figures[figures != FAILED]

    def methods(self, number: int) -> dict[int, str]:
        """How a series' figures were taken, from each position at which that changed."""
        series, (examples, kinds) = self._catalog.series[number], self._kinds
        case, benchmark, texts = series.case, series.benchmark, []
        for run in examples:
            clock = run.meta.clocks.get(case.name, "events" if case.is_timed_by_gpu else "host")
            if clock == "events" and not all(row.has_duration for row in run.rows):
                clock = "events in a paired run"  # these differ by up to 17% from `asv run`'s
            stored = run.meta.benchmarks.get(benchmark.name, {})
            calls = stored.get("number", benchmark.description.get("number"))
            texts.append(f"clock: {clock}" + (f", number: {calls}" if calls else ""))
        positions = self.figures(number)[0]
        names, codes = np.unique(texts, return_inverse=True)
        codes = codes[kinds[self.positions.searchsorted(positions)]]
        firsts = np.flatnonzero(np.diff(codes, prepend=-1))
        return {int(positions[first]): str(names[codes[first]]) for first in firsts}

    @cached_property
    def _kinds(self) -> tuple[list[Run], np.ndarray]:
        """One run of each kind whose sidecars say the same, and the kind of every run."""
        examples: dict[tuple[int, int, bool], tuple[int, Run]] = {}
        kinds = []
        for run in self.runs.values():
            has_durations = all(row.has_duration for row in run.rows)
            key = id(run.meta.clocks), id(run.meta.benchmarks or None), has_durations
            kinds.append(examples.setdefault(key, (len(examples), run))[0])
        return [run for _, run in examples.values()], np.array(kinds, int)

    @cached_property
    def upgrades(self) -> dict[int, str]:
        """Where the driver, Python or a package changed under the series."""
        found = {}
        for (_, before), (position, after) in pairwise(self.runs.items()):
            if before.meta.versions != after.meta.versions:
                old, new = (_by_package(run.meta.versions) for run in (before, after))
                if changed := [key for key in new if old.get(key, new[key]) != new[key]]:
                    found[position] = ", ".join(f"{key} {old[key]} → {new[key]}" for key in changed)
        return found


def _by_package(versions: dict[str, str]) -> dict[str, str]:
    """Release 0.1 named packages as they are imported."""
    return {canonicalize_name(name).partition("-cuda1")[0]: v for name, v in versions.items()}


class Pool:
    """Machines that take turns on one history, and the ratios that they found."""

    def __init__(
        self,
        name: str,
        machines: list[Machine],
        pairs: dict[tuple[int, int], list[Pair]],
        catalog: Catalog,
    ) -> None:
        """`pairs` are by the positions of base and head, the oldest measurement first."""
        self.name, self.machines, self._pairs = name, machines, pairs
        self._names = cache(
            lambda names: np.array([catalog.by_name.get(n, -1) for n in names], int)
        )
        spans = sorted(pairs, key=lambda span: (abs(span[1] - span[0]), span))
        self._spans = np.array(spans, int).reshape(-1, 2)
        every = {pair.names for own in pairs.values() for pair in own}
        known = np.unique(np.concatenate([[-1], *map(self._names, every)]))
        table = np.full((len(known), len(spans)), np.array((np.nan, 0, 0, 0, 0, 0), RATIO))
        for column, span in enumerate(spans):
            for pair in pairs[span]:
                has_ratio = ~np.isnan(pair.ratios["size"])
                rows = known.searchsorted(self._names(pair.names)[has_ratio])
                table[rows, column] = pair.ratios[has_ratio]
        self._ratios = {
            number: row
            for number, row in zip(known.tolist(), table, strict=True)
            if number >= 0 and not np.isnan(row["size"]).all()
        }
        self.numbers = sorted({*self._ratios, *(n for each in machines for n in each.numbers)})
        self.positions = np.unique(
            np.concatenate([self._spans.flat, *(m.positions for m in machines)])
        )
        self.measured_at = max(
            [run.time for machine in machines for run in machine.runs.values()]
            + [pair.time for own in pairs.values() for pair in own]
        )

    def ratios(self, number: int) -> Ratios:
        row = self._ratios.get(number, np.empty(0, RATIO))
        chosen = np.flatnonzero(~np.isnan(row["size"]))
        spans, row = self._spans[chosen], row[chosen]
        sizes = row["size"].astype(float) * np.sign(spans[:, 1] - spans[:, 0])
        rest = (row[key] for key in ("pairs", "is_decided", "is_confirmed"))
        return Ratios(spans.min(axis=1), spans.max(axis=1), sizes, row["margin"], *rest)

    def paired_figures(self, number: int) -> tuple[np.ndarray, np.ndarray]:
        """The heads of a series' ratios, in order, and their figures."""
        row = self._ratios.get(number, np.empty(0, RATIO))
        heads, chosen = np.unique(self._spans[: len(row), 1][row["figure"] > 0], return_index=True)
        return heads, row["figure"][row["figure"] > 0][chosen].astype(float)

    def was_compared(self, number: int, base: int, head: int) -> bool:
        """Whether or not it gave a ratio. A comparison that could try no case stands for all."""
        pairs = self._pairs.get((base, head), [])
        return any(not pair.names or number in self._names(pair.names) for pair in pairs)

    def cause(self, name: str, base: int, head: int) -> Cause | None:
        """From the shortest comparison that found a case changed between two commits."""
        around = (self._spans[:, 0] <= base) & (head <= self._spans[:, 1])
        pairs = (p for span in self._spans[around].tolist() for p in self._pairs[tuple(span)][::-1])
        return next((pair.causes[name] for pair in pairs if name in pair.causes), None)


@dataclass(eq=False)
class History:
    branch: str
    commits: list[Commit]  # by position
    catalog: Catalog
    pools: list[Pool]  # the most recently measured commit first

    @property
    def machines(self) -> list[Machine]:
        return [machine for pool in self.pools for machine in pool.machines]

    def is_stale(self, pool: Pool) -> bool:
        missed = self.commits[pool.positions[-1] + 1 :]
        return bool(missed) and time.time() - max(missed[0].time, pool.measured_at) > STALE_SECONDS


def arrange(store: Store, branch: str, commits: list[Commit], wanted: set[str] | None) -> History:
    position = {commit.hash: commit.position for commit in commits}
    shown = position.keys() if wanted is None else position.keys() & wanted
    runs = [run for run in store.runs if run.commit in shown]
    runs.sort(key=lambda run: (position[run.commit], run.time))
    pairs = [p for p in store.pairs if p.head in shown and p.base in position and p.base != p.head]
    pairs.sort(key=lambda pair: pair.time)
    peers = sorted((p for p in store.peers if p.commit in shown), key=lambda p: position[p.commit])
    latest_peers = {each.machine: each for each in peers}
    catalog = Catalog(store.benchmarks, runs)
    for name in sorted(
        {name for pair in pairs for name in pair.causes if name.endswith(WALL_SUFFIX)}
    ):
        catalog.add_wall_time(name)

    pools = []
    for pool in sorted(set(store.pools.values())):
        own_runs = [run for run in runs if store.pools[run.machine] == pool]
        own_pairs = [pair for pair in pairs if store.pools[pair.machine] == pool]
        measured = [(run.environment, run.commit) for run in own_runs]
        lines = successions(measured or ((p.environment, p.head) for p in own_pairs if p.names))
        for line in lines:
            suffix = f" · {line[-1]}" if len(lines) > 1 else ""
            by_machine: dict[str, dict[int, Run]] = defaultdict(dict)
            by_span = defaultdict(list)
            for run in own_runs:
                if run.environment in line:
                    by_machine[run.machine][position[run.commit]] = run
            for pair in own_pairs:
                if pair.environment in line or len(lines) == 1 or not pair.names:
                    by_span[position[str(pair.base)], position[pair.head]].append(pair)
                    by_machine.setdefault(pair.machine, {})
            machines = [
                Machine(name + suffix, name, own, latest_peers.get(name), catalog)
                for name, own in sorted(by_machine.items())
            ]
            machines.sort(key=lambda machine: -max(machine.runs, default=-1))
            pools.append(Pool(pool + suffix, machines, dict(by_span), catalog))
    pools.sort(key=lambda pool: -pool.positions[-1])
    return History(branch, commits, catalog, pools)


def successions(measured: Iterable[tuple[str, str]]) -> list[list[str]]:
    """Groups environments that follow each other, as after a new Python; a matrix stays apart."""
    commits = defaultdict(set)
    for environment, commit in measured:
        commits[environment].add(commit)
    lines: list[list[str]] = []
    for environment, own in commits.items():
        free = []
        for line in lines:
            taken = set().union(*(commits[earlier] for earlier in line))
            shared = own & taken
            # A successor's first paired run also measures the last commit before it.
            if len(shared) <= 1 and shared not in (own, taken):
                free.append((SequenceMatcher(None, line[-1], environment).ratio(), line))
        if free:
            max(free)[1].append(environment)
        else:
            lines.append([environment])
    return lines
