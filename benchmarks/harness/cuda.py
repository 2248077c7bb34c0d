"""The first visible GPU as a Device."""

import time
from collections.abc import Callable, Hashable
from typing import Any

from . import arrays, driver, trace
from .device import SMALL_BYTES, Device
from .driver import Attribute, RawArray
from .idle import wait_for_gpu
from .job import Call
from .limits import Limits

# Where an array lies decides which parts of the cache serve it: up to 6% on an H100. So each slot's
# small arrays have a fixed place in the process's first allocation, whichever case comes first.
_PLACES = [("output", slot) for slot in range(4)] + [("input", slot) for slot in range(8)]
_PLACE_BYTES = SMALL_BYTES + (2 << 20)
# NVML's reasons: power cap, hardware slowdown, software and hardware heat, power brake.
_THROTTLED = 0x4 | 0x8 | 0x20 | 0x40 | 0x80
# A card that has idled down to less than this share of its speed needs this much work to get back.
_AWAKE_SHARE, _WAKING_SECONDS = 0.9, 0.15


class Cuda(Device):
    name = "cuda"

    def __init__(self) -> None:
        super().__init__()
        driver.start()
        self.cache_bytes = driver.attribute(Attribute.L2_BYTES)
        self.limits = _limits(self.cache_bytes)
        self._arena = RawArray.zeros(len(_PLACES) * _PLACE_BYTES)
        self._sensors = _Sensors()

    def synchronize(self) -> None:
        wait_for_gpu()

    def copy(self, source: Any, out: Any) -> None:
        driver.copy(arrays.address(source) or 0, arrays.address(out) or 0, source.nbytes)

    def flush_cache(self) -> None:
        driver.release_persisting_lines()
        self._flush_buffer().set_bytes(1)

    def can_trace(self) -> bool:
        return trace.is_available()

    def is_throttled(self) -> bool:
        return bool(self._sensors.throttle_reasons() & _THROTTLED)

    def wake(self, call: Call) -> None:
        sensors = self._sensors
        if sensors.speed() < _AWAKE_SHARE * sensors.full_speed:
            deadline = time.perf_counter() + _WAKING_SECONDS
            while time.perf_counter() < deadline:
                wait_for_gpu(call())
            sensors.full_speed = sensors.speed()  # many cards never reach their stated maximum

    def _allocate(self, nbytes: int, place: Hashable = None) -> RawArray:
        if place in _PLACES and nbytes <= _PLACE_BYTES:
            return self._arena[_PLACES.index(place) * _PLACE_BYTES :][:_PLACE_BYTES]
        return RawArray.zeros(nbytes)


class _Sensors:
    """What NVML tells of the card. Embedded and virtual GPUs tell nothing, and read as zeros."""

    def __init__(self) -> None:
        import pynvml

        self.speed: Callable[[], int] = int
        self.throttle_reasons: Callable[[], int] = int
        self.full_speed = 0
        try:
            pynvml.nvmlInit()
            card = pynvml.nvmlDeviceGetHandleByPciBusId(driver.bus_id())
            pynvml.nvmlDeviceGetCurrentClocksEventReasons(card)
            self.full_speed = pynvml.nvmlDeviceGetMaxClockInfo(card, pynvml.NVML_CLOCK_SM)
        except pynvml.NVMLError:
            return
        self.speed = lambda: pynvml.nvmlDeviceGetClockInfo(card, pynvml.NVML_CLOCK_SM)
        self.throttle_reasons = lambda: pynvml.nvmlDeviceGetCurrentClocksEventReasons(card)


def _limits(cache_bytes: int) -> Limits:
    value = driver.attribute
    # Memory makes two transfers a cycle. An integrated GPU's stated figures are not its memory's.
    peak = 2e3 * value(Attribute.MEMORY_CLOCK_KHZ) * value(Attribute.MEMORY_BUS_BITS) / 8
    cycles = 1e3 * value(Attribute.CLOCK_KHZ) * value(Attribute.PROCESSORS)
    stated_peak = None if value(Attribute.IS_INTEGRATED) else peak
    return Limits.of_gpu(cache_bytes, stated_peak, cycles, value(Attribute.GENERATION))
