"""CUPTI's activity trace: every kernel, copy and fill of the process, whoever launched it.

Events, the usual GPU clock, see one stream only. The trace has the device's own start and end of
each piece of work, on any stream, from any thread and inside any graph.

It burdens the host. A launch takes 30% longer while it records, and 15% longer between recordings,
until `detach`. So no host time is ever taken while it records.
"""

import collections
import ctypes
import functools
import math
import os
import statistics
import time
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from . import driver, spans
from .idle import wait_for_gpu
from .job import Call

_WORK = "CONCURRENT_KERNEL", "MEMCPY", "MEMCPY2", "MEMSET"
_FORCE_FLUSH = 1
# CUPTI's own timestamps are the time of day, to well within this.
_CLOCK_SLACK_NS = 60 * 10**9
# `kernels` gives the median of up to this many calls, within this much of the device's time.
_DESCRIBED_CALLS, _DESCRIBED_SECONDS = 5, 0.002

_full_records: list[Any] = []
_is_attached = False


def is_available() -> bool:
    """Whether a trace is wanted and can be had. The process must have a CUDA context."""
    wanted = os.environ.get("ACCELKERN_GPU_CLOCK") or "trace"
    if wanted not in ("trace", "idle"):
        raise ValueError(f"ACCELKERN_GPU_CLOCK must be 'trace' or 'idle', not {wanted!r}")
    return wanted == "trace" and _cupti() is not None and _records_arrive()


def record(call: Call, calls: int = 1, in_full: bool = False) -> list[Any]:
    """A record of each piece of work that these calls put on the device.

    Each has a `start` and an `end` in nanoseconds. `in_full` gives all that CUPTI knows, slowly.
    """
    records = _record(_WORK, call, calls, in_full)
    if records and abs(max(each.end for each in records) - time.time_ns()) > _CLOCK_SLACK_NS:
        # PyTorch's profiler leaves CUPTI counting the CPU's cycles instead of nanoseconds.
        detach()
        records = _record(_WORK, call, calls, in_full)
    return [each for each in records if 0 < each.start <= each.end]  # others have not finished


def busy_seconds(records: Iterable[Any]) -> float:
    """The time during which any of the work ran, so overlaps count once and gaps not at all."""
    busy = covered_until = 0
    for start, end in sorted((each.start, each.end) for each in records):
        busy += max(0, end - max(start, covered_until))
        covered_until = max(covered_until, end)
    return busy / 1e9


def kernels(call: Call) -> list[dict[str, Any]]:
    """Each distinct kernel, copy and fill of one call, in the order of their first launches."""
    describe = functools.partial(record, call, in_full=True)
    runs = [describe()]
    affordable = _DESCRIBED_SECONDS / max(busy_seconds(runs[0]), 1e-9)
    runs += [describe() for _ in range(1, min(_DESCRIBED_CALLS, math.ceil(affordable)))]
    grouped = [_durations_by_kernel(records) for records in runs]
    return [
        {
            "name": launch.name,
            "launches": len(durations),
            "seconds": statistics.median(sum(run[launch]) for run in grouped if launch in run),
            "grid": launch.grid and list(launch.grid),
            "block": launch.block and list(launch.block),
            "registers": launch.registers,
            "local_bytes": launch.local_bytes,
            "shared_bytes": launch.shared_bytes,
        }
        for launch, durations in grouped[0].items()
    ]


def allocations(call: Call) -> list[int]:
    """In order, the bytes of device memory that the call takes from the driver, or gives back."""
    cupti = _cupti()
    taken = cupti.ActivityMemoryOperationType.ALLOCATION
    records = _record(["MEMORY2"], call, 1, in_full=True)
    return [
        each.bytes if each.memory_operation_type == taken else -each.bytes
        for each in sorted(records, key=lambda each: each.timestamp)
        if each.memory_kind == cupti.ActivityMemoryKind.DEVICE
    ]


