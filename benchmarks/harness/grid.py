"""How a class declares its cases, and what it compares among them."""

import dataclasses
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

Axes = Mapping[str, Sequence]


class Count(int):
    """An integer that case names show as 16Ki or 32Mi.

    Examples
    --------
    >>> [Count(1000), Count(2**14), Count(2**25)]
    [1000, 16Ki, 32Mi]
    """

    def __repr__(self) -> str:
        for shift, suffix in (30, "Gi"), (20, "Mi"), (10, "Ki"):
            if self and self % (1 << shift) == 0:
                return f"{self >> shift}{suffix}"
        return int.__repr__(self)


@dataclasses.dataclass
class Study:
    """Show each value of one axis as its time over the time of a baseline value.

    Parameters
    ----------
    axis : str
        The axis whose values are compared.
    baseline : object
        The value of that axis that the others are divided by.
    highlight : float, optional
        Tables mark a ratio above this. A ratio never fails anything.

    Examples
    --------
    >>> study = Study("container", baseline="aligned", highlight=1.5)
    """

    axis: str
    baseline: Any
    highlight: float | None = None

    def _mistakes(self, axes: Axes) -> Iterator[str]:
        if not _is_axis(self.axis, axes):
            yield no_such_axis(self.axis, axes)
        elif repr(self.baseline) not in map(repr, axes[self.axis]):  # tables go by the repr
            yield no_such_value(self.axis, self.baseline, axes)
        if self.highlight is not None and not _is_positive_number(self.highlight):
            yield f"highlight must be a positive number, not {self.highlight!r}"

    def describe(self) -> dict[str, Any]:
        """The study as JSON, which asv stores with the benchmark."""
        return {"axis": self.axis, "baseline": repr(self.baseline), "highlight": self.highlight}


@dataclasses.dataclass
class Matrix:
    """Show two axes as the rows and columns of a table.

    Parameters
    ----------
    rows, columns : str
        The names of two different axes.

    Examples
    --------
    >>> study = Matrix("source", "destination")
    """

    rows: str
    columns: str

    def _mistakes(self, axes: Axes) -> Iterator[str]:
        for axis in self.rows, self.columns:
            if not _is_axis(axis, axes):
                yield no_such_axis(axis, axes)
        if self.rows == self.columns:
            yield "rows and columns must be different axes"

    def describe(self) -> dict[str, Any]:
        """The matrix as JSON, which asv stores with the benchmark."""
        return dataclasses.asdict(self)


def combinations(axes: Axes) -> Iterator[dict[str, Any]]:
    """Every case, in the order in which asv numbers them."""
    for values in itertools.product(*axes.values()):
        yield dict(zip(axes, values, strict=True))


def matches(case: Mapping[str, Any], wanted: Mapping[str, Any]) -> bool:
    """Whether the case has the wanted value, or one of a list of them, on each axis named."""
    return all(case[axis] in as_list(values) for axis, values in wanted.items())


def as_list(values: Any) -> list:
    return values if isinstance(values, list) else [values]


def no_such_axis(axis: Any, axes: Axes) -> str:
    return f"there is no axis {axis!r}, only {list(axes)}"


def no_such_value(axis: str, value: Any, axes: Axes) -> str:
    return f"the axis {axis!r} has no value {value!r}, only {list(axes[axis])}"


def _is_axis(name: Any, axes: Axes) -> bool:
    return isinstance(name, str) and name in axes


def _is_positive_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 < value < math.inf
