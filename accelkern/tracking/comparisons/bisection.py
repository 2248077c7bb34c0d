"""`asv find`: bisects a range of commits with paired comparisons."""

import math

from ..experiment import locks
from ..model.case import Case
from ..model.errors import UserError
from ..model.outcome import FASTER, SLOWER, TOO_NOISY, Outcome
from .change import Comparer


def find(comparer: Comparer, revisions: str, invert: bool) -> int:
    git = comparer.git
    for note in git.unmeasured_edits(comparer.suite) + locks.foreign_use():
        comparer.settings.say(note)
    commits = git.commits_in(revisions)[::-1]
    if not commits:
        raise UserError(f"{revisions} holds no commits.")
    # The range's first commit can be to blame too, which only its parent can show.
    commits[:0] = filter(None, [git.parent(commits[0])])
    return _Search(comparer, commits, invert).run()


class _Search:
    def __init__(self, comparer: Comparer, commits: list[str], invert: bool) -> None:
        self._comparer, self._commits, self._say = comparer, commits, comparer.settings.say
        self._cases = comparer.cases(commits[::-1])
        if not self._cases:
            raise UserError(f"No benchmark matches {comparer.selection.patterns[0]!r}.")
        self._sign, self._wanted, self._noun = (
            (-1, FASTER, "improvement") if invert else (1, SLOWER, "regression")
        )

    def run(self) -> int:
        spans = self._widest_comparisons()
        unknown = [
            c.name for c in self._cases if c not in spans or spans[c][1].verdict == TOO_NOISY
        ]
        if unknown:
            self._say("Too noisy to tell, or not measurable twice: " + ", ".join(unknown))
        changed = [span for span in spans.values() if span[1].verdict == self._wanted]
        if not changed:
            self._say(f"No {self._noun} found between the ends of the range.")
            return 2 if unknown else 0
        low, worst = max(changed, key=lambda span: self._size(span[1]))
        self._cases, size = [worst.case], self._size(worst)
        self._say(
            f"Following {worst.case.name}, whose time ratio is {math.exp(self._sign * size):.3f}"
        )

        high, broken = self._commits[-1], set()
        while untried := [c for c in self._between(low, high) if c not in broken]:
            middle = untried[len(untried) // 2]
            (first_half,) = self._compare(low, middle, self._cases)
            if first_half.change is None:
                broken.add(middle)
            elif self._size(first_half) > size / 2:
                high, size = middle, self._size(first_half)
            else:
                low, size = middle, size - self._size(first_half)

        self._say(f"Greatest {self._noun} found: {self._comparer.git.describe(high)}")
        self._say(f"Its time ratio is {math.exp(self._sign * size):.3f}.")
        if skipped := self._between(low, high):
            listing = ", ".join(commit[:8] for commit in skipped)
            self._say(f"It may instead be in {listing}, which cannot be measured.")
        return 0

    def _widest_comparisons(self) -> dict[Case, tuple[str, Outcome]]:
        """For each case, the first commit that can run it, compared with the last that builds."""
        commits, spans = self._commits, {}

        def compare_from(index: int, cases: list[Case]) -> list[Outcome]:
            outcomes = self._compare(commits[index], commits[-1], cases)
            spans.update({o.case: (commits[index], o) for o in outcomes if o.change is not None})
            return outcomes

        def search(cases: list[Case], cannot: int, can: int) -> None:
            if cases and can - cannot > 1:
                middle = (cannot + can) // 2
                outcomes = compare_from(middle, cases)
                search([o.case for o in outcomes if o.change is not None], cannot, middle)
                search([o.case for o in outcomes if o.change is None], middle, can)

        while len(commits) > 1:
            if outcomes := [o for o in compare_from(0, self._cases) if not o.head.problem]:
                search([o.case for o in outcomes if o.change is None], 0, len(commits) - 1)
                return spans
            commits.pop()
        raise UserError("Fewer than two commits of the range can be measured.")

    def _compare(self, base: str, head: str, cases: list[Case]) -> list[Outcome]:
        self._say(f"Comparing {base[:8]} with {head[:8]}")
        outcomes = self._comparer.outcomes(self._comparer.builders[0], base, head, cases)
        return [outcome for outcome in outcomes if outcome.case in cases]

    def _between(self, low: str, high: str) -> list[str]:
        return self._commits[self._commits.index(low) + 1 : self._commits.index(high)]

    def _size(self, outcome: Outcome) -> float:
        return self._sign * (outcome.change or 0.0)
