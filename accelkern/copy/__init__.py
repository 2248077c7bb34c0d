"""Copies of any dtype and strides, within one memory and between host and device."""

import importlib
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from ..runtime import arguments
from ..runtime.arguments import Array
from ..runtime.cuda import empty_like as cupy_empty_like
from . import bus, cuda, records

# For CuPy arrays, by the source's type, once a call has made them. Each takes unchecked arguments,
# and declines with False unless they are plainly alike and apart; that keeps small calls short.
_short_ways: dict[type, Callable[[Any, Any], bool]] = {}
_bus_ways: dict[type, Callable[[Any, Any], bool]] = {}


def copy(src: Array, out: Array = None) -> Array:
    """A copy of `src`, of any fixed-size dtype."""
    return _copy(src, out)


def copy2d(src: Array, out: Array) -> Array:
    """Copy `src` to `out`, each in host, pinned host or device memory; returns `out`.

    On return a host destination is complete, and a host source may be reused.
    """
    if out is None:
        arguments.check_array("out", out)
    return _copy2d(src, out)


def _copy_in_python(src: Array, out: Array) -> Array:
    if out is None:
        out = _empty_like(src)
    short_way = _short_ways.get(type(src))
    if short_way is None or not short_way(src, out):
        _copy_within(src, out)
    return out


def _copy2d_in_python(src: Array, out: Array) -> Array:
    short_way = (_short_ways if type(src) is type(out) else _bus_ways).get(type(src))
    if short_way is not None and short_way(src, out):
        return out
    if arguments.is_cuda(src) == arguments.is_cuda(out):
        _copy_within(src, out)
    else:
        _check(src, out)
        if src.nbytes:
            for pair in records.parts(src, out):
                bus.copy_checked(*pair)
            _bus_ways[type(src)] = bus.short_way()
    return out


# Once the CPU back end is loaded, its entry stands in front of each.
_copy: Callable = _copy_in_python
_copy2d: Callable = _copy2d_in_python


def _copy_within(src: Array, out: Array) -> None:
    arguments.check_same_place({"src": src, "out": out})
    _check(src, out)
    if src.nbytes == 0:
        return
    backend = _backend(src)
    if arguments.is_clobbered_by(src, out):
        src = copy(src)
    elif arguments.may_overlap(src, out):  # the very same elements
        return
    for pair in records.parts(src, out):
        backend.copy_checked(*pair)


def _check(src: Array, out: Array) -> None:
    arguments.check_array("src", src)
    arguments.check_array("out", out)
    if src.dtype != out.dtype or src.shape != out.shape:  # quicker than the call that names it
        arguments.check_alike({"src": src, "out": out})
    arguments.check_plain_bytes("src", src.dtype)
    arguments.check_writable("out", out)


def _empty_like(src: Array) -> Array:
    arguments.check_array("src", src)
    return cupy_empty_like(src) if arguments.is_cuda(src) else np.empty_like(src, subok=False)


def _backend(array: Array) -> ModuleType:
    """Also opens its short way in."""
    global _copy, _copy2d
    if arguments.is_cuda(array):
        _short_ways[type(array)] = cuda.short_way()
        return cuda
    cpu = importlib.import_module(".cpu", __package__)
    _copy, _copy2d = cpu.in_front_of(_copy_in_python), cpu.in_front_of(_copy2d_in_python)
    return cpu
