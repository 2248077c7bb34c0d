"""Builds commits as the project says, each into a layer of its own, and keeps the latest."""

import dataclasses
import hashlib
import os
import re
import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from packaging.utils import canonicalize_name

from ..experiment.worker import Target
from ..model.errors import Failed, UserError
from . import tools, wheels
from .git import Git
from .layers import Layer, run

# The build that pip would make. asv's own default fails once a project has dependencies.
_DEFAULT_BUILD = "python -m pip wheel --no-deps --wheel-dir {build_cache_dir} {build_dir}"
# An install command that means no more than "this wheel, with its dependencies".
_PLAIN_INSTALL = re.compile(
    r"(in-dir=\S+ )?python -m ?pip install( (-[qv]+|--force-reinstall|\{wheel_file\}))+"
)
# The two sides of a comparison, and the lower end of a bisection.
_MIN_KEPT = 3
_FINISHED = "finished"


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


@dataclasses.dataclass(frozen=True)
class Environment:
    """What the builds need of an environment, such as one of asv's."""

    name: str
    # Builds run in it and lie on top of it, in its folder. The project never enters it.
    layer: Layer
    build_variables: Mapping[str, str]
    run_variables: Mapping[str, str]


@dataclasses.dataclass
class Builder:
    git: Git
    recipe: Recipe
    environment: Environment
    suite: Path
    # The fields of every Target that do not come from its build.
    options: Mapping[str, Any]
    say: Callable[[str], None]

    def __post_init__(self) -> None:
        self._root = self.environment.layer.prefix
        self._harness = tools.copy_harness(self.suite, self._root / "harness")

    def target(self, commit: str | None) -> Target:
        """A commit, or with None the working tree, ready to be measured."""
        try:
            layer, project = self.layer(commit)
        except Failed as error:
            return Target("", self.suite, {}, unbuilt=f"{_title(commit)} does not build: {error}")
        variables = {**self.environment.run_variables, **self._asv_variables(commit, layer.prefix)}
        versions = {"python": layer.version, **layer.packages()}
        versions.pop(project, None)
        target = Target(
            str(layer.python), self.suite, layer.variables(variables), versions, **self.options
        )
        tools.require_cupy(target)
        return target

    def layer(self, commit: str | None) -> tuple[Layer, str]:
        """The layer that holds a commit, and the project's name there."""
        identity = commit or self.git.state_of_working_tree(without=self._root.parents[1])
        folder = self._root / "commits" / f"{identity[:12]}-{_digest(self.recipe)}"
        is_new = not (folder / _FINISHED).exists()
        if is_new:
            self.say(f"Building {_title(commit)} for {self.environment.name}")
            self._build(commit, folder)
        wheel = self._wheel_in(folder)
        project = wheels.project_name(wheel) if wheel else canonicalize_name(self.recipe.project)
        below = self._dependencies(commit, folder, project)
        below = self._with_tools(below, project)
        layer = below.add_layer(folder, project, self._harness)
        if is_new:
            self._install(commit, layer)
        self._finish(folder)
        return layer, project

    def _build(self, commit: str | None, folder: Path) -> None:
        shutil.rmtree(folder, ignore_errors=True)
        (folder / "wheel").mkdir(parents=True)
        self.git.export(commit, folder / "project", without=self._root.parents[1])
        isolation = " --no-build-isolation" if tools.uses_host_packages() else ""
        lines = [_DEFAULT_BUILD + isolation] if self.recipe.build is None else self.recipe.build
        self._run(lines, self.environment.layer, commit, folder)

    def _wheel_in(self, folder: Path) -> Path | None:
        found = list(folder.glob("wheel/*.whl"))
        if len(found) > 1:
            raise Failed(f"the build left {len(found)} wheels; pip's --no-deps leaves one")
        return found[0] if found else None

    @property
    def _installs_plainly(self) -> bool:
        lines = self.recipe.install
        return lines is None or (len(lines) == 1 and bool(_PLAIN_INSTALL.fullmatch(lines[0])))

    def _dependencies(self, commit: str | None, build: Path, project: str) -> Layer:
        """The layer of what the wheel requires, which all commits that require the same share."""
        base, wheel = self.environment.layer, self._wheel_in(build)
        requirements = wheels.requirements(wheel) if wheel else []

        def install(layer: Layer) -> None:
            if self._installs_plainly:
                self._pip(layer, "install", *requirements)
            else:
                self._run(self.recipe.install or [], layer, commit, build)
                self._pip(layer, "uninstall", "--yes", project)

        return self._shared_layer(base, "dependencies", requirements, project, install)

    def _with_tools(self, below: Layer, project: str) -> Layer:
        """What the harness needs, on top of the project's packages and changing none of them."""
        packages = below.packages()
        requirements = tools.missing(self.suite, packages)

        def install(layer: Layer) -> None:
            pins = layer.prefix / "constraints.txt"
            pins.write_text("".join(f"{name}=={version}\n" for name, version in packages.items()))
            try:
                self._pip(layer, "install", "--constraint", str(pins), *requirements)
            except Failed as error:
                raise UserError(f"What the benchmarks need cannot be installed: {error}") from None

        return self._shared_layer(below, "tools", requirements, project, install)

    def _shared_layer(
        self,
        below: Layer,
        kind: str,
        requirements: list[str],
        project: str,
        install: Callable[[Layer], None],
    ) -> Layer:
        if not requirements:
            return below
        folder = self._root / kind / _digest(requirements, below.packages(), self.recipe.install)
        is_new = not (folder / _FINISHED).exists()
        if is_new:
            shutil.rmtree(folder, ignore_errors=True)
        layer = below.add_layer(folder, project)
        if is_new:
            self.say(f"Installing {', '.join(requirements)}")
            install(layer)
        self._finish(folder, kept=_MIN_KEPT)
        return layer

    def _install(self, commit: str | None, layer: Layer) -> None:
        wheel = self._wheel_in(layer.prefix)
        if not self._installs_plainly:
            self._run(self.recipe.install or [], layer, commit, layer.prefix)
        elif wheel:
            wheels.install(wheel, layer.python, layer.sites[0])
        else:
            raise Failed("the build command left no wheel in {build_cache_dir}")

    def _run(self, lines: Sequence[str], layer: Layer, commit: str | None, build: Path) -> None:
        source = build / "project" / self.recipe.subfolder
        own = self._asv_variables(commit, layer.prefix)
        own.update(ASV_BUILD_DIR=str(source), ASV_BUILD_CACHE_DIR=str(build / "wheel"))
        variables = {**self.environment.build_variables, **own}
        for line in lines:
            names = {k[4:].lower(): value for k, value in variables.items() if k.startswith("ASV_")}
            if wheel := self._wheel_in(build):
                names["wheel_file"] = str(wheel)
            command = self.recipe.parse(line, names)
            run(
                command.arguments,
                layer.variables({**variables, **command.variables}),
                command.folder or source,
                command.allowed_exits,
                self.recipe.timeout,
            )

    def _pip(self, layer: Layer, *arguments: str) -> None:
        run(
            [layer.python, "-m", "pip", *arguments],
            layer.variables(self.environment.build_variables),
        )

    def _asv_variables(self, commit: str | None, prefix: Path) -> dict[str, str]:
        return {"ASV_COMMIT": commit or self.git.commit("HEAD"), "ASV_ENV_DIR": str(prefix)}

    def _finish(self, folder: Path, kept: int | None = None) -> None:
        """Mark a layer as whole and as just used, and delete its least recently used neighbours."""
        (folder / _FINISHED).touch()
        marks = sorted(folder.parent.glob(f"*/{_FINISHED}"), key=os.path.getmtime, reverse=True)
        for mark in marks[kept or max(self.recipe.builds_kept, _MIN_KEPT) :]:
            mark.unlink()  # first, so that an interruption leaves nothing that looks whole
            shutil.rmtree(mark.parent, ignore_errors=True)


def _title(commit: str | None) -> str:
    return commit[:8] if commit else "the working tree"


def _digest(*facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:10]
