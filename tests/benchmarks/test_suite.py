"""The real benchmark classes, on the real kernels."""

import importlib
import inspect
import itertools
import pkgutil

import pytest

import accelkern
import benchmarks
from benchmarks import harness, scatter, stream
from benchmarks.harness import Skip, WrongResult

CLASSES = {
    f"{info.name}.{name}": value
    for info in pkgutil.iter_modules(benchmarks.__path__)
    for name, value in vars(importlib.import_module(f"benchmarks.{info.name}")).items()
    if inspect.isclass(value)
    and issubclass(value, (harness.Bandwidth, harness.Latency))
    and not inspect.isabstract(value)
    and not name.startswith("_")
}


@pytest.mark.parametrize("name", CLASSES)
def test_default_cases_verify_and_measure(name, backend):
    kind = CLASSES[name]
    grid = list(itertools.product(*kind.params))
    assert isinstance(kind.version, int)
    for index in getattr(kind, kind._method).accelkern["default"]:
        if grid[index][0] == backend:
            benchmark = kind()
            benchmark.setup(*grid[index])
            assert benchmark.turn()["figure"] > 0
            assert benchmark.peak_memory()["host"] >= 0
            benchmark.verify()


@pytest.mark.parametrize("name", ["copy", "scale", "add", "triad", "nstream", "dot"])
def test_peers_do_the_same_work(name, backend):
    benchmark = stream.Call()
    benchmark.setup(backend, name, "float32")
    job, device, ran = benchmark.job, benchmark.device, []
    out = job.arguments[0 if name == "nstream" else -1]
    before = out.copy()
    expected = device.to_host(job.function(*job.arguments))
    for peer, bind in job.peers.items():
        out[...] = before if name in ("nstream", "dot") else 0
        try:
            result = bind(*job.arguments)()
        except (ImportError, Skip):
            continue
        got = result if name == "dot" or "expression" in peer else out
        assert got.tolist() == pytest.approx(expected.tolist(), rel=1e-5), peer
        ran.append(peer)
    assert ran


@pytest.mark.parametrize(
    ("name", "cheat"),
    [
        ("triad", lambda real: lambda b, c, s, out: out),
        ("triad", lambda real: lambda b, c, s, out: real(b[:-1], c[:-1], s, out[:-1])),
        ("triad", lambda real: lambda b, c, s, out: real(c, b, s, out)),
        ("nstream", lambda real: lambda a, b, c, s: a),
        ("dot", lambda real: lambda a, b: real(a[1:], b[1:])),
    ],
)
def test_a_kernel_that_leaves_work_out_fails_its_case(monkeypatch, backend, name, cheat):
    stream.Call().setup(backend, name, "float32")  # leaves the right answer in the output
    monkeypatch.setattr(accelkern, name, cheat(getattr(accelkern, name)))
    with pytest.raises(WrongResult):
        stream.Call().setup(backend, name, "float32")


def test_only_an_absent_kernel_is_a_skip(monkeypatch):
    def unfinished(*arguments):
        raise NotImplementedError

    monkeypatch.setattr(accelkern, "triad", unfinished)
    with pytest.raises(RuntimeError, match="the call failed") as error:
        stream.Call().setup("cpu", "triad", "float32")
    assert not isinstance(error.value, NotImplementedError)
    monkeypatch.delattr(accelkern, "triad")
    with pytest.raises(Skip, match=r"has no accelkern\.triad"):
        stream.Call().setup("cpu", "triad", "float32")


def test_the_checked_call_is_one_like_those_that_are_timed(monkeypatch):
    real, calls = accelkern.triad, itertools.count()
    monkeypatch.setattr(accelkern, "triad", lambda *all: next(calls) == 0 and real(*all))
    with pytest.raises(WrongResult):
        stream.Call().setup("cpu", "triad", "float32")


def test_a_peer_that_fails_is_left_out_with_its_reason():
    (benchmark := stream.Call()).setup("cpu", "add", "float32")
    benchmark.job.peers = {"broken": lambda *arguments: lambda: 1 / 0}
    found = benchmark.measure_peers()
    assert found["value"] > 0 and found["absent_peers"] == {"broken": "division by zero"}


@pytest.mark.parametrize(
    ("kind", "values", "name"),
    [
        (stream.Call, ("triad", "float32"), "triad"),
        (stream.Call, ("dot", "bfloat16"), "dot"),
        (stream.AllocatingCall, ("add",), "add"),
        (scatter.Call, ("bincount", "int32", "float32"), "bincount"),
    ],
)
def test_a_kernel_that_starts_to_remember_fails_after_its_timed_calls(
    monkeypatch, backend, kind, values, name
):
    real, remembered = getattr(accelkern, name), []
    monkeypatch.setattr(accelkern, name, lambda *all: remembered[0] if remembered else real(*all))
    (case := kind()).setup(backend, *values)
    remembered.append(real(*case.job.arguments))
    with pytest.raises(WrongResult):
        case.verify()
