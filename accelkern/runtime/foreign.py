"""Calls with *foreign* arrays: those of any library but NumPy and CuPy that speaks DLPack.

The call is made again with NumPy or CuPy views in their place, so no back end knows of them.
"""

import functools
import importlib
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from . import dlpack
from .views import HOST

TENSOR, _DLPACK = "tensor", "dlpack"


class Parameters(NamedTuple):
    names: Sequence[str]
    written: int | None  # the position of the array that is written and returned, if it is given


def _kind_of(cls: type) -> str | None:
    """None unless the type's instances are foreign arrays."""
    cupy, torch = sys.modules.get("cupy"), sys.modules.get("torch")
    if issubclass(cls, np.ndarray) or (cupy and issubclass(cls, cupy.ndarray)):
        return None
    if torch and issubclass(cls, torch.Tensor):
        return TENSOR
    return _DLPACK if hasattr(cls, "__dlpack__") else None


kind_of: Callable[[type], str | None] = functools.lru_cache(maxsize=1024)(_kind_of)


@functools.cache
def _pytorch() -> Any:
    return importlib.import_module(".pytorch", __package__)


def call(function: Callable, parameters: Parameters, given: tuple, kinds: list) -> Any:
    """Call `function`, which takes NumPy and CuPy arrays. `kinds` is `kind_of` each argument."""
    names, written = parameters
    out = None if written is None else given[written]
    if _DLPACK in kinds:
        function = functools.partial(_through_dlpack, function, parameters)
        if TENSOR not in kinds:
            result = function(*given)
            return dlpack.like(given[kinds.index(_DLPACK)], result) if out is None else out

    pytorch, arguments, device = _pytorch(), list(given), HOST
    for at, kind in enumerate(kinds):
        if kind is TENSOR:
            arguments[at] = view = pytorch.view(names[at], given[at])
            if type(view) is not np.ndarray:
                device = view.data.device_id
    if device == HOST:
        result = function(*arguments)
    else:
        joins_cupy = sys.modules["cupy"].ndarray in map(type, given)
        result = pytorch.call_on_gpu(function, device, *arguments, joins_cupy=joins_cupy)
    if out is None:
        return (pytorch.from_host if device == HOST else pytorch.from_gpu)(result)
    if kind_of(type(out)) is TENSOR:
        pytorch.mark_as_written(out)
    return out


def _through_dlpack(function: Callable, parameters: Parameters, *given: Any) -> Any:
    """DLPack orders our work after the library's, but not its later work after ours. So we wait."""
    (names, written), arguments = parameters, list(given)
    positions = [at for at, each in enumerate(given) if kind_of(type(each))]

    def run(wait: Callable[[], None]) -> Any:
        capsules = []
        for at in positions:
            arguments[at], capsule = dlpack.view(names[at], given[at], at == written)
            capsules.append(capsule)
        try:
            return function(*arguments)
        finally:
            wait()

    device = max(dlpack.device_of(names[at], given[at]) for at in positions)
    if device == HOST:
        return run(lambda: None)

    import cupy

    with cupy.cuda.Device(device):
        return run(cupy.cuda.get_current_stream().synchronize)
