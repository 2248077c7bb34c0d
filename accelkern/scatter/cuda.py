"""Scatter over CuPy arrays, on their device and its current stream."""

import functools
import itertools
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..runtime import cuda
from . import cuda_routes as routes
from . import cuda_sources as sources
from .cuda_routes import Gpu, Route
from .cuda_sources import Variant
from .kinds import MOST_BINS, Kind

_SURVEY_BLOCKS_PER_PROCESSOR = 2
# See plan.cuh. They start where a word of reused memory is unlikely to be.
_tickets = itertools.count(0x5CA77E5 << 32)


class _Launches(NamedTuple):
    """One shape of call. Each kernel lacks only its arguments."""

    route: Route
    plan: Any
    check: Any  # None where the route has none, like the last two
    accumulate: Callable
    commit: Any
    choose: Any


class _Desk:
    """One thread's things on one device: where kernels report back, and spare scratch memory."""

    def __init__(self, device: int) -> None:
        import cupy

        names = "MultiProcessorCount", "MaxSharedMemoryPerBlockOptin", "L2CacheSize"
        self._device, self._gpu = device, Gpu(*[cuda.device_attribute(device, n) for n in names])
        self._survey_blocks = _SURVEY_BLOCKS_PER_PROCESSOR * self._gpu.processors
        words = 1 + self._survey_blocks
        pinned = np.frombuffer(cupy.cuda.alloc_pinned_memory(8 * words), np.uint64, words)
        pinned.fill(0)
        self._on_device = cupy.zeros(1, np.int64)
        self._addresses = self._on_device.data.ptr, pinned.ctypes.data
        self.refused, self.largest = pinned[:1].data, pinned[1:]
        self.largest_address = self.largest.ctypes.data
        self.surveyed = cupy.cuda.Event(disable_timing=True)
        self.launches = functools.lru_cache(maxsize=1024)(self._launches)
        self._cuda = cupy.cuda
        self._spare: tuple[Any, int, Any] | None = None

    def take_scratch(self, nbytes: int) -> tuple[Any, int, Any]:
        """The current stream, and the size of and a pointer to zeroed memory for work on it."""
        spare, self._spare = self._spare, None
        stream = self._cuda.get_current_stream()
        if spare is not None and nbytes <= spare[1] and stream.ptr == spare[0].ptr:
            return spare
        scratch = self._cuda.alloc(nbytes)
        scratch.memset_async(0, nbytes)
        return stream, nbytes, scratch

    def keep_scratch(self, taken: tuple[Any, int, Any]) -> None:
        self._spare = taken

    def survey_blocks(self, count: int) -> int:
        return min(-(-count // (2 * routes.UPDATES_OF_A_BLOCK)), self._survey_blocks)

    def _launches(
        self,
        kind: Kind,
        bins: int,
        count: int,
        strides: tuple[int, int, int],
        is_aligned: bool = True,
        is_checked: bool = False,
        may_list: bool = True,
    ) -> _Launches:
        word = kind.out.itemsize
        into = "out" if is_checked else None if is_aligned and word >= 4 else "apart"
        route = routes.choose_route(kind, bins, count, into, self._gpu, may_list)
        plan = cuda.struct(count, bins, *strides, *self._addresses, *route.plan_words())
        bound = functools.partial(self._bound, kind, route.variant)
        accumulate = bound(sources.accumulate, route.blocks, route.shared_bytes)
        check = commit = choose = None
        if route.variant.lists:
            buckets, staged = route.slots, route.batch * sources.entry_bytes(kind)
            choose = bound(sources.choose, 1, 4 * buckets)
            batches = -(-count // route.batch)
            check = bound(sources.sort, batches, staged + 4 * buckets)
            blocks = min(buckets, self._gpu.processors * sources.BUCKETS_RESIDENT)
            sizes = blocks, sources.BUCKET_BYTES, sources.BUCKET_BLOCK
            commit = bound(sources.commit_buckets, *sizes)
        elif route.variant.into != "out":
            blocks = -(-route.slots // (sources.COMMIT_BLOCK * sources.COMMIT_UNROLL))
            commit = bound(sources.commit, blocks, 0, sources.COMMIT_BLOCK)
        elif route.blocks > 1 and not is_checked:
            check = bound(sources.check, self.survey_blocks(count), 0)
        return _Launches(route, plan, check, accumulate, commit, choose)

    def _bound(
        self,
        kind: Kind,
        variant: Variant,
        source: Callable,
        blocks: int,
        shared_bytes: int,
        threads: int = sources.BLOCK,
    ) -> Callable:
        kernel = _kernel(source, kind, variant, self._device, self._gpu.shared_bytes)
        return cuda.bound(kernel, blocks, threads, shared_bytes)


@functools.cache
def _kernel(source: Callable, kind: Kind, variant: Variant, device: int, shared_limit: int) -> Any:
    kernel = cuda.kernel(source(kind, variant))
    kernel.max_dynamic_shared_size_bytes = shared_limit - kernel.shared_size_bytes  # per device
    return kernel


class _Desks(threading.local):
    def __init__(self) -> None:
        self.of = functools.cache(_Desk)


_desks = _Desks()


class Compiled:
    def __init__(self, kind: Kind) -> None:
        import cupy

        self._cupy, self._kind = cupy, kind
        self._current_device = cupy.cuda.runtime.getDevice
        self._total = sources.total_dtype(kind).type
        self._one = self._total(1)
        self._counts = kind.values is None
        self._word = kind.out.itemsize
        value_bytes = 0 if kind.values is None else kind.values.itemsize
        self._dense = kind.indices.itemsize, value_bytes, self._word

    def add_plain(self, out: Any, indices: Any, values: Any) -> bool | None:
        memory, device, nbytes = out.data, self._current_device(), out.nbytes
        if out.ndim != 1 or not out._c_contiguous or memory.device_id != device or not nbytes:
            return None
        address = memory.ptr
        if not self._are_plain(indices, values, device, address, address + nbytes):
            return None
        return self._add(out, indices, values, self._dense, address, device)

    def add(self, out: Any, indices: Any, values: Any) -> bool:
        strides = self._strides(indices, values, out.strides[0])
        with out.device as device:
            return self._add(out, indices, values, strides, out.data.ptr | strides[2], device.id)

    def count_plain(self, indices: Any, weights: Any, minlength: Any) -> Any:
        if type(minlength) is not int or minlength < 0 or indices.ndim != 1:
            return None
        device = self._current_device()
        if not self._are_plain(indices, weights, device, 0, 0):
            return None
        return self._count(indices, weights, self._dense, minlength, device)

    def count(self, indices: Any, weights: Any, minlength: int) -> Any:
        with indices.device as device:
            if indices.size == 0:
                return self._cupy.zeros(minlength, self._kind.out)
            strides = self._strides(indices, weights, self._word)
            return self._count(indices, weights, strides, minlength, device.id)

    def _count(
        self, indices: Any, weights: Any, strides: tuple, minlength: int, device: int
    ) -> Any:
        desk, count = _desks.of(device), indices.size
        blocks = desk.survey_blocks(count)
        arguments = indices, strides[0], count, desk.largest_address
        self._largest((blocks,), (sources.BLOCK,), arguments)
        desk.surveyed.record()
        desk.surveyed.synchronize()
        bins = int(desk.largest[:blocks].max()) + 1
        if bins >= MOST_BINS:
            return None
        out = self._cupy.zeros(max(bins, minlength), self._kind.out)
        launches = desk.launches(self._kind, bins, count, strides, is_checked=True)
        values = self._one if self._counts else weights
        launches.accumulate((out, indices, values, launches.plan, next(_tickets)))
        return out

    @functools.cached_property
    def _largest(self) -> Any:
        return cuda.kernel(sources.largest(self._kind.indices))

    def _strides(self, indices: Any, values: Any, out_stride: int) -> tuple[int, int, int]:
        return indices.strides[0], 0 if self._counts else values.strides[0], out_stride

    def _are_plain(self, indices: Any, values: Any, device: int, start: int, stop: int) -> bool:
        """Whether they are alike, dense, aligned, not empty, and clear of those addresses."""
        array_type = self._cupy.ndarray
        for array in (indices,) if self._counts else (indices, values):
            if type(array) is not array_type or not array._c_contiguous:
                return False
            memory = array.data
            address = memory.ptr
            if memory.device_id != device or address % array.itemsize:
                return False
            if start - array.nbytes < address < stop:
                return False
        return indices.size > 0 and (self._counts or indices.shape == values.shape)

    def _add(
        self, out: Any, indices: Any, values: Any, strides: tuple, address_bits: int, device: int
    ) -> bool:
        """The host waits for the verdict alone, and the last kernels run on behind its back."""
        desk, ticket = _desks.of(device), next(_tickets)
        shape = self._kind, out.size, indices.size, strides, not address_bits % self._word
        launches = desk.launches(*shape)
        if launches.choose is not None:
            try:
                lists = self._cupy.cuda.alloc(launches.route.list_bytes)
            except MemoryError:  # they only save time
                launches = desk.launches(*shape, may_list=False)
        route, plan, check, accumulate, commit, choose = launches
        if self._counts and type(values) is not self._total:
            values = values.astype(self._total)

        if choose is not None:
            rest = plan, ticket, lists.ptr
            choose((indices, *rest))
            check((indices, indices if self._counts else values, *rest))
            desk.surveyed.record()
            accumulate((out, indices, values, *rest))
            commit((out, values if self._counts else self._one, *rest))
        elif commit is not None:
            taken = desk.take_scratch(route.scratch_bytes)
            accumulate((taken[2].ptr, indices, values, plan, ticket))
            desk.surveyed.record()
            commit((out, taken[2].ptr, plan, ticket))
            if route.keeps_scratch:
                desk.keep_scratch(taken)
        elif check is not None:
            check((indices, plan, ticket))
            desk.surveyed.record()
            accumulate((out, indices, values, plan, ticket))
        else:
            accumulate((out, indices, values, plan, ticket))
            desk.surveyed.record()
        desk.surveyed.synchronize()
        return desk.refused[0] != ticket
