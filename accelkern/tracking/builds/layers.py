"""Virtual environments that are stacked: each sees the packages of those below it.

A commit's layer holds the project alone. Below it lies a layer of its dependencies, which other
commits share, and at the bottom asv's environment or the Python that runs the command.
"""

import dataclasses
import functools
import json
import os
import re
import subprocess
from collections.abc import Container, Mapping, Sequence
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


@dataclasses.dataclass(frozen=True)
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
        found: dict[str, str] = {}
        for site in (site for layer in self.stack for site in layer.sites):
            for record in sorted(site.glob("*-*.*-info")):
                name, version, *_ = record.stem.split("-")
                found.setdefault(canonicalize_name(name), version)
        return found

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
    return [
        file
        for file in sorted(site.glob("*.pth"))
        if file.name != _LINKS
        and f"\n{file.name}," not in _files_of(site, canonicalize_name(project))
    ]


@functools.cache
def _files_of(site: Path, project: str) -> str:
    records = site.glob("*.dist-info/RECORD")
    own = (r for r in records if canonicalize_name(r.parent.name.partition("-")[0]) == project)
    return "".join("\n" + record.read_text("utf-8") for record in own)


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
