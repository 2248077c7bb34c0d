import itertools

import numpy as np
import pytest

import accelkern as ak
from benchmarks import scatter
from benchmarks.harness import Skip, WrongResult


@pytest.fixture
def backend(xp):
    return "cpu" if xp is np else "cuda"


def test_indices_are_made_once_for_the_cases_that_share_them(monkeypatch, backend):
    made, make = [], scatter._make_indices
    monkeypatch.setattr(scatter, "LARGE", 1000)  # so that no more than one set is held
    monkeypatch.setattr(scatter, "_make_indices", lambda *key: made.append(key[1:]) or make(*key))
    wanted = [1000], ["int32"], [3, 50], scatter.DISTRIBUTIONS
    assert list(scatter.ScatterAdd.axes)[-1] == "dtype"
    for case in itertools.product(*wanted, ["float32", "int64"]):
        scatter.ScatterAdd().setup(backend, *case)
    assert made == list(itertools.product(*wanted))


@pytest.mark.parametrize("name", ["scatter_add", "bincount"])
@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_peers_do_the_same_work(backend, name, dtype):
    benchmark = scatter.Call()
    benchmark.setup(backend, name, "int32", dtype)
    job, ran = benchmark.job, []
    for peer, bind in job.peers.items():
        try:
            call = bind(*job.arguments)
        except (ImportError, Skip):
            continue
        job.check(
            lambda call=call: (
                benchmark.device.xp.from_dlpack(call()) if name == "bincount" else call()
            )
        )
        ran.append(peer)
    assert ran


@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_a_kernel_that_drops_an_update_fails_its_case(monkeypatch, backend, dtype):
    real = ak.scatter_add
    monkeypatch.setattr(ak, "scatter_add", lambda out, at, values: real(out, at[1:], values[1:]))
    with pytest.raises(WrongResult):
        scatter.Call().setup(backend, "scatter_add", "int32", dtype)
