"""Figures for the terminal."""

from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ..model.errors import Failed
from ..model.figure import Figure, rooflines
from ..model.outcome import FASTER, SLOWER, Outcome
from ..model.units import format_figure


def line(figure: Figure) -> str:
    """A case as `asv run` lists it."""
    noise = plus_or_minus(figure.noise)
    remarks = [remark.partition("\n")[0] for remark in figure.remarks]
    return ": ".join([f"{figure.case.label:<60} {cell(figure)}{noise}", *remarks])


def change(outcome: Outcome) -> str:
    """A confirmed change against the commit before, with its cause; else nothing."""
    if outcome.verdict not in (SLOWER, FASTER):
        return ""
    ratio = f", ratio {outcome.ratio:.3f}" if outcome.ratio else ""
    return "\n  ".join([f"{outcome.word}: {outcome.case.label}{ratio}", *outcome.cause])


def plus_or_minus(margin: float | None) -> str:
    return "" if margin is None else f" ±{margin:.1%}"


def cell(figure: Figure) -> str:
    if figure.problem:
        return type(figure.problem).__name__.lower()
    return format_figure(figure.value, figure.case.unit)


def show(terminal: Console, machine: str, figures: Sequence[Figure], notes: list[str]) -> None:
    limits = rooflines(figures)
    has_peers = any(each.speedups for each in figures)
    table = Table(title=Text(machine), box=box.SIMPLE_HEAD)
    table.add_column("case", overflow="fold")
    for column in "figure", "noise", "of roofline", *(["× best"] if has_peers else []):
        table.add_column(column, justify="right", no_wrap=True)
    if has_peers:
        table.add_column("peers")

    remarks = dict.fromkeys(notes)
    for each in figures:
        case, share = each.case, each.share_of(limits)
        cells = [
            case.label,
            cell(each),
            "" if each.noise is None else f"±{each.noise:.1%}",
            ""
            if share is None
            else f"{share:.0%}" + ("" if each.details["memory"] else " in cache"),
        ]
        if each.speedups:
            peers = [
                f"{name} {format_figure(each.details['peers'][name], case.unit)} "
                f"({ratio:.2f}×{plus_or_minus(each.speedup_margins[name])})"
                for name, ratio in each.speedups.items()
            ]
            cells += [f"{min(each.speedups.values()):.3f}", ", ".join(peers)]
        table.add_row(*map(Text, cells), style="red" if isinstance(each.problem, Failed) else None)
        for remark in each.remarks:
            remarks[f"{case.label}: {remark}"] = None
        for name, reason in each.details.get("absent_peers", {}).items():
            remarks[f"Peer {name} left out: {reason}"] = None
    terminal.print(table)
    for remark in remarks:
        terminal.print(remark, soft_wrap=True)
