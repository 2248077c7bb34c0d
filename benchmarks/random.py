"""Random fills."""

from collections.abc import Callable
from typing import Any

import numpy as np

from . import peers
from .harness import (
    Bandwidth,
    Count,
    Device,
    Job,
    Latency,
    WrongResult,
    kernel,
    sample_positions,
)

SEED = 0x0123456789ABCDEF
FLOATS = ["float32", "float64"]
# Bound by the call; in one core's cache; just enough for threads; in the last-level cache.
TINY, SMALL, THREADED, CACHED = (Count(1 << power) for power in (10, 13, 16, 21))
# The last makes 8 GiB of float64.
LARGE, *HUGE = (Count(1 << power) for power in (25, 28, 30))

_MEAN_AND_DEVIATION = {
    "bits": (2**31, 2**32 / 12**0.5),
    "uniform": (0.5, 1 / 12**0.5),
    "normal": (0.0, 1.0),
}


def exact_values(distribution: str, dtype: np.dtype, seed: int, at: np.ndarray) -> np.ndarray:
    """The stream at these positions by NumPy alone, as long doubles that are not rounded."""
    at, width, digits = at.astype(np.uint64), 8 * dtype.itemsize, 24 if dtype.itemsize == 4 else 53
    if distribution == "bits":
        return _integers(seed, at, width).astype(np.longdouble)
    if distribution == "uniform":
        return (_integers(seed, at, width) >> width - digits) / np.longdouble(2**digits)

    a, b = _integers(seed, at - at % 2, width), _integers(seed, at | 1, width)
    spare = 2 ** (width - digits)
    u, one_less_u = (
        (x + ((y >> digits) + np.longdouble(0.5)) / spare) / 2.0**width
        for x, y in ((a, b), (a ^ 2**width - 1, b ^ 2**width - 1))
    )
    radius = np.sqrt(-2 * np.where(u < 0.5, np.log(u), np.log1p(-np.minimum(one_less_u, 0.5))))
    quarter = 2 ** (digits - 1)
    angle = ((b % quarter | 1) / np.longdouble(quarter) - 0.5) * np.arccos(np.longdouble(0))
    sign = np.where(b & quarter, -1, 1)
    return sign * radius * np.where((b ^ at) & 1, np.sin(angle), np.cos(angle))


def _integers(seed: int, at: np.ndarray, width: int) -> np.ndarray:
    block, lane = np.divmod(at, 128 // width)
    high, low = np.divmod(block, 2**32)
    words, key = [low, high, 0 * low, 0 * low], [seed % 2**32, seed >> 32]
    for _ in range(10):
        left = np.divmod(words[0] * 0xD2511F53, 2**32)
        right = np.divmod(words[2] * 0xCD9E8D57, 2**32)
        words = [right[0] ^ words[1] ^ key[0], right[1], left[0] ^ words[3] ^ key[1], left[1]]
        key = [(key[0] + 0x9E3779B9) % 2**32, (key[1] + 0xBB67AE85) % 2**32]
    if width == 64:
        words = [words[1] << 32 | words[0], words[3] << 32 | words[2]]
    return np.choose(lane.astype(np.intp), words)


def _job(distribution: str, device: Device, out: Any) -> Job:
    def check(call: Callable) -> None:
        index = sample_positions(out.shape)
        device.poison(out, index)
        call()
        got = device.read(out, index)
        positions = np.ravel_multi_index(index, out.shape)
        exact = exact_values(distribution, out.dtype, SEED, positions)
        tolerance = 8 * np.finfo(out.dtype).eps if distribution == "normal" else 0
        if not (abs(got - exact) <= tolerance * abs(exact)).all():
            raise WrongResult("sampled positions differ from the stream")
        mean, deviation = _MEAN_AND_DEVIATION[distribution]
        scores = (got.astype(np.float64) - mean) / deviation
        if max(abs(scores.mean()), abs(scores.std() - 1)) > 5 / got.size**0.5:
            raise WrongResult(f"the mean is {got.mean()} and the deviation {got.std()}")

    name = f"random.{distribution}"
    memory = out.size >= LARGE
    return Job(kernel(name), (out, SEED), out.nbytes, check, memory, peers.of(name, device))


class _Fill(Bandwidth):
    version = 1
    axes = {"dtype": FLOATS, "size": [TINY, SMALL, THREADED, CACHED, LARGE, *HUGE]}
    default = [{"size": CACHED}, {"dtype": "float32", "size": LARGE}]

    def prepare(self, device: Device, dtype: str, size: int) -> Job:
        return _job(type(self).__name__.lower(), device, device.output(size, dtype))


class Bits(_Fill):
    axes = {**_Fill.axes, "dtype": ["uint32"]}
    default = [{"size": CACHED}]


class Uniform(_Fill):
    pass


class Normal(_Fill):
    # The GPU has a kernel for long fills, whose float64 arithmetic shows in no other case.
    default = [{"size": [CACHED, LARGE]}]


class Views(Bandwidth):
    """Arrays in which the stream's blocks do not fall on aligned 16 bytes."""

    _VIEWS: dict[str, Callable[[Any], Any]] = {
        "offset": lambda square: square.reshape(-1)[1:-1],
        "every other": lambda square: square.reshape(-1)[::2],
        "padded rows": lambda square: square[:, :-3],
        "short rows": lambda square: square.reshape(-1, 4)[:, :3],
        "transposed": lambda square: square[:-1, :-1].T,
        "channels": lambda square: square.reshape(-1, 4).T,
    }
    version = 1
    axes = {
        "view": list(_VIEWS),
        "distribution": ["uniform", "normal"],
        "dtype": FLOATS,
        "side": [Count(1000), Count(8192)],
    }
    default = [
        {
            "view": ["offset", "padded rows", "transposed", "channels"],
            "distribution": "uniform",
            "dtype": "float32",
            "side": 1000,
        }
    ]

    def prepare(self, device: Device, view: str, distribution: str, dtype: str, side: int) -> Job:
        return _job(distribution, device, self._VIEWS[view](device.output((side, side), dtype)))


class Call(Latency):
    version = 1
    axes = {"distribution": ["uniform", "normal"], "dtype": FLOATS, "size": [Count(16), TINY]}
    default = [{"distribution": "normal", "dtype": "float32", "size": TINY}]

    def prepare(self, device: Device, distribution: str, dtype: str, size: int) -> Job:
        return _job(distribution, device, device.output(size, dtype))
