"""The engine under the stream kernels, for users' own expressions."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from ..runtime import arguments, dispatch
from ..runtime.arguments import Array
from ..runtime.foreign import Parameters
from .engine import Kernel
from .expression import inlined


def elementwise(function: Callable) -> Callable[..., Array]:
    """Compile an arithmetic function into one pass over its arrays.

    The function runs once for each mix of arrays and scalars, on stand-in values, so the constants
    that it reads are fixed then.

    Parameters
    ----------
    function : callable
        Takes positional parameters and returns one value. It may use ``+ - * /``, negation,
        ``abs``, real constants and other such kernels, and may change its intermediates in place.

    Returns
    -------
    callable
        A kernel that takes the function's arguments, each an array or a scalar, and then an
        optional `out`. It follows the rules of `triad`, and gives NumPy's bits.

    Raises
    ------
    TypeError
        If a parameter is named `out` or is not positional. From the kernel's first call, if the
        function branches on a value, writes to an argument, divides integers or uses anything else.
    ValueError
        From the kernel's first call, beyond 64 operands or 1,000 operations.

    Examples
    --------
    >>> @ak.elementwise
    ... def blend(x, y, weight):
    ...     return x * (1 - weight) + y * weight
    >>> blend(np.array([0.0, 4.0]), np.array([8.0, 8.0]), 0.25)
    array([2., 5.])
    """
    signature = inspect.signature(function)
    count = len(signature.parameters)
    for parameter in signature.parameters.values():
        if parameter.name == "out":
            raise TypeError("the function must return its result; `out` is added for it")
        if parameter.kind not in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD):
            raise TypeError(f"the function's parameter `{parameter}` must be a positional one")
    dispatcher = _Elementwise(function)

    @functools.wraps(function)
    def call(*operands: Array, out: Array = None, **named: Array) -> Array:
        if named or len(operands) != count:
            if out is None and len(operands) == count + 1:
                if not named:
                    return dispatcher.call(*operands)
                operands, out = operands[:-1], operands[-1]
            bound = signature.bind(*operands, **named)
            bound.apply_defaults()
            operands = bound.args
        return dispatcher.call(*(operands + (out,)))  # noqa: RUF005  (builds no list)

    return call


class _Elementwise(dispatch.Dispatcher):
    """Keeps a kernel for each choice of which operands are scalars."""

    def __init__(self, function: Callable) -> None:
        self._function, self._name = function, getattr(function, "__name__", "elementwise")
        self._names = list(inspect.signature(function).parameters)
        super().__init__(self._run_checked, Parameters((*self._names, "out"), len(self._names)))
        self._kernels: dict[tuple[str, ...], Kernel] = {}

    def __reduce__(self) -> tuple:
        """cloudpickle sends a script's kernel by value, but compiled code cannot travel."""
        return _Elementwise, (self._function,)

    def _run_checked(self, *given: Any) -> Array:
        *operands, out = given
        if (value := inlined(self._function, operands, out)) is not None:
            return value
        # Arrays of rank 0 count as arrays, so that the arguments' types alone decide.
        scalars = tuple(
            name
            for name, operand in zip(self._names, operands, strict=True)
            if not arguments.is_array(operand) and arguments.is_scalar(operand)
        )
        if len(scalars) == len(operands):
            raise TypeError(f"{self._name} needs at least one array among its arguments")
        if scalars not in self._kernels:
            self._kernels[scalars] = Kernel(self._name, self._function, scalars)
        return self._kernels[scalars].run_checked(given, self, cpu_keys=len(operands))
