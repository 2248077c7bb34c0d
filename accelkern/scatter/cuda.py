"""Scatter over CuPy arrays, on their device and its current stream."""

import collections
import functools
import itertools
from typing import Any

from ..runtime import arguments, cuda, dispatch
from . import cuda_sources as sources
from .cuda_launches import Start, starter
from .cuda_routes import Out
from .cuda_workspace import ReportingWorkspace, Workspace
from .kinds import MOST_BINS, Kind

# Kernels report a bad index by writing their call's id, so no flag has to be cleared between calls.
_call_ids = itertools.count(1)
# By device. A call that fails midway does not return its workspace, whose scratch may be dirty.
_free_workspaces: dict[int, list[ReportingWorkspace]] = collections.defaultdict(list)


def _borrow_workspace(device: int) -> ReportingWorkspace:
    try:
        return _free_workspaces[device].pop()
    except IndexError:
        return ReportingWorkspace(device, starter)


@functools.cache
def _shared_workspace(device: int) -> Workspace:
    return Workspace(device, starter)


def adder(kind: Kind) -> dispatch.Compiled:
    scatter = _Scatter(kind)
    return dispatch.Compiled(scatter.add, scatter.add_fast_path)


def counter(kind: Kind) -> dispatch.Compiled:
    scatter = _Scatter(kind)
    return dispatch.Compiled(scatter.count, scatter.count_fast_path)


class _Scatter:
    def __init__(self, kind: Kind) -> None:
        import cupy

        self._cupy, self._kind = cupy, kind
        self._current_device = cupy.cuda.runtime.getDevice
        self._total = sources.total_dtype(kind).type
        self._has_one_value = kind.values is None
        self._word = kind.out.itemsize
        value_bytes = 0 if kind.values is None else kind.values.itemsize
        self._dense = kind.indices.itemsize, value_bytes, self._word
        self._dropper = functools.lru_cache(maxsize=1024)(self._bind_dropper)

    def add_fast_path(self, given: tuple) -> Any:
        out, indices, values = given
        memory, device, nbytes = out.data, self._current_device(), out.nbytes
        if out.ndim != 1 or not out._c_contiguous or memory.device_id != device or not nbytes:
            return None
        address = memory.ptr
        indices_at = _dense_address(indices, device, address, nbytes)
        if not indices_at:
            return None
        if self._has_one_value:
            values = arguments.scalar("values", values, out.dtype)
        else:
            is_alike = values.shape == indices.shape
            values = _dense_address(values, device, address, nbytes)
            if not (is_alike and values):
                return None
        shape = out.size, indices.size, self._dense, self._out_at(address)
        return out if self._add(device, shape, address, indices_at, values) else None

    def add(self, out: Any, indices: Any, values: Any) -> Any:
        strides, address = self._strides(indices, values, out.strides[0]), out.data.ptr
        shape = out.size, indices.size, strides, self._out_at(address | strides[2])
        values = values if self._has_one_value else values.data.ptr
        with out.device as device:
            return out if self._add(device.id, shape, address, indices.data.ptr, values) else None

    def count_fast_path(self, given: tuple) -> Any:
        indices, weights, minlength = given
        if type(minlength) is not int or minlength < 0 or indices.ndim != 1:
            return None
        device = self._current_device()
        for array in (indices,) if self._has_one_value else (indices, weights):
            if array.shape != indices.shape or not _dense_address(array, device, 0, 0):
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
        workspace, count = _borrow_workspace(device), indices.size
        blocks = workspace.survey_blocks(count)
        parameters = indices, strides[0], count, workspace.largest_address
        self._largest((blocks,), (sources.BLOCK,), parameters)
        workspace.indices_read.record()
        workspace.indices_read.synchronize()
        bins = int(workspace.largest[:blocks].max()) + 1
        _free_workspaces[device].append(workspace)
        if bins >= MOST_BINS:
            return None
        out = self._cupy.zeros(max(bins, minlength), self._kind.out)
        start = self._dropper(device, (bins, count, strides, "atomic"))  # every index has a bin
        start(out.data.ptr, indices.data.ptr, 1 if self._has_one_value else weights.data.ptr, 0)
        return out

    @functools.cached_property
    def _largest(self) -> Any:
        return cuda.kernel(sources.largest(self._kind.indices))

    def _strides(self, indices: Any, values: Any, out_stride: int) -> tuple[int, int, int]:
        return indices.strides[0], 0 if self._has_one_value else values.strides[0], out_stride

    def _out_at(self, address_bits: int) -> Out:
        return "atomic" if self._word >= 4 and not address_bits % self._word else "plain"

    def _bind_dropper(self, device: int, shape: tuple) -> Start:
        return _shared_workspace(device).starter(self._kind._replace(drops=True), *shape)

    def _add(self, device: int, shape: tuple, out: int, indices: int, values: Any) -> bool:
        """Takes the last arguments of `starter`, and those of a `Start`. False for a bad index."""
        if self._has_one_value and type(values) is not self._total:
            values = values.astype(self._total)
        if self._kind.drops:
            self._dropper(device, shape)(out, indices, values, 0)
            return True
        workspace, call_id = _borrow_workspace(device), next(_call_ids)
        workspace.starter(self._kind, *shape)(out, indices, values, call_id)
        workspace.indices_read.synchronize()
        is_refused = workspace.refused[0] == call_id
        if is_refused:  # the last kernels must see the id before the next call overwrites it
            self._cupy.cuda.get_current_stream().synchronize()
        _free_workspaces[device].append(workspace)
        return not is_refused


def _dense_address(array: Any, device: int, out_address: int, out_bytes: int) -> int:
    """0 unless it has elements, which are aligned, have no gaps and lie outside `out`."""
    memory, nbytes = array.data, array.nbytes
    address = memory.ptr
    if not (nbytes and array._c_contiguous) or memory.device_id != device:
        return 0
    return 0 if address % array.itemsize or -nbytes < address - out_address < out_bytes else address
