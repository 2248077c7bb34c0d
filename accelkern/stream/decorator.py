"""The engine under the stream kernels, for users' own expressions."""

import functools
import inspect
from collections.abc import Callable

from ..runtime import arguments
from ..runtime.arguments import Array
from .engine import Kernel


def elementwise(function: Callable) -> Callable[..., Array]:
    """Compile an arithmetic function of arrays and scalars for NumPy and CuPy arrays alike.

    The result takes the function's arguments and then `out`. The function runs once for each mix of
    arrays and scalars, so the constants that it reads are fixed at that time.
    """
    signature = inspect.signature(function)
    names = list(signature.parameters)
    for parameter in signature.parameters.values():
        if parameter.name == "out":
            raise TypeError("the function must return its result; `out` is added for it")
        if parameter.kind not in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD):
            raise TypeError(f"the function's parameter `{parameter}` must be a positional one")
    name = getattr(function, "__name__", "elementwise")
    plans: dict[tuple[type, ...], tuple[Kernel, list[int], list[int]]] = {}

    @functools.cache
    def kernel_for(scalars: tuple[int, ...]) -> Kernel:
        return Kernel(name, function, {names[index] for index in scalars})

    def plan_for(operands: tuple) -> tuple[Kernel, list[int], list[int]]:
        # Arrays of rank 0 count as arrays, so that the arguments' types alone decide.
        scalars = [
            index
            for index, operand in enumerate(operands)
            if not arguments.is_array(operand) and arguments.is_scalar(operand)
        ]
        arrays = [index for index in range(len(names)) if index not in scalars]
        if not arrays:
            raise TypeError(f"{name} needs at least one array among its arguments")
        return kernel_for(tuple(scalars)), arrays, scalars

    @functools.wraps(function)
    def call(*operands: Array, out: Array = None, **named: Array) -> Array:
        if len(operands) == len(names) + 1 and out is None:
            operands, out = operands[:-1], operands[-1]
        if named or len(operands) != len(names):
            bound = signature.bind(*operands, **named)
            bound.apply_defaults()
            operands = bound.args
        types = tuple(map(type, operands))
        if types not in plans:
            plans[types] = plan_for(operands)
        kernel, arrays, scalars = plans[types]
        pick = operands.__getitem__
        return kernel.run(tuple(map(pick, arrays)), tuple(map(pick, scalars)), out)

    return call
