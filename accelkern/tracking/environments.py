"""Makes asv's environments fit for benchmarks: CuPy, the harness, and offline hosts."""

import importlib.metadata
import os
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from asv import util
from asv.console import log
from packaging.requirements import Requirement

from . import gpu

_PACKAGE = Path(__file__).parents[1]
_HARNESS = b"accelkern.benchmarks"
_HARNESS_NEEDS = "numpy", "numba", "ml-dtypes", "nvidia-ml-py", "platformdirs", "psutil"
_TRY_CUPY = "import cupy; assert int(cupy.arange(4).sum()) == 6"
# Lets every process of an environment import the commit that ACCELKERN_CODE names.
_CODE_HOOK = "import os, sys; sys.path[:0] = filter(None, [os.environ.get('ACCELKERN_CODE')])\n"


def uses_host_packages() -> bool:
    return os.environ.get("ACCELKERN_HOST_PACKAGES", "") not in ("", "0")


def share_host_packages(env: Any) -> None:
    """In place of downloading requirements, see those of the Python that runs asv."""
    folders = [entry for entry in sys.path if any(Path(entry).glob("*.dist-info"))]
    (_site_packages(env) / "accelkern-host.pth").write_text("\n".join(folders) + "\n", "utf-8")


def packaged(name: str, in_checkout: str) -> Path:
    """A wheel holds these folders inside the package; an editable install has them next door."""
    return _PACKAGE / name if (_PACKAGE / name).exists() else _PACKAGE.with_name(in_checkout)


def packaged_suite() -> Path:
    return packaged("benchmarks", "benchmarks")


def add_harness(env: Any, suite: Path, folder: Path) -> None:
    """Give another project's environment this very accelkern, which no index can supply."""
    if not _mentions(suite, _HARNESS):
        return
    if not folder.exists():
        if not uses_host_packages():
            log.info("Installing what accelkern's harness needs")
            env.run_executable("python", ["-m", "pip", "install", *_harness_requirements()])
        (_site_packages(env) / "accelkern-harness.pth").write_text(f"{folder}\n", "utf-8")
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(_PACKAGE, folder / "accelkern")
    shutil.copytree(packaged_suite(), folder / "accelkern" / "benchmarks", dirs_exist_ok=True)


def _harness_requirements() -> list[str]:
    """With accelkern's own bounds, where it is installed."""
    declared = next((d.requires for d in importlib.metadata.distributions(name="accelkern")), None)
    bounded = {Requirement(line).name: line for line in declared or []}
    return [bounded.get(name, name) for name in _HARNESS_NEEDS]


def add_code_hook(env: Any, marker: Path) -> None:
    if not marker.exists():
        (_site_packages(env) / "accelkern-code.pth").write_text(_CODE_HOOK)
        marker.touch()


def add_cupy(env: Any, suite: Path, marker: Path) -> None:
    """Install and try CuPy, once for each driver. It is no part of the environment's name."""
    card = gpu.in_use()
    # It is a large download, which a suite for the CPU alone should be spared.
    if card is None or not _mentions(suite, b"cupy", _HARNESS):
        return
    driver = gpu.driver_version(card)
    if marker.exists() and marker.read_text() == driver:
        return
    python = env.find_executable("python")
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    if not uses_host_packages() and "No module named 'cupy'" in _cupy_error(python, variables):
        package = f"cupy-{_extra_for(card)}x[ctk]"
        log.info(f"Installing {package} for the {card.name}")
        try:
            env.run_executable("python", ["-m", "pip", "install", package])
        except util.ProcessError:
            raise util.UserError(
                f"pip cannot install {package}, as shown above. {gpu.CPU_ALONE}"
            ) from None
    require_cupy(python, variables)
    marker.write_text(driver)


def require_cupy(python: str, variables: Mapping[str, str]) -> None:
    if (card := gpu.in_use()) and (cause := _cupy_error(python, variables)):
        extra = _extra_for(card)
        raise util.UserError(
            f"There is a GPU ({card.name}), but CuPy cannot use it:\n{cause}\n"
            f"accelkern's extra `{extra}` brings the CuPy for this driver. {gpu.CPU_ALONE}"
        )


def _extra_for(card: gpu.Gpu) -> str:
    return f"cuda{min(card.cuda_version // 1000, 13)}"


def _cupy_error(python: str, variables: Mapping[str, str]) -> str:
    done = subprocess.run(
        [python, "-c", _TRY_CUPY], env=variables, capture_output=True, text=True, check=False
    )
    if done.returncode == 0:
        return ""
    lines = [
        line
        for line in done.stderr.splitlines()
        if line and not line.startswith((" ", "Traceback"))
    ]
    return "\n".join(lines[-5:]) or f"Python exited with status {done.returncode}"


def _mentions(suite: Path, *words: bytes) -> bool:
    sources = (file.read_bytes() for file in suite.rglob("*.py"))
    return any(word in source for source in sources for word in words)


def _site_packages(env: Any) -> Path:
    return Path(env.run(["-c", "import sysconfig; print(sysconfig.get_path('purelib'))"]).strip())
