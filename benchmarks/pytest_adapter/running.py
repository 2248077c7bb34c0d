"""One case of a test, from its fixtures through the timed calls to its assertions."""

from __future__ import annotations

import atexit
import contextlib
import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pytest
from pytest_benchmark.fixture import BenchmarkFixture

from .session import Session

_PEDANTIC = BenchmarkFixture.pedantic


class FailedTest(Exception):
    pass


class Request:
    """What a test asks to have timed. The arguments are those of `benchmark.pedantic`."""

    def __init__(
        self,
        target: Callable,
        args: Sequence = (),
        kwargs: Mapping | None = None,
        setup: Callable | None = None,
        teardown: Callable | None = None,
        rounds: int = 1,
        warmup_rounds: int = 0,
        iterations: int = 1,
    ) -> None:
        if inspect.iscoroutinefunction(target):
            raise TypeError("`benchmark` does not await, so it would time none of the work")
        self.call = functools.partial(target, *args, **(kwargs or {}))
        self._target, self._args, self._kwargs = target, args, kwargs or {}
        self._setup, self._teardown = setup, teardown
        # Such a test times a first call, as of a JIT, or one that uses its input up.
        self.is_single = setup is None and (rounds, warmup_rounds, iterations) == (1, 0, 1)
        self.has_hooks = self.is_single or setup is not None or teardown is not None

    def set_up(self) -> None:
        if self._setup and (arguments := self._setup()):
            self._args, self._kwargs = arguments
            self.call = functools.partial(self._target, *self._args, **self._kwargs)

    def tear_down(self) -> None:
        if self._teardown:
            self._teardown(*self._args, **self._kwargs)


class RunningTest:
    """asv calls `set_up` and `tear_down` around every sample, and the worker `finish` after all.

    The first `set_up` runs the test as far as its use of `benchmark`, where it then waits.
    """

    def __init__(self, session: Session) -> None:
        self._session = session
        self._request: Request | None = None  # while the test waits
        self._has_paused = self._needs_tear_down = False
        # What the only call returned, where the test allows only one.
        self._results: list[Any] = []
        self.call: Callable[[], object]

    @property
    def has_hooks(self) -> bool:
        """Whether anything has to happen between two calls."""
        return self._request is not None and self._request.has_hooks

    def set_up(self, item: pytest.Function) -> None:
        request = self._request or self._start(item)
        request.set_up()
        self._needs_tear_down, self.call = True, request.call
        if request.is_single:
            self.call = lambda: self._results.append(request.call())

    def tear_down(self) -> None:
        if self._results:  # the next call needs a new run of the test
            self.finish()
        else:
            self._end_round()

    def finish(self) -> None:
        """Let the test go on to its assertions, and raise if it fails."""
        if self._request is not None:
            self._end_round()
            self._request = None
            self._session.resume()
            self._raise_failure()
            self._session.imports.prove()

    def close(self) -> None:
        """End every fixture. Whoever has not called `finish` wants no check."""
        with contextlib.suppress(FailedTest, ImportError):
            self.finish()
        self._session.end_fixtures()

    def _start(self, item: pytest.Function) -> Request:
        # The fixture stays pytest-benchmark's own, with `extra_info`, `group` and `weave`.
        fixture: Any = BenchmarkFixture
        fixture.pedantic = lambda *args, **kwargs: self._pedantic(*args, **kwargs)
        fixture.__call__ = lambda own, target, /, *args, **kwargs: self._pedantic(
            own, target, args, kwargs, warmup_rounds=1
        )
        atexit.unregister(self.close)
        atexit.register(self.close)  # for `accelkern loop` and `asv profile`
        self._has_paused = False
        self._request = self._session.run(item)
        if self._request is None:
            self._raise_failure()
            skipped = [_reason(report) for report in self._session.reports if report.skipped]
            raise NotImplementedError(skipped[0] if skipped else "the test timed nothing")
        return self._request

    def _pedantic(self, fixture: BenchmarkFixture, /, *args: Any, **kwargs: Any) -> Any:
        """Runs inside the test, in the place of the fixture's methods."""
        if self._has_paused:
            raise TypeError("a test can use `benchmark` only once")
        request = Request(*args, **kwargs)
        if not request.is_single:  # a first call may compile, and must not become a sample
            request.set_up()
            request.call()
            request.tear_down()
        self._has_paused = True
        self._session.pause(request)

        # The real method fills `benchmark.stats`, which some tests read.
        fixture.disabled = False  # as it is where xdist's variables are set
        if self._results:
            return _PEDANTIC(fixture, self._results.pop)
        request.set_up()
        result = _PEDANTIC(fixture, request.call)
        request.tear_down()
        return result

    def _end_round(self) -> None:
        if self._request is not None and self._needs_tear_down:
            self._needs_tear_down = False
            self._request.tear_down()

    def _raise_failure(self) -> None:
        for report in self._session.reports:
            if report.failed:
                print(report.longreprtext)
                raise FailedTest(f"{report.nodeid}: {_reason(report)}")


def _reason(report: pytest.TestReport) -> str:
    if hasattr(report, "wasxfail"):
        return f"expected to fail: {report.wasxfail}"
    if isinstance(report.longrepr, tuple):
        return report.longrepr[2].removeprefix("Skipped: ")
    if crash := getattr(report.longrepr, "reprcrash", None):
        return crash.message.partition("\n")[0]
    lines = report.longreprtext.splitlines()
    return next((line[1:].strip() for line in lines if line.startswith("E ")), lines[-1])
