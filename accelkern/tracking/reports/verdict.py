"""A verdict for the terminal, as Markdown and as JSON."""

import json
import re
import shlex
from pathlib import Path
from typing import Any

from rich import box
from rich.table import Table
from rich.text import Text

from ..model.outcome import FAILED, FASTER, MISSING, SKIPPED, SLOWER, TOO_NOISY, UNCHANGED, Outcome
from ..model.units import format_figure
from ..model.verdict import Verdict
from ..results.files import write_atomically
from .terminal import console

_COLUMNS = ("verdict", "case", "base", "head", "time ratio", "95% interval")
_COLOURS = {FAILED: "red", MISSING: "red", SLOWER: "red", TOO_NOISY: "yellow", FASTER: "green"}
_QUIET = (UNCHANGED, SKIPPED)
_CPU_PROFILER = "perf record -g"
_GPU_PROFILER = "ncu --set full --kernel-name regex:^(?!cupy_) --launch-count 3"


def show(verdict: Verdict, only_changed: bool = False, by_name: bool = False) -> None:
    terminal = console()
    terminal.print(f"\nbase  {verdict.titles[0]}\nhead  {verdict.titles[1]}", soft_wrap=True)
    outcomes = verdict.outcomes
    if only_changed:  # yet never an empty table: then the rest is all there is to see
        outcomes = [o for o in outcomes if o.verdict not in _QUIET] or outcomes
    table = Table(box=box.SIMPLE_HEAD)
    for column in _COLUMNS:
        table.add_column(
            column, justify="left" if column in _COLUMNS[:2] else "right", overflow="fold"
        )
    for outcome in sorted(outcomes, key=lambda o: o.case.name) if by_name else outcomes:
        table.add_row(*map(Text, _row(verdict, outcome)), style=_COLOURS.get(outcome.verdict))
    terminal.print(table)
    for title, lines, commands in _details(verdict):
        terminal.print(title, style="bold", soft_wrap=True)
        for line in lines + [f"{purpose}: {command}" for purpose, command in commands.items()]:
            terminal.print(f"  {line}", soft_wrap=True)
    code, reason = verdict.conclusion
    terminal.print(_tally(verdict))
    terminal.print(reason, style="bold red" if code else "bold green")


def write(verdict: Verdict, folder: Path) -> None:
    write_atomically(folder / "verdict.md", as_markdown(verdict))
    write_atomically(folder / "verdict.json", as_json(verdict))


def as_markdown(verdict: Verdict) -> str:
    def table(outcomes: list[Outcome]) -> list[str]:
        rows = [[_escaped(cell) for cell in _row(verdict, outcome)] for outcome in outcomes]
        rows = [list(_COLUMNS), ["---"] * 2 + ["--:"] * 4, *rows]
        return [*(f"| {' | '.join(row)} |" for row in rows), ""]

    base, head = map(_escaped, verdict.titles)
    lines = [f"## {verdict.conclusion[1]}", "", f"- base: {base}", f"- head: {head}"]
    lines += [f"- {_escaped(verdict.machine)}: {_tally(verdict)}", ""]
    if notable := [outcome for outcome in verdict.outcomes if outcome.verdict not in _QUIET]:
        lines += table(notable)
    for title, facts, commands in _details(verdict):
        lines += [f"**{_escaped(title)}**", "", *(f"- {_escaped(fact)}" for fact in facts), ""]
        for purpose, command in commands.items():
            lines += [f"To {purpose}:", "", f"    {command}", ""]
    if quiet := [outcome for outcome in verdict.outcomes if outcome.verdict in _QUIET]:
        lines += ["<details><summary>The other cases</summary>", "", *table(quiet), "</details>"]
    return "\n".join(lines) + "\n"


