import copy
import math
import pickle

import numpy as np
import pytest

import accelkern as ak
from tests.arrays import FLOATS, any_bits, assert_same_bits, moderate, put
from tests.runtime.test_processes import python

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.mark.parametrize("dtype", [*FLOATS, "int8", "uint16", "int32", "uint64", "int64"])
def test_every_operation_equals_numpy(xp, dtype):
    number = np.dtype(dtype).type

    def formula(a, s, b, t):
        value = abs(number(3) - a * s) * -b + (+a) * t - abs(b)
        return value / (b - number(2)) + number(1) / a if dtype in FLOATS else value

    kernel = ak.elementwise(formula)
    for make in any_bits, moderate:
        a, b = make(70_001, dtype), make(70_001, dtype, 1)
        expected = formula(a, number(5), b, number(7))
        assert_same_bits(kernel(put(xp, a), 5, put(xp, b), 7), expected)
    assert_same_bits(kernel(put(xp, a)[::-3], 5, put(xp, b)[::-3], 7), expected[::-3])


def test_is_called_like_a_stream_kernel(xp):
    @ak.elementwise
    def blend(x, y, weight=0.25):
        """Mix two arrays."""
        return x * (1 - weight) + y * weight

    x, y, out = xp.full(9, 4.0), xp.full(9, 8.0), xp.zeros(9)
    assert blend.__doc__ == "Mix two arrays."
    assert blend(x, y).tolist() == [5] * 9
    assert blend(x, y, 0.5, out) is out and out.tolist() == [6] * 9
    assert blend(y=y, x=x, weight=xp.ones(9), out=x).tolist() == [8] * 9
    with pytest.raises(ValueError, match="x has shape"):
        blend(x, y[:3])
    with pytest.raises(TypeError, match="y must be a NumPy, CuPy or DLPack array, not list"):
        blend(x, [1] * 9)
    with pytest.raises(TypeError, match="at least one array"):
        blend(1, 2)


def test_a_constant_result_and_signed_zeros(xp):
    assert ak.elementwise(lambda x: 2)(xp.zeros(70)).tolist() == [2] * 70
    assert_same_bits(ak.elementwise(lambda x: x * 0.0 * -0.0)(xp.ones(3)), np.full(3, -0.0))


def test_constants_that_print_alike_stay_apart(xp):
    p, q = np.array(0.1234567891), np.array(0.1234567892)
    assert ak.elementwise(lambda x: x * p - x * q)(xp.ones(1)).tolist() == [p - q]


def test_constants_are_fixed_for_every_dtype(xp):
    factor = np.array(2.0)
    times = ak.elementwise(lambda x: x * factor)
    times(xp.ones(1, "f8"))
    factor[...] = 3
    assert times(xp.ones(1, "f4")).tolist() == [2]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x if x else -x, "branches on a value"),
        (lambda x: max(x, 0), "compares or branches"),
        (lambda x: 1 if x == 0 else x, "compares or branches"),
        (lambda x: x**2, r"uses \*\*"),
        (lambda x: x // 2, "uses //"),
        (lambda x: x & 1, "unsupported operand"),
        (lambda x: np.sqrt(x), "calls numpy.sqrt"),
        (lambda x: np.where(x, 1, 2), "calls a NumPy function"),
        (lambda x: math.sin(x), "as a Python number"),
        (lambda x: x.sum(), "uses .sum"),
        (lambda x: x[0], "indexes"),
        (lambda x: x + np.ones(4), "an array that is no argument"),
        (lambda x: (x, x), "returns tuple"),
        (lambda x: x / 2, "uses /, whose result is no int64"),
        (lambda x: x * 0.5, "a constant is 0.5"),
        (lambda x, out: x, "`out` is added"),
        (lambda *x: x[0], "must be a positional one"),
    ],
)
def test_what_cannot_be_compiled_is_named(function, message):
    with pytest.raises(TypeError, match=message):
        ak.elementwise(function)(np.arange(4))


def test_a_huge_expression_is_refused():
    with pytest.raises(ValueError, match="at most 1000 operations"):
        ak.elementwise(lambda x: sum([x] * 2000))(np.ones(4))


