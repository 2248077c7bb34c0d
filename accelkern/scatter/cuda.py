"""Scatter over CuPy arrays, on their device and its current stream."""

import functools
import itertools
import threading
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..runtime import cuda
from .kinds import MOST_BINS, Kind

_FOLDER = Path(__file__).parent
_BLOCK = 1024
_COMMIT_BLOCK, _COMMIT_UNROLL = 256, 4
# Fewer updates are not worth another block's clearing and draining of its shared memory.
_UPDATES_OF_A_BLOCK = 4096
# Reading the updates once for each of this many slices of the bins still beats global atomics.
_MAX_SLICES = 2
# Indices that stay in the L2 cache are read again for less than scratch memory costs.
_CACHED_INDEX_BYTES = 8 << 20
# 16 KiB took half as long again on Zipf indices, and 128 KiB gained nothing.
_CACHE_BYTES = 64 << 10
_COPIES_BYTES = 64 << 10
# (PACK, UNROLL). Wide packs merge runs best, but spread a warp's global atomics over more sectors,
# which costs most where the bins are many, as they are when adding to `out` itself.
_WINDOW_TILE, _CACHE_TILE, _OUT_TILE = (4, 2), (2, 4), (1, 8)
_SHARED_ADD = 0
_SURVEY_BLOCKS_PER_PROCESSOR = 2

_tickets = itertools.count(0x5CA77E5 << 32)


class Variant(NamedTuple):
    into: str  # see Destination in accumulate.cu
    windows: bool
    bin: str


def total_dtype(kind: Kind) -> np.dtype:
    """The narrowest type that has atomics and is no narrower than `out`'s."""
    return np.dtype(f"{'f' if kind.is_float else 'u'}{max(kind.out.itemsize, 4)}")


def _sum_dtype(kind: Kind) -> np.dtype:
    return np.dtype(np.uint32) if kind.values is None else total_dtype(kind)


def _bin_type(bins: int) -> str:
    return "uint32" if bins < 2**31 else "uint64"


def accumulate_source(kind: Kind, variant: Variant) -> cuda.Source:
    cache_tile = _OUT_TILE if variant.into == "out" else _CACHE_TILE
    pack, unroll = _WINDOW_TILE if variant.windows else cache_tile
    return cuda.source(
        _FOLDER / "accumulate.cu",
        f"accelkern_scatter_{'windows' if variant.windows else 'cache'}_into_{variant.into}",
        INDEX=kind.indices.name,
        VALUE="uint32" if kind.values is None else kind.values.name,
        COUNTS=int(kind.values is None),
        SUM=_sum_dtype(kind).name,
        TOTAL=total_dtype(kind).name,
        BIN=variant.bin,
        INTO=variant.into,
        WINDOWS=int(variant.windows),
        BLOCK=_BLOCK,
        PACK=pack,
        SHARED_ADD=_SHARED_ADD,
        UNROLL=unroll,
    )