def as_json(verdict: Verdict) -> str:
    def described(outcome: Outcome) -> dict[str, Any]:
        low, high = outcome.interval or (None, None)
        return {
            "name": outcome.case.name,
            "environment": outcome.environment,
            "unit": outcome.case.unit,
            "verdict": outcome.verdict,
            "ratio": outcome.ratio,
            "low": low,
            "high": high,
            "pairs": outcome.pairs,
            **dict(zip(("base", "head"), outcome.figures, strict=True)),
            "accepted": outcome.accepted,
            "detail": outcome.detail,
            "resources": dict(zip(("base", "head"), outcome.resources, strict=False)),
            "commands": _commands(verdict, outcome) if outcome.verdict == SLOWER else {},
        }

    code, reason = verdict.conclusion
    document = {
        "format": 1,
        "base": verdict.base,
        "head": verdict.head,
        "machine": verdict.machine,
        "exit_code": code,
        "reason": reason,
        "notes": verdict.notes,
        "benchmarks": verdict.suite_changes.listing,
        "cases": [described(outcome) for outcome in verdict.outcomes],
    }
    return json.dumps(document, indent=1) + "\n"


def _row(verdict: Verdict, outcome: Outcome) -> list[str]:
    several = any(other.environment != outcome.environment for other in verdict.outcomes)
    return [
        outcome.verdict + (" (accepted)" if outcome.accepted else ""),
        outcome.case.label + (f" [{outcome.environment}]" if several else ""),
        *(format_figure(value, outcome.case.unit) for value in outcome.figures),
        "" if outcome.ratio is None else f"{outcome.ratio:.3f}",
        "" if outcome.interval is None else "{:.3f}–{:.3f}".format(*outcome.interval),
    ]


def _tally(verdict: Verdict) -> str:
    return ", ".join(f"{count} {name}" for name, count in verdict.counts.items()) or "no cases"


def _details(verdict: Verdict) -> list[tuple[str, list[str], dict[str, str]]]:
    """Sections of a title, facts and commands."""
    sections = [
        (o.case.name, _resource_changes(o), _commands(verdict, o)) for o in verdict.slowdowns
    ]
    remarks: dict[str, list[str]] = {}
    for outcome in verdict.outcomes:
        remark = f"Accepted: {outcome.accepted}" if outcome.accepted else outcome.detail
        if remark:
            remarks.setdefault(remark, []).append(outcome.case.name)
    for remark, names in remarks.items():
        more = [f"and {len(names) - 3} more"] if len(names) > 3 else []
        sections.append((remark, names[:3] + more, {}))
    for change, names in verdict.suite_changes.listing.items():
        sections.append((f"Benchmarks {change} since base", names, {}))
    if verdict.notes:
        sections.append(("Notes", verdict.notes, {}))
    return sections


def _resource_changes(outcome: Outcome) -> list[str]:
    base, head = outcome.resources or ({}, {})
    lines = []
    for kernel in {**base, **head}:
        before, after = base.get(kernel, {}), head.get(kernel, {})
        amounts = [
            f"{name} {before.get(name, 'none')} → {after.get(name, 'none')}"
            for name in {**before, **after}
        ]
        lines.append(f"{kernel}: {', '.join(amounts)}")
    return lines


def _commands(verdict: Verdict, outcome: Outcome) -> dict[str, str]:
    case = outcome.case
    if case.harness:
        profiler = _GPU_PROFILER if case.is_timed_by_gpu else _CPU_PROFILER
        commit = ["--at", verdict.head[:12]] if verdict.head else []
        profile = [*profiler.split(), "accelkern", "loop", *commit, case.pattern]
    else:
        profile = ["asv", "profile", case.pattern, verdict.head or "--python=same"]
    reproduce = [*verdict.command, case.pattern]
    return {"reproduce": shlex.join(reproduce), "profile": shlex.join(profile)}


def _escaped(text: str) -> str:
    """Text that Markdown shows as it is; the joiner keeps GitHub from mentioning anybody."""
    plain = re.sub(r"([\\`*_\[\]<>|&~$#!:])", r"\\\1", " ".join(text.split()))
    return plain.replace("@", "@\N{WORD JOINER}")
