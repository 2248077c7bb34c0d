"""How the suite of benchmarks itself changed between two commits."""

import dataclasses
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..builds.git import Git
from ..experiment.worker import Target
from ..model.case import Selection
from ..model.errors import Failed
from ..model.verdict import SuiteChanges


def between(
    git: Git,
    suite: Path,
    commits: Sequence[str | None],
    targets: Sequence[Target],
    selection: Selection,
) -> SuiteChanges:
    if not git.changed_files(suite, *commits):
        return SuiteChanges()
    try:
        before, after = (_listed(git, suite, *each) for each in zip(commits, targets, strict=True))
    except Failed as error:
        return SuiteChanges({"that changed": [f"cannot be listed: {error}"]})
    old, new = ({each["name"]: each["version"] for each in listed} for listed in (before, after))
    renamed = {(each.get("accelkern", {}).get("formerly") or {}).get("name") for each in after}
    kept = set(dataclasses.replace(selection, patterns=(), full_grid=True).of(after))
    still_run = set(selection.of(after))
    gone = [c for c in selection.of(before) if c not in still_run and not c.is_control]
    found = {
        "added": sorted(new.keys() - old.keys()),
        "removed": sorted(old.keys() - new.keys()),
        "re-versioned": sorted(name for name in old.keys() & new.keys() if old[name] != new[name]),
        "moved to the full grid": [case.name for case in gone if case in kept],
    }
    return SuiteChanges(
        {change: names for change, names in found.items() if names},
        [case for case in gone if case not in kept and case.benchmark["name"] not in renamed],
    )


def _listed(git: Git, suite: Path, commit: str | None, target: Target) -> list[dict[str, Any]]:
    if commit is None:
        return target.discover()
    with tempfile.TemporaryDirectory() as folder:
        git.export(commit, Path(folder))
        theirs = Path(folder, str(git.relative(suite)))
        return dataclasses.replace(target, suite=theirs).discover() if theirs.exists() else []
