"""The compiled half of the thread pool: how a job is posted, shared out and waited for.

Numba's threading layers either die after a fork or under two callers, and an executor costs 45 µs a
job. Here a job costs under 1 µs while the workers spin, and they sleep soon after the last one.
All state is one block of int64 words, laid out below so that threads rarely share a cache line.
"""

from typing import Any

import numpy as np

from . import cpython, jit
from .intrinsics import (
    address_of,
    atomic_add,
    atomic_exchange,
    atomic_load,
    call_task,
    pause,
    pointer,
)

LINE = 16  # words in the largest cache line, 128 bytes

# Set when the pool starts. THREADS counts the caller, and is 0 before that. SLEEP_LOCK is held for
# ever, so that waiting for it with a timeout is a portable sleep.
THREADS, STOPPING, SLEEP_LOCK = range(3)
# 1 while some caller has the workers.
BUSY = LINE
# The current job. EPOCH counts each opening and closing, so it is odd while a job is open.
# The job's chunks are dealt into SHARES ranges, one for each thread that takes part.
EPOCH, TASK, ARGUMENTS, COUNT, GRAIN, SHARES = range(2 * LINE, 2 * LINE + 6)
# Each thread has a slot of one line: the next chunk of its share, the last epoch in which it began
# that share, two flags, and the lock that it sleeps on.
WORKER_SLOTS = 3 * LINE
NEXT_CHUNK, BEGUN, WORKING, ASLEEP, WAKE_UP_LOCK = range(5)

# About 0.1 ms: bridges the gap between two calls, yet frees the core for other libraries' threads.
_SPINS = 4096
_SPINS_BETWEEN_YIELDS = 256
_SLEEP_MICROSECONDS = 20
_NO_TIMEOUT = -1


@jit.helper
def run_in_parallel(pool: Any, task: int, arguments: Any, count: int, grain: int) -> None:
    """Run `task` over each chunk of range(count). Call it with the GIL, which it releases."""
    interpreter = cpython.release_gil()
    chunks = (count + grain - 1) // grain
    shares = min(pool[THREADS], chunks)
    if shares > 1 and atomic_exchange(pool, BUSY, 1) == 0:
        pool[TASK], pool[ARGUMENTS] = task, address_of(arguments)
        pool[COUNT], pool[GRAIN], pool[SHARES] = count, grain, shares
        for thread in range(shares):
            pool[WORKER_SLOTS + thread * LINE + NEXT_CHUNK] = chunks * thread // shares
        _work(pool, 0, atomic_add(pool, EPOCH, 1) + 1)
        atomic_add(pool, EPOCH, 1)
        for thread in range(1, pool[THREADS]):
            _wait_for(pool, WORKER_SLOTS + thread * LINE)
        atomic_exchange(pool, BUSY, 0)
    else:  # a small job, or the cores are busy with another caller's
        for chunk in range(chunks):
            call_task(task, arguments, chunk * grain, min(count, (chunk + 1) * grain), chunk)
    cpython.acquire_gil(interpreter)


@jit.helper
def serve(pool: Any, thread: int) -> None:
    """A worker's main loop: work on each new job, spin for a while, then sleep until woken."""
    slot = WORKER_SLOTS + thread * LINE
    served = idle = 0
    while atomic_load(pool, STOPPING) == 0:
        epoch = atomic_load(pool, EPOCH)
        if epoch % 2 == 1 and epoch != served:
            served = epoch
            # Announce first and look again, so that a caller who has closed the job either
            # waits for this thread or is seen to have closed it.
            atomic_exchange(pool, slot + WORKING, 1)
            if atomic_load(pool, EPOCH) == epoch and thread < pool[SHARES]:
                _work(pool, thread, epoch)
                idle = 0
            atomic_exchange(pool, slot + WORKING, 0)
        elif idle < _SPINS:
            idle += 1
            _spin(idle)
        else:
            atomic_exchange(pool, slot + ASLEEP, 1)
            has_changed = atomic_load(pool, EPOCH) != epoch or atomic_load(pool, STOPPING) != 0
            # Whoever clears the flag owes the wake-up.
            if not has_changed or atomic_exchange(pool, slot + ASLEEP, 0) == 0:
                cpython.acquire_lock(pool[slot + WAKE_UP_LOCK], _NO_TIMEOUT, 0)
            idle = 0


@jit.helper
def _spin(turn: int) -> None:
    # Beside a busy thread, a worker is often woken on its caller's core, and must not hold that.
    if turn % _SPINS_BETWEEN_YIELDS == 0:
        cpython.yield_core()
    pause()


@jit.helper
def wake(pool: Any, thread: int) -> None:
    slot = WORKER_SLOTS + thread * LINE
    if atomic_load(pool, slot + ASLEEP) != 0 and atomic_exchange(pool, slot + ASLEEP, 0) != 0:
        cpython.release_lock(pool[slot + WAKE_UP_LOCK])


@jit.helper
def held_lock() -> int:
    lock = cpython.new_lock()
    cpython.acquire_lock(lock, _NO_TIMEOUT, 0)
    return lock


@jit.helper
def _work(pool: Any, thread: int, epoch: int) -> None:
    task, arguments = pool[TASK], pointer(pool[ARGUMENTS], np.int64)
    count, grain, shares = pool[COUNT], pool[GRAIN], pool[SHARES]
    chunks = (count + grain - 1) // grain
    # Each thread wakes two more, so that the caller does not pay for all of them.
    for other in range(2 * thread + 1, min(2 * thread + 3, shares)):
        wake(pool, other)
    # Its own share first, which is in its cache from the last call; then what others have left.
    atomic_exchange(pool, WORKER_SLOTS + thread * LINE + BEGUN, epoch)
    for turn in range(shares):
        share = (thread + turn) % shares
        slot, end = WORKER_SLOTS + share * LINE, chunks * (share + 1) // shares
        # An owner who has begun does the last chunk sooner than another core could fetch it.
        spared = 1 if turn and atomic_load(pool, slot + BEGUN) == epoch else 0
        while atomic_load(pool, slot + NEXT_CHUNK) < end - spared:
            chunk = atomic_add(pool, slot + NEXT_CHUNK, 1)
            if chunk < end:
                call_task(task, arguments, chunk * grain, min(count, (chunk + 1) * grain), chunk)


@jit.helper
def _wait_for(pool: Any, slot: int) -> None:
    spins = 0
    while atomic_load(pool, slot + WORKING) != 0:
        spins += 1
        if spins < _SPINS:
            _spin(spins)
        else:  # it may be waiting for this very core
            cpython.acquire_lock(pool[SLEEP_LOCK], _SLEEP_MICROSECONDS, 0)
