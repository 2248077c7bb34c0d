"""How a call of any kernel reaches its back end.

A function's *checked path* is Python. It applies the argument rules, picks the back end and
compiles, which takes many times as long as a small kernel. So it also opens a *fast path*, which
later calls with the same types and dtypes try first. A fast path looks at what may still differ,
such as shapes and overlap. Where anything is unusual it *declines*, before it has written anything,
and the call takes the checked path after all.

On the GPU a fast path is a Python function of the arguments' tuple, which is quicker to pass than
its items, and declines with None. On the CPU it is an `Entry`.

No fast path is keyed by the type of a tensor or another foreign array, so those fall through to the
end of the chain, and start again from there, as views. After a first call on tensors, an entry
behind the CPU's makes their views: see pytorch_entry.py.
"""

import functools
import importlib
import sys
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from . import foreign, structs
from .arguments import Array, is_array, is_cuda


class Entry(NamedTuple):
    """A fast path that is compiled, and so runs no Python at all: see entries.py."""

    address: np.int64  # which compiled code reads without a call
    state: object


class Compiled(NamedTuple):
    """What a back end gives for one kernel and its dtypes."""

    run: Callable[..., Any]  # for arguments that have passed the checks
    fast_path: Callable[[tuple], Any] | Entry | None = None


def backend(package: str, array: Array) -> ModuleType:
    """A family's module for this array: `cuda`, `cpu`, or `fallback` where entries cannot run."""
    if is_cuda(array):
        return module(".cuda", package)
    return module(".cpu" if structs.are_as_declared() else ".fallback", package)


# Back ends are imported when first needed, since they load Numba.
module = functools.cache(importlib.import_module)


def accepted(result: Any) -> Any:
    """For a back end that gives checked arguments to its own fast path."""
    if result is None:
        raise AssertionError("a fast path declined arguments that had passed the checks")
    return result


class Dispatcher:
    """`call` tries the fast paths that have been opened, and then `checked`.

    Fast paths are the leaves of nested dicts, with a level for each argument. The key is the dtype
    for an array of that back end, and the type for anything else.
    """

    def __init__(
        self,
        checked: Callable,
        parameters: foreign.Parameters,
        on_change: Callable = lambda call: None,
    ) -> None:
        """`on_change` gets each new `call`, for a global, which is 7 ns quicker to reach."""
        self.call: Callable[..., Any] = self._without_fast_path
        self._checked, self._parameters = checked, parameters
        self._on_change = on_change
        self._trees: dict[Any, Any] = {}
        self._has_seen_tensors = False

    def open(self, compiled: Compiled, arguments: Sequence[Any], cpu_keys: int) -> None:
        """Send calls like this one, which has passed the checks, to the fast path first.

        A Python fast path may rely on the types of all arguments, and the dtypes of CuPy arrays. An
        entry checks those faster than a dict does, so only the first `cpu_keys` arguments pick it.
        """
        if compiled.fast_path is None:
            return
        on_cpu = isinstance(compiled.fast_path, Entry)
        key: Any = "cpu" if on_cpu else "cuda"
        tree, has_dtype = self._trees, is_array if on_cpu else is_cuda
        for argument in arguments[:cpu_keys] if on_cpu else arguments:
            tree = tree.setdefault(key, {})
            key = argument.dtype if has_dtype(argument) else type(argument)
        if key not in tree:
            tree[key] = compiled.fast_path
            self._link()

    def _without_fast_path(self, *given: Any) -> Any:
        kinds = list(map(foreign.kind_of, map(type, given)))
        if not any(kinds):
            return self._checked(*given)
        if foreign.TENSOR in kinds and not self._has_seen_tensors:
            self._has_seen_tensors = True
            self._link()
        return foreign.call(self.call, self._parameters, given, kinds)

    def _link(self) -> None:
        """Chain the fast paths. The CPU's come first, since its calls are the shortest."""
        rest: Callable[..., Any] = self._without_fast_path
        if "cuda" in self._trees:
            rest = _python_front(self._trees["cuda"], rest)
        if self._has_seen_tensors:
            entry, on_arrays = module(".pytorch_entry", __package__), self._cpu_front(rest)
            rest = entry.in_front_of(rest, on_arrays, self._parameters.written)
        self.call = self._cpu_front(rest)
        self._on_change(self.call)

    def _cpu_front(self, otherwise: Callable[..., Any]) -> Callable[..., Any]:
        if "cpu" not in self._trees:
            return otherwise
        return module(".entries", __package__).builtin(self._trees["cpu"], otherwise)


def _python_front(tree: dict, otherwise: Callable[..., Any]) -> Callable[..., Any]:
    """What entries.builtin is to the CPU."""
    array_type = sys.modules["cupy"].ndarray

    def call(*arguments: Any) -> Any:
        found: Any = tree
        try:
            for argument in arguments:
                found = found[argument.dtype if type(argument) is array_type else type(argument)]
        except KeyError:
            result = None
        else:
            result = found(arguments)
        return otherwise(*arguments) if result is None else result

    return call
