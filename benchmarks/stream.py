"""BabelStream-style kernels."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from . import peers
from .harness import (
    PERIOD,
    Bandwidth,
    Count,
    Device,
    Job,
    Latency,
    dtype_of,
    elementwise_check,
    expect_close,
    kernel,
    pattern,
)

SCALAR = 0.4
FLOATS = ["float16", "bfloat16", "float32", "float64"]
# Bound by the call; in one core's cache; just enough for threads; in the last-level cache.
TINY, SMALL, THREADED, CACHED = (Count(1 << power) for power in (10, 14, 17, 20))
LARGE = Count(1 << 25)
# Each makes arrays of 1 GiB of one width.
HUGE = [Count(1 << power) for power in (27, 28, 29)]

# What each kernel writes, by NumPy; its arrays; whether it takes a scalar.
_ELEMENTWISE: dict[str, tuple[Callable[..., Any], int, bool]] = {
    "copy": (lambda a: a, 1, False),
    "scale": (lambda a, s: s * a, 1, True),
    "add": (lambda a, b: a + b, 2, False),
    "triad": (lambda b, c, s: b + s * c, 2, True),
    "nstream": (lambda a, b, c, s: a + (b + s * c), 2, True),
}


def stream_job(name: str, device: Device, dtype: str, size: int) -> Job:
    function = kernel(name)
    if name == "dot":
        return _dot_job(function, device, dtype, size)
    inputs = [device.input(slot, size, dtype) for slot in range(_ELEMENTWISE[name][1])]
    out = device.output(size, dtype)
    if name == "nstream":
        device.fill(out, pattern(2, out.dtype))
        inputs.insert(0, out)
    return _elementwise_job(name, device, inputs, out)


def _elementwise_job(name: str, device: Device, inputs: list, out: Any) -> Job:
    oracle, _, takes_scalar = _ELEMENTWISE[name]
    scalars = [SCALAR] * takes_scalar
    typed = [out.dtype.type(scalar) for scalar in scalars]
    return Job(
        kernel(name),
        (*inputs, *scalars) if inputs[0] is out else (*inputs, *scalars, out),
        nbytes=(len(inputs) + 1) * out.nbytes,
        check=elementwise_check(device, out, lambda *values: oracle(*values, *typed), inputs),
        memory=out.size >= LARGE,
        peers=peers.of(name, device),
    )


def _dot_job(function: Callable, device: Device, dtype: str, size: int) -> Job:
    a, b = device.input(0, size, dtype), device.input(1, size, dtype)
    products = pattern(0, a.dtype).astype(np.float64) * pattern(1, a.dtype).astype(np.float64)
    tolerance = {"bfloat16": 2**-8, "float16": 2**-10, "float32": 2**-20, "float64": 2**-40}[dtype]
    # Doubling this many of the terms takes the sum out of an earlier call's tolerance.
    doubled = slice(math.ceil(4 * tolerance * size))

    def sum_of_first(terms: int) -> float:
        return terms // PERIOD * products.sum() + products[: terms % PERIOD].sum()

    def check(call: Callable) -> None:
        values = device.read(a, doubled)
        device.write(a, doubled, values + values)
        try:
            got = float(device.read(call().reshape(1))[0])
        finally:
            device.write(a, doubled, values)
        expect_close(got, sum_of_first(size) + sum_of_first(doubled.stop), tolerance)

    return Job(function, (a, b), 2 * a.nbytes, check, size >= LARGE, peers.of("dot", device))


class _Stream(Bandwidth):
    version = 1
    axes = {"dtype": FLOATS, "size": [TINY, SMALL, THREADED, CACHED, LARGE, *HUGE]}
    default = [{"dtype": "float64", "size": LARGE}, {"dtype": "float32", "size": [SMALL, CACHED]}]

    @staticmethod
    def exists(backend: str, dtype: str, size: int) -> bool:
        return (
            size not in HUGE or size * (2 if "16" in dtype else dtype_of(dtype).itemsize) == 1 << 30
        )

    def prepare(self, device: Device, dtype: str, size: int) -> Job:
        return stream_job(type(self).__name__.lower(), device, dtype, size)


class Copy(_Stream):
    pass


class Scale(_Stream):
    pass


class Add(_Stream):
    pass


class Triad(_Stream):
    # Each dtype has arithmetic of its own, which shows in the cache and hides behind memory.
    default = [*_Stream.default, {"size": THREADED}, {"dtype": "float16", "size": LARGE}]


class Nstream(_Stream):
    pass


class Dot(_Stream):
    default = [*_Stream.default, {"dtype": "float16", "size": THREADED}]


class Elementwise(Bandwidth):
    """A user's expression over five arrays, to set beside Triad."""

    version = 1
    axes = {"dtype": FLOATS, "size": [CACHED, LARGE]}
    default = [{"dtype": "float32", "size": CACHED}]

    def prepare(self, device: Device, dtype: str, size: int) -> Job:
        def formula(a: Any, b: Any, c: Any, d: Any, e: Any) -> Any:
            return (a + b) * c - abs(d) / e

        inputs = [device.input(slot, size, dtype) for slot in range(5)]
        out = device.output(size, dtype)
        check = elementwise_check(device, out, formula, inputs)
        fused = kernel("elementwise")(formula)
        return Job(fused, (*inputs, out), 6 * out.nbytes, check, memory=size >= LARGE)


class Views(Bandwidth):
    """Triad over data that is not one aligned run."""

    _VIEWS: dict[str, Callable[[Any], Any]] = {
        "offset": lambda square: square.reshape(-1)[1:-1],
        "every other": lambda square: square.reshape(-1)[::2],
        "padded rows": lambda square: square[:, :-3],
        "transposed": lambda square: square[:-1, :-1].T,
        "short rows": lambda square: square.reshape(-1, 8)[:, 1:-1],
    }
    version = 1
    axes = {"view": list(_VIEWS), "dtype": FLOATS, "side": [Count(1000), Count(4096)]}
    default = [{"dtype": "float32", "side": 1000}]

    def prepare(self, device: Device, view: str, dtype: str, side: int) -> Job:
        b, c = (self._VIEWS[view](device.input(slot, (side, side), dtype)) for slot in range(2))
        return _elementwise_job("triad", device, [b, c], device.output(b.shape, dtype))


class Call(Latency):
    version = 1
    axes = {"kernel": [*_ELEMENTWISE, "dot"], "dtype": FLOATS}
    default = [{"dtype": "float64"}]

    def prepare(self, device: Device, kernel: str, dtype: str) -> Job:
        return stream_job(kernel, device, dtype, TINY)


class AllocatingCall(Latency):
    """Without `out`."""

    version = 1
    axes = {"kernel": ["copy", "add"]}

    def prepare(self, device: Device, kernel: str) -> Job:
        job = stream_job(kernel, device, "float64", TINY)
        inputs = job.arguments[:-1]
        check = elementwise_check(device, None, _ELEMENTWISE[kernel][0], inputs)
        rivals = peers.of(f"{kernel} anew", device)
        return dataclasses.replace(job, arguments=inputs, check=check, peers=rivals)


class ViewCall(Latency):
    """Triad over a thousand elements that are not one run."""

    version = 1
    axes = {"view": ["every other", "padded rows", "transposed"]}
    default = [{"view": "padded rows"}]

    def prepare(self, device: Device, view: str) -> Job:
        return Views().prepare(device, view, "float32", 32)
