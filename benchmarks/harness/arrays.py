"""Reads and writes the arrays of NumPy, CuPy, PyTorch and JAX, without importing any for it."""

import sys
from typing import Any

import numpy as np

from .data import dtype_of
from .driver import RawArray


def is_from(module: str, kind: str, array: Any) -> bool:
    return isinstance(array, getattr(sys.modules.get(module), kind, ()))


def is_torch(array: Any) -> bool:
    return is_from("torch", "Tensor", array)


def is_jax(array: Any) -> bool:
    return is_from("jax", "Array", array)


def dtype(array: Any) -> np.dtype:
    return dtype_of(str(array.dtype).removeprefix("torch.")) if is_torch(array) else array.dtype


def address(array: Any) -> int | None:
    """Where the first element lies; None for what is no array in one memory."""
    if isinstance(array, np.ndarray):
        return array.ctypes.data
    if isinstance(array, RawArray):
        return array.address
    if is_from("cupy", "ndarray", array):
        return array.data.ptr
    if is_torch(array):
        return array.data_ptr()
    if is_jax(array) and len(array.devices()) == 1:
        return array.unsafe_buffer_pointer()
    return None


def is_writable(array: Any) -> bool:
    """Whether each element can be given a value of its own."""
    if address(array) is None or is_jax(array):
        return False
    if isinstance(array, np.ndarray) and not array.flags.writeable:
        return False
    strides = array.stride() if is_torch(array) else getattr(array, "strides", ())
    return all(stride or extent == 1 for stride, extent in zip(strides, array.shape, strict=False))


def read(array: Any, index: Any = ...) -> np.ndarray:
    if isinstance(array, RawArray):
        return array[index].download()
    if is_torch(array):
        return np.array(_torch_bits(array)[index].cpu().numpy()).view(dtype(array))
    if is_from("cupy", "ndarray", array):
        return _bits(array)[index].get().view(array.dtype)
    return np.array(array[index])


def write(array: Any, index: Any, values: np.ndarray) -> None:
    """`values` have the array's dtype. One alone goes to all of the elements."""
    if isinstance(array, RawArray):
        array[index].fill(values)
    elif is_torch(array):
        bits = _torch_bits(array)
        source = sys.modules["torch"].from_numpy(_bits(np.array(values), "i"))
        bits[index] = source.to(bits.device)
    elif is_from("cupy", "ndarray", array):
        _bits(array)[index] = sys.modules["cupy"].asarray(_bits(values))
    elif is_jax(array):
        raise TypeError("a JAX array cannot be written; check the result that the call returns")
    else:
        array[index] = values


def fill(array: Any, values: np.ndarray) -> None:
    """Repeat flat `values` over a contiguous array."""
    if isinstance(array, RawArray):
        array.fill(values)
        return
    flat = array.reshape(-1)
    whole = len(flat) // len(values) * len(values)
    write(flat[:whole].reshape(whole // len(values), len(values)), ..., values)
    write(flat[whole:], ..., values[: len(flat) - whole])


def _bits(array: Any, kind: str = "u") -> Any:
    """A view as integers, which every library can index, whatever the dtype."""
    return array.view(f"{kind}{array.itemsize}") if array.itemsize <= 8 else array


def _torch_bits(tensor: Any) -> Any:
    tensor, size = tensor.detach(), tensor.element_size()
    return tensor.view(getattr(sys.modules["torch"], f"int{8 * size}")) if size <= 8 else tensor
