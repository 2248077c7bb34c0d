"""Why a GPU case got slower: how the kernels of one call changed, for any framework."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from ..experiment.worker import WorkerProcess
from ..model.outcome import Outcome
from ..model.units import format_figure

Kernel = Mapping[str, Any]

_FIELDS = {
    "launches": "launches",
    "grid": "grid",
    "block": "block",
    "registers": "registers",
    "local_bytes": "local bytes",
    "shared_bytes": "shared bytes",
}
# A kernel that is the same in all else is named from this share of the added time.
_LEAST_SHARE = 0.1
_LINES, _NAME_LENGTH = 5, 100


def explain(workers: Sequence[WorkerProcess], outcome: Outcome) -> list[str]:
    """Empty where no trace can be had."""
    for side, worker in zip((outcome.base, outcome.head), workers, strict=True):
        worker.open(outcome.case.main, check=False)
        worker.wait()
        side.details = {**side.details, "kernels": worker.ask("kernels")}
        worker.tear_down()
    return describe(outcome.base.details["kernels"], outcome.head.details["kernels"])


def describe(base: Sequence[Kernel], head: Sequence[Kernel]) -> list[str]:
    """A line for each kernel that was added, dropped, changed or slowed; the costliest first."""
    before, after = _by_name(base), _by_name(head)
    gains = {
        name: after.get(name, {}).get("seconds", 0) - before.get(name, {}).get("seconds", 0)
        for name in {**before, **after}
    }
    added_time = sum(gain for gain in gains.values() if gain > 0)
    lines = []
    for name in sorted(gains, key=gains.__getitem__, reverse=True):
        old, new = before.get(name), after.get(name)
        if old and new:
            changes = [
                f"{title} {old[key]} → {new[key]}"
                for key, title in _FIELDS.items()
                if old[key] != new[key]
            ]
            if changes or gains[name] > _LEAST_SHARE * added_time:
                lines.append(
                    f"{_short(name)}: " + ", ".join([f"{_time(old)} → {_time(new)}", *changes])
                )
        elif kernel := old or new:
            lines.append(f"{_short(name)}: {'added' if new else 'dropped'}, {_time(kernel)}")
    return lines[:_LINES]


def _by_name(kernels: Sequence[Kernel]) -> dict[str, dict[str, Any]]:
    """A kernel that is launched in several shapes has them all, in one text for each field."""
    merged = {}
    for name in dict.fromkeys(kernel["name"] for kernel in kernels):
        same = [kernel for kernel in kernels if kernel["name"] == name]
        texts = {key: " and ".join(sorted({_text(k[key]) for k in same})) for key in _FIELDS}
        merged[name] = texts | {key: sum(k[key] for k in same) for key in ("seconds", "launches")}
    return merged


def _text(value: Any) -> str:
    """A shape such as (128, 1, 1) is written as 128."""
    return (
        re.sub(r"(×1)+$", "", "×".join(map(str, value))) if isinstance(value, list) else str(value)
    )


def _time(kernel: Kernel) -> str:
    return format_figure(kernel["seconds"], "seconds")


def _short(name: str) -> str:
    return name if len(name) <= _NAME_LENGTH else name[: _NAME_LENGTH - 1] + "…"
