"""Speeds that the hardware cannot reach. They are generous, since no honest case may fail."""

import dataclasses
import math
import os

from .job import Job, WrongResult

# A core moves at most 192 bytes a cycle to and from its first cache; this allows for 7.8 GHz.
_CORE_CACHE_BYTES_PER_SECOND = 1.5e12
# About twice what the best single core gets from memory.
_CORE_MEMORY_BYTES_PER_SECOND = 250e9
# Above a matrix unit's rate for 8-bit integers.
_CORE_FLOPS_PER_SECOND = 20e12
# Handing work to another core and hearing back takes longer than this.
_HANDOVER_SECONDS = 50e-9
# Twice the width of a GPU processor's path to its first cache.
_PROCESSOR_BYTES_PER_CYCLE = 256
# Twice a GPU processor's rate for its narrowest sparse matrices: up to Hopper, and later.
_PROCESSOR_FLOPS_PER_CYCLE, _LATER_FLOPS_PER_CYCLE = 1 << 15, 1 << 18


@dataclasses.dataclass(frozen=True)
class Limits:
    cache_bytes: int
    cache_bytes_per_second: float
    memory_bytes_per_second: float
    flops_per_second: float
    # The rates above are one core's, where the device has cores that a call may leave unused.
    cores: int = 1

    @classmethod
    def of_cpu(cls, cache_bytes: int) -> "Limits":
        # All of the machine's cores, since OpenMP may have pinned this thread to one.
        rates = _CORE_CACHE_BYTES_PER_SECOND, _CORE_MEMORY_BYTES_PER_SECOND, _CORE_FLOPS_PER_SECOND
        return cls(cache_bytes, *rates, cores=os.cpu_count() or 1)

    @classmethod
    def of_gpu(
        cls, cache_bytes: int, stated_peak: float | None, cycles_per_second: float, generation: int
    ) -> "Limits":
        """`cycles_per_second` are those of all of its processors together."""
        cycles = cycles_per_second or math.inf  # some drivers do not tell
        flops = _PROCESSOR_FLOPS_PER_CYCLE if generation <= 9 else _LATER_FLOPS_PER_CYCLE
        cache_rate = cycles * _PROCESSOR_BYTES_PER_CYCLE
        return cls(cache_bytes, cache_rate, stated_peak or cache_rate, cycles * flops)

    def expect_possible(self, job: Job, seconds: float) -> None:
        """Raise WrongResult if no call can do the job's work in this time."""
        # The last writes may still lie in the cache when the call ends.
        from_memory = max(0, job.nbytes - self.cache_bytes) if job.memory else 0
        for amount, rate, counted, what in (
            (from_memory, self.memory_bytes_per_second, job.nbytes, "bytes"),
            (job.nbytes, self.cache_bytes_per_second, job.nbytes, "bytes"),
            (job.flops or 0, self.flops_per_second, job.flops, "operations"),
        ):
            alone = amount / rate
            least = min(alone, _HANDOVER_SECONDS + alone / self.cores)
            if seconds < least:
                raise WrongResult(
                    f"a call took {seconds:.3g} s, but this hardware needs at least {least:.3g} s "
                    f"for {counted:,} {what}, so they are miscounted or work is left out"
                )
