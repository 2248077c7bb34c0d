"""Every replacement of an asv internal. A test fails when asv changes one of the originals."""

import argparse
import dataclasses
import functools
import importlib.metadata
import json
import os
import tomllib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from asv import environment, runner, util
from asv.benchmarks import Benchmarks
from asv.commands import asv_profiling, common_args, compare, run
from asv.commands.continuous import Continuous
from asv.commands.find import Find
from asv.commands.publish import Publish
from asv.console import log
from asv.machine import Machine, MachineCollection
from asv.plugins.git import Git as AsvGit
from asv.plugins.virtualenv import Virtualenv
from asv.repo import get_repo
from asv.results import Results

from . import (
    bisection,
    builds,
    cases,
    comparison,
    direction,
    environments,
    machine,
    resume,
    store,
    suites,
    turns,
    warm,
)
from .cases import Case
from .git import Git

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
    if isinstance(original, property):
        return property(_wrapped(original.fget, replacement))
    if isinstance(original, classmethod):
        return classmethod(_wrapped(original.__func__, replacement))
    return functools.wraps(original)(lambda *args, **kwargs: replacement(original, *args, **kwargs))


@dataclasses.dataclass
class _State:
    """What asv knows in one function and the plugin needs in another."""

    conf: Any = None
    skip: tuple[bool, bool] = (False, False)  # cases that succeeded, and those that failed
    selected: list[Case] = dataclasses.field(default_factory=list)
    attempted: list[Case] = dataclasses.field(default_factory=list)
    left: dict[tuple[str, str], list[Case]] = dataclasses.field(default_factory=dict)
    spawner: warm.Spawner | None = None
    listed: dict[str, Any] = dataclasses.field(default_factory=dict)


_state = _State()


# Machines, environments and git


@_replaces(Machine, "load")
def _machine_without_a_prompt(
    original: Callable, cls: type, interactive: bool = False, **options: Any
) -> Machine:
    name = options.get("machine_name")
    if not interactive or (name and _is_stored(name, options.get("_path"))):
        return original(cls, interactive, **options)
    described = cls()
    vars(described).update(machine.describe(), **({"machine": name} if name else {}))
    return described


def _is_stored(name: str, path: str | None) -> bool:
    try:
        return bool(MachineCollection.load(name, _path=path))
    except util.UserError:
        return False


@_replaces(environment.Environment, "__init__")
def _remember_the_suite(original: Callable, env: Any, conf: Any, *others: Any) -> None:
    try:
        original(env, conf, *others)
    except tomllib.TOMLDecodeError as error:  # asv reads the build's requirements from it
        raise util.UserError(f"The working tree's pyproject.toml is not TOML: {error}") from None
    # The worker uses its internals.
    env._base_requirements["pip+asv_runner"] = importlib.metadata.version("asv_runner")
    env.accelkern_suite = Path(conf.benchmark_dir).absolute()
    env.accelkern_unpacks = builds.keeps_commits_apart(conf)
    if environments.uses_host_packages():
        os.environ["PIP_NO_INDEX"] = "1"


@_replaces(environment.Environment, "dir_name")
def _apart_from_stock_environments(original: Callable, env: Any) -> str:
    return original(env) + ("-host" if environments.uses_host_packages() else "-accelkern")


@_replaces(Virtualenv, "_install_requirements")
def _requirements_from_the_host(original: Callable, env: Any) -> None:
    (environments.share_host_packages if environments.uses_host_packages() else original)(env)


@_replaces(environment.Environment, "create")
def _create_with_harness_and_cupy(original: Callable, env: Any) -> None:
    if env._is_setup:
        return
    original(env)
    environments.add_harness(env, env.accelkern_suite, Path(env._path, "accelkern-harness"))
    environments.add_cupy(env, env.accelkern_suite, Path(env._path, "accelkern-cupy"))


@_replaces(environment.Environment, "install_project")
def _install_apart(original: Callable, env: Any, conf: Any, repo: Any, commit_hash: str) -> None:
    (builds.install if env.accelkern_unpacks else original)(env, conf, repo, commit_hash)


@_replaces(environment.Environment, "installed_commit_hash")
def _always_choose_the_commit(original: Callable, env: Any) -> str | None:
    return None if env.accelkern_unpacks else original(env)


@_replaces(AsvGit, "get_hashes_from_range")
def _range_with_advice(original: Callable, repo: Any, range_spec: str) -> list[str]:
    try:
        with log.set_level(100):  # asv would print git's complaint and its own
            return original(repo, range_spec)
    except util.ProcessError:
        raise Git(repo._path).not_found(range_spec) from None


