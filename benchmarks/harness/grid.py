"""How a class declares its parameters, and what it compares among them."""

import dataclasses
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any


class Count(int):
    """A number that case names show as 16Ki or 32Mi."""

    def __repr__(self) -> str:
        for shift, suffix in (30, "Gi"), (20, "Mi"), (10, "Ki"):
            if self and self % (1 << shift) == 0:
                return f"{self >> shift}{suffix}"
        return int.__repr__(self)


@dataclasses.dataclass
class Study:
    """Show each value of one axis as its time over the time of the baseline value."""

    axis: str
    baseline: Any
    highlight: float | None = None

    def fits(self, axes: Mapping[str, Sequence]) -> bool:
        return repr(self.baseline) in map(repr, axes.get(self.axis, ()))

    def describe(self) -> dict[str, Any]:
        return {"axis": self.axis, "baseline": repr(self.baseline), "highlight": self.highlight}


@dataclasses.dataclass
class Matrix:
    """Show two axes as the rows and columns of a table."""

    rows: str
    columns: str

    def fits(self, axes: Mapping[str, Sequence]) -> bool:
        return len({self.rows, self.columns} & axes.keys()) == 2

    def describe(self) -> dict[str, Any]:
        return dataclasses.asdict(self)


def combinations(axes: Mapping[str, Sequence]) -> Iterator[dict[str, Any]]:
    """Every case, in the order in which asv numbers them."""
    for values in itertools.product(*axes.values()):
        yield dict(zip(axes, values, strict=True))


def matches(case: Mapping[str, Any], wanted: Mapping[str, Any]) -> bool:
    """Whether the case has the wanted value, or one of a list of them, on each axis named."""
    return all(
        case[axis] in (values if isinstance(values, list) else [values])
        for axis, values in wanted.items()
    )
