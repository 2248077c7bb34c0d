"""Cheap proofs that a call did its work."""

import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from . import arrays
from .device import Device
from .job import Call, Check, WrongResult

_SAMPLED = 1024
_AT_EACH_END = 16
# By the bytes in a float: room for another order of summing, and for a GPU's TF32 products.
_TOLERANCES = {2: 2**-6, 4: 2**-9, 8: 2**-26}


@functools.cache
def sample_positions(shape: tuple[int, ...]) -> tuple[np.ndarray, ...]:
    """Choose about a thousand positions at which to check an array.

    They include both ends, where heads and tails go wrong, and are the same in every process.

    Parameters
    ----------
    shape : tuple of int
        The array's shape.

    Returns
    -------
    tuple of numpy.ndarray
        An index with one array for each axis, for `Device.read` and `Device.poison`.
    """
    size = math.prod(shape)
    ends = np.arange(min(size, _AT_EACH_END))
    between = np.random.default_rng(0).integers(size, size=_SAMPLED)
    return np.unravel_index(np.unique(np.concatenate([ends, size - 1 - ends, between])), shape)


def expect_equal(got: np.ndarray, expected: np.ndarray) -> None:
    """Fail the case unless two arrays are equal.

    Parameters
    ----------
    got, expected : numpy.ndarray
        What the kernel gave, and what it should have.

    Raises
    ------
    WrongResult
        If any element differs. A NaN equals nothing, since it marks what was never written.
    """
    _expect_all(got == expected, got, expected)


def expect_close(got: float, expected: float, tolerance: float) -> None:
    """Fail the case unless a number is near the expected one.

    Parameters
    ----------
    got, expected : float
        What the kernel gave, and what it should have.
    tolerance : float
        The largest error allowed, as a share of `expected`.

    Raises
    ------
    WrongResult
        If the error is larger, or `got` is NaN.
    """
    if not abs(got - expected) <= tolerance * abs(expected):
        raise WrongResult(f"wrong result: {got} where NumPy has {expected}")


def elementwise_check(
    device: Device,
    out: Any,
    oracle: Callable[..., np.ndarray],
    inputs: Sequence[Any],
    tolerance: float = 0,
    change_inputs: bool = True,
) -> Check:
    """Make a check for a kernel that computes each element from the inputs' at that position.

    It looks at `sample_positions` only, so it is quick at any size. For the checked call it
    poisons the output there and moves the inputs' values among those positions, so that a kernel
    cannot pass by remembering an earlier call.

    Parameters
    ----------
    device : Device
        The one that `prepare` was given.
    out : array or None
        The array that the call writes, which may be one of the inputs. None if the call returns
        its result.
    oracle : callable
        Takes the sampled values of each input, as NumPy arrays, and returns the right results.
    inputs : sequence of arrays
        The call's inputs, each of the result's shape.
    tolerance : float, default 0
        The largest error allowed, as a share of each right result.
    change_inputs : bool, default True
        False for a call that works on copies of `inputs`, which a change would not reach.

    Returns
    -------
    callable
        A `check` for a `Job`.

    See Also
    --------
    result_check : For any other kernel that returns its result.

    Examples
    --------
    >>> check = elementwise_check(device, out, lambda a, b: a + b, [a, b])  # doctest: +SKIP
    """
    shape = tuple((inputs[0] if out is None else out).shape)
    is_in_place = any(array is out for array in inputs)
    changed = [array for array in inputs if change_inputs and array is not out]
    first_values: list[np.ndarray] = []
    checks = itertools.count()

    def check(call: Call) -> None:
        positions = sample_positions(shape)
        if is_in_place:  # the timed calls may have driven it to where a call changes nothing
            first_values[:] = first_values or [device.read(out, positions)]
            device.write(out, positions, first_values[0])
        # A kernel that skips unchanged work tends to judge by the ends, so later checks spare them.
        altered = _without_ends(positions) if next(checks) else positions
        with _changing(call, changed, altered, _rotated) as (call, now):
            expected = oracle(*[device.read(now(array), positions) for array in inputs])
            if out is not None and not is_in_place:
                device.poison(out, altered)
            result = call()
            if out is None:
                _expect_shape(result, shape)
            got = device.read(result if out is None else out, positions)
        if tolerance:
            _expect_within(got, expected, tolerance * abs(_widened(expected)))
        else:
            expect_equal(got, expected)

    return check


def result_check(
    device: Device,
    oracle: Callable[..., Any],
    inputs: Sequence[Any],
    tolerance: float | None = None,
    change_inputs: bool = True,
) -> Check:
    """Make a check for a kernel that returns its result: a sum, a sort, a matrix product.

    The oracle runs on the host, on the whole inputs. For a large elementwise kernel,
    ``elementwise_check(device, None, oracle, inputs)`` is much quicker. For the checked call the
    inputs are halved, so that a kernel cannot pass by remembering an earlier call. Integers are
    left alone where there are floats, since they tend to be indices.

    Parameters
    ----------
    device : Device
        The one that `prepare` was given.
    oracle : callable
        Takes the inputs as NumPy arrays, with 16-bit floats widened to float32, and returns what
        the call should: an array, a number, or a tuple of them.
    inputs : sequence of arrays
        The call's inputs.
    tolerance : float, optional
        The largest error allowed, as a share of the right result's largest element. The default
        is 2^-6, 2^-9 and 2^-26 for floats of 16, 32 and 64 bits, and 0 for integers.
    change_inputs : bool, default True
        False for a call that works on copies of `inputs`, or whose inputs must not be halved.

    Returns
    -------
    callable
        A `check` for a `Job`.

    Examples
    --------
    >>> check = result_check(device, lambda a, b: a @ b, [a, b])  # doctest: +SKIP
    """
    floats = [array for array in inputs if arrays.dtype(array).kind not in "biu"]
    changed = (floats or inputs) if change_inputs else []

    def check(call: Call) -> None:
        with _changing(call, changed, ..., _halved) as (call, now):
            expected = oracle(*[_widened(device.read(now(array))) for array in inputs])
            _expect_result(device, call(), expected, tolerance)

    return check


