"""Takes the tests from the working tree, and the project's code from the commit under test.

Left alone, pytest puts the checkout on sys.path, and every commit would be measured with the
checkout's code. Tests inside the package make it harder: `mylib` must be the commit's while
`mylib.tests` is the working tree's, whether or not the commit's wheel has a copy.
"""

from __future__ import annotations

import importlib
import os
import re
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

_TEST_FOLDER = re.compile(r"_?tests?")
_BENCHMARK_FOLDER = re.compile(r"_?bench(es|marks?)?")
_TEST_FILE = re.compile(r"(conftest|(test|bench)_.*|.*_test)\.py")
_TOP_OF_A_PROJECT = "pyproject.toml", "setup.py", ".git"


class Imports:
    """A finder for `sys.meta_path`."""

    def __init__(self, tests: Path, suite: Path) -> None:
        self.checkout = next(
            folder
            for folder in (tests, *tests.parents)
            if any((folder / name).exists() for name in _TOP_OF_A_PROJECT)
            or folder == folder.parent
        )
        # The files and folders that are test code.
        self.sources = sorted(set(_test_code(tests, self.checkout)))
        self._suite, self._path_before = suite, list(sys.path)
        self._installed = {Path(sysconfig.get_path(name)) for name in ("purelib", "platlib")}
        self._by_name = {
            _module_name(source): source for source in self.sources if _is_in_a_package(source)
        }

    def install(self, import_parents: bool) -> None:
        """Call this after pytest has put its own finder first."""
        sys.meta_path.insert(0, self)
        # A child started with `python -m` or `-c` in the checkout would import from there.
        os.environ["PYTHONSAFEPATH"] = "1"
        if import_parents:  # pytest's importlib mode would load them by path, and ask no finder
            for name in self._by_name:
                if "." in name:
                    importlib.import_module(name.rpartition(".")[0])

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: object = None
    ) -> ModuleSpec | None:
        if source := self._by_name.get(name):
            # Through the other finders, of which pytest's rewrites assertions.
            others = (finder for finder in sys.meta_path if not isinstance(finder, Imports))
            found = (finder.find_spec(name, [str(source.parent)], None) for finder in others)
            return next(filter(None, found), None)
        # Within a package, only a namespace has a choice of folders.
        if path is not None and len(path) < 2:
            return None
        folders = self._path_before if path is None else list(filter(self._is_installed, path))
        spec = PathFinder.find_spec(name, folders)
        if spec and spec.origin and self._is_installed(spec.origin):
            is_in_checkout = PathFinder.find_spec(name, path) != spec
            return spec if is_in_checkout else None
        return None

    def prove(self) -> None:
        """Fail if the checkout's copy of an installed file was imported, under whatever name."""
        exempt = [*self.sources, self._suite]
        for name, module in list(sys.modules.items()):
            text = str(getattr(module, "__dict__", {}).get("__file__"))
            if "site-packages" in text or not text.startswith(str(self.checkout) + os.sep):
                continue
            if any(Path(text).is_relative_to(place) for place in exempt):
                continue
            parts = Path(text).relative_to(self.checkout).parts
            tails = (parts[start:] for start in range(len(parts)))
            if any(site.joinpath(*tail).exists() for tail in tails for site in self._installed):
                raise ImportError(
                    f"{name} came from the working tree's {'/'.join(parts)}, "
                    "not from the commit under test"
                )

    def _is_installed(self, path: str) -> bool:
        return any(Path(path).is_relative_to(site) for site in self._installed)


def _test_code(tests: Path, checkout: Path) -> Iterator[Path]:
    """Goes by the usual names, since a package may hold tests beside its own modules."""
    above = [folder for folder in (tests, *tests.parents) if folder.is_relative_to(checkout)]
    yield from filter(Path.exists, (folder / "conftest.py" for folder in above))
    whole = [folder for folder in above[:-1] if _TEST_FOLDER.fullmatch(folder.name)]
    nearest = tests if tests.is_dir() else tests.parent
    if whole:
        yield whole[-1]
    elif nearest != checkout and _BENCHMARK_FOLDER.fullmatch(nearest.name):
        yield nearest
    elif tests.is_file():
        yield tests
    else:
        yield from _test_code_below(tests)


def _test_code_below(folder: Path) -> Iterator[Path]:
    for path in folder.iterdir():
        if (_TEST_FOLDER if path.is_dir() else _TEST_FILE).fullmatch(path.name):
            yield path
        elif path.is_dir() and path.name.isidentifier():
            is_foreign = path.is_symlink() or (path / "pyvenv.cfg").exists()
            yield from () if is_foreign else _test_code_below(path)


def _is_in_a_package(source: Path) -> bool:
    return any((folder / "__init__.py").exists() for folder in (source, source.parent))


def _module_name(source: Path) -> str:
    parts, folder = [source.stem], source.parent
    while (folder / "__init__.py").exists():
        parts.insert(0, folder.name)
        folder = folder.parent
    return ".".join(parts)
