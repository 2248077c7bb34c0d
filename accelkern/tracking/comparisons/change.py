"""The verdict on a change: builds base and head, runs the experiment and gathers the notes."""

import contextlib
import dataclasses
import tempfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from ..builds.builder import Builder
from ..experiment import locks
from ..experiment.paired import Experiment, Settings
from ..experiment.worker import Target, module_of
from ..model.case import WALL, Case, Selection, cases_of
from ..model.errors import ClocksDiffer, Failed, UserError
from ..model.figure import Figure
from ..model.outcome import FAILED, MENDED, SKIPPED, SLOWER, UNCHANGED, Outcome, Side
from ..model.verdict import Verdict
from . import cause, suite_changes

# How far back a commit that builds is sought, where base does not.
_ANCESTORS = 3


@dataclasses.dataclass
class Comparer:
    """Compares commits of one project, in each of its environments."""

    builders: Sequence[Builder]
    selection: Selection
    settings: Settings
    machine: str
    # Is given the environment's name, the commit, its build and its figures, for base and head.
    store: Callable[[str, str, Target, list[Figure]], None] | None = None

    def __post_init__(self) -> None:
        self.git, self.suite = self.builders[0].git, self.builders[0].suite
        self._was_interrupted = self._ran_out_of_time = False

    def cases(self, commits: Iterable[str | None]) -> list[Case]:
        listed = discover(map(self.builders[0].target, commits))
        return [case for case in self.selection.of(listed) if not case.is_control]

    def outcomes(
        self, builder: Builder, base: str, head: str, cases: Sequence[Case]
    ) -> list[Outcome]:
        """For a longer job, which Ctrl-C ends as a whole."""
        outcomes = self._compare(builder, base, head, cases)
        if self._was_interrupted:
            raise KeyboardInterrupt
        return outcomes

    def verdict(self, base_name: str, head_name: str | None, command: list[str]) -> Verdict:
        """With None, head is the working tree. `command` repeats this, given {base} and {head}."""
        git = self.git
        head = head_name and git.commit(head_name)
        notes = (git.unmeasured_edits(self.suite) if head else []) + locks.foreign_use()
        base = git.commit(base_name)
        if fork := git.fork_point(base, head or git.commit("HEAD")):
            notes.append(_diverged(base_name, head_name, base, head))
            base = fork
        accepted = git.accepted_between(base, head)
        cases = self.cases([head, base])
        if (sound := nearest_that_builds(self.builders, base)) != base:
            notes.append(f"{base[:8]} does not build, so base is its ancestor {sound[:8]}.")
            base = sound

        # All are built first, so that Ctrl-C during a build loses no measurement.
        built = [(each.target(base), each.target(head)) for each in self.builders]
        outcomes: list[Outcome] = []
        for builder in self.builders:
            if not self._was_interrupted:
                found = self._compare(builder, base, head, cases)
                outcomes += self._with_old_suite(builder, base, head, found)
        if self._ran_out_of_time:
            notes.append("The time budget ran out; ACCELKERN_TIME_BUDGET sets it, in seconds.")
        notes += locks.foreign_use()
        if not self.settings.confirm:
            notes.append("These ratios come from one pair of processes and are not confirmed.")
        if head and git.changed_files(self.suite, head, None):
            notes.append(
                f"The benchmarks that ran are the working tree's, which differ from {head[:8]}'s."
            )
        names = {"{base}": base[:12], "{head}": (head or "")[:12]}
        return Verdict(
            base,
            head,
            (git.describe(base), git.describe(head) if head else "the working tree"),
            self.machine,
            outcomes,
            [names.get(word, word) for word in command],
            list(dict.fromkeys(notes)),
            suite_changes.between(git, base, head, built[0], self.selection, cases),
            accepted,
            all(old.is_same_code(new) for old, new in built),
            self._was_interrupted,
        )

    def _compare(
        self, builder: Builder, base: str, head: str | None, cases: Sequence[Case]
    ) -> list[Outcome]:
        name, targets = builder.environment.name, [builder.target(base), builder.target(head)]
        if targets[0].is_same_code(targets[1]):
            is_edited = suite_changes.is_edited(self.git, base, head, self.suite, cases)
            return completed(same_code(cases, targets[1], is_edited), name, targets)
        outcomes = self._explained(name, targets, cases)
        for side, (commit, target) in enumerate(zip((base, head), targets, strict=True)):
            if self.store and commit and not target.unbuilt:
                self.store(name, commit, target, figures_of(outcomes, side))
        return outcomes

    def _with_old_suite(
        self, builder: Builder, base: str, head: str | None, outcomes: list[Outcome]
    ) -> list[Outcome]:
        """Where base fails the new benchmarks, as for a new import, both sides run the old ones."""
        mended = [outcome.case for outcome in outcomes if outcome.verdict == MENDED]
        folder = self.git.relative(self.suite)
        if self._was_interrupted or not mended or not folder or builder.target(base).unbuilt:
            return outcomes
        if not suite_changes.is_edited(self.git, base, None, self.suite, mended):
            return outcomes
        with tempfile.TemporaryDirectory() as scratch:
            self.git.export(base, Path(scratch))
            suite, listed = Path(scratch, folder), []
            targets = [dataclasses.replace(builder.target(c), suite=suite) for c in (base, head)]
            for module in {module_of(self.suite, case) for case in mended}:
                with contextlib.suppress(Failed):
                    listed += targets[0].discover([module])
            cases = [case for each in listed for case in cases_of(each) if case in mended]
            found = self._explained(builder.environment.name, targets, cases)
        compared = {outcome.case: outcome for outcome in found if outcome.change is not None}
        return list(({outcome.case: outcome for outcome in outcomes} | compared).values())

    def _explained(
        self, environment: str, targets: Sequence[Target], cases: Sequence[Case]
    ) -> list[Outcome]:
        """The experiment's outcomes, with the cause of each slowdown."""
        outcomes = self._experiment(targets, cases)
        if any(isinstance(outcome.head.problem, ClocksDiffer) for outcome in outcomes):
            untraced = {"ACCELKERN_GPU_CLOCK": "idle"}
            targets = [
                dataclasses.replace(t, variables={**t.variables, **untraced}) for t in targets
            ]
            outcomes = self._experiment(targets, cases)
        outcomes = completed(outcomes, environment, targets)
        try:
            if self.settings.confirm and not self._was_interrupted:
                cause.explain(targets, outcomes, self.settings.say)
        except KeyboardInterrupt:
            self._was_interrupted = True
        return outcomes

    def _experiment(self, targets: Sequence[Target], cases: Sequence[Case]) -> list[Outcome]:
        experiment = Experiment(targets[0], targets[1], self.settings)
        outcomes = experiment.run(cases)
        self._was_interrupted |= experiment.was_interrupted
        self._ran_out_of_time |= experiment.ran_out_of_time
        return outcomes


