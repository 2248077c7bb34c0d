"""scatter_add and bincount, over the number of bins and the distribution of the indices."""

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
    dtype_of,
    kernel,
    pattern,
    sample_positions,
)

# Bound by the call; too few for threads; in the last-level cache; beyond it.
TINY, SMALL, CACHED, LARGE = (Count(1 << power) for power in (7, 14, 20, 25))
# Up to 32Ki bins fit in a GPU's shared memory and 1Mi in a last-level cache; 64Mi fit in neither.
ONE, FEW, SOME, MANY, MILLION, HUGE = (Count(1 << power) for power in (0, 6, 12, 15, 20, 26))
BINS = [ONE, FEW, SOME, MANY, MILLION, HUGE]
DISTRIBUTIONS = ["uniform", "zipf", "sorted"]
INDEX_TYPES = ["int32", "int64"]
DTYPES = ["float16", "float32", "float64", "int32", "int64"]
# The first bin then takes a fifth of the updates.
ZIPF_EXPONENT = 1.2


def indices_of(device: Device, size: int, index: str, bins: int, distribution: str) -> Any:
    """Made once for the cases that share them."""
    key = size, index, bins, distribution
    held: dict[tuple, Any] = device.once(("scatter indices", size), dict)
    if key not in held:
        if size >= LARGE:  # all of them together would take several gigabytes
            held.clear()
        held[key] = _make_indices(device, *key)
    return held[key]


def _make_indices(device: Device, size: int, index: str, bins: int, distribution: str) -> Any:
    def uniform() -> Any:
        return device.xp.asarray(np.random.default_rng(0).integers(2**32, size=size, dtype="u4"))

    def zipf() -> Any:
        # Rounding a power law, which is far quicker than rejection sampling and as skewed.
        ranks = ((words + 1.0) / 2**32) ** (1 / (1 - ZIPF_EXPONENT)) / 2 - 0.5
        return device.xp.minimum(ranks, 2.0**62).astype(np.int64).astype(np.uint32)

    words = device.once(("scatter words", size), uniform)
    if distribution == "zipf":
        words = device.once(("scatter ranks", size), zipf)
    indices = (words % np.uint32(bins)).astype(index)
    if distribution == "sorted":
        indices.sort()
    return indices


def _values_of(device: Device, size: int, dtype: str) -> Any:
    if dtype != "float16":
        return device.input(0, size, dtype)
    values = device.output(size, dtype, slot=1)
    device.fill(values, pattern(0, values.dtype) / 16)  # so that all fit in one finite bin
    return values


class _Sums:
    """Checks bins that the updates reach, and others, against the array library's float64 sums.

    That library takes far longer than the kernel, so it sums only once. Some updates go to other
    bins in the checked calls than in the timed ones, so that remembering those does not pass.
    """

    def __init__(self, device: Device, indices: Any, values: Any) -> None:
        self._device, self._indices, self._values = device, indices, values
        self._positions = sample_positions(indices.shape)
        self._before = device.read(indices, self._positions)
        # Only upward, so that the largest index stays, and with it the length of a bincount.
        self._moved = np.maximum(self._before, np.roll(self._before, 1))
        self._expected: dict[tuple, tuple[np.ndarray, np.ndarray]] = {}

    def check(self, call: Callable[[], Any], start: int = 0) -> None:
        """`call` returns the bins, which held `start` before it."""
        self._device.write(self._indices, self._positions, self._moved)
        try:
            got = call()
            if got.shape not in self._expected:
                self._expected[got.shape] = self._sum(got.shape)
        finally:
            self._device.write(self._indices, self._positions, self._before)
        _expect_sums(self._device, got, *self._expected[got.shape], start)

    def _sum(self, shape: tuple[int]) -> tuple[np.ndarray, np.ndarray]:
        bins = np.union1d(self._before, *sample_positions(shape))
        xp, indices, places = self._device.xp, self._indices, bins
        if shape[0] > 16 * indices.size:  # then it is quicker to number the bins that are in use
            _, indices = xp.unique(xp.concatenate([indices, xp.asarray(bins)]), return_inverse=True)
            indices, places = indices[: -bins.size], self._device.read(indices[-bins.size :])
        expected = np.zeros(bins.size)
        sums = xp.bincount(indices, self._values)
        present = places < sums.size
        expected[present] = self._device.read(sums, places[present])
        return bins, expected


def _expect_sums(
    device: Device, got: Any, bins: np.ndarray, expected: np.ndarray, start: int
) -> None:
    found = device.read(got, bins).astype(np.float64)
    # A float32 sum may lose 2^-24 of itself with each term, and terms are at least 2^-8. Taking
    # millions of them one by one, it drifts by a percent or two.
    drift: Any = np.minimum(2**-20 + expected * 2**-16, 2**-5)
    tolerance = {"float16": 2**-5, "float32": drift, "float64": 2**-30}.get(got.dtype.name, 0)
    expected = expected + start
    if got.dtype == np.int32:
        expected = expected.astype(np.int64).astype(np.int32)
    wrong = np.flatnonzero(~(abs(found - expected) <= tolerance * abs(expected)))
    if wrong.size:
        first = wrong[0]
        raise WrongResult(f"bin {bins[first]} holds {found[first]} instead of {expected[first]}")


