"""A verdict for the terminal, as Markdown and as JSON."""

import json
import math
import re
import shlex
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from rich import box
from rich.table import Table
from rich.text import Text

from ..model import units
from ..model.outcome import FAILED, FASTER, MISSING, SKIPPED, SLOWER, TOO_NOISY, UNCHANGED, Outcome
from ..model.verdict import Verdict
from ..results.files import write_atomically
from .terminal import clear_progress, console, printable

_COLUMNS = ("verdict", "case", "base", "head", "ratio", "95% interval")
_SUITE_COLUMNS = ("suite", "cases", "geometric mean", "95% interval")
_COLOURS = {FAILED: "red", MISSING: "red", SLOWER: "red", TOO_NOISY: "yellow", FASTER: "green"}
_QUIET = (UNCHANGED, SKIPPED)
_GPU_PROFILER = "ncu --set full --kernel-name regex:^(?!cupy_) --launch-count 3"
# Names that a section lists before it only counts.
_LISTED = 3


class Section(NamedTuple):
    title: str
    facts: Sequence[str]
    commands: dict[str, str] = {}


def show(verdict: Verdict, only_changed: bool = False, by_name: bool = False) -> None:
    clear_progress()
    terminal = console()

    def line(text: str, style: str = "") -> None:
        terminal.print(printable(text), style=style, soft_wrap=True)

    def table(columns: Sequence[str], rows: list[list[str]], styles: Sequence[str | None]) -> None:
        drawn = Table(box=box.SIMPLE_HEAD)
        for column in columns:
            is_text = column in ("verdict", "case", "suite")
            drawn.add_column(column, justify="left" if is_text else "right", overflow="fold")
        for row, style in zip(rows, styles, strict=True):
            drawn.add_row(*(Text(printable(cell)) for cell in row), style=style)
        if rows:
            terminal.print(drawn)

    line(f"\nbase  {verdict.titles[0]}\nhead  {verdict.titles[1]}")
    outcomes = _timed(verdict)
    if only_changed:  # yet never an empty table: then the rest is all there is to see
        outcomes = [o for o in outcomes if o.verdict not in _QUIET] or outcomes
    outcomes = sorted(outcomes, key=lambda o: o.case.name) if by_name else outcomes
    table(
        _COLUMNS, [_row(verdict, o) for o in outcomes], [_COLOURS.get(o.verdict) for o in outcomes]
    )
    table(_SUITE_COLUMNS, suites := _suite_rows(verdict), [None] * len(suites))
    for title, facts, commands in _sections(verdict):
        line(title, "bold")
        for fact in [*facts, *(f"{purpose}: {command}" for purpose, command in commands.items())]:
            line(f"  {fact}")
    code, reason = verdict.conclusion
    line(_tally(verdict))
    line(reason, "bold red" if code else "bold green")


def write(verdict: Verdict, folder: Path) -> None:
    write_atomically(folder / "verdict.md", as_markdown(verdict))
    write_atomically(folder / "verdict.json", as_json(verdict))


def as_markdown(verdict: Verdict) -> str:
    def table(columns: Sequence[str], rows: list[list[str]]) -> list[str]:
        rule = ["---" if column in ("verdict", "case", "suite") else "--:" for column in columns]
        lines = [columns, rule, *([_escaped(cell) for cell in row] for row in rows)]
        return [*(f"| {' | '.join(cells)} |" for cells in lines), ""] if rows else []

    base, head = map(_escaped, verdict.titles)
    lines = [f"## {verdict.conclusion[1]}", "", f"- base: {base}", f"- head: {head}"]
    lines += [f"- {_escaped(verdict.machine)}: {_tally(verdict)}", ""]
    lines += table(_COLUMNS, [_row(verdict, o) for o in _timed(verdict) if o.verdict not in _QUIET])
    for title, facts, commands in _sections(verdict):
        lines += [f"**{_escaped(title)}**", "", *(f"- {_escaped(fact)}" for fact in facts), ""]
        for purpose, command in commands.items():
            lines += [f"To {purpose}:", "", f"    {printable(command)}".replace("\n", "\n    "), ""]
    lines += table(_SUITE_COLUMNS, _suite_rows(verdict))
    if quiet := [_row(verdict, o) for o in _timed(verdict) if o.verdict in _QUIET]:
        summary = "<details><summary>The other cases</summary>"
        lines += [summary, "", *table(_COLUMNS, quiet), "</details>"]
    return "\n".join(lines) + "\n"


def as_json(verdict: Verdict) -> str:
    def described(outcome: Outcome) -> dict[str, Any]:
        low, high = outcome.interval or (None, None)
        base, head = (f if f is not None and math.isfinite(f) else None for f in outcome.figures)
        return {
            "name": outcome.case.name,
            "environment": outcome.environment,
            "unit": outcome.case.unit,
            "verdict": outcome.verdict,
            "ratio": outcome.ratio,
            "low": low,
            "high": high,
            "pairs": outcome.pairs,
            "base": base,
            "head": head,
            "difference": None if base is None or head is None else head - base,
            "accepted": outcome.accepted,
            "blocks": outcome.blocks,
            "detail": outcome.detail,
            "cause": outcome.cause,
            "clock": outcome.head.details.get("clock"),
            "resources": _resources(outcome),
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
        "dependencies": _dependencies(verdict),
        "suites": [mean._asdict() for mean in verdict.suite_means],
        "cases": [described(outcome) for outcome in verdict.outcomes],
    }
    return json.dumps(document, indent=1, allow_nan=False) + "\n"


