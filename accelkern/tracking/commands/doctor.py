"""`accelkern doctor`: what this machine can measure, how well, and what to mend."""

import os
import statistics
from collections.abc import Iterator
from pathlib import Path

import psutil

from ...runtime import host
from ..asv_plugin.project import Project, installed_target, selection
from ..builds import tools
from ..experiment import gpu, locks, machine
from ..experiment.worker import Target
from ..model.case import FIGURE, Case
from ..model.errors import Failed, Skipped, UserError
from ..model.units import format_figure
from ..reports.terminal import console

_LIBRARIES = "python", "numpy", "numba", "llvmlite", "ml-dtypes", "cupy", "torch", "jax", "triton"
_PROCESSES = 4
# Half the CPU's threshold: above it, verdicts need many pairs or end as too noisy.
_NOISY = 0.025
_BUSY_CORES = 0.25
_PCI_DEVICES = Path("/sys/bus/pci/devices")
_NVIDIA, _DISPLAY_CLASS = "0x10de", "0x03"


def doctor() -> int:
    terminal, target = console(), installed_target()
    faults = list(gpu_faults(target))
    if faults:  # the rest is still worth knowing
        os.environ["ACCELKERN_BACKEND"] = "cpu"
    faults += project_faults()

    with locks.exclusive_use(terminal.print):
        faults += [f"{note} Stop it, or pick another GPU." for note in locks.foreign_use()]
        faults += cpu_faults()
        known = {k: v for k, v in target.versions.items() if k.split("-cuda")[0] in _LIBRARIES}
        versions = ", ".join(map(" ".join, {**known, **machine.versions()}.items()))
        terminal.print(f"machine    {machine.describe()['machine']}", soft_wrap=True)
        terminal.print(f"back ends  {', '.join(gpu.backends())}")
        terminal.print(f"versions   {versions}", soft_wrap=True)
        for case in selection("^roofline").of(target.discover()):
            try:
                figure, within, between = _roofline(target, case)
            except (Failed, Skipped) as problem:
                faults.append(f"The {case.backend} roofline cannot be measured: {problem}")
                continue
            terminal.print(
                f"roofline   {case.backend} {format_figure(figure, case.unit)}, "
                f"noise {within:.1%} within a process and {between:.1%} between processes",
                soft_wrap=True,
            )
            if within > _NOISY:
                faults.append(
                    f"Timings on the {case.backend} back end are noisy, so verdicts will take "
                    "longer. Stop other programs, and plug a laptop in."
                )

    for fault in faults:
        terminal.print(f"\n{fault}", style="yellow", soft_wrap=True)
    if not faults:
        terminal.print("\nNo faults found.")
    return 1 if faults else 0


def project_faults() -> Iterator[str]:
    try:
        Project.find()
    except UserError as error:
        yield str(error)


def gpu_faults(target: Target) -> Iterator[str]:
    if gpu.only_backend() == "cpu":
        return
    try:
        if gpu.installed() is None and _has_nvidia_card():
            yield (
                "There is an NVIDIA card, but no driver shows it. Install the driver, start the "
                "container with `--gpus all`, and check CUDA_VISIBLE_DEVICES."
            )
        tools.require_cupy(target)
    except UserError as error:
        yield str(error)


def cpu_faults() -> Iterator[str]:
    cores, quota = host.allowed_cores(), host.cpu_quota()
    if quota is not None and quota < len(cores):
        yield (
            f"A quota of {quota:g} cores applies to the {len(cores)} that this process may use, so "
            "it can be paused in mid-sample. Limit it by cores instead, as with `--cpuset-cpus`."
        )
    loads = psutil.cpu_percent(0.5, percpu=True)
    busy = sum(loads[core] for core in cores if core < len(loads)) / 100
    if busy > _BUSY_CORES * len(cores):
        yield f"Other programs are using {busy:.1f} of {len(cores)} cores. Stop them, or wait."


def _has_nvidia_card() -> bool:
    return any(
        vendor.read_text().startswith(_NVIDIA)
        and vendor.with_name("class").read_text().startswith(_DISPLAY_CLASS)
        for vendor in _PCI_DEVICES.glob("*/vendor")
    )


def _roofline(target: Target, case: Case) -> tuple[float, float, float]:
    """The median figure, and its relative deviation within a process and between processes."""
    runs = []
    for _ in range(_PROCESSES):
        with target.start() as fresh:
            fresh.open(case)
            fresh.wait()
            runs.append([fresh.turn()[FIGURE] for _ in range(12)])
    medians = list(map(statistics.median, runs))
    figure = statistics.median(medians)
    within = statistics.median(map(statistics.stdev, runs))
    return figure, within / figure, statistics.stdev(medians) / figure
