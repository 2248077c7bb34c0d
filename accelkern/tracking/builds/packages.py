"""The layers of other people's packages, which commits share."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

from ..model.errors import Failed, UserError
from . import tools, wheels
from .cache import Cache
from .layers import Layer, run
from .recipe import Environment, Recipe

_KEPT = 6

# Installs into a layer, with these further environment variables.
Install = Callable[[Layer, Mapping[str, str]], None]


@dataclasses.dataclass(frozen=True)
class Packages:
    environment: Environment
    recipe: Recipe
    project: str
    say: Callable[[str], None]

    def dependencies(self, requirements: Sequence[str], install: Install | None) -> Layer:
        """What a commit's wheel requires. `install` is the project's own way, if it has one."""

        def attempt(layer: Layer, pins: Mapping[str, str]) -> None:
            if install:
                install(layer, self._constraints(layer, pins))
                self._pip(layer, ["uninstall", "--yes", self.project], {})
            else:
                self._pip(layer, ["install", *requirements], pins)

        def prefer(layer: Layer, pins: Mapping[str, str]) -> None:
            try:
                attempt(layer, pins)
            except Failed:
                if not pins:
                    raise
                attempt(layer, {})

        def fill(layer: Layer) -> None:
            """A package that the change does not touch must not move to a release made since."""
            last = self._cache("dependencies").latest_record()
            versions, before = (last["versions"], last["requirements"]) if last else ({}, [])
            pins = wheels.allowed(versions, requirements)
            prefer(layer, pins)
            # Only now is it known what the dependencies themselves require.
            after = [*requirements, *layer.own_requirements()]
            if freed := wheels.with_other_ceilings(
                pins.keys() & layer.own_packages(), before, after
            ):
                layer.empty()
                prefer(layer, {name: pins[name] for name in pins.keys() - freed})

        return self._layer(self.environment.layer, "dependencies", requirements, fill)

    def with_tools(self, below: Layer, suite: Path, with_cupy: bool) -> Layer:
        """What the suite needs, on top of the project's packages and changing none of them."""
        try:
            layer = self._added(below, "tools", tools.missing(suite, below.packages(), with_cupy))
        except Failed as error:
            raise UserError(f"What the benchmarks need cannot be installed: {error}") from None
        try:
            return self._added(layer, "trace", tools.missing_for_trace(suite, layer.packages()))
        except Failed as error:
            self.say(f"Without cupti-python, the GPU is timed by the host's clock. {error}")
            return layer

    def _added(self, below: Layer, kind: str, requirements: Sequence[str]) -> Layer:
        def fill(layer: Layer) -> None:
            self._pip(layer, ["install", *requirements], below.packages())

        return self._layer(below, kind, requirements, fill)

    def _layer(
        self, below: Layer, kind: str, requirements: Sequence[str], fill: Callable[[Layer], None]
    ) -> Layer:
        if not requirements:
            return below
        cache = self._cache(kind)
        place = cache.place_for(
            requirements, below.packages(), self.recipe.install, self._own_constraints()
        )
        if is_new := cache.record(place) is None:
            cache.make_room()
        layer = below.add_layer(place, self.project)
        if is_new:
            self.say(f"Installing {', '.join(requirements)}")
            fill(layer)
            every = [*requirements, *layer.own_requirements()]
            cache.finish(place, {"requirements": every, "versions": layer.own_packages()})
        cache.use(layer)
        return layer

    def _cache(self, kind: str) -> Cache:
        return Cache(self.environment.layer.prefix / kind, _KEPT)

    def _pip(self, layer: Layer, arguments: list[str], pins: Mapping[str, str]) -> None:
        variables = {**self.environment.build_variables, **self._constraints(layer, pins)}
        command: list[str | Path] = [layer.python, "-m", "pip", *arguments]
        run(command, layer.variables(variables), timeout=self.recipe.timeout)

    def _constraints(self, layer: Layer, pins: Mapping[str, str]) -> dict[str, str]:
        """The variable that holds pip to these versions, and to the user's own constraints."""
        file = layer.prefix / "constraints.txt"
        file.write_text("".join(f"{name}=={version}\n" for name, version in pins.items()))
        return {"PIP_CONSTRAINT": " ".join([*self._constraint_names(), file.as_uri()])}

    def _own_constraints(self) -> list[str | bytes]:
        """What the user's files of constraints hold, and the addresses of remote ones."""
        files = {name: Path(url2pathname(urlparse(name).path)) for name in self._constraint_names()}
        return [file.read_bytes() if file.is_file() else name for name, file in files.items()]

    def _constraint_names(self) -> list[str]:
        return self.environment.build_variables.get("PIP_CONSTRAINT", "").split()
