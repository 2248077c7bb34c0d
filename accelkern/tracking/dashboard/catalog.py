"""Which series a stored figure belongs to, through renames, new axes and new versions."""

from dataclasses import dataclass, field
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from ..model.case import WALL, Case, case_name
from ..model.units import higher_is_better
from ..results.formats import Grid, Meta, Row, Run

# Ends the name of a case's wall time, where a GPU's clock gives its figure.
WALL_SUFFIX = f" [{WALL}]"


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


class Series(NamedTuple):
    """One case through time, whatever it was called then."""

    benchmark: Benchmark
    values: tuple[str, ...]

    @property
    def name(self) -> str:
        return self.case.name

    @property
    def case(self) -> Case:
        name = case_name(self.benchmark.name.removesuffix(WALL_SUFFIX), self.values)
        params = dict(zip(self.benchmark.axes, self.values, strict=True))
        case = Case(name, 0, params, self.benchmark.description)
        return case.second_measure(WALL) if self.benchmark.name.endswith(WALL_SUFFIX) else case

    @property
    def retired(self) -> bool:
        return self.values not in self.benchmark.current

    @property
    def parameters(self) -> dict[str, str]:
        return dict(zip(self.benchmark.axes, map(unquoted, self.values), strict=True))


def _unit(row: Row, meta: Meta) -> str | None:
    return meta.benchmarks.get(row.name, {}).get("unit")


def unquoted(value: str) -> str:
    return value[1:-1] if len(value) > 2 and value[0] == value[-1] and value[0] in "'\"" else value


class Catalog:
    """Numbers the series of every case that the runs declare. They come oldest first."""

    def __init__(self, described: dict[str, dict[str, Any]], runs: list[Run]) -> None:
        self.benchmarks = {name: Benchmark(name, entry) for name, entry in described.items()}
        self.series: list[Series] = []
        self.by_name: dict[str, int] = {}
        self._numbers: dict[Series, int] = {}
        self._rows: dict[tuple[Row, str | None], np.ndarray] = {}
        self._continued: dict[tuple[Any, ...], tuple[Benchmark, dict[str, str]]] = {}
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
                if (row, unit := _unit(row, run.meta)) not in self._rows:
                    key = row.name, row.version, len(row.grid), unit
                    if key not in self._continued:
                        self._continued[key] = self._benchmark_of(row, run.meta)
                    numbers = self._number(row.name, row.grid, *self._continued[key])
                    self._rows[row, unit] = numbers[list(row.indices)]
                    # The list may be lost, or come from an old checkout; that must hide nothing.
                    is_unlisted = not described and self._continued[key][0].name == row.name
                    if is_unlisted or run.commit == runs[-1].commit:
                        self._keep(numbers)

    def numbers(self, run: Run) -> np.ndarray:
        """The series of each of the run's figures."""
        each = (self._rows[row, _unit(row, run.meta)] for row in run.rows)
        return np.concatenate([np.empty(0, int), *each])

    def add_wall_time(self, name: str) -> None:
        """Gives "NAME [wall]" a series of its own, beside that of the case."""
        if name not in self.by_name and (case := name.removesuffix(WALL_SUFFIX)) in self.by_name:
            main, values = self.series[self.by_name[case]]
            title = main.name + WALL_SUFFIX
            like = {key: main.description[key] for key in ("params", "param_names")}
            description = {**like, "name": title, "unit": "seconds"}
            wall = self.benchmarks.setdefault(title, Benchmark(title, description, main.current))
            self._number(title, main.description["params"], wall, {})
            self.by_name[name] = self._numbers.get(Series(wall, values), -1)

    def _keep(self, numbers: np.ndarray) -> None:
        for number in numbers:
            benchmark, values = self.series[number]
            benchmark.current.add(values)

    def _benchmark_of(self, row: Row, meta: Meta) -> tuple[Benchmark, dict[str, str]]:
        """The benchmark that continues a row, and the values of the axes that it has gained."""
        current = self.benchmarks.get(row.name)
        like = current.description if current else {}
        same_axes = current is not None and len(row.grid) == len(current.axes)
        unit = _unit(row, meta)
        is_same = same_axes and row.version in (None, like.get("version"))
        if current and is_same and unit in (None, current.unit):
            return current, {}
        if row.name in self._renamed:
            successor, gained = self._renamed[row.name]
            kept = sum(axis not in gained for axis in successor.axes)
            if len(row.grid) == kept and unit in (None, successor.unit):
                return self._renamed.pop(row.name)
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
            name = f"{row.name}@{unit if is_same else (row.version or 'old')[:8]}"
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
            series = Series(benchmark, values)
            if series not in self._numbers:
                self._numbers[series] = len(self.series)
                self.series.append(series)
            numbers.append(self._numbers[series])
            self.by_name.setdefault(case_name(stored_name, stored), numbers[-1])
        return np.array(numbers, int)
