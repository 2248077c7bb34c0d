"""Every replacement of an asv internal. A test fails when asv changes one of the originals."""

import argparse
import functools
import json
import tomllib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from asv import environment, util
from asv.benchmarks import Benchmarks
from asv.commands import common_args, compare
from asv.commands.asv_profiling import Profile
from asv.commands.continuous import Continuous
from asv.commands.find import Find
from asv.commands.publish import Publish
from asv.commands.run import Run
from asv.machine import Machine

from ..experiment import locks, machine
from ..model import units
from ..model.errors import Failed, UserError
from ..reports.terminal import say
from ..results.files import write_atomically
from . import continuous, environments, run
from .project import Project

# (owner, attribute, replacement); a replacement takes the original as its first argument.
REPLACEMENTS: list[tuple[Any, str, Callable]] = []


def _replaces(owner: Any, name: str) -> Callable[[Callable], Callable]:
    def register(replacement: Callable) -> Callable:
        REPLACEMENTS.append((owner, name, replacement))
        return replacement

    return register


@functools.cache
def apply() -> None:
    for owner, name, replacement in REPLACEMENTS:
        setattr(owner, name, _wrapped(vars(owner)[name], replacement))


def _wrapped(original: Any, replacement: Callable) -> Any:
    if isinstance(original, classmethod):
        return classmethod(_wrapped(original.__func__, replacement))

    @functools.wraps(original)
    def replaced(*arguments: Any, **options: Any) -> Any:
        try:
            return replacement(original, *arguments, **options)
        except (UserError, Failed) as error:
            raise util.UserError(str(error)) from None

    return replaced


# The commands


@_replaces(Run, "run_from_conf_args")
def _run(original: Callable, cls: type, conf: Any, args: Any) -> int:
    return run.run(Project(conf, args, follows_remote="HEAD" not in (args.range or "")))


@_replaces(Continuous, "run_from_conf_args")
def _continuous(original: Callable, cls: type, conf: Any, args: Any) -> int:
    # The arguments were parsed before the plugin loaded. A factor that the user typed is a new
    # object even when it equals the default.
    parser = argparse.ArgumentParser()
    common_args.add_compare(parser)
    factor = None if args.factor is parser.get_default("factor") else args.factor
    return continuous.continuous(Project(conf, args), factor)


@_replaces(Find, "run_from_conf_args")
def _find(original: Callable, cls: type, conf: Any, args: Any) -> int:
    return continuous.find(Project(conf, args))


@_replaces(Publish, "run_from_conf_args")
def _publish(original: Callable, cls: type, conf: Any, args: Any) -> None:
    from .publish import publish  # the other commands need none of its imports

    conf.html_dir = args.html_dir or conf.html_dir
    publish(Project(conf, args, follows_remote="HEAD" not in (args.range or "")), args.range)


@_replaces(Profile, "run")
def _profile_alone(original: Callable, cls: type, **options: Any) -> int | None:
    Machine.hardcoded_machine_name = machine.describe()["machine"]  # where stored profiles are
    with locks.exclusive_use(say):
        return original(cls, **options)


# Environments and files


@_replaces(environment.Environment, "__init__")
def _prepare_environment(original: Callable, env: Any, conf: Any, *others: Any) -> None:
    try:
        original(env, environments.apart_from_stock(conf), *others)
    except tomllib.TOMLDecodeError as error:  # asv reads the build's requirements from it
        raise UserError(f"The working tree's pyproject.toml is not TOML: {error}") from None
    environments.prepare(env)


@_replaces(environment.Environment, "install_project")
def _build_in_a_layer(original: Callable, env: Any, conf: Any, repo: Any, commit: str) -> None:
    """`asv profile` and `asv check` then find their programs in the commit's layer."""
    vars(env).pop("find_executable", None)
    layer = Project(conf).builder(environments.created(env, conf)).build(commit).layer
    programs = [str(each.python.parent) for each in layer.stack]
    env.find_executable = functools.partial(util.which, paths=programs)


@_replaces(util, "write_json")
def _write_atomically(
    original: Callable, path: str, data: Any, api_version: int | None = None, compact: bool = False
) -> None:
    is_stored = api_version is not None  # the rest is a site, which can be made again
    document = {**data, "version": api_version} if is_stored else data
    text = json.dumps(document) if compact else json.dumps(document, indent=4, sort_keys=True)
    write_atomically(Path(path), text, durable=is_stored)


# Higher is better in asv compare


_listed: dict[str, Any] = {}


class _Rate(float):
    """A figure of which more is better."""


@_replaces(compare.Compare, "print_table")
def _know_the_directions(
    original: Callable, cls: type, conf: Any, *others: Any, **options: Any
) -> Any:
    _listed.update(Benchmarks.load(conf))
    return original(cls, conf, *others, **options)


@_replaces(compare, "unroll_result")
def _mark_rates(original: Callable, name: str, *others: Any) -> Iterator[tuple]:
    benchmark = _listed.get(name, {})
    for case, value, *rest in original(name, *others):
        if value != value and "accelkern" in benchmark:  # most of a full grid has not run
            continue
        if isinstance(value, int | float) and units.higher_is_better(benchmark):
            value = _Rate(f"{value:.5g}")
        yield case, value, *rest


@_replaces(compare, "_is_result_better")
def _higher_rates_are_better(
    original: Callable, a: float, b: float, a_ss: Any, b_ss: Any, *others: Any, **options: Any
) -> bool:
    arguments = (b, a, b_ss, a_ss) if isinstance(a, _Rate) else (a, b, a_ss, b_ss)
    return original(*arguments, *others, **options)
