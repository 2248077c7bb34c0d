"""PyTorch's tensors, stream and memory. Only a call that was given a tensor imports this.

A DLPack capsule is several times as slow, and tells nothing of streams, allocators or autograd.
"""

import functools
import sys
import types
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.autograd import forward_ad

from . import views
from .layout import Shape, Strides

# Other subclasses carry meaning that a kernel would drop, or have no memory of their own.
_PLAIN_TYPES = torch.Tensor, torch.nn.Parameter

# Lets autograd notice that a tensor which it has saved for the backward pass was overwritten.
mark_as_written = torch.autograd.graph.increment_version


def view(name: str, tensor: Any) -> Any:
    """A NumPy or CuPy array over its memory. What is refused here, pytorch_entry.py declines."""
    if type(tensor) not in _PLAIN_TYPES:
        cause = f"is a {type(tensor).__name__}, whose meaning would be lost; pass a plain tensor"
    elif tensor.requires_grad and torch.is_grad_enabled():
        cause = "requires a gradient, which kernels do not record; use detach() or torch.no_grad()"
    elif forward_ad._current_level >= 0 and forward_ad.unpack_dual(tensor).tangent is not None:
        cause = "has a forward gradient, which kernels do not carry; use detach()"
    elif tensor.is_conj():
        cause = "is a conjugate view, whose memory holds other values; use resolve_conj()"
    elif tensor.is_neg():
        cause = "is a negative view, whose memory holds other values; use resolve_neg()"
    else:
        try:
            return _view(
                tensor.data_ptr(), tensor.shape, tensor.stride(), tensor.dtype, tensor.device
            )
        except (RuntimeError, TypeError) as error:
            cause = f"is a {tensor.layout} tensor that no array can stand for: {error}"
    raise TypeError(f"{name} {cause}")


@functools.lru_cache(maxsize=1024)
def _view(address: int, shape: Shape, strides: Strides, dtype: Any, device: Any) -> Any:
    """A view holds no memory, so it serves every tensor that comes to lie at the same place."""
    if device.type not in ("cpu", "cuda"):
        raise TypeError(f"it is on the device {device}, not the CPU or a CUDA GPU")
    if address == 0 and 0 not in shape:
        raise TypeError("it has no memory")
    number = device.index if device.type == "cuda" else views.HOST
    return views.view_at(address, tuple(shape), strides, numpy_dtype(dtype), number)


def numpy_dtype(dtype: Any) -> np.dtype:
    return views.dtype_named(str(dtype).removeprefix("torch."))


@functools.cache
def _torch_dtype(dtype: np.dtype) -> Any:
    return getattr(torch, dtype.name)


def from_host(array: Any) -> Any:
    """The tensor for a new array. A CuPy array stays one: the call's tensor was only a scalar."""
    if not isinstance(array, np.ndarray):
        return from_host(np.asarray(array)) if isinstance(array, np.generic) else array
    if array.dtype.isbuiltin == 1:
        return torch.from_numpy(array)
    return torch.from_numpy(array.view(f"u{array.itemsize}")).view(_torch_dtype(array.dtype))


def from_gpu(array: Any) -> Any:
    """The tensor for a new array from `call_on_gpu`, which fills a block of its own."""
    dtype, memory = _torch_dtype(array.dtype), array.data
    if array.size == 0:
        return torch.empty(array.shape, dtype=dtype, device=memory.device_id)
    tensor = memory.mem._owner.view(dtype)
    if array.ndim == 1:
        return tensor
    return tensor.as_strided_(array.shape, [step // array.itemsize for step in array.strides])


def call_on_gpu(function: Callable, device: int, *arguments: Any, joins_cupy: bool = False) -> Any:
    """Runs on PyTorch's stream and with its memory, and in order on CuPy's stream if asked.

    The public `torch.cuda.current_stream` and `cupy.cuda.using_allocator` each take as long as a
    launch, so this calls what they call.
    """
    cuda = sys.modules["cupy"].cuda
    if device != cuda.runtime.getDevice():
        with cuda.Device(device):
            return call_on_gpu(function, device, *arguments, joins_cupy=joins_cupy)
    handle, of_cupy = torch._C._cuda_getCurrentRawStream(device), cuda.get_current_stream()
    memory = cuda.memory
    allocator = memory._get_thread_local_allocator()
    memory._set_thread_local_allocator(_allocate)
    try:
        if handle == of_cupy.ptr:
            return function(*arguments)
        with _stream(handle, device) as stream:
            if joins_cupy:
                stream.wait_event(of_cupy.record())
            result = function(*arguments)
        if joins_cupy:
            of_cupy.wait_event(stream.record())
        return result
    finally:
        memory._set_thread_local_allocator(allocator)


@functools.lru_cache(maxsize=1024)
def _stream(handle: int, device: int) -> Any:
    streams = sys.modules["cupy"].cuda.Stream
    if handle == 0:
        return streams.null
    return streams.from_external(types.SimpleNamespace(__cuda_stream__=lambda: (0, handle)))


def _allocate(nbytes: int) -> Any:
    """Serves CuPy from PyTorch's memory.

    So the process needs no second pool, and a result is a tensor like any other, also to
    `record_stream` and in a CUDA graph.
    """
    cuda = sys.modules["cupy"].cuda
    device = cuda.runtime.getDevice()
    try:
        block = torch.empty(nbytes, dtype=torch.uint8, device=device)
    except torch.cuda.OutOfMemoryError as error:
        raise MemoryError(str(error)) from None
    return cuda.MemoryPointer(cuda.UnownedMemory(block.data_ptr(), nbytes, block, device), 0)
