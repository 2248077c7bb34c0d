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
    if cause := _obstacle(tensor):
        raise TypeError(f"{name} {cause}")
    try:
        where = tensor.data_ptr(), tensor.shape, tensor.stride()
        return _view(*where, tensor.dtype, tensor.get_device())
    except (RuntimeError, TypeError) as error:
        raise TypeError(f"{name} is a tensor that no array can stand for: {error}") from error


def _obstacle(tensor: Any) -> str | None:
    if type(tensor) not in _PLAIN_TYPES:
        return f"is a {type(tensor).__name__}, whose meaning would be lost; pass a plain tensor"
    if not (tensor.is_cuda or tensor.is_cpu):
        return f"is on the device {tensor.device}, not the CPU or a CUDA GPU"
    if tensor.layout is not torch.strided:
        return f"has the layout {tensor.layout}; convert it with to_dense()"
    if tensor.requires_grad and torch.is_grad_enabled():
        return "requires a gradient, which kernels do not record; use detach() or torch.no_grad()"
    if forward_ad._current_level >= 0 and forward_ad.unpack_dual(tensor).tangent is not None:
        return "has a forward gradient, which kernels do not carry; use detach()"
    if tensor.is_conj():
        return "is a conjugate view, whose memory holds other values; use resolve_conj()"
    if tensor.is_neg():
        return "is a negative view, whose memory holds other values; use resolve_neg()"
    return None


@functools.lru_cache(maxsize=1024)
def _view(address: int, shape: Shape, strides: Strides, dtype: Any, device: int) -> Any:
    """A view holds no memory, so it serves every tensor that comes to lie at the same place."""
    if address == 0 and 0 not in shape:
        raise TypeError("it has no memory")
    own_dtype = views.dtype_named(str(dtype).removeprefix("torch."))
    return views.view_at(address, tuple(shape), strides, own_dtype, device)


@functools.cache
def _torch_dtype(dtype: np.dtype) -> Any:
    return getattr(torch, dtype.name)


def from_host(array: np.ndarray) -> Any:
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
    return cupy.cuda.Stream.from_external(types.SimpleNamespace(__cuda_stream__=lambda: (0, handle)))


class Allocator:
    """Serves CuPy from PyTorch's memory during one call.

    So the process needs no second pool, and a result is a tensor like any other, also to
    `record_stream` and in a CUDA graph.
    """

    def __init__(self, cupy: Any, device: int) -> None:
        self._cuda, self._device = cupy.cuda, device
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
