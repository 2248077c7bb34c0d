import dataclasses
import re

import pytest

from accelkern.tracking.asv_plugin.project import installed_target
from accelkern.tracking.commands import doctor
from accelkern.tracking.experiment import gpu
from tests.projects import Project


def test_it_reports_the_machine_and_a_measured_roofline(tmp_path, backend):
    process = Project(tmp_path / "empty").start("accelkern", "doctor", "--backend", backend)
    output = process.communicate()[0]
    assert re.search(rf"roofline   {backend} [\d.]+ GB/s, noise [\d.]+% within", output), output
    assert "numpy" in output
    assert process.returncode == ("No faults found" not in output)


@pytest.fixture
def target(monkeypatch):
    monkeypatch.delenv("ACCELKERN_BACKEND", raising=False)
    return installed_target()


def test_a_card_with_no_driver(target, tmp_path, monkeypatch):
    monkeypatch.setattr(gpu, "installed", lambda: None)
    monkeypatch.setattr(doctor, "_PCI_DEVICES", tmp_path)
    assert list(doctor.gpu_faults(target)) == []
    (tmp_path / "slot").mkdir()
    (tmp_path / "slot/vendor").write_text("0x10de\n")
    (tmp_path / "slot/class").write_text("0x030200\n")
    assert "Install the driver" in next(doctor.gpu_faults(target))


def test_a_cupy_that_does_not_match_the_driver(target, tmp_path, monkeypatch):
    monkeypatch.setattr(gpu, "installed", lambda: gpu.Gpu("T4", 0, "", "", 12020, (7, 5)))
    (tmp_path / "cupy.py").write_text("raise RuntimeError('cudaErrorInsufficientDriver')")
    (fault,) = doctor.gpu_faults(
        dataclasses.replace(target, variables={"PYTHONPATH": str(tmp_path)})
    )
    assert "cudaErrorInsufficientDriver" in fault and "`cuda12`" in fault


def test_a_quota_and_busy_cores(monkeypatch):
    monkeypatch.setattr(doctor.host, "allowed_cores", lambda: [0, 1])
    monkeypatch.setattr(doctor.host, "cpu_quota", lambda: 1.5)
    monkeypatch.setattr(doctor.psutil, "cpu_percent", lambda *_, **__: [90, 10, 100])
    quota, busy = doctor.cpu_faults()
    assert "quota of 1.5 cores" in quota and "using 1.0 of 2 cores" in busy
