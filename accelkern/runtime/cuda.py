"""Turns .cu files into CuPy RawKernels. Importing this needs neither CuPy nor a GPU."""

import functools
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

OPTIONS = ("-std=c++17",)

_LOCAL_INCLUDE = re.compile(r'^#include "(.+)"$', re.MULTILINE)


class Source(NamedTuple):
    """One instantiation of a kernel: all that the compiler sees."""

    name: str
    text: str


def source(file: Path, name: str, **macros: object) -> Source:
    """`file` with `macros` defined, and with NAME defined as its kernel's name."""
    definitions = [f"#define {key} {value}\n" for key, value in {"NAME": name, **macros}.items()]
    return Source(name, "".join(definitions) + _with_headers(file))


@functools.cache
def _with_headers(file: Path) -> str:
    # CuPy's cache sees only the text that it is given, and would miss an edit to a header.
    text = file.read_text(encoding="utf-8")
    return _LOCAL_INCLUDE.sub(lambda match: _with_headers(file.parent / match[1]), text)


@functools.cache
def kernel(source: Source) -> Any:
    """The RawKernel, which checks neither its arguments' types nor their device."""
    import cupy

    raw = cupy.RawKernel(source.text, source.name, OPTIONS)
    try:
        raw.compile()
    except OSError:  # CuPy gives up where it cannot write its cache
        os.environ["CUPY_CACHE_IN_MEMORY"] = "1"
        raw.compile()
    return raw


def cached_plans(plan: Callable[..., tuple | None]) -> Any:
    """Remembers what `plan` gives, as plain tuples: a named one takes 50 ns longer to unpack."""
    return functools.lru_cache(maxsize=1024)(lambda *key: (made := plan(*key)) and tuple(made))


@functools.cache
def device_attribute(device: int, name: str) -> int:
    import cupy

    return cupy.cuda.Device(device).attributes[name]


def empty_like(array: Any) -> Any:
    cupy = sys.modules["cupy"]  # an import statement would take longer than the rest
    if array._c_contiguous and array.data.device_id == cupy.cuda.runtime.getDevice():
        return cupy.ndarray(array.shape, array.dtype)
    with array.device:
        return cupy.empty_like(array)


def divisor(value: int) -> tuple[int, int, int]:
    """With the multiplier and shift that divide numbers below 2^31 by it: see divisor.cuh."""
    shift = (value - 1).bit_length()
    return value, (((1 << shift) - value) << 32) // value + 1, shift


def struct(*words: int) -> Any:
    """A parameter that is a struct of int64. Keep it: RawKernel takes 3 µs to convert an array."""
    import cupy

    return cupy.cuda.function.CNumpyArray(np.array(words, np.int64).view(f"V{8 * len(words)}"))
