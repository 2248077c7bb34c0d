"""The table of peers: for each kernel, the fastest honest routes that other libraries offer.

An entry takes the arguments of our own call and returns a call that does the same work. Whatever
can be done ahead, such as wrapping arrays or allocating, is done outside that call.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from .harness import Device, Skip

Peer = Callable[..., Callable[[], Any]]


def of(kernel: str, device: Device) -> dict[str, Peer]:
    return {
        name: peer for name, (backends, peer) in PEERS[kernel].items() if device.name in backends
    }


def tensor(array: Any) -> Any:
    """A PyTorch tensor over the same memory."""
    import torch

    if min(array.strides, default=0) < 0:
        raise Skip("PyTorch has no negative strides")
    if array.dtype.name == "bfloat16":
        return tensor(array.view(np.int16)).view(torch.bfloat16)
    if isinstance(array, np.ndarray):
        return torch.from_numpy(array)
    if not torch.cuda.is_available():
        raise Skip("this PyTorch has no CUDA")
    return torch.from_dlpack(array)


def _module_of(array: Any) -> Any:
    return np if isinstance(array, np.ndarray) else __import__("cupy")


def _arrays(function: Callable[..., Any]) -> Peer:
    """function(xp, *arguments), where xp is NumPy or CuPy."""
    return lambda *arguments: functools.partial(function, _module_of(arguments[0]), *arguments)


def _torch(function: Callable[..., Any]) -> Peer:
    """function(torch, *arguments), with tensors for the arrays."""

    def bind(*arguments: Any) -> Callable[[], Any]:
        import torch

        wrapped = [tensor(each) if hasattr(each, "strides") else each for each in arguments]
        return functools.partial(function, torch, *wrapped)

    return bind


def _numexpr(text: str, names: str, out: str = "o") -> Peer:
    def bind(*arguments: Any) -> Callable[[], Any]:
        import numexpr

        dtype = arguments[0].dtype
        if dtype.itemsize == 2:
            raise Skip("numexpr has no 16-bit floats")
        values = {
            name: np.asarray(each, dtype) for name, each in zip(names, arguments, strict=True)
        }
        return functools.partial(numexpr.evaluate, text, local_dict=values, out=values[out])

    return bind


def _elementwise_kernel(inputs: str, out: str, operation: str) -> Peer:
    """CuPy's own fused kernel, with its arguments put in the order that it wants."""

    def bind(*arguments: Any) -> Callable[[], Any]:
        import cupy

        dtype = arguments[0].dtype
        typed = [each if hasattr(each, "strides") else dtype.type(each) for each in arguments]
        if out != "o":
            typed.append(typed.pop(0))
        declared = ", ".join(f"T {name}" for name in inputs)
        return functools.partial(cupy.ElementwiseKernel(declared, f"T {out}", operation), *typed)

    return bind


def _memcpy(source: Any, out: Any) -> Callable[[], Any]:
    return functools.partial(out.data.copy_from_device_async, source.data, source.nbytes)


def _memcpy2d(source: Any, out: Any) -> Callable[[], Any]:
    import cupy

    if not source.strides[1] == out.strides[1] == source.itemsize:
        raise Skip("cudaMemcpy2D takes pitched rows only")
    to, from_ = (a.ctypes.data if isinstance(a, np.ndarray) else a.data.ptr for a in (out, source))
    height, width = len(source), source.shape[1] * source.itemsize
    return functools.partial(
        cupy.cuda.runtime.memcpy2DAsync,
        *(to, out.strides[0], from_, source.strides[0], width, height),
        *(cupy.cuda.runtime.memcpyDefault, cupy.cuda.get_current_stream().ptr),
    )


def _copy_in_one_memory(source: Any, out: Any) -> Callable[[], Any]:
    if type(source) is not type(out):
        raise Skip("copyto does not cross the bus")
    return functools.partial(_module_of(out).copyto, out, source)


def _triad_in_two_passes(xp: Any, b: Any, c: Any, s: float, out: Any) -> Any:
    return xp.add(b, xp.multiply(c, s, out=out), out=out)


def _add_at(out: Any, indices: Any, values: Any) -> Callable[[], Any]:
    xp = _module_of(out)
    if xp is not np and out.dtype == np.int64:  # CuPy's atomics take the unsigned type only
        out, values = out.view(np.uint64), values.view(np.uint64)
    return functools.partial(xp.add.at, out, indices, values)


def _add_bincount(xp: Any, out: Any, indices: Any, values: Any) -> Any:
    return xp.add(out, xp.bincount(indices, values, out.size), out=out, casting="unsafe")


def _torch_add_bincount(torch: Any, out: Any, indices: Any, values: Any) -> Any:
    return out.add_(torch.bincount(indices, values, len(out)).to(out.dtype))


CPU, CUDA, BOTH = ("cpu",), ("cuda",), ("cpu", "cuda")


def _numpy_and_cupy(function: Callable[..., Any], suffix: str = "") -> dict[str, tuple[Any, Peer]]:
    return {f"NumPy{suffix}": (CPU, _arrays(function)), f"CuPy{suffix}": (CUDA, _arrays(function))}


def _drawing(make: Callable[[Any, int], Any], draw: Callable[[Any, Any], Any]) -> Peer:
    """draw(generator, out), with the generator from make(xp, seed).

    Where a generator offers no `out`, the peer returns a new array and is spared the copy.
    """

    def bind(out: Any, seed: int) -> Callable[[], Any]:
        if not out.flags.c_contiguous:
            raise Skip("it fills contiguous arrays only")
        return functools.partial(draw, make(_module_of(out), seed), out)

    return bind


