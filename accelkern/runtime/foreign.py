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

_TENSOR, _DLPACK = "tensor", "dlpack"


class Parameters(NamedTuple):
    names: Sequence[str]
    written: int | None  # the position of the array that is written and returned, if it is given


def _kind_of(cls: type) -> str | None:
    """None unless the type's instances are foreign arrays."""
    cupy, torch = sys.modules.get("cupy"), sys.modules.get("torch")
    if issubclass(cls, np.ndarray) or (cupy and issubclass(cls, cupy.ndarray)):
        return None
    if torch and issubclass(cls, torch.Tensor):
        return _TENSOR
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
        if _TENSOR not in kinds:
            result = _as_array(function(*given))
            return dlpack.like(given[kinds.index(_DLPACK)], result) if out is None else out

    pytorch, arguments, device = _pytorch(), list(given), HOST
    for at, kind in enumerate(kinds):
        if kind is _TENSOR:
            arguments[at] = view = pytorch.view(names[at], given[at])
            if type(view) is not np.ndarray:
                device = view.data.device_id
    if device == HOST:
        result, as_tensor = function(*arguments), pytorch.from_host
    else:
        result, as_tensor = _as_pytorch_would(function, arguments, given, device)
    if out is None:
        return as_tensor(_as_array(result))
    if kind_of(type(out)) is _TENSOR:
        pytorch.mark_as_written(out)
    return out


def _as_array(result: Any) -> Any:
    return np.asarray(result) if isinstance(result, np.generic) else result


def _as_pytorch_would(
    function: Callable, arguments: list, given: tuple, device: int
) -> tuple[Any, Callable]:
    """Runs on PyTorch's stream and with its memory. Also gives what makes a tensor of a result."""
    cupy, pytorch = sys.modules["cupy"], _pytorch()
    cuda = cupy.cuda
    if device != cuda.runtime.getDevice():
        with cuda.Device(device):
            return _as_pytorch_would(function, arguments, given, device)
    stream, allocator = pytorch.current_stream(device), pytorch.Allocator(cuda, device)
    with cuda.using_allocator(allocator):
        if stream.ptr == cuda.get_current_stream().ptr:
            result = function(*arguments)
        else:
            result = _on_stream(stream, function, arguments, cupy.ndarray in map(type, given))
    return result, allocator.tensor


def _on_stream(stream: Any, function: Callable, arguments: list, joins_cupy: bool) -> Any:
    """`joins_cupy` also puts the work in order on CuPy's current stream."""
    of_cupy = sys.modules["cupy"].cuda.get_current_stream()
    if joins_cupy:
        stream.wait_event(of_cupy.record())
    with stream:
        result = function(*arguments)
    if joins_cupy:
        of_cupy.wait_event(stream.record())
    return result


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
