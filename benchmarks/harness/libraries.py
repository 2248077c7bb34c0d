"""Hands a device's memory to a benchmark as arrays of the library that its class asks for."""

import os
from typing import Any

import numpy as np

from . import arrays
from .job import Skip

# JAX would take three quarters of the card as it starts, and base and head have to share the card.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


class Library:
    """No library: the memory as it is, NumPy arrays on the CPU and RawArrays on the GPU."""

    xp: Any

    def __init__(self, backend: str) -> None:
        self._on_gpu = backend == "cuda"
        self.xp = None if self._on_gpu else np

    def adopt(self, memory: Any) -> Any:
        """The library's array for a contiguous array in the device's memory."""
        return memory

    def release_unused(self) -> None:
        """Give back the memory that the library keeps for later arrays."""


class Cupy(Library):
    """CuPy on the GPU, and NumPy on the CPU."""

    def __init__(self, backend: str) -> None:
        super().__init__(backend)
        if self._on_gpu:
            try:
                import cupy
            except ModuleNotFoundError as error:
                if error.name != "cupy":
                    raise
                raise Skip("CuPy is not installed") from None
            self.xp = cupy

    def adopt(self, memory: Any) -> Any:
        if not self._on_gpu:
            return memory
        cuda, whole = self.xp.cuda, memory.allocation
        owner = cuda.UnownedMemory(whole.address, whole.nbytes, whole, device_id=0)
        start = cuda.MemoryPointer(owner, memory.address - whole.address)
        return self.xp.ndarray(memory.shape, memory.dtype, start)

    def release_unused(self) -> None:
        if self._on_gpu:
            self.xp.get_default_memory_pool().free_all_blocks()


class Torch(Library):
    def __init__(self, backend: str) -> None:
        super().__init__(backend)
        import torch

        if self._on_gpu and not torch.backends.cuda.is_built():
            raise Skip("this PyTorch has no CUDA")
        self.xp = torch

    def adopt(self, memory: Any) -> Any:
        # As bytes, since neither route knows bfloat16.
        if self._on_gpu:
            raw = self.xp.as_tensor(memory.view(np.uint8), device="cuda:0")
        else:
            raw = self.xp.from_numpy(memory.reshape(-1).view(np.uint8))
        return raw.view(getattr(self.xp, memory.dtype.name)).reshape(memory.shape)

    def release_unused(self) -> None:
        if self._on_gpu:
            self.xp.cuda.empty_cache()


class Jax(Library):
    """Its arrays are copies, since JAX assumes that nothing ever writes to one."""

    def __init__(self, backend: str) -> None:
        super().__init__(backend)
        import jax

        try:
            self._device = jax.devices(backend)[0]
        except RuntimeError as error:
            if "Unknown backend" not in str(error):
                raise
            raise Skip("this JAX has no CUDA") from None
        self._jax, self.xp = jax, jax.numpy

    def adopt(self, memory: Any) -> Any:
        array = self._jax.device_put(arrays.read(memory), self._device).block_until_ready()
        if array.dtype != memory.dtype:
            raise TypeError(f"JAX makes {array.dtype} of {memory.dtype}; set jax_enable_x64")
        return array


LIBRARIES: dict[str | None, type[Library]] = {
    "cupy": Cupy,
    "torch": Torch,
    "jax": Jax,
    None: Library,
}
