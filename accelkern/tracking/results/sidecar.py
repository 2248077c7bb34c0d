"""The .meta file beside a result, for what asv's format has no place for."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ..model.errors import Failed, Skipped
from ..model.figure import Figure
from .files import write_atomically
from .formats import FORMAT, META


def read(result: Path) -> dict[str, Any]:
    empty = {"format": FORMAT, "versions": {}, "benchmarks": {}, "skipped": {}, "failed": {}}
    try:
        return {**empty, **json.loads(result.with_suffix(META).read_bytes())}
    except (FileNotFoundError, ValueError):
        return empty


def update(result: Path, versions: Mapping[str, str], figures: Iterable[Figure]) -> None:
    """Record the versions, how each figure was taken, and why each other case has none."""
    sidecar = read(result)
    sidecar["versions"].update(versions)
    for figure in figures:
        case = figure.case
        sidecar["benchmarks"][case.benchmark["name"]] = {
            "unit": case.unit,
            "param_names": list(case.params),
            "higher_is_better": case.higher_is_better,
            "number": case.benchmark.get("number") or None,  # 0 lets asv choose
        }
        if not figure.problem:
            sidecar.setdefault("clocks", {})[case.name] = figure.details.get("clock") or "host"
        for key, kind in ("failed", Failed), ("skipped", Skipped):
            sidecar[key].pop(case.name, None)
            if isinstance(figure.problem, kind):
                sidecar[key][case.name] = str(figure.problem)
    write_atomically(result.with_suffix(META), json.dumps(sidecar, indent=1, sort_keys=True))
