"""A project's wheel, and what its requirements mean for the versions of packages."""

import contextlib
import email
import os
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from installer import install as unpack
from installer.destinations import SchemeDictionaryDestination
from installer.sources import WheelFile
from installer.utils import get_launcher_kind
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from .layers import Layer, run


def project_name(wheel: Path) -> str:
    return canonicalize_name(wheel.name.partition("-")[0])


def requirements(wheel: Path) -> list[str]:
    """Its dependencies, without those of extras."""
    with zipfile.ZipFile(wheel) as archive:
        names = (name for name in archive.namelist() if name.count("/") == 1)
        metadata = archive.read(next(n for n in names if n.endswith(".dist-info/METADATA")))
    declared = email.message_from_bytes(metadata).get_all("Requires-Dist", [])
    return sorted(_without_extras(declared))


def _without_extras(lines: Iterable[str]) -> list[str]:
    return [line for line in lines if "extra ==" not in line]


def allowed(versions: Mapping[str, str], requirements: Sequence[str]) -> dict[str, str]:
    by_name = _by_name(requirements)
    return {
        name: version
        for name, version in versions.items()
        if all(version in each.specifier for each in by_name[name])
    }


def with_other_ceilings(
    names: Iterable[str], before: Sequence[str], after: Sequence[str]
) -> set[str]:
    """The packages that something else keeps from their newest release than before, or nothing."""

    def ceilings(requirements: list[Requirement]) -> set[str]:
        bounds = (bound for each in requirements for bound in each.specifier)
        urls = {each.url for each in requirements if each.url}
        return urls | {str(bound) for bound in bounds if bound.operator not in (">", ">=")}

    old, new = _by_name(before), _by_name(after)
    return {name for name in names if ceilings(old[name]) != ceilings(new[name])}


def _by_name(lines: Sequence[str]) -> dict[str, list[Requirement]]:
    """Without those of extras, and those that only an old pip can read."""
    found: dict[str, list[Requirement]] = defaultdict(list)
    for line in _without_extras(lines):
        with contextlib.suppress(InvalidRequirement):
            requirement = Requirement(line)
            found[canonicalize_name(requirement.name)].append(requirement)
    return found


def install(wheel: Path, layer: Layer) -> None:
    """As pip would, without the dependencies, and in a fraction of its time."""
    python, prefix, (site,) = layer.python, layer.prefix, layer.sites
    folders = {"purelib": site, "platlib": site, "scripts": python.parent, "data": prefix}
    scheme = {
        name: str(folder) for name, folder in {**folders, "headers": prefix / "include"}.items()
    }
    with WheelFile.open(wheel) as source:
        unpack(source, SchemeDictionaryDestination(scheme, str(python), get_launcher_kind()), {})
    # Else an import would be timed with its compilation, where Python may not cache bytecode.
    run([python, "-ISm", "compileall", "-q", site], os.environ, allowed=None)
