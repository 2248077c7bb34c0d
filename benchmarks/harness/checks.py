"""Cheap proofs that a call did its work."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .device import Device
from .job import Call

_SAMPLED = 1024
_AT_EACH_END = 16


class WrongResult(AssertionError):
    pass


@functools.cache
def sample_positions(shape: tuple[int, ...]) -> tuple[np.ndarray, ...]:
    """An index of both ends, where heads and tails go wrong, and of places in between."""
    size = math.prod(shape)
    ends = np.arange(min(size, _AT_EACH_END))
    between = np.random.default_rng(0).integers(size, size=_SAMPLED)
    return np.unravel_index(np.unique(np.concatenate([ends, size - 1 - ends, between])), shape)


def expect_equal(got: np.ndarray, expected: np.ndarray) -> None:
    wrong = np.flatnonzero(got != expected)
    if wrong.size:
        raise WrongResult(
            f"wrong result at {wrong.size} of {got.size} sampled positions, "
            f"such as {got.flat[wrong[0]]} where NumPy has {expected.flat[wrong[0]]}"
        )


def expect_close(got: float, expected: float, tolerance: float) -> None:
    if not abs(got - expected) <= tolerance * abs(expected):
        raise WrongResult(f"wrong result: {got} where NumPy has {expected}")


def elementwise_check(
    device: Device, out: Any, oracle: Callable[..., np.ndarray], inputs: Sequence[Any]
) -> Callable[[Call], None]:
    """A check that the call writes oracle(*inputs) to `out`, which may be one of the inputs."""

    def check(call: Call) -> None:
        positions = sample_positions(out.shape)
        if not any(array is out for array in inputs):
            device.poison(out, positions)
        expected = oracle(*[device.read(array, positions) for array in inputs])
        call()
        expect_equal(device.read(out, positions), expected)

    return check
