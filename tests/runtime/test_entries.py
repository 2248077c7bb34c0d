"""What compiled entries must get right by themselves: references, exceptions and the GIL."""

import gc
import itertools
import pickle
import sys
import threading
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import accelkern as ak
from accelkern.runtime import arguments
from tests.arrays import DTYPES, FLOATS, assert_same_bits, moderate
from tests.forks import assert_passes_before_and_after_a_fork
from tests.runtime.test_processes import python

halve = ak.elementwise(lambda x, s: x * s / 2)

# Each takes two arrays of floats, indices into them and a scalar.
CALLS = {
    "copy": lambda x, out, at, s: ak.copy(x),
    "copy2d": lambda x, out, at, s: ak.copy2d(x, out),
    "add": lambda x, out, at, s: ak.add(x, x),
    "triad": lambda x, out, at, s: ak.triad(x, x, s, out),
    "view": lambda x, out, at, s: ak.scale(x[::2], s, out[::2]),
    "columns": lambda x, out, at, s: ak.copy(out[::2], out[1::2]),
    "nstream": lambda x, out, at, s: ak.nstream(out, x, x, s),
    "dot": lambda x, out, at, s: ak.dot(x, x),
    "elementwise": lambda x, out, at, s: halve(x, s),
    "scatter_add": lambda x, out, at, s: ak.scatter_add(out, at, x),
    "scatter_add of a scalar": lambda x, out, at, s: ak.scatter_add(out, at, s),
    "bincount": lambda x, out, at, s: ak.bincount(at),
    "bincount with weights": lambda x, out, at, s: ak.bincount(at, x, 7),
    "scatter_add of views": lambda x, out, at, s: ak.scatter_add(out, columns(at), columns(x)),
    "bincount of booleans": lambda x, out, at, s: ak.bincount(at > 2, x > 0),
    "overlap": lambda x, out, at, s: ak.add(x[1:], out[1:], out[:-1]),
    "shift": lambda x, out, at, s: ak.copy(out[1:], out[:-1]),
    "reversal": lambda x, out, at, s: ak.copy(out[::-1], out),
    "records": lambda x, out, at, s: ak.copy(x.view("f4,f4")).view("f4"),
    "empty": lambda x, out, at, s: ak.dot(ak.add(x[:0], x[:0]), ak.copy(x[:0])),
    "uniform": lambda x, out, at, s: ak.random.uniform(out, 2**64 - 1, 3),
    "normal into a view": lambda x, out, at, s: ak.random.normal(out[::3], 1),
}
DECLINED = {
    "bad out": lambda x, out, at, s: refused(ValueError, halve, x, s, as_strided(out, strides=[0])),
    "padded records": lambda x, out, at, s: ak.copy(x.view("f4,f4")[["f1"]]),
    "large scalar": lambda x, out, at, s: refused(ValueError, ak.scale, at, 2**70),
    "bad index": lambda x, out, at, s: refused(IndexError, ak.scatter_add, out[:2], at, x),
    "bad seed": lambda x, out, at, s: refused(ValueError, ak.random.normal, out, -1),
}


def columns(array):
    return array.reshape(-1, 4)[:, :3]


def refused(error, function, *given):
    with pytest.raises(error):
        function(*given)


def operands(size=1000):
    return moderate(size, "float32"), np.zeros(size, "float32"), np.arange(size) % 5, 0.25


@pytest.mark.parametrize("name", CALLS)
def test_a_second_call_needs_no_check_in_python(monkeypatch, name):
    expected = CALLS[name](*operands())
    for check in "check_array", "check_writable", "scalar":
        monkeypatch.delattr(arguments, check)
    # Unpickled arrays have dtype objects of their own.
    for given in operands(), [pickle.loads(pickle.dumps(each)) for each in operands()]:
        assert_same_bits(CALLS[name](*given), expected)


@pytest.mark.parametrize("name", CALLS | DECLINED)
def test_no_reference_is_gained_or_lost(name):
    call, given = (CALLS | DECLINED)[name], operands()
    watched = [*given, given[0].dtype, given[2].dtype, np.dtype("float64")]

    def keeps_nothing():
        gc.collect()
        before = [*map(sys.getrefcount, watched)], tracemalloc.get_traced_memory()[0]
        for _ in range(300):
            call(*given)
        gc.collect()
        gained = np.subtract([*map(sys.getrefcount, watched)], before[0])
        return not gained.any() and tracemalloc.get_traced_memory()[0] - before[1] < 300 * 8

    call(*given)
    gc.freeze()  # or each collection would walk all that Numba has made
    tracemalloc.start()
    try:
        # Caches fill up for a while, but a leak shows every time.
        assert any(keeps_nothing() for _ in range(8))
    finally:
        tracemalloc.stop()
        gc.unfreeze()


@pytest.mark.parametrize("dtype", DTYPES)
def test_scalars_of_each_type_are_converted_as_numpy_does(dtype):
    number, ones = np.dtype(dtype).type, np.ones(3, dtype)
    scalars = [0, 100, np.int64(7), np.uint8(9), np.float32(3), True, 2.0, number(5)]
    if dtype in FLOATS:
        scalars += [0.1, -0.0, np.float64(1 / 3), 1e-7, 2049, 1 + 2**-11 + 2**-40, float("nan")]
    else:
        scalars += [np.iinfo(dtype).min, np.iinfo(dtype).max]
    for s in scalars * 2:
        assert_same_bits(ak.scale(ones, s), np.full(3, number(s)))
        assert_same_bits(ak.scatter_add(0 * ones, np.arange(3), s), 0 * ones + number(s))
    if dtype not in FLOATS:
        for s in np.iinfo(dtype).min - 1, np.iinfo(dtype).max + 1:
            with pytest.raises(ValueError, match="does not fit"):
                ak.scale(ones, s)
    if np.dtype(dtype).kind == "u":
        with pytest.raises(ValueError, match="does not fit"):
            ak.scale(ones, np.int64(-1))


