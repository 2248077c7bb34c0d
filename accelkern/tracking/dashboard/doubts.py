"""The comparisons that would settle what a machine's history is unsure of."""

from collections import defaultdict
from functools import partial
from typing import NamedTuple

from ..builds.git import Git
from ..results.formats import read_pool, read_store
from ..statistics.regressions import REASONS, questions
from .commits import first_parents
from .findings import analyse
from .history import arrange
from .settings import Settings


class Doubt(NamedTuple):
    base: str
    head: str
    cases: list[str]
    reason: str


def doubts(git: Git, settings: Settings, machine: str) -> list[Doubt]:
    """For the machine's pool on the first branch, the most useful first. None is stored yet."""
    store, branch = read_store(settings.results), settings.branches[0]
    history = arrange(store, branch, first_parents(git, branch), None)
    own = read_pool(settings.results / machine)
    wanted: dict[tuple[int, int], dict[str, int]] = defaultdict(dict)
    for trend, findings in analyse(git, settings, history).findings.items():
        pool, series = trend.pool, trend.series
        is_own = store.pools[pool.machines[0].folder] == own and len(trend.level.positions) > 1
        if not is_own or series.retired or series.benchmark.declared("control"):
            continue
        standings = [finding.standing for finding in findings if finding.state != "accepted"]
        # A case's wall time is judged whenever the case is.
        name = series.case.main.name
        was_asked = partial(pool.was_compared, history.catalog.by_name.get(name, -1))
        ratios = pool.ratios(trend.number)
        for reason, base, head in questions(trend.level, ratios, standings, was_asked):
            cases = wanted[base, head]
            cases[name] = min(reason, cases.get(name, reason))
    ranked = sorted((min(cases.values()), -head, base) for (base, head), cases in wanted.items())
    hashes = [commit.hash for commit in history.commits]
    return [
        Doubt(hashes[base], hashes[-head], sorted(wanted[base, -head]), REASONS[reason])
        for reason, head, base in ranked
    ]
