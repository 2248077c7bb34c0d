"""Starts worker processes and talks to them."""

import contextlib
import dataclasses
import json
import os
import queue
import signal
import subprocess
import tempfile
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any, Self

from .cases import DEFAULT_TIMEOUT, Case

_SCRIPT = Path(__file__).with_name("worker_script.py")
_POSIX = os.name == "posix"


class Skipped(Exception):
    """The case cannot run here."""


class Failed(Exception):
    """The case raised, crashed, hung or gave a wrong result."""


@dataclasses.dataclass(frozen=True)
class Target:
    """A build, and the suite to run on it."""

    python: str
    suite: Path
    environment: Mapping[str, str]
    # What `asv --attribute` overrides.
    attributes: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    default_timeout: float = DEFAULT_TIMEOUT

    def with_variables(self, **variables: str) -> Self:
        return dataclasses.replace(self, environment={**self.environment, **variables})

    def timeout_of(self, case: Case) -> float:
        return (
            self.attributes.get("timeout") or case.benchmark.get("timeout") or self.default_timeout
        )


class Worker:
    """Starts its process when first asked something, and a new one after any failure.

    Use it from the main thread: Linux ends the process with the thread that started it.
    """

    def __init__(self, target: Target, folder: Path | None = None, alone: bool = False) -> None:
        """`alone` is for a benchmark that has the process to itself."""
        self.target, self._kind = target, "alone" if alone else "shared"
        self.timeout: float | None = target.default_timeout
        self._scratch = tempfile.TemporaryDirectory(prefix="accelkern-", ignore_cleanup_errors=True)
        self._folder = folder or Path(self._scratch.name)
        self._log, self._log_read = Path(self._scratch.name, ".output"), 0
        self._process: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.end()
        self._scratch.cleanup()

    def ask(self, method: str, **arguments: object) -> Any:
        self.send(method, **arguments)
        return self.receive()

    def open(self, case: Case, **options: object) -> None:
        self.begin_opening(case, **options)
        self.receive()

    def begin_opening(self, case: Case, **options: object) -> None:
        self.timeout = self.target.timeout_of(case)
        self.send(
            "open",
            **{"name": case.runner_id, "attributes": dict(self.target.attributes), **options},
        )

    def send(self, method: str, **arguments: object) -> None:
        process = self._process or self._start()
        self._signal(resume=True)
        with contextlib.suppress(OSError):  # if it has died, `receive` says how
            process.stdin.write(json.dumps([method, arguments]).encode() + b"\n")
            process.stdin.flush()

    def receive(self) -> Any:
        try:
            line = self._replies.get(timeout=self.timeout)
            reply = json.loads(line) if line else {"failed": _crash(self._process.wait())}
        except queue.Empty:
            reply = {"failed": f"timed out after {self.timeout:g} s"}
        if "failed" in reply:
            self.end()  # a CUDA fault, for one, spoils the process for good
            raise Failed(reply["failed"])
        if "skipped" in reply:
            raise Skipped(reply["skipped"])
        return reply["value"]

    def pause(self) -> None:
        """Stop it until the next request: idle threads that spin would slow the other side."""
        self._signal(resume=False)

    def output(self) -> str:
        """What it has printed since the last time."""
        printed = self._log.read_bytes()[self._log_read :] if self._log.exists() else b""
        self._log_read += len(printed)
        return printed.decode(errors="replace")

    def finish(self) -> None:
        """Let the process exit by itself, so that its exit handlers run."""
        self._process.stdin.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(self.timeout)

    def end(self) -> None:
        process, self._process = self._process, None
        if process is None:
            return
        with contextlib.suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL) if _POSIX else process.kill()
        process.wait()
        with contextlib.suppress(OSError):
            process.stdin.close()

    def _start(self) -> Any:
        arguments = str(self.target.suite.absolute()), str(os.getpid()), self._kind
        with self._log.open("ab") as log:
            self._process = subprocess.Popen(
                [self.target.python, _SCRIPT, *arguments],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                cwd=self._folder,
                env=self.target.environment,
                process_group=0 if _POSIX else None,
            )
        self._replies: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        threading.Thread(
            target=_read, args=(self._process.stdout, self._replies), daemon=True
        ).start()
        return self._process

    def _signal(self, resume: bool) -> None:
        # Windows would leave a suspended process behind if this one were killed.
        if self._process is not None and _POSIX:
            with contextlib.suppress(OSError):
                os.killpg(self._process.pid, signal.SIGCONT if resume else signal.SIGSTOP)


def _read(stream: IO[bytes], lines: queue.SimpleQueue[bytes]) -> None:
    with stream:
        for line in stream:
            lines.put(line)
    lines.put(b"")


def _crash(status: int) -> str:
    if status < 0:
        return f"the process was ended by {signal.Signals(-status).name}"
    return f"the process exited with status {status}"


class SetupCaches(contextlib.ExitStack):
    """Runs each of one build's `setup_cache` functions once, and keeps the folders they fill."""

    def __init__(self, target: Target) -> None:
        super().__init__()
        self.target = target
        self._folders: dict[str, Path | Failed] = {}

    def worker_for(self, case: Case) -> Worker:
        """A new worker, in the folder that the case's `setup_cache` filled, if it has one."""
        key = case.benchmark.get("setup_cache_key")
        if key is None:
            return Worker(self.target, alone=not case.is_warm)
        if key not in self._folders:
            self._folders[key] = self._fill(case)
        if isinstance(folder := self._folders[key], Failed):
            raise folder
        return Worker(self.target, folder, alone=True)

    def _fill(self, case: Case) -> Path | Failed:
        folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        with Worker(self.target, folder) as worker:
            worker.timeout = case.benchmark.get("setup_cache_timeout") or self.target.timeout_of(
                case
            )
            try:
                worker.ask(
                    "setup_cache",
                    name=case.benchmark["name"],
                    attributes=dict(self.target.attributes),
                )
            except Failed as error:
                return Failed(f"setup_cache failed: {error}")
        return folder


def discover(target: Target) -> list[dict[str, Any]]:
    with Worker(target) as worker:
        return worker.ask("discover")
