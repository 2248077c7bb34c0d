"""What is read from a project's wheel."""

import email
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from installer import install as unpack
from installer.destinations import SchemeDictionaryDestination
from installer.sources import WheelFile
from installer.utils import get_launcher_kind
from packaging.requirements import Requirement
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


def unaffected(versions: Mapping[str, str], requirements: Sequence[str]) -> dict[str, str]:
    """Those of the versions that the requirements allow."""
    wanted = {str(canonicalize_name(each.name)): each for each in map(Requirement, requirements)}
    return {
        name: version
        for name, version in versions.items()
        if name not in wanted or (not wanted[name].url and version in wanted[name].specifier)
    }


def install(wheel: Path, python: Path, site: Path) -> None:
    """As pip would, without the dependencies, and in a tenth of its time."""
    prefix = python.parents[1]
    folders = {"purelib": site, "platlib": site, "scripts": python.parent, "data": prefix}
    scheme = {
        name: str(folder) for name, folder in {**folders, "headers": prefix / "include"}.items()
    }
    with WheelFile.open(wheel) as source:
        unpack(source, SchemeDictionaryDestination(scheme, str(python), get_launcher_kind()), {})
