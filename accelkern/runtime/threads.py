"""Runs compiled tasks on all usable cores, from any Python thread and after a fork."""

import atexit
import functools
import os
import threading
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba import types

from . import cpython, host, jit, pool
from .intrinsics import STACK_WORDS, address_of, atomic_exchange, pointer, stack_words

_POOL_WORDS = pool.SEATS + (numba.config.NUMBA_NUM_THREADS + 1) * pool.LINE
_storage = np.zeros(_POOL_WORDS, np.int64)
_state = _storage[-_storage.ctypes.data // 8 % pool.LINE :]
_state[pool.NDARRAY], _state[pool.INT] = id(np.ndarray), id(int)
# For entries that call pool.share_out themselves.
POOL_ADDRESS = _state.ctypes.data

_workers: list[threading.Thread] = []
_starting = threading.Lock()


@functools.cache
def thread_count() -> int:
    return min(host.usable_cores(), numba.config.NUMBA_NUM_THREADS)


def run(task: int, count: int, grain: int, *arguments: object) -> None:
    """Call task(words, start, stop, chunk) for each chunk of `grain` items in range(count).

    `words` holds one int64 for each argument: an int's low 64 bits, the address of an array's
    first element, or the address of a float's or a NumPy scalar's value. Chunks depend on `count`
    and `grain` alone, and run in any order, on any thread. A task must not raise.
    """
    if len(arguments) > STACK_WORDS:
        raise ValueError(f"a task takes at most {STACK_WORDS} arguments")
    if count > grain and not _state[pool.THREADS]:
        start()
    _run_entry()(POOL_ADDRESS, task, count, grain, arguments)


@jit.entry
def _run_entry() -> tuple[Callable, Any]:
    def body(pool_address: int, task: int, count: int, grain: int, arguments: Any) -> None:
        state, items = pointer(pool_address, np.int64), address_of(arguments)
        words = stack_words()
        for position in range(cpython.tuple_size(items)):
            item = cpython.tuple_item(items, position)
            if cpython.is_subtype(cpython.type_of(item), state[pool.INT]):
                words[position] = cpython.low_64_bits(item)
            elif cpython.is_subtype(cpython.type_of(item), state[pool.NDARRAY]):
                words[position] = cpython.array_fields(item)[0]
            else:
                words[position] = item + cpython.HEADER
        pool.share_out(state, task, words, count, grain)

    return body, types.void(types.int64, types.int64, types.int64, types.int64, cpython.OBJECT)


_PREPARE, _SERVE, _STOP = range(3)


@jit.task
def _lifecycle_task() -> Callable:
    def body(words: Any, _start: int, _stop: int, _chunk: int) -> None:
        state, action, thread = pointer(words[0], np.int64), words[1], words[2]
        if action == _PREPARE:
            state[pool.NAP_LOCK] = pool.held_lock()
            for worker in range(1, thread):
                state[pool.SEATS + worker * pool.LINE + pool.ALARM] = pool.held_lock()
        elif action == _SERVE:
            pool.serve(state, thread)
        else:
            atomic_exchange(state, pool.STOPPING, 1)
            for worker in range(1, state[pool.THREADS]):
                pool.wake(state, worker)

    return body


def _lifecycle(action: int, thread: int = 0) -> None:
    run(_lifecycle_task(), 1, 1, POOL_ADDRESS, action, thread)


def start() -> None:
    """Start the workers, which entries that call pool.share_out themselves cannot do."""
    with _starting:
        if _state[pool.THREADS]:
            return
        _lifecycle(_PREPARE, thread_count())
        for thread in range(1, thread_count()):
            worker = threading.Thread(
                target=_lifecycle, args=(_SERVE, thread), name=f"accelkern-{thread}", daemon=True
            )
            try:
                worker.start()
            except RuntimeError:  # at the system's limit, or at exit: work with those we have
                break
            _workers.append(worker)
        _state[pool.THREADS] = len(_workers) + 1


@atexit.register
def _stop() -> None:
    """Workers must leave the compiled code before the interpreter frees it."""
    if _workers:
        _lifecycle(_STOP)
        for worker in _workers:
            worker.join()


def _forget_workers() -> None:
    """A forked child has none of its parent's threads; it starts its own when it needs them."""
    global _starting
    _starting = threading.Lock()
    _workers.clear()
    thread_count.cache_clear()
    _state[pool.THREADS] = _state[pool.STOPPING] = 0
    _state[pool.TAKEN :] = 0


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_workers)
