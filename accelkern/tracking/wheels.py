"""Unpacks a project's wheel into a folder of its own, where a worker can import it."""

import hashlib
import subprocess
import zipfile
from pathlib import Path
from typing import Any


def unpack(wheel: Path, folder: Path, python: str) -> None:
    with zipfile.ZipFile(wheel) as archive:
        is_plain = wheel.name.endswith("-none-any.whl") and not _outside_packages(archive)
        if is_plain:  # a hundred times faster than pip
            archive.extractall(folder)
            return
    install = ["install", "--quiet", "--no-deps", "--no-index", "--target", str(folder), str(wheel)]
    subprocess.run([python, "-m", "pip", *install], check=True)


def footprint(wheel: Path) -> str:
    """A hash of what a wheel does to an environment besides supplying its modules."""
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
        facts: list[Any] = sorted(
            {name.split("/")[0] for name in names if ".dist-info/" not in name}
        )
        facts += [(name, archive.getinfo(name).CRC) for name in _outside_packages(archive)]
        for name in sorted(names):
            if name.endswith(".dist-info/entry_points.txt"):
                facts.append(archive.read(name))
            elif name.endswith(".dist-info/METADATA"):
                lines = archive.read(name).splitlines()
                facts += [line for line in lines if line.startswith(b"Requires-Dist:")]
    return hashlib.sha256(repr(facts).encode()).hexdigest()


def _outside_packages(archive: zipfile.ZipFile) -> list[str]:
    return [name for name in archive.namelist() if name.split("/")[0].endswith((".data", ".pth"))]
