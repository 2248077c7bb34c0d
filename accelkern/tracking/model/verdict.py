"""What a comparison's outcomes mean for the change as a whole."""

import dataclasses
import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from .accepted import Entry
from .case import FIGURE, Case
from .errors import Skipped
from .outcome import (
    ADDED,
    FAILED,
    FASTER,
    MENDED,
    MISSING,
    NOT_MEASURED,
    SKIPPED,
    SLOWER,
    TOO_NOISY,
    UNCHANGED,
    Outcome,
    Side,
)
from .units import is_speed

_WORST_FIRST = [
    FAILED,
    MISSING,
    SLOWER,
    NOT_MEASURED,
    TOO_NOISY,
    FASTER,
    MENDED,
    ADDED,
    UNCHANGED,
    SKIPPED,
]


@dataclasses.dataclass
class SuiteChanges:
    # Names of benchmarks, by what became of them.
    listing: dict[str, list[str]] = dataclasses.field(default_factory=dict)
    # What base's suite would have run, and head's no longer has.
    lost: Sequence[Case] = ()


class SuiteMean(NamedTuple):
    name: str
    cases: int
    ratio: float
    low: float
    high: float


@dataclasses.dataclass
class Verdict:
    base: str
    head: str | None  # None for the working tree
    titles: tuple[str, str]
    machine: str
    outcomes: list[Outcome]
    # The command that repeats the comparison, before its pattern.
    command: Sequence[str] = ()
    notes: list[str] = dataclasses.field(default_factory=list)
    suite_changes: SuiteChanges = dataclasses.field(default_factory=SuiteChanges)
    accepted: Sequence[Entry] = ()
    # Base and head build to the same code, so nothing was timed.
    is_same_code: bool = False
    was_interrupted: bool = False

    def __post_init__(self) -> None:
        # Second measures are listed only where there is something to say of them.
        self.outcomes = [
            o
            for o in self.outcomes
            if o.case.measure == FIGURE or o.verdict in (SLOWER, FASTER) or o.is_alarming
        ]
        measured = {outcome.case for outcome in self.outcomes}
        for case in self.suite_changes.lost:
            if case not in measured:
                head = Side(problem=Skipped("its suite lacks this case"))
                self.outcomes.append(Outcome(case, MISSING, Side(), head))
        self.outcomes.sort(
            key=lambda o: (_WORST_FIRST.index(o.verdict), -(o.change or 0), o.case.name)
        )
        for outcome in self.outcomes:
            if outcome.verdict in (SLOWER, MISSING, MENDED) or outcome.is_alarming:
                covering = (entry for entry in self.accepted if _covers(entry, outcome.case))
                outcome.accepted = next((entry.reason for entry in covering), None)
        self.notes += [
            f"The entry {entry.cases!r} of accepted.toml matches none of the cases that ran."
            for entry in self.accepted
            if not any(_covers(entry, outcome.case) for outcome in self.outcomes)
        ]

    @property
    def counts(self) -> Counter[str]:
        return Counter(outcome.word for outcome in self.outcomes)

    @property
    def slowdowns(self) -> list[Outcome]:
        """The confirmed ones that block the change."""
        return [o for o in self._blocking if o.verdict == SLOWER]

    @property
    def suite_means(self) -> list[SuiteMean]:
        """The geometric mean of the time ratios of each suite that has several.

        Cases share the luck of their processes, so their margins are averaged, not pooled.
        """
        suites = defaultdict(list)
        for o in self.outcomes:
            if o.pairs and o.interval and o.case.measure == FIGURE and is_speed(o.case.unit):
                suites[o.case.suite].append((o.change, o.margin))
        means = []
        for name, members in suites.items():
            change, margin = map(statistics.fmean, zip(*members, strict=True))
            ratios = map(math.exp, (change, change - margin, change + margin))
            if len(members) > 1:
                means.append(SuiteMean(name, len(members), *ratios))
        return sorted(means, key=lambda mean: -mean.ratio)

    @property
    def conclusion(self) -> tuple[int, str]:
        """The exit code, and the headline that gives its reason."""
        code, reason = self._decision()
        if undecided := [o for o in self._blocking if o.verdict == TOO_NOISY]:
            reason += f" Undecided: {_cases(len(undecided))}"
            if all(o.interval for o in undecided):
                worst = max(o.interval[1] for o in undecided if o.interval)
                reason += f", which could hide a slowdown of up to {worst - 1:.0%}"
            reason += "."
        if mended := sum(outcome.verdict == MENDED for outcome in self._blocking):
            reason += f" Not compared, since base fails: {_cases(mended)}."
        return code, reason

    @property
    def _blocking(self) -> list[Outcome]:
        return [o for o in self.outcomes if o.blocks and o.accepted is None]

    def _decision(self) -> tuple[int, str]:
        every = Counter(outcome.verdict for outcome in self.outcomes)
        counts = Counter(outcome.verdict for outcome in self._blocking)
        compared = sum(every[verdict] for verdict in (SLOWER, FASTER, UNCHANGED, TOO_NOISY))
        if counts[FAILED]:
            return 2, f"No verdict: {_cases(counts[FAILED])} failed."
        if counts[MISSING]:
            return 2, f"No verdict: head lacks {_cases(counts[MISSING])} that ran on base."
        if counts[SLOWER]:
            return 1, f"Performance decreased in {_cases(counts[SLOWER])}."
        if counts[NOT_MEASURED] or self.was_interrupted:
            cause = "interrupted" if self.was_interrupted else "out of time"
            return 2, f"No verdict: {cause}, with {_cases(counts[NOT_MEASURED])} not measured."
        if alarming := sum(outcome.is_alarming for outcome in self._blocking):
            return 2, f"No verdict: a slowdown is likely, but not confirmed, in {_cases(alarming)}."
        if every[SKIPPED] == len(self.outcomes):
            return 2, "No verdict: nothing was measured."
        if not compared and counts[MENDED]:
            return 2, "No verdict: nothing was compared."
        if 2 * counts[TOO_NOISY] > compared:
            return 2, f"No verdict: most of the {_cases(compared)} were too noisy to tell."
        if accepted := sum(outcome.accepted is not None for outcome in self.outcomes):
            return 0, f"Passed, with the change accepted in {_cases(accepted)}."
        if every[SLOWER]:
            return 0, f"Passed; worse only in {_cases(every[SLOWER])} set to report-only."
        if self.is_same_code:
            return 0, "No slowdown: base and head build to the same code, so nothing was timed."
        if not compared:
            return 0, "Head works; base has nothing to compare it with."
        if counts[TOO_NOISY] or counts[MENDED]:
            cleared, tried = compared - counts[TOO_NOISY], compared + counts[MENDED]
            return 0, f"No slowdown in {cleared} of {_cases(tried)}."
        if every[FASTER]:
            return 0, f"Performance increased in {_cases(every[FASTER])}."
        return 0, "No slowdown."


def _covers(entry: Entry, case: Case) -> bool:
    return entry.covers(case.name) or entry.covers(case.main.name)


def _cases(count: int) -> str:
    return f"{count} case{'' if count == 1 else 's'}"
