"""Builds commits as the project says, each into a layer of its own, and keeps the latest."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from packaging.utils import canonicalize_name

from ..experiment.worker import Target
from ..model.errors import NOT_BUILT, Failed
from . import contents, tools, wheels
from .cache import Cache
from .git import Git
from .layers import Layer, run
from .packages import Packages
from .recipe import Environment, Recipe

# The build that pip would make. asv's own default fails once a project has dependencies.
_DEFAULT_BUILD = "python -m pip wheel --no-deps --wheel-dir {build_cache_dir} {build_dir}"
_FEWEST_KEPT = 6
# A build can fail for a passing reason, such as the network.
_ATTEMPTS = 2


class Build(NamedTuple):
    layer: Layer
    project: str
    modules: list[str]
    digest: str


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
        self._cache = Cache(self._root / "commits", max(self.recipe.builds_kept, _FEWEST_KEPT))
        # Only the latest are remembered, since a target keeps its layers from being deleted.
        self._latest_targets = functools.lru_cache(_FEWEST_KEPT)(self._attempted)
        self._with_cupy = False
        self._harness = tools.copy_harness(self.suite, self._root / "harness")

    def target(self, commit: str | None) -> Target:
        """A commit, or with None the working tree, ready to be measured."""
        return self._latest_targets(commit)

    def _attempted(self, commit: str | None) -> Target:
        for _ in range(_ATTEMPTS):
            try:
                return self._target(commit)
            except Failed as error:
                reason = f"{_title(commit)} {NOT_BUILT}: {error}"
        return Target("", self.suite, {}, unbuilt=reason)

    def _target(self, commit: str | None) -> Target:
        layer, project, modules, digest = self.build(commit)
        variables = {**self.environment.run_variables, **self._asv_variables(commit, layer.prefix)}
        versions = {"python": layer.version, **layer.versions()}
        versions.pop(project, None)
        target = Target(
            str(layer.python),
            self.suite,
            layer.variables(variables),
            versions,
            home=layer.prefix,
            modules=sorted({*modules, project.replace("-", "_")}),
            # Such benchmarks may read what the build did not install, or ask for the commit.
            digest="" if tools.mentions(self.suite, b"ASV_") else digest,
            keeps=layer,
            **self.options,
        )
        if not self._with_cupy and tools.uses_cupy(target):  # which only a first build can show
            self._with_cupy = True
            return self._target(commit)
        tools.require_cupy(target)
        return target

    def build(self, commit: str | None) -> Build:
        """Taken from the cache, if it is there."""
        identity = commit or self.git.state_of_working_tree(without=self._root.parents[1])
        base, compilers = self.environment.layer, self.environment.compiler_settings
        facts = self.recipe, base.version, base.packages(), compilers
        folder = self._cache.place_for(*facts, prefix=f"{identity[:12]}-")
        if (record := self._cache.record(folder)) is None:
            self.say(f"Building {_title(commit)} for {self.environment.name}")
            self._cache.make_room()
            self._make_wheel(commit, folder)
        wheel = _wheel_in(folder)
        project = wheels.project_name(wheel) if wheel else canonicalize_name(self.recipe.project)
        layer = self._packages_for(commit, folder, project).add_layer(
            folder, project, self._harness
        )
        if record is None:
            is_installed = self._install(commit, layer, project)
            tracked = Git(folder / "project").text_of("ls-files", "-z").split("\0")
            record = {
                "modules": list(contents.modules(layer.sites[0])),
                "digest": contents.digest(layer, tracked) if is_installed else "",
            }
            self._cache.finish(folder, record)
        layer.complete_shared_packages(project)
        self._require_pins(layer)
        self._cache.use(layer)
        return Build(layer, project, record["modules"], record["digest"])

    def _make_wheel(self, commit: str | None, folder: Path) -> None:
        (folder / "wheel").mkdir(parents=True)
        self.git.export(commit, folder / "project", without=self._root.parents[1])
        if commit:
            self.git.export_submodules(commit, folder / "project")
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

    def _packages_for(self, commit: str | None, build: Path, project: str) -> Layer:
        """The layers below a commit's: its dependencies, and what the suite needs."""

        def install_as_told(layer: Layer, variables: Mapping[str, str]) -> None:
            self._run(self.recipe.install or [], layer, commit, build, variables)

        packages, wheel = (
            Packages(self.environment, self.recipe, project, self.say),
            _wheel_in(build),
        )
        dependencies = packages.dependencies(
            wheels.requirements(wheel) if wheel else [],
            None if self.recipe.installs_plainly else install_as_told,
        )
        return packages.with_tools(dependencies, self.suite, self._with_cupy)

    def _install(self, commit: str | None, layer: Layer, project: str) -> bool:
        """Returns whether the project is known to be in the layer."""
        wheel = _wheel_in(layer.prefix)
        if self.recipe.installs_plainly:
            if not wheel:
                raise Failed("the build command left no wheel in {build_cache_dir}")
            wheels.install(wheel, layer)
            return True
        # pip installs nothing if a lower layer, such as the user's Python, has that version.
        for variables in {}, {"PIP_IGNORE_INSTALLED": "1", "PIP_NO_DEPS": "1"}:
            self._run(self.recipe.install or [], layer, commit, layer.prefix, variables)
            if project in layer.own_packages():
                return True
            is_empty = all(map(layer.is_own, layer.sites[0].iterdir()))
            if not is_empty and project not in layer.packages():  # installed by other means
                break
        return False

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
            if wheel := _wheel_in(build):
                names["wheel_file"] = str(wheel)
            command = self.recipe.parse(line, names)
            run(
                command.arguments,
                layer.variables({**variables, **command.variables}),
                command.folder or source,
                command.allowed_exits,
                self.recipe.timeout,
            )

    def _asv_variables(self, commit: str | None, prefix: Path) -> dict[str, str]:
        return {"ASV_COMMIT": commit or self.git.commit("HEAD"), "ASV_ENV_DIR": str(prefix)}


def _wheel_in(folder: Path) -> Path | None:
    found = list(folder.glob("wheel/*.whl"))
    if len(found) > 1:
        raise Failed(f"the build left {len(found)} wheels; pip's --no-deps leaves one")
    return found[0] if found else None


def _title(commit: str | None) -> str:
    return commit[:8] if commit else "the working tree"
