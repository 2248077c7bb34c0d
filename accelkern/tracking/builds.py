"""Builds commits so that one environment can hold several, each in a folder of its own.

asv's build command makes the wheel. Its install command runs only when a wheel needs something new
of the environment, such as a dependency, which saves most of the cost of a commit.
"""

import copy
import hashlib
import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from asv import environment, util

from . import environments, wheels
from .worker import Failed, Target

_PLAIN_INSTALL = re.compile(
    r"(in-dir=\S+ )?python -m ?pip install( -[-\w]+)* \{wheel_file\}( -[-\w]+)*"
)
# The two sides of a comparison, and the lower end of a bisection.
_MIN_KEPT = 3


def keeps_commits_apart(conf: Any) -> bool:
    """Whether installing is known to mean no more than unpacking the wheel."""
    commands = (
        [conf.install_command] if isinstance(conf.install_command, str) else conf.install_command
    )
    return commands is None or (len(commands) == 1 and bool(_PLAIN_INSTALL.fullmatch(commands[0])))


def install(env: Any, conf: Any, repo: Any, commit: str) -> None:
    """Make `commit` the one that the environment's next processes import."""
    recipe = hashlib.sha256(repr(env._get_install_checksum()).encode()).hexdigest()[:8]
    folder = Path(env._path, "commits", f"{commit}-{recipe}")
    source = str(Path(env._build_root, env._repo_subdir))
    env._global_env_vars.pop("ACCELKERN_CODE", None)
    env._set_commit_hash(commit)
    if not folder.exists():
        _build(env, repo, commit, source, folder)
    os.utime(folder)
    _keep_newest(folder.parent, max(getattr(conf, "build_cache_size", 0), _MIN_KEPT))

    (wheel,) = folder.glob("*.whl")
    marker, footprint = Path(env._path, "accelkern-footprint"), wheels.footprint(wheel)
    # Under another install command, asv may have installed some other commit in the meantime.
    if env._get_installed_commit_hash() or not marker.exists() or marker.read_text() != footprint:
        marker.unlink(missing_ok=True)
        env._set_build_dirs(source, str(folder))
        env._uninstall_project()
        env._install_project(repo, commit, source)
        marker.write_text(footprint)
    env._set_build_dirs(None, None)
    environments.add_code_hook(env, Path(env._path, "accelkern-hook"))
    env._global_env_vars["ACCELKERN_CODE"] = str(folder / "code")


def _build(env: Any, repo: Any, commit: str, source: str, folder: Path) -> None:
    draft = folder.with_suffix(".draft")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True)
    env.checkout_project(repo, commit)
    env._set_build_dirs(source, str(draft))
    env._build_project(repo, commit, source)
    built = list(draft.glob("*.whl"))
    if len(built) != 1:
        raise util.UserError(f"The build command must leave one wheel, but left {len(built)}.")
    wheels.unpack(built[0], draft / "code", env.find_executable("python"))
    draft.rename(folder)


def _keep_newest(parent: Path, count: int) -> None:
    for folder in sorted(parent.iterdir(), key=lambda folder: -folder.stat().st_mtime)[count:]:
        # Renamed first, so that an interruption cannot leave half a build that looks whole.
        shutil.rmtree(folder.rename(folder.with_suffix(".old")), ignore_errors=True)


def target_of(env: Any, suite: str, attributes: Mapping[str, Any] | None) -> Target:
    """How to start a worker on what the environment holds now, as asv would start a process."""
    variables = {**os.environ, **env.env_vars}
    if isinstance(env, environment.ExistingEnvironment):
        python = env._executable
    else:
        python = env.find_executable("python")
        variables.update(env._global_env_vars)
        variables["PATH"] = os.pathsep.join(
            [str(Path(python).parent), *os.get_exec_path(variables)]
        )
        variables["PYTHONPATH"] = variables.pop("ASV_PYTHONPATH", "")
    return Target(python, Path(suite), variables, attributes or {}, env._default_benchmark_timeout)


def pair(
    env: Any, conf: Any, repo: Any, commits: tuple[str, str], attributes: Mapping[str, Any] | None
) -> list[Target | Failed]:
    """Base and head, ready at the same time."""
    builds: list[Target | Failed] = []
    for place, commit in zip((_place_for_base(env, conf), env), commits, strict=True):
        place.create()
        try:
            place.install_project(conf, repo, commit)
        except util.ProcessError:
            builds.append(Failed(f"{commit[:8]} does not build"))
        else:
            builds.append(target_of(place, conf.benchmark_dir, attributes))
    return builds


def _place_for_base(env: Any, conf: Any) -> Any:
    if keeps_commits_apart(conf):
        return env
    twin = copy.copy(conf)
    twin.env_dir = str(Path(conf.env_dir, "base"))
    return type(env)(twin, env.python, dict(env.requirements), env._tagged_env_vars)
