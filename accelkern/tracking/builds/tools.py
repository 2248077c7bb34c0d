"""What a suite needs beside the project: accelkern's harness, and CuPy for the GPU."""

import functools
import os
import re
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

from ... import benchmarks
from ..experiment import gpu
from ..experiment.worker import Target
from ..model.case import Selection
from ..model.errors import Failed, UserError
from . import pytest_needs
from .layers import run

PACKAGE = Path(__file__).parents[2]
OWN_SUITE = Path(benchmarks.__path__[0])
_HARNESS = b"accelkern.benchmarks"
_HARNESS_NEEDS = "llvmlite", "ml-dtypes", "numpy", "nvidia-ml-py", "psutil"
# CUDA 13 dropped the cards before this compute capability.
_FIRST_OF_CUDA_13 = (7, 5)
_CUPTI = {12: "cupti-python==12.*", 13: "cupti-python==13.0.*"}
_TRY_CUPY = "import cupy; assert int(cupy.arange(4).sum()) == 6"
# Answers that cost a process, by suite and by set of packages.
_uses_cupy: dict[Path, bool] = {}
_tried: dict[str, str] = {}


def uses_host_packages() -> bool:
    """Whether environments use the packages of the running Python, and download nothing."""
    return os.environ.get("ACCELKERN_HOST_PACKAGES", "") not in ("", "0")


def copy_harness(suite: Path, folder: Path) -> list[Path]:
    """Folders from which the suite can import this very accelkern, which no index supplies."""
    if not mentions(suite, _HARNESS):
        return []
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(PACKAGE, folder / "accelkern", ignore=lambda *_: ["tracking", "benchmarks"])
    shutil.copytree(OWN_SUITE, folder / "accelkern" / "benchmarks")
    if not _uses_harness(suite):  # the library would import NumPy, which the project may lack
        (folder / "accelkern" / "__init__.py").write_text("")
    return [folder]


def missing(suite: Path, packages: Mapping[str, str], with_cupy: bool) -> list[str]:
    """The requirements of the suite that `packages` lacks."""
    if uses_host_packages():
        return []
    wanted = list(_HARNESS_NEEDS) if _uses_harness(suite) else []
    wanted += pytest_needs.missing(suite, packages)
    has_cupy = any(name.partition("-")[0] == "cupy" for name in packages)
    if with_cupy and not has_cupy and (card := gpu.in_use()):
        wanted.append(f"cupy-cuda{cuda_major(card, packages)}x[ctk]")
    return [name for name in wanted if name not in packages]


def missing_for_trace(suite: Path, packages: Mapping[str, str]) -> list[str]:
    """What the harness's GPU clock needs. It has another clock for where this cannot be had."""
    is_wanted = sys.platform == "linux" and (_uses_harness(suite) or mentions(suite, b"cupti"))
    if not is_wanted or uses_host_packages() or "cupti-python" in packages:
        return []
    return (
        [_CUPTI[major]]
        if (card := gpu.in_use()) and (major := cuda_major(card, packages)) in _CUPTI
        else []
    )


def uses_cupy(target: Target) -> bool:
    """CuPy is a large download, which a suite that does not run it should be spared."""
    if not gpu.in_use() or not (mentions(target.suite, b"cupy") or _uses_harness(target.suite)):
        return False
    if mentions(target.suite, b"import cupy") or mentions(target.suite, b"from cupy"):
        return True
    if target.suite not in _uses_cupy:
        try:
            cases = Selection(full_grid=True, backends=["cuda"]).of(target.discover())
        except Failed:  # the command will meet that too, and report it
            return False
        _uses_cupy[target.suite] = any(case.harness.get("arrays") == "cupy" for case in cases)
    return _uses_cupy[target.suite]


def require_cupy(target: Target) -> None:
    if (card := gpu.in_use()) and uses_cupy(target) and (cause := _cupy_error(target)):
        raise UserError(
            f"There is a GPU ({card.name}), but CuPy cannot use it:\n{cause}\n"
            f"accelkern's extra `cuda{cuda_major(card, target.versions)}` brings one that fits. "
            + gpu.CPU_ALONE
        )


def _cupy_error(target: Target) -> str:
    """Trying takes a second, so it is done once for each set of packages."""
    key = repr(target.versions)
    if key not in _tried:
        try:
            run([target.python, "-c", _TRY_CUPY], target.variables)
            _tried[key] = ""
        except Failed as error:
            _tried[key] = str(error).partition("\n")[2]
    return _tried[key]


def cuda_major(card: gpu.Gpu, packages: Mapping[str, str]) -> int:
    """The CUDA that the project's packages use, and else the newest that driver and card allow."""
    chosen = {int(found[1]) for name in packages if (found := re.search(r"cu(?:da)?(1[23])", name))}
    newest = min(card.cuda_version // 1000, 13 if card.capability >= _FIRST_OF_CUDA_13 else 12)
    return min({newest, *chosen})


@functools.cache
def _uses_harness(suite: Path) -> bool:
    texts = (file.read_bytes().replace(pytest_needs.ADAPTER, b"") for file in suite.rglob("*.py"))
    return any(_HARNESS in text for text in texts)


@functools.cache
def mentions(suite: Path, word: bytes) -> bool:
    return any(word in file.read_bytes() for file in suite.rglob("*.py"))
