"""Each series' level in each pool: the one line that every page reads."""

import math
from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ..model.policy import Policy
from ..statistics.levels import Figures, Level, level_of
from ..statistics.shifts import shared_noise
from .catalog import Series
from .history import History, Machine, Pool


@dataclass(frozen=True, eq=False)
class Trend:
    pool: Pool
    number: int
    series: Series
    level: Level
    blocks: bool
    # What each machine adds to the level, with its margin; the most recent machine first.
    heights: dict[Machine, tuple[float, float]]

    @property
    def machine(self) -> Machine:
        """The one that shows it best."""
        return next(iter(self.heights), self.pool.machines[0])

    def values(self, machine: Machine, positions: np.ndarray | int) -> np.ndarray:
        """The level in the series' unit; NaN where no figure of the machine gives it a height."""
        height = self.heights.get(machine, (math.nan, 0))[0]
        return np.exp(_sign(self.series) * (self.level.at(positions) + height))

    def interval(self, machine: Machine, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The height is known at the newest commits, and each change since adds to the margin."""
        changes = self.level.margin_between(positions, self.level.positions[-1])
        factors = np.exp(np.hypot(changes, self.heights.get(machine, (0, 0))[1]))
        values = self.values(machine, positions)
        return values / factors, values * factors


def trends_of(history: History, pool: Pool, policy: Policy) -> list[Trend]:
    every = history.catalog.series
    noise = {machine: _shared_noise(machine, every) for machine in pool.machines}
    trends = []
    for number in pool.numbers:
        series = every[number]
        figures = {
            machine: _by_method(machine, number, series, noise[machine][_kind(series)])
            for machine in pool.machines
            if number in machine.numbers
        }
        threshold = policy.threshold_of(series.case)
        if series.benchmark.declared("control"):  # it measures the machine, and no commit
            threshold = math.inf
        level = level_of(
            pool.ratios(number), [f for own in figures.values() for f in own], threshold
        )
        newest = {machine: own[-1] for machine, own in figures.items() if own}
        if not newest and len((paired := _times(series, *pool.paired_figures(number))).times):
            newest[pool.machines[0]] = paired
        heights = {machine: level.height(own) for machine, own in newest.items()}
        trends.append(Trend(pool, number, series, level, policy.may_block(series.case), heights))
    return trends


def _sign(series: Series) -> int:
    return -1 if series.benchmark.higher_is_better else 1


def _kind(series: Series) -> tuple[str, str | None]:
    return series.benchmark.unit, series.parameters.get("backend")


def _times(series: Series, positions: np.ndarray, figures: np.ndarray) -> Figures:
    return Figures(positions[figures > 0], _sign(series) * np.log(figures[figures > 0]))


def _by_method(machine: Machine, number: int, series: Series, noise: float) -> list[Figures]:
    """Figures that were taken in different ways are never compared."""
    positions, times, _ = _times(series, *machine.figures(number))
    cuts = [*positions.searchsorted(list(machine.methods(number))), len(positions)]
    return [Figures(positions[a:b], times[a:b], noise) for a, b in pairwise(cuts) if a < b]


def _shared_noise(machine: Machine, every: list[Series]) -> dict[tuple[str, str | None], float]:
    alike: dict[tuple[str, str | None], list[np.ndarray]] = defaultdict(list)
    for number in machine.numbers:
        alike[_kind(every[number])] += [
            f.times for f in _by_method(machine, number, every[number], 0)
        ]
    return {kind: shared_noise(own) for kind, own in alike.items()}
