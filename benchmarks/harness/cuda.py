"""The first visible GPU as a Device."""

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from .device import Device
from .job import Call, Skip

GATE = Path(__file__).with_name("gate.cu")
_PATIENCE_NS = 20_000_000
# One miss may be a stall of the host; this many in a row mean that the call synchronises.
_GATE_MISSES = 2
_ARENA_BYTES, _PAGE_BYTES = 256 << 20, 2 << 20
_NO_DRIVER, _NO_DEVICE = 35, 100
# NVML's reasons: power cap, hardware slowdown, software and hardware heat, power brake.
_THROTTLED = 0x4 | 0x8 | 0x20 | 0x40 | 0x80


class Cuda(Device):
    name = "cuda"
    # The driver blocks the host once about a thousand launches wait.
    max_calls_per_sample = 128

    def __init__(self) -> None:
        super().__init__()
        self.xp = cupy = _import_cupy()
        attributes = cupy.cuda.Device().attributes
        self.cache_bytes = attributes["L2CacheSize"]
        transfers_per_second = 2e3 * attributes.get("MemoryClockRate", 0)
        peak = transfers_per_second * attributes.get("GlobalMemoryBusWidth", 0) / 8
        self.peak_bytes_per_second = None if attributes["Integrated"] else peak or None
        self._gate = cupy.RawKernel(GATE.read_text(), "gate")
        self._opened = np.frombuffer(cupy.cuda.alloc_pinned_memory(8), np.int64, 1)
        self._opened[0] = 0
        self._arena: Any = None
        self._launched: list[Any] = []
        if os.environ.get("ACCELKERN_RECORD_KERNELS"):
            self._record_launches()

    def to_host(self, array: Any) -> np.ndarray:
        return self.xp.asnumpy(array)

    def synchronize(self) -> None:
        self.xp.cuda.get_current_stream().synchronize()

    def copy(self, source: Any, out: Any) -> None:
        out.data.copy_from_device_async(source.data, source.nbytes)

    def clock(self, call: Call, flushed: bool) -> Callable[[int], float]:
        misses = 0

        def seconds_for(calls: int) -> float:
            nonlocal misses
            while misses < _GATE_MISSES:
                seconds, held = self._time(call, calls, flushed, gated=True)
                misses = 0 if held else misses + 1
                if held:
                    return seconds
            return self._time(call, calls, flushed, gated=False)[0]

        return seconds_for

    def steady_clock(self, call: Call) -> Callable[[int], float]:
        """Replays the calls as a graph, if they can be captured.

        The device starts a stream's kernels 0.2 µs later in some processes than in others, which
        is 10% of a short kernel. A graph's figure varies by 0.4%.
        """
        graph_of = functools.cache(functools.partial(self._captured, call))
        waits = not any(self._time(call, 1, False, gated=True)[1] for _ in range(_GATE_MISSES))
        if waits or graph_of(1) is None:
            return self.clock(call, flushed=False)
        return lambda calls: self.clock(graph_of(calls).launch, flushed=False)(1)

    def _captured(self, call: Call, calls: int) -> Any:
        with self._capturing_stream as stream:
            call()  # the memory pool and many libraries set up for each stream
            stream.begin_capture()
            try:
                try:
                    for _ in range(calls):
                        call()
                finally:
                    graph = stream.end_capture()
            except Exception:  # each library has an error of its own for this
                return None
            graph.launch(stream)  # the first launch also uploads it
            stream.synchronize()
        return graph

    @functools.cached_property
    def _capturing_stream(self) -> Any:
        # A blocking one, so that a call that uses the default stream fails the capture.
        return self.xp.cuda.Stream()

    def _time(self, call: Call, calls: int, flushed: bool, gated: bool) -> tuple[float, bool]:
        """The device's time for the calls, and whether the gate held until all were queued."""
        cuda = self.xp.cuda
        batches = [1] * calls if flushed else [calls]
        events = [(cuda.Event(), cuda.Event()) for _ in batches]
        ticket = int(self._opened[0]) + 1
        if gated:
            self._gate((1,), (1,), (self._opened.ctypes.data, ticket, _PATIENCE_NS))
        try:
            for batch, (start, stop) in zip(batches, events, strict=True):
                if flushed:
                    self.flush_cache()
                start.record()
                for _ in range(batch):
                    call()
                stop.record()
            held = not events[0][0].done
        finally:
            self._opened[0] = ticket
        events[-1][1].synchronize()
        return sum(cuda.get_elapsed_time(*pair) for pair in events) / 1e3, held

    def is_throttled(self) -> bool:
        return bool(self._throttle_reasons() & _THROTTLED)

    @functools.cached_property
    def _throttle_reasons(self) -> Callable[[], int]:
        import pynvml

        try:
            pynvml.nvmlInit()
            handle = pynvml.nvmlDeviceGetHandleByPciBusId(self.xp.cuda.Device().pci_bus_id)
            pynvml.nvmlDeviceGetCurrentClocksEventReasons(handle)
        except pynvml.NVMLError:  # embedded and virtual GPUs do not tell
            return lambda: 0
        return functools.partial(pynvml.nvmlDeviceGetCurrentClocksEventReasons, handle)

    def kernel_resources(self, call: Call) -> dict[str, dict[str, int]]:
        self._launched.clear()
        call()
        return {
            kernel.name: {
                "registers": kernel.num_regs,
                "spilled bytes": kernel.local_size_bytes,
                "shared bytes": kernel.shared_size_bytes + dynamic_shared,
            }
            for kernel, dynamic_shared in self._launched
        }

    def _record_launches(self) -> None:
        """This slows every launch, so a process that times never does it."""
        launched, base = self._launched, self.xp.RawKernel

        class Launch:
            """Stands for a RawKernel's function, through which all of its launches go."""

            def __init__(self, kernel: Any) -> None:
                self._kernel, self._function = kernel, base.kernel.__get__(kernel)
                self.ptr = self._function.ptr

            def __call__(self, *arguments: Any, **options: Any) -> None:
                launched.append((self._kernel, options.get("shared_mem", 0)))
                self._function(*arguments, **options)

        self.xp.RawKernel = type("RawKernel", (base,), {"kernel": property(Launch)})

    def _allocate(self, nbytes: int) -> Any:
        self.xp.get_default_memory_pool().free_all_blocks()
        if nbytes > _ARENA_BYTES // 8:
            return self.xp.zeros(nbytes, np.uint8)
        # Where the driver puts separate small buffers decides which of their lines collide in the
        # cache, and differs by process: 1.6% on a 12 MB case, against 0.2% in one arena.
        nbytes = -(-nbytes // _PAGE_BYTES) * _PAGE_BYTES
        if self._arena is None or self._arena.size < nbytes:
            self._arena = self.xp.zeros(_ARENA_BYTES, np.uint8)
        buffer, self._arena = self._arena[:nbytes], self._arena[nbytes:]
        return buffer

    def _rewrite(self, words: Any) -> None:
        words.data.memset_async(1, words.nbytes)


def _import_cupy() -> Any:
    try:
        import cupy
    except ModuleNotFoundError as error:
        if error.name != "cupy":
            raise
        raise Skip("CuPy is not installed") from None
    try:
        cupy.cuda.runtime.getDeviceCount()
    except cupy.cuda.runtime.CUDARuntimeError as error:
        if error.status not in (_NO_DRIVER, _NO_DEVICE):
            raise
        raise Skip(f"no GPU: {error}") from None
    return cupy
