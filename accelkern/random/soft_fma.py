"""A fused multiply-add from plain operations, for CPUs that lack the instruction.

The C library's would be called once for each lane, and is not right on every system. This is Boldo
and Melquiond's method, which is correctly rounded unless a partial product under- or overflows.
"""

from .formulas import Float, Value


def fma(kind: Float, a: Value, b: Value, c: Value) -> Value:
    product, product_error = _exact_product(kind, a, b)
    total, total_error = _exact_sum(c, product)
    return total + _rounded_to_odd(kind, *_exact_sum(total_error, product_error))


def _exact_sum(a: Value, b: Value) -> tuple[Value, Value]:
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def _exact_product(kind: Float, a: Value, b: Value) -> tuple[Value, Value]:
    (a_high, a_low), (b_high, b_low) = _halves(kind, a), _halves(kind, b)
    product = a * b
    return product, a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low


def _halves(kind: Float, x: Value) -> tuple[Value, Value]:
    spread = x * (2.0 ** (kind.fraction // 2 + 1) + 1)
    high = spread - (spread - x)
    return high, x - high


def _rounded_to_odd(kind: Float, total: Value, error: Value) -> Value:
    """An odd last bit stands for the error, so that the next rounding sees no false tie."""
    bits, lost, magnitude = total.as_bits(), error.as_bits(), kind.sign_mask - 1
    inexact = ((lost & magnitude) + magnitude) >> kind.width - 1
    too_large = (bits ^ lost) >> kind.width - 1 & inexact
    return (bits - too_large | inexact).as_float()
