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

# Set when the pool starts. THREADS counts the caller, and is 0 before that.
THREADS, STOPPING, NAP_LOCK = range(3)
TAKEN = LINE
# The job. EPOCH is odd while one is open.
EPOCH, TASK, ARGUMENTS, COUNT, GRAIN, SHARES = range(2 * LINE, 2 * LINE + 6)
# One line for each thread follows.
SEATS = 3 * LINE
NEXT_CHUNK, WORKING, ASLEEP, ALARM = range(4)

# About 0.1 ms: bridges the gap between two calls, yet frees the core for other libraries' threads.
_SPINS = 4096
_SPINS_BETWEEN_YIELDS = 256
_NAP_MICROSECONDS = 20
_FOR_EVER = -1


@jit.helper
def share_out(pool: Any, task: int, arguments: Any, count: int, grain: int) -> None:
    """Run `task` over each chunk of range(count). Call it with the GIL, which it releases."""
    interpreter = cpython.release_gil()
    chunks = (count + grain - 1) // grain
    shares = min(pool[THREADS], chunks)
    if shares > 1 and atomic_exchange(pool, TAKEN, 1) == 0:
        pool[TASK], pool[ARGUMENTS] = task, address_of(arguments)
        pool[COUNT], pool[GRAIN], pool[SHARES] = count, grain, shares
        for thread in range(shares):
            pool[SEATS + thread * LINE + NEXT_CHUNK] = chunks * thread // shares
        atomic_add(pool, EPOCH, 1)
        _work(pool, 0)
        atomic_add(pool, EPOCH, 1)
        for thread in range(1, pool[THREADS]):
            _wait_for(pool, SEATS + thread * LINE)
        atomic_exchange(pool, TAKEN, 0)
    else:  # a small job, or the cores are busy with another caller's
        for chunk in range(chunks):
            call_task(task, arguments, chunk * grain, min(count, (chunk + 1) * grain), chunk)
    cpython.acquire_gil(interpreter)


@jit.helper
def serve(pool: Any, thread: int) -> None:
    """A worker's life."""
    seat = SEATS + thread * LINE
    served = idle = 0
    while atomic_load(pool, STOPPING) == 0:
        epoch = atomic_load(pool, EPOCH)
        if epoch % 2 == 1 and epoch != served:
            served = epoch
            # Announce first and look again, so that a caller who has closed the job either
            # waits for this thread or is seen to have closed it.
            atomic_exchange(pool, seat + WORKING, 1)
            if atomic_load(pool, EPOCH) == epoch and thread < pool[SHARES]:
                _work(pool, thread)
                idle = 0
            atomic_exchange(pool, seat + WORKING, 0)
        elif idle < _SPINS:
            idle += 1
            _spin(idle)
        else:
            atomic_exchange(pool, seat + ASLEEP, 1)
            news = atomic_load(pool, EPOCH) != epoch or atomic_load(pool, STOPPING) != 0
            # Whoever clears the flag owes the wake-up.
            if not news or atomic_exchange(pool, seat + ASLEEP, 0) == 0:
                cpython.acquire_lock(pool[seat + ALARM], _FOR_EVER, 0)
            idle = 0


@jit.helper
def _spin(turn: int) -> None:
    # Beside a busy thread, a worker is often woken on its caller's core, and must not hold that.
    if turn % _SPINS_BETWEEN_YIELDS == 0:
        cpython.yield_core()
    pause()


@jit.helper
def wake(pool: Any, thread: int) -> None:
    seat = SEATS + thread * LINE
    if atomic_load(pool, seat + ASLEEP) != 0 and atomic_exchange(pool, seat + ASLEEP, 0) != 0:
        cpython.release_lock(pool[seat + ALARM])


@jit.helper
def held_lock() -> int:
    lock = cpython.new_lock()
    cpython.acquire_lock(lock, _FOR_EVER, 0)
    return lock


@jit.helper
def _work(pool: Any, thread: int) -> None:
    task, arguments = pool[TASK], pointer(pool[ARGUMENTS], np.int64)
    count, grain, shares = pool[COUNT], pool[GRAIN], pool[SHARES]
    chunks = (count + grain - 1) // grain
    # Each thread wakes two more, so that the caller does not pay for all of them.
    for other in range(2 * thread + 1, min(2 * thread + 3, shares)):
        wake(pool, other)
    # Its own share first, which is in its cache from the last call; then what others have left.
    for turn in range(shares):
        share = (thread + turn) % shares
        cursor, end = SEATS + share * LINE + NEXT_CHUNK, chunks * (share + 1) // shares
        while atomic_load(pool, cursor) < end:
            chunk = atomic_add(pool, cursor, 1)
            if chunk < end:
                call_task(task, arguments, chunk * grain, min(count, (chunk + 1) * grain), chunk)


@jit.helper
def _wait_for(pool: Any, seat: int) -> None:
    spins = 0
    while atomic_load(pool, seat + WORKING) != 0:
        spins += 1
        if spins < _SPINS:
            _spin(spins)
        else:  # it may be waiting for this very core
            cpython.acquire_lock(pool[NAP_LOCK], _NAP_MICROSECONDS, 0)
