"""Side-by-side tables for the benchmarks that declare a Study or a Matrix."""

import dataclasses
from collections.abc import Iterator, Sequence

from rich import box
from rich.console import Console, Group
from rich.table import Table
from rich.text import Text

from ..tracking import report
from .tables import Measurement

# The measurements that differ on one axis alone, by their value on it.
Row = dict[str, Measurement]


@dataclasses.dataclass
class Pivot:
    """One benchmark's measurements, with the values of `axis` side by side."""

    axis: str
    rows: list[Row]

    @classmethod
    def of(cls, axis: str, measurements: Sequence[Measurement]) -> "Pivot":
        rows: dict[tuple, Row] = {}
        for each in measurements:
            others = dict(each.case.params)
            value = others.pop(axis)
            rows.setdefault(tuple(others.values()), {})[value] = each
        return cls(axis, list(rows.values()))

    @property
    def values(self) -> list[str]:
        """Those that occur, in the order of the grid."""
        benchmark = _any(self.rows[0]).case.benchmark
        declared = benchmark["params"][benchmark["param_names"].index(self.axis)]
        return [value for value in declared if any(value in row for row in self.rows)]

    @property
    def other_axes(self) -> list[str]:
        return [axis for axis in _any(self.rows[0]).case.params if axis != self.axis]

    @property
    def varying_axes(self) -> list[str]:
        cases = [_any(row).case for row in self.rows]
        return [axis for axis in self.other_axes if len({c.params[axis] for c in cases}) > 1]

    def table(self, subject: str, labels: Sequence[str], columns: dict[str, list]) -> Group:
        """A column for each axis in `labels`, then `columns`. The title names the other axes."""
        case = _any(self.rows[0]).case
        fixed = [f"{a} {_plain(case.params[a])}" for a in self.other_axes if a not in labels]
        title = ", ".join([f"{case.benchmark['name'].rpartition('.')[0]}: {subject}", *fixed])
        table = Table(box=box.SIMPLE_HEAD, collapse_padding=True, pad_edge=False)
        for axis in labels:
            table.add_column(Text(axis), overflow="fold")
        for header in columns:
            table.add_column(Text(header), justify="right", overflow="fold")
        for row, *cells in zip(self.rows, *columns.values(), strict=True):
            table.add_row(*(Text(_plain(_any(row).case.params[axis])) for axis in labels), *cells)
        return Group(Text(title, style="bold"), table)


def show(terminal: Console, measurements: Sequence[Measurement]) -> None:
    benchmarks: dict[str, list[Measurement]] = {}
    for each in measurements:
        benchmarks.setdefault(each.case.benchmark["name"], []).append(each)
    for group in benchmarks.values():
        declared = group[0].case.harness.get("study")
        if declared and any(each.value for each in group):
            for table in (_study if "baseline" in declared else _matrix)(group, **declared):
                terminal.print(table)


def _study(
    group: list[Measurement], axis: str, baseline: str, highlight: float | None
) -> Iterator[Group]:
    rows = Pivot.of(axis, group).rows
    paired = Pivot(axis, [row for row in rows if baseline in row])
    alone = Pivot(axis, [row for row in rows if baseline not in row])
    if paired.rows:
        columns = _figures(paired)
        for value in paired.values:
            if value != baseline:
                columns[f"{_plain(value)}\n÷ {_plain(baseline)}"] = [
                    _ratio(row.get(value), row[baseline], highlight) for row in paired.rows
                ]
        legend = "" if highlight is None else f" (* marks ratios above {highlight})"
        yield paired.table(f"by {axis}{legend}", paired.varying_axes, columns)
    if alone.rows:
        yield alone.table(f"without {_plain(baseline)}", alone.varying_axes, _figures(alone))


def _matrix(group: list[Measurement], rows: str, columns: str) -> Iterator[Group]:
    # One small matrix after another, for each combination of the other axes.
    others = [axis for axis in group[0].case.params if axis not in (rows, columns)]
    blocks: dict[tuple, list[Measurement]] = {}
    for each in group:
        blocks.setdefault(tuple(each.case.params[axis] for axis in others), []).append(each)
    for block in blocks.values():
        pivot = Pivot.of(columns, block)
        cells = {
            _plain(value): [_figure(row.get(value)) for row in pivot.rows] for value in pivot.values
        }
        yield pivot.table(f"{rows} × {columns}", [rows], cells)


def _figures(pivot: Pivot) -> dict[str, list[Text]]:
    """Each value's figure, and beside a bandwidth its rate of updates or else its time."""
    columns = {}
    counts = [max(each.details.get("updates") or 0 for each in row.values()) for row in pivot.rows]
    if any(counts):
        columns["updates"] = [Text(f"{count:,}" if count else "") for count in counts]
    for value in pivot.values:
        name, measurements = _plain(value), [row.get(value) for row in pivot.rows]
        if any(counts):
            columns[f"{name}\nM upd/s"] = [*map(_update_rate, measurements)]
        else:
            columns[f"{name}\ntime"] = [*map(_time, measurements)]
        if _any(pivot.rows[0]).case.unit == "GB/s":
            columns[f"{name}\nGB/s"] = [_number(m.value if m else None) for m in measurements]
    return columns


def _seconds(measurement: Measurement | None) -> float | None:
    if measurement is None or not measurement.value:
        return None
    if measurement.case.unit == "GB/s":
        return measurement.details["bytes"] / measurement.value / 1e9
    return measurement.value


def _ratio(measurement: Measurement | None, baseline: Measurement, highlight: float | None) -> Text:
    seconds, baseline_seconds = _seconds(measurement), _seconds(baseline)
    if not (seconds and baseline_seconds):
        return Text()
    ratio = seconds / baseline_seconds
    if highlight is not None and ratio > highlight:
        return Text(f"* {ratio:.2f}", style="bold yellow")
    return Text(f"{ratio:.2f}")


def _update_rate(measurement: Measurement | None) -> Text:
    if measurement and (seconds := _seconds(measurement)) and measurement.details.get("updates"):
        return _number(measurement.details["updates"] / seconds / 1e6)
    return _absence(measurement)


def _time(measurement: Measurement | None) -> Text:
    seconds = _seconds(measurement)
    return Text(report.figure(seconds, "seconds")) if seconds else _absence(measurement)


def _figure(measurement: Measurement | None) -> Text:
    if measurement and measurement.value:
        return Text(report.figure(measurement.value, measurement.case.unit))
    return _absence(measurement)


def _number(value: float | None) -> Text:
    return Text(report.figure(value, "unit"))


def _absence(measurement: Measurement | None) -> Text:
    problem = measurement and measurement.problem
    return Text(type(problem).__name__.lower() if problem else "")


def _any(row: Row) -> Measurement:
    return next(iter(row.values()))


def _plain(value: str) -> str:
    """A parameter without its repr's quotes."""
    return value.strip("'")
