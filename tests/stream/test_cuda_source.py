import re

import numpy as np
import pytest

from accelkern import stream
from accelkern.stream import cuda
from accelkern.stream.engine import Kernel
from tests.arrays import DTYPES, FLOATS
from tests.nvrtc import OLDEST, compile_source

KERNELS = {kernel.name: kernel for kernel in vars(stream).values() if isinstance(kernel, Kernel)}


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", KERNELS)
def test_every_instantiation_compiles(name, dtype):
    loop = KERNELS[name].loop(np.dtype(dtype))
    variant = cuda.contiguous_variant(loop)
    ptx = compile_source(cuda.source(loop, variant))
    assert re.search(r"ld\.global\S*\.(v4\.[usfb]32|v2\.[usfb]64)", ptx), "no 16-byte loads"
    assert ".ftz" not in ptx and "fma." not in ptx and ".local" not in ptx
    compile_source(cuda.source(loop, cuda.strided_variant(loop, 2, 1000, 8000, aligned=True)))
    compile_source(cuda.source(loop, cuda.contiguous_variant(loop, loop.dtype.itemsize)))
    if loop.sums:
        compile_source(cuda.source(loop, variant, adds_totals=True))


@pytest.mark.parametrize(("turn", "dtype"), list(enumerate(["uint8", *FLOATS])))
def test_tiles_and_strided_vectors_compile(turn, dtype):
    nstream, dot = (KERNELS[name].loop(np.dtype(dtype)) for name in ("nstream", "dot"))
    tiled = cuda.tiled_variant(nstream, 2 + turn % 2, 32 if dtype == "float64" else 64, 1 + turn)
    assert ".local" not in compile_source(cuda.source(nstream, tiled), OLDEST)
    for loop in nstream, dot:
        variant = cuda.vector_variant(cuda.strided_variant(loop, 2, 1000, 8000, True), 16, turn % 3)
        assert ".local" not in compile_source(cuda.source(loop, variant))


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_operation_and_rare_variant_compiles_for_the_oldest_gpu(dtype):
    def formula(a, b, s):
        value = abs(-a) * s - b + 1
        return value / b if dtype in FLOATS else value

    for kernel in Kernel("größe <x>", formula, {"s"}), KERNELS["dot"]:
        loop = kernel.loop(np.dtype(dtype))
        variant = cuda.strided_variant(loop, 3, 2**33, 2**36, aligned=False)
        assert ".ftz" not in compile_source(cuda.source(loop, variant), OLDEST)
