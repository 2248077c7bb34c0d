"""Copies of any dtype and strides, within one memory and between host and device."""

import importlib
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from ..runtime import arguments, host
from ..runtime.arguments import Array
from ..runtime.cuda import empty_like as cupy_empty_like
from . import bus, cuda, records

# By array type, once its back end is loaded. Each takes unchecked arguments, and declines with
# False unless they are plainly alike and apart; that keeps small calls short.
_short_ways: dict[type, Callable[[Any, Any], bool]] = {}
_bus_ways: dict[type, Callable[[Any, Any], bool]] = {}


def copy(src: Array, out: Array = None) -> Array:
    """A copy of `src`, of any fixed-size dtype."""
    if out is None:
        out = _empty_like(src)
    short_way = _short_ways.get(type(src))
    if short_way is None or not short_way(src, out):
        _copy_within(src, out)
    return out


def copy2d(src: Array, out: Array) -> Array:
    """Copy `src` to `out`, each in host, pinned host or device memory; returns `out`.

    On return a host destination is complete, and a host source may be reused.
    """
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
    _short_ways[type(src)] = backend.short_way()


def _check(src: Array, out: Array) -> None:
    arguments.check_array("src", src)
    arguments.check_array("out", out)
    if src.dtype != out.dtype or src.shape != out.shape:  # quicker than the call that names it
        arguments.check_same_kind({"src": src, "out": out})
    arguments.check_plain_bytes("src", src.dtype)
    arguments.check_writable("out", out)


def _empty_like(src: Array) -> Array:
    if type(src) is np.ndarray:
        return host.empty_like(src)
    arguments.check_array("src", src)
    return cupy_empty_like(src) if arguments.is_cuda(src) else host.empty_like(src)


def _backend(array: Array) -> ModuleType:
    return cuda if arguments.is_cuda(array) else importlib.import_module(".cpu", __package__)
