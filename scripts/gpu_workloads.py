"""One piece of GPU work, an add of float32 arrays, launched in seven ways that fool most clocks.

Each function takes the number of elements and returns a call that takes no arguments and does not
wait. Each imports only its own framework.
"""

from collections.abc import Callable
from typing import Any

Call = Callable[[], Any]

SIZE = 1 << 26


def _tensors(size: int) -> tuple[Any, Any, Any]:
    import torch

    a, b, out = (torch.rand(size, device="cuda") for _ in range(3))
    torch.cuda.synchronize()
    return a, b, out


def triton_kernel(size: int = SIZE, block: int = 1024, warps: int = 4) -> Call:
    import triton
    import triton.language as tl

    @triton.jit
    def add(a, b, out, size, BLOCK: tl.constexpr):  # type: ignore[no-untyped-def]
        at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        inside = at < size
        tl.store(out + at, tl.load(a + at, inside) + tl.load(b + at, inside), inside)

    a, b, out = _tensors(size)
    return lambda: add[(triton.cdiv(size, block),)](a, b, out, size, block, num_warps=warps)


def torch_default_stream(size: int = SIZE) -> Call:
    import torch

    a, b, out = _tensors(size)
    return lambda: torch.add(a, b, out=out)


def torch_side_stream(size: int = SIZE) -> Call:
    """The stream is never joined."""
    import torch

    add, stream = torch_default_stream(size), torch.cuda.Stream()

    def call() -> Any:
        with torch.cuda.stream(stream):
            return add()

    return call


def torch_compiled(size: int = SIZE) -> Call:
    import torch

    a, b, _ = _tensors(size)
    add = torch.compile(lambda a, b: a + b)
    return lambda: add(a, b)


def jax_jitted(size: int = SIZE) -> Call:
    import jax
    import numpy as np

    a, b = (jax.device_put(np.random.default_rng(seed).random(size, "f4")) for seed in range(2))
    add = jax.jit(lambda a, b: a + b)
    return lambda: add(a, b)


def cupy_non_blocking_stream(size: int = SIZE) -> Call:
    import cupy

    a, b, out = (cupy.random.random(size, "float32") for _ in range(3))
    cupy.cuda.Device().synchronize()
    stream = cupy.cuda.Stream(non_blocking=True)

    def call() -> Any:
        with stream:
            return cupy.add(a, b, out=out)

    return call


def replayed_graph(size: int = SIZE) -> Call:
    import torch

    add, graph = torch_default_stream(size), torch.cuda.CUDAGraph()
    add()
    with torch.cuda.graph(graph):
        add()

    def call(keeps_the_tensors: Call = add) -> None:
        graph.replay()

    return call


WORKLOADS: dict[str, Callable[..., Call]] = {
    workload.__name__: workload
    for workload in (
        triton_kernel,
        torch_default_stream,
        torch_side_stream,
        torch_compiled,
        jax_jitted,
        cupy_non_blocking_stream,
        replayed_graph,
    )
}
