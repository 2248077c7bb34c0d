"""Which path a call takes."""

import sys
import types

import numpy as np
import pytest

import accelkern as ak
from accelkern.runtime import arguments
from accelkern.runtime.dispatch import Compiled, Dispatcher
from accelkern.runtime.foreign import Parameters
from tests.arrays import get


def test_a_python_fast_path_gets_calls_like_the_one_that_opened_it(monkeypatch):
    class DeviceArray:
        def __init__(self, dtype):
            self.dtype = np.dtype(dtype)

    def checked(array, scalar):
        if scalar == 1:
            compiled = Compiled(checked, lambda given: "fast" if given[1] > 0 else None)
            dispatcher.open(compiled, (array, scalar), cpu_keys=1)
        return "checked"

    monkeypatch.setitem(sys.modules, "cupy", types.SimpleNamespace(ndarray=DeviceArray))
    dispatcher, array = Dispatcher(checked, Parameters("as", None)), DeviceArray("f4")
    assert [dispatcher.call(array, s) for s in (1, 2, -1)] == ["checked", "fast", "checked"]
    for other in (DeviceArray("f8"), 2), (np.ones(1, "f4"), 2), (array, 2.0), ([], 2):
        assert dispatcher.call(*other) == "checked"


@pytest.mark.parametrize(
    "call",
    [
        lambda x, at: ak.triad(x, x, 2),
        lambda x, at: ak.dot(x[::2], x[::2]),
        lambda x, at: ak.scale(at, 2.0),
        lambda x, at: ak.scale(x, True),
        lambda x, at: ak.copy(x[::2]),
        lambda x, at: ak.copy2d(x, np.empty(8)),
        lambda x, at: ak.scatter_add(0 * x, at, 1.5),
        lambda x, at: ak.bincount(at, x),
        lambda x, at: ak.random.uniform((0 * x)[::2], np.uint64(2**63), np.int8(3)),
    ],
)
def test_a_second_call_takes_the_fast_path(xp, monkeypatch, call):
    given = xp.arange(8.0), xp.arange(8) % 3
    expected = get(call(*given))
    monkeypatch.delattr(arguments, "check_array")
    assert np.array_equal(get(call(*given)), expected)
