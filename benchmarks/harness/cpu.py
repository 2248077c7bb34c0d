"""The CPU as a Device."""

import ctypes
import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from .device import Device
from .job import Call
from .sampling import seconds_for_calls

# Buffers lie on huge pages, so that which lines collide in the caches is no matter of luck.
_HUGE_PAGE = 2 << 20
# Above any laptop's, for systems that do not publish their cache sizes.
_ASSUMED_CACHE_BYTES = 64 << 20
_CGROUP = Path("/sys/fs/cgroup")


class Cpu(Device):
    name = "cpu"
    xp = np
    max_calls_per_sample = 1 << 20

    def __init__(self) -> None:
        super().__init__()
        affinity = getattr(os, "sched_getaffinity", None)
        self._cores = list(affinity(0) if affinity else range(os.cpu_count() or 1))
        self.cache_bytes = _last_level_bytes(self._cores)

    def to_host(self, array: np.ndarray) -> np.ndarray:
        return np.array(array)

    def synchronize(self) -> None:
        pass

    def copy(self, source: np.ndarray, out: np.ndarray) -> None:
        _, copy_lines = _streaming_copy()
        self._on_all_cores(
            lambda to, lines: copy_lines(to.ctypes.data, lines.ctypes.data, len(lines)),
            *(array.view(np.uint8).reshape(-1, 64) for array in (out, source)),
        )

    def clock(self, call: Call, flushed: bool) -> Callable[[int], float]:
        def after_flushes(calls: int) -> float:
            seconds = 0.0
            for _ in range(calls):
                self.flush_cache()
                seconds += seconds_for_calls(call, 1)
            return seconds

        return after_flushes if flushed else functools.partial(seconds_for_calls, call)

    def _allocate(self, nbytes: int) -> np.ndarray:
        # The system would hand out more than it has, and kill the process on first touch.
        if nbytes > (free := _free_bytes()) * 0.9:
            raise MemoryError(f"{nbytes / 1e9:.1f} GB wanted, {free / 1e9:.1f} GB free")
        pages = -(-nbytes // _HUGE_PAGE)
        raw = np.empty((pages + 1) * _HUGE_PAGE, np.uint8)
        buffer = raw[-raw.ctypes.data % _HUGE_PAGE :][: pages * _HUGE_PAGE]
        # Touched from all cores, to spread it over the memory nodes.
        self._on_all_cores(lambda part: part.fill(0), buffer[::4096])
        return buffer

    def _rewrite(self, words: np.ndarray) -> None:
        self._on_all_cores(np.invert, words, words)

    @functools.cached_property
    def _threads(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(len(self._cores))

    def _on_all_cores(self, function: Callable[..., Any], *arrays: np.ndarray) -> None:
        parts = [np.array_split(array, len(self._cores)) for array in arrays]
        list(self._threads.map(function, *parts))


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
        for folder in sorted(Path(f"/sys/devices/system/cpu/cpu{core}/cache").glob("index*/size"))[
            -1:
        ]:
            sharers = folder.with_name("shared_cpu_list").read_text()
            caches[sharers] = int(folder.read_text().strip().removesuffix("K")) << 10
    return sum(caches.values()) or _ASSUMED_CACHE_BYTES


def _free_bytes() -> int:
    free = psutil.virtual_memory().available
    limit = _CGROUP / "memory.max"
    if limit.exists() and (text := limit.read_text().strip()) != "max":
        usage = dict(line.split() for line in (_CGROUP / "memory.stat").read_text().splitlines())
        free = min(free, int(text) - int(usage["anon"]))
    return free