def nearest_that_builds(builders: Sequence[Builder], base: str) -> str:
    """Base, or else a near ancestor: a base that does not build must not let a slowdown pass."""
    commits = builders[0].git.commits_in(f"--max-count={_ANCESTORS + 1} {base}")
    return next((c for c in commits if not any(b.target(c).unbuilt for b in builders)), base)


def discover(targets: Iterable[Target]) -> list[dict[str, Any]]:
    """The working tree's benchmarks, imported with the first of the builds that allows it."""
    problems = []
    for target in targets:
        try:
            return target.discover()
        except Failed as error:
            problems.append(f"Cannot import the benchmarks in {target.suite}: {error}")
    raise UserError(problems[0])


def same_code(cases: Sequence[Case], head: Target, is_edited: bool = False) -> list[Outcome]:
    """The outcomes for two builds of the same code. Edited benchmarks must still be seen to run."""
    outcomes = {case: Outcome(case, UNCHANGED, Side(), Side(), 0.0, 0.0) for case in cases}
    with head.start() as worker:
        for case in cases if is_edited else ():
            if problem := worker.measure(case, quick=True).problem:
                verdict = FAILED if isinstance(problem, Failed) else SKIPPED
                outcomes[case] = Outcome(case, verdict, Side(), Side(problem=problem))
    return list(outcomes.values())


def completed(
    outcomes: list[Outcome], environment: str, targets: Sequence[Target]
) -> list[Outcome]:
    """With the environment and the packages that differ, and no slowdown told twice."""
    old, new = (target.versions for target in targets)
    names = sorted({*old, *new}) if old and new else []
    differing = {n: (old.get(n), new.get(n)) for n in names if old.get(n) != new.get(n)}
    for outcome in outcomes:
        outcome.environment, outcome.dependencies = environment, differing
    slower = {outcome.case for outcome in outcomes if outcome.verdict == SLOWER}
    return [o for o in outcomes if not (o.case.measure == WALL and o.case.main in slower)]


def figures_of(outcomes: Iterable[Outcome], side: int) -> list[Figure]:
    """What base (0) or head (1) showed of each case that was run."""
    sides = {o.case: (o.base, o.head)[side] for o in outcomes if o.pairs}
    return [each.as_figure(case) for case, each in sides.items() if case == case.main]


def _diverged(base_name: str, head_name: str | None, base: str, head: str | None) -> str:
    advice = f"Rebase on {base_name} to compare with its tip."
    if head:
        runs = f"`asv run {base[:8]}^!`, `asv run {head[:8]}^!`"
        advice = f"To compare the tips: {runs}, `asv compare {base[:8]} {head[:8]}`."
    pair = f"{base_name} and {head_name or 'HEAD'}"
    return f"{pair} have diverged, so head is compared with their merge base. {advice}"
