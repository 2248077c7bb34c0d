import itertools
import re

import numpy as np
import pytest

from accelkern.runtime.arguments import INTEGERS
from accelkern.scatter import cuda_routes as cuda
from accelkern.scatter.kinds import Kind
from tests.arrays import DTYPES
from tests.nvrtc import OLDEST, TUNED, compile_source

VARIANTS = [
    cuda.Variant(into, caches, bin_type)
    for into in ("out", "scratch", "table")
    for caches, bin_type in ((False, "uint32"), (True, "uint32"), (True, "uint64"))
]


def kind_of(*names):
    return Kind(*[name and np.dtype(name) for name in names])


@pytest.mark.parametrize(("turn", "dtype"), list(enumerate(DTYPES)))
def test_every_dtype_compiles(turn, dtype):
    """The index types, variants and architectures take turns, as they do not depend on it."""
    kinds = (dtype, dtype), (dtype, None), ("float64", dtype)
    for step, (out, value) in enumerate(kinds, 4 * turn):
        kind = kind_of(out, INTEGERS[(step + turn) % len(INTEGERS)], value)
        source = cuda.accumulate_source(kind, VARIANTS[step % len(VARIANTS)])
        ptx = compile_source(source, OLDEST if turn % 2 else TUNED)
        assert not re.search(r"(add|mul|cvt)\S*\.ftz|\.local", ptx)
    for variant in VARIANTS[3], VARIANTS[7 + turn % 2]:
        assert ".ftz" not in compile_source(cuda.commit_source(kind_of(dtype, "i4", None), variant))


@pytest.mark.parametrize("index", INTEGERS)
def test_every_survey_compiles(index):
    for bin_type in None, "uint32", "uint64":
        ptx = compile_source(cuda.survey_source(np.dtype(index), bin_type), OLDEST)
        assert ".local" not in ptx


@pytest.mark.parametrize(
    ("processors", "shared_limit"), [(1, 48 << 10), (40, 64 << 10), (132, 232448)]
)
def test_routes_keep_to_the_device_and_to_the_stated_memory(processors, shared_limit):
    sizes = [1, 2, 100, 5000, 60_000, 10**6, 10**7, 2**31, 2**35]
    for dtype, bins, count in itertools.product(["f2", "f4", "f8", "i1"], sizes, sizes):
        kind = kind_of(dtype, "i4", dtype)
        into = None if kind.out.itemsize >= 4 else "apart"
        route = cuda.choose_route(kind, bins, count, into, processors, shared_limit)
        assert 0 < route.shared_bytes < shared_limit
        assert route.scratch_bytes <= min(8 * bins, max(32 * count, 8 << 20))
        assert count / route.blocks < 2**32
        assert route.rows < bins if route.variant.caches else route.rows == bins
