"""The stored formats, and reading a results folder.

A file that cannot be read is named, and costs only itself.
"""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ..model.outcome import FASTER, SLOWER, Outcome
from ..model.outcome import TOO_NOISY as NOISY

# The versions of asv's result files, and of ours.
ASV_FORMAT, FORMAT = 2, 1
# asv takes every .json file for a result, so what stands beside the results has other suffixes.
META, PAIR, PEERS = ".meta", ".pair", ".peers"
POOL_FILE = "pool.txt"

# The fields of a cell. A figure has the first four; a paired ratio has all six.
VALUE, LOW, HIGH, FLAG, BASE, HEAD = range(6)
# Flags of a figure: this case failed, or its whole benchmark did, as when a commit does not build.
FAILED, ALL_FAILED = 1, 2
# Flags of a ratio.
CONFIRMED, TOO_NOISY = 1, 2
VERDICT_FLAGS = {SLOWER: CONFIRMED, FASTER: CONFIRMED, NOISY: TOO_NOISY}

# What JSON of the wrong shape raises when it is taken apart.
DAMAGE = (OSError, ValueError, TypeError, LookupError, AttributeError)

Grid = tuple[tuple[str, ...], ...]
Parsed = TypeVar("Parsed")


class Row(NamedTuple):
    """One benchmark in one result file: the cells of its grid that were run."""

    name: str
    version: str | None
    grid: Grid
    indices: np.ndarray
    cells: np.ndarray


class Meta(NamedTuple):
    versions: dict[str, str]
    benchmarks: dict[str, dict[str, Any]]
    failed: dict[str, str]
    skipped: frozenset[str] = frozenset()


class Run(NamedTuple):
    machine: str
    environment: str
    commit: str
    time: float
    rows: list[Row]
    meta: Meta
    path: Path


class Pair(NamedTuple):
    """A commit measured against its first parent, in one environment."""

    machine: str
    environment: str
    commit: str
    names: tuple[str, ...]
    cells: np.ndarray


class Peers(NamedTuple):
    machine: str
    commit: str
    cases: list[dict[str, Any]]


@dataclass
class Store:
    benchmarks: dict[str, dict[str, Any]] = field(default_factory=dict)
    machines: dict[str, dict[str, str]] = field(default_factory=dict)
    pools: dict[str, str] = field(default_factory=dict)
    runs: list[Run] = field(default_factory=list)
    pairs: list[Pair] = field(default_factory=list)
    peers: list[Peers] = field(default_factory=list)
    damaged: dict[str, str] = field(default_factory=dict)


def read_store(folder: Path) -> Store:
    store = Store()

    def read(path: Path, parse: Callable[[Any, Path], Parsed]) -> Parsed | None:
        try:
            return parse(json.loads(path.read_bytes()), path)
        except DAMAGE as error:
            store.damaged[path.relative_to(folder).as_posix()] = describe_damage(error)
            return None

    store.benchmarks = read(folder / "benchmarks.json", parse_benchmarks) or {}
    for machine in sorted(path for path in folder.glob("[!.]*") if path.is_dir()):
        store.pools[machine.name] = read_pool(machine)
        store.machines[machine.name] = {}
        for path in sorted(machine.glob("[!.]*")):
            if path.name == "machine.json":
                store.machines[machine.name] = read(path, parse_machine) or {}
            elif path.suffix == ".json" and (run := read(path, parse_run)):
                sidecar = path.with_suffix(META)
                meta = read(sidecar, parse_meta) if sidecar.exists() else None
                store.runs.append(run._replace(meta=meta or run.meta))
            elif path.suffix == PAIR:
                store.pairs += read(path, parse_pairs) or []
            elif path.suffix == PEERS and (peers := read(path, parse_peers)):
                store.peers.append(peers)
    return store


def read_pool(machine: Path) -> str:
    """The name shared by machines that take turns on one history; else the machine's own."""
    path = machine / POOL_FILE
    return (path.exists() and path.read_text("utf-8", "replace").strip()) or machine.name


def damage(path: Path, content: bytes) -> str | None:
    """Why `content` cannot be read as the file that `path` names; None if it can."""
    by_name = {"benchmarks.json": parse_benchmarks, "machine.json": parse_machine}
    by_suffix = {".json": parse_run, META: parse_meta, PAIR: parse_pairs, PEERS: parse_peers}
    parse: Any = by_name.get(path.name) or by_suffix.get(path.suffix)
    try:
        text = content.decode()
        if parse:
            parse(json.loads(text), path)
    except DAMAGE as error:
        return describe_damage(error)
    return None


def describe_damage(error: Exception) -> str:
    if isinstance(error, OSError):
        return error.strerror or "cannot be read"
    if isinstance(error, json.JSONDecodeError):
        return f"not JSON: {error}"
    return f"lacks the key {error}" if isinstance(error, KeyError) else f"malformed: {error}"


