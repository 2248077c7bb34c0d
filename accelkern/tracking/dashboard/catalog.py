"""Which series a stored figure belongs to, through renames, new axes and new versions."""

from dataclasses import dataclass, field
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from ..model.case import case_name
from ..model.units import higher_is_better
from ..results.formats import Grid, Meta, Row, Run


@dataclass(eq=False)
class Benchmark:
    name: str
    description: dict[str, Any]  # as in benchmarks.json
    current: set[tuple[str, ...]] = field(default_factory=set)  # the cases that it still has

    @property
    def retired(self) -> bool:
        return not self.current

    @property
    def family(self) -> str:
        return self.name.partition(".")[0]

    @property
    def axes(self) -> list[str]:
        return self.description["param_names"]

    @property
    def unit(self) -> str:
        return self.description.get("unit", "")

    @property
    def higher_is_better(self) -> bool:
        return higher_is_better(self.description)

    def declared(self, key: str) -> Any:
        """What a class of the harness says of itself: `control`, `study` or `formerly`."""
        return (self.description.get("accelkern") or {}).get(key)


class Case(NamedTuple):
    benchmark: Benchmark
    values: tuple[str, ...]

    @property
    def name(self) -> str:
        return case_name(self.benchmark.name, self.values)

    @property
    def retired(self) -> bool:
        return self.values not in self.benchmark.current

    @property
    def parameters(self) -> dict[str, str]:
        return dict(zip(self.benchmark.axes, map(unquoted, self.values), strict=True))


def unquoted(value: str) -> str:
    return value[1:-1] if len(value) > 2 and value[0] == value[-1] and value[0] in "'\"" else value


class Catalog:
    """Numbers every case that has ever been declared in the given runs, oldest run first."""

    def __init__(self, described: dict[str, dict[str, Any]], runs: list[Run]) -> None:
        self.benchmarks = {name: Benchmark(name, entry) for name, entry in described.items()}
        self.cases: list[Case] = []
        self.by_name: dict[str, int] = {}
        self._numbers: dict[Case, int] = {}
        self._grids: dict[tuple[str, str | None, Grid], np.ndarray] = {}
        self._series: dict[tuple[str, str | None, int], tuple[Benchmark, dict[str, str]]] = {}
        self._renamed = {
            former["name"]: (benchmark, former.get("params") or {})
            for benchmark in self.benchmarks.values()
            if (former := benchmark.declared("formerly"))
        }
        for benchmark in list(self.benchmarks.values()):
            self._keep(self._number(benchmark.name, benchmark.description["params"], benchmark, {}))
        # Newest first: a renamed benchmark continues only the last version of its former self.
        for run in reversed(runs):
            for row in run.rows:
                if (row.name, row.version, row.grid) not in self._grids:
                    key = row.name, row.version, len(row.grid)
                    if key not in self._series:
                        self._series[key] = self._series_of(row, run.meta)
                    numbers = self._number(row.name, row.grid, *self._series[key])
                    self._grids[row.name, row.version, row.grid] = numbers
                    # The list may be lost, or come from an old checkout; that must hide nothing.
                    is_unlisted = not described and self._series[key][0].name == row.name
                    if is_unlisted or run.commit == runs[-1].commit:
                        self._keep(numbers)

    def number(self, benchmark: Benchmark, values: tuple[str, ...]) -> int:
        return self._numbers[Case(benchmark, values)]

    def numbers(self, row: Row) -> np.ndarray:
        """The case of each of the row's cells."""
        return self._grids[row.name, row.version, row.grid][row.indices]

    def _keep(self, numbers: np.ndarray) -> None:
        for number in numbers:
            benchmark, values = self.cases[number]
            benchmark.current.add(values)

    def _series_of(self, row: Row, meta: Meta) -> tuple[Benchmark, dict[str, str]]:
        """The benchmark that continues a row, and the values of the axes that it has gained."""
        current = self.benchmarks.get(row.name)
        same_axes = current is not None and len(row.grid) == len(current.axes)
        if current and same_axes and row.version in (None, current.description.get("version")):
            return current, {}
        if row.name in self._renamed:
            successor, gained = self._renamed[row.name]
            if len(row.grid) == sum(axis not in gained for axis in successor.axes):
                return self._renamed.pop(row.name)
        like = current.description if current else {}
        description = {
            "unit": like.get("unit", "seconds" if ".time" in row.name else ""),
            **{key: like[key] for key in ("higher_is_better",) if key in like},
            "param_names": like.get("param_names", []),
            **meta.benchmarks.get(row.name, {}),
            "params": row.grid,
        }
        if len(description["param_names"]) != len(row.grid):
            description["param_names"] = [f"param{n + 1}" for n in range(len(row.grid))]
        name = row.name
        if current:
            name = f"{row.name}@{(row.version or 'old')[:8]}"
        while name in self.benchmarks:
            name += "'"
        self.benchmarks[name] = Benchmark(name, {**description, "name": name})
        return self.benchmarks[name], {}

    def _number(
        self, stored_name: str, grid: Grid, benchmark: Benchmark, gained: dict[str, str]
    ) -> np.ndarray:
        numbers = []
        for stored in product(*grid):
            kept = iter(stored)
            values = tuple(gained[a] if a in gained else next(kept) for a in benchmark.axes)
            case = Case(benchmark, values)
            if case not in self._numbers:
                self._numbers[case] = len(self.cases)
                self.cases.append(case)
            numbers.append(self._numbers[case])
            self.by_name.setdefault(case_name(stored_name, stored), numbers[-1])
        return np.array(numbers, int)
