"""What the probe kernels share.

A probe checks its arguments once and returns a call that only launches, since the checks would
hide the differences that it is there to show.
"""

import importlib
from collections.abc import Callable, Collection, Mapping
from typing import Any

from . import arguments, cuda
from .arguments import Array

Probe = Callable[[], None]


def backend(package: str, array: Array) -> Any:
    """A probe needs no fallback: `threads.run` brings its own."""
    return importlib.import_module(".cuda" if arguments.is_cuda(array) else ".cpu", package)


def check_choice(name: str, value: object, choices: Collection) -> None:
    if value not in tuple(choices):
        raise ValueError(f"{name} is {value!r}, but must be one of {', '.join(map(repr, choices))}")


def check_arrays(arrays: Mapping[str, Array], dtypes: tuple[str, ...], contiguous: bool) -> None:
    """A probe runs one fixed loop, so it refuses what other kernels take a slower path for.

    The last array is the one that is written.
    """
    arguments.check_same_place(arrays)
    arguments.check_alike(arrays)
    *_, (out_name, out) = arrays.items()
    arguments.check_dtype(out_name, out.dtype, dtypes)
    arguments.check_writable(out_name, out)
    for name, array in arrays.items():
        if contiguous and not array.flags.c_contiguous:
            raise ValueError(f"{name} must be C-contiguous, but has strides {array.strides}")
        check_aligned(name, array, array.itemsize)
        if any(stride % array.itemsize for stride in array.strides):
            raise ValueError(f"{name} has strides {array.strides}, which are not whole elements")
        if arguments.is_clobbered_by(array, out):
            raise ValueError(f"{name} overlaps {out_name}")


def check_aligned(name: str, array: Array, alignment: int) -> None:
    if array.size and arguments.address(array) % alignment:
        raise ValueError(f"{name} must start at a multiple of {alignment} bytes")


def launch(source: cuda.Source, grid: tuple, block: tuple, values: tuple, arrays: tuple) -> Probe:
    """A CUDA probe. It runs on its arrays' device and the stream current at each call."""
    device = arrays[0].device
    with device:
        kernel = cuda.kernel(source)

    def probe(_kept_alive: tuple = arrays) -> None:  # `values` may hold only their addresses
        if all(grid):
            with device:
                kernel(grid, block, values)

    return probe
