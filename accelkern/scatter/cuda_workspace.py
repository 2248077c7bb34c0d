"""What a GPU call needs beside its arrays: launches, scratch memory and a way to report."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ..runtime import cuda
from .cuda_routes import SMALL_SCRATCH_BYTES, UPDATES_OF_A_BLOCK, Gpu

_SURVEY_BLOCKS_PER_PROCESSOR = 2


class Workspace:
    """For calls that report nothing. They share no memory, so a graph may replay them at will."""

    refused_addresses = 0, 0

    def __init__(self, device: int, starter: Callable) -> None:
        import cupy

        self.starter = functools.lru_cache(maxsize=1024)(functools.partial(starter, self))
        names = "MultiProcessorCount", "MaxSharedMemoryPerBlockOptin", "L2CacheSize"
        self.device, self.gpu = device, Gpu(*[cuda.device_attribute(device, n) for n in names])
        self._cuda = cupy.cuda

    def survey_blocks(self, count: int) -> int:
        most = _SURVEY_BLOCKS_PER_PROCESSOR * self.gpu.processors
        return min(-(-count // (2 * UPDATES_OF_A_BLOCK)), most)

    def mark_indices_read(self) -> None:
        """Called once the kernel that checks the indices is queued."""

    def allocate(self, nbytes: int) -> Any:
        """Memory for work on the current stream. A graph gets its own: the pool would reuse it."""
        stream = self._cuda.get_current_stream()
        is_captured = stream.ptr and stream.is_capturing()
        return self._cuda.malloc_async(nbytes) if is_captured else self._cuda.alloc(nbytes)

    def take_scratch(self, nbytes: int) -> Any:
        """Zeroed memory for work on the current stream."""
        scratch = self.allocate(nbytes)
        scratch.memset_async(0, nbytes)
        return scratch

    def return_scratch(self, scratch: Any) -> None:
        """Called once the last kernel that uses it is queued."""


class ReportingWorkspace(Workspace):
    """Pinned words in which kernels report to the host, and scratch memory that they leave zeroed.

    `refused` gets the id of a call that met a bad index, and `largest` each block's largest index.
    The host may read them once the event `indices_read` has passed. One call at a time borrows it.
    """

    def __init__(self, device: int, starter: Callable) -> None:
        import cupy

        super().__init__(device, starter)
        words = 1 + _SURVEY_BLOCKS_PER_PROCESSOR * self.gpu.processors
        pinned = np.frombuffer(cupy.cuda.alloc_pinned_memory(8 * words), np.uint64, words)
        pinned.fill(0)
        self.refused, self.largest = pinned[:1].data, pinned[1:]
        self.largest_address = self.largest.ctypes.data

        # Not from CuPy's pool, where it would keep the whole block that it was cut from.
        nbytes = SMALL_SCRATCH_BYTES + 8
        try:
            memory = cupy.cuda.Memory(nbytes)
        except cupy.cuda.runtime.CUDARuntimeError:
            cupy.get_default_memory_pool().free_all_blocks()
            memory = cupy.cuda.Memory(nbytes)
        self._scratch = cupy.cuda.MemoryPointer(memory, 0)
        self._scratch.memset_async(0, nbytes)
        self.refused_addresses = memory.ptr + SMALL_SCRATCH_BYTES, pinned.ctypes.data

        self.indices_read, self._zeroed = (cupy.cuda.Event(disable_timing=True) for _ in range(2))
        self.return_scratch(self._scratch)

    def mark_indices_read(self) -> None:
        self.indices_read.record()

    def take_scratch(self, nbytes: int) -> Any:
        stream = self._cuda.get_current_stream().ptr
        is_in_order = stream == self._stream.ptr != self._cuda.runtime.streamPerThread
        if nbytes <= SMALL_SCRATCH_BYTES and (is_in_order or self._zeroed.done):
            return self._scratch
        return super().take_scratch(nbytes)

    def return_scratch(self, scratch: Any) -> None:
        if scratch is self._scratch:
            self._stream = self._cuda.get_current_stream()
            self._zeroed.record()
