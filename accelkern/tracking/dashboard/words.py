"""How the pages put counts, sizes and dates."""

import math
from datetime import UTC, datetime

from ..model.units import is_speed
from .catalog import Benchmark


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def worse_and_better(benchmark: Benchmark) -> tuple[str, str]:
    if is_speed(benchmark.unit):
        return "slower", "faster"
    return ("smaller", "larger") if benchmark.higher_is_better else ("larger", "smaller")


def amount(size: float, benchmark: Benchmark) -> str:
    """The logarithm of a ratio of times in words: "12% slower", "2.1× faster"."""
    factor = math.exp(abs(size))
    how_much = f"{factor:.1f}×" if factor >= 1.95 else f"{factor - 1:.0%}"
    return f"{how_much} {worse_and_better(benchmark)[size < 0]}"


def date(time: float) -> str:
    return datetime.fromtimestamp(time, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
