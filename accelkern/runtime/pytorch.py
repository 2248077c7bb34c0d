"""PyTorch's tensors, stream and memory. Only a call that was given a tensor imports this.

DLPack would take several times as long, and tells nothing of streams, allocators or autograd.
"""

import functools
import types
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
    """A NumPy or CuPy array over the tensor's memory."""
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
    own_dtype = views.dtype_named(str(dtype).removeprefix("torch."))
    number = device.index if device.type == "cuda" else views.HOST
    return views.view_at(address, tuple(shape), strides, own_dtype, number)


@functools.cache
def _torch_dtype(dtype: np.dtype) -> Any:
    return getattr(torch, dtype.name)


def from_host(array: Any) -> Any:
    """The tensor for a new array. A CuPy array stays one: the call's tensor was only a scalar."""
    if not isinstance(array, np.ndarray):
        return array
    if array.dtype.isbuiltin == 1:
        return torch.from_numpy(array)
    return torch.from_numpy(array.view(f"u{array.itemsize}")).view(_torch_dtype(array.dtype))


def current_stream(device: int) -> Any:
    """As a CuPy stream. The public `torch.cuda.current_stream` takes as long as a launch."""
    return _stream(torch._C._cuda_getCurrentRawStream(device), device)


@functools.lru_cache(maxsize=1024)
def _stream(handle: int, device: int) -> Any:
    import cupy

    if handle == 0:
        return cupy.cuda.Stream.null
    return cupy.cuda.Stream.from_external(
        types.SimpleNamespace(__cuda_stream__=lambda: (0, handle))
    )


class Allocator:
    """Serves CuPy from PyTorch's memory during one call.

    So the process needs no second pool, and a result is a tensor like any other, also to
    `record_stream` and in a CUDA graph.
    """

    def __init__(self, cuda: Any, device: int) -> None:
        self._cuda, self._device = cuda, device
        self._blocks: dict[int, Any] = {}

    def __call__(self, nbytes: int) -> Any:
        try:
            block = torch.empty(nbytes, dtype=torch.uint8, device=self._device)
        except torch.cuda.OutOfMemoryError as error:
            raise MemoryError(str(error)) from None
        address = block.data_ptr()
        self._blocks[address] = block
        memory = self._cuda.UnownedMemory(address, nbytes, block, self._device)
        return self._cuda.MemoryPointer(memory, 0)

    def tensor(self, array: Any) -> Any:
        """The tensor for a new array that was allocated here."""
        dtype = _torch_dtype(array.dtype)
        if array.size == 0:
            return torch.empty(array.shape, dtype=dtype, device=self._device)
        strides = [step // array.itemsize for step in array.strides]
        return self._blocks[array.data.ptr].view(dtype).as_strided_(array.shape, strides)
