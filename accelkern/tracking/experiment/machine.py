"""Names a machine after its hardware, so that identical nodes share a series."""

import os
import platform
import re
import subprocess
import sys
from pathlib import Path

from ...runtime import host
from . import gpu

_CPU_INFO = Path("/proc/cpuinfo")
# Virtual machines give one brand name to several generations, and Arm gives none.
_MODEL_FIELDS = ("cpu family", "model", "CPU implementer", "CPU part")


def describe() -> dict[str, str]:
    """asv's machine parameters. Each splits a series when it changes, so none is a version."""
    cpu, cores, card = _cpu(), host.usable_cores(), _gpu()
    cores = min(cores, int(os.environ.get("NUMBA_NUM_THREADS") or cores))
    name = re.sub(r"[^A-Za-z0-9.]+", "-", f"{cpu} {cores}c {card}").strip("-")
    return {
        "machine": name,
        "os": platform.system(),
        "arch": platform.machine(),
        "cpu": cpu,
        "num_cpu": str(cores),
        "gpu": card or "none",
    }


def versions() -> dict[str, str]:
    """Of the system and the GPU's driver."""
    card = gpu.in_use()
    driver = {"driver": gpu.driver_version(card)} if card else {}
    return {"os": f"{platform.system()} {platform.release()}", **driver}


def _cpu() -> str:
    text = _CPU_INFO.read_text() if _CPU_INFO.exists() else ""
    fields = re.findall(r"^(.+?)\s*: (.+)$", text, re.MULTILINE)
    model = [
        value for name in _MODEL_FIELDS for value in sorted({v for k, v in fields if k == name})
    ]
    brand = next((value for key, value in fields if key == "model name"), "")
    if sys.platform == "darwin":
        brand = subprocess.getoutput("sysctl -n machdep.cpu.brand_string")
    brand = brand or platform.processor() or platform.machine()
    brand = re.sub(r"\((R|TM)\)|\bCPU\b|\bProcessor\b", "", brand)
    return " ".join([*brand.split(), ".".join(model)]).strip()


def _gpu() -> str:
    card = gpu.installed()
    if card is None:
        return ""
    name = card.name.removeprefix("NVIDIA ")
    # Some cards are sold under one name with different memories.
    return name if re.search(r"\dGB", name) else f"{name} {round(card.memory_bytes / 2**30)}GB"