def survey_source(index: np.dtype, bin_type: str | None) -> cuda.Source:
    """Checks the indices against bins of that type; without one, finds the largest."""
    return cuda.source(
        _FOLDER / "survey.cu",
        f"accelkern_scatter_{'check' if bin_type else 'largest'}",
        FINDS_LARGEST=int(bin_type is None),
        INDEX=index.name,
        BIN=bin_type or "uint64",
        BLOCK=_BLOCK,
        PACK=min(16 // index.itemsize, 4),
        UNROLL=2,
    )


def commit_source(kind: Kind, into: str) -> cuda.Source:
    return cuda.source(
        _FOLDER / "commit.cu",
        f"accelkern_scatter_commit_{into}",
        OUT=kind.out.name,
        TOTAL=total_dtype(kind).name,
        FROM_TABLE=int(into == "table"),
        BLOCK=_COMMIT_BLOCK,
        UNROLL=_COMMIT_UNROLL,
    )


class Route(NamedTuple):
    """How one shape of call is launched."""

    variant: Variant
    stretches: int
    slices: int
    shift: int  # log2 of the copies in a window, or of the slots in the cache
    shared_bytes: int
    slots: int  # of the scratch memory or the table
    scratch_bytes: int


def choose_route(
    kind: Kind, bins: int, count: int, into: str | None, processors: int, shared_limit: int
) -> Route:
    """`into` is "out" to add to `out` itself, "apart" where atomics cannot, or None to choose."""
    total_bytes, sum_bytes = total_dtype(kind).itemsize, _sum_dtype(kind).itemsize
    bin_type = _bin_type(bins)
    bin_bytes = np.dtype(bin_type).itemsize

    slots, scratch_bytes = bins, bins * total_bytes
    # Scratch memory is cleared, read and added to `out`; the other way reads the indices twice.
    if into is None and count * kind.indices.itemsize <= max(
        _CACHED_INDEX_BYTES, 4 * scratch_bytes
    ):
        into = "out"
    table_slots = 2 << count.bit_length()
    if into == "out":
        slots = scratch_bytes = 0
    elif scratch_bytes > max(table_slots * (total_bytes + 8), _CACHED_INDEX_BYTES):
        into, slots, scratch_bytes = "table", table_slots, table_slots * (total_bytes + 8)
    else:
        into = "scratch"

    room = shared_limit - _hot_bins_bytes(sum_bytes, bin_bytes)
    slices = -(-bins // (room // sum_bytes))
    stretches = -(-count // _UPDATES_OF_A_BLOCK)
    if slices == 1:
        windows = bins <= 4 * count
    else:
        windows = slices <= min(_MAX_SLICES, processors) and bins * processors <= count
    if windows:
        row_bytes = -(-bins // slices) * sum_bytes
        copies = min(min(room, _COPIES_BYTES) // row_bytes, count // bins, _BLOCK)
        shift = max(copies, 1).bit_length() - 1
        shared_bytes = row_bytes << shift
    else:
        slices = 1
        shift = min(min(room, _CACHE_BYTES) // (sum_bytes + bin_bytes), 4 * count).bit_length() - 1
        shared_bytes = sum_bytes + bin_bytes << shift
    # A block's counts have 32 bits.
    stretches = max(min(stretches, processors // slices), (count >> 31) + 1)
    variant = Variant(into, windows, bin_type)
    return Route(variant, stretches, slices, shift, shared_bytes, slots, scratch_bytes)


def _hot_bins_bytes(sum_bytes: int, bin_bytes: int) -> int:
    """No less than sizeof(HotBins)."""
    return 2048 * (sum_bytes + bin_bytes + 1) + 1024


class _Mailbox:
    """What one thread's kernels report back on one device."""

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

    def survey_grid(self, count: int) -> tuple[int]:
        return (min(-(-count // (2 * _UPDATES_OF_A_BLOCK)), self.survey_blocks),)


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
    route = choose_route(kind, bins, count, into, _processors(device), limit)
    accumulate = _accumulate_kernel(kind, route.variant, device, limit)
    if route.variant.into != "out":
        return route, accumulate, cuda.kernel(commit_source(kind, route.variant.into))
    if route.stretches == 1 or into == "out":
        return route, accumulate, None
    return route, accumulate, cuda.kernel(survey_source(kind.indices, route.variant.bin))


@functools.cache
def _accumulate_kernel(kind: Kind, variant: Variant, device: int, shared_limit: int) -> Any:
    kernel = cuda.kernel(accumulate_source(kind, variant))
    kernel.max_dynamic_shared_size_bytes = shared_limit - kernel.shared_size_bytes  # per device
    return kernel


class Compiled:
    def __init__(self, kind: Kind) -> None:
        import cupy

        self._cupy, self._kind = cupy, kind
        self._current_device = cupy.cuda.runtime.getDevice
        self._total = total_dtype(kind).type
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
        self._largest(grid, (_BLOCK,), (*runs[0], count, mailbox.largest_address))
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
        return cuda.kernel(survey_source(self._kind.indices, None))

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
            scratch = self._cupy.cuda.alloc(route.scratch_bytes)
            scratch.memset_async(0, route.scratch_bytes)
            extent = route.slots if route.variant.into == "table" else scalar.itemsize
            self._accumulate(route, accumulate, checked, runs, scalar, scratch.ptr, extent)
            mailbox.surveyed.record()
            grid = (-(-route.slots // (_COMMIT_BLOCK * _COMMIT_UNROLL)),)
            arguments = address, stride, scratch.ptr, route.slots, mailbox.addresses[0], ticket
            other(grid, (_COMMIT_BLOCK,), arguments)
        elif other is None:
            self._accumulate(route, accumulate, checked, runs, scalar, address, stride)
            mailbox.surveyed.record()
        else:
            other(mailbox.survey_grid(count), (_BLOCK,), checked)
            mailbox.surveyed.record()
            self._accumulate(route, accumulate, checked, runs, scalar, address, stride)
        mailbox.surveyed.synchronize()
        return mailbox.refused[0] != ticket

    @staticmethod
    def _accumulate(
        route: Route, kernel: Any, checked: tuple, runs: list, scalar: Any, totals: int, extent: int
    ) -> None:
        arguments = (*checked, *runs[-1], scalar, totals, extent, route.slices, route.shift)
        grid = (route.stretches * route.slices,)
        kernel(grid, (_BLOCK,), arguments, shared_mem=route.shared_bytes)
