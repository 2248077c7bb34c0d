"""The fast path of calls on tensors: it makes their views in compiled code, and calls again.

It reads a tensor through DLPack's table of C functions, and declines whatever is unusual, so that
pytorch.view gives the cause.
"""

import functools
import struct
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.autograd import forward_ad

from . import cpython, dispatch, dlpack, entries, jit, pytorch, structs, views
from .intrinsics import address_of, c_caller, more_stack_words, pointer, stack_words

# The entry's state is a tuple. First what it holds for one kernel,
_SETTINGS, _ON_HOST, _ON_GPU = range(3)
# then objects of PyTorch and the names of its attributes,
_TENSOR, _PARAMETER, _IS_GRAD_ENABLED, _FORWARD_AD, _LEVEL, _REQUIRES_GRAD, _IS_NEG = range(3, 10)
# and our own.
_DTYPE, _GPU_VIEW, _MARK_AS_WRITTEN, _FROM_HOST, _FROM_GPU = range(10, 15)
# The settings. _WRITTEN is the position of the array that is written, or -1.
_DESCRIBE, _WRITTEN = range(2)

# DLTensor, in words; the device and the rank with the dtype are two halves of one each.
_DATA, _DEVICE, _RANK_AND_DTYPE, _SHAPE, _STRIDES, _OFFSET, _TENSOR_WORDS = range(7)
_HALF = 0xFFFFFFFF
# A view's description is the first three of those, then the shape and then the strides.
_HEADER = struct.Struct("=Qiii4s")
_MOST_AXES = 64  # as in NumPy

_describe = c_caller(2)


def in_front_of(otherwise: Callable, function: Callable, written: int | None) -> Callable:
    """Gives calls on tensors to `function`, as calls on arrays, and the rest to `otherwise`."""
    describe = dlpack.describing_function(torch.Tensor)
    if not (describe and structs.are_as_declared()):
        return otherwise
    settings = np.array([describe, -1 if written is None else written], np.int64)
    state = (
        *(settings, function, functools.partial(pytorch.call_on_gpu, function)),
        *(torch.Tensor, torch.nn.Parameter, torch.is_grad_enabled, forward_ad),
        *("_current_level", "requires_grad", "is_neg"),
        *(_dtype, _gpu_view, pytorch.mark_as_written, pytorch.from_host, pytorch.from_gpu),
    )
    return entries.builtin(dispatch.Entry(np.int64(_entry()), state), otherwise)


@functools.cache
def _dtype(data_type: bytes) -> np.dtype | None:
    """For a DLDataType. Complex numbers are left out, since they may be conjugate views."""
    code, bits, lanes = struct.unpack("=BBH", data_type)
    return None if code == dlpack.COMPLEX else dlpack.dtype_of(code, bits, lanes)


@functools.lru_cache(maxsize=1024)
def _gpu_view(description: bytes) -> Any:
    """A view holds no memory, so it serves every tensor that comes to lie at the same place."""
    address, _, device, rank, data_type = _HEADER.unpack_from(description)
    axes = tuple(memoryview(description)[_HEADER.size :].cast("q"))
    return views.view_at(address, axes[:rank], axes[rank:], _dtype(data_type), device)


@jit.entry
def _entry() -> Callable:
    def body(state: int, arguments: Any, count: int) -> int:
        items, tensors = cpython.as_tuple(state).items, 0
        for position in range(count):
            if _is_tensor(items, arguments[position]):
                tensors += 1
            elif not cpython.is_none_or_number(arguments[position]):
                return entries.DECLINED
        if (
            tensors == 0
            or cpython.take_int(cpython.attribute(items[_FORWARD_AD], items[_LEVEL])) >= 0
        ):
            return entries.DECLINED

        # `_ON_GPU` takes the device, and then what `_ON_HOST` takes.
        passed, device, made, result = more_stack_words(1 + count), views.HOST, 0, 0
        while made < count:
            argument = arguments[made]
            if _is_tensor(items, argument):
                argument, its_device = _view(items, argument)
                device = max(device, its_device)
            else:
                cpython.retain(argument)
            if argument == 0:
                break
            made += 1
            passed[made] = argument
        passed[0] = cpython.new_int(device)
        if made == count and device == views.HOST:
            result = cpython.vectorcall(items[_ON_HOST], address_of(passed) + 8, count, 0)
        elif made == count:
            result = cpython.vectorcall(items[_ON_GPU], address_of(passed), 1 + count, 0)
        for position in range(1 + made):
            cpython.release(passed[position])
        return _returned(items, arguments, result, device) if result else entries.DECLINED

    return body