@contextlib.contextmanager
def _changing(
    call: Call, inputs: Sequence[Any], index: Any, change: Callable[[np.ndarray], np.ndarray]
) -> Iterator[tuple[Call, Callable[[Any], Any]]]:
    """Change the inputs' values at `index`, and restore them, since later cases share them.

    A JAX array cannot change, so the call gets another in its place. This yields the call to make,
    and a function that gives the array that now stands for an input.
    """
    arguments = call.args if isinstance(call, functools.partial) else ()
    passed = {arrays.address(argument) for argument in arguments} - {None}
    # A call that is passed other arrays may have been given a copy, which a change would miss.
    written = [
        array
        for array in inputs
        if arrays.is_writable(array) and (not passed or arrays.address(array) in passed)
    ]
    replaced = {
        id(array): array.at[index].set(change(arrays.read(array, index)))
        for array in inputs
        if arrays.is_jax(array) and any(array is argument for argument in arguments)
    }

    def now(array: Any) -> Any:
        return replaced.get(id(array), array)

    if replaced and isinstance(call, functools.partial):
        call = functools.partial(call.func, *map(now, arguments), **call.keywords)
    originals = [arrays.read(array, index) for array in written]
    try:
        for array, values in zip(written, originals, strict=True):
            arrays.write(array, index, change(values))
        yield call, now
    finally:
        for array, values in zip(written, originals, strict=True):
            arrays.write(array, index, values)


def _without_ends(positions: tuple[np.ndarray, ...]) -> tuple[np.ndarray, ...]:
    if len(positions[0]) < 4 * _AT_EACH_END:
        return positions
    return tuple(axis[_AT_EACH_END:-_AT_EACH_END] for axis in positions)


def _rotated(values: np.ndarray) -> np.ndarray:
    """Only values that the kernel is given anyway, so all are in its domain."""
    return np.roll(values, 1)


def _halved(values: np.ndarray) -> np.ndarray:
    """It keeps signs, order and ranges that include zero, and makes no integer zero."""
    if values.dtype.kind == "b":
        return values
    halves = values - values // 2 if values.dtype.kind in "iu" else values / 2
    return np.asarray(halves).astype(values.dtype)


def _expect_result(device: Device, result: Any, expected: Any, tolerance: float | None) -> None:
    if isinstance(expected, tuple):
        if not isinstance(result, tuple | list) or len(result) != len(expected):
            raise WrongResult(f"the call did not return {len(expected)} results, as NumPy does")
        for pair in zip(result, expected, strict=True):
            _expect_result(device, *pair, tolerance)
        return
    expected = np.asarray(expected)
    _expect_shape(result, expected.shape)
    got = np.asarray(result) if np.isscalar(result) else device.read(result)
    if tolerance is None:
        float_bytes = got.itemsize // 2 if got.dtype.kind == "c" else got.itemsize
        tolerance = 0 if got.dtype.kind in "biu" else _TOLERANCES.get(float_bytes, 2**-3)
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    both_nan = (got != got) & (expected != expected)
    _expect_within(got, expected, tolerance * largest, both_nan)


def _expect_shape(result: Any, shape: tuple[int, ...]) -> None:
    if not (hasattr(result, "shape") or np.isscalar(result)):
        raise WrongResult(f"the call returned {type(result).__name__}, not an array or a number")
    if (found := tuple(getattr(result, "shape", ()))) != shape:
        raise WrongResult(f"wrong result: its shape is {found} where NumPy has {shape}")


def _expect_within(got: np.ndarray, expected: np.ndarray, error: Any, excused: Any = False) -> None:
    is_right = (got == expected) | excused
    if np.any(error) and not is_right.all():
        with np.errstate(invalid="ignore"):
            is_right |= abs(_widened(got) * 1.0 - _widened(expected)) <= error
    _expect_all(is_right, got, expected)


def _expect_all(is_right: Any, got: np.ndarray, expected: np.ndarray) -> None:
    wrong = np.flatnonzero(np.logical_not(is_right))
    if wrong.size:
        example = np.broadcast_to(expected, got.shape).flat[wrong[0]]
        raise WrongResult(
            f"wrong result at {wrong.size} of {got.size} sampled positions, "
            f"such as {got.flat[wrong[0]]} where NumPy has {example}"
        )


def _widened(values: np.ndarray) -> np.ndarray:
    """NumPy sums 16-bit floats too roughly to judge by."""
    is_narrow_float = values.dtype.kind not in "biu" and values.itemsize <= 2
    return values.astype(np.float32) if is_narrow_float else values
