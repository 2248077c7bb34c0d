"""The price of an atomic update as contention grows, after VTK-m's atomic array benchmark."""

import itertools
from typing import Any

import numpy as np

from .harness import Bandwidth, Count, Device, Job, Study, WrongResult, expect_equal, kernel
from .harness.job import Call

UPDATES = 1 << 25
# A call of some milliseconds on a CPU, however its cores contend.
SHORT_UPDATES = 1 << 19
# On a GPU all of a slot's updates contend at once, and retries grow with their square.
SWAPS_PER_SLOT = 1 << 10
# Enough for several threads and blocks, and no multiple of their sizes.
CHECKED_UPDATES = 70_001

SLOTS = [Count(1 << power) for power in (0, 3, 6, 9, 12, 15, 18, 20)]


def exact_totals(operation: str, pattern: str, slots: int, limit: int) -> tuple[int, np.ndarray]:
    """A number of updates up to `limit` whose totals even float32 holds exactly, and the totals."""
    i = np.arange(limit)
    slot = (i if pattern == "seq" else i // 32 + 32 * (i % 32)) % slots
    totals = np.bincount(slot, i + 1 if operation == "cas" else None, slots)
    if totals.max() >= 1 << 24:
        return exact_totals(operation, pattern, slots, limit // 2)
    return limit, totals.astype(np.float32)


class _Atomics(Bandwidth):
    version = 1
    axes = {
        "dtype": ["int32", "uint32", "int64", "uint64", "float32", "float64"],
        "pattern": ["seq", "stride"],
        "slots": SLOTS,
        "access": ["plain", "atomic"],
    }
    study = Study("access", baseline="plain")
    operation = "add"

    @staticmethod
    def updates(backend: str, slots: int) -> int:
        return UPDATES

    def prepare(self, device: Device, dtype: str, pattern: str, slots: int, access: str) -> Job:
        array = device.output(slots, dtype)
        array.fill(0)  # leftovers could be subnormal, and slow
        updates, checks = self.updates(device.name, slots), itertools.count()

        def probe(count: int) -> Any:
            return kernel("atomics.probe")(array, count, self.operation, pattern, access)

        def check(call: Call) -> None:
            if next(checks):  # after the timed calls, whose own totals are not exact
                array.fill(0)
                call()
                if not device.read(array).any():
                    raise WrongResult("the timed call updates no slot")
            case = self.operation, pattern, slots, min(updates, CHECKED_UPDATES)
            count, expected = device.once(("atomics", case), lambda: exact_totals(*case))
            array.fill(0)
            probe(count)()
            got = device.read(array)
            if access == "plain":  # it loses updates, but never a slot's last one
                got, expected = got != 0, expected != 0
            expect_equal(got, expected)

        return Job(probe(updates), (), updates * array.itemsize, check, updates=updates)


class Add(_Atomics):
    default = [
        {"backend": "cuda", "dtype": "int32", "pattern": "seq", "slots": [64, 4096, 1 << 20]}
    ]


class ShortAdd(_Atomics):
    """Stands in for Add in the CPU's default grid, where one of its calls would take too long."""

    backends = ("cpu",)
    axes = {
        **_Atomics.axes,
        "dtype": ["int32"],
        "pattern": ["seq"],
        "slots": [SLOTS[0], SLOTS[3], SLOTS[-1]],
    }

    @staticmethod
    def updates(backend: str, slots: int) -> int:
        return SHORT_UPDATES


class CompareAndSwap(_Atomics):
    default = [{"dtype": "float64", "pattern": "stride", "slots": 1 << 20}]
    operation = "cas"

    @staticmethod
    def updates(backend: str, slots: int) -> int:
        return 2 * SHORT_UPDATES if backend == "cpu" else min(UPDATES, SWAPS_PER_SLOT * slots)
