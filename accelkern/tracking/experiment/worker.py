"""An asv suite on one build as a subject: starts its worker processes and talks to them."""

import base64
import contextlib
import dataclasses
import functools
import json
import os
import queue
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
import weakref
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, Self

import psutil

from ... import benchmarks
from ..model.case import Case
from ..model.errors import Failed, Skipped
from ..model.figure import Figure

_SCRIPT = Path(__file__).with_name("worker_script.py")
_POSIX = os.name == "posix"


@dataclasses.dataclass(eq=False)
class Target:
    """A build, and the suite to run on it."""

    python: str
    suite: Path
    variables: Mapping[str, str]
    # Of Python and of every package that it sees, but for the project itself.
    versions: Mapping[str, str] = dataclasses.field(default_factory=dict)
    # What `asv --attribute` overrides.
    attributes: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    default_timeout: float = 60.0
    # Whether cases may be forked from a process that has imported their module.
    preload: bool = True
    show_output: Callable[[str], None] = lambda text: None
    # The folder that the project's modules must come from, and their names. A worker proves that.
    home: Path | None = None
    modules: Sequence[str] = ()
    # Equal for two builds that installed the same files; empty where that is not known.
    digest: str = ""
    # Why the commit does not build, if it does not. Every case then fails with this.
    unbuilt: str = ""
    # What must live as long as the target, so that its build is not deleted.
    keeps: object = None

    def __post_init__(self) -> None:
        self._cache_folders: dict[str, str | Failed] = {}

    def start(self) -> "WorkerProcess":
        return WorkerProcess(self)

    def is_same_code(self, other: Self) -> bool:
        return bool(self.digest) and (self.digest, self.versions) == (other.digest, other.versions)

    def discover(self, modules: Sequence[str] | None = None) -> list[dict[str, Any]]:
        """The benchmarks of the suite, or of some of its modules, as asv lists them."""
        if self.unbuilt:
            raise Failed(self.unbuilt)
        with self.start() as worker:
            listed = worker.ask("discover", modules=modules)
            try:
                worker.ask(
                    "prove_imports", sources=[s for b in listed for s in b.get("sources", ())]
                )
            except Failed:  # other code runs than was built, which each case will fail with
                self.digest = ""
        return listed

    def timeout_of(self, case: Case) -> float:
        timeout = self.attributes.get("timeout") or case.benchmark.get("timeout")
        return timeout or self.default_timeout

    def cache_folder(self, case: Case) -> str | Failed | None:
        """The folder that the case's `setup_cache` filled. Each of those runs once."""
        key = case.benchmark.get("setup_cache_key")
        if key is not None and key not in self._cache_folders:
            self._cache_folders[key] = folder = tempfile.mkdtemp(prefix="accelkern-")
            weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
            with self.start() as worker:
                worker.timeout = case.benchmark.get("setup_cache_timeout") or self.timeout_of(case)
                try:
                    worker.ask("setup_cache", name=case.benchmark["name"], folder=folder)
                except Failed as error:
                    self._cache_folders[key] = Failed(f"setup_cache failed: {error}")
        return self._cache_folders.get(key or "")


