"""What a benchmark class hands to the harness."""

import dataclasses
import importlib
from collections.abc import Callable, Mapping
from typing import Any

Call = Callable[[], Any]


class Skip(NotImplementedError):
    """The case cannot run here; the message says why. asv skips on this base class."""


@dataclasses.dataclass
class Job:
    function: Callable[..., Any]
    arguments: tuple
    # The fewest bytes that one call must move.
    nbytes: int
    # Given the call, makes it once and raises WrongResult unless the work was done.
    check: Callable[[Call], None]
    # Whether the case measures memory, so that the caches must not help it.
    memory: bool = False
    # Each takes `arguments` and returns a call that does the same work another way.
    peers: Mapping[str, Callable[..., Call]] = dataclasses.field(default_factory=dict)
    # The updates in one call, for cases where their rate says more than bytes do.
    updates: int | None = None


def kernel(name: str, package: str = "accelkern") -> Any:
    """A function of the commit under test, by its dotted name; skips where that commit lacks it."""
    found: Any = importlib.import_module(package)
    for part in name.split("."):
        package = f"{package}.{part}"
        try:
            found = getattr(found, part, None) or importlib.import_module(package)
        except ModuleNotFoundError as error:
            if error.name != package:
                raise
            raise Skip(f"this commit has no {package}") from None
    return found
