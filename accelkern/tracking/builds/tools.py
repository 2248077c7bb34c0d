"""What a suite needs beside the project: accelkern's harness, and CuPy for the GPU."""

import functools
import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from ... import benchmarks
from ..experiment import gpu
from ..experiment.worker import Target
from ..model.errors import Failed, UserError
from .layers import run

PACKAGE = Path(__file__).parents[2]
OWN_SUITE = Path(benchmarks.__path__[0])
_HARNESS = b"accelkern.benchmarks"
_HARNESS_NEEDS = "llvmlite", "ml-dtypes", "numpy", "nvidia-ml-py", "psutil"
_TRY_CUPY = "import cupy; assert int(cupy.arange(4).sum()) == 6"


def uses_host_packages() -> bool:
    """Whether environments use the packages of the running Python, and download nothing."""
    return os.environ.get("ACCELKERN_HOST_PACKAGES", "") not in ("", "0")


def copy_harness(suite: Path, folder: Path) -> list[Path]:
    """Folders from which the suite can import this very accelkern, which no index supplies."""
    if not _mentions(suite, _HARNESS):
        return []
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(PACKAGE, folder / "accelkern", ignore=lambda *_: ["tracking", "benchmarks"])
    shutil.copytree(OWN_SUITE, folder / "accelkern" / "benchmarks")
    return [folder]


def missing(suite: Path, packages: Mapping[str, str]) -> list[str]:
    """The requirements of the suite that `packages` lacks."""
    if uses_host_packages():
        return []
    wanted = list(_HARNESS_NEEDS) if _mentions(suite, _HARNESS) else []
    has_cupy = any(name.partition("-")[0] == "cupy" for name in packages)
    if not has_cupy and (card := _card_for_cupy(suite)):
        wanted.append(f"cupy-{_extra_for(card)}x[ctk]")
    return [name for name in wanted if name not in packages]


def require_cupy(target: Target) -> None:
    card = _card_for_cupy(target.suite)
    if card and (cause := _cupy_error(target)):
        raise UserError(
            f"There is a GPU ({card.name}), but CuPy cannot use it:\n{cause}\n"
            f"accelkern's extra `{_extra_for(card)}` brings the CuPy for this driver. "
            + gpu.CPU_ALONE
        )


_tried: dict[str, str] = {}


def _cupy_error(target: Target) -> str:
    """Trying takes a second, so it is done once for each set of packages."""
    key = repr(target.versions)
    if key not in _tried:
        try:
            _tried[key] = run([target.python, "-c", _TRY_CUPY], target.variables)[:0]
        except Failed as error:
            _tried[key] = str(error).partition("\n")[2]
    return _tried[key]


def _card_for_cupy(suite: Path) -> gpu.Gpu | None:
    # CuPy is a large download, which a suite for the CPU alone should be spared.
    return gpu.in_use() if _mentions(suite, b"cupy") or _mentions(suite, _HARNESS) else None


def _extra_for(card: gpu.Gpu) -> str:
    return f"cuda{min(card.cuda_version // 1000, 13)}"


@functools.cache
def _mentions(suite: Path, word: bytes) -> bool:
    return any(word in file.read_bytes() for file in suite.rglob("*.py"))
