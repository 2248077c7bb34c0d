"""All that the experiment knows of the things that it measures."""

import contextlib
from collections.abc import Mapping
from typing import Any, Protocol

from ..model.case import Case


class Worker(Protocol):
    """Runs cases, one at a time. Every method but `open` and `warm_up` may raise Skipped or Failed.

    After a failure, the next case opens with nothing left of the last.
    """

    # What is known of the last case beside its samples, such as the clock that timed it.
    details: Mapping[str, Any]

    def open(self, case: Case) -> None:
        """Start to set the case up. It may return at once, so that two workers set up together."""

    def warm_up(self) -> None:
        """Prepare for turns. It too may return at once."""

    def wait(self) -> None:
        """Until `open` or `warm_up` is done."""

    def turn(self) -> Mapping[str, float]:
        """One sample: the figure in the case's unit, and any second measures, by name."""

    def close(self) -> Mapping[str, float]:
        """Check the case and tear it down. Returns the second measures that are taken once."""


class Subject(Protocol):
    """A thing to measure, such as the build of a commit or a Python callable."""

    def start(self) -> contextlib.AbstractContextManager[Worker]:
        """A worker that shares as little luck as it can with earlier ones."""
