"""Waits until the GPU has done all of this process's work, whichever library launched it.

The tracker loads this file by its path into any project, so it needs Python 3.8 and the standard
library alone. It uses CUDA only if the process has started CUDA by itself.
"""

from __future__ import annotations

import ctypes
import functools
import os
import sys
from typing import Any


class _Driver:
    """The few calls of CUDA's driver that waiting needs."""

    def __init__(self, library: ctypes.CDLL, devices: int) -> None:
        self._library, self._devices = library, devices

    def has_context(self) -> bool:
        return bool(self._current_context() or self._active_devices())

    def synchronize(self) -> None:
        library, current = self._library, self._current_context()
        if current:
            _check(library.cuCtxSynchronize())
            if self._devices == 1:
                return
        # Other devices, or one that only other threads have used.
        for device in self._active_devices():
            context = ctypes.c_void_p()
            _check(library.cuDevicePrimaryCtxRetain(ctypes.byref(context), device))
            try:
                if context.value != current:
                    _check(library.cuCtxPushCurrent_v2(context))
                    status = library.cuCtxSynchronize()
                    library.cuCtxPopCurrent_v2(ctypes.byref(context))
                    _check(status)
            finally:
                library.cuDevicePrimaryCtxRelease_v2(device)

    def _current_context(self) -> int | None:
        context = ctypes.c_void_p()
        self._library.cuCtxGetCurrent(ctypes.byref(context))
        return context.value

    def _active_devices(self) -> list[int]:
        flags, is_active, devices = ctypes.c_uint(), ctypes.c_int(), []
        for device in range(self._devices):
            status = self._library.cuDevicePrimaryCtxGetState(
                device, ctypes.byref(flags), ctypes.byref(is_active)
            )
            if status == 0 and is_active.value:
                devices.append(device)
        return devices


_driver: _Driver | None = None


def gpu_in_use() -> bool:
    """Say whether this process has a CUDA context. It neither creates one nor loads CUDA.

    Returns
    -------
    bool
        True once any library of the process has used a GPU.
    """
    driver = _driver or _find_driver()
    return driver is not None and driver.has_context()


def wait_for_gpu(result: Any = None) -> None:
    """Return when all of the process's GPU work is done, on any stream and from any thread.

    Parameters
    ----------
    result : object, optional
        What the last call returned. JAX may not have launched that call's work yet. Without a
        result of JAX's, this waits for every JAX array of the process, which takes longer.

    Raises
    ------
    RuntimeError
        If the work failed on the GPU.
    """
    if jax_in_use() and not wait_for_jax(result):
        wait_for_jax(sys.modules["jax"].live_arrays())
    driver = _driver or _find_driver()
    if driver is not None:
        driver.synchronize()


def wait_for_jax(result: Any) -> bool:
    """Wait for the JAX arrays in a result, on any device, and say whether it holds any."""
    jax = sys.modules.get("jax")
    if jax is None or result is None:
        return False
    leaves = [result] if isinstance(result, jax.Array) else jax.tree_util.tree_leaves(result)
    arrays = [leaf for leaf in leaves if isinstance(leaf, jax.Array) and not leaf.is_deleted()]
    for array in arrays:
        array.block_until_ready()
    return bool(arrays)


def jax_in_use() -> bool:
    """Say whether JAX has started, without starting it, and with it CUDA."""
    bridge = sys.modules.get("jax._src.xla_bridge")
    return bridge is not None and bridge.backends_are_initialized()


def wait_for_dropped_results() -> None:
    """As `wait_for_gpu`, and also for JAX calls whose results nobody has kept.

    JAX runs a device's calls in order, so this makes one more and waits for that.
    """
    if jax_in_use():
        _last_jax_call()().block_until_ready()
    wait_for_gpu()


@functools.lru_cache(maxsize=1)
def _last_jax_call() -> Any:
    jax = sys.modules["jax"]
    return functools.partial(jax.jit(lambda x: x + 1), jax.numpy.zeros(()))


def _find_driver() -> _Driver | None:
    """None until something else has loaded and started CUDA."""
    global _driver
    try:
        if sys.platform == "win32":
            if not ctypes.windll.kernel32.GetModuleHandleW("nvcuda.dll"):
                return None
            library = ctypes.CDLL("nvcuda.dll")
        else:
            library = ctypes.CDLL("libcuda.so.1", mode=os.RTLD_NOLOAD)
    except OSError:
        return None
    devices = ctypes.c_int()
    if library.cuDeviceGetCount(ctypes.byref(devices)) == 0:
        _driver = _Driver(library, devices.value)
    return _driver


def _check(status: int) -> None:
    if status:
        raise RuntimeError(f"the GPU's work failed with CUDA error {status}")
