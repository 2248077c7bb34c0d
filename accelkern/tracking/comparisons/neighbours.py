"""Lets neighbouring commits take turns, so that ratios hold when the machine changes speed."""

import dataclasses
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from ..builds.builder import Builder
from ..builds.git import Git
from ..experiment.paired import Experiment, Settings
from ..experiment.pairs import Turns
from ..experiment.worker import Target
from ..model.case import Case
from ..model.figure import Figure
from ..model.outcome import Outcome
from . import cause
from .change import completed, same_code

# Builds that are alive at once. Groups overlap by one, so each is measured 1.33 times.
_GROUP = 4
# A history gets one verdict's chance of a false alarm for every so many commits.
_COMMITS_SHARING_AN_ALARM = 10


class Step(NamedTuple):
    """A commit's figures, and how it compares with the commit before it, if there is one."""

    commit: str
    target: Target
    figures: list[Figure]
    base: str | None = None
    outcomes: Sequence[Outcome] = ()


def chains(git: Git, left: Mapping[str, list[Case]]) -> list[tuple[list[str], list[Case]]]:
    """Runs of commits, newest first, that descend from each other and have the same cases left."""
    found: list[tuple[list[str], list[Case]]] = []
    for commit in git.newest_first(commit for commit, cases in left.items() if cases):
        if found and found[-1][1] == left[commit] and git.descends(found[-1][0][-1], commit):
            found[-1][0].append(commit)
        else:
            found.append(([commit], left[commit]))
    return found


def measure(
    builder: Builder, commits: Sequence[str], cases: Sequence[Case], settings: Settings
) -> Iterator[Step]:
    """`commits` are newest first, and each descends from the next. So are the steps."""
    settings = dataclasses.replace(settings, rule_out=False, experiments=_COMMITS_SHARING_AN_ALARM)
    # The commits that build to the same code share one place in a group.
    group: list[tuple[Target, list[str]]] = []
    for commit in commits:
        target = builder.target(commit)
        if target.unbuilt:  # its neighbours are compared with each other instead
            with target.start() as worker:
                yield Step(commit, target, [worker.measure(case) for case in cases])
        elif group and target.is_same_code(group[-1][0]):
            group[-1] = target, [*group[-1][1], commit]
        else:
            if len(group) == _GROUP:
                yield from _measure_group(builder, group, cases, settings, is_last=False)
                group = group[-1:]
            group.append((target, [commit]))
    if group:
        yield from _measure_group(builder, group, cases, settings, is_last=True)


def _measure_group(
    builder: Builder,
    group: list[tuple[Target, list[str]]],
    cases: Sequence[Case],
    settings: Settings,
    is_last: bool,
) -> Iterator[Step]:
    """The oldest place is left to the next group, if there is one."""
    targets, places = zip(*reversed(group), strict=True)
    settings.say(f"Benchmarking commits {', '.join(c[:8] for same in places[::-1] for c in same)}")
    # A figure wants less precision than a verdict.
    rough = dataclasses.replace(settings, precision=0.4, seconds_per_pair=0.02, fewest_turns=4)
    seen = [each for found in Turns(targets).observe(cases, rough.is_enough) for each in found]
    name = builder.environment.name
    compared = [case for case in cases if not case.is_control]
    for index in reversed(range(0 if is_last else 1, len(places))):
        target, same = targets[index], places[index]
        figures = [each.figure(index) for each in seen if each.case in cases]
        for commit, base in itertools.pairwise(same):
            outcomes = completed(same_code(compared, target), name, (target, target))
            yield Step(commit, target, figures, base, outcomes)
        if index == 0:
            yield Step(same[-1], target, figures)
            continue
        screens = [each.neighbours()[index - 1] for each in seen if not each.case.is_control]
        experiment = Experiment(targets[index - 1], target, settings)
        outcomes = experiment.run(compared, screens) if screens else []
        if experiment.was_interrupted:
            raise KeyboardInterrupt
        outcomes = completed(outcomes, name, (targets[index - 1], target))
        cause.explain((targets[index - 1], target), outcomes, settings.say)
        yield Step(same[-1], target, figures, places[index - 1][0], outcomes)
