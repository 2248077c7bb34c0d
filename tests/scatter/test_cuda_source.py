import itertools
import re

import numpy as np
import pytest

from accelkern.runtime.arguments import INTEGERS
from accelkern.scatter import cuda_routes as routes
from accelkern.scatter import cuda_sources as sources
from accelkern.scatter.kinds import Kind
from tests.arrays import DTYPES
from tests.nvrtc import OLDEST, TUNED, compile_source
from tests.scatter.oracle import LISTED_ROUTE, LONG_ROUTES, ROUTES

VARIANTS = [
    sources.Variant(into, caches, bin_type)
    for into in ("out", "scratch", "table")
    for caches, bin_type in ((False, "uint32"), (True, "uint32"), (True, "uint64"))
]
GPUS = [
    routes.Gpu(1, 48 << 10, 1 << 20),
    routes.Gpu(40, 64 << 10, 4 << 20),
    routes.Gpu(84, 99 << 10, 6 << 20),
    H100 := routes.Gpu(132, 232448, 50 << 20),
]


def kind_of(*names):
    return Kind(*[name and np.dtype(name) for name in names])


@pytest.mark.parametrize(("turn", "dtype"), list(enumerate(DTYPES)))
def test_every_dtype_compiles(turn, dtype):
    """The index types, variants and architectures take turns, as they do not depend on it."""
    kinds = (dtype, dtype), (dtype, None), ("float64", dtype)
    for step, (out, value) in enumerate(kinds, 4 * turn):
        kind = kind_of(out, INTEGERS[(step + turn) % len(INTEGERS)], value)
        source = sources.accumulate(kind, VARIANTS[step % len(VARIANTS)])
        ptx = compile_source(source, OLDEST if turn % 2 else TUNED)
        assert not re.search(r"(add|mul|cvt)\S*\.ftz|\.local", ptx)
    for variant in VARIANTS[3], VARIANTS[7 + turn % 2]:
        assert ".ftz" not in compile_source(sources.commit(kind_of(dtype, "i4", None), variant))


@pytest.mark.parametrize(("turn", "dtype"), list(enumerate(DTYPES)))
def test_every_dtype_compiles_with_lists(turn, dtype):
    kind = kind_of(dtype, INTEGERS[turn % len(INTEGERS)], None if turn % 3 == 2 else dtype)
    into = "out" if kind.out.itemsize >= 4 and turn % 4 else "scratch"
    variant = sources.Variant(into, True, "uint32", lists=True)
    for source in sources.choose, sources.sort, sources.accumulate, sources.commit_buckets:
        ptx = compile_source(source(kind, variant), OLDEST if turn % 2 else TUNED)
        assert not re.search(r"(add|mul|cvt)\S*\.ftz|\.local", ptx)


def test_kernels_that_drop_compile():
    kind = kind_of("f8", "i8", "i1")._replace(drops=True)
    listed = sources.Variant("out", True, "uint32", lists=True)
    for source in sources.sort, sources.accumulate, sources.commit_buckets:
        assert ".local" not in compile_source(source(kind, listed))
    assert ".local" not in compile_source(sources.accumulate(kind, VARIANTS[0]))
    paired = sources.Variant("out", True, "uint32", pairs=True)
    assert ".local" not in compile_source(sources.accumulate(kind, paired))


@pytest.mark.parametrize("index", INTEGERS)
def test_every_survey_compiles(index):
    kind = kind_of("f4", index, "f4")
    checks = [sources.check(kind, variant) for variant in VARIANTS[1:3]]
    for source in sources.largest(kind.indices), *checks:
        assert ".local" not in compile_source(source, OLDEST)


@pytest.mark.parametrize("gpu", GPUS)
def test_routes_keep_to_the_device_and_to_the_stated_memory(gpu):
    sizes = [1, 2, 100, 5000, 60_000, 400_000, 10**6, 10**7, 10**8, 2 * 10**8, 2**31, 2**35]
    for dtype, bins, count in itertools.product(["f2", "f4", "f8", "i1"], sizes, sizes):
        kind = kind_of(dtype, "i4", dtype)
        into = "atomic" if kind.out.itemsize >= 4 else "plain"
        route = routes.choose_route(kind, bins, count, into, gpu)
        assert 0 < route.shared_bytes < gpu.shared_bytes
        assert route.scratch_bytes <= min(8 * bins, max(32 * count, 8 << 20))
        assert route.list_bytes <= min((max(2 * kind.out.itemsize, 4) + 4) * count, 1 << 30)
        assert count / route.blocks < 2**32
        assert route.rows < bins if route.variant.caches else route.rows == bins
        assert not routes.choose_route(kind, bins, count, into, gpu, may_list=False).list_bytes


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_the_value_tests_reach_every_route(dtype):
    kind = kind_of(dtype, "i4", dtype)
    into = "atomic" if dtype == "float32" else "plain"
    sizes = *ROUTES, *LONG_ROUTES, LISTED_ROUTE
    variants = [routes.choose_route(kind, *each, into, H100).variant for each in sizes]
    reached = {"lists" if variant.lists else (variant.into, variant.caches) for variant in variants}
    others = [("out", False), ("out", True)] if into == "atomic" else [("table", True)]
    assert reached == {"lists", ("scratch", False), ("scratch", True), *others}