@pytest.mark.parametrize("dtype", ["q", "Q", "l", ("u4", [("low", "u2"), ("high", "u2")])])
def test_dtypes_with_several_spellings(dtype):
    for _ in range(2):
        x = np.arange(4).astype(np.dtype(dtype).type).view(dtype)
        ak.scale(x[:-1], 2, out=x[1:])
        assert x.view(x.dtype.type).tolist() == [0, 0, 2, 4]


def test_a_duration_is_no_scalar():
    for x in np.ones(3), np.ones(3, int):
        ak.scale(x, 2)
        refused(TypeError, ak.scale, x, np.timedelta64(2))


def test_operands_in_each_mix_of_arrays_and_scalars():
    kernel, x = ak.elementwise(lambda a, b, c: a - 2 * b + 4 * c), np.arange(5.0)
    mixes = [*itertools.product([x, 3], [x + 1, 5.0], [x * x, np.float32(7)])][:-1]
    for a, b, c in mixes * 2:
        assert_same_bits(kernel(a, b, c), a - 2 * b + 4 * c)
    refused(TypeError, kernel, x, [1.0] * 5, x)


def test_a_warning_that_is_an_error_is_raised():
    x, out = np.full(4, 300, "float16"), np.zeros(4, "float16")
    ak.scale(x, 1), ak.dot(out, out)
    with warnings.catch_warnings(action="error"):
        with pytest.raises(RuntimeWarning, match="overflow"):
            ak.scale(x, 1e9, out)
        with pytest.raises(RuntimeWarning, match="overflow"):
            ak.dot(x, x)
    assert not out.any()


def test_a_result_too_large_is_a_memory_error():
    small, huge = np.ones(3), np.broadcast_to(1.0, 2**57)
    for call in ak.copy, lambda x: ak.add(x, x), lambda x: ak.bincount(np.array([x.size])):
        call(small)
        with pytest.raises(MemoryError):
            call(huge)


@pytest.mark.parametrize("name", ["copy2d", "triad", "dot", "scatter_add", "uniform"])
def test_a_long_call_lets_other_threads_run(name):
    given, may_run, has_run = operands(2_000_000), threading.Event(), []
    CALLS[name](*given)
    other = threading.Thread(target=lambda: has_run.append(may_run.wait()))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # so that the GIL changes hands only where it is released
    try:
        other.start()
        may_run.set()
        assert any(CALLS[name](*given) is not None and has_run for _ in range(5000))
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_every_entry_works_from_threads_and_after_a_fork():
    expected = {name: call(*operands(300_000)) for name, call in CALLS.items()}

    def check_one(name):
        np.testing.assert_allclose(CALLS[name](*operands(300_000)), expected[name], 1e-3)

    def check():
        with ThreadPoolExecutor(4) as threads:
            list(threads.map(check_one, [*CALLS] * 3))

    assert_passes_before_and_after_a_fork(check)


def test_another_process_finds_every_kernel_in_the_cache():
    for call in CALLS.values():
        call(*operands())
    python("""
        from numba.core import event
        from tests.runtime.test_entries import CALLS, operands

        with event.install_recorder("numba:run_pass") as passes:
            for call in CALLS.values():
                call(*operands())
        assert not passes.buffer
    """)


def test_an_interrupt_while_an_entry_calls_python_is_raised():
    python("""
        import pytest
        from accelkern.runtime import threads
        from accelkern.stream import cpu

        def interrupt(*arguments):
            raise KeyboardInterrupt

        ak.triad(x[:9], x[:9], 2)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(threads, "thread_count", interrupt)
            patch.setattr(cpu, "tile_task", interrupt)
            pytest.raises(KeyboardInterrupt, ak.triad, x, x, 2)
            pytest.raises(KeyboardInterrupt, ak.triad, x[:9:2], x[:9:2], 2)
        check()
        assert ak.triad(x[:9:2], x[:9:2], 2).tolist() == [0, 6, 12, 18, 24]
    """)


@pytest.mark.parametrize("dtype", ["S0", "U0"])
def test_nothing_is_read_from_strings_of_no_characters(dtype):
    ak.copy(np.ones(3))
    src, out = (np.ndarray(3, dtype, bytearray(b"beyond")) for _ in range(2))
    assert ak.copy(src, out) is out
    refused(TypeError, ak.copy, src)


def test_compiled_calls_fit_in_the_smallest_stack():
    python("""
        import contextlib, threading
        from concurrent.futures import ThreadPoolExecutor
        from tests.runtime.test_entries import CALLS, operands

        expected = {name: call(*operands(300_000)) for name, call in CALLS.items()}
        for size in 128 << 10, 32 << 10:
            with contextlib.suppress(ValueError):  # below what the system allows
                threading.stack_size(size)
        with ThreadPoolExecutor(1) as thread:
            for name, call in CALLS.items():
                result = thread.submit(call, *operands(300_000)).result()
                np.testing.assert_allclose(result, expected[name], 1e-3)
    """)


def test_the_most_operands_with_the_most_axes():
    scope = {}
    names = [f"x{number}" for number in range(64)]
    exec(f"def total({', '.join(names)}): return {' + '.join(names)}", scope)
    total = ak.elementwise(scope["total"])
    x = np.arange(3**8).reshape((3,) * 8 + (1,) * 56)[(slice(2),) * 8]
    for _ in range(2):
        assert np.array_equal(total(*[x] * 64), 64 * x)
