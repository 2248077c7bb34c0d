"""Virtual environments that are stacked: each sees the packages of those below it.

A commit's layer holds the project alone. Below it lies a layer of its dependencies, which other
commits share, and at the bottom asv's environment or the Python that runs the command.
"""

import csv
import dataclasses
import functools
import hashlib
import json
import os
import re
import shutil
import subprocess
from collections.abc import Container, Mapping, Sequence
from importlib.metadata import PathDistribution
from pathlib import Path
from typing import Self

from packaging.utils import canonicalize_name

from ..model.errors import Failed

_DESCRIBE = """
import json, os, platform, sys
has_packages = lambda path: any(name.endswith("-info") for name in os.listdir(path))
sites = [os.path.abspath(p) for p in sys.path[1:] if os.path.isdir(p) and has_packages(p)]
print(json.dumps([platform.python_version(), sys.prefix, sites]))
"""
_LAST_LINES = 8
# Python reads these files in the order of their names, and a layer's own hooks come first.
_LINKS = "zz-accelkern-layers.pth"
_OWN_PROGRAM = re.compile(r"(python[\d.w]*|pip|(de)?activate)(\.|$)", re.IGNORECASE)


@dataclasses.dataclass(frozen=True, eq=False)
class Layer:
    python: Path
    version: str  # Python's
    prefix: Path
    # The folders that hold its own packages.
    sites: tuple[Path, ...]
    below: Self | None = None

    @classmethod
    def of(cls, python: Path | str, variables: Mapping[str, str]) -> Self:
        """An existing Python as the lowest layer."""
        version, prefix, sites = json.loads(run([python, "-c", _DESCRIBE], variables))
        return cls(Path(python), version, Path(prefix), tuple(map(Path, sites)))

    @property
    def stack(self) -> list[Self]:
        """This layer and all below it, from the top."""
        return [self, *(self.below.stack if self.below else [])]

    def packages(self) -> dict[str, str]:
        """The version of each package that this layer sees."""
        return {**(self.below.packages() if self.below else {}), **self.own_packages()}

    def own_packages(self) -> dict[str, str]:
        return {name: _version_of(info) for name, info in self._infos().items()}

    def own_requirements(self) -> list[str]:
        """What its own packages require."""
        return [
            line
            for info in self._infos().values()
            for line in PathDistribution(info).requires or ()
        ]

    def empty(self) -> None:
        for path in (
            path for site in self.sites for path in site.iterdir() if not self.is_own(path)
        ):
            shutil.rmtree(path) if path.is_dir() else path.unlink()

    def versions(self) -> dict[str, str]:
        """As `packages`, but one that came from a URL also says which file or commit it is."""
        if not self.below:  # the same for all commits
            return self.packages()
        own = {name: _version_of(info) + _origin(info) for name, info in self._infos().items()}
        return {**self.below.versions(), **own}

    def _infos(self) -> dict[str, Path]:
        """The metadata folders of its own packages. The first on the import path wins."""
        found = [info for site in self.sites for info in sorted(site.glob("*-*.*-info"))]
        return {_name_of(info): info for info in reversed(found)}

    def complete_shared_packages(self, project: str) -> None:
        """Link in what other distributions add to a package of the project.

        Python takes a package with an `__init__.py` from one folder alone.
        """
        (site,), seen = self.sites, {project}
        packages = [each.name for each in site.iterdir() if each.is_dir()]
        for layer in self.stack[1:]:
            for name, info in layer._infos().items():
                lower = info.parent
                shared = tuple(
                    f"{each}/" for each in packages if _is_split(site / each, lower / each)
                )
                for file in _files_of(info) if shared and name not in seen else ():
                    if file.startswith(shared) and not file.endswith(".pyc"):
                        _link(site / file, lower / file)
                seen.add(name)

    def is_own(self, file: Path) -> bool:
        """Whether the file is part of the virtual environment, and was not installed into it."""
        is_program = file.parent == self.python.parent
        return file.name == _LINKS or (is_program and _OWN_PROGRAM.match(file.name) is not None)

    def variables(self, others: Mapping[str, str]) -> dict[str, str]:
        """Environment variables for its processes, as asv would set them."""
        programs = [str(layer.python.parent) for layer in self.stack]
        variables = {**others, "PATH": os.pathsep.join([*programs, *os.get_exec_path(others)])}
        variables.pop("PYTHONPATH", None)
        if "ASV_PYTHONPATH" in variables:
            variables["PYTHONPATH"] = variables.pop("ASV_PYTHONPATH")
        return {**variables, "VIRTUAL_ENV": str(self.prefix), "PIP_USER": "false"}

    def add_layer(self, folder: Path, project: str, last: Sequence[Path] = ()) -> Self:
        """A layer on top of this one, made if it is not there. `last` ends its import path.

        An editable install of `project` further down is left out, since its import hook would
        supply the checkout's modules in place of the commit's.
        """
        python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
        if not python.exists():
            run([self.stack[-1].python, "-Im", "venv", "--without-pip", folder], os.environ)
            pip = python.with_name("pip")  # else the name would find the pip of a lower layer
            pip.write_text('#!/bin/sh\nexec "$(dirname "$0")/python" -m pip "$@"\n')
            pip.chmod(0o755)
        site = next(folder.glob("Lib/site-packages" if os.name == "nt" else "lib/*/site-packages"))
        lower = [each for layer in self.stack for each in layer.sites]
        # Some libraries look for their neighbours' files under these prefixes.
        lines = [f"import site; site.PREFIXES += {[str(each.prefix) for each in self.stack]!a}"]
        lines += [f"import sys; sys.path.append({str(path)!a})" for path in (*lower, *last)]
        for hook in (hook for each in lower for hook in _hooks(each, project)):
            lines.append(f"import site; site.addpackage({str(hook.parent)!a}, {hook.name!a}, None)")
        (site / _LINKS).write_text("\n".join(lines) + "\n")
        return type(self)(python, self.version, folder, (site,), self)