def test_a_kernel_within_a_kernel_gives_the_bits_of_two_calls(xp):
    blend = ak.elementwise(lambda x, y, weight: x * (1 - weight) + y * weight)
    fused = ak.elementwise(lambda x, y: blend(x, y, 0.9) - x)
    x, y = np.random.default_rng(0).random((2, 1000), np.float32)
    weight = np.float32(0.9)
    for _ in range(2):
        assert_same_bits(fused(put(xp, x), put(xp, y)), x * (1 - weight) + y * weight - x)


def accumulate(total, term):
    total += term


def through_a_helper(x, y, s):
    t = x * s
    accumulate(t, y)
    return t


def through_an_alias(x, y, s):
    t = x * s
    alias, earlier = t, t * 1
    t += y
    t *= t
    alias -= s
    t /= y
    return alias + earlier


def on_copies(x, y, s):
    t = x * s
    first, second, third = +t, copy.copy(x), copy.deepcopy(t)
    first += y
    second *= y
    third -= y
    return t + first * second - third * x


def on_scalars(x, y, s):
    k = s * 2
    old_s, old_k = s, k
    s += 1
    k *= x
    alias = k
    k -= y
    return alias * old_s + old_k * s


def on_the_result_of_a_kernel(x, y, s):
    t = x * s
    same = ak.elementwise(lambda x: x)(t)
    same += y
    return t * same


@pytest.mark.parametrize(
    "function",
    [through_a_helper, through_an_alias, on_copies, on_scalars, on_the_result_of_a_kernel],
)
def test_in_place_operators_on_intermediates_act_as_in_numpy(xp, function):
    x, y = moderate((2, 100), "float32")
    expected = function(x, y, np.float32(3))
    assert_same_bits(ak.elementwise(function)(put(xp, x), put(xp, y), 3), expected)


OUTER = np.zeros(4)


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        *[(f"y {sign}= 2 * x", rf"changes an argument with \{sign}=") for sign in "+-*/"],
        ("alias = y; alias += x", "changes an argument"),
        ("accumulate(y, x)", "changes an argument"),
        ("ak.elementwise(accumulate)(x * 2, y)", "changes an argument"),
        ("t = x * 2; t **= 2", r"uses \*\*"),
        ("t = x * 2; t //= 2", "uses //"),
        ("t = x * 2; t %= 2", "uses // or %"),
        *[(f"t = x * 2; t {sign}= y", "unsupported operand") for sign in [*"&|^@", "<<", ">>"]],
        ("y[...] = x", "assigns to elements"),
        ("t = x * 2; t[:] = y", "assigns to elements"),
        ("np.add(x, y, out=y)", "uses out="),
        ("np.negative(x, x * 2)", "uses out="),
        ("np.add(1, 2, out=y)", "uses out="),
        ("np.add.at(y, 0, x)", "calls numpy.add"),
        ("np.copyto(y, x)", "calls a NumPy function"),
        ("y.fill(0)", "uses .fill"),
        ("y.real = x", "assigns to .real"),
        ("accumulate(OUTER, x)", "changes an outer array"),
        ("OUTER[:] = x", "calls a NumPy function"),
        ("ak.elementwise(lambda x: x)(x, out=y)", "calls a kernel with out="),
    ],
)
def test_any_other_write_is_refused(statement, message):
    scope = dict(globals())
    exec(f"def function(x, y): {statement}; return y", scope)
    x, y = np.ones((2, 4))
    with pytest.raises(TypeError, match=message):
        ak.elementwise(scope["function"])(x, y)
    assert x.tolist() == y.tolist() == [1] * 4 and not OUTER.any()


def test_a_kernel_from_a_script_travels_through_cloudpickle():
    sent = python("""
        import cloudpickle

        FACTOR = 3
        double = ak.elementwise(lambda x: 2 * x)

        @ak.elementwise
        def blend(x, y, weight=0.5):
            "Mix two arrays."
            return double(x) * weight + FACTOR * y

        print(cloudpickle.dumps(blend).hex())
        blend(x[:4], x[:4]), double(x[:4])
        print(cloudpickle.dumps(blend).hex())
    """)
    before_a_call, after_a_call = (pickle.loads(bytes.fromhex(line)) for line in sent.split())
    for kernel in before_a_call, after_a_call, after_a_call:
        assert kernel(np.ones(2), y=np.arange(2.0)).tolist() == [1, 4]
        assert kernel.__doc__ == "Mix two arrays."


@ak.elementwise
def square(x):
    return x * x


def test_a_kernel_from_a_module_is_pickled_by_its_name():
    square(np.ones(2))
    assert pickle.loads(pickle.dumps(square)) is square
