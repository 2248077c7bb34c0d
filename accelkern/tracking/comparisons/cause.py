"""Where the added time of a confirmed slowdown goes, from profiles of base and head.

py-spy samples a worker from outside, so nothing enters the project's environment. Each sample is
charged to the deepest line of the project, or else of its benchmarks. Time in a library or in
compiled code thus goes to the call that entered it.
"""

import linecache
import math
import re
import shutil
import sysconfig
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from ..experiment.worker import Target, WorkerProcess
from ..model.errors import Failed, Skipped
from ..model.outcome import SLOWER, Outcome
from ..model.units import format_figure
from . import gpu_cause

_SAMPLES_PER_SECOND = 1000
# A doubled time shows in a short profile, and a few percent need a long one.
_SECONDS, _LEAST_SECONDS, _MOST_SECONDS = 0.06, 0.12, 1.0
_FEWEST_SAMPLES = 40
# How many functions are named, and from which share of the added time.
_FUNCTIONS, _LEAST_SHARE = 3, 0.15
_FRAME = re.compile(r"(.*) \((.*):(\d+)\)")


class Line(NamedTuple):
    file: str  # as the project knows it
    function: str
    text: str


class Profile(NamedTuple):
    shares: Counter[Line]
    numbers: dict[Line, int]
    # The functions of other packages that each line spent its time in.
    callees: dict[Line, Counter[str]]
    allocated: int
    samples: int


def py_spy(output: Path, *options: str) -> list[str]:
    """The command that profiles a process, but for its id."""
    program = shutil.which("py-spy", path=sysconfig.get_path("scripts")) or "py-spy"
    return [program, "record", "--idle", "--output", str(output), *options]


def explain(
    targets: Sequence[Target], outcomes: Sequence[Outcome], say: Callable[[str], None]
) -> None:
    """Give each slowdown its `cause`. The verdict stands without it."""
    slower = [o for o in outcomes if o.verdict == SLOWER and o.case.repeats]
    # A timeraw_ benchmark runs in a process of its own, out of the profiler's sight.
    if left := [o for o in slower if "timeraw" not in o.case.benchmark["name"].lower()]:
        say(f"Profiling what got slower ({len(left)})")
    while left:  # after a failure, both workers start anew
        with (
            targets[0].start() as base,
            targets[1].start() as head,
            TemporaryDirectory() as scratch,
        ):
            try:
                while left:
                    outcome = left.pop(0)
                    if outcome.case.backend == "cuda":
                        outcome.cause = gpu_cause.explain((base, head), outcome)
                    if not outcome.case.is_timed_by_gpu:
                        before, after = _profiles((base, head), outcome, Path(scratch))
                        outcome.cause[:0] = describe(before, after, outcome.ratio or 1)
            except (Failed, Skipped, OSError) as error:
                outcome.cause += [f"No profile: {error}"]


def describe(base: Profile, head: Profile, ratio: float) -> list[str]:
    """The functions that account for the added time, each by the line that gained most."""
    added: dict[tuple[str, str], dict[Line, float]] = defaultdict(dict)
    for line in {*base.shares, *head.shares}:
        gain = head.shares[line] * ratio - base.shares[line]
        added[line.file, line.function][line] = gain
    growth = {function: sum(lines.values()) for function, lines in added.items()}
    # Where time also moved from one function to another, the gains add up to more than the change.
    total = max(ratio - 1, sum(gain for gain in growth.values() if gain > 0))
    causes: list[str] = []
    for function in sorted(growth, key=growth.__getitem__, reverse=True)[:_FUNCTIONS]:
        share = sum(head.shares[line] for line in added[function])
        noise = ratio * math.sqrt(2 * share * (1 - min(share, 1)) / min(base.samples, head.samples))
        if growth[function] <= noise or (causes and growth[function] < _LEAST_SHARE * total):
            break
        line = max(added[function], key=added[function].__getitem__)
        text = f"{line.file}:{head.numbers[line]} in {line.function}: {line.text}"
        remarks = [f"{growth[function] / total:.0%} of the added time"]
        remarks += [f"in {name}" for name, _ in head.callees[line].most_common(1) if name]
        causes.append(f"{text}  ({', '.join(remarks)})")
    causes = causes or ["The added time is spread too thinly for a profile to place it."]
    before, after = (format_figure(side.allocated, "bytes") for side in (base, head))
    return [*causes, f"A call allocates at its peak: {before} → {after}"]


def _profiles(workers: Sequence[WorkerProcess], outcome: Outcome, scratch: Path) -> list[Profile]:
    """Of both sides at once: only the shares of their time are used."""
    seconds = min(max(_SECONDS / ((outcome.ratio or 2) - 1), _LEAST_SECONDS), _MOST_SECONDS)
    options = "--format=raw", "--full-filenames", f"--rate={_SAMPLES_PER_SECOND}"
    files = {worker: scratch / str(side) for side, worker in enumerate(workers)}
    for worker in workers:
        worker.open(outcome.case.main, check=False)
    for worker in workers:
        worker.wait()
    # Where set-up takes most of the time, few samples fall into the calls.
    for duration in seconds, _MOST_SECONDS:
        for worker, file in files.items():
            worker.send("loop", seconds=duration, profiler=py_spy(file, *options))
        for worker in workers:
            worker.receive()
        stacks = {w: _timed_stacks(file.read_text("utf-8", "replace")) for w, file in files.items()}
        if min(each.total() for each in stacks.values()) >= _FEWEST_SAMPLES:
            break
    else:
        raise Skipped("too few samples fell into the benchmark's own calls")
    profiles = [_summed(stacks[w], w.target, w.ask("allocated")) for w in workers]
    for worker in workers:
        worker.tear_down()
    return profiles


def _timed_stacks(folded: str) -> Counter[str]:
    """From py-spy's lines of "frame;frame count", the parts below the worker's timing loop."""
    stacks: Counter[str] = Counter()
    for stack, _, count in (line.rpartition(" ") for line in folded.splitlines()):
        if found := re.search(r"timed_calls \([^;]*;(.*)", stack):
            stacks[found[1]] += int(count)
    return stacks


def _summed(stacks: Counter[str], target: Target, allocated: int) -> Profile:
    profile = Profile(Counter(), {}, defaultdict(Counter), allocated, stacks.total())
    for stack, count in stacks.items():
        frames = [found.groups() for found in map(_FRAME.fullmatch, stack.split(";")) if found]
        own = [
            i
            for i, (_, file, _) in enumerate(frames)
            if target.home and Path(file).is_relative_to(target.home)
        ]
        own = own or [i for i, (_, file, _) in enumerate(frames) if not _is_library(file)]
        if not own:
            continue
        function, file, number = frames[own[-1]]
        line = Line(_short(file, target), function, linecache.getline(file, int(number)).strip())
        profile.shares[line] += count / stacks.total()  # type: ignore[assignment]
        profile.numbers[line] = int(number)
        callee = frames[own[-1] + 1 :][:1]
        profile.callees[line][
            f"{callee[0][0]} of {_short(callee[0][1], target)}" if callee else ""
        ] += count
    return profile


def _is_library(file: str) -> bool:
    return bool(
        re.search(r"[/\\](site-packages|harness|python\d[\d.]*)[/\\]|^<|worker_script", file)
    )


def _short(file: str, target: Target) -> str:
    if Path(file).is_relative_to(target.suite.parent) and "site-packages" not in file:
        return Path(file).relative_to(target.suite.parent).as_posix()
    return re.split(r"site-packages/|python\d[\d.]*/", Path(file).as_posix())[-1]