# Cases and results


@_replaces(Benchmarks, "discover")
def _discover_runnable_cases(
    original: Callable, cls: type, conf: Any, *others: Any, regex: Any = None, **options: Any
) -> Benchmarks:
    benchmarks = original(cls, conf, *others, **options)
    patterns = [regex] if isinstance(regex, str) else regex or []
    chosen = cases.select(benchmarks.values(), patterns, cases.wants_full_grid())
    if _state.conf is None:  # only a history needs controls that nobody asked for
        asked = Benchmarks(conf, benchmarks.values(), regex)
        chosen = [case for case in chosen if case.benchmark["name"] in asked]
    suites.narrow(benchmarks, chosen)
    _state.selected = chosen
    return benchmarks


@_replaces(util, "write_json")
def _write_atomically(
    original: Callable, path: str, data: Any, api_version: int | None = None, compact: bool = False
) -> None:
    is_stored = api_version is not None  # the rest is a site, which can be made again
    document = {**data, "version": api_version} if is_stored else data
    text = json.dumps(document) if compact else json.dumps(document, indent=4, sort_keys=True)
    store.write_atomically(Path(path), text, durable=is_stored)


@_replaces(Results, "add_result")
def _leave_other_cases_alone(
    original: Callable, results: Results, benchmark: dict, result: Any, **options: Any
) -> None:
    """asv marks cases that were not selected as failed, if a build fails or a grid has grown."""
    before = store.stored_figures(results, benchmark)
    name, selected = benchmark["name"], options.get("selected_idx")
    original(results, benchmark, result, **options)
    if selected is not None:
        after, chosen = results.get_result_value(name, benchmark["params"]), set(selected)
        results._results[name] = [after[i] if i in chosen else old for i, old in enumerate(before)]


# asv run


@_replaces(run.Run, "run")
def _run_alone(original: Callable, cls: type, conf: Any, **options: Any) -> int | None:
    envs = list(environment.get_environments(conf, options.get("env_spec"), verbose=False))
    if not environment.is_existing_only(envs) and isinstance(repo := get_repo(conf), AsvGit):
        git = Git(repo._path)
        for note in git.unmeasured_edits(Path(conf.benchmark_dir)):
            log.warning(note)
        if options.get("range_spec") is None:
            for branch in conf.branches:
                git.commit(repo.get_branch_name(branch))
    if options.get("quick"):  # its help says that nothing is saved, but asv saves
        options["dry_run"] = True
    _state.conf = conf
    _state.skip = options.get("skip_successful", False), options.get("skip_failed", False)
    if any(_state.skip):
        options.update(skip_successful=True, skip_failed=True)  # see _finished_benchmarks
    with turns.exclusive_use(log.warning, options.get("attribute")):
        return original(cls, conf, **options)


@_replaces(asv_profiling.Profile, "run")
def _profile_alone(original: Callable, cls: type, **options: Any) -> int | None:
    Machine.hardcoded_machine_name = machine.describe()["machine"]  # where stored profiles are
    with turns.exclusive_use(log.warning):
        return original(cls, **options)


@_replaces(run, "iter_results_for_machine_and_hash")
def _finished_benchmarks(original: Callable, folder: str, *others: Any) -> Iterator[Results]:
    """asv skips the benchmarks that it finds here, so those with cases left are taken out."""
    for results in original(folder, *others):
        left = resume.still_to_run(folder, results, _state.selected, *_state.skip)
        for name in {case.benchmark["name"] for case in left} & results.get_all_result_keys():
            results.remove_result(name)
        yield results


@_replaces(run, "run_benchmarks")
def _run_on_a_warm_worker(
    original: Callable, benchmarks: Benchmarks, env: Any, results: Results, **options: Any
) -> Results:
    conf = _state.conf
    chosen = _begin_commit(benchmarks, results)
    for note in turns.foreign_use():
        log.warning(note)
    if env.can_install_project():  # with --parallel, that was done by another process
        env.install_project(conf, get_repo(conf), results.commit_hash)
    target = builds.target_of(env, conf.benchmark_dir, options["extra_params"])
    if not env.can_install_project() and any(case.backend == "cuda" for case in chosen):
        environments.require_cupy(target.python, target.environment)
    stock = runner.get_spawner(env, conf.benchmark_dir, options["launch_method"])
    _state.spawner = warm.Spawner(target, chosen, stock, options["quick"])
    return original(benchmarks, env, results, **{**options, "launch_method": _state.spawner})


