"""What a layout costs: aligned against packed vectors, and views against raw pointers."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .harness import Bandwidth, Count, Device, Job, Study, dtype_of, elementwise_check, kernel
from .harness.job import Call
from .stream import FLOATS, LARGE, SCALAR

VECTORS = 1 << 18
# The payload of each array where memory is measured.
BEYOND_CACHE_BYTES = 256 << 20
ALIGNED_WIDTHS = [2, 3, 4, 8, 16]


def _stream(a: np.ndarray) -> np.ndarray:
    return a + a.dtype.type(1)


def _compute(a: np.ndarray) -> np.ndarray:
    acc = a
    for _ in range(64):
        acc = acc * a + a
    return acc - a


def _one_to_seven(device: Device, shape: tuple[int, int], dtype: str) -> Any:
    """Every element of vector i is i % 7 + 1."""
    array = device.output(shape, dtype, slot=1)
    cycle = np.arange(1, 8).astype(array.dtype).repeat(shape[1])
    device.fill(array, np.tile(cycle, 512))  # long runs are quicker to copy
    return array


class _Vectors(Bandwidth):
    """After SYCL's comparison of vec and marray."""

    version = 1
    axes: dict[str, list] = {
        "dtype": ["int8", "int16", "int32", "int64", *FLOATS],
        "width": [2, 3, 4, 5, 6, 7, 8, 16, 32],
        "container": ["aligned", "packed"],
    }
    study = Study("container", baseline="aligned", highlight=1.5)

    @staticmethod
    def exists(width: int, container: str, **others: Any) -> bool:
        return container == "packed" or width in ALIGNED_WIDTHS


def _vector_job(
    device: Device, name: str, oracle: Callable, count: int, dtype: str, width: int, container: str
) -> Job:
    shape = count, 4 if (container, width) == ("aligned", 3) else width
    a, out = _one_to_seven(device, shape, dtype), device.output(shape, dtype)

    def probe(source: Any) -> Call:
        return kernel("layouts.vector_probe")(source, out, name, container, width)

    def check(call: Call) -> None:
        source = a
        if name == "compute" and dtype in FLOATS:  # the timed input overflows
            source = device.input(0, shape, dtype)
            call = probe(source)
        elementwise_check(device, out[:, :width], oracle, [source[:, :width]])(call)

    payload = count * width * a.itemsize
    return Job(probe(a), (), 2 * payload, check, memory=count != VECTORS)


class VectorStream(_Vectors):
    axes = {"size": ["256Ki vectors", "256 MiB"], **_Vectors.axes}
    # A width that only packs, and one that fills a GPU's widest load.
    default = [{"size": "256Ki vectors", "dtype": "float16", "width": [5, 8]}]

    def prepare(self, device: Device, size: str, dtype: str, width: int, container: str) -> Job:
        beyond_cache = BEYOND_CACHE_BYTES // (width * dtype_of(dtype).itemsize)
        count = beyond_cache if size == "256 MiB" else VECTORS
        return _vector_job(device, "stream", _stream, count, dtype, width, container)


class VectorCompute(_Vectors):
    default = [{"dtype": "int16", "width": 8}]

    def prepare(self, device: Device, dtype: str, width: int, container: str) -> Job:
        return _vector_job(device, "compute", _compute, VECTORS, dtype, width, container)


class ViewTriad(Bandwidth):
    """After alpaka's question of what indexing through an mdspan costs."""

    version = 1
    axes = {
        "dtype": ["float32", "float64"],
        # In the cores' own caches; in the last-level cache; in memory.
        "size": [Count(1 << 16), Count(1 << 20), LARGE],
        "rank": [2, 3],
        "form": ["raw", "strided", "unit stride"],
    }
    default = [{"dtype": "float32", "size": 1 << 20}]
    study = Study("form", baseline="raw")

    def prepare(self, device: Device, dtype: str, size: int, rank: int, form: str) -> Job:
        # As near to a square or a cube as powers of two come.
        shape = tuple(1 << (size.bit_length() - 1 + axis) // rank for axis in range(rank))
        b, c = (device.input(slot, shape, dtype) for slot in range(2))
        out = device.output(shape, dtype)
        s = out.dtype.type(SCALAR)
        check = elementwise_check(device, out, lambda b, c: b + s * c, [b, c])
        probe = kernel("layouts.view_probe")(b, c, SCALAR, out, form)
        return Job(probe, (), 3 * out.nbytes, check, memory=size >= LARGE)
