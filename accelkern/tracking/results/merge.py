"""Two versions of one stored file become one, with every figure that either has."""

import json
from itertools import product
from pathlib import PurePath
from typing import Any

from .formats import META, PAIR, PEERS, merged_pairs

# Columns of a result that hold one entry for each case.
_PER_CASE = ("result", "samples")

Row = dict[str, Any]


def merged(path: PurePath, ours: bytes, theirs: bytes) -> bytes:
    """Of a file that describes a machine, the version on the branch stands."""
    merges = {".json": _result, META: _meta, PAIR: merged_pairs, PEERS: _peers}
    if path.name == "machine.json" or path.suffix not in merges:
        return theirs
    local, shared = json.loads(ours), json.loads(theirs)
    document = merges[path.suffix](local, shared)
    # The same content in other bytes would be pushed back and forth for ever.
    is_news = json.dumps(document, sort_keys=True) != json.dumps(shared, sort_keys=True)
    return json.dumps(document).encode() if is_news else theirs


def _meta(ours: Any, theirs: Any) -> Any:
    parts = {key: {**ours.get(key, {}), **v} for key, v in theirs.items() if isinstance(v, dict)}
    return {**ours, **theirs, **parts}


def _peers(ours: Any, theirs: Any) -> Any:
    older, newer = sorted([ours, theirs], key=lambda run: run.get("time", 0))
    cases = {case["name"]: case for case in newer["cases"]}
    for case in older["cases"]:
        if case.get("value") and not cases.get(case["name"], {}).get("value"):
            cases[case["name"]] = case
    return {**newer, "cases": list(cases.values())}


def _result(ours: Any, theirs: Any) -> Any:
    columns, results = theirs["result_columns"], dict(theirs["results"])
    for name, fields in ours["results"].items():
        row = dict(zip(ours["result_columns"], fields, strict=False))
        if name in results:
            shared = dict(zip(columns, results[name], strict=False))
            older, newer = sorted([row, shared], key=lambda row: row.get("started_at") or 0)
            row = _row(older, newer)
        fields = [row.get(column) for column in columns]
        while fields and fields[-1] is None:  # as asv writes them
            fields.pop()
        results[name] = fields
    return {**theirs, "results": results}


def _row(older: Row, newer: Row) -> Row:
    """Case by case: a figure beats a failure, which beats "not run"; else the newer run wins."""
    old_axes, new_axes = older.get("params") or [], newer.get("params") or []
    if older.get("version") != newer.get("version") or len(old_axes) != len(new_axes):
        return newer
    axes = [list(dict.fromkeys(new + old)) for old, new in zip(old_axes, new_axes, strict=True)]
    old, new = _cells(older), _cells(newer)
    unrun = {"result": float("nan")}
    cells = [max(new.get(case, unrun), old.get(case, unrun), key=_worth) for case in product(*axes)]
    row = {**newer, "params": axes}
    for column in {column for cell in cells for column in cell}:
        values = [cell.get(column) for cell in cells]
        row[column] = None if all(value is None for value in values) else values
    return row


def _cells(row: Row) -> dict[tuple[str, ...], Row]:
    columns = [key for key in row if row[key] and (key in _PER_CASE or key.startswith("stats_"))]
    return {
        case: {"result": None, **{column: row[column][index] for column in columns}}
        for index, case in enumerate(product(*row.get("params") or []))
    }


def _worth(cell: Row) -> int:
    figure = cell["result"]
    return 1 if figure is None else 2 if figure == figure else 0
