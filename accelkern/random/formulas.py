"""The stream's arithmetic, written once: each back end turns these formulas into its own code.

Every float operation here is correctly rounded by IEEE 754 and meets no subnormal, which is why
all devices agree. Changing an operation, its order or a coefficient changes the stored format.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

BLOCK_BYTES = 16

_ROUNDS = 10
_MULTIPLIERS = 0xD2511F53, 0xCD9E8D57
_KEY_STEPS = 0x9E3779B9, 0xBB67AE85


class Polynomials(NamedTuple):
    """Minimax coefficients, constant term first. Each is rounded to the dtype where it is used."""

    log: tuple[float, ...]  # -2 ln(1 + f) / f, for 1 + f between √½ and √2
    sine: tuple[float, ...]  # sin(t π/2) / t as a function of t², for |t| up to ½
    cosine: tuple[float, ...]  # cos(t π/2), likewise


# fmt: off
POLYNOMIALS = {
    "float32": Polynomials(
        log=(
            -2.0, 0.9999998, -0.6666789, 0.5000355, -0.3992448, 0.33140627, -0.29832724,
            0.28615466, -0.17477551,
        ),
        sine=(1.5707964, -0.6459641, 0.07967723, -0.004580759),
        cosine=(1.0, -1.2336977, 0.2536024, -0.02041453),
    ),
    "float64": Polynomials(
        log=(
            -2.0, 0.9999999999999994, -0.6666666666665623, 0.5000000000002519,
            -0.40000000003476094, 0.3333333333249747, -0.2857142817486362, 0.2499999966112193,
            -0.22222244017623663, 0.20000036332721913, -0.18181166959452447, 0.16665104799185188,
            -0.15395416989751243, 0.14320513894502973, -0.13243245848818955, 0.12082289648107121,
            -0.11946933971625277, 0.13573933747272454, -0.1265051311941735, 0.056604984843678714,
        ),
        sine=(
            1.5707963267948966, -0.6459640975062444, 0.07969262624604771, -0.004681754132419163,
            0.00016044115139871308, -3.5986461151287666e-06, 5.634382998846429e-08,
        ),
        cosine=(
            1.0, -1.2337005501361553, 0.2536695078999563, -0.0208634807358061,
            0.0009192599536157858, -2.5200140982849634e-05, 4.655307344999256e-07,
        ),
    ),
}
# fmt: on
_LN_4 = 1.3862943611198906


def _operation(name: str) -> Callable[..., "Value"]:
    def method(self: "Value", *others: Any) -> "Value":
        operands = [each.code if isinstance(each, Value) else each for each in (self, *others)]
        return Value(self.apply, self.apply(name, *operands))

    return method


class Value:
    """An unsigned integer or a float in generated code.

    apply(operation, *operands) emits one operation. The first operand is always generated code;
    the others may be Python numbers, which take its type.
    """

    def __init__(self, apply: Callable[..., Any], code: Any) -> None:
        self.apply, self.code = apply, code

    __add__, __sub__, __mul__ = _operation("add"), _operation("sub"), _operation("mul")
    __and__, __or__, __xor__ = _operation("and_"), _operation("or_"), _operation("xor_")
    __lshift__, __rshift__ = _operation("shl"), _operation("lshr")
    and_or = _operation("and_or")  # self & a | b
    subtracted_from = _operation("subtracted_from")
    fma = _operation("fma")  # self * a + b, rounded once
    sqrt = _operation("sqrt")
    if_odd = _operation("if_odd")  # a if self is odd, else b
    to_float = _operation("to_float")  # the same number, as a float of the same width
    as_float, as_bits = _operation("as_float"), _operation("as_bits")  # the same bits
    # The 64-bit product of 32-bit words, and its halves.
    wide_product, high, low = _operation("wide_product"), _operation("high"), _operation("low")


def philox(counter: Sequence[Value], key: Sequence[Value]) -> tuple[Value, ...]:
    """Philox4x32-10: a block's four words."""
    w0, w1, w2, w3 = counter
    for _ in range(_ROUNDS):
        left, right = w0.wide_product(_MULTIPLIERS[0]), w2.wide_product(_MULTIPLIERS[1])
        w0, w2 = right.high() ^ w1 ^ key[0], left.high() ^ w3 ^ key[1]
        w1, w3 = right.low(), left.low()
        key = key[0] + _KEY_STEPS[0], key[1] + _KEY_STEPS[1]
    return w0, w1, w2, w3


