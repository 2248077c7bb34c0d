"""Machines and GPUs, with a stand-in for the driver."""

import os
import re
import sys
from pathlib import Path

import pytest

from accelkern.tracking.asv_plugin.project import installed_target, selection
from accelkern.tracking.builds import tools
from accelkern.tracking.experiment import gpu, locks, machine
from accelkern.tracking.experiment.worker import Target
from accelkern.tracking.model.case import Selection
from accelkern.tracking.model.errors import UserError
from tests.projects import clone_of_this_project

CARD = gpu.Gpu("NVIDIA GeForce RTX 3060", 12 << 30, "0", "0", 12040, (8, 6))


@pytest.fixture
def card(monkeypatch):
    monkeypatch.delenv("ACCELKERN_BACKEND", raising=False)
    monkeypatch.setattr(gpu, "installed", lambda: CARD)
    monkeypatch.setattr(gpu, "driver_version", lambda card: "550.1")


def test_a_machine_is_named_after_its_hardware_alone(card, monkeypatch):
    first = machine.describe()
    assert first["machine"].endswith("c-GeForce-RTX-3060-12GB")
    monkeypatch.setattr(gpu, "installed", lambda: CARD._replace(uuid="1", cuda_version=13000))
    assert machine.describe() == first

    monkeypatch.setattr(gpu, "installed", lambda: CARD._replace(memory_bytes=8 << 30))
    other_card = machine.describe()["machine"]
    monkeypatch.setattr(machine.host, "usable_cores", lambda: 999)
    assert len({first["machine"], other_card, machine.describe()["machine"]}) == 3


@pytest.fixture
def suite(card, tmp_path, monkeypatch):
    monkeypatch.delenv("ACCELKERN_HOST_PACKAGES", raising=False)
    (tmp_path / "suite.py").write_text("import cupy")
    return tmp_path


def test_cupy_is_added_only_where_the_project_has_none(suite):
    assert tools.missing(suite, {}, with_cupy=True) == ["cupy-cuda12x[ctk]"]
    assert tools.missing(suite, {"cupy-cuda11x": "13"}, with_cupy=True) == []


@pytest.mark.parametrize(
    ("declaration", "expected"),
    [("pass", True), ("arrays = 'torch'", False), ("backends = ('cpu',)", False)],
)
def test_a_suite_gets_cupy_only_if_a_case_runs_on_it(card, tmp_path, declaration, expected):
    (tmp_path / "__init__.py").touch()
    (tmp_path / "mine.py").write_text(
        "from accelkern.benchmarks.harness import Bandwidth\n"
        "from accelkern.benchmarks.roofline import Copy\n"
        f"class Mine(Bandwidth):\n    version = 1\n    {declaration}\n"
        "    def prepare(self, device): ..."
    )
    assert tools.uses_cupy(installed_target(tmp_path)) == expected


def test_cupy_fits_the_card_and_the_projects_own_cuda():
    new = CARD._replace(cuda_version=13000)
    assert tools.cuda_major(new, {}) == 13
    assert tools.cuda_major(new._replace(capability=(7, 0)), {}) == 12
    assert tools.cuda_major(new, {"nvidia-cublas-cu12": "12.8"}) == 12


def test_a_cupy_that_does_not_work_is_an_error_with_a_way_out(suite, monkeypatch):
    (suite / "cupy.py").write_text("raise ImportError('libnvrtc.so.12: cannot open')")
    target = Target(sys.executable, suite, {"PYTHONPATH": str(suite)})
    with pytest.raises(UserError, match=r"(?s)libnvrtc.*ACCELKERN_BACKEND=cpu"):
        tools.require_cupy(target)
    monkeypatch.setenv("ACCELKERN_BACKEND", "cpu")
    tools.require_cupy(target)
    assert gpu.backends() == ["cpu"]


def test_a_foreign_process_is_reported(card, monkeypatch):
    monkeypatch.setattr(gpu, "foreign_processes", lambda card: [4321])
    assert "4321" in locks.foreign_use()[0]


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("ACCELKERN_BACKEND", "gpu", "must be cpu or cuda"),
        ("ACCELKERN_BACKEND", "cuda", "shows no GPU"),
        ("ACCELKERN_SUITE", "all", "must be default or full"),
    ],
)
def test_bad_settings_are_named(monkeypatch, variable, value, message):
    monkeypatch.setattr(gpu, "installed", lambda: None)
    monkeypatch.setenv(variable, value)
    with pytest.raises(UserError, match=message):
        selection(None)


def test_on_a_gpu_a_slowdown_shows_its_resources_and_a_fault_fails_one_case(cupy, tmp_path):
    project = clone_of_this_project(tmp_path / "clone")
    project.variables["ACCELKERN_BACKEND"] = "cuda"
    project.write(
        "accelkern/planted.py",
        """
        import cupy
        from . import copy, stream
        def add(a, b, out):
            fault = cupy.RawKernel('extern "C" __global__ void fault() { __trap(); }', "fault")
            fault((1,), (1,), ())
        def triad(b, c, s, out):
            copy(b, out), copy(b, out)
            return stream.triad(b, c, s, out)
    """,
    )
    with Path(project.folder, "accelkern/__init__.py").open("a") as package:
        package.write("from .planted import add, triad\n")
    project.commit()
    cupy.zeros(1)  # makes this process a foreign one

    output = project.asv("continuous", "HEAD", "-b", "(Add|Triad).*'float64', 32Mi", status=2)
    assert sorted(project.verdicts().values()) == ["failed", "slower"]
    assert re.search(r"accelkern_copy\w*: added, ", output)
    assert "is using the GPU" in output


POOL = """
import hashlib, os, pathlib, threading
from concurrent.futures import ThreadPoolExecutor

def setup():
    global pool, both
    threading.Thread(target=threading.Event().wait, daemon=True).start()
    pool, both = ThreadPoolExecutor(2), threading.Barrier(2)

def work(_):
    both.wait()
    hashlib.pbkdf2_hmac("sha1", b"", b"", 50_000)
    return str(threading.get_native_id())

def track_fewest_cores():
    pathlib.Path(os.environ["WORKERS"]).write_text(" ".join(pool.map(work, range(2))))
    return min(len(os.sched_getaffinity(int(each))) for each in os.listdir("/proc/self/task"))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="threads are pinned on Linux alone")
def test_working_threads_are_pinned_apart_between_turns_and_free_during_them(tmp_path):
    (suite := tmp_path / "suite").mkdir()
    (suite / "__init__.py").touch()
    (suite / "cores.py").write_text(POOL)
    workers, cores = tmp_path / "workers", len(os.sched_getaffinity(0))
    target = Target(sys.executable, suite, {**os.environ, "WORKERS": str(workers)})
    (case,) = Selection().of(target.discover())
    with target.start() as worker:
        worker.open(case), worker.wait()
        assert [worker.turn() for _ in range(3)] == [{"figure": cores}] * 3
        one, other = (os.sched_getaffinity(int(each)) for each in workers.read_text().split())
    assert len(one) == len(other) == 1 and len(one | other) == min(cores, 2)