@jit.helper
def _is_tensor(items: Any, instance: int) -> bool:
    kind = cpython.as_object(instance).type
    return kind == items[_TENSOR] or kind == items[_PARAMETER]


@jit.helper
def _view(items: Any, tensor: int) -> tuple[int, int]:
    """A new reference to the tensor's view, or 0; and its device."""
    fields, describe = (
        more_stack_words(_TENSOR_WORDS),
        cpython.words_of(items[_SETTINGS])[_DESCRIBE],
    )
    if not _is_only_its_memory(items, tensor) or _describe(describe, tensor, address_of(fields)):
        cpython.clear_error()
        return 0, views.HOST
    rank, kind = fields[_RANK_AND_DTYPE] & _HALF, fields[_DEVICE] & _HALF
    dtype = cpython.ask(items[_DTYPE], address_of(fields) + 8 * _RANK_AND_DTYPE + 4, 4)
    cpython.release(dtype)  # its cache holds it
    is_known = (
        dtype != 0 and dtype != cpython.none() and (kind == dlpack.CPU or kind == dlpack.CUDA)
    )
    if not is_known or fields[_DATA] == 0 or rank > _MOST_AXES or (rank and not fields[_STRIDES]):
        return 0, views.HOST

    words, step = stack_words(), cpython.itemsize(dtype) if kind == dlpack.CPU else 1
    for axis in range(rank):
        words[_SHAPE + axis] = pointer(fields[_SHAPE], np.int64)[axis]
        words[_SHAPE + rank + axis] = pointer(fields[_STRIDES], np.int64)[axis] * step
    address, shape = fields[_DATA] + fields[_OFFSET], address_of(words) + 8 * _SHAPE
    if kind == dlpack.CPU:
        return cpython.new_view(address, dtype, rank, shape, shape + 8 * rank), views.HOST
    words[_DATA], words[_DEVICE] = address, fields[_DEVICE]
    words[_RANK_AND_DTYPE] = fields[_RANK_AND_DTYPE]
    view = cpython.ask(items[_GPU_VIEW], address_of(words), 8 * (_SHAPE + 2 * rank))
    return view, fields[_DEVICE] >> 32


@jit.helper
def _is_only_its_memory(items: Any, tensor: int) -> bool:
    """Whether it wants no gradient and is no negative view."""
    if not cpython.take_is_false(cpython.attribute(tensor, items[_REQUIRES_GRAD])):
        if cpython.error_is_set():
            return False
        if not cpython.take_is_false(cpython.vectorcall(items[_IS_GRAD_ENABLED], 0, 0, 0)):
            return False
    given = more_stack_words(1)
    given[0] = tensor
    return cpython.take_is_false(cpython.call_method(items[_IS_NEG], address_of(given), 1, 0))


@jit.helper
def _returned(items: Any, arguments: Any, result: int, device: int) -> int:
    """The tensor that was written, or one for the new `result`, which is released."""
    written = cpython.words_of(items[_SETTINGS])[_WRITTEN]
    if written >= 0 and arguments[written] != cpython.none():
        tensor = arguments[written]
        cpython.retain(tensor)
        cpython.release(cpython.call_with(items[_MARK_AS_WRITTEN], tensor))
    else:
        tensor = cpython.call_with(items[_FROM_HOST if device == views.HOST else _FROM_GPU], result)
    cpython.release(result)
    return tensor
