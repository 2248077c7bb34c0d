"""Keeps two runs on the same cores or GPU from timing each other."""

import contextlib
import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import filelock

from ...runtime import host
from . import gpu


@contextlib.contextmanager
def exclusive_use(say: Callable[[str], None]) -> Iterator[None]:
    """Wait for this process's cores and GPU. The system frees them if the process dies."""
    # Not TMPDIR, which differs between users and between jobs.
    shared = "/tmp" if os.name == "posix" else tempfile.gettempdir()
    folder = Path(os.environ.get("ACCELKERN_LOCK_DIR", shared))
    card = gpu.in_use()
    # Everybody takes them in this order, so no two runs wait for each other.
    resources = [f"core-{core}" for core in host.allowed_cores()]
    resources += [f"gpu-{card.uuid}"] if card else []
    with contextlib.ExitStack() as held:
        for resource in resources:
            lock = filelock.FileLock(folder / f"accelkern-{resource}.lock", mode=0o666)
            try:
                held.enter_context(lock.acquire(blocking=False))
            except filelock.Timeout:
                say(f"Waiting for another benchmark run, which is using {resource}.")
                held.enter_context(lock.acquire(poll_interval=0.5))
        yield


def foreign_use() -> list[str]:
    """A warning, if some other program is on the GPU."""
    card = gpu.in_use()
    others = ", ".join(map(str, gpu.foreign_processes(card))) if card else ""
    if not others:
        return []
    return [f"Another process (id {others}) is using the GPU and may skew its figures."]
