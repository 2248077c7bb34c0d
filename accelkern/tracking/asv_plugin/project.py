"""A project as its asv.conf.json describes it: the repository, the suite and the environments."""

import functools
import os
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Self

from asv import environment, util
from asv.benchmarks import Benchmarks
from asv.config import Config
from asv.console import log
from asv.machine import MachineCollection
from asv.plugin_manager import plugin_manager
from asv.repo import get_repo

from ..builds import tools
from ..builds.builder import Builder
from ..builds.git import Git
from ..builds.layers import Layer
from ..builds.recipe import Environment
from ..experiment import gpu, machine
from ..experiment.paired import Settings
from ..experiment.worker import Target
from ..model.case import Selection
from ..model.errors import Failed, UserError
from ..model.policy import Policy
from ..reports.terminal import Progress, say
from . import environments

PLUGIN = ".accelkern.tracking"
_NAMES = "asv.conf.json", "asv.conf.jsonc"
# What a command reports without a traceback.
PLAIN_ERRORS = (UserError, Failed, util.UserError, util.ProcessError, OSError)


class Project:
    """The working directory is the folder of the configuration, as asv has it.

    `args` are the options of an asv command, where there is one. With `follows_remote`, a `repo`
    that is a URL means the remote's branches, as in stock asv, even inside a clone of it.
    """

    def __init__(self, conf: Any, args: Any = None, follows_remote: bool = False) -> None:
        self.conf, self._args, self._follows_remote = conf, args, follows_remote
        self.suite = Path(conf.benchmark_dir).resolve()
        self.results = Path(conf.results_dir).absolute()
        self.attributes: Mapping[str, Any] = self.option("attribute") or {}
        # It then also decides the locks and the machine's name.
        if "cpu_affinity" in self.attributes and hasattr(os, "sched_setaffinity"):
            os.sched_setaffinity(0, self.attributes["cpu_affinity"])

    @classmethod
    def find(cls) -> Self | None:
        """The project of the nearest asv.conf.json above, or of the only one in the repository.

        Its folder becomes the working directory.
        """
        above = [folder / name for folder in (Path.cwd(), *Path.cwd().parents) for name in _NAMES]
        if not (found := [file for file in above if file.exists()][:1]):
            patterns = [f":(top,glob)**/{name}" for name in _NAMES]
            listing = Git(".").text_of(
                "ls-files", "-z", "-co", "--exclude-standard", "--", *patterns
            )
            found = [Path(name).resolve() for name in listing.split("\0") if name]
        if len(found) > 1:
            raise UserError(f"Run this in the folder of one of these: {', '.join(map(str, found))}")
        if not found:
            return None
        os.chdir(found[0].parent)
        log.enable(False)
        try:
            conf = Config.load(str(found[0]))
        except (ValueError, util.UserError) as error:
            raise UserError(f"{found[0]} cannot be read: {error}") from None
        if PLUGIN.lstrip(".") in conf.plugins:
            raise UserError(f'In {found[0]}, the plugin must be "{PLUGIN}", with the dot.')
        return cls(conf)

    def load_plugins(self) -> None:
        for plugin in dict.fromkeys([*self.conf.plugins, PLUGIN]):
            plugin_manager.import_plugin(plugin)

    def option(self, name: str) -> Any:
        return getattr(self._args, name, None)

    @functools.cached_property
    def repo(self) -> Any:
        """A `repo` that is a URL stands for the checkout that the command runs in, if in one.

        asv's own mirror knows neither that checkout's HEAD nor its branches.
        """
        repo = self._open(self._checkout or self.conf.repo)
        if not self.option("no_pull"):
            repo.pull()
        return repo

    def _open(self, location: str) -> Any:
        # asv names its mirror of a URL after the project, as the project's own package is named.
        mirror = str(Path(self.conf.env_dir, "mirror"))
        return get_repo(SimpleNamespace(repo=location, dvcs="git", project=mirror))

    @functools.cached_property
    def git(self) -> Git:
        return Git(self.repo._path)

    @property
    def is_checked_out(self) -> bool:
        return Path(self._checkout or self.conf.repo, ".git").exists()

    @functools.cached_property
    def _checkout(self) -> str | None:
        """The top of the clone that we are in, if `repo` is the URL of the same project."""
        here = Git(".")
        top = here.text_of("rev-parse", "--show-toplevel")
        if self._follows_remote or not top or Path(self.conf.repo).is_dir():
            return None
        remotes = here.text_of("config", "--get-regexp", r"remote\..*\.url").split()[1::2]
        if _plain_url(self.conf.repo) in map(_plain_url, remotes):
            return top
        roots = here.text_of("rev-list", "--max-parents=0", "HEAD").split()
        mirror = Git(self._open(self.conf.repo)._path)
        return top if any(mirror.bytes_of("cat-file", "-e", r) is not None for r in roots) else None

    @property
    def branches(self) -> list[str]:
        return [self.repo.get_branch_name(branch) for branch in self.conf.branches]

    def settings(self, factor: float | None = None, **others: Any) -> Settings:
        """Those of this project's experiments."""
        text = os.environ.get("ACCELKERN_TIME_BUDGET", "").strip()
        if text and not (re.fullmatch(r"\d+(\.\d*)?", text) and float(text)):
            raise UserError(f"ACCELKERN_TIME_BUDGET is {text!r}, but must be seconds, such as 300.")
        policy = Policy(self.conf.regressions_thresholds, factor, self.branches[0])
        budget = float(text) if text else None
        return Settings(policy, budget=budget, say=say, progress=Progress(), **others)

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


def _plain_url(url: str) -> str:
    """The same for a repository's https and ssh addresses."""
    return re.sub(r"^(\w+://)?([^/@]*@)?|(\.git)?/?$", "", url).replace(":", "/").lower()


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
