"""Turns a Python function of arrays and scalars into steps that either back end can compile."""

from collections.abc import Callable, Sequence
from math import copysign
from typing import Any, NamedTuple, NoReturn, TypeVar

import numpy as np

from ..runtime import arguments

T = TypeVar("T")

MAX_OPERANDS = 64
MAX_STEPS = 1000

_SUPPORTED = "only + - * /, negation, abs and real constants can be compiled"
_RETURN_IT = "a kernel writes only its result, so return the value, and pass `out` to the kernel"
# The operations of a step, and what NumPy calls them.
UFUNCS: dict[str, np.ufunc] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "neg": np.negative,
    "abs": np.absolute,
}
_OPERATIONS = {ufunc: operation for operation, ufunc in UFUNCS.items()}


class Expression(NamedTuple):
    """Values are numbered: arrays first, then scalars, then the result of each step in turn."""

    arrays: int
    scalars: int
    steps: tuple[tuple[str, tuple[int, ...]], ...]
    result: int

    def evaluate(self, operands: Sequence[T], apply: Callable[..., T]) -> T:
        values = list(operands)
        for operation, inputs in self.steps:
            values.append(apply(operation, *(values[index] for index in inputs)))
        return values[self.result]

    def divides(self) -> bool:
        return any(operation == "div" for operation, _ in self.steps)


def trace(function: Callable, is_array: Sequence[bool]) -> tuple[Expression, tuple[Any, ...]]:
    """The function's expression, and its constants, which are the expression's last scalars."""
    recording = _Recording()
    parameters = [_Value(recording, object(), array, is_argument=True) for array in is_array]
    arrays = [value._node for value in parameters if value._is_array]
    scalars = [value._node for value in parameters if not value._is_array]
    result = recording.value_of(function(*parameters))._node

    scalars += [value._node for value, _ in recording.constants]
    if len(arrays) + len(scalars) > MAX_OPERANDS:
        raise ValueError(f"an expression has at most {MAX_OPERANDS} arrays, scalars and constants")
    ordered = arrays + scalars + [node for node, _, _ in recording.steps]
    number = {node: index for index, node in enumerate(ordered)}
    steps = tuple(
        (operation, tuple(number[node] for node in inputs))
        for _, operation, inputs in recording.steps
    )
    expression = Expression(len(arrays), len(scalars), steps, number[result])
    return expression, tuple(constant for _, constant in recording.constants)


def inlined(function: Callable, operands: Sequence, out: object) -> Any:
    """Its value within the expression that is being traced, or None if no operand is from one."""
    traced = [each for each in (*operands, out) if isinstance(each, _Value)]
    if not traced:
        return None
    if out is not None:
        raise TypeError(f"the expression calls a kernel with out=: {_RETURN_IT}")
    recording = traced[0]._recording
    given = [recording.value_of(each) for each in operands]
    given = [_Value(recording, each._node, each._is_array, is_argument=True) for each in given]
    # As after a real call, the result is a new array even where it equals an operand.
    node = recording.value_of(function(*given))._node
    return _Value(recording, node, any(each._is_array for each in given))


class _Recording:
    """The steps so far. A node is a bare object that stands for an operand or a step's result."""

    def __init__(self) -> None:
        self.constants: list[tuple[_Value, Any]] = []
        self.steps: list[tuple[object, str, list[object]]] = []

    def value_of(self, thing: object) -> "_Value":
        if isinstance(thing, _Value):
            return thing
        if not arguments.is_scalar(thing):
            is_outer = arguments.is_array(thing)
            kind = "an array that is no argument" if is_outer else type(thing).__name__
            raise TypeError(f"the expression uses or returns {kind}: {_SUPPORTED}")
        number: Any = thing[()] if isinstance(thing, np.ndarray) else thing  # an array can change
        for value, constant in self.constants:
            if _is_same(constant, number):
                return value
        self.constants.append((_Value(self, object(), is_array=False), number))
        return self.constants[-1][0]

    def step(self, operation: str, *inputs: object) -> "_Value":
        if len(self.steps) == MAX_STEPS:
            raise ValueError(f"an expression has at most {MAX_STEPS} operations")
        values, node = [self.value_of(thing) for thing in inputs], object()
        self.steps.append((node, operation, [value._node for value in values]))
        return _Value(self, node, any(value._is_array for value in values))