def scatter_job(device: Device, indices: Any, bins: int, dtype: str) -> Job:
    values, out = _values_of(device, indices.size, dtype), device.output(bins, dtype)
    sums = _Sums(device, indices, values)

    def check(call: Any) -> None:
        def updated() -> Any:
            call()
            return out

        # Floats start from zero, beside which no term can hide in the tolerance.
        start = 7 if dtype_of(dtype).kind == "i" else 0
        out.fill(start)
        sums.check(updated, start)

    nbytes, memory = indices.nbytes + values.nbytes, indices.size >= LARGE
    arguments, rivals = (out, indices, values), peers.of("scatter_add", device)
    return Job(kernel("scatter_add"), arguments, nbytes, check, memory, rivals, indices.size)


def bincount_job(device: Device, indices: Any, weights: str) -> Job:
    values = None if weights == "none" else _values_of(device, indices.size, weights)
    return Job(
        kernel("bincount"),
        (indices, values),
        nbytes=indices.nbytes + (0 if values is None else values.nbytes),
        check=_Sums(device, indices, values).check,
        memory=indices.size >= LARGE,
        peers=peers.of("bincount", device),
        updates=indices.size,
    )


# The slowest-changing axes come first, so that cases with the same indices follow each other.
_INDEX_AXES: dict[str, list] = {
    "size": [SMALL, CACHED, LARGE],
    "index": INDEX_TYPES,
    "bins": BINS,
    "distribution": DISTRIBUTIONS,
}
_WITH_HUGE_BINS = (LARGE, "uniform"), (LARGE, "sorted"), (CACHED, "zipf"), (SMALL, "uniform")


def _exists(size: int, index: str, bins: int, distribution: str, **others: Any) -> bool:
    if bins == HUGE:
        return index == "int32" and (size, distribution) in _WITH_HUGE_BINS
    return (bins > 1 or distribution == "uniform") and (size == LARGE or index == "int32")


def _case(backend: str, size: int, bins: int, distribution: str, **others: str) -> dict[str, Any]:
    named = {"backend": backend, "size": size, "bins": bins, "distribution": distribution}
    return {"index": "int32", **named, **others}


class ScatterAdd(Bandwidth):
    version = 1
    exists = staticmethod(_exists)
    axes = {**_INDEX_AXES, "dtype": DTYPES}
    default = [
        _case("cpu", CACHED, ONE, "uniform", dtype="float32"),
        _case("cpu", CACHED, FEW, "uniform", dtype="float32"),
        _case("cpu", CACHED, SOME, "uniform", dtype="float16"),
        _case("cpu", CACHED, SOME, "sorted", dtype="int64"),
        _case("cpu", CACHED, MANY, "zipf", dtype="float32"),
        _case("cpu", CACHED, MILLION, "uniform", dtype="float64"),
        _case("cpu", CACHED, HUGE, "zipf", dtype="float32"),
        _case("cpu", CACHED, MILLION, "sorted", dtype="float16"),
        _case("cpu", SMALL, SOME, "uniform", dtype="int32"),
        _case("cpu", SMALL, MILLION, "uniform", dtype="float16"),
        _case("cuda", LARGE, FEW, "uniform", dtype="float32"),
        _case("cuda", LARGE, MANY, "zipf", dtype="float32"),
        _case("cuda", LARGE, MANY, "uniform", dtype="int64"),
        _case("cuda", LARGE, MILLION, "uniform", dtype="float32"),
        _case("cuda", LARGE, MILLION, "zipf", dtype="float32"),
        _case("cuda", LARGE, MILLION, "sorted", dtype="float32"),
        _case("cuda", LARGE, HUGE, "uniform", dtype="float16"),
        _case("cuda", LARGE, HUGE, "uniform", dtype="float32"),
        _case("cuda", SMALL, HUGE, "uniform", dtype="float16"),
        _case("cuda", CACHED, MILLION, "uniform", dtype="float64"),
        _case("cuda", SMALL, MILLION, "uniform", dtype="float16"),
    ]

    def prepare(self, device: Device, dtype: str, **case: Any) -> Job:
        return scatter_job(device, indices_of(device, **case), case["bins"], dtype)


class Bincount(Bandwidth):
    version = 1
    exists = staticmethod(_exists)
    axes = {**_INDEX_AXES, "weights": ["none", *DTYPES]}
    default = [
        _case("cpu", CACHED, SOME, "uniform", weights="none"),
        _case("cpu", CACHED, FEW, "uniform", weights="float32"),
        _case("cuda", LARGE, SOME, "uniform", weights="none"),
        _case("cuda", LARGE, SOME, "uniform", weights="float32"),
    ]

    def prepare(self, device: Device, weights: str, **case: Any) -> Job:
        return bincount_job(device, indices_of(device, **case), weights)


class Call(Latency):
    """On a GPU these calls include the wait for the verdict on the indices."""

    version = 1
    axes = {"kernel": ["scatter_add", "bincount"], "index": INDEX_TYPES, "dtype": DTYPES}
    default = [{"index": "int64", "dtype": "float64"}]

    def prepare(self, device: Device, kernel: str, index: str, dtype: str) -> Job:
        indices = indices_of(device, TINY, index, FEW, "uniform")
        if kernel == "bincount":
            return bincount_job(device, indices, dtype)
        return scatter_job(device, indices, FEW, dtype)
