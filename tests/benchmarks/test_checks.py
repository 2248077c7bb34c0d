"""Checks pass honest kernels and fail the others."""

import numpy as np
import pytest

from benchmarks.harness import Job, WrongResult, elementwise_check, result_check


def returning(function, oracle, dtype="float32", **options):
    def prepare(device):
        x = device.input(0, (50, 60), dtype)
        return Job(function, (x,), x.nbytes, result_check(device, oracle, [x], **options))

    return prepare


@pytest.mark.parametrize(
    ("function", "dtype"),
    [
        (lambda x: x.sum(), "float32"),
        (lambda x: float(x.max()), "float64"),
        (lambda x: x @ x.T, "float16"),
        (lambda x: x.cumsum(axis=1), "int32"),
        (lambda x: (x.min(axis=0), x > 0.007), "float32"),
    ],
)
def test_a_returned_result_is_compared_with_the_oracle(open_case, function, dtype):
    assert open_case(returning(function, function, dtype)).measure()["samples"]
    with pytest.raises(WrongResult, match="wrong result"):
        open_case(returning(lambda x: function(x + x), function, dtype))


@pytest.mark.parametrize(
    ("function", "message"),
    [(lambda x: None, "returned NoneType"), (lambda x: x[1:], r"shape is \(49, 60\)")],
)
def test_a_result_of_the_wrong_kind_is_named(open_case, function, message):
    with pytest.raises(WrongResult, match=message):
        open_case(returning(function, lambda x: x))


def test_an_elementwise_result_may_be_returned_and_rounded(open_case):
    def prepare(device, tolerance):
        x = device.input(0, 5000, "float32")
        check = elementwise_check(device, None, lambda x: 3 * x, [x], tolerance)
        return Job(lambda x: np.float32(3.0001) * x, (x,), 2 * x.nbytes, check)

    assert open_case(lambda device: prepare(device, 1e-4)).measure()["samples"]
    with pytest.raises(WrongResult):
        open_case(lambda device: prepare(device, 1e-5))


def test_a_job_may_have_no_check(open_case):
    def prepare(device):
        x = device.input(0, 5000, "float32")
        return Job(abs, (x,), x.nbytes, check=None)

    assert open_case(prepare).measure()["samples"]
