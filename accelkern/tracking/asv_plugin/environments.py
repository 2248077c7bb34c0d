"""asv's environments and commands, as the builds want them."""

import copy
import hashlib
import importlib.metadata
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from asv import util
from asv.console import log
from packaging.utils import canonicalize_name

from ..builds import tools
from ..builds.layers import Layer, run
from ..builds.recipe import Command, Environment, Recipe
from ..model.errors import UserError

_OF_ASV_ITSELF = "pip+build", "pip+asv_runner", "pip+pympler"


def recipe_of(conf: Any) -> Recipe:
    def lines(commands: str | list[str] | None) -> list[str] | None:
        return [commands] if isinstance(commands, str) else commands

    def parse(line: str, names: Mapping[str, str]) -> Command:
        return Command(*util.interpolate_command(line, names))

    build, install = lines(conf.build_command), lines(conf.install_command)
    kept = getattr(conf, "build_cache_size", 0)
    return Recipe(conf.project, conf.repo_subdir, build, install, conf.install_timeout, kept, parse)


def apart_from_stock(conf: Any) -> Any:
    """The configuration with a folder of our own: stock asv's environments hold the project."""
    own = copy.copy(conf)
    own.env_dir = str(Path(conf.env_dir, "host" if tools.uses_host_packages() else "accelkern"))
    return own


def prepare(env: Any) -> None:
    """Amend one of asv's environments before it is created."""
    # The worker uses its internals.
    env._base_requirements["pip+asv_runner"] = importlib.metadata.version("asv_runner")
    # asv misreads build requirements that hold spaces or extras, so `created` installs them.
    env.build_requirements = [
        key.removeprefix("pip+") for key in env._base_requirements if key not in _OF_ASV_ITSELF
    ]
    for requirement in env.build_requirements:
        if not env._base_requirements[key := f"pip+{requirement}"]:  # else `matrix` pins it
            del env._base_requirements[key]
    if tools.uses_host_packages():  # asv would download its requirements
        env._is_setup = True


def created(env: Any, conf: Any) -> Environment:
    """One of asv's environments, which is made if it is not there."""
    build_variables = {**os.environ, **env.build_env_vars, **env._global_env_vars}
    pins: list[str] = []
    if tools.uses_host_packages():
        if not util.env_py_is_sys_version(env.python):
            raise UserError(f"ACCELKERN_HOST_PACKAGES cannot serve Python {env.python}.")
        layer = _over_this_python(Path(env._path), conf)
        build_variables["PIP_NO_INDEX"] = "1"
    else:
        env.create()
        log.flush()
        python = env.find_executable("python")
        layer = Layer.of(python, {k: v for k, v in os.environ.items() if k != "PYTHONPATH"})
        # asv's default commands are not used, and pip gives its own build what that requires.
        marker, wanted = layer.prefix / "build-requirements", repr(env.build_requirements)
        if (
            conf.build_command
            and env.build_requirements
            and not (marker.exists() and marker.read_text() == wanted)
        ):
            run(
                [python, "-m", "pip", "install", *env.build_requirements],
                layer.variables(build_variables),
            )
            marker.write_text(wanted)
        pins = [canonicalize_name(n.removeprefix("pip+")) for n, v in env.requirements.items() if v]
    run_variables = {**os.environ, **env.env_vars, **env._global_env_vars}
    return Environment(env.name, layer, build_variables, run_variables, pins)


def of_this_python(conf: Any) -> Environment:
    """The packages of the Python that runs the command, to which nothing is ever added."""
    name = hashlib.sha256(sys.executable.encode()).hexdigest()[:10]
    layer = _over_this_python(Path(conf.env_dir, "host", name).absolute(), conf)
    own = {"ASV": "true", "ASV_PROJECT": conf.project, "ASV_CONF_DIR": str(Path.cwd())}
    variables = {**os.environ, **own, "ASV_ENV_NAME": "host", "ASV_ENV_TYPE": "existing"}
    return Environment(f"Python {layer.version}", layer, variables, variables)


def _over_this_python(folder: Path, conf: Any) -> Layer:
    return Layer.of(sys.executable, os.environ).add_layer(folder, conf.project)
