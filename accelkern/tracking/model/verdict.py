"""What a comparison's outcomes mean for the change as a whole."""

import dataclasses
from collections import Counter
from collections.abc import Sequence

from .accepted import Entry
from .case import Case
from .errors import Skipped
from .outcome import (
    ADDED,
    FAILED,
    FASTER,
    MENDED,
    MISSING,
    SKIPPED,
    SLOWER,
    TOO_NOISY,
    UNCHANGED,
    Outcome,
    Side,
)

_WORST_FIRST = [FAILED, MISSING, SLOWER, TOO_NOISY, FASTER, MENDED, ADDED, UNCHANGED, SKIPPED]


@dataclasses.dataclass
class SuiteChanges:
    # Names of benchmarks, by what became of them.
    listing: dict[str, list[str]] = dataclasses.field(default_factory=dict)
    # What base's suite would have run, and head's no longer has.
    lost: Sequence[Case] = ()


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

    def __post_init__(self) -> None:
        measured = {outcome.case for outcome in self.outcomes}
        for case in self.suite_changes.lost:
            if case not in measured:
                head = Side(problem=Skipped("its suite lacks this case"))
                self.outcomes.append(Outcome(case, MISSING, Side(), head))
        self.outcomes.sort(
            key=lambda o: (_WORST_FIRST.index(o.verdict), -(o.ratio or 0), o.case.name)
        )

        for outcome in self.outcomes:
            if outcome.verdict in (SLOWER, MISSING):
                reasons = [
                    entry.reason for entry in self.accepted if entry.covers(outcome.case.name)
                ]
                outcome.accepted = reasons[0] if reasons else None

    @property
    def counts(self) -> Counter[str]:
        return Counter(outcome.verdict for outcome in self.outcomes)

    @property
    def slowdowns(self) -> list[Outcome]:
        return [o for o in self.outcomes if o.verdict == SLOWER and o.accepted is None]

    @property
    def conclusion(self) -> tuple[int, str]:
        """The exit code, and the reason for it."""
        counts = self.counts
        missing = sum(o.verdict == MISSING and o.accepted is None for o in self.outcomes)
        compared = sum(counts[verdict] for verdict in (SLOWER, FASTER, UNCHANGED, TOO_NOISY))
        if counts[FAILED]:
            return 2, f"No verdict: {_cases(counts[FAILED])} failed."
        if missing:
            return 2, f"No verdict: head lacks {_cases(missing)} that ran on base."
        if self.slowdowns:
            return 1, f"Performance decreased in {_cases(len(self.slowdowns))}."
        if counts[SKIPPED] == len(self.outcomes):
            return 2, "No verdict: nothing was measured."
        if 2 * counts[TOO_NOISY] > compared:
            return (
                2,
                f"No verdict: {counts[TOO_NOISY]} of {_cases(compared)} were too noisy to tell.",
            )
        if accepted := counts[SLOWER] + counts[MISSING]:
            return 0, f"Passed, with the change accepted in {_cases(accepted)}."
        if counts[FASTER]:
            return 0, f"Performance increased in {_cases(counts[FASTER])}."
        return 0, "No slowdown." if compared else "Head works; base has nothing to compare it with."


def _cases(count: int) -> str:
    return f"{count} case{'s' * (count != 1)}"
