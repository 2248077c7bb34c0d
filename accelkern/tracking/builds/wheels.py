"""What is read from a project's wheel."""

import email
import zipfile
from pathlib import Path

from packaging.utils import canonicalize_name


def project_name(wheel: Path) -> str:
    return canonicalize_name(wheel.name.partition("-")[0])


def requirements(wheel: Path) -> list[str]:
    """Its dependencies, without those of extras."""
    with zipfile.ZipFile(wheel) as archive:
        names = (name for name in archive.namelist() if name.count("/") == 1)
        metadata = archive.read(next(n for n in names if n.endswith(".dist-info/METADATA")))
    declared = email.message_from_bytes(metadata).get_all("Requires-Dist", [])
    return sorted(line for line in declared if "extra ==" not in line)


def install(wheel: Path, python: Path, site: Path) -> None:
    """As pip would, without the dependencies, and in a tenth of its time."""
    from installer import install
    from installer.destinations import SchemeDictionaryDestination
    from installer.sources import WheelFile
    from installer.utils import get_launcher_kind

    prefix = python.parents[1]
    folders = {"purelib": site, "platlib": site, "scripts": python.parent, "data": prefix}
    scheme = {
        name: str(folder) for name, folder in {**folders, "headers": prefix / "include"}.items()
    }
    with WheelFile.open(wheel) as source:
        install(source, SchemeDictionaryDestination(scheme, str(python), get_launcher_kind()), {})
