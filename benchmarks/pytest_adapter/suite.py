"""Turns pytest-benchmark tests into asv benchmarks: a class for each file, a method for each test.

This folder has no __init__.py, so that asv does not import it with the suite around it. It runs
in the project's environment, under any Python from 3.9, and needs only pytest-benchmark and
greenlet.
"""

from __future__ import annotations

import ast
import hashlib
import inspect
import re
import sys
import textwrap
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

from .imports import Imports
from .running import RunningTest
from .session import Session


def track(module: str, path: str, *arguments: str, version: object = None) -> None:
    """Give a module of an asv suite the benchmarks of the pytest-benchmark tests under a path.

    Parameters
    ----------
    module
        The module's `__name__`.
    path
        A file or folder of tests, relative to the module's folder.
    arguments
        For pytest, after the project's `addopts`, such as `"-m", "not slow"`.
    version
        asv's version of all these benchmarks. By default each has a hash of its test's body.
    """
    namespace = vars(sys.modules[module])
    tests = Path(namespace["__file__"]).parent.joinpath(path).resolve()
    if not tests.exists():
        raise FileNotFoundError(f"there are no tests at {path}")
    suite = Path(sys.modules[module.partition(".")[0]].__path__[0]).resolve()
    session = Session(tests, arguments, Imports(tests, suite))

    files: dict[Path, dict[str, dict[str, pytest.Function]]] = defaultdict(dict)
    for item in session.items:
        classes = [node.name for node in item.listchain() if isinstance(node, pytest.Class)]
        name = "time_" + "__".join([*classes, item.originalname])
        label = item.name[len(item.originalname) + 1 : -1]
        files[item.path].setdefault(name, {})[label] = item
    for file, functions in files.items():
        methods = {name: _benchmark(session, items, version) for name, items in functions.items()}
        name = _class_name(file, tests)
        namespace[name] = type(name, (), {**methods, "__module__": module})
    for file, error in session.errors.items():
        name = _class_name(file, tests)
        namespace[name] = _unimportable(name, error, session)


def _class_name(file: Path, tests: Path) -> str:
    parts = file.with_name(file.stem).relative_to(tests if tests.is_dir() else tests.parent).parts
    return re.sub(r"\W", "_", "__".join(parts)).lstrip("_") or "tests"


def _benchmark(session: Session, items: dict[str, pytest.Function], version: object) -> Callable:
    """One test, with pytest's ids for its parameters as the only axis."""
    first, test = next(iter(items.values())), RunningTest(session)

    def time_test(self: object, label: str = "") -> None:
        test.call()

    def setup(label: str = "") -> None:
        test.set_up(items[label])

    def teardown(label: str = "") -> None:
        test.tear_down()

    source = _source(first.function)
    setup.pretty_source = ""  # type: ignore[attr-defined]
    vars(time_test).update(
        setup=setup,
        teardown=teardown,
        params=[list(items)] if hasattr(first, "callspec") else [],
        param_names=["id"],
        pretty_source=source,
        version=_hash_of_body(source) if version is None else version,
        sources=list(map(str, session.imports.sources)),
        running_test=test,
    )
    return time_test


def _unimportable(name: str, error: str, session: Session) -> type:
    """Stands for a file that pytest cannot collect, so that its tests fail instead of vanishing."""

    def time_import(self: object) -> None:
        raise ImportError(error)

    class AnyTestFails(type):
        def __getattr__(cls, attribute: str) -> Any:
            raise ImportError(error) if attribute.startswith("time_") else AttributeError(attribute)

    vars(time_import).update(version=1, sources=list(map(str, session.imports.sources)))
    return AnyTestFails(name, (), {"time_import": time_import})


def _source(function: Callable) -> str:
    try:
        return textwrap.dedent(inspect.getsource(function))
    except (OSError, TypeError):
        return ""


def _hash_of_body(source: str) -> str:
    """Comments, layout, a docstring and decorators do not count: a new parameter keeps history."""
    try:
        (function,) = ast.parse(source).body
        assert isinstance(function, (ast.FunctionDef, ast.AsyncFunctionDef))
        body = function.body[ast.get_docstring(function) is not None :]
        source = "".join(map(ast.unparse, body))
    except (AssertionError, SyntaxError, ValueError):  # a lambda, or a string at the margin
        pass
    # Versions of Python differ in the quotes and brackets that they write.
    return hashlib.sha256(re.sub(r"""[\s'"()]""", "", source).encode()).hexdigest()[:16]
