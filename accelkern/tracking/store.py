"""Writes results so that no crash damages them, with a sidecar for what asv has no place for."""

import itertools
import json
import math
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from asv.results import Results, get_filename
from asv.util import UserError

from .cases import Case

# asv would read any other .json file as a result.
SIDECAR_SUFFIX = ".meta"
SIDECAR_FORMAT = 1


def write_atomically(file: Path, text: str, durable: bool = True) -> None:
    draft = file.with_name(f".{os.getpid()}.draft")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("w", encoding="utf-8") as stream:
            stream.write(text)
            stream.flush()
            if durable:
                os.fsync(stream.fileno())
        draft.replace(file)
    except OSError as error:
        raise UserError(
            f"Cannot write {file}: {error.strerror}. Earlier results are intact."
        ) from None
    finally:
        if draft.exists():
            draft.unlink()


def report_folder(results_folder: Path | str) -> Path:
    """Where `asv continuous` leaves its last verdict."""
    return Path(results_folder).parent / "reports"


def result_file(folder: str, results: Results) -> Path:
    return Path(
        folder, get_filename(results.params["machine"], results.commit_hash, results.env_name)
    )


def stored_figures(results: Results, benchmark: dict[str, Any]) -> list[float | None]:
    """One for each case: None where it failed, NaN where it has not run."""
    name, known = benchmark["name"], {}
    if name in results.get_result_keys({name: benchmark}):
        params = results.get_result_params(name)
        known = dict(
            zip(itertools.product(*params), results.get_result_value(name, params), strict=True)
        )
    return [known.get(values, math.nan) for values in itertools.product(*benchmark["params"])]


def figures_of(results: Results, cases: Iterable[Case]) -> dict[Case, float | None]:
    cases = list(cases)
    benchmarks = {case.benchmark["name"]: case.benchmark for case in cases}
    grids = {name: stored_figures(results, benchmark) for name, benchmark in benchmarks.items()}
    return {case: grids[case.benchmark["name"]][case.index] for case in cases}


def read_sidecar(folder: str, results: Results) -> dict[str, Any]:
    file = result_file(folder, results).with_suffix(SIDECAR_SUFFIX)
    empty = {
        "format": SIDECAR_FORMAT,
        "versions": {},
        "benchmarks": {},
        "skipped": {},
        "failed": {},
    }
    try:
        return {**empty, **json.loads(file.read_bytes())}
    except (FileNotFoundError, ValueError):
        return empty


def update_sidecar(
    folder: str,
    results: Results,
    versions: dict[str, str],
    attempted: Iterable[Case],
    reasons: dict[str, str],
) -> None:
    """Record the versions, and why each attempted case that has no figure has none."""
    sidecar = read_sidecar(folder, results)
    sidecar["versions"].update(versions)
    for case, figure in figures_of(results, attempted).items():
        sidecar["benchmarks"][case.benchmark["name"]] = {
            "unit": case.unit,
            "param_names": list(case.params),
            "higher_is_better": case.higher_is_better,
        }
        for kind, applies in ("failed", figure is None), ("skipped", figure != figure):
            sidecar[kind].pop(case.name, None)
            if applies:
                sidecar[kind][case.name] = reasons.get(case.name, kind)
    file = result_file(folder, results).with_suffix(SIDECAR_SUFFIX)
    write_atomically(file, json.dumps(sidecar, indent=1, sort_keys=True))