@_replaces(run, "skip_benchmarks")
def _fail_what_does_not_build(
    original: Callable, benchmarks: Benchmarks, env: Any, results: Results
) -> Results:
    # The cause may be a full disk or the network, so figures from an earlier run stay.
    figures = store.figures_of(results, _begin_commit(benchmarks, results))
    _state.attempted = [case for case, figure in figures.items() if util.is_na(figure)]
    suites.narrow(benchmarks, _state.attempted)
    log.warning("This commit does not build, so its unmeasured cases are stored as failed.")
    results.errcode["<build>"] = 1
    with log.set_level(100):
        return original(benchmarks, env, results)


def _begin_commit(benchmarks: Benchmarks, results: Results) -> list[Case]:
    chosen = suites.selected(benchmarks)
    if any(_state.skip) and results.commit_hash:
        # Decided once: with --interleave-rounds, later rounds find the first one's results.
        left = resume.still_to_run(_state.conf.results_dir, results, chosen, *_state.skip)
        chosen = _state.left.setdefault((results.commit_hash, results.env_name), left)
        suites.narrow(benchmarks, chosen)
    _state.attempted, _state.spawner = chosen, None
    return chosen


@_replaces(runner, "get_spawner")
def _use_the_given_spawner(original: Callable, env: Any, suite: str, launch_method: Any) -> Any:
    is_ours = isinstance(launch_method, warm.Spawner)
    return launch_method if is_ours else original(env, suite, launch_method)


@_replaces(runner, "format_benchmark_result")
def _list_only_what_ran(original: Callable, results: Results, benchmark: dict) -> tuple[str, str]:
    ran = [case for case in _state.attempted if case.benchmark is benchmark and case.harness]
    if ran and _state.spawner:
        return warm.summary(results, ran, _state.spawner.reasons)
    return original(results, benchmark)


@_replaces(Results, "save")
def _save_with_a_sidecar(original: Callable, results: Results, result_dir: str) -> None:
    if attempted := _state.attempted:
        spawner, unbuilt = (
            _state.spawner,
            {case.name: "the commit does not build" for case in attempted},
        )
        versions, reasons = (spawner.versions, spawner.reasons) if spawner else ({}, unbuilt)
        store.update_sidecar(result_dir, results, versions, attempted, reasons)
    original(results, result_dir)


# asv continuous and asv find


@_replaces(Continuous, "run_from_conf_args")
def _paired_continuous(original: Callable, cls: type, conf: Any, args: Any) -> int:
    # The arguments were parsed before the plugin loaded. A factor that the user typed is a new
    # object even when it equals the default.
    parser = argparse.ArgumentParser()
    common_args.add_compare(parser)
    factor = None if args.factor is parser.get_default("factor") else args.factor
    return comparison.continuous(conf, args, factor)


@_replaces(Find, "run_from_conf_args")
def _paired_find(original: Callable, cls: type, conf: Any, args: Any) -> int:
    return bisection.find(conf, args)


# Higher is better in asv compare


class _Rate(float):
    pass


@_replaces(compare.Compare, "print_table")
def _know_the_directions(
    original: Callable, cls: type, conf: Any, *others: Any, **options: Any
) -> Any:
    _state.listed = Benchmarks.load(conf)
    return original(cls, conf, *others, **options)


@_replaces(compare, "unroll_result")
def _mark_rates(original: Callable, name: str, *others: Any) -> Iterator[tuple]:
    benchmark = _state.listed.get(name, {})
    for case, value, *rest in original(name, *others):
        if value != value and "accelkern" in benchmark:  # most of a full grid has not run
            continue
        if isinstance(value, int | float) and direction.higher_is_better(benchmark):
            value = _Rate(f"{value:.5g}")
        yield case, value, *rest


@_replaces(compare, "_is_result_better")
def _higher_rates_are_better(
    original: Callable, a: float, b: float, a_ss: Any, b_ss: Any, *others: Any, **options: Any
) -> bool:
    arguments = (b, a, b_ss, a_ss) if isinstance(a, _Rate) else (a, b, a_ss, b_ss)
    return original(*arguments, *others, **options)


# asv publish


@_replaces(Publish, "run")
def _publish_the_dashboard(
    original: Callable, cls: type, conf: Any, range_spec: Any = None, pull: bool = True
) -> None:
    from ..dashboard.site import publish  # the other commands need none of its imports

    publish(conf, range_spec, pull)
