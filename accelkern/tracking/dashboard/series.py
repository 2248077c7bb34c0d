"""The stored runs of one branch, arranged as series over its commits."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cache, cached_property
from itertools import pairwise

import numpy as np

from ..results.formats import ALL_FAILED, FLAG, VALUE, Pair, Peers, Run, Store
from .catalog import Catalog
from .commits import Commit


class Table:
    """Cells by case and commit. It holds only the cases and commits that have any."""

    def __init__(self, pieces: list[tuple[int, np.ndarray, np.ndarray]], fields: int) -> None:
        """Each piece is a commit's position, case numbers and their cells; later pieces win."""
        self.positions = np.unique([position for position, _, _ in pieces]).astype(int)
        cases = np.unique(np.concatenate([np.empty(0, int), *(piece[1] for piece in pieces)]))
        self._cells = np.full((len(cases), len(self.positions), fields), np.nan)
        for position, numbers, cells in pieces:
            self._cells[cases.searchsorted(numbers), self.positions.searchsorted(position)] = cells
        self.cases = {int(case): row for row, case in enumerate(cases)}

    def series(self, case: int) -> tuple[np.ndarray, np.ndarray]:
        """The positions at which a case was run, and its cells there."""
        if case not in self.cases:
            return self.positions[:0], np.empty((0, self._cells.shape[2]))
        cells = self._cells[self.cases[case]]
        present = ~np.isnan(cells[:, FLAG])
        return self.positions[present], cells[present]

    def measured(self, case: int) -> tuple[np.ndarray, np.ndarray]:
        """The same, without failures."""
        positions, cells = self.series(case)
        present = ~np.isnan(cells[:, VALUE])
        return positions[present], cells[present]


@dataclass(eq=False)
class Track:
    """The figures of one machine."""

    name: str
    machine: str
    figures: Table
    runs: dict[int, Run]  # by position, in order
    peers: Peers | None
    cases: list[int]  # those worth showing

    @cached_property
    def upgrades(self) -> dict[int, str]:
        """Where the driver, Python or a library changed under the series."""
        found = {}
        for (_, before), (position, after) in pairwise(self.runs.items()):
            old, new = before.meta.versions, after.meta.versions
            if changed := [key for key in new if old.get(key, new[key]) != new[key]]:
                found[position] = ", ".join(f"{key} {old[key]} → {new[key]}" for key in changed)
        return found


@dataclass(eq=False)
class Pool:
    """Machines that take turns on one history, and the paired ratios that they found."""

    name: str
    tracks: list[Track]
    ratios: Table


@dataclass(eq=False)
class History:
    branch: str
    commits: list[Commit]  # by position
    catalog: Catalog
    pools: list[Pool]

    @property
    def tracks(self) -> list[Track]:
        return [track for pool in self.pools for track in pool.tracks]


def arrange(store: Store, branch: str, commits: list[Commit], wanted: set[str] | None) -> History:
    position = {c.hash: c.position for c in commits if wanted is None or c.hash in wanted}
    runs = [run for run in store.runs if run.commit in position]
    runs.sort(key=lambda run: (position[run.commit], run.time))
    catalog = Catalog(store.benchmarks, runs)
    peers = [entry for entry in store.peers if entry.commit in position]
    latest_peers = {p.machine: p for p in sorted(peers, key=lambda p: position[p.commit])}
    pools = []
    for name in sorted({store.pools[run.machine] for run in runs}):
        members = [run for run in runs if store.pools[run.machine] == name]
        lines = successions(members)
        for line in lines:
            suffix = f" · {line[-1]}" if len(lines) > 1 else ""
            by_machine: dict[str, dict[int, Run]] = defaultdict(dict)
            for run in members:
                if run.environment in line:
                    by_machine[run.machine][position[run.commit]] = run
            tracks = [
                _track(machine + suffix, machine, own, latest_peers.get(machine), catalog)
                for machine, own in sorted(by_machine.items())
            ]
            pairs = [
                (position[pair.commit], pair)
                for pair in store.pairs
                if position.get(pair.commit) and store.pools[pair.machine] == name
                if pair.environment in line or len(lines) == 1
            ]
            pools.append(_pool(name + suffix, tracks, pairs, catalog))
    return History(branch, commits, catalog, pools)


def successions(runs: Iterable[Run]) -> list[list[str]]:
    """Groups environments that follow each other, as after a new Python; a matrix stays apart."""
    commits = defaultdict(set)
    for run in runs:
        commits[run.environment].add(run.commit)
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


def _track(
    name: str, machine: str, runs: dict[int, Run], peers: Peers | None, catalog: Catalog
) -> Track:
    pieces = [
        (
            position,
            np.concatenate([catalog.numbers(row) for row in run.rows]),
            np.concatenate([row.cells for row in run.rows]),
        )
        for position, run in runs.items()
        if run.rows
    ]
    figures = Table(pieces, fields=4)
    # asv fails the whole declared grid of a commit that does not build, cases never run included.
    tried = {
        case for case in figures.cases if (figures.series(case)[1][:, FLAG] < ALL_FAILED).any()
    }
    working = {catalog.cases[case].benchmark for case in tried}
    cases = [c for c in figures.cases if c in tried or catalog.cases[c].benchmark not in working]
    return Track(name, machine, figures, runs, peers, cases)


def _pool(name: str, tracks: list[Track], pairs: list[tuple[int, Pair]], catalog: Catalog) -> Pool:
    @cache
    def numbers(names: tuple[str, ...]) -> np.ndarray:
        return np.array([catalog.by_name.get(name, -1) for name in names], int)

    pieces = []
    for position, pair in pairs:
        cases = numbers(pair.names)
        usable = (cases >= 0) & (pair.cells[:, VALUE] > 0) & np.isfinite(pair.cells[:, VALUE])
        pieces.append((position, cases[usable], pair.cells[usable]))
    return Pool(name, tracks, Table(pieces, fields=6))