def transform(distribution: str, dtype: np.dtype, a: Value, b: Value) -> tuple[Value, Value]:
    """Two neighbouring values of the stream, from two integers as wide as `dtype`."""
    if distribution == "bits":
        return a, b
    kind = Float(dtype)
    if distribution == "uniform":
        return _uniform(kind, a), _uniform(kind, b)
    return _normals(kind, a, b)


class Float:
    """The fields of a float type."""

    def __init__(self, dtype: np.dtype) -> None:
        self.dtype, self.polynomials = dtype, POLYNOMIALS[dtype.name]
        self.width = 8 * dtype.itemsize
        self.fraction = np.finfo(dtype).nmant
        self.exponent = self.width - 1 - self.fraction
        self.fraction_mask = (1 << self.fraction) - 1
        self.exponent_mask = (1 << self.exponent) - 1 << self.fraction
        self.sign_mask = 1 << self.width - 1
        self.ulp = 2.0**-self.fraction
        self.one = self.bits_of(1.0)

    def bits_of(self, number: float) -> int:
        return int(np.array(number, self.dtype).view(f"u{self.dtype.itemsize}"))


def _uniform(kind: Float, word: Value) -> Value:
    return (word >> kind.exponent).to_float() * (kind.ulp / 2)


def _normals(kind: Float, a: Value, b: Value) -> tuple[Value, Value]:
    """Box–Muller. The angle takes the low 24 or 53 bits of `b`, and the radius all the others."""
    radius = _radius(kind, a, b)
    radius = (b << kind.exponent).and_or(kind.sign_mask, radius.as_bits()).as_float()

    # t covers one quarter of the circle; the radius's sign and a swap reach the other three.
    t = b.and_or(kind.fraction_mask, kind.one | 1).as_float() - 1.5
    square = t * t
    cosine = _horner(square, kind.polynomials.cosine)
    sine = t * _horner(square, kind.polynomials.sine)
    return radius * b.if_odd(sine, cosine), radius * b.if_odd(cosine, sine)


def _radius(kind: Float, a: Value, b: Value) -> Value:
    """√(-2 ln u), where u lies in (0, 1) and has 40 or 75 random bits."""
    # No float holds that many, so u is kept as the exact sum of two. Rounding it would lose
    # the small radii, which come from u near 1. `fine` is an ulp too large, `coarse` too small.
    coarse = (a >> kind.exponent + 1 | kind.one).as_float() - (1 + kind.ulp)
    shift = kind.fraction - kind.exponent - 1
    half = 1 << shift - kind.exponent - 1
    rest = a << shift | b >> kind.width - shift
    fine = rest.and_or(kind.fraction_mask & -half, kind.bits_of(kind.ulp) | half).as_float()

    # u = (1 + f) / 2^n, with n held in the exponent's field.
    n = (coarse + fine).as_bits().subtracted_from(kind.bits_of(math.sqrt(2))) & kind.exponent_mask
    scale = (n + kind.one).as_float()
    f = fine.fma(scale, coarse.fma(scale, -1.0))
    return n.to_float().fma(_LN_4 * kind.ulp, f * _horner(f, kind.polynomials.log)).sqrt()


def _horner(x: Value, coefficients: Sequence[float]) -> Value:
    *others, next_highest, highest = coefficients
    return functools.reduce(x.fma, reversed(others), x.fma(highest, next_highest))