class WorkerProcess:
    """Starts its process when first asked something, and a new one after any failure.

    Between requests the process is stopped, since idle threads that spin would slow the other
    side. Use it from the main thread: Linux ends the process with the thread that started it.
    """

    def __init__(self, target: Target) -> None:
        self.target = target
        self.timeout: float | None = target.default_timeout
        self._scratch = tempfile.TemporaryDirectory(prefix="accelkern-", ignore_cleanup_errors=True)
        self._log, self._log_read = Path(self._scratch.name, ".output"), 0
        self._process: Any = None
        # Whether cases share the process, and else the benchmark whose module it imports first.
        self._shared, self._preloaded = True, ""
        self._cannot_open: Failed | None = None
        self.details: Mapping[str, Any] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._end()
        self._scratch.cleanup()

    def open(self, case: Case, check: bool = True) -> None:
        self.details = {}
        folder = (
            Failed(self.target.unbuilt) if self.target.unbuilt else self.target.cache_folder(case)
        )
        self._cannot_open = folder if isinstance(folder, Failed) else None
        if self._cannot_open:
            return
        # A peak of memory includes the imports, so its process has to do them itself.
        preloads = self.target.preload and case.benchmark["type"] != "peakmemory"
        module = module_of(self.target.suite, case) if preloads and not case.shares_process else ""
        if (self._shared, self._preloaded) != (case.shares_process, module):
            self._end()
            self._shared, self._preloaded = case.shares_process, module
        self.timeout = self.target.timeout_of(case)
        self.send(
            "open",
            name=case.benchmark["name"],
            index=case.index,
            grid=case.benchmark["params"],
            folder=folder,
            check=check,
        )

    def warm_up(self) -> None:
        self.send("turn")

    def wait(self) -> None:
        if self._cannot_open:
            raise self._cannot_open
        self.receive()

    def turn(self) -> dict[str, float]:
        return self.ask("turn")

    def close(self) -> dict[str, float]:
        found = self.ask("conclude")
        self.details = found["details"]
        self.tear_down()
        return found["measures"]

    def tear_down(self) -> None:
        self.ask("close")
        self._show_output()
        if not self._shared and sys.platform != "linux":  # where nothing is forked
            self._end()

    def measure(self, case: Case, **options: bool) -> Figure:
        """Open, sample and close a case. The options are `quick`, `peers` and `profile`."""
        started = time.monotonic()
        try:
            self.open(case)
            self.wait()
            found = self.ask("measure", **options)
            self.close()
        except (Skipped, Failed) as problem:
            return Figure(case, problem=problem)
        profile = found["profile"] and base64.b64decode(found["profile"])
        seconds = time.monotonic() - started
        samples, calls = found["samples"], found["number"]
        return Figure(
            case, samples, {**self.details, **found["peers"]}, None, calls, seconds, profile
        )

    def ask(self, request: str, **arguments: object) -> Any:
        """Call a method of the worker script's `Requests`."""
        self.send(request, **arguments)
        return self.receive()

    def finish(self) -> None:
        """Let the process exit by itself, so that its exit handlers run."""
        self._signal(resume=True)
        self._process.stdin.close()
        self._process.wait()

    def send(self, request: str, **arguments: object) -> None:
        process = self._process or self._start()
        self._signal(resume=True)
        with contextlib.suppress(OSError):  # if it has died, `receive` says how
            process.stdin.write(json.dumps([request, arguments]).encode() + b"\n")
            process.stdin.flush()

    def receive(self) -> Any:
        try:
            line = self._replies.get(timeout=self.timeout)
            reply = json.loads(line) if line else {"status": self._process.wait()}
        except queue.Empty:
            reply = {"failed": f"timed out after {self.timeout:g} s"}
        if "value" in reply:
            self._signal(resume=False)
            return reply["value"]
        if "skipped" in reply:
            self.tear_down()
            raise Skipped(reply["skipped"])
        self._end()  # a CUDA fault, for one, spoils the process for good
        self._show_output()
        raise Failed(reply.get("failed") or _describe_exit(reply["status"]))

    def _show_output(self) -> None:
        printed = self._log.read_bytes()[self._log_read :]
        self._log_read += len(printed)
        if printed.strip():
            self.target.show_output(printed.decode(errors="replace").rstrip())

    def _start(self) -> Any:
        settings = {
            "suite": str(self.target.suite.absolute()),
            "attributes": dict(self.target.attributes),
            "parent": os.getpid(),
            "home": str(self.target.home),
            "modules": list(self.target.modules),
            "idle": str(Path(benchmarks.__path__[0], "harness", "idle.py")),
            "shared": self._shared,
            "preload": self._preloaded,
            "core": _first_core(),
        }
        with self._log.open("ab") as log:
            self._process = subprocess.Popen(
                [self.target.python, _SCRIPT, json.dumps(settings)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                cwd=self._scratch.name,
                env=self.target.variables,
                process_group=0 if _POSIX else None,
            )
        self._replies: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        reading = self._process.stdout, self._replies
        threading.Thread(target=_read_lines, args=reading, daemon=True).start()
        return self._process

    def _end(self) -> None:
        process, self._process = self._process, None
        if process is None:
            return
        with contextlib.suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL) if _POSIX else process.kill()
        process.wait()
        with contextlib.suppress(OSError):
            process.stdin.close()

    def _signal(self, resume: bool) -> None:
        # Windows would leave a suspended process behind if this one were killed.
        if _POSIX:
            with contextlib.suppress(OSError):
                os.killpg(self._process.pid, signal.SIGCONT if resume else signal.SIGSTOP)


def module_of(suite: Path, case: Case) -> str:
    """The module that a case's name leads to; empty if the benchmark was given another name."""
    parts = case.benchmark["name"].split(".")
    modules = (parts[:end] for end in (-1, -2) if parts[:end])
    found = next((m for m in modules if suite.joinpath(*m).with_suffix(".py").exists()), None)
    return ".".join(found or [])


@functools.cache
def _first_core() -> int | None:
    """Where every worker begins its turns: a core that the system has chosen for this process."""
    return psutil.Process().cpu_num() if sys.platform == "linux" else None


def _read_lines(stream: IO[bytes], lines: queue.SimpleQueue[bytes]) -> None:
    with stream:
        for line in stream:
            lines.put(line)
    lines.put(b"")


def _describe_exit(status: int) -> str:
    if status < 0:
        return f"the process was ended by {signal.Signals(-status).name}"
    return f"the process exited with status {status}"
