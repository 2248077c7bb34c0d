"""The fast path of calls on tensors: it makes their views in compiled code, and calls again.

It reads a tensor through DLPack's table of C functions, and declines whatever is unusual, so that
pytorch.view gives the cause.
"""

import functools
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
_TENSOR, _PARAMETER, _IS_GRAD_ENABLED, _FORWARD_AD = range(3, 7)
_LEVEL, _REQUIRES_GRAD, _IS_NEG, _DTYPE = range(7, 11)
# and our own.
_REAL_DTYPE, _GPU_VIEW, _MARK_AS_WRITTEN, _FROM_HOST, _FROM_GPU = range(11, 16)
# The settings. _WRITTEN is the position of the array that is written, or -1.
_DESCRIBE, _WRITTEN = range(2)

# DLTensor, in words. The rank is the low half of its word; the device's are its type and number.
_DATA, _DEVICE, _RANK, _SHAPE, _STRIDES, _OFFSET, _TENSOR_WORDS = range(7)
_HALF = 0xFFFFFFFF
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
        *("_current_level", "requires_grad", "is_neg", "dtype"),
        *(_real_dtype, _gpu_view, pytorch.mark_as_written, pytorch.from_host, pytorch.from_gpu),
    )
    return entries.builtin(dispatch.Entry(np.int64(_entry()), state), otherwise)


@functools.cache
def _real_dtype(dtype: torch.dtype) -> np.dtype | None:
    """Complex numbers are left out, since they may be conjugate views.

    DLPack's own type will not do: it gives integers of under 8 bits as bytes.
    """
    try:
        return None if dtype.is_complex else pytorch.numpy_dtype(dtype)
    except TypeError:
        return None


@functools.lru_cache(maxsize=1024)
def _gpu_view(description: bytes, dtype: np.dtype) -> Any:
    """The description's words are the address, the device, the shape and the strides."""
    address, device, *axes = memoryview(description).cast("q")
    rank = len(axes) // 2
    return views.view_at(address, tuple(axes[:rank]), tuple(axes[rank:]), dtype, device)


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
    fields = more_stack_words(_TENSOR_WORDS)
    describe = cpython.words_of(items[_SETTINGS])[_DESCRIBE]
    dtype = _dtype_of(items, tensor) if _is_only_its_memory(items, tensor) else 0
    if dtype == 0 or _describe(describe, tensor, address_of(fields)):
        cpython.clear_error()
        return 0, views.HOST
    rank, kind = fields[_RANK] & _HALF, fields[_DEVICE] & _HALF
    is_known = (kind == dlpack.CPU or kind == dlpack.CUDA) and rank <= _MOST_AXES
    if not is_known or fields[_DATA] == 0 or (rank and not fields[_STRIDES]):
        return 0, views.HOST

    words, step = stack_words(), cpython.itemsize(dtype) if kind == dlpack.CPU else 1
    words[0], words[1] = fields[_DATA] + fields[_OFFSET], fields[_DEVICE] >> 32
    for axis in range(rank):
        words[2 + axis] = pointer(fields[_SHAPE], np.int64)[axis]
        words[2 + rank + axis] = pointer(fields[_STRIDES], np.int64)[axis] * step
    if kind == dlpack.CPU:
        shape = address_of(words) + 16
        return cpython.new_view(words[0], dtype, rank, shape, shape + 8 * rank), views.HOST
    given = more_stack_words(2)
    given[0], given[1] = cpython.new_bytes(address_of(words), 16 * (1 + rank)), dtype
    view = cpython.vectorcall(items[_GPU_VIEW], address_of(given), 2, 0) if given[0] else 0
    cpython.release(given[0])
    return view, words[1]


@jit.helper
def _dtype_of(items: Any, tensor: int) -> int:
    """NumPy's, borrowed from the cache of `_real_dtype`; 0 if there is none."""
    own = cpython.attribute(tensor, items[_DTYPE])
    dtype = cpython.call_with(items[_REAL_DTYPE], own) if own else 0
    cpython.release(own)
    cpython.release(dtype)
    return 0 if dtype == cpython.none() else dtype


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
