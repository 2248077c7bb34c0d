"""Scatter over CuPy arrays, on their device and its current stream."""

import functools
import itertools
import threading
from typing import Any

import numpy as np

from ..runtime import cuda
from . import cuda_routes as routes
from .cuda_routes import Route, Variant
from .kinds import MOST_BINS, Kind

_SURVEY_BLOCKS_PER_PROCESSOR = 2
# See Verdict in updates.cuh. They start where a word of reused memory is unlikely to be.
_tickets = itertools.count(0x5CA77E5 << 32)


class _Mailbox:
    """Where one thread's kernels report back on one device, and its spare scratch memory."""

    def __init__(self, device: int) -> None:
        import cupy

        self.survey_blocks = _SURVEY_BLOCKS_PER_PROCESSOR * _processors(device)
        words = 1 + self.survey_blocks
        pinned = np.frombuffer(cupy.cuda.alloc_pinned_memory(8 * words), np.uint64, words)
        pinned.fill(0)
        self._on_device = cupy.zeros(1, np.int64)
        self.refused, self.largest = pinned[:1].data, pinned[1:]
        self.addresses = self._on_device.data.ptr, pinned.ctypes.data
        self.largest_address = self.largest.ctypes.data
        self.surveyed = cupy.cuda.Event(disable_timing=True)
        self._cuda = cupy.cuda
        self._spare: tuple[Any, int, Any] | None = None

    def take_scratch(self, nbytes: int) -> Any:
        """Zeroed memory for work on the current stream."""
        spare, self._spare = self._spare, None
        if spare is not None:
            stream, cleared_bytes, scratch = spare
            if nbytes <= cleared_bytes and stream == self._cuda.get_current_stream():
                return scratch
        scratch = self._cuda.alloc(nbytes)
        scratch.memset_async(0, nbytes)
        return scratch

    def return_scratch(self, scratch: Any, nbytes: int) -> None:
        """Clearing it now, while the host would only wait, starts the next call sooner."""
        if nbytes <= routes.SMALL_SCRATCH_BYTES:
            scratch.memset_async(0, nbytes)
            self._spare = self._cuda.get_current_stream(), nbytes, scratch

    def survey_grid(self, count: int) -> tuple[int]:
        return (min(-(-count // (2 * routes.UPDATES_OF_A_BLOCK)), self.survey_blocks),)


class _Mailboxes(threading.local):
    def __init__(self) -> None:
        self.of = functools.cache(_Mailbox)


_mailboxes = _Mailboxes()


def _processors(device: int) -> int:
    return cuda.device_attribute(device, "MultiProcessorCount")


@functools.lru_cache(maxsize=1024)
def _prepared(
    kind: Kind, bins: int, count: int, into: str | None, device: int
) -> tuple[Route, Any, Any]:
    """The route, its accumulating kernel, and the kernel that runs before or after that one."""
    limit = cuda.device_attribute(device, "MaxSharedMemoryPerBlockOptin")
    route = routes.choose_route(kind, bins, count, into, _processors(device), limit)
    accumulate = _accumulate_kernel(kind, route.variant, device, limit)
    if route.variant.into != "out":
        return route, accumulate, cuda.kernel(routes.commit_source(kind, route.variant))
    if route.blocks == 1 or into == "out":
        return route, accumulate, None
    return route, accumulate, cuda.kernel(routes.survey_source(kind.indices, route.variant.bin))


@functools.cache
def _accumulate_kernel(kind: Kind, variant: Variant, device: int, shared_limit: int) -> Any:
    kernel = cuda.kernel(routes.accumulate_source(kind, variant))
    kernel.max_dynamic_shared_size_bytes = shared_limit - kernel.shared_size_bytes  # per device
    return kernel


class Compiled:
    def __init__(self, kind: Kind) -> None:
        import cupy

        self._cupy, self._kind = cupy, kind
        self._current_device = cupy.cuda.runtime.getDevice
        self._total = routes.total_dtype(kind).type
        self._one = self._total(1)
        self._has_atomics = kind.out.itemsize >= 4

    def add_plain(self, out: Any, indices: Any, values: Any) -> bool | None:
        if out.ndim != 1 or not out._c_contiguous:
            return None
        memory, nbytes = out.data, out.nbytes
        device, address = self._current_device(), memory.ptr
        if memory.device_id != device or not nbytes:
            return None
        runs = self._plain_runs(indices, values, device)
        if runs is None:
            return None
        count = indices.size
        for start, step in runs:
            if -nbytes < address - start < count * step:
                return None
        return self._add(out, runs, count, values, device)

    def add(self, out: Any, indices: Any, values: Any) -> bool:
        with out.device as device:
            return self._add(out, self._runs(indices, values), indices.size, values, device.id)

    def count_plain(self, indices: Any, weights: Any, minlength: Any) -> Any:
        if type(minlength) is not int or minlength < 0 or indices.ndim != 1:
            return None
        device = self._current_device()
        runs = self._plain_runs(indices, weights, device)
        return runs and self._count(runs, indices.size, minlength, device)

    def count(self, indices: Any, weights: Any, minlength: int) -> Any:
        with indices.device as device:
            if indices.size == 0:
                return self._cupy.zeros(minlength, self._kind.out)
            return self._count(self._runs(indices, weights), indices.size, minlength, device.id)

    def _count(self, runs: list, count: int, minlength: int, device: int) -> Any:
        mailbox = _mailboxes.of(device)
        grid = mailbox.survey_grid(count)
        self._largest(grid, (routes.BLOCK,), (*runs[0], count, mailbox.largest_address))
        mailbox.surveyed.record()
        mailbox.surveyed.synchronize()
        bins = int(mailbox.largest[: grid[0]].max()) + 1
        if bins >= MOST_BINS:
            return None
        out = self._cupy.zeros(max(bins, minlength), self._kind.out)
        route, accumulate, _ = _prepared(self._kind, bins, count, "out", device)
        checked = (*runs[0], count, bins, *mailbox.addresses, next(_tickets))
        self._accumulate(route, accumulate, checked, runs, self._one, out.data.ptr, out.itemsize)
        return out

    @functools.cached_property
    def _largest(self) -> Any:
        return cuda.kernel(routes.survey_source(self._kind.indices, None))

    def _runs(self, indices: Any, values: Any) -> list[tuple[int, int]]:
        arrays = (indices,) if self._kind.values is None else (indices, values)
        return [(array.data.ptr, array.strides[0]) for array in arrays]

    def _plain_runs(self, indices: Any, values: Any, device: int) -> list[tuple[int, int]] | None:
        runs = []
        for array in (indices,) if self._kind.values is None else (indices, values):
            if type(array) is not self._cupy.ndarray or array.shape != indices.shape:
                return None
            memory, step = array.data, array.itemsize
            if not array._c_contiguous or memory.device_id != device or memory.ptr % step:
                return None
            runs.append((memory.ptr, step))
        return runs if indices.size else None

    def _add(self, out: Any, runs: list, count: int, values: Any, device: int) -> bool:
        kind, address, (stride,), bins = self._kind, out.data.ptr, out.strides, out.size
        in_place = self._has_atomics and not (address | stride) % out.itemsize
        route, accumulate, other = _prepared(
            kind, bins, count, None if in_place else "apart", device
        )
        mailbox, ticket = _mailboxes.of(device), next(_tickets)
        checked = (*runs[0], count, bins, *mailbox.addresses, ticket)
        scalar = self._one if kind.values is not None else values.astype(self._total)

        # The host waits for the verdict alone, and the last kernel runs on behind its back.
        if route.slots:
            scratch = mailbox.take_scratch(route.scratch_bytes)
            extent = route.slots if route.variant.into == "table" else scalar.itemsize
            self._accumulate(route, accumulate, checked, runs, scalar, scratch.ptr, extent)
            mailbox.surveyed.record()
            grid = (-(-route.slots // (routes.COMMIT_BLOCK * routes.COMMIT_UNROLL)),)
            arguments = address, stride, scratch.ptr, route.slots, mailbox.addresses[0], ticket
            other(grid, (routes.COMMIT_BLOCK,), arguments)
            mailbox.return_scratch(scratch, route.scratch_bytes)
        elif other is None:
            self._accumulate(route, accumulate, checked, runs, scalar, address, stride)
            mailbox.surveyed.record()
        else:
            other(mailbox.survey_grid(count), (routes.BLOCK,), checked)
            mailbox.surveyed.record()
            self._accumulate(route, accumulate, checked, runs, scalar, address, stride)
        mailbox.surveyed.synchronize()
        return mailbox.refused[0] != ticket

    @staticmethod
    def _accumulate(
        route: Route, kernel: Any, checked: tuple, runs: list, scalar: Any, totals: int, extent: int
    ) -> None:
        arguments = (*checked, *runs[-1], scalar, totals, extent, route.rows, route.shift)
        kernel((route.blocks,), (routes.BLOCK,), arguments, shared_mem=route.shared_bytes)