def detach() -> None:
    """Bring launches back to their full speed. The next recording then takes 10 ms longer."""
    global _is_attached
    if _is_attached:
        wait_for_gpu()
        _cupti().finalize()
        _is_attached = False


@functools.cache
def _cupti() -> Any:
    global _is_attached
    try:
        from cupti import cupti

        _receive_in_full(cupti)
        cupti.activity_enable(cupti.ActivityKind.CONCURRENT_KERNEL)
        cupti.activity_disable(cupti.ActivityKind.CONCURRENT_KERNEL)
        cupti.activity_flush_all(_FORCE_FLUSH)
        spans.receive()
    except Exception:  # it is not installed, does not fit the driver, or serves another profiler
        return None
    _is_attached = True
    return cupti


@functools.cache
def _records_arrive() -> bool:
    """Some virtual GPUs accept a trace and then record nothing, as if no call used them."""
    if not driver.has_current_context():  # only other threads have used the GPU
        driver.start()
    return bool(record(functools.partial(driver.RawArray.zeros(1024).set_bytes, 1)))


def _receive_in_full(cupti: Any) -> None:
    cupti.activity_register_callbacks(_buffer_wanted, _full_records.extend)


def _buffer_wanted() -> tuple[int, int]:
    return spans.BUFFER_BYTES, 0  # with no limit on the number of records


def _record(kind_names: Sequence[str], call: Call, calls: int, in_full: bool) -> list[Any]:
    global _is_attached
    cupti = _cupti()
    kinds = [getattr(cupti.ActivityKind, name) for name in kind_names]
    wait_for_gpu()
    # CUPTI has one receiver, and any other profiler of the process may have taken that place.
    if in_full:
        _receive_in_full(cupti)
    else:
        spans.receive()
    records = _full_records if in_full else spans.received
    records.clear()
    _is_attached = True
    try:
        for kind in kinds:
            cupti.activity_enable(kind)
        for _ in range(calls - 1):
            call()
        wait_for_gpu(call())
    finally:
        for kind in kinds:
            cupti.activity_disable(kind)
        cupti.activity_flush_all(_FORCE_FLUSH)
    return [each for each in records if each.kind in kinds]


class _Launch(NamedTuple):
    """What tells one kernel from another. A copy or a fill has only a name."""

    name: str
    grid: tuple[int, ...] | None = None
    block: tuple[int, ...] | None = None
    registers: int = 0
    local_bytes: int = 0
    shared_bytes: int = 0


def _durations_by_kernel(records: Iterable[Any]) -> dict[_Launch, list[float]]:
    durations = collections.defaultdict(list)
    for each in sorted(records, key=lambda each: each.start):
        durations[_launch_of(each)].append((each.end - each.start) / 1e9)
    return durations


def _launch_of(record: Any) -> _Launch:
    cupti = _cupti()
    if record.kind == cupti.ActivityKind.MEMSET:
        return _Launch("memset")
    if record.kind != cupti.ActivityKind.CONCURRENT_KERNEL:
        direction = cupti.ActivityMemcpyKind(record.copy_kind).name  # such as HTOD
        return _Launch(f"memcpy {direction.replace('TO', 'to', 1)}")
    return _Launch(
        demangled(record.name),
        (int(record.grid_x), int(record.grid_y), int(record.grid_z)),
        (int(record.block_x), int(record.block_y), int(record.block_z)),
        int(record.registers_per_thread),
        int(record.local_memory_per_thread),
        int(record.static_shared_memory + record.dynamic_shared_memory),
    )


@functools.cache
def demangled(name: str) -> str:
    """A C++ function's name as its source spells it; any other name as it is."""
    if not name.startswith("_Z"):
        return name
    demangle = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]  # CUPTI has loaded it
    demangle.restype = ctypes.c_char_p  # it is never freed, but each name is asked for once
    text = demangle(name.encode(), None, None, None)
    return text.decode() if text else name
