"""The engine under the stream kernels, for users' own expressions."""

import functools
import importlib
import inspect
from collections.abc import Callable
from operator import itemgetter

import numpy as np

from ..runtime import arguments
from ..runtime.arguments import Array
from .engine import Kernel
from .expression import inlined


def elementwise(function: Callable) -> Callable[..., Array]:
    """Compile an arithmetic function of arrays and scalars for NumPy and CuPy arrays alike.

    The result takes the function's arguments and then `out`. The function runs once for each mix of
    arrays and scalars, so the constants that it reads are fixed at that time.
    """
    signature = inspect.signature(function)
    names = list(signature.parameters)
    count = len(names)
    for parameter in signature.parameters.values():
        if parameter.name == "out":
            raise TypeError("the function must return its result; `out` is added for it")
        if parameter.kind not in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD):
            raise TypeError(f"the function's parameter `{parameter}` must be a positional one")
    name = getattr(function, "__name__", "elementwise")
    plans: dict[tuple[type, ...], tuple[Kernel, Callable, Callable]] = {}
    cpu_mixes: dict[int, dict] = {}
    run: Callable

    @functools.cache
    def kernel_for(scalars: tuple[int, ...]) -> Kernel:
        return Kernel(name, function, {names[index] for index in scalars})

    def plan_for(operands: tuple) -> tuple[Kernel, Callable, Callable]:
        nonlocal run
        # Arrays of rank 0 count as arrays, so that the arguments' types alone decide.
        scalars = [
            index
            for index, operand in enumerate(operands)
            if not arguments.is_array(operand) and arguments.is_scalar(operand)
        ]
        arrays = [index for index in range(count) if index not in scalars]
        if not arrays:
            raise TypeError(f"{name} needs at least one array among its arguments")
        kernel = kernel_for(tuple(scalars))
        if all(type(operands[index]) in (np.ndarray, np.memmap) for index in arrays):
            cpu_mixes.setdefault(sum(1 << index for index in arrays), kernel.cpu_plans)
            cpu = importlib.import_module(".cpu", __package__)
            run = cpu.sorting_in_front_of(run_in_python, cpu_mixes)
        return kernel, _picker(arrays), _picker(scalars)

    def run_in_python(operands: tuple, out: Array) -> Array:
        types = (*map(type, operands),)
        plan = plans.get(types)
        if plan is None:
            if out is None and (value := inlined(function, operands)) is not None:
                return value
            plan = plans[types] = plan_for(operands)
        kernel, arrays, scalars = plan
        return kernel.run(arrays(operands), scalars(operands), out)

    run = run_in_python  # until the CPU's entry stands in front of it

    @functools.wraps(function)
    def call(*operands: Array, out: Array = None, **named: Array) -> Array:
        if out is None and len(operands) == count + 1:
            operands, out = operands[:-1], operands[-1]
        if named or len(operands) != count:
            bound = signature.bind(*operands, **named)
            bound.apply_defaults()
            operands = bound.args
        return run(operands, out)

    return call


def _picker(indices: list[int]) -> Callable[[tuple], tuple]:
    """Gives a tuple even of one item or none, which itemgetter does for a slice alone."""
    if len(indices) > 1:
        return itemgetter(*indices)
    return itemgetter(slice(indices[0], indices[0] + 1) if indices else slice(0))
