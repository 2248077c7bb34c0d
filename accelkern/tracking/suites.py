"""asv's list of benchmarks: narrowing it to cases, and how it changed between commits."""

import dataclasses
import tempfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from asv import util
from asv.benchmarks import Benchmarks

from . import cases, worker
from .cases import Case
from .git import Git
from .worker import Failed, Target


def selected(benchmarks: Benchmarks) -> list[Case]:
    found: list[Case] = []
    for name, benchmark in benchmarks.items():
        every, indices = cases.of(benchmark), benchmarks.benchmark_selection.get(name)
        found += every if indices is None else [every[index] for index in indices]
    return found


def narrow(benchmarks: Benchmarks, chosen: Iterable[Case]) -> None:
    """The grids stay whole, so asv keeps the stored results of the cases left out."""
    benchmarks.clear()
    benchmarks.benchmark_selection.clear()
    for case in chosen:
        name = case.benchmark["name"]
        benchmarks[name] = case.benchmark
        if case.params:
            benchmarks.benchmark_selection.setdefault(name, []).append(case.index)


def list_new_benchmarks(conf: Any, benchmarks: Benchmarks) -> None:
    """Add to benchmarks.json and change nothing in it: another version would hide a history."""
    file = Benchmarks.get_benchmark_file_path(conf.results_dir)
    listed = util.load_json(file, Benchmarks.api_version) if Path(file).exists() else {}
    if benchmarks.keys() - listed.keys():
        util.write_json(file, {**benchmarks, **listed}, Benchmarks.api_version)


def differs(git: Git, suite: Path, old: str, new: str | None) -> bool:
    """Whether the suite differs between two commits, or with None from the working tree's."""
    path = git.relative(suite)
    if path is None:
        return False
    changed = git.text_of("diff", "--name-only", old, *filter(None, [new]), "--", path)
    return bool(changed or (not new and git.text_of("ls-files", "-o", "--exclude-standard", path)))


class Changes(NamedTuple):
    # Names of benchmarks, by what became of them.
    listing: dict[str, list[str]]
    # What base's suite would have run, and head's no longer has.
    lost: list[Case]


def changes(
    git: Git,
    suite: Path,
    commits: tuple[str, str | None],
    builds: Sequence[Target | Failed],
    select: Callable[[list[dict[str, Any]]], list[Case]],
) -> Changes:
    """How the suite changed from the first commit to the second."""
    if not differs(git, suite, *commits):
        return Changes({}, [])
    try:
        before, after = (_listed(git, suite, *each) for each in zip(commits, builds, strict=True))
    except Failed as error:
        return Changes({"that changed": [f"cannot be listed: {error}"]}, [])
    old, new = ({each["name"]: each["version"] for each in listed} for listed in (before, after))
    renamed = {(each.get("accelkern", {}).get("formerly") or {}).get("name") for each in after}
    kept, still_run = set(cases.select(after, [], full=True)), set(select(after))
    gone = [c for c in select(before) if c not in still_run and not c.is_control]
    found = {
        "added": sorted(new.keys() - old.keys()),
        "removed": sorted(old.keys() - new.keys()),
        "re-versioned": sorted(name for name in old.keys() & new.keys() if old[name] != new[name]),
        "moved to the full grid": [case.name for case in gone if case in kept],
    }
    return Changes(
        {change: names for change, names in found.items() if names},
        [case for case in gone if case not in kept and case.benchmark["name"] not in renamed],
    )


def _listed(git: Git, suite: Path, commit: str | None, build: Target | Failed) -> list[dict]:
    if isinstance(build, Failed):
        raise build
    with tempfile.TemporaryDirectory() as folder:
        git.export(commit, Path(folder))
        theirs = Path(folder, str(git.relative(suite)))
        return worker.discover(dataclasses.replace(build, suite=theirs)) if theirs.exists() else []
