"""The GPU that benchmarks will use, asked of the driver so that CuPy need not be installed."""

import contextlib
import ctypes
import functools
import os
import uuid
from typing import NamedTuple

import pynvml

from ..model.errors import UserError

CPU_ALONE = "To run on the CPU alone, set ACCELKERN_BACKEND=cpu."

_STUB_LIBRARY, _NO_DEVICE = 34, 100


class Gpu(NamedTuple):
    name: str
    memory_bytes: int
    uuid: str
    bus_id: str
    cuda_version: int  # the newest that the driver runs, such as 13000
    capability: tuple[int, int]


def only_backend() -> str | None:
    backend = os.environ.get("ACCELKERN_BACKEND") or None
    if backend not in (None, "cpu", "cuda"):
        raise UserError(f"ACCELKERN_BACKEND is {backend!r}, but must be cpu or cuda.")
    return backend


def in_use() -> Gpu | None:
    """The GPU, unless there is none or the run is restricted to the CPU."""
    if only_backend() == "cpu":
        return None
    if only_backend() == "cuda" and installed() is None:
        raise UserError("The cuda back end was asked for, but the driver shows no GPU.")
    return installed()


def backends() -> list[str]:
    available = ["cpu", "cuda"] if in_use() else ["cpu"]
    return [backend for backend in available if only_backend() in (None, backend)]


@functools.cache
def installed() -> Gpu | None:
    """The first GPU that CUDA_VISIBLE_DEVICES shows. This creates no context."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return None
    status = driver.cuInit(0)
    if status in (_STUB_LIBRARY, _NO_DEVICE) or (status and only_backend() == "cpu"):
        return None
    if status:
        cause = ctypes.c_char_p()
        driver.cuGetErrorString(status, ctypes.byref(cause))
        text = (cause.value or b"unknown error").decode()
        raise UserError(f"The NVIDIA driver does not start: {text} ({status}). {CPU_ALONE}")

    name, identity, bus_id = (ctypes.create_string_buffer(size) for size in (256, 16, 32))
    memory, version = ctypes.c_size_t(), ctypes.c_int()
    driver.cuDeviceGetName(name, len(name), 0)
    driver.cuDeviceGetUuid_v2(identity, 0)
    driver.cuDeviceGetPCIBusId(bus_id, len(bus_id), 0)
    driver.cuDeviceTotalMem_v2(ctypes.byref(memory), 0)
    driver.cuDriverGetVersion(ctypes.byref(version))
    identifier = str(uuid.UUID(bytes=identity.raw))
    major, minor = ctypes.c_int(), ctypes.c_int()
    driver.cuDeviceComputeCapability(ctypes.byref(major), ctypes.byref(minor), 0)
    numbers = version.value, (major.value, minor.value)
    return Gpu(name.value.decode(), memory.value, identifier, bus_id.value.decode(), *numbers)


def driver_version(gpu: Gpu) -> str:
    with contextlib.suppress(pynvml.NVMLError):  # embedded and virtual GPUs do not answer
        pynvml.nvmlInit()
        return pynvml.nvmlSystemGetDriverVersion()
    return f"CUDA {gpu.cuda_version // 1000}.{gpu.cuda_version % 1000 // 10}"


def foreign_processes(gpu: Gpu) -> list[int]:
    """Ask while no worker is alive: inside a container, the ids cannot be told from ours."""
    with contextlib.suppress(pynvml.NVMLError):  # embedded and virtual GPUs do not answer
        pynvml.nvmlInit()
        handle = pynvml.nvmlDeviceGetHandleByPciBusId(gpu.bus_id)
        return [process.pid for process in pynvml.nvmlDeviceGetComputeRunningProcesses(handle)]
    return []