def parse_benchmarks(data: Any, path: Path) -> dict[str, dict[str, Any]]:
    benchmarks = {name: entry for name, entry in data.items() if name != "version"}
    for name, entry in benchmarks.items():
        if len(entry.setdefault("params", [])) != len(entry.setdefault("param_names", [])):
            raise ValueError(f"the axes of {name} and their names differ in number")
    return benchmarks


def parse_machine(data: Any, path: Path) -> dict[str, str]:
    return {key: str(value) for key, value in data.items() if key != "version"}


def parse_run(data: Any, path: Path) -> Run:
    if data["version"] != ASV_FORMAT:
        raise ValueError(f"result format {data['version']}; `asv update` converts old ones")
    rows, time = [], data["date"] / 1000
    for name, fields in data["results"].items():
        columns = dict(zip(data["result_columns"], fields, strict=False))
        rows.append(_parse_row(name, columns))
        time = max(time, (columns.get("started_at") or 0) / 1000)
    versions = _texts({"python": data["python"], **data["requirements"]})
    environment, commit = str(data["env_name"]), str(data["commit_hash"])
    return Run(path.parent.name, environment, commit, time, rows, Meta(versions, {}, {}), path)


def _parse_row(name: str, columns: dict[str, Any]) -> Row:
    grid, size = _shared_grid(tuple(map(tuple, columns.get("params") or ())))
    cells = np.full((size, 4), np.nan)
    if (values := columns.get("result")) is None:
        cells[:, FLAG] = ALL_FAILED
    elif len(values) != size:
        raise ValueError(f"{name} has {len(values)} figures for {size} cases")
    else:
        cells[:, VALUE] = values
        cells[:, LOW] = columns.get("stats_q_25")
        cells[:, HIGH] = columns.get("stats_q_75")
        cells[np.isinf(cells)] = np.nan
        cells[:, FLAG] = [FAILED if value is None else 0 for value in values]
    indices = np.flatnonzero(~np.isnan(cells[:, VALUE]) | (cells[:, FLAG] != 0))
    version = columns.get("version")
    return Row(name, version and str(version), grid, indices, cells[indices])


@cache
def _shared_grid(grid: Grid) -> tuple[Grid, int]:
    """One copy of each grid, however many files repeat it, and its number of cases."""
    return tuple(tuple(map(str, axis)) for axis in grid), sum(1 for _ in product(*grid))


@cache
def _shared_names(names: tuple[str, ...]) -> tuple[str, ...]:
    return names


def _texts(mapping: dict[str, Any]) -> dict[str, str]:
    return {key: str(value) for key, value in mapping.items() if value}


def _require_format(data: Any) -> None:
    if data["format"] != FORMAT:
        raise ValueError(f"format {data['format']} needs a newer accelkern")


def parse_meta(data: Any, path: Path) -> Meta:
    _require_format(data)
    benchmarks = {name: dict(entry) for name, entry in data["benchmarks"].items()}
    skipped = frozenset(data["skipped"])
    return Meta(_texts(data["versions"]), benchmarks, _texts(data["failed"]), skipped)


def pair_document(base: str | None, head: str, outcomes: Iterable[Outcome]) -> dict[str, Any]:
    """What the history keeps of a comparison."""
    ratios: dict[str, dict[str, list[Any]]] = {}
    for each in outcomes:
        if each.ratio is not None:
            figures = each.ratio, *(each.interval or (None, None)), *each.figures
            rounded = [figure and float(f"{figure:.5g}") for figure in figures]
            ratios.setdefault(each.environment, {})[each.case.name] = [each.verdict, *rounded]
    return {"format": FORMAT, "base": base, "head": head, "ratios": ratios}


def parse_pairs(data: Any, path: Path) -> list[Pair]:
    _require_format(data)
    pairs, commit = [], str(data["head"])
    for environment, cases in data["ratios"].items():
        cells = [
            (ratio, low, high, VERDICT_FLAGS.get(verdict, 0), base, head)
            for verdict, ratio, low, high, base, head in cases.values()
        ]
        names, table = _shared_names(tuple(cases)), np.array(cells, float).reshape(-1, 6)
        pairs.append(Pair(path.parent.name, environment, commit, names, table))
    return pairs


def parse_peers(data: Any, path: Path) -> Peers:
    _require_format(data)
    cases = [
        {"name": str(case["name"]), "value": float(case["value"]), "peers": peers}
        for case in data["cases"]
        if case.get("value") and case["value"] > 0
        if (peers := {k: float(v) for k, v in (case.get("peers") or {}).items() if v and v > 0})
    ]
    return Peers(path.parent.name, str(data["commit"]), cases)
