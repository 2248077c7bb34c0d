"""Units: which way is better, how figures compare, and how they are written."""

import math
from collections.abc import Mapping
from typing import Any

_RATES = "/s", "/sec", "/second", "flops"
_TIMES = "seconds", "second", "sec", "s", "ms", "us", "µs", "μs", "ns"
_SCALED = "kB", "MB", "GB", ""
_PREFIXED = {
    "seconds": [(1, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")],
    "bytes": [(1e9, "GB"), (1e6, "MB"), (1e3, "kB"), (1, "B")],
}


def higher_is_better(benchmark: Mapping[str, Any]) -> bool:
    """An attribute of the benchmark's method decides; without one, rates are higher-is-better."""
    is_rate = str(benchmark.get("unit", "")).lower().endswith(_RATES)
    return bool(benchmark.get("higher_is_better", is_rate))


def is_speed(unit: str) -> bool:
    """Whether figures are times or rates, of which "slower" can be said."""
    return unit.lower().endswith(_RATES) or unit.lower() in _TIMES


def has_ratio(base: float, head: float) -> bool:
    return 0 < base < math.inf and 0 < head < math.inf


def log_slowdown(base: float, head: float, higher_is_better: bool) -> float:
    """The logarithm of head's time over base's, whatever the unit: above 0 is worse."""
    if has_ratio(base, head):
        rise = math.log(head / base)
    elif base == head:
        rise = 0.0
    elif math.isinf(head - base):
        rise = math.copysign(2, head - base)
    else:  # a count may be zero or negative; this equals the logarithm for small changes
        rise = 2 * (head - base) / (abs(head) + abs(base))
    return -rise if higher_is_better else rise


def format_figure(value: float | None, unit: str) -> str:
    """Four significant digits, with a prefix for seconds and bytes."""
    if value is None:
        return ""
    rounded = float(f"{value:.4g}")  # which may reach the next power of ten
    value = rounded if abs(value) < 1000 else value
    if steps := _PREFIXED.get(unit):
        size, unit = next((step for step in steps if abs(value) >= step[0]), steps[-1])
        value /= size
    is_whole = abs(value) >= 1000 or (
        not is_speed(unit) and unit not in _SCALED and value == int(value)
    )
    digits = f"{value:.0f}" if is_whole else f"{value:#.4g}"
    return digits if unit in ("unit", "") else f"{digits} {unit}"
