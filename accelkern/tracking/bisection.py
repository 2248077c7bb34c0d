"""`asv find`: bisects a range of commits with paired comparisons."""

import math
from pathlib import Path
from typing import Any

from asv import util
from asv.console import log

from . import comparison, turns
from .cases import Case
from .experiment import Outcome
from .inference import FASTER, SLOWER, TOO_NOISY


def find(conf: Any, args: Any) -> int:
    with turns.exclusive_use(log.warning):
        session = comparison.Session(conf, args, comparison.settings_from(args, None, confirm=True))
        for note in session.git.unmeasured_edits(Path(conf.benchmark_dir)) + turns.foreign_use():
            log.warning(note)
        commits = session.repo.get_hashes_from_range(args.range)[::-1]
        if not commits:
            raise util.UserError(f"{args.range} holds no commits.")
        # The range's first commit can be to blame too, which only its parent can show.
        commits[:0] = session.git.text_of("rev-parse", "--verify", "-q", f"{commits[0]}^").split()
        return _Search(session, commits).run()


class _Search:
    def __init__(self, session: comparison.Session, commits: list[str]) -> None:
        self._session, self._commits = session, commits
        self._cases = session.discover(commits[::-1])
        if not self._cases:
            raise util.UserError(f"No benchmark matches {session.args.bench!r}.")
        self._sign, self._wanted, self._noun = (
            (-1, FASTER, "improvement") if session.args.invert else (1, SLOWER, "regression")
        )

    def run(self) -> int:
        spans = self._widest_comparisons()
        unknown = [
            c.name for c in self._cases if c not in spans or spans[c][1].verdict == TOO_NOISY
        ]
        if unknown:
            log.warning("Too noisy to tell, or not measurable twice: " + ", ".join(unknown))
        changed = [span for span in spans.values() if span[1].verdict == self._wanted]
        if not changed:
            log.info(f"No {self._noun} found between the ends of the range.")
            return 2 if unknown else 0
        low, worst = max(changed, key=lambda span: self._size(span[1]))
        self._cases, size = [worst.case], self._size(worst)
        log.info(
            f"Following {worst.case.name}, whose time ratio over the range is {worst.ratio:.3f}"
        )

        high, broken = self._commits[-1], set()
        while untried := [c for c in self._between(low, high) if c not in broken]:
            middle = untried[len(untried) // 2]
            (first_half,) = self._compare(low, middle, self._cases)
            if first_half.estimate is None:
                broken.add(middle)
            elif self._size(first_half) > size / 2:
                high, size = middle, self._size(first_half)
            else:
                low, size = middle, size - self._size(first_half)

        log.info(f"Greatest {self._noun} found: {self._session.git.describe(high)}")
        log.info(f"Its time ratio is {math.exp(self._sign * size):.3f}.")
        if skipped := self._between(low, high):
            listing = ", ".join(commit[:8] for commit in skipped)
            log.warning(f"It may instead be in {listing}, which cannot be measured.")
        return 0

    def _widest_comparisons(self) -> dict[Case, tuple[str, Outcome]]:
        """For each case, the first commit that can run it, compared with the last that builds."""
        commits, spans = self._commits, {}

        def compare_from(index: int, cases: list[Case]) -> list[Outcome]:
            outcomes = self._compare(commits[index], commits[-1], cases)
            spans.update({o.case: (commits[index], o) for o in outcomes if o.estimate})
            return outcomes

        def search(cases: list[Case], cannot: int, can: int) -> None:
            if cases and can - cannot > 1:
                middle = (cannot + can) // 2
                outcomes = compare_from(middle, cases)
                search([o.case for o in outcomes if o.estimate], cannot, middle)
                search([o.case for o in outcomes if not o.estimate], middle, can)

        while len(commits) > 1:
            if outcomes := [o for o in compare_from(0, self._cases) if o.head.figures]:
                search([o.case for o in outcomes if not o.estimate], 0, len(commits) - 1)
                return spans
            commits.pop()
        raise util.UserError("Fewer than two commits of the range can be measured.")

    def _compare(self, base: str, head: str, cases: list[Case]) -> list[Outcome]:
        log.info(f"Comparing {base[:8]} with {head[:8]}")
        with log.indent():
            return self._session.compare(self._session.environments[0], base, head, cases)

    def _between(self, low: str, high: str) -> list[str]:
        return self._commits[self._commits.index(low) + 1 : self._commits.index(high)]

    def _size(self, outcome: Outcome) -> float:
        return self._sign * outcome.estimate.value if outcome.estimate else 0.0