def _is_same(a: Any, b: Any) -> bool:
    """Unlike ==, it rounds neither to the other's type, and tells 0.0 from -0.0."""
    return type(a) is type(b) and a == b and (a != 0 or copysign(1, a) == copysign(1, b))


def _recorded(operation: str, reflected: bool = False) -> Callable[..., "_Value"]:
    def method(self: "_Value", *other: object) -> "_Value":
        inputs = (*other, self) if reflected else (self, *other)
        return self._recording.step(operation, *inputs)

    return method


def _in_place(operation: str, symbol: str) -> Callable[..., "_Value"]:
    def method(self: "_Value", other: object) -> "_Value":
        result = self._recording.step(operation, self, other)
        if not self._is_array:  # a number cannot change, so Python only rebinds the name
            return result
        if self._is_argument:
            raise TypeError(f"the expression changes an argument with {symbol}: {_RETURN_IT}")
        self._node = result._node
        return self

    return method


def _refused(what: str, advice: str = _SUPPORTED) -> Callable[..., Any]:
    def method(self: "_Value", *others: object, **options: object) -> NoReturn:
        raise TypeError(f"the expression {what}: {advice}")

    return method


class _Value:
    """Stands for an array or a scalar while the function runs, and records what is done to it.

    An in-place operator points it at another node, which every name for it then sees, as in NumPy.
    """

    def __init__(
        self, recording: _Recording, node: object, is_array: bool, is_argument: bool = False
    ) -> None:
        self._recording, self._node = recording, node
        self._is_array, self._is_argument = is_array, is_argument

    __add__, __radd__ = _recorded("add"), _recorded("add", reflected=True)
    __sub__, __rsub__ = _recorded("sub"), _recorded("sub", reflected=True)
    __mul__, __rmul__ = _recorded("mul"), _recorded("mul", reflected=True)
    __truediv__, __rtruediv__ = _recorded("div"), _recorded("div", reflected=True)
    __neg__, __abs__ = _recorded("neg"), _recorded("abs")
    __iadd__, __isub__ = _in_place("add", "+="), _in_place("sub", "-=")
    __imul__, __itruediv__ = _in_place("mul", "*="), _in_place("div", "/=")

    def __pos__(self, _memo: object = None) -> "_Value":
        return _Value(self._recording, self._node, self._is_array)

    __copy__ = __deepcopy__ = __pos__

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: object, **options: object) -> Any:
        # A NumPy scalar on the left of an operator arrives here too.
        if "out" in options:  # as also for `array += value`
            raise TypeError(f"the expression uses out=, or changes an outer array: {_RETURN_IT}")
        if method != "__call__" or options or ufunc not in _OPERATIONS:
            raise TypeError(f"the expression calls numpy.{ufunc.__name__}: {_SUPPORTED}")
        return self._recording.step(_OPERATIONS[ufunc], *inputs)

    def __getattr__(self, name: str) -> NoReturn:
        error = AttributeError if name.startswith("_") else TypeError
        raise error(f"the expression uses .{name} of a value: {_SUPPORTED}")

    def __setattr__(self, name: str, value: object) -> None:
        if not name.startswith("_"):
            raise TypeError(f"the expression assigns to .{name} of a value: {_RETURN_IT}")
        super().__setattr__(name, value)

    __bool__ = _refused("branches on a value")
    __lt__ = __le__ = __gt__ = __ge__ = __eq__ = __ne__ = _refused(
        "compares or branches on a value"
    )
    __pow__ = __rpow__ = _refused("uses **")
    __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = _refused("uses // or %")
    __float__ = __int__ = __index__ = __round__ = _refused("needs a value as a Python number")
    __setitem__ = _refused("assigns to elements of a value", _RETURN_IT)
    __getitem__ = __iter__ = __len__ = _refused("indexes or iterates over a value")
    __array__ = __array_function__ = _refused("calls a NumPy function")
