"""How many calls make a sample, and how many samples make a figure."""

import gc
import itertools
import math
import statistics
import time
from collections.abc import Callable, Sequence

from .job import Call

SAMPLE_SECONDS = 0.001
_MAX_GROWTH = 16
# A host's figures differ by several percent between processes, so more in one buys nothing.
PRECISION = 0.01
# Fewer give asv no confidence interval to compare with.
MIN_SAMPLES = 8
# Longer calls are steady enough for fewer.
LONG_SECONDS = 0.004
_LEAST_SAMPLES = (LONG_SECONDS, MIN_SAMPLES), (0.1, MIN_SAMPLES // 2), (math.inf, 2)
MAX_SECONDS = 0.05
# How long to wait for samples that the GPU did not throttle.
THROTTLED_SECONDS = 2.0


def seconds_for_calls(call: Call, calls: int) -> float:
    collects = gc.isenabled()
    gc.disable()
    try:
        start = time.perf_counter()
        for _ in itertools.repeat(None, calls):
            call()
        return time.perf_counter() - start
    finally:
        if collects:
            gc.enable()


def wait_for_spinning_threads() -> None:
    """OpenMP and BLAS threads spin after a call, on the cores that the next library needs."""
    for _ in range(100):
        used = time.process_time()
        time.sleep(0.005)
        if time.process_time() - used < 0.001:
            return


def relative_error(samples: Sequence[float]) -> float:
    """The median's standard error as a share of it, from a spread that outliers do not move."""
    median = statistics.median(samples)
    deviation = 1.4826 * statistics.median(abs(sample - median) for sample in samples)
    return 1.2533 * deviation / math.sqrt(len(samples)) / median if median else 0.0


class Sampler:
    """Takes samples of one call's seconds. The call must have run once already.

    Parameters
    ----------
    clock : callable
        ``clock(calls)`` makes that many calls, and returns their seconds.
    max_calls : int
        The most calls in one sample.
    is_throttled : callable
        Whether the device is held below its speed just now.
    precision : float, default 0.01
        `samples` stops when the median is known to this share of itself.
    sample_seconds : float, default 0.001
        How long a sample should be.
    """

    def __init__(
        self,
        clock: Callable[[int], float],
        max_calls: int,
        is_throttled: Callable[[], bool],
        precision: float = PRECISION,
        sample_seconds: float = SAMPLE_SECONDS,
    ) -> None:
        self._clock, self._max_calls, self._is_throttled = clock, max_calls, is_throttled
        self._precision, self._sample_seconds = precision, sample_seconds
        self.dropped = 0
        self.calls = 1
        self._last = 0.0
        self.always_throttled = False

    def sample(self) -> float:
        """One sample. It drops those that the device throttles, unless it never stops."""
        deadline = time.perf_counter() + THROTTLED_SECONDS
        while True:
            seconds = self.batch()
            if self.always_throttled or not self._is_throttled():
                return seconds
            self.dropped += 1
            # A card that never leaves its power limit has no other speed to report.
            self.always_throttled = time.perf_counter() > deadline

    def turn(self) -> float:
        """One sample after other code has had the machine, throttled or not.

        Sides that take turns share the card's heat and power. One that waited for an unthrottled
        sample would be timed in another state than its rival.
        """
        if 0 < self._last < LONG_SECONDS:
            self._clock(max(1, self.calls // 2))
        return self.batch()

    def batch(self) -> float:
        """One call's share of a batch. A batch that proves too short is run again, longer."""
        while True:
            seconds = self._clock(self.calls)
            if seconds >= self._sample_seconds / 2 or self.calls >= self._max_calls:
                self._last = seconds / self.calls
                return self._last
            growth = min(_MAX_GROWTH, self._sample_seconds / max(seconds, 1e-9))
            self.calls = min(self._max_calls, math.ceil(self.calls * growth))

    def samples(self) -> list[float]:
        """Enough samples for a figure."""
        deadline = time.perf_counter() + MAX_SECONDS
        first = self.sample()
        # A short call needs a while to bring its data and threads up to speed.
        samples = [] if first < LONG_SECONDS else [first]
        least = next(count for seconds, count in _LEAST_SAMPLES if first < seconds)
        while len(samples) < least or (
            relative_error(samples) > self._precision and time.perf_counter() < deadline
        ):
            samples.append(self.sample())
        return samples
