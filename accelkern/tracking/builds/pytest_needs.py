"""The packages that pytest-benchmark tests need, as the working tree's pyproject.toml has them.

The tests are the working tree's, so every commit gets the same.
"""

import ast
import re
import tomllib
from collections.abc import Container, Iterator
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from ..model.errors import UserError

ADAPTER = b"accelkern.benchmarks.pytest_adapter"
_OF_THE_ADAPTER = "greenlet", "pytest", "pytest-benchmark"
_FOR_TESTS = re.compile(r"test(s|ing)?|bench(es|marks?|marking)?")


def missing(suite: Path, packages: Container[str]) -> list[str]:
    """Without the project's own packages, which keep their versions."""
    wanted = set()
    for tests in _tracked(suite):
        above = (folder / "pyproject.toml" for folder in (tests, *tests.parents))
        file = next(filter(Path.is_file, above), None)
        try:
            declared = declared_in(tomllib.loads(file.read_text("utf-8-sig"))) if file else []
        except (InvalidRequirement, tomllib.TOMLDecodeError) as error:
            raise UserError(
                f"The tests' dependencies cannot be read from {file}: {error}"
            ) from None
        for each in (*declared, *map(Requirement, _OF_THE_ADAPTER)):
            if canonicalize_name(each.name) not in packages:
                wanted.add(str(each))
            elif each.extras:
                each.specifier, each.url = Requirement(each.name).specifier, None
                wanted.add(str(each))
    return sorted(wanted)


def declared_in(settings: dict[str, Any]) -> list[Requirement]:
    """The groups and extras that are named for tests; failing those, the ones that hold pytest."""
    project = settings.get("project", {})
    tables = {
        "group": settings.get("dependency-groups", {}),
        "extra": project.get("optional-dependencies", {}),
    }
    lists = {
        (kind, str(canonicalize_name(name))): entries
        for kind, table in tables.items()
        for name, entries in table.items()
    }

    def expand(key: tuple[str, str], seen: set[tuple[str, str]]) -> Iterator[Requirement]:
        if key in seen:
            return
        seen.add(key)
        for entry in lists.get(key, []):
            if isinstance(entry, dict):
                yield from expand(("group", canonicalize_name(entry["include-group"])), seen)
            elif canonicalize_name((each := Requirement(entry)).name) == own_name:
                for extra in each.extras:
                    yield from expand(("extra", canonicalize_name(extra)), seen)
            else:
                yield each

    own_name = canonicalize_name(project.get("name", ""))
    expanded = {key: list(expand(key, set())) for key in lists}
    chosen = [found for (_, name), found in expanded.items() if _FOR_TESTS.fullmatch(name)]
    for package in "pytest-benchmark", "pytest":
        holders = [
            found
            for found in expanded.values()
            if any(canonicalize_name(each.name) == package for each in found)
        ]
        # The shortest, since a group for everything often includes the one for tests.
        if holders and not any(found in chosen for found in holders):
            chosen.append(min(holders, key=len))
    return [each for found in chosen for each in found]


def _tracked(suite: Path) -> Iterator[Path]:
    """The paths in the suite's calls of the adapter's `track`."""
    for file in suite.rglob("*.py"):
        if ADAPTER not in (text := file.read_bytes()):
            continue
        try:
            nodes = ast.walk(ast.parse(text))
        except SyntaxError:  # importing the suite will say so
            continue
        for node in nodes:
            match node:
                case ast.Call(ast.Name("track"), [_, ast.Constant(str(path)), *_]):
                    yield (file.parent / path).resolve()
                case ast.Call(ast.Name("track")):
                    yield file.parent
