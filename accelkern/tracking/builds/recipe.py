"""How a project is built, and in which environment."""

import dataclasses
import re
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from .layers import Layer

# An install command that means no more than "this wheel, with its dependencies".
_PLAIN_INSTALL = re.compile(
    r"(in-dir=\S+ )?python -m ?pip install( (-[qv]+|--force-reinstall|\{wheel_file\}))+"
)
# The variables by which compilers and build systems are chosen and set up.
_OF_COMPILERS = re.compile(
    r"CC|CXX|FC|\w*FLAGS|(CMAKE|MESON|SKBUILD|CARGO)_\w+|CUDA_HOME|\w*CUDA_?ARCH\w*"
)


class Command(NamedTuple):
    arguments: list[str]
    variables: dict[str, str]
    allowed_exits: set[int] | None
    folder: str | None


@dataclasses.dataclass(frozen=True)
class Recipe:
    """How the project is built. None stands for the default commands."""

    project: str
    subfolder: str
    build: Sequence[str] | None
    install: Sequence[str] | None
    timeout: float
    builds_kept: int
    # Turns a line of `build` or `install` into a command, given the values of its {names}.
    parse: Callable[[str, Mapping[str, str]], Command] = dataclasses.field(repr=False)

    @property
    def installs_plainly(self) -> bool:
        lines = self.install
        return lines is None or (len(lines) == 1 and bool(_PLAIN_INSTALL.fullmatch(lines[0])))


@dataclasses.dataclass(frozen=True)
class Environment:
    """What the builds need of an environment, such as one of asv's."""

    name: str
    # Builds run in it and lie on top of it, in its folder. The project never enters it.
    layer: Layer
    build_variables: Mapping[str, str]
    run_variables: Mapping[str, str]
    # The packages whose versions the environment's name states.
    pins: Sequence[str] = ()

    @property
    def compiler_settings(self) -> list[tuple[str, str]]:
        return sorted(
            each for each in self.build_variables.items() if _OF_COMPILERS.fullmatch(each[0])
        )
