"""The machine that CPU kernels run on: its cores and its caches."""

import functools
import math
import os
from pathlib import Path

# A middling server's, for systems that do not publish their cache sizes.
_ASSUMED_CACHE_BYTES = 32 << 20
_CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")


def allowed_cores() -> list[int]:
    """The cores that this process may be scheduled on."""
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


def cpu_quota() -> float | None:
    """How many cores' worth of time a container grants, if it sets a limit."""
    if not _CPU_QUOTA.exists():
        return None
    quota, period = _CPU_QUOTA.read_text().split()
    return None if quota == "max" else int(quota) / int(period)


def usable_cores() -> int:
    cores = len(allowed_cores())
    return min(cores, math.ceil(cpu_quota() or cores))


@functools.cache
def cache_bytes() -> int:
    """The size of one core's last-level cache."""
    files = Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size")
    sizes = [int(file.read_text().strip().removesuffix("K")) << 10 for file in files]
    return max(sizes, default=_ASSUMED_CACHE_BYTES)
