"""`asv find`: bisects a range of commits with paired comparisons."""

import math
from pathlib import Path
from typing import Any

from asv import util
from asv.console import log

from . import comparison, turns
from .experiment import Outcome
from .inference import FASTER, SLOWER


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
        changed = [outcome for outcome in self._compare_ends() if outcome.verdict == self._wanted]
        if not changed:
            log.info(f"No {self._noun} between the ends of the range.")
            return 0
        worst = max(changed, key=self._size)
        self._cases, size = [worst.case], self._size(worst)
        log.info(
            f"Following {worst.case.name}, whose time ratio over the range is {worst.ratio:.3f}"
        )

        low, high, broken = self._commits[0], self._commits[-1], set()
        while untried := [c for c in self._between(low, high) if c not in broken]:
            middle = untried[len(untried) // 2]
            (first_half,) = self._compare(low, middle)
            if first_half.estimate is None:
                broken.add(middle)
            elif self._size(first_half) > size / 2:
                high, size = middle, self._size(first_half)
            else:
                low, size = middle, size - self._size(first_half)

        log.info(f"Greatest {self._noun} found: {self._session.git.describe(high)}")
        log.info(f"Its time ratio is {math.exp(self._sign * size):.3f}.")
        if unknown := self._between(low, high):
            listing = ", ".join(commit[:8] for commit in unknown)
            log.warning(f"It may instead be in {listing}, which cannot be measured.")
        return 0

    def _compare_ends(self) -> list[Outcome]:
        """Ends that cannot be measured are dropped from the range."""
        while len(self._commits) > 1:
            outcomes = self._compare(self._commits[0], self._commits[-1])
            if any(outcome.estimate for outcome in outcomes):
                return outcomes
            self._commits.pop(0 if any(outcome.head.figures for outcome in outcomes) else -1)
        raise util.UserError("Fewer than two commits of the range can be measured.")

    def _compare(self, base: str, head: str) -> list[Outcome]:
        log.info(f"Comparing {base[:8]} with {head[:8]}")
        with log.indent():
            return self._session.compare(self._session.environments[0], base, head, self._cases)

    def _between(self, low: str, high: str) -> list[str]:
        return self._commits[self._commits.index(low) + 1 : self._commits.index(high)]

    def _size(self, outcome: Outcome) -> float:
        return self._sign * outcome.estimate.value if outcome.estimate else 0.0
