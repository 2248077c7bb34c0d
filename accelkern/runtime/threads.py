"""Runs compiled tasks on all usable cores, from any Python thread and after a fork."""

import atexit
import functools
import os
import threading
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from . import cpython, entries, host, jit, pool, structs
from .intrinsics import (
    STACK_WORDS,
    address_of,
    atomic_exchange,
    call_task,
    linked_address,
    pointer,
    stack_words,
)

# Numba reads the variable again whenever it compiles, but the pool cannot grow.
_MOST_THREADS = numba.config.NUMBA_NUM_THREADS
_POOL_WORDS = pool.WORKER_SLOTS + (_MOST_THREADS + 1) * pool.LINE
_storage = np.zeros(_POOL_WORDS, np.int64)
_state = _storage[-_storage.ctypes.data // 8 % pool.LINE :]
_state_address = linked_address("pool", _state.ctypes.data)

_workers: dict[int, threading.Thread] = {}  # by their slots
_starting = threading.Lock()


@functools.cache
def thread_count() -> int:
    return min(host.usable_cores(), numba.config.NUMBA_NUM_THREADS, _MOST_THREADS)


def run(task: int, count: int, grain: int, *arguments: object) -> None:
    """Call task(words, start, stop, chunk) for each chunk of `grain` items in range(count).

    `words` holds one int64 for each argument: an int's low 64 bits, the address of an array's
    first element, or the address of a float's or a NumPy scalar's value. Chunks depend on `count`
    and `grain` alone, and run in any order, on any thread. A task must not raise.
    """
    if len(arguments) > STACK_WORDS:
        raise ValueError(f"a task takes at most {STACK_WORDS} arguments")
    _run_builtin()(task, count, grain, *arguments)


@functools.cache
def _run_builtin() -> Callable:
    return entries.compiled(_run_entry(), None).run if structs.are_as_declared() else _run_alone


def _run_alone(task: int, count: int, grain: int, *arguments: Any) -> None:
    kept = [each if isinstance(each, int) else np.asarray(each) for each in arguments]
    words = [each if isinstance(each, int) else each.ctypes.data for each in kept]
    for chunk, start in enumerate(range(0, count, grain)):
        jit.call(task, words, start, min(start + grain, count), chunk)


@jit.entry
def _run_entry() -> Callable:
    def body(_: int, arguments: Any, count: int) -> int:
        words = stack_words()
        for position in range(count - 3):
            item = arguments[3 + position]
            if cpython.is_subtype(cpython.as_object(item).type, cpython.int_type()):
                words[position] = cpython.low_64_bits(item)
            elif cpython.is_subtype(cpython.as_object(item).type, cpython.ndarray_type()):
                words[position] = cpython.as_array(item).data
            else:
                words[position] = address_of(cpython.as_scalar(item).value)
        task, items = cpython.low_64_bits(arguments[0]), cpython.low_64_bits(arguments[1])
        run_in_parallel(task, words, items, cpython.low_64_bits(arguments[2]))
        cpython.retain(cpython.none())
        return cpython.none()

    return body


@jit.helper
def run_in_parallel(task: int, words: Any, count: int, grain: int) -> None:
    """`run`, for entries."""
    if count > grain:
        started_threads()
    pool.run_in_parallel(pointer(_state_address(), np.int64), task, words, count, grain)


@jit.helper
def run_chunks(task: int, words: Any, count: int, grain: int) -> None:
    """Like `run_in_parallel`, but a single chunk keeps the GIL, which is slow to get back."""
    if count <= grain:
        call_task(task, words, 0, count, 0)
    else:
        run_in_parallel(task, words, count, grain)


@jit.helper
def started_threads() -> int:
    """How many threads share a job. Where starting them raises, the caller works alone."""
    state = pointer(_state_address(), np.int64)
    if state[pool.THREADS] == 0 and not cpython.error_is_set():
        cpython.release(cpython.vectorcall(_start_address(), 0, 0, 0))
    return max(state[pool.THREADS], 1)


_PREPARE, _SERVE, _STOP = range(3)


@jit.task
def _lifecycle_task() -> Callable:
    def body(words: Any, _start: int, _stop: int, _chunk: int) -> None:
        state, action, thread = pointer(_state_address(), np.int64), words[0], words[1]
        if action == _PREPARE:
            state[pool.SLEEP_LOCK] = pool.held_lock()
            for worker in range(1, thread):
                state[pool.WORKER_SLOTS + worker * pool.LINE + pool.WAKE_UP_LOCK] = pool.held_lock()
        elif action == _SERVE:
            pool.serve(state, thread)
        else:
            atomic_exchange(state, pool.STOPPING, 1)
            for worker in range(1, thread):
                pool.wake(state, worker)

    return body


def _lifecycle(action: int, thread: int = 0) -> None:
    run(_lifecycle_task(), 1, 1, action, thread)


def _start() -> None:
    """An interrupt can end this anywhere, so it may find locks and workers from an earlier try."""
    with _starting:
        if _state[pool.THREADS]:
            return
        if not _state[pool.SLEEP_LOCK]:
            _lifecycle(_PREPARE, thread_count())
        count = 1
        while count < thread_count():
            worker = threading.Thread(
                target=_serve, args=(count,), name=f"accelkern-{count}", daemon=True
            )
            try:
                worker.start()
            except RuntimeError:  # at the system's limit, or at exit: work with those we have
                break
            count += 1
        _state[pool.THREADS] = count


def _serve(thread: int) -> None:
    worker = threading.current_thread()
    if _workers.setdefault(thread, worker) is worker:
        _lifecycle(_SERVE, thread)


_start_address = linked_address("start", id(_start))


@atexit.register
def _stop() -> None:
    """Workers must leave the compiled code before the interpreter frees it."""
    if _state[pool.SLEEP_LOCK]:
        _lifecycle(_STOP, thread_count())
        for worker in list(_workers.values()):
            worker.join()


def _forget_workers() -> None:
    """A forked child has none of its parent's threads; it starts its own when it needs them."""
    global _starting
    _starting = threading.Lock()
    _workers.clear()
    thread_count.cache_clear()
    _state[:] = 0


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_workers)
