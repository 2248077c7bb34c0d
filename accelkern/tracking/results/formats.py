"""The stored formats, and reading a results folder.

A file that cannot be read is named, and costs only itself. What many files repeat, such as grids
and names, is held once, so that a long history fits in memory.
"""

import json
import math
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ..model.case import case_name
from ..model.outcome import FAILED as CASE_FAILED
from ..model.outcome import FASTER, MENDED, SLOWER, UNCHANGED, Outcome
from .files import write_atomically

# The versions of asv's result files, of our pairs, and of our other files.
ASV_FORMAT, PAIR_FORMAT, FORMAT = 2, 2, 1
# asv takes every .json file for a result, so what stands beside the results has other suffixes.
META, PAIR, PEERS = ".meta", ".pair", ".peers"
POOL_FILE = "pool.txt"

# In place of a figure: this case failed, or its benchmark did and no file says in which cases.
FAILED, BENCHMARK_FAILED = math.inf, -math.inf
# One case in a comparison. `size` is the logarithm of head's time over base's, NaN if there is
# none; `margin` is half its interval; `figure` is head's. A ratio is confirmed if fresh processes
# found it slower or faster, and decided if it is confirmed or unchanged.
RATIO = np.dtype(
    {
        "names": ["size", "margin", "pairs", "is_decided", "is_confirmed", "figure"],
        "formats": ["f4", "f4", "u1", "?", "?", "f4"],
    }
)

# What JSON of the wrong shape raises when it is taken apart.
DAMAGE = (OSError, ValueError, TypeError, LookupError, AttributeError)

Grid = tuple[tuple[str, ...], ...]
Parsed = TypeVar("Parsed")


class Row(NamedTuple):
    """One benchmark in one result file."""

    name: str
    version: str | None
    grid: Grid
    indices: tuple[int, ...]  # of the cases that were run
    # asv records no duration for the figures that `asv continuous` stored in release 0.1.
    has_duration: bool


class Meta(NamedTuple):
    versions: dict[str, str]
    benchmarks: dict[str, dict[str, Any]]
    failed: dict[str, str]
    skipped: frozenset[str] = frozenset()
    clocks: dict[str, str] = {}


class Run(NamedTuple):
    machine: str
    environment: str
    commit: str
    time: float
    rows: list[Row]
    figures: np.ndarray  # of all rows, one after another
    meta: Meta
    path: Path


class Cause(NamedTuple):
    """What a comparison's report said of a change."""

    lines: list[str]
    dependencies: dict[str, tuple[str | None, str | None]]


class Pair(NamedTuple):
    """Two commits that took turns in one environment."""

    machine: str
    environment: str
    base: str | None
    head: str
    time: float
    names: tuple[str, ...]  # empty if no case could be tried
    ratios: np.ndarray
    causes: dict[str, Cause]
    # The cases that failed on a side, and in how many comparisons they did.
    failures: dict[str, int] = {}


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

    def read(path: Path, parse: Callable[..., Parsed], *more: Any) -> Parsed | None:
        try:
            return parse(json.loads(path.read_bytes()), path, *more)
        except DAMAGE as error:
            store.damaged[path.relative_to(folder).as_posix()] = describe_damage(error)
            return None

    if (listing := folder / "benchmarks.json").exists():
        store.benchmarks = read(listing, parse_benchmarks) or {}
    for machine in sorted(path for path in folder.glob("[!.]*") if path.is_dir()):
        store.pools[machine.name] = read_pool(machine)
        store.machines[machine.name] = {}
        for path in sorted(machine.glob("[!.]*")):
            if path.name == "machine.json":
                store.machines[machine.name] = read(path, parse_machine) or {}
            elif path.suffix == ".json":
                sidecar = path.with_suffix(META)
                meta = read(sidecar, parse_meta) if sidecar.exists() else None
                if run := read(path, parse_run, meta):
                    store.runs.append(run)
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


