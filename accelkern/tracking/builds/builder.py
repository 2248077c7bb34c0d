"""Builds commits as the project says, each into a layer of its own, and keeps the latest."""

import dataclasses
import hashlib
import json
import os
import re
import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from packaging.utils import canonicalize_name

from ..experiment.worker import Target
from ..model.errors import Failed, UserError
from . import contents, tools, wheels
from .git import Git
from .layers import Layer, run

# The build that pip would make. asv's own default fails once a project has dependencies.
_DEFAULT_BUILD = "python -m pip wheel --no-deps --wheel-dir {build_cache_dir} {build_dir}"
# An install command that means no more than "this wheel, with its dependencies".
_PLAIN_INSTALL = re.compile(
    r"(in-dir=\S+ )?python -m ?pip install( (-[qv]+|--force-reinstall|\{wheel_file\}))+"
)
# More than any command uses at once.
_MIN_KEPT = 6
_ATTEMPTS = 2
# A layer is whole once it has this file, which holds a commit's digest or a list of packages.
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
    # The packages whose versions the environment's name states.
    pins: Sequence[str] = ()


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
        self._targets: dict[str | None, Target] = {}
        self._with_cupy = False
        self._harness = tools.copy_harness(self.suite, self._root / "harness")

    def target(self, commit: str | None) -> Target:
        """A commit, or with None the working tree, ready to be measured."""
        # Only the latest are remembered, since the layers of others may have been deleted.
        self._targets = dict(list(self._targets.items())[1 - _MIN_KEPT :])
        if commit in self._targets:
            return self._targets[commit]
        # A build can fail for a passing reason, such as the network.
        for _ in range(_ATTEMPTS):
            try:
                target = self._target(commit)
                break
            except Failed as error:
                reason = f"{_title(commit)} does not build: {error}"
                target = Target("", self.suite, {}, unbuilt=reason)
        self._targets[commit] = target
        return target

    def _target(self, commit: str | None) -> Target:
        layer, project = self.layer(commit)
        variables = {**self.environment.run_variables, **self._asv_variables(commit, layer.prefix)}
        versions = {"python": layer.version, **layer.packages()}
        versions.pop(project, None)
        modules = {*contents.modules(layer.sites[0]), project.replace("-", "_")}
        # Such benchmarks may read what the build did not install, or ask for the commit.
        digest = (
            "" if tools.mentions(self.suite, b"ASV_") else (layer.prefix / _FINISHED).read_text()
        )
        target = Target(
            str(layer.python),
            self.suite,
            layer.variables(variables),
            versions,
            home=layer.prefix,
            modules=sorted(modules),
            digest=digest,
            **self.options,
        )
        if not self._with_cupy and tools.uses_cupy(target):  # which only a first build can show
            self._with_cupy = True
            return self._target(commit)
        tools.require_cupy(target)
        return target

    def layer(self, commit: str | None) -> tuple[Layer, str]:
        """The layer that holds a commit, and the project's name there."""
        identity = commit or self.git.state_of_working_tree(without=self._root.parents[1])
        recipe = _digest(self.recipe, self.environment.layer.version)
        folder = self._root / "commits" / f"{identity[:12]}-{recipe}"
        is_new = not (folder / _FINISHED).exists()
        if is_new:
            self.say(f"Building {_title(commit)} for {self.environment.name}")
            self._build(commit, folder)
        wheel = self._wheel_in(folder)
        project = wheels.project_name(wheel) if wheel else canonicalize_name(self.recipe.project)
        below = self._with_tools(self._dependencies(commit, folder, project), project)
        layer = below.add_layer(folder, project, self._harness)
        if is_new:
            self._install(commit, layer)
            tracked = Git(folder / "project").text_of("ls-files").splitlines()
            (folder / _FINISHED).write_text(contents.digest(layer, set(tracked)))
        self._require_pins(layer)
        self._mark_used(folder)
        return layer, project

    def _build(self, commit: str | None, folder: Path) -> None:
        shutil.rmtree(folder, ignore_errors=True)
        (folder / "wheel").mkdir(parents=True)
        self.git.export(commit, folder / "project", without=self._root.parents[1])
        isolation = " --no-build-isolation" if tools.uses_host_packages() else ""
        lines = [_DEFAULT_BUILD + isolation] if self.recipe.build is None else self.recipe.build
        self._run(lines, self.environment.layer, commit, folder)

    def _require_pins(self, layer: Layer) -> None:
        """Results are named after the versions in asv's `matrix`, so those must be what runs."""
        pinned, seen = self.environment.layer.packages(), layer.packages()
        for name in self.environment.pins:
            if pinned.get(name) != seen.get(name):
                raise Failed(
                    f"it installs {name} {seen[name]}, but `matrix` pins {pinned.get(name)}"
                )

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

        def install(layer: Layer, constraints: Path | None) -> None:
            variables = {"PIP_CONSTRAINT": constraints.as_uri()} if constraints else {}
            if self._installs_plainly:
                self._pip(layer, ["install", *requirements], variables)
            else:
                self._run(self.recipe.install or [], layer, commit, build, variables)
                self._pip(layer, ["uninstall", "--yes", project])

        def install_like_the_last(layer: Layer) -> None:
            """A package that the change does not touch must not move to a release made since."""
            others = sorted(layer.prefix.parent.glob(f"*/{_FINISHED}"), key=os.path.getmtime)
            versions = json.loads(others[-1].read_text()) if others else {}
            try:
                install(layer, _constraints(layer, wheels.unaffected(versions, requirements)))
            except Failed:
                if not others:
                    raise
                install(layer, None)

        return self._shared_layer(
            base, "dependencies", requirements, project, install_like_the_last
        )

    def _with_tools(self, below: Layer, project: str) -> Layer:
        """What the suite needs, on top of the project's packages and changing none of them."""

        def add(below: Layer, kind: str, requirements: list[str]) -> Layer:
            def install(layer: Layer) -> None:
                pins = str(_constraints(layer, below.packages()))
                self._pip(layer, ["install", "--constraint", pins, *requirements])

            return self._shared_layer(below, kind, requirements, project, install)

        try:
            layer = add(
                below, "tools", tools.missing(self.suite, below.packages(), self._with_cupy)
            )
        except Failed as error:
            raise UserError(f"What the benchmarks need cannot be installed: {error}") from None
        try:
            return add(layer, "trace", tools.missing_for_trace(self.suite, layer.packages()))
        except Failed as error:
            self.say(f"Without cupti-python, the GPU is timed by the host's clock. {error}")
            return layer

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
            (folder / _FINISHED).write_text(
                json.dumps(dataclasses.replace(layer, below=None).packages())
            )
        self._mark_used(folder, kept=_MIN_KEPT)
        return layer

    def _install(self, commit: str | None, layer: Layer) -> None:
        wheel = self._wheel_in(layer.prefix)
        if not self._installs_plainly:
            # pip installs nothing if a lower layer, such as the user's Python, has that version.
            for variables in {}, {"PIP_IGNORE_INSTALLED": "1", "PIP_NO_DEPS": "1"}:
                self._run(self.recipe.install or [], layer, commit, layer.prefix, variables)
                if not all(map(layer.is_own, layer.sites[0].iterdir())):
                    break
        elif wheel:
            wheels.install(wheel, layer.python, layer.sites[0])
        else:
            raise Failed("the build command left no wheel in {build_cache_dir}")

    def _run(
        self,
        lines: Sequence[str],
        layer: Layer,
        commit: str | None,
        build: Path,
        extra: Mapping[str, str] = {},
    ) -> None:
        source = build / "project" / self.recipe.subfolder
        own = self._asv_variables(commit, layer.prefix)
        own.update(ASV_BUILD_DIR=str(source), ASV_BUILD_CACHE_DIR=str(build / "wheel"))
        variables = {**self.environment.build_variables, **own, **extra}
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

    def _pip(self, layer: Layer, arguments: list[str], variables: Mapping[str, str] = {}) -> None:
        variables = layer.variables({**self.environment.build_variables, **variables})
        run([layer.python, "-m", "pip", *arguments], variables, timeout=self.recipe.timeout)

    def _asv_variables(self, commit: str | None, prefix: Path) -> dict[str, str]:
        return {"ASV_COMMIT": commit or self.git.commit("HEAD"), "ASV_ENV_DIR": str(prefix)}

    def _mark_used(self, folder: Path, kept: int | None = None) -> None:
        """Mark a layer as just used, and delete the least recently used of its kind."""
        (folder / _FINISHED).touch()
        marks = sorted(folder.parent.glob(f"*/{_FINISHED}"), key=os.path.getmtime, reverse=True)
        for mark in marks[kept or max(self.recipe.builds_kept, _MIN_KEPT) :]:
            mark.unlink()  # first, so that an interruption leaves nothing that looks whole
            shutil.rmtree(mark.parent, ignore_errors=True)


def _constraints(layer: Layer, versions: Mapping[str, str]) -> Path:
    file = layer.prefix / "constraints.txt"
    file.write_text("".join(f"{name}=={version}\n" for name, version in versions.items()))
    return file


def _title(commit: str | None) -> str:
    return commit[:8] if commit else "the working tree"


def _digest(*facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:10]