def _random(
    generator: Callable[[Any, Any], Any], state: Callable[[Any, Any], Any], torch: Callable
) -> dict[str, tuple[Any, Peer]]:
    def sfc64(xp: Any, seed: int) -> Any:
        return xp.random.Generator(xp.random.SFC64(seed))

    def philox(xp: Any, seed: int) -> Any:
        return xp.random.RandomState(seed, method=161)  # CURAND_RNG_PSEUDO_PHILOX4_32_10

    default = _drawing(lambda xp, seed: xp.random.default_rng(seed), generator)
    return {
        "NumPy": (CPU, default),
        "NumPy SFC64": (CPU, _drawing(sfc64, generator)),
        "CuPy Generator": (CUDA, default),
        "CuPy": (CUDA, _drawing(lambda xp, seed: xp.random.RandomState(seed), state)),
        "CuPy Philox": (CUDA, _drawing(philox, state)),
        "PyTorch": (BOTH, _torch(torch)),
    }


PEERS: dict[str, dict[str, tuple[tuple[str, ...], Peer]]] = {
    "copy": {
        **_numpy_and_cupy(lambda xp, a, out: xp.copyto(out, a)),
        "cudaMemcpy": (CUDA, _memcpy),
        "PyTorch": (BOTH, _torch(lambda torch, a, out: out.copy_(a))),
    },
    "copy2d": {
        "NumPy": (CPU, _copy_in_one_memory),
        "copyto": (CUDA, _copy_in_one_memory),
        "cudaMemcpy2D": (CUDA, _memcpy2d),
        "PyTorch": (BOTH, _torch(lambda torch, a, out: out.copy_(a))),
    },
    "scale": {
        **_numpy_and_cupy(lambda xp, a, s, out: xp.multiply(a, s, out=out)),
        "numexpr": (CPU, _numexpr("s * a", "aso")),
        "PyTorch": (BOTH, _torch(lambda torch, a, s, out: torch.mul(a, s, out=out))),
    },
    "add": {
        **_numpy_and_cupy(lambda xp, a, b, out: xp.add(a, b, out=out)),
        "numexpr": (CPU, _numexpr("a + b", "abo")),
        "PyTorch": (BOTH, _torch(lambda torch, a, b, out: torch.add(a, b, out=out))),
    },
    "copy anew": {
        **_numpy_and_cupy(lambda xp, a: a.copy()),
        "PyTorch": (BOTH, _torch(lambda torch, a: a.clone())),
    },
    "add anew": {
        **_numpy_and_cupy(lambda xp, a, b: a + b),
        "PyTorch": (BOTH, _torch(lambda torch, a, b: a + b)),
    },
    "triad": {
        **_numpy_and_cupy(_triad_in_two_passes),
        **_numpy_and_cupy(lambda xp, b, c, s, out: b + s * c, " expression"),
        "numexpr": (CPU, _numexpr("b + s * c", "bcso")),
        "ElementwiseKernel": (CUDA, _elementwise_kernel("bcs", "o", "o = b + s * c")),
        "PyTorch": (BOTH, _torch(lambda torch, b, c, s, out: torch.add(b, c, alpha=s, out=out))),
    },
    "nstream": {
        **_numpy_and_cupy(lambda xp, a, b, c, s: xp.add(a, b + s * c, out=a)),
        "numexpr": (CPU, _numexpr("a + (b + s * c)", "abcs", out="a")),
        "ElementwiseKernel": (CUDA, _elementwise_kernel("bcs", "a", "a = a + (b + s * c)")),
        "PyTorch": (BOTH, _torch(lambda torch, a, b, c, s: a.add_(b).add_(c, alpha=s))),
    },
    "dot": {
        **_numpy_and_cupy(lambda xp, a, b: xp.dot(a, b)),
        "PyTorch": (BOTH, _torch(lambda torch, a, b: torch.dot(a, b))),
    },
    "random.bits": _random(
        lambda random, out: random.integers(0, 2**32 - 1, out.size, out.dtype, endpoint=True),
        lambda random, out: random.tomaxint(out.size // 2),
        lambda torch, out, seed: out.view(torch.int64).random_(-(2**63), None),
    ),
    "random.uniform": _random(
        lambda random, out: random.random(dtype=out.dtype, out=out),
        lambda random, out: random.random_sample(out.size, out.dtype),
        lambda torch, out, seed: out.uniform_(),
    ),
    "random.normal": _random(
        lambda random, out: random.standard_normal(dtype=out.dtype, out=out),
        lambda random, out: random.standard_normal(out.size, out.dtype),
        lambda torch, out, seed: out.normal_(),
    ),
    "scatter_add": {
        "NumPy add.at": (CPU, _add_at),
        "CuPy add.at": (CUDA, _add_at),
        **_numpy_and_cupy(_add_bincount, " bincount"),
        "PyTorch index_add_": (BOTH, _torch(lambda torch, out, i, v: out.index_add_(0, i, v))),
        "PyTorch bincount": (BOTH, _torch(_torch_add_bincount)),
    },
    "bincount": {
        **_numpy_and_cupy(lambda xp, indices, weights: xp.bincount(indices, weights)),
        "PyTorch": (BOTH, _torch(lambda torch, indices, weights: torch.bincount(indices, weights))),
    },
}
