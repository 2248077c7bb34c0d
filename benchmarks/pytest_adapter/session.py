"""A pytest session that stops whenever it has something for the worker, and goes on when told.

pytest wants to drive, and so does the worker. So pytest runs in a greenlet: a second call stack
in the same thread. A test can then wait inside `benchmark(f)`, with its fixtures and `with` blocks
alive, while the worker calls `f`. A thread would not do, since database connections, CUDA streams
and `torch.no_grad()` belong to the thread that made them, and a process with two cannot fork.
"""

from __future__ import annotations

import os
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import Any

import greenlet
import pytest

from .imports import Imports

# Whatever `addopts` says: the tests run here, once, with no tracer and no time limit of pytest's.
_OPTIONS: dict[str, object] = {
    "benchmark_compare": [],
    "benchmark_compare_fail": None,
    "benchmark_cprofile": None,
    "benchmark_enable": True,
    "benchmark_skip": False,
    "capture": "no",
    "collectonly": False,
    "cov_source": [],
    "dist": "no",
    "doctestmodules": False,
    "forked": False,
    "maxfail": 0,
    "no_cov": True,
    "numprocesses": 0,
    "reruns": 0,
    "timeout": 0,
    "usepdb": False,
}


class Session:
    """Collects when it is made. Its methods named pytest_* make it a plugin of that session.

    It is never finished: cases are forked from it, and each would undo what the others need.
    """

    def __init__(self, tests: Path, arguments: Sequence[str], imports: Imports) -> None:
        self.imports = imports
        # The tests that use the fixture, and why each file that seems to hold some is unreadable.
        self.items: list[pytest.Function] = []
        self.errors: dict[Path, str] = {}
        # Of the test that runs or ran last.
        self.reports: list[pytest.TestReport] = []
        self._has_own_arguments, self._cannot_start = bool(arguments), ""

        scratch = Path.cwd()
        self._options = {
            **_OPTIONS,
            "basetemp": str(scratch / "pytest-tmp"),
            "benchmark_storage": str(scratch / "pytest-benchmark"),
        }
        command = [str(tests), "-qq", "-o", f"cache_dir={scratch / 'pytest-cache'}", *arguments]
        self._pytest = greenlet.greenlet(lambda _: pytest.main(command, plugins=[self]))
        os.chdir(imports.checkout)  # where tests expect to find their files
        try:
            status = self.resume()
        finally:
            os.chdir(scratch)
        if self._pytest.dead:
            raise ImportError(f"pytest does not start: {self._cannot_start or repr(status)}")
        if not self.items and not self.errors:
            raise ImportError(f"pytest finds no test in {tests.name} that uses `benchmark`")

    def run(self, item: pytest.Function) -> Any:
        """Start a test. Returns what it pauses with, or None at its end."""
        self.reports.clear()
        os.chdir(self.imports.checkout)
        return self.resume(item)

    def resume(self, message: object = None) -> Any:
        answer = self._pytest.switch(message)
        # Settings such as `np.errstate` and decimal's are context variables.
        if not self._pytest.dead:
            greenlet.getcurrent().gr_context = self._pytest.gr_context
        return answer

    def pause(self, message: object = None) -> Any:
        """From inside pytest: make `run` or `resume` return the message, and wait."""
        assert self._pytest.parent is not None
        return self._pytest.parent.switch(message)

    def end_fixtures(self) -> None:
        """Tear down those of a wider scope than a function's."""
        self._session._setupstate.teardown_exact(None)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(
        self, early_config: pytest.Config
    ) -> Generator[None, Any, None]:
        options = early_config.known_args_namespace
        vars(options).update(self._options)
        self.imports.install(import_parents=options.importmode == "importlib")
        yield

    @pytest.hookimpl(hookwrapper=True)
    def pytest_cmdline_parse(self) -> Generator[None, Any, None]:
        outcome = yield
        if outcome.excinfo:
            self._cannot_start = str(outcome.excinfo[1])
        else:
            vars(outcome.get_result().option).update(self._options)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, None]:
        report = (yield).get_result()
        path = collector.path
        if report.failed and (path.is_dir() or b"benchmark" in path.read_bytes()):
            cause = report.longreprtext.strip().splitlines()[-1].removeprefix("E ").strip()
            self.errors[path] = f"pytest cannot collect {collector.nodeid}: {cause}"

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[Any]) -> Generator[None, Any, None]:
        items[:] = [item for item in items if "benchmark" in getattr(item, "fixturenames", ())]
        written = list(items)  # plugins may shuffle them
        yield
        selected = set(items)
        self.items = [item for item in written if item in selected]
        # With `-m "not benchmark"`, a project only keeps them out of its everyday test run.
        if not self.items and not self._has_own_arguments:
            self.items = written

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> None:
        self._session = session
        while True:
            item = self.pause()
            # With its parent as what comes next, only the test's own fixtures end with it.
            item.ihook.pytest_runtest_protocol(item=item, nextitem=item.parent)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self.reports.append(report)
