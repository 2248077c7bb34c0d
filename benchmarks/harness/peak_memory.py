"""The most memory that one call has allocated at any moment, beyond what it started with.

Libraries keep freed memory in pools, so the system sees nothing of a repeated call. Each library's
allocator is asked instead.
"""

import contextlib
import itertools
import sys
import tracemalloc
from collections.abc import Iterable, Iterator
from typing import Any

from . import arrays, trace
from .idle import wait_for_gpu
from .job import Job

# Python's own small objects take a few kilobytes, and differ from one call to the next.
_HOST_GRAIN_BYTES = 16 << 10


def of(job: Job, on_gpu: bool) -> dict[str, int]:
    """By "host", and on a GPU "device". It makes one call, which must not be the first."""
    on_host: list[int] = []
    on_device: list[int] = []
    of_jax = on_device if on_gpu else on_host

    def call() -> None:
        with contextlib.ExitStack() as meters:
            if on_gpu and sys.modules.get("cupy"):
                meters.enter_context(_cupy_pool(on_device))
            if on_gpu and sys.modules.get("torch"):
                meters.enter_context(_torch_pool(on_device))
            if not on_gpu and any(map(arrays.is_torch, job.arguments)):
                meters.enter_context(_torch_on_the_host(on_host))
            with _python_and_numpy(on_host):
                result = job.function(*job.arguments)
        wait_for_gpu(result)
        if sys.modules.get("jax"):
            of_jax.append(_jax_bytes(job, result))

    if on_gpu and trace.is_available():
        from_the_driver = _highest(trace.allocations(call))
    else:
        from_the_driver = 0
        call()
    peaks = {"host": sum(on_host)}
    if on_gpu:
        # Not their sum, since what a pool has to fetch from the driver shows in both.
        peaks["device"] = max(sum(on_device), from_the_driver)
    return peaks


def _highest(changes: Iterable[int]) -> int:
    return int(max(itertools.accumulate(changes, initial=0)))


@contextlib.contextmanager
def _python_and_numpy(peaks: list[int]) -> Iterator[None]:
    """Numba's arrays count too, since it allocates through Python."""
    was_tracing = tracemalloc.is_tracing()
    tracemalloc.start()
    tracemalloc.reset_peak()
    before, _ = tracemalloc.get_traced_memory()
    try:
        yield
        _, peak = tracemalloc.get_traced_memory()
    finally:
        if not was_tracing:
            tracemalloc.stop()
    peaks.append((peak - before) // _HOST_GRAIN_BYTES * _HOST_GRAIN_BYTES)


@contextlib.contextmanager
def _cupy_pool(peaks: list[int]) -> Iterator[None]:
    hook_type: Any = sys.modules["cupy"].cuda.MemoryHook
    changes = []

    class Hook(hook_type):
        name = "accelkern peak memory"

        def malloc_postprocess(self, mem_size: int, **others: Any) -> None:
            changes.append(mem_size)

        def free_postprocess(self, mem_size: int, **others: Any) -> None:
            changes.append(-mem_size)

    with Hook():
        yield
    peaks.append(_highest(changes))


@contextlib.contextmanager
def _torch_pool(peaks: list[int]) -> Iterator[None]:
    cuda = sys.modules["torch"].cuda
    if not cuda.is_initialized():
        yield
        return
    # The bytes asked for, since the size of the block that serves them depends on earlier cases.
    cuda.reset_peak_memory_stats()
    before = cuda.memory_stats().get("requested_bytes.all.current", 0)
    yield
    peaks.append(cuda.memory_stats().get("requested_bytes.all.peak", 0) - before)


@contextlib.contextmanager
def _torch_on_the_host(peaks: list[int]) -> Iterator[None]:
    with sys.modules["torch"].autograd.profiler.profile(profile_memory=True) as profile:
        yield
    events = sorted(profile.kineto_results.events(), key=lambda event: event.start_ns())
    peaks.append(_highest(event.nbytes() for event in events if event.name() == "[memory]"))


def _jax_bytes(job: Job, result: Any) -> int:
    """JAX cannot reset its peak, but the compiler knows a jitted function's.

    Of any other function only the result is counted.
    """
    jax = sys.modules["jax"]
    if isinstance(job.function, jax.stages.Wrapped):
        plan = job.function.lower(*job.arguments).compile().memory_analysis()
        return plan.temp_size_in_bytes + plan.output_size_in_bytes - plan.alias_size_in_bytes
    return sum(leaf.nbytes for leaf in jax.tree_util.tree_leaves(result) if arrays.is_jax(leaf))
