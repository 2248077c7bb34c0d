"""Samplers for any call, by the host's clock or by the GPU's trace.

`wall_sampler`, `device_sampler` and `kernels` find out by themselves whether a call uses a GPU.
"""

import functools
from collections.abc import Callable
from typing import Any

from . import trace
from .idle import gpu_in_use, wait_for_gpu, wait_for_jax
from .job import Call
from .sampling import SAMPLE_SECONDS, Sampler, seconds_for_calls

_CALLS_ON_THE_CPU = 1 << 20
# The trace ticks every 32 ns on an H100, and the mean of this many 1 µs kernels varies by 0.3%.
_RECORDS_PER_SAMPLE = 16
# A call and its wait take at least 10 µs, so these are enough to hide the timer's own cost.
_WAITS_PER_SAMPLE = 16
# Figures of the trace repeat to about this between processes, so it is worth reaching in one.
_TRACE_PRECISION = 0.002


def wall_sampler(call: Call) -> Sampler:
    """Sample the seconds of one call, until the device is idle.

    Parameters
    ----------
    call : callable
        It takes no arguments. It is made at least once here, so that it can compile.

    Returns
    -------
    Sampler
        For a call that uses no GPU, it times batches of calls with no wait between them.
    """
    result = call()
    wait_for_gpu(result)
    # Without a trace, a call in a process that uses a GPU has to be taken as using it too.
    uses_gpu = gpu_in_use() and (not trace.is_available() or bool(trace.record(call)))
    trace.detach()
    if uses_gpu:
        return idle_sampler(call)
    return host_sampler(awaiting_jax(call) if wait_for_jax(result) else call)


def device_sampler(call: Call) -> Sampler | None:
    """Sample the seconds for which one call keeps the GPU busy.

    Parameters
    ----------
    call : callable
        It takes no arguments. It is made at least once here, so that it can compile.

    Returns
    -------
    Sampler or None
        None if the call puts no work on a GPU, or if no trace can be had.
    """
    if _can_trace(call) and (records := trace.record(call)):
        return trace_sampler(call, len(records))
    return None


def kernels(call: Call) -> list[dict[str, Any]]:
    """List the work that one call puts on the GPU.

    Parameters
    ----------
    call : callable
        It takes no arguments, and is made a few times.

    Returns
    -------
    list of dict
        One for each distinct kernel, copy or fill: its `name`, its `launches` in one call, the
        `seconds` of them all, `grid`, `block`, a thread's `registers` and `local_bytes`, and a
        block's `shared_bytes`. A copy or fill has None for `grid` and `block`. The list is empty
        if the call uses no GPU, or if no trace can be had.
    """
    return trace.kernels(call) if _can_trace(call) else []


def _can_trace(call: Call) -> bool:
    wait_for_gpu(call())
    return gpu_in_use() and trace.is_available()


def _never() -> bool:
    return False


def host_sampler(call: Call, flush: Call | None = None) -> Sampler:
    """By the host's clock, with no wait. Each of these samplers leaves `flush` out of the time."""
    return _sampler(functools.partial(seconds_for_calls, call), _CALLS_ON_THE_CPU, flush, _never)


def idle_sampler(
    call: Call,
    flush: Call | None = None,
    is_throttled: Callable[[], bool] = _never,
    sample_seconds: float = SAMPLE_SECONDS,
) -> Sampler:
    """By the host's clock, with a wait for the GPU after each call."""

    def clock(calls: int) -> float:
        wait_for_gpu()
        return seconds_for_calls(lambda: wait_for_gpu(call()), calls)

    return _sampler(clock, _WAITS_PER_SAMPLE, flush, is_throttled, sample_seconds=sample_seconds)


def trace_sampler(
    call: Call,
    records_per_call: int,
    flush: Call | None = None,
    is_throttled: Callable[[], bool] = _never,
) -> Sampler:
    """By the time for which the GPU is busy."""

    def clock(calls: int) -> float:
        return trace.busy_seconds(trace.record(call, calls))

    max_calls = max(1, _RECORDS_PER_SAMPLE // records_per_call)
    return _sampler(clock, max_calls, flush, is_throttled, precision=_TRACE_PRECISION)


def awaiting_jax(call: Call) -> Call:
    """JAX returns before its work is done on the CPU too."""
    return lambda: wait_for_jax(call())


def _sampler(
    clock: Callable[[int], float],
    max_calls: int,
    flush: Call | None,
    is_throttled: Callable[[], bool],
    **options: float,
) -> Sampler:
    if flush is None:
        return Sampler(clock, max_calls, is_throttled, **options)

    def after_a_flush(calls: int) -> float:
        flush()
        return clock(calls)

    return Sampler(after_a_flush, 1, is_throttled, **options)
