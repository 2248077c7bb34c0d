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


def unaffected(
    versions: Mapping[str, str], before: Sequence[str], after: Sequence[str]
) -> dict[str, str]:
    """Of the versions chosen for `before`, those that `after` gives no reason to move."""
    old, new = (list(map(Requirement, lines)) for lines in (before, after))

    def stays(name: str, version: str) -> bool:
        is_allowed = all(version in each.specifier for each in _on(name, new))
        return is_allowed and _ceilings(_on(name, old)) == _ceilings(_on(name, new))

    return {name: version for name, version in versions.items() if stays(name, version)}


def _on(name: str, requirements: list[Requirement]) -> list[Requirement]:
    return [each for each in requirements if canonicalize_name(each.name) == name]


def _ceilings(requirements: list[Requirement]) -> set[str]:
    """All that keeps pip from choosing the newest release."""
    bounds = (bound for each in requirements for bound in each.specifier)
    urls = {each.url for each in requirements if each.url}
    return urls | {str(bound) for bound in bounds if bound.operator not in (">", ">=")}


def install(wheel: Path, python: Path, site: Path) -> None:
    """As pip would, without the dependencies, and in a tenth of its time."""
    prefix = python.parents[1]
    folders = {"purelib": site, "platlib": site, "scripts": python.parent, "data": prefix}
    scheme = {
        name: str(folder) for name, folder in {**folders, "headers": prefix / "include"}.items()
    }
    with WheelFile.open(wheel) as source:
        unpack(source, SchemeDictionaryDestination(scheme, str(python), get_launcher_kind()), {})