def _resources(outcome: Outcome) -> dict[str, Any]:
    """What each GPU kernel of a slower case takes of the device, on base and on head."""
    names = {
        "registers": "registers",
        "spilled bytes": "local_bytes",
        "shared bytes": "shared_bytes",
    }
    return {
        title: {
            k["name"]: {name: k[key] for name, key in names.items()}
            for k in side.details["kernels"]
        }
        for title, side in (("base", outcome.base), ("head", outcome.head))
        if "kernels" in side.details
    }


def _timed(verdict: Verdict) -> list[Outcome]:
    """Without the cases that were not run because the code is the same."""
    return [o for o in verdict.outcomes if o.pairs or o.verdict != UNCHANGED]


def _row(verdict: Verdict, outcome: Outcome) -> list[str]:
    case, (base, head) = outcome.case, outcome.figures
    word, label, ratio, interval = outcome.word, case.label, outcome.ratio, outcome.interval
    if outcome.accepted or (not outcome.blocks and outcome.verdict not in _QUIET):
        word += " (accepted)" if outcome.accepted else " (report-only)"
    if len({other.environment for other in verdict.outcomes if other.environment}) > 1:
        label += f" [{outcome.environment}]"
    if ratio and case.higher_is_better and not units.is_speed(case.unit):  # a score has no time
        ratio, interval = 1 / ratio, interval and (1 / interval[1], 1 / interval[0])
    change = "" if ratio is None else f"{ratio:.3f}"
    if ratio is None and base is not None and head is not None and head != base:
        change = f"{head - base:+.4g}"
    figures = (units.format_figure(value, case.unit) for value in (base, head))
    return [word, label, *figures, change, "{:.3f}–{:.3f}".format(*interval) if interval else ""]


def _suite_rows(verdict: Verdict) -> list[list[str]]:
    return [
        [mean.name, str(mean.cases), f"{mean.ratio:.3f}", f"{mean.low:.3f}–{mean.high:.3f}"]
        for mean in verdict.suite_means
    ]


def _tally(verdict: Verdict) -> str:
    return ", ".join(f"{count} {name}" for name, count in verdict.counts.items()) or "no cases"


def _dependencies(verdict: Verdict) -> dict[str, tuple[str | None, str | None]]:
    return {name: pair for each in verdict.outcomes for name, pair in each.dependencies.items()}


def _sections(verdict: Verdict) -> list[Section]:
    # Cases stand together whose first line of cause names the same function.
    by_cause, by_remark = defaultdict(list), defaultdict(list)
    for outcome in verdict.slowdowns:
        first = re.sub(r":\d+ in ", " in ", outcome.cause[0]) if outcome.cause else ""
        by_cause[first.partition(": ")[0] or outcome.case.benchmark["name"]].append(outcome)
    sections = [
        Section(
            ", ".join(_few([o.case.label for o in group])), worst.cause, _commands(verdict, worst)
        )
        for group in by_cause.values()
        for worst in group[:1]
    ]
    if packages := _dependencies(verdict):
        changes = [f"{n} {old or 'none'} → {new or 'none'}" for n, (old, new) in packages.items()]
        sections.append(Section("Packages that differ", changes))
    for outcome in verdict.outcomes:
        if remark := f"Accepted: {outcome.accepted}" if outcome.accepted else outcome.detail:
            by_remark[remark].append(outcome.case.name)
    for remark, names in by_remark.items():
        title, *output = remark.splitlines()
        sections.append(Section(title, output + _few(names)))
    for change, names in verdict.suite_changes.listing.items():
        sections.append(Section(f"Benchmarks {change} since base", names))
    return [*sections, Section("Notes", verdict.notes)] if verdict.notes else sections


def _few(names: list[str]) -> list[str]:
    return (
        names if len(names) <= _LISTED else [*names[:_LISTED], f"and {len(names) - _LISTED} more"]
    )


def _commands(verdict: Verdict, outcome: Outcome) -> dict[str, str]:
    case = outcome.case
    commands = {"reproduce": shlex.join([*verdict.command, case.pattern])}
    loop = [
        "accelkern",
        "loop",
        *(["--at", verdict.head[:12]] if verdict.head else []),
        case.pattern,
    ]
    if case.is_timed_by_gpu:
        commands["profile"] = shlex.join([*_GPU_PROFILER.split(), *loop])
    elif outcome.cause:
        commands["profile"] = shlex.join([*loop, "--flame-graph", "profile.svg"])
    return commands


def _escaped(text: str) -> str:
    """Text that Markdown shows as it is; the joiner keeps GitHub from mentioning anybody."""
    plain = re.sub(r"([\\`*_\[\]<>|&~$#!:])", r"\\\1", " ".join(printable(text).split()))
    return plain.replace("@", "@\N{WORD JOINER}")
