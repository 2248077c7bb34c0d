import io

import pytest
from rich.console import Console

from accelkern.tracking.model.case import cases_of
from accelkern.tracking.model.errors import Failed, Skipped
from accelkern.tracking.model.figure import Figure
from accelkern.tracking.reports import studies
from benchmarks.harness import Bandwidth, Matrix, Study


def lines(study, axes, figures, unit="GB/s", **details):
    """What is printed, in single spaces, for made-up figures of some of a grid's cases."""
    benchmark = {
        "name": "suite.Thing.track_bandwidth",
        "unit": unit,
        "param_names": list(axes),
        "params": [[repr(value) for value in values] for values in axes.values()],
        "accelkern": {"study": study and study.describe()},
    }
    measurements = [
        Figure(case, problem=figure)
        if isinstance(figure, Exception)
        else Figure(case, [figure], {"bytes": 8_000_000, **details})
        for case, figure in zip(cases_of(benchmark), figures, strict=True)
        if figure is not None
    ]
    output = io.StringIO()
    studies.show(Console(file=output, width=120), measurements)
    return [" ".join(line.split()) for line in output.getvalue().splitlines() if line.strip(" ─")]


BOXES = {"backend": ["cpu"], "width": [2, 4, 5], "box": ["packed", "aligned"]}


def test_times_stand_side_by_side_with_ratios_and_the_unpaired_apart():
    printed = lines(Study("box", "aligned", highlight=1.5), BOXES, [8, 12, 2, 8, 4, None])
    assert printed == [
        "suite.Thing: by box (* marks ratios above 1.5), backend cpu",
        "packed packed aligned aligned packed",
        "width time GB/s time GB/s ÷ aligned",
        "2 1.000 ms 8.000 666.7 µs 12.00 1.50",
        "4 4.000 ms 2.000 1.000 ms 8.000 * 4.00",
        "suite.Thing: without aligned, backend cpu, width 5",
        "packed packed",
        "time GB/s",
        "2.000 ms 4.000",
    ]


def test_updates_are_shown_with_their_rate():
    axes = {"slots": [1, 8], "access": ["plain", "atomic"]}
    printed = lines(Study("access", "plain"), axes, [8, 0.5, 8, 4], updates=2_000_000)
    assert printed[-2:] == [
        "1 2,000,000 2000 8.000 125.0 0.5000 16.00",
        "8 2,000,000 2000 8.000 1000 4.000 2.00",
    ]


def test_a_slower_latency_has_a_ratio_above_one():
    axes = {"form": ["raw", "view", "copy"]}
    printed = lines(Study("form", "raw"), axes, [2e-6, 3e-6, 1e-6], unit="seconds")
    assert printed[-1] == "2.000 µs 3.000 µs 1.000 µs 1.50 0.50"


def test_a_case_without_a_figure_is_named_and_has_no_ratio():
    figures = [Failed("wrong"), 8, 8, Skipped("no room"), None, None]
    assert lines(Study("box", "aligned"), BOXES, figures)[-2:] == [
        "2 failed 1.000 ms 8.000",
        "4 1.000 ms 8.000 skipped",
    ]


def test_a_matrix_is_printed_for_each_combination_of_the_other_axes():
    axes = {"source": ["host", "device"], "to": ["host", "device"], "row": [4, 64]}
    assert lines(Matrix("source", "to"), axes, [None, 1, 2, 3, 4, 5, 6, Failed("wrong")]) == [
        "suite.Thing: source × to, row 64",
        "source host device",
        "host 1.000 GB/s 3.000 GB/s",
        "device 5.000 GB/s failed",
        "suite.Thing: source × to, row 4",
        "source host device",
        "host 2.000 GB/s",
        "device 4.000 GB/s 6.000 GB/s",
    ]


def test_names_are_not_read_as_markup():
    axes = {"[/axis]": ["[red]a", ":smile:"], "form": ["[/b]", "c"]}
    printed = "\n".join(lines(Study("form", "[/b]"), axes, [1, 2, 3, 4]))
    assert all(text in printed for text in ("[/axis]", "[red]a", ":smile:", "÷ [/b]"))


def test_nothing_is_printed_without_a_study_or_without_figures():
    assert lines(None, BOXES, [1] * 6) == []
    assert lines(Study("box", "aligned"), BOXES, [Skipped("no GPU")] * 6) == []


@pytest.mark.parametrize(
    "study",
    [Study("bax", "aligned"), Study("box", "loose"), Matrix("box", "box"), Matrix("a", "b")],
)
def test_a_study_of_what_the_grid_lacks_is_refused_before_anything_is_measured(study):
    with pytest.raises(ValueError, match="Thing declares"):
        type("Thing", (Bandwidth,), {"axes": BOXES, "study": study, "prepare": lambda self: None})