def parse_run(data: Any, path: Path, meta: Meta | None = None) -> Run:
    if data["version"] != ASV_FORMAT:
        raise ValueError(f"result format {data['version']}; `asv update` converts old ones")
    meta = meta or Meta(_texts({"python": data["python"], **data["requirements"]}), {}, {})
    rows, figures, started = [], [np.empty(0)], data["date"] / 1000
    for name, fields in data["results"].items():
        columns = dict(zip(data["result_columns"], fields, strict=False))
        grid = _shared(tuple(tuple(map(str, axis)) for axis in columns.get("params") or ()))
        own = _figures(name, grid, columns.get("result"), meta)
        indices = np.flatnonzero(~np.isnan(own))
        version = columns.get("version")
        has_duration = columns.get("duration") is not None
        row = Row(name, version and str(version), grid, tuple(indices.tolist()), has_duration)
        rows.append(_shared(row))
        figures.append(own[indices])
        started = max(started, (columns.get("started_at") or 0) / 1000)
    environment, commit = str(data["env_name"]), str(data["commit_hash"])
    every = np.concatenate(figures)
    return Run(path.parent.name, environment, commit, started, rows, every, meta, path)


def _figures(name: str, grid: Grid, stored: list[float | None] | None, meta: Meta) -> np.ndarray:
    """One for each case of the grid, NaN where it was not run."""
    size = math.prod(map(len, grid))
    if stored is None:  # asv then forgets which cases were tried
        failed = [case_name(name, values) in meta.failed for values in product(*grid)]
        return np.where(failed, FAILED, np.nan) if any(failed) else np.full(size, BENCHMARK_FAILED)
    if len(stored) != size:
        raise ValueError(f"{name} has {len(stored)} figures for {size} cases")
    figures = np.array(stored, float)
    figures[np.isinf(figures)] = np.nan
    figures[[value is None for value in stored]] = FAILED
    return figures


@cache
def _shared(value: Any) -> Any:
    """One copy of equal values."""
    return value


_shared_json = cache(json.loads)


def _texts(mapping: dict[str, Any]) -> dict[str, str]:
    return {key: str(value) for key, value in mapping.items() if value}


def _require_format(data: Any, *known: int) -> None:
    if data["format"] not in known:
        raise ValueError(f"format {data['format']} needs a newer accelkern")


def parse_meta(data: Any, path: Path) -> Meta:
    _require_format(data, FORMAT)
    benchmarks = {name: dict(entry) for name, entry in data["benchmarks"].items()}
    parts = _texts(data["versions"]), benchmarks, _texts(data.get("clocks", {}))
    versions, benchmarks, clocks = (_shared_json(json.dumps(part)) for part in parts)
    skipped = _shared(frozenset(data["skipped"]))
    return Meta(versions, benchmarks, _texts(data["failed"]), skipped, clocks)


class Entry(NamedTuple):
    """One case in a .pair file, stored as a list. Format 1 ends after `head`."""

    verdict: str
    ratio: float | None  # None where the case was tried, but not measured on both sides
    low: float | None
    high: float | None
    base: float | None
    head: float | None
    pairs: int | None = None
    time: float = 0
    cause: list[str] = []
    dependencies: dict[str, tuple[str | None, str | None]] = {}
    earlier_failures: int = 0

    @property
    def failures(self) -> int:
        return self.earlier_failures + 1 if self.verdict in (CASE_FAILED, MENDED) else 0


def pair_document(base: str | None, head: str, outcomes: Iterable[Outcome]) -> dict[str, Any]:
    """What the history keeps of a comparison."""
    ratios: dict[str, dict[str, list[Any]]] = {}
    now = round(time.time(), 3)
    for each in outcomes:
        figures = each.ratio, *(each.interval or (None, None)), *each.figures
        rounded = [
            float(f"{figure:.5g}") if figure is not None and math.isfinite(figure) else None
            for figure in figures
        ]
        cause = [each.cause, each.dependencies] if each.cause or each.dependencies else []
        entry = [each.verdict, *rounded, each.pairs, now, *cause]
        ratios.setdefault(each.environment, {})[each.case.name] = entry
    return {"format": PAIR_FORMAT, "base": base, "head": head, "ratios": ratios}


