"""The CPU as a Device."""

import ctypes
import functools
import os
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from .device import Device
from .limits import Limits

# Buffers lie on huge pages, so that which lines collide in the caches is no matter of luck.
_HUGE_PAGE = 2 << 20
# Above any laptop's, for systems that do not publish their cache sizes.
_ASSUMED_CACHE_BYTES = 64 << 20
# Just under the largest block that glibc's malloc ever serves from its heap.
_LARGEST_HEAP_BLOCK = (32 << 20) - (64 << 10)
_CGROUP = Path("/sys/fs/cgroup")


class Cpu(Device):
    name = "cpu"

    def __init__(self) -> None:
        super().__init__()
        affinity = getattr(os, "sched_getaffinity", None)
        self._cores = list(affinity(0) if affinity else range(os.cpu_count() or 1))
        self.cache_bytes = _last_level_bytes(self._cores)
        self.limits = Limits.of_cpu(self.cache_bytes)
        _settle_allocator()

    def synchronize(self) -> None:
        pass

    def copy(self, source: np.ndarray, out: np.ndarray) -> None:
        _, copy_lines = _streaming_copy()
        self._on_all_cores(
            lambda to, lines: copy_lines(to.ctypes.data, lines.ctypes.data, len(lines)),
            *(array.view(np.uint8).reshape(-1, 64) for array in (out, source)),
        )

    def flush_cache(self) -> None:
        words = self._flush_buffer().view(np.uint64)
        self._on_all_cores(np.invert, words, words)

    def _allocate(self, nbytes: int, place: Hashable = None) -> np.ndarray:
        # The system would hand out more than it has, and kill the process on first touch.
        if nbytes > (free := _free_bytes()) * 0.9:
            raise MemoryError(f"{nbytes / 1e9:.1f} GB wanted, {free / 1e9:.1f} GB free")
        pages = -(-nbytes // _HUGE_PAGE)
        raw = np.empty((pages + 1) * _HUGE_PAGE, np.uint8)
        buffer = raw[-raw.ctypes.data % _HUGE_PAGE :][: pages * _HUGE_PAGE]
        # Touched from all cores, to spread it over the memory nodes.
        self._on_all_cores(lambda part: part.fill(0), buffer[::4096])
        return buffer

    @functools.cached_property
    def _threads(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(len(self._cores))

    def _on_all_cores(self, function: Callable[..., Any], *arrays: np.ndarray) -> None:
        parts = [np.array_split(array, len(self._cores)) for array in arrays]
        list(self._threads.map(function, *parts))


def _settle_allocator() -> None:
    """Put malloc in the state that any long process reaches, whichever cases run in this one.

    glibc maps fresh pages for every large block, until one as large has been freed. A kernel that
    allocates would pay for page faults when it runs alone, but not after a larger case.
    """
    np.empty(_LARGEST_HEAP_BLOCK, np.uint8)


@functools.cache
def _streaming_copy() -> tuple[Any, Callable[[int, int, int], None]]:
    """The engine, which must outlive its function, and the function."""
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    features = llvm.get_host_cpu_features().flatten()
    machine = target.create_target_machine(llvm.get_host_cpu_name(), features, jit=True)
    module = llvm.parse_assembly(Path(__file__).with_name("streaming_copy.ll").read_text())
    engine = llvm.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    kind = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64)
    return engine, kind(engine.get_function_address("streaming_copy"))


def _last_level_bytes(cores: list[int]) -> int:
    """All the last-level caches that these cores reach, added up."""
    caches = {}
    for core in cores:
        sizes = sorted(Path(f"/sys/devices/system/cpu/cpu{core}/cache").glob("index*/size"))
        if sizes:
            sharers = sizes[-1].with_name("shared_cpu_list").read_text()
            caches[sharers] = int(sizes[-1].read_text().strip().removesuffix("K")) << 10
    return sum(caches.values()) or _ASSUMED_CACHE_BYTES


def _free_bytes() -> int:
    import psutil

    free = psutil.virtual_memory().available
    limit = _CGROUP / "memory.max"
    if limit.exists() and (text := limit.read_text().strip()) != "max":
        usage = dict(line.split() for line in (_CGROUP / "memory.stat").read_text().splitlines())
        free = min(free, int(text) - int(usage["anon"]))
    return free
