import doctest
import subprocess
import sys
import time

import pytest

from accelkern.tracking import api, compare, measure


def spin(seconds):
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        pass


def test_the_examples_of_the_docstrings_run():
    failed, tried = doctest.testmod(api)
    assert tried and not failed


def test_a_measurement_and_its_tables():
    found = measure(lambda: spin(1e-3), nbytes=2e6, flops=4e6)
    assert found.seconds >= 1e-3 and found.interval[0] <= found.seconds <= found.interval[1]
    headings, cells = str(found).splitlines()
    assert headings.split() == ["time", "95%", "interval", "bandwidth", "rate"]
    assert f"{2e6 / found.seconds / 1e9:#.4g} GB/s" in cells and "GFLOP/s" in cells
    assert found._repr_html_().count("<td>") == 4


def test_three_times_the_work_is_slower_and_the_reverse_faster():
    found = compare(lambda: spin(1e-4), lambda: spin(3e-4))
    assert found.verdict == "slower" and found.interval[0] <= found.ratio <= found.interval[1]
    assert found.base.seconds < found.head.seconds and f"{found.ratio:.3f}" in str(found)
    assert compare(lambda: spin(3e-4), lambda: spin(1e-4)).verdict == "faster"


def test_calls_are_not_timed_while_they_still_speed_up():
    costs = iter([0.2, 0.1, 0.05, 0.025])
    assert measure(lambda: time.sleep(next(costs, 0))).interval[1] < 0.0125


async def never_awaited():
    pass


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: measure(3), TypeError, "expected a callable"),
        (lambda: measure(never_awaited), TypeError, "never runs"),
        (lambda: measure(int, nbytes=0), ValueError, "nbytes is 0"),
        (lambda: compare(int, int, factor=0.05), ValueError, "must be above 1"),
        (lambda: compare(int, lambda: 1 / 0), ZeroDivisionError, "division"),
    ],
)
def test_mistakes_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_it_imports_neither_asv_nor_numba():
    script = """
import sys
from accelkern.tracking import compare, measure
measure(int), compare(int, int)
print(sorted({"asv", "asv_runner", "numba", "llvmlite", "cupy"} & sys.modules.keys()))"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
