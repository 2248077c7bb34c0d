"""All that the experiment knows of the things that it measures."""

import contextlib
from typing import Protocol

from ..model.case import Case


class Worker(Protocol):
    """Runs cases, one at a time. Every method but `open` may raise Skipped or Failed."""

    def open(self, case: Case) -> None:
        """Start to set the case up. It may return at once, so that two workers set up together."""

    def wait_until_open(self) -> None: ...

    def turn(self) -> float:
        """One sample, in the case's unit."""

    def close(self) -> None:
        """Tear the case down."""


class Subject(Protocol):
    """A thing to measure, such as the build of a commit or a Python callable."""

    def start(self) -> contextlib.AbstractContextManager[Worker]:
        """A worker that shares as little luck as it can with earlier ones."""
