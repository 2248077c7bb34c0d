"""What a benchmark class hands to the harness."""

import dataclasses
import importlib
from collections.abc import Callable, Mapping
from typing import Any

Call = Callable[[], Any]
Check = Callable[[Call], None]


class Skip(NotImplementedError):
    """Raised in `prepare` where a case cannot run on this machine or commit.

    The message says why. It derives from NotImplementedError, which asv takes as a skip.
    """


class WrongResult(AssertionError):
    """Raised where a call did not do its work. It fails the case."""


def _check_left_out(call: Call) -> None:
    """Marks a Job whose author named no check, as against one who said None."""


@dataclasses.dataclass
class Job:
    """One case's work: the call to time, how much it does, and how to check it.

    Parameters
    ----------
    function : callable
        The code under test. The harness times ``function(*arguments)``.
    arguments : tuple
        Its arguments, which are the same for every call.
    nbytes : int
        The fewest bytes that one call must read and write. `Bandwidth` reports them.
    check : callable or None
        ``check(call)`` makes the call once, and raises `WrongResult` unless the work was done.
        It runs before the timed calls and again after them, so it must reset what they change.
        `elementwise_check` and `result_check` make one. None says that the case has no check.
    memory : bool, default False
        Whether the case measures main memory, so that the caches must not help it.
    peers : dict, optional
        Other ways to do the same work, by name. Each takes `arguments`, and returns a call that
        takes none.
    updates : int, optional
        The updates in one call, for cases where their rate says more than bytes do.
    flops : int, optional
        The floating-point operations in one call, which `Throughput` reports.
    wall_clock : bool, default False
        Time a GPU case until the device is idle, instead of by the time for which it is busy. It is
        for work of which the host does a share, or all, such as a staged copy.

    Examples
    --------
    >>> job = Job(np.add, (a, b, out), 3 * out.nbytes, check)  # doctest: +SKIP
    """

    function: Callable[..., Any]
    arguments: tuple
    nbytes: int = 0
    check: Check | None = _check_left_out
    memory: bool = False
    peers: Mapping[str, Callable[..., Call]] = dataclasses.field(default_factory=dict)
    updates: int | None = None
    flops: int | None = None
    wall_clock: bool = False

    def __post_init__(self) -> None:
        if self.check is _check_left_out:
            raise TypeError("a Job needs a check, or check=None to say that it has none")


def kernel(name: str, package: str = "accelkern") -> Any:
    """Fetch a function of the commit under test.

    Call it inside `prepare`, so that a commit that lacks the function skips the case.

    Parameters
    ----------
    name : str
        The function's dotted name within the package, such as ``"random.normal"``.
    package : str, default "accelkern"
        The package to import.

    Returns
    -------
    callable
        The function.

    Raises
    ------
    Skip
        If this commit has nothing of that name.

    Examples
    --------
    >>> kernel("linalg.norm", "numpy")([3, 4]).item()
    5.0
    """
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
