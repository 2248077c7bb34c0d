"""Checks a call of an expression, and hands it to the back end that its arrays choose."""

import importlib
import inspect
from collections.abc import Callable, Collection
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from ..copy import copy
from ..runtime import arguments
from ..runtime.arguments import Array
from .expression import Expression, trace


class Loop(NamedTuple):
    """All that picks one compiled kernel."""

    name: str
    expression: Expression
    dtype: np.dtype
    sums: bool  # whether the expression's values are added up instead of stored


class Kernel:
    """An expression, declared once for both back ends.

    A back end's kernel has two ways in. `run_plain` takes unchecked arrays, and declines with
    None unless they are plainly alike and apart; that keeps small calls short. `run` takes
    anything that has passed the checks. Both make `out` where it is None.
    """

    sums = False

    def __init__(self, name: str, function: Callable, scalars: Collection[str] = ()) -> None:
        """`scalars` names the function's parameters that are not arrays."""
        parameters = inspect.signature(function).parameters
        self.name = name
        self._array_names = [each for each in parameters if each not in scalars]
        self._scalar_names = [each for each in parameters if each in scalars]
        is_array = [each not in scalars for each in parameters]
        self.expression, self._constants = trace(function, is_array)
        self._compiled: dict[tuple[type, np.dtype], Any] = {}
        self.cpu_plans: dict[np.dtype, tuple] = {}
        # Takes the arrays, the scalars and `out`. The CPU's entry will stand in front of it.
        self.run: Callable[..., Array] = self._run

    def loop(self, dtype: np.dtype) -> Loop:
        arguments.check_dtype(self._array_names[0], dtype)
        if dtype.kind in "iu" and self.expression.divides():
            raise TypeError(f"{self.name} uses /, whose result is no {dtype}; pass float arrays")
        return Loop(self.name, self.expression, np.dtype(dtype.type), self.sums)

    def _run(
        self, arrays: tuple[Array, ...], scalars: tuple, out: Array, out_name: str = "out"
    ) -> Array:
        first = arrays[0]
        try:
            compiled = self._compiled[type(first), first.dtype]
        except (AttributeError, KeyError, TypeError):
            compiled = None
        if compiled is None:
            compiled = self._compile(arrays, out, out_name)
        if scalars:
            names, dtype = self._scalar_names, first.dtype
            if len(scalars) == 1:  # the usual case, without the cost of a loop
                scalars = (arguments.scalar(names[0], scalars[0], dtype),)
            else:
                scalars = tuple(map(arguments.scalar, names, scalars, repeat(dtype)))
        if self._constants:
            scalars += compiled.constants
        result = compiled.run_plain(arrays, scalars, out)
        if result is not None:
            return result

        self._check(arrays, out, out_name)
        if out is not None:
            arrays = tuple(self._kept_from(out, array) for array in arrays)
        return compiled.run(arrays, scalars, out)

    def _check(self, arrays: tuple[Array, ...], out: Array, out_name: str) -> None:
        named = dict(zip(self._array_names, arrays, strict=True))
        if out is not None:
            named[out_name if named.get(out_name, out) is out else "out="] = out
        arguments.check_same_place(named)
        arguments.check_alike(named)
        if out is not None:
            arguments.check_writable(out_name, out)

    def _compile(self, arrays: tuple[Array, ...], out: Array, out_name: str) -> Any:
        self._check(arrays, out, out_name)
        first = arrays[0]
        loop = self.loop(first.dtype)
        constants = [
            arguments.scalar("a constant", value, first.dtype) for value in self._constants
        ]
        backend = importlib.import_module(
            ".cuda" if arguments.is_cuda(first) else ".cpu", __package__
        )
        compiled = backend.Compiled(loop, tuple(constants))
        if not arguments.is_cuda(first):
            self.cpu_plans.setdefault(first.dtype, compiled.plan)
            self.run = backend.in_front_of(self._run, self.cpu_plans)
        self._compiled[type(first), first.dtype] = compiled
        return compiled

    @staticmethod
    def _kept_from(out: Array, array: Array) -> Array:
        """`array`, or a copy of it if writing `out` would change it too soon."""
        return copy(array) if arguments.is_clobbered_by(array, out) else array


class Sum(Kernel):
    """The sum of an expression that ends in a product."""

    sums = True
