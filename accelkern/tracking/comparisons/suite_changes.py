"""How the suite of benchmarks itself changed between two commits.

Importing a module can be costly, so base's copy is imported only where cases of it were asked for.
"""

import ast
import dataclasses
import re
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ..builds.git import Git
from ..experiment.worker import Target, module_of
from ..model.case import Case, Selection
from ..model.errors import Failed
from ..model.verdict import SuiteChanges

_BENCHMARK = re.compile(r"(time|timeraw|mem|peakmem|track)_|(Time|Timeraw|Mem|PeakMem|Track)[A-Z_]")


def between(
    git: Git,
    base: str,
    head: str | None,
    targets: Sequence[Target],
    selection: Selection,
    ran: Sequence[Case],
) -> SuiteChanges:
    suite = targets[1].suite
    deleted = [_stand_in(name) for name in _deleted_tests(git, base, head, ran)]
    if not git.changed_files(suite, base, head):
        return _changes(deleted, [], selection)
    with tempfile.TemporaryDirectory() as scratch:
        old_suite, new_suite = (_suite_at(git, suite, each, Path(scratch)) for each in (base, head))
        old_modules, new_modules = _modules(old_suite), _modules(new_suite)
        wanted = {module_of(suite, case) for case in ran}
        for module, file in old_modules.items():
            guessed = [_stand_in(name) for name in _benchmarks_in(module, file)]
            if module not in new_modules:
                deleted += guessed
            elif selection.of(guessed):
                wanted.add(module)
        try:
            before = deleted + _listed(targets[0], old_suite, wanted & old_modules.keys())
            after = _listed(targets[1], new_suite, wanted & new_modules.keys())
        except Failed as error:
            return SuiteChanges({"that changed": [f"cannot be listed: {error}"]})
    return _changes(before, after, selection)


def is_edited(git: Git, base: str, head: str | None, suite: Path, cases: Sequence[Case]) -> bool:
    """Whether the working tree's benchmarks, which are what runs, differ from either side's."""
    sources = {Path(source) for case in cases for source in case.benchmark.get("sources", ())}
    return any(
        not name.endswith(".md")
        for folder in (suite, *sources)
        for commit in filter(None, (base, head))
        for name in git.changed_files(folder, commit, None)
    )


def _changes(before: list[dict], after: list[dict], selection: Selection) -> SuiteChanges:
    old, new = ({each["name"]: each["version"] for each in listed} for listed in (before, after))
    formerly = (each.get("accelkern", {}).get("formerly") for each in after)
    # A class that was only read, not imported, is known without its method's name.
    renamed = {
        name
        for each in formerly
        if each
        for name in (each["name"], each["name"].rpartition(".")[0])
    }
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


def _deleted_tests(git: Git, base: str, head: str | None, ran: Sequence[Case]) -> Iterator[str]:
    """Of the pytest-benchmark tests that the suite tracks, which lie outside its folder."""
    modules = {
        Path(source): case.benchmark["name"].rsplit(".", 2)[0]
        for case in ran
        for source in case.benchmark.get("sources", ())
    }
    for source, module in modules.items():
        for name in git.changed_files(source, base, head):
            if name.endswith(".py"):
                before, after = (_tests_in(git.content(name, each)) for each in (base, head))
                yield from (f"{module}.{Path(name).stem}.time_{test}" for test in before - after)


def _tests_in(source: bytes | None) -> set[str]:
    try:
        nodes = ast.walk(ast.parse(source or b""))
    except (SyntaxError, ValueError):
        return set()
    tests = (n for n in nodes if isinstance(n, ast.FunctionDef) and n.name.startswith("test"))
    return {test.name for test in tests if any(each.arg == "benchmark" for each in test.args.args)}


def _suite_at(git: Git, suite: Path, commit: str | None, scratch: Path) -> Path:
    if commit is None or not git.changed_files(suite, commit, None):
        return suite
    git.export(commit, scratch / commit)
    return scratch / commit / str(git.relative(suite))


def _modules(suite: Path) -> dict[str, Path]:
    files = (file for file in suite.rglob("*.py") if file.name != "__init__.py")
    return {".".join(file.relative_to(suite).with_suffix("").parts): file for file in files}


def _listed(target: Target, suite: Path, modules: set[str]) -> list[dict[str, Any]]:
    return dataclasses.replace(target, suite=suite).discover(sorted(modules)) if modules else []


def _benchmarks_in(module: str, file: Path) -> Iterator[str]:
    """The names of a module's benchmarks, as far as its text shows them."""
    try:
        definitions = ast.parse(file.read_bytes()).body
    except (SyntaxError, ValueError):
        return
    functions = ast.FunctionDef, ast.AsyncFunctionDef
    classes: dict[str, list[str]] = {}
    for node in definitions:
        if isinstance(node, functions) and _BENCHMARK.match(node.name):
            yield f"{module}.{node.name}"
        elif isinstance(node, ast.ClassDef):
            names = [each.name for each in node.body if isinstance(each, functions)]
            methods = [f".{name}" for name in names if _BENCHMARK.match(name)]
            methods += [""] if "prepare" in names and node.bases and not methods else []
            inherited = (classes.get(ast.unparse(base), []) for base in node.bases)
            classes[node.name] = list(dict.fromkeys(sum(inherited, methods)))
            if not node.name.startswith("_"):
                yield from (f"{module}.{node.name}{method}" for method in classes[node.name])


def _stand_in(name: str) -> dict[str, Any]:
    return {"name": name, "version": "", "type": "", "unit": "", "params": [], "param_names": []}
