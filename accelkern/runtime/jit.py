"""Compiles Numba kernels, and keeps them on disk under a hash of all that shapes their code.

Numba's own cache watches one file's path and date. That serves stale code after a helper in another
file changes, and misses whenever the same sources are installed somewhere else.
"""

import contextlib
import ctypes
import functools
import hashlib
import inspect
import os
import pickle
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
import platformdirs
from numba import types
from numba.core import serialize
from numba.core.caching import NullCache
from numba.core.ccallback import CFunc
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher, cpu_target
from numba.core.runtime import rtsys

# task(arguments, start, stop, chunk): see threads.run.
TASK = types.void(types.CPointer(types.int64), types.int64, types.int64, types.int64)
# entry(state, arguments, count): see entries.py.
ENTRY = types.int64(types.int64, types.CPointer(types.int64), types.int64)

_CODE_SETTINGS = ("OPT", "BOUNDSCHECK", "LOOP_VECTORIZE", "SLP_VECTORIZE", "DEBUGINFO_DEFAULT")
_OPTIONS = {"error_model": "numpy"}


class _LinkedOnly(JITCodeLibrary):
    """A helper never runs by itself, so it is optimised only where it is linked in."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _HelperCompiler(Compiler):
    def compile_extra(self, function: Callable) -> CompileResult:
        context = self.state.targetctx
        self.state.library = _LinkedOnly(context.codegen(), function.__qualname__)
        self.state.flags.no_compile = True
        # Callers find a function by its entry point, for which any object will do.
        result = super().compile_extra(function)._replace(entry_point=object())
        context.insert_user_function(result.entry_point, result.fndesc, [result.library])
        return result


class _Helper(CPUDispatcher):
    def add_overload(self, result: CompileResult) -> None:
        self.overloads[tuple(result.signature.args)] = result

    def get_call_template(self, args: tuple, kws: dict) -> Any:
        # Numba would compile it again for each constant that it is called with.
        return super().get_call_template(tuple(map(types.unliteral, args)), kws)


def helper(function: Callable) -> Any:
    """For what tasks and entries call. It is compiled into them, and cached with them.

    Helpers belong at a module's top level: those of a factory would share one symbol among all its
    variants.
    """
    options = {"nopython": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return _Helper(function, targetoptions=_OPTIONS | options, pipeline_class=_HelperCompiler)


# A child that is forked during a compilation would wait for this lock for ever.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=global_compiler_lock._lock.acquire,
        after_in_parent=global_compiler_lock._lock.release,
        after_in_child=global_compiler_lock._lock._at_fork_reinit,
    )


def call(task: int, words: list[int], start: int, stop: int, chunk: int) -> None:
    """Run a task on this thread, through ctypes: the slow way, for where entries cannot run."""
    block = np.array([word % 2**64 for word in words], np.uint64)
    ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 4)(task)(block.ctypes.data, start, stop, chunk)


def task(factory: Callable[..., Callable]) -> Callable[..., int]:
    """Decorate a function that returns the body of a task; calling it gives the task's address.

    The factory's arguments pick the variant. Their reprs must tell all variants apart.
    """
    return _cached(factory, TASK)


def entry(factory: Callable[..., Callable]) -> Callable[..., int]:
    """Like `task`, for a function that Python calls."""
    return _cached(factory, ENTRY)


def _cached(factory: Callable[..., Callable], signature: Any) -> Callable[..., int]:
    # Hashed now, while the files still are what was imported.
    sources = (
        _hash_sources(Path(__file__).parent),
        _hash_sources(Path(inspect.getfile(factory)).parent),
    )
    built: dict[str, CFunc] = {}

    @functools.cache
    @global_compiler_lock
    def variant(*arguments: object) -> int:
        identity = (factory.__module__, factory.__qualname__, arguments, sources, _compiler())
        key = hashlib.sha256(repr(identity).encode()).hexdigest()
        if key not in built:  # another thread may have come first
            body = factory(*arguments)
            # The name becomes a symbol, which kernels from different processes must not share.
            body.__qualname__ = f"{factory.__name__}_{key[:16]}"
            function = CFunc(body, (signature.args, signature.return_type), {}, _OPTIONS)
            function._cache = _DiskCache(key)
            function.compile()
            built[key] = function
        return built[key].address

    return variant


@functools.cache
def _hash_sources(folder: Path) -> str:
    """A family's kernels may use their own folder and the runtime, and nothing else."""
    digest = hashlib.sha256()
    for file in sorted(folder.glob("*.py")):
        if file.name != "cuda.py":
            digest.update(file.name.encode() + hashlib.sha256(file.read_bytes()).digest())
    return digest.hexdigest()


@functools.cache
def _compiler() -> tuple[object, ...]:
    versions = sys.version, numba.__version__, llvmlite.__version__, np.__version__
    settings = [getattr(numba.config, name) for name in _CODE_SETTINGS]
    return versions, settings, cpu_target.target_context.codegen().magic_tuple()


def cache_folder() -> Path:
    return Path(os.environ.get("ACCELKERN_CACHE_DIR") or platformdirs.user_cache_dir("accelkern"))


class _DiskCache(NullCache):
    """One file for one kernel. Where it cannot be read or written, the kernel is compiled."""

    def __init__(self, key: str) -> None:
        self._file = cache_folder() / f"{key}.kernel"

    def load_overload(self, signature: Any, context: Any) -> CompileResult | None:
        try:
            stored = self._file.read_bytes()
        except OSError:
            return None
        checksum, payload = stored[:32], stored[32:]
        if hashlib.sha256(payload).digest() != checksum:
            return None
        rtsys.initialize(context)
        return CompileResult._rebuild(context, *pickle.loads(payload))

    def save_overload(self, signature: Any, result: CompileResult) -> None:
        if result.library.has_dynamic_globals:  # addresses that hold in this process alone
            return
        payload = serialize.dumps(result._reduce())
        with contextlib.suppress(OSError):
            self._file.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=self._file.parent) as scratch:
                draft = Path(scratch, "draft")
                draft.write_bytes(hashlib.sha256(payload).digest() + payload)
                draft.replace(self._file)
