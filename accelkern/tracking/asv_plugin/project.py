"""A project as its asv.conf.json describes it: the repository, the suite and the environments."""

import functools
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from asv import environment, util
from asv.benchmarks import Benchmarks
from asv.config import Config
from asv.console import log
from asv.machine import MachineCollection
from asv.plugin_manager import plugin_manager
from asv.repo import get_repo

from ..builds import tools
from ..builds.builder import Builder, Environment
from ..builds.git import Git
from ..builds.layers import Layer
from ..experiment import gpu, machine
from ..experiment.worker import Target
from ..model.case import Selection
from ..model.errors import Failed, UserError
from ..model.policy import Policy
from ..reports.terminal import say
from . import environments

# What a command reports without a traceback.
PLAIN_ERRORS = (UserError, Failed, util.UserError, util.ProcessError, OSError)


class Project:
    """The working directory is the folder of the configuration, as asv has it.

    `args` are the options of an asv command, where there is one.
    """

    def __init__(self, conf: Any, args: Any = None) -> None:
        self.conf, self._args = conf, args
        self.suite = Path(conf.benchmark_dir).absolute()
        self.results = Path(conf.results_dir).absolute()
        self.attributes: Mapping[str, Any] = self.option("attribute") or {}
        # It then also decides the locks and the machine's name.
        if "cpu_affinity" in self.attributes and hasattr(os, "sched_setaffinity"):
            os.sched_setaffinity(0, self.attributes["cpu_affinity"])

    @classmethod
    def find(cls) -> Self | None:
        """The project of the nearest asv.conf.json, whose folder becomes the working directory."""
        for folder in Path.cwd(), *Path.cwd().parents:
            for file in (folder / "asv.conf.json", folder / "asv.conf.jsonc"):
                if file.exists():
                    os.chdir(folder)
                    log.enable(False)
                    return cls(Config.load(str(file)))
        return None

    def load_plugins(self) -> None:
        for plugin in self.conf.plugins:
            plugin_manager.import_plugin(plugin)

    def option(self, name: str) -> Any:
        return getattr(self._args, name, None)

    @functools.cached_property
    def repo(self) -> Any:
        repo = get_repo(self.conf)
        if not self.option("no_pull"):
            repo.pull()
        return repo

    @functools.cached_property
    def git(self) -> Git:
        return Git(self.repo._path)

    @property
    def is_checked_out(self) -> bool:
        return Path(self.conf.repo, ".git").exists()

    @property
    def branches(self) -> list[str]:
        return [self.repo.get_branch_name(branch) for branch in self.conf.branches]

    def policy(self, factor: float | None = None) -> Policy:
        return Policy(self.conf.regressions_thresholds, factor, self.branches[0])

    @functools.cached_property
    def machine(self) -> dict[str, str]:
        """asv's parameters of this machine: by its hardware, unless one is named."""
        name = self.option("machine")
        try:
            return MachineCollection.load(name) if name else machine.describe()
        except util.UserError:
            return {**machine.describe(), "machine": name}

    @functools.cached_property
    def environments(self) -> dict[str, Any]:
        """asv's, by name."""
        found = environment.get_environments(self.conf, self.option("env_spec"))
        if not (named := {env.name: env for env in found}):
            raise UserError("No environment of asv.conf.json can be made here.")
        return named

    def builders(self) -> list[Builder]:
        if not all(env.can_install_project() for env in self.environments.values()):
            raise UserError(
                "An existing environment cannot hold other commits. "
                "`accelkern bench PATTERN --against REV` compares with the packages installed here."
            )
        return [
            self.builder(environments.created(e, self.conf)) for e in self.environments.values()
        ]

    def builder(self, within: Environment | None = None) -> Builder:
        """By default on top of the packages of the running Python."""
        Benchmarks.check_tree(str(self.suite))
        within = within or environments.of_this_python(self.conf)
        recipe = environments.recipe_of(self.conf)
        return Builder(self.git, recipe, within, self.suite, self.target_options, say)

    @property
    def target_options(self) -> dict[str, Any]:
        return {
            "attributes": self.attributes,
            "default_timeout": self.conf.default_benchmark_timeout,
            "preload": (self.option("launch_method") or self.conf.launch_method) != "spawn",
            "show_output": say if self.option("show_stderr") else lambda text: None,
        }


def installed_target(
    suite: Path = tools.OWN_SUITE, python: str = sys.executable, **options: Any
) -> Target:
    """A suite on whatever code an existing Python imports."""
    variables = dict(os.environ)
    if python == sys.executable:  # the worker starts in another folder
        variables["PYTHONPATH"] = os.pathsep.join(str(Path(each).absolute()) for each in sys.path)
    layer = Layer.of(python, variables)
    return Target(
        python, suite, variables, {"python": layer.version, **layer.packages()}, **options
    )


def selection(
    patterns: str | Sequence[str] | None, full: bool = False, ignore_case: bool = False
) -> Selection:
    """The cases that match, of the grid and the back ends that this run is to use."""
    grid = os.environ.get("ACCELKERN_SUITE") or "default"
    if grid not in ("default", "full"):
        raise UserError(f"ACCELKERN_SUITE is {grid!r}, but must be default or full.")
    patterns = [patterns] if isinstance(patterns, str) else patterns or []
    return Selection(patterns, full or grid == "full", gpu.backends(), ignore_case)
