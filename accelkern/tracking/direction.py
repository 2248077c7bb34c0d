"""Which way is better for a benchmark's figures."""

import math
from collections.abc import Mapping
from typing import Any


def higher_is_better(benchmark: Mapping[str, Any]) -> bool:
    """An attribute of the benchmark's method decides; without one, rates are higher-is-better."""
    is_rate = str(benchmark.get("unit", "")).lower().endswith(("/s", "/sec", "/second", "flops"))
    return bool(benchmark.get("higher_is_better", is_rate))


def log_slowdown(base: float, head: float, higher_is_better: bool) -> float:
    """The logarithm of head's time over base's, whatever the unit: above 0 is worse."""
    if base > 0 and head > 0:
        rise = math.log(head / base)
    else:  # a count may be zero or negative; this equals the logarithm for small changes
        rise = 0.0 if base == head else 2 * (head - base) / (abs(head) + abs(base))
    return -rise if higher_is_better else rise
