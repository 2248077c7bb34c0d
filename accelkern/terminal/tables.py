"""The table that `accelkern bench` prints."""

import dataclasses
import statistics
from collections.abc import Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ..tracking import report, warm
from ..tracking.cases import Case
from ..tracking.worker import Failed, Skipped


@dataclasses.dataclass
class Measurement:
    case: Case
    samples: list[float] = dataclasses.field(default_factory=list)
    # What the harness adds: bytes, updates, throttling and peers.
    details: dict[str, Any] = dataclasses.field(default_factory=dict)
    problem: Skipped | Failed | None = None

    @property
    def value(self) -> float | None:
        """Where peers were measured, the figure from taking turns with them."""
        return self.details.get("value", statistics.median(self.samples)) if self.samples else None

    @property
    def noise(self) -> float | None:
        """Half the samples' interquartile range, as a share of their median."""
        if len(self.samples) < 2 or statistics.median(self.samples) == 0:
            return None
        low, median, high = statistics.quantiles(self.samples, method="inclusive")
        return (high - low) / 2 / abs(median)

    @property
    def speedups(self) -> dict[str, float]:
        """How many times faster than each peer, the best peer first."""
        power = 1 if self.case.higher_is_better else -1
        peers = self.details.get("peers", {})
        ratios = {name: (self.value / theirs) ** power for name, theirs in peers.items()}
        return dict(sorted(ratios.items(), key=lambda item: item[1]))

    def share_of(self, rooflines: dict[str | None, float]) -> float | None:
        roofline = rooflines.get(self.case.backend)
        return (
            self.value / roofline if self.value and roofline and self.case.unit == "GB/s" else None
        )

    def describe(self, rooflines: dict[str | None, float]) -> dict[str, Any]:
        return {
            "name": self.case.name,
            "unit": self.case.unit,
            **self.details,
            "value": self.value,
            "noise": self.noise,
            "samples": self.samples,
            "share_of_roofline": self.share_of(rooflines),
            "speedups": self.speedups,
            **({type(self.problem).__name__.lower(): str(self.problem)} if self.problem else {}),
        }


def rooflines(measurements: Sequence[Measurement]) -> dict[str | None, float]:
    return {m.case.backend: m.value for m in measurements if m.case.is_control and m.value}


def show(
    terminal: Console, machine: str, measurements: Sequence[Measurement], notes: list[str]
) -> None:
    limits = rooflines(measurements)
    has_peers = any(each.speedups for each in measurements)
    table = Table(title=Text(machine), box=box.SIMPLE_HEAD)
    table.add_column("case", overflow="fold")
    for column in "figure", "noise", "of roofline", *["× best"] * has_peers:
        table.add_column(column, justify="right", no_wrap=True)
    if has_peers:
        table.add_column("peers")

    remarks = dict.fromkeys(notes)
    for each in measurements:
        case, share = each.case, each.share_of(limits)
        cells = [
            case.label,
            type(each.problem).__name__.lower()
            if each.problem
            else report.figure(each.value, case.unit),
            "" if each.noise is None else f"±{each.noise:.1%}",
            "" if share is None else f"{share:.0%}" + " in cache" * (not each.details["memory"]),
        ]
        if each.speedups:
            peers = [
                f"{name} {report.figure(each.details['peers'][name], case.unit)} ({ratio:.2f}×)"
                for name, ratio in each.speedups.items()
            ]
            cells += [f"{min(each.speedups.values()):.3f}", ", ".join(peers)]
        table.add_row(*map(Text, cells), style="red" if isinstance(each.problem, Failed) else None)
        for remark in [*filter(None, [each.problem]), *warm.throttling(each.details)]:
            remarks[f"{case.label}: {remark}"] = None
        for name, reason in each.details.get("absent_peers", {}).items():
            remarks[f"Peer {name} left out: {reason}"] = None
    terminal.print(table)
    for line in remarks:
        terminal.print(line, soft_wrap=True)