def merged_pairs(one: Any, other: Any) -> Any:
    """Case by case: a ratio beats none; else the newer measurement wins, or in a tie the other."""

    def worth(fields: list[Any]) -> tuple[bool, float]:
        entry = Entry(*fields)
        return entry.ratio is not None, entry.time

    ratios = {environment: dict(cases) for environment, cases in other["ratios"].items()}
    for environment, cases in one["ratios"].items():
        kept = ratios.setdefault(environment, {})
        for name, fields in cases.items():
            kept[name] = max(kept.get(name, fields), fields, key=worth)
    return {**other, "format": max(one["format"], other["format"]), "ratios": ratios}


def store_pair(
    folder: Path, base: str | None, head: str, is_parent: bool, outcomes: Iterable[Outcome]
) -> None:
    """Adds a comparison to a machine's folder. `is_parent`: base is head's first parent."""
    file = folder / (head[:8] + ("" if is_parent or not base else f"-{base[:8]}") + PAIR)
    document = pair_document(base, head, outcomes)
    if file.exists():
        if damage(file, content := file.read_bytes()):  # it may be of a later release
            file.replace(file.with_name(f"{file.name}.damaged"))
        else:
            _count_failures(document, earlier := json.loads(content))
            document = merged_pairs(earlier, document)
    write_atomically(file, json.dumps(document))


def _count_failures(document: Any, earlier: Any) -> None:
    for environment, cases in document["ratios"].items():
        for name, fields in earlier["ratios"].get(environment, {}).items():
            if name in cases and (entry := Entry(*cases[name])).failures:
                cases[name] = list(entry._replace(earlier_failures=Entry(*fields).failures))


def parse_pairs(data: Any, path: Path) -> list[Pair]:
    _require_format(data, 1, PAIR_FORMAT)
    pairs, base, head = [], data["base"] and str(data["base"]), str(data["head"])
    for environment, cases in (data["ratios"] or {"": {}}).items():
        entries = [Entry(*fields) for fields in cases.values()]
        causes = {
            name: Cause(
                list(map(str, e.cause)), {k: (a, b) for k, (a, b) in e.dependencies.items()}
            )
            for name, e in zip(cases, entries, strict=True)
            if e.verdict in (SLOWER, FASTER)
        }
        ratios = np.array([_ratio(entry) for entry in entries], RATIO)
        newest = max((float(entry.time) for entry in entries), default=0)
        names = _shared(tuple(cases))
        failures = {name: e.failures for name, e in zip(cases, entries, strict=True) if e.failures}
        machine = path.parent.name
        pairs.append(
            Pair(machine, environment, base, head, newest, names, ratios, causes, failures)
        )
    return pairs


def _ratio(entry: Entry) -> tuple[Any, ...]:
    size = math.log(entry.ratio) if entry.ratio and 0 < entry.ratio < math.inf else math.nan
    margin = math.log(entry.high / entry.low) / 2 if entry.low and entry.high else 0
    # Format 1 has no count, but only its unchanged cases could end after one pair.
    pairs = entry.pairs if entry.pairs is not None else 1 if entry.verdict == UNCHANGED else 3
    is_confirmed = entry.verdict in (SLOWER, FASTER) and pairs > 1
    is_decided = is_confirmed or entry.verdict == UNCHANGED
    return size, margin, min(max(pairs, 0), 255), is_decided, is_confirmed, entry.head


def parse_peers(data: Any, path: Path) -> Peers:
    _require_format(data, FORMAT)
    cases = [
        {"name": str(case["name"]), "value": float(case["value"]), "peers": peers}
        for case in data["cases"]
        if case.get("value") and case["value"] > 0
        if (peers := {k: float(v) for k, v in (case.get("peers") or {}).items() if v and v > 0})
    ]
    return Peers(path.parent.name, str(data["commit"]), cases)