def _hooks(site: Path, project: str) -> list[Path]:
    """The folder's .pth files, but for ours and the project's."""
    own = (
        info for info in site.glob("*.dist-info") if _name_of(info) == canonicalize_name(project)
    )
    left_out = {_LINKS, *(name for info in own for name in _files_of(info))}
    return [file for file in sorted(site.glob("*.pth")) if file.name not in left_out]


def _version_of(info: Path) -> str:
    return info.stem.split("-")[1]


def _name_of(info: Path) -> str:
    return canonicalize_name(info.name.partition("-")[0])


@functools.cache
def _files_of(info: Path) -> list[str]:
    record = info / "RECORD"
    lines = record.read_text("utf-8").splitlines() if record.exists() else []
    return [row[0] for row in csv.reader(lines) if row]


def _is_split(*folders: Path) -> bool:
    return all(map(Path.is_dir, folders)) and any((f / "__init__.py").exists() for f in folders)


def _origin(info: Path) -> str:
    if not (file := info / "direct_url.json").exists():
        return ""
    commit = json.loads(file.read_bytes()).get("vcs_info", {}).get("commit_id")
    return f" ({(commit or hashlib.sha256(file.read_bytes()).hexdigest())[:8]})"


def _link(link: Path, file: Path) -> None:
    """Replaces an earlier link, but never a file."""
    if link.is_symlink() or not link.exists():
        link.parent.mkdir(parents=True, exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(file)


def run(
    command: Sequence[str | Path],
    variables: Mapping[str, str],
    folder: Path | str | None = None,
    allowed: Container[int] | None = (0,),
    timeout: float | None = None,
) -> str:
    """A program's output. It fails with the last lines of that; `allowed=None` allows any exit."""
    name = " ".join([Path(command[0]).name, *map(str, command[1:4])])
    try:
        done = subprocess.run(
            command,
            cwd=folder,
            env=variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=timeout,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Failed(f"`{name}` did not finish: {error}") from None
    if allowed is not None and done.returncode not in allowed:
        lines = [line.strip() for line in (done.stdout + done.stderr).splitlines() if line.strip()]
        raise Failed("\n".join([f"`{name} …` failed:", *lines[-_LAST_LINES:]]))
    return done.stdout
