import pytest

from accelkern.tracking.model.units import format_figure


@pytest.mark.parametrize(
    ("value", "unit", "text"),
    [
        (999.96, "GB/s", "1000 GB/s"),
        (50, "GB/s", "50.00 GB/s"),
        (0.00099999, "seconds", "1.000 ms"),
        (2.5e-7, "seconds", "250.0 ns"),
        (8e6, "bytes", "8.000 MB"),
        (240, "bytes", "240 B"),
        (223, "cohorts", "223 cohorts"),
        (16279, "tasks", "16279 tasks"),
        (-1.5, "unit", "-1.500"),
        (float("inf"), "unit", "inf"),
    ],
)
def test_figures_as_text(value, unit, text):
    assert format_figure(value, unit) == text
