"""The checked path of every kernel that is declared as an expression."""

import functools
import inspect
from collections.abc import Callable, Collection
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from ..copy import copy
from ..runtime import arguments, dispatch
from ..runtime.arguments import Array
from ..runtime.foreign import Parameters
from ..runtime.layout import Shape
from . import broadcasting
from .expression import Expression, trace


class Loop(NamedTuple):
    """All that picks one compiled kernel."""

    name: str
    expression: Expression
    dtype: np.dtype
    sums: bool  # whether the expression's values are added up instead of stored

    @property
    def array_count(self) -> int:
        """The inputs, and the output if there is one."""
        return self.expression.arrays if self.sums else self.expression.arrays + 1


class Kernel(dispatch.Dispatcher):
    """An expression, declared once for all back ends. `call` takes its operands and then `out`."""

    def __init__(
        self,
        name: str,
        function: Callable,
        scalars: Collection[str] = (),
        sums: bool = False,
        out_name: str = "out",
    ) -> None:
        """`scalars` names the function's parameters that are not arrays."""
        self.name, self._sums, self._out_name = name, sums, out_name
        self.names = list(inspect.signature(function).parameters)
        parameters = Parameters((*self.names, out_name), written=len(self.names))
        super().__init__(lambda *given: self.run_checked(given, self, cpu_keys=1), parameters)
        self.array_positions = [at for at, each in enumerate(self.names) if each not in scalars]
        self.scalar_positions = [at for at, each in enumerate(self.names) if each in scalars]
        is_array = [each not in scalars for each in self.names]
        self._expression, self._constants = trace(function, is_array)
        self._compiled = functools.cache(self._compile)

    def loop(self, dtype: np.dtype) -> Loop:
        arguments.check_dtype(self.names[self.array_positions[0]], dtype)
        if dtype.kind in "iu" and self._expression.divides():
            raise TypeError(f"{self.name} uses /, whose result is no {dtype}; pass float arrays")
        return Loop(self.name, self._expression, np.dtype(dtype.type), self._sums)

    def run_checked(self, given: tuple, dispatcher: dispatch.Dispatcher, cpu_keys: int) -> Any:
        *operands, out = given
        shape = self._check(operands, out)
        first = operands[self.array_positions[0]]
        compiled = self._compiled(dispatch.backend(__package__, first), first.dtype)
        for at in self.scalar_positions:
            operands[at] = arguments.scalar(self.names[at], operands[at], first.dtype)
        if out is None and not self._sums and first.shape != shape:
            out = broadcasting.new_result([operands[at] for at in self.array_positions], shape)
        for at in self.array_positions:
            view = broadcasting.stretched(operands[at], shape)
            if out is not None and arguments.is_clobbered_by(view, out):
                view = broadcasting.stretched(copy(operands[at]), shape)
            operands[at] = view
        dispatcher.open(compiled, given, cpu_keys)
        return compiled.run(*operands, out)

    def _check(self, operands: list, out: Array) -> Shape:
        """Returns the shape that the inputs broadcast to."""
        inputs = {self.names[at]: operands[at] for at in self.array_positions}
        named = inputs if out is None else inputs | {self._out_name: out}
        arguments.check_same_place(named)
        arguments.check_same_dtype(named)
        if out is None:
            return broadcasting.common_shape(inputs)
        broadcasting.check_fit(inputs, self._out_name, out)
        arguments.check_writable(self._out_name, out)
        return out.shape

    def _compile(self, backend: ModuleType, dtype: np.dtype) -> dispatch.Compiled:
        loop = self.loop(dtype)
        constants = [arguments.scalar("a constant", value, dtype) for value in self._constants]
        return backend.compiled(self, loop, constants)
