"""The five streams, and two ways to evaluate them without a back end."""

import operator
import re
import types
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

import accelkern as ak
from accelkern.random.formulas import Value

WIDE_FLOATS = ["float32", "float64"]
STREAMS = [("bits", "uint32")] + [(d, t) for d in ("uniform", "normal") for t in WIDE_FLOATS]
each_stream = pytest.mark.parametrize(("distribution", "dtype"), STREAMS)

# The programs in the manual, which define the stream.
manual = types.ModuleType("manual")
_page = (Path(__file__).parents[2] / "docs/random.md").read_text(encoding="utf-8")
EXAMPLE, _definition = re.findall(r"```python\n(.*?)```", _page, re.DOTALL)
exec(_definition, vars(manual))


def draw(xp, distribution, dtype, shape, seed, offset=0):
    return getattr(ak.random, distribution)(xp.empty(shape, dtype), seed, offset)


def fused(a, b, c):
    """a * b + c for NumPy scalars, rounded once."""
    exact = Fraction(float(a)) * Fraction(float(b)) + Fraction(float(c))
    near = type(a)(float(exact))
    around = [np.nextafter(near, type(a)(way)) for way in (-np.inf, np.inf)]
    return min(near, *around, key=lambda x: (abs(Fraction(float(x)) - exact), _bits(x) % 2))


def _bits(x):
    return x.view(f"u{x.itemsize}")


_OPERATIONS = {
    "xor_": operator.xor,
    "shl": operator.lshift,
    "lshr": operator.rshift,
    "and_or": lambda a, b, c: a & b | c,
    "subtracted_from": lambda a, b: b - a,
    "fma": fused,
    "sqrt": np.sqrt,
    "if_odd": lambda word, a, b: a if word % 2 else b,
    "to_float": lambda a: a.astype(f"f{a.itemsize}"),
    "as_float": lambda a: a.view(f"f{a.itemsize}"),
    "as_bits": _bits,
    "wide_product": lambda a, b: np.uint64(a) * b,
    "high": lambda a: np.uint32(a >> 32),
    "low": lambda a: np.uint32(a % 2**32),
}


def scalar(number):
    """A Value whose operations are carried out at once, on NumPy scalars."""

    def apply(operation, first, *others):
        typed = [each if isinstance(each, np.generic) else type(first)(each) for each in others]
        with np.errstate(over="ignore"):
            return (_OPERATIONS.get(operation) or getattr(operator, operation))(first, *typed)

    return Value(apply, number)
