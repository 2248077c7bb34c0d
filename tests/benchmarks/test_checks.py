"""Checks pass honest kernels and fail the others."""

import itertools
import threading

import numpy as np
import pytest

from benchmarks.harness import (
    Bandwidth,
    Job,
    Latency,
    Throughput,
    WrongResult,
    elementwise_check,
    pattern,
    result_check,
)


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


def test_a_job_must_name_a_check_or_none():
    with pytest.raises(TypeError, match="check=None"):
        Job(abs, (1,), 8)


def doubling(kernel, size=5000):
    """A case of kernel(x, out), which should write 2 * x."""

    def prepare(device):
        x, out = device.input(0, size, "float32"), device.output(size, "float32")
        check = elementwise_check(device, out, lambda x: 2 * x, [x])
        return Job(kernel, (x, out), 2 * x.nbytes, check)

    return prepare


def double(x, out):
    out[...] = x + x


def test_a_kernel_that_remembers_its_input_fails(open_case):
    results = {}

    def remembering(x, out):
        if id(x) not in results:
            results[id(x)] = x + x
        out[...] = results[id(x)]

    with pytest.raises(WrongResult, match="wrong result"):
        open_case(doubling(remembering))
    with pytest.raises(WrongResult, match="wrong result"):
        open_case(returning(lambda x: results.setdefault("sum", x.sum()), np.sum))


def test_a_kernel_that_knows_its_last_input_by_the_ends_fails(open_case):
    last = []

    def glancing(x, out):
        ends = [float(x[0]), float(x[-1])]
        part = slice(1 if ends == last and out[0] == out[0] else None)
        double(x[part], out[part])
        last[:] = ends

    case = open_case(doubling(glancing))
    case.turn()
    with pytest.raises(WrongResult, match="wrong result"):
        case.verify()


@pytest.mark.parametrize("ending", ["verify", "teardown"])
@pytest.mark.parametrize("base", [Bandwidth, Latency])
def test_a_kernel_that_skips_work_after_its_first_calls_fails(open_case, base, ending):
    calls = itertools.count()

    def tiring(x, out):
        part = slice(None if next(calls) < 5 else 100)
        double(x[part], out[part])

    case = open_case(doubling(tiring), base)
    getattr(case, case._method)()
    with pytest.raises(WrongResult, match="wrong result"):
        getattr(case, ending)()


def test_a_kernel_that_returns_before_its_work_is_done_fails(open_case):
    may_work, threads = threading.Event(), []

    def hasty(x, out):
        threads.append(threading.Thread(target=lambda: may_work.wait() and double(x, out)))
        threads[-1].start()

    try:
        with pytest.raises(WrongResult, match="wrong result"):
            open_case(doubling(hasty))
    finally:
        may_work.set()
        for thread in threads:
            thread.join()


@pytest.mark.parametrize(
    ("base", "counts"),
    [
        (Bandwidth, {"nbytes": 1 << 40, "memory": True}),
        (Bandwidth, {"nbytes": 1 << 40}),
        (Throughput, {"flops": 1 << 60}),
    ],
)
@pytest.mark.parametrize("method", ["measure", "turn"])
def test_a_figure_that_the_hardware_cannot_reach_fails(open_case, base, counts, method):
    case = open_case(
        lambda device: Job(abs, (device.input(0, 9, "f4"),), check=None, **counts), base
    )
    with pytest.raises(WrongResult, match="this hardware needs at least"):
        getattr(case, method)()


def test_a_check_leaves_the_shared_inputs_as_they_were(open_case):
    case = open_case(doubling(double))
    case.verify()
    open_case(returning(np.sum, np.sum))
    with pytest.raises(WrongResult):
        open_case(doubling(lambda x, out: None))
    values = case.device.read(case.device.input(0, 5000, "float32"))
    assert np.array_equal(values, pattern(0, values.dtype)[:5000])


def test_honest_kernels_on_awkward_inputs_pass(open_case, xp):
    def on_a_copy(device):
        x, out = device.input(0, 5000, "f4"), device.output(5000, "f4")
        return Job(double, (x.copy(), out), 8, elementwise_check(device, out, lambda x: 2 * x, [x]))

    def on_overlapping_and_broadcast_views(device):
        x, out = device.input(0, 5001, "f4"), device.output(5000, "f4")
        inputs = [x[1:], x[:-1], xp.broadcast_to(x[:1], 5000)]
        check = elementwise_check(device, out, lambda a, b, c: a - b + c, inputs)
        return Job(lambda a, b, c: xp.add(a - b, c, out=out), tuple(inputs), 8, check)

    def in_place_until_it_is_no_number(device):
        x = device.output(5000, "f4")
        x.fill(3)
        check = elementwise_check(device, x, lambda x: x * x - x, [x])
        return Job(lambda x: xp.subtract(x * x, x, out=x), (x,), 8, check)

    def with_sorted_inputs_and_indices(device):
        x, at = xp.sort(device.input(0, 5000, "f4")), device.input(1, 50, "i4")
        check = result_check(device, lambda x, at: np.searchsorted(x, x[at]), [x, at])
        return Job(lambda x, at: xp.searchsorted(x, x[at]), (x, at), 8, check)

    for prepare in (
        on_a_copy,
        on_overlapping_and_broadcast_views,
        in_place_until_it_is_no_number,
        with_sorted_inputs_and_indices,
    ):
        with np.errstate(all="ignore"):
            case = open_case(prepare)
            assert case.measure()["samples"]
            case.verify()
