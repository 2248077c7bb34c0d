"""Side-by-side tables for the benchmarks that declare a Study or a Matrix."""

import dataclasses
from collections.abc import Iterator, Sequence

from rich import box
from rich.console import Console, Group
from rich.table import Table
from rich.text import Text

from ..model.figure import Figure, margin_of_ratio
from ..model.units import format_figure
from .figures import cell, plus_or_minus

# The figures that differ on one axis alone, by their value on it.
Row = dict[str, Figure]


@dataclasses.dataclass
class Pivot:
    """One benchmark's figures, with the values of `axis` side by side."""

    axis: str
    rows: list[Row]

    @classmethod
    def of(cls, axis: str, figures: Sequence[Figure]) -> "Pivot":
        rows: dict[tuple, Row] = {}
        for each in figures:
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


def show(terminal: Console, figures: Sequence[Figure]) -> None:
    benchmarks: dict[str, list[Figure]] = {}
    for each in figures:
        benchmarks.setdefault(each.case.benchmark["name"], []).append(each)
    for group in benchmarks.values():
        declared = group[0].case.harness.get("study")
        if declared and any(each.value for each in group):
            for table in (_study if "baseline" in declared else _matrix)(group, **declared):
                terminal.print(table)


def _study(
    group: list[Figure], axis: str, baseline: str, highlight: float | None
) -> Iterator[Group]:
    rows = Pivot.of(axis, group).rows
    paired = Pivot(axis, [row for row in rows if baseline in row])
    alone = Pivot(axis, [row for row in rows if baseline not in row])
    if paired.rows:
        columns = _columns(paired)
        for value in paired.values:
            if value != baseline:
                columns[f"{_plain(value)}\n÷ {_plain(baseline)}"] = [
                    _ratio(row.get(value), row[baseline], highlight) for row in paired.rows
                ]
        legend = "" if highlight is None else f" (* marks ratios above {highlight})"
        yield paired.table(f"by {axis}{legend}", paired.varying_axes, columns)
    if alone.rows:
        yield alone.table(f"without {_plain(baseline)}", alone.varying_axes, _columns(alone))


def _matrix(group: list[Figure], rows: str, columns: str) -> Iterator[Group]:
    # One small matrix after another, for each combination of the other axes.
    others = [axis for axis in group[0].case.params if axis not in (rows, columns)]
    blocks: dict[tuple, list[Figure]] = {}
    for each in group:
        blocks.setdefault(tuple(each.case.params[axis] for axis in others), []).append(each)
    for block in blocks.values():
        pivot = Pivot.of(columns, block)
        cells = {
            _plain(value): [_cell(row.get(value)) for row in pivot.rows] for value in pivot.values
        }
        yield pivot.table(f"{rows} × {columns}", [rows], cells)


def _columns(pivot: Pivot) -> dict[str, list[Text]]:
    """Each value's figure, and beside a bandwidth its rate of updates or else its time."""
    columns = {}
    counts = [max(each.details.get("updates") or 0 for each in row.values()) for row in pivot.rows]
    if any(counts):
        columns["updates"] = [Text(f"{count:,}" if count else "") for count in counts]
    for value in pivot.values:
        name, figures = _plain(value), [row.get(value) for row in pivot.rows]
        if any(counts):
            columns[f"{name}\nM upd/s"] = [*map(_update_rate, figures)]
        else:
            columns[f"{name}\ntime"] = [*map(_time, figures)]
        if _any(pivot.rows[0]).case.unit == "GB/s":
            columns[f"{name}\nGB/s"] = [_number(each.value if each else None) for each in figures]
    return columns


def _seconds(figure: Figure | None) -> float | None:
    if figure is None or not figure.value:
        return None
    if count := {"GB/s": "bytes", "GFLOP/s": "flops"}.get(figure.case.unit):
        return figure.details[count] / figure.value / 1e9
    return figure.value


def _ratio(figure: Figure | None, baseline: Figure, highlight: float | None) -> Text:
    seconds, baseline_seconds = _seconds(figure), _seconds(baseline)
    if not (figure and seconds and baseline_seconds):
        return Text()
    ratio = seconds / baseline_seconds
    text = f"{ratio:.2f}" + plus_or_minus(margin_of_ratio(figure.error, baseline.error))
    if highlight is not None and ratio > highlight:
        return Text(f"* {text}", style="bold yellow")
    return Text(text)


def _update_rate(figure: Figure | None) -> Text:
    if figure and (seconds := _seconds(figure)) and figure.details.get("updates"):
        return _number(figure.details["updates"] / seconds / 1e6)
    return _cell(figure if figure and figure.problem else None)


def _time(figure: Figure | None) -> Text:
    seconds = _seconds(figure)
    return Text(format_figure(seconds, "seconds")) if seconds else _cell(figure)


def _number(value: float | None) -> Text:
    return Text(format_figure(value, ""))


def _cell(figure: Figure | None) -> Text:
    return Text(cell(figure) if figure else "")


def _any(row: Row) -> Figure:
    return next(iter(row.values()))


def _plain(value: str) -> str:
    """A parameter without its repr's quotes."""
    return value.strip("'")
