"""The verdict on a change: builds base and head, runs the experiment and gathers the notes."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ..builds.builder import Builder
from ..experiment import locks, paired
from ..experiment.worker import Target
from ..model.case import Case, Selection
from ..model.errors import Failed, Skipped, UserError
from ..model.outcome import SLOWER, Outcome
from ..model.verdict import Verdict
from . import suite_changes


@dataclasses.dataclass
class Comparer:
    """Compares commits of one project, in each of its environments."""

    builders: Sequence[Builder]
    selection: Selection
    settings: paired.Settings
    machine: str
    # Is given base's and head's part of each comparison: the builder, commit, target and side.
    store: Callable[[Builder, str, Target, list[Outcome], int], None] | None = None

    def __post_init__(self) -> None:
        self.git, self.suite = self.builders[0].git, self.builders[0].suite

    def cases(self, commits: Iterable[str | None]) -> list[Case]:
        listed = discover(map(self.builders[0].target, commits))
        return [case for case in self.selection.of(listed) if not case.is_control]

    def outcomes(
        self, builder: Builder, base: str, head: str | None, cases: Sequence[Case]
    ) -> list[Outcome]:
        targets = builder.target(base), builder.target(head)
        outcomes = paired.compare(*targets, cases, self.settings)
        for outcome in outcomes:
            outcome.environment = builder.environment.name
        for side, (commit, target) in enumerate(zip((base, head), targets, strict=True)):
            if self.store and commit and not target.unbuilt:
                self.store(builder, commit, target, outcomes, side)
        return outcomes

    def verdict(self, base_name: str, head_name: str | None, command: list[str]) -> Verdict:
        """With None, head is the working tree. `command` repeats this, given {base} and {head}."""
        git = self.git
        base, head = git.commit(base_name), head_name and git.commit(head_name)
        notes = git.unmeasured_edits(self.suite) if head else []
        notes += locks.foreign_use()
        if fork := git.fork_point(base, head or git.commit("HEAD")):
            notes.append(_diverged(base_name, head_name, base, head))
            base = fork
        if not self.settings.confirm:
            notes.append("These ratios come from one pair of processes and are not confirmed.")
        accepted = git.accepted_between(base, head)

        cases, outcomes = self.cases([head, base]), []
        for builder in self.builders:
            found = self.outcomes(builder, base, head, cases)
            targets = builder.target(base), builder.target(head)
            _add_kernel_resources(targets, found)
            outcomes += found
        notes += [note for note in locks.foreign_use() if note not in notes]
        if head and git.changed_files(self.suite, head, None):
            notes.append(
                f"The benchmarks that ran are the working tree's, which differ from {head[:8]}'s."
            )
        changes = suite_changes.between(git, self.suite, (base, head), targets, self.selection)
        titles = git.describe(base), git.describe(head) if head else "the working tree"
        names = {"{base}": base[:12], "{head}": (head or "")[:12]}
        command = [names.get(word, word) for word in command]
        return Verdict(
            base, head, titles, self.machine, outcomes, command, notes, changes, accepted
        )


def discover(targets: Iterable[Target]) -> list[dict[str, Any]]:
    """The working tree's benchmarks, imported with the first of the builds that allows it."""
    problems = []
    for target in targets:
        try:
            return target.discover()
        except Failed as error:
            problems.append(f"Cannot import the benchmarks in {target.suite}: {error}")
    raise UserError(problems[0])


def _diverged(base_name: str, head_name: str | None, base: str, head: str | None) -> str:
    advice = f"Rebase on {base_name} to compare with its tip."
    if head:
        runs = f"`asv run {base[:8]}^!`, `asv run {head[:8]}^!`"
        advice = f"To compare the tips: {runs}, `asv compare {base[:8]} {head[:8]}`."
    pair = f"{base_name} and {head_name or 'HEAD'}"
    return f"{pair} have diverged, so head is compared with their merge base. {advice}"


def _add_kernel_resources(targets: Sequence[Target], outcomes: list[Outcome]) -> None:
    """Look up the registers, spills and shared memory of the GPU cases that got slower."""
    slower = [o for o in outcomes if o.verdict == SLOWER and o.case.is_timed_by_gpu]
    for target in targets:
        variables = {**target.variables, "ACCELKERN_RECORD_KERNELS": "1"}
        with dataclasses.replace(target, variables=variables).start() as worker:
            for outcome in slower:
                resources = {}
                with contextlib.suppress(Failed, Skipped):  # the verdict stands without them
                    worker.open(outcome.case)
                    worker.wait_until_open()
                    resources = worker.ask("kernel_resources")
                outcome.resources += (resources,)
