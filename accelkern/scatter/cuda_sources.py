"""The instantiations of the GPU kernels. None of this needs a GPU."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..runtime import cuda
from .kinds import Kind

_FOLDER = Path(__file__).parent
BLOCK = 1024
COMMIT_BLOCK, COMMIT_UNROLL = 256, 4
SAMPLES = 2 * BLOCK
# Three buckets share a processor, so that one's loads hide behind the others' sums.
BUCKET_BLOCK, BUCKETS_RESIDENT, BUCKET_BYTES = 512, 3, 64 << 10
_BUCKET_UNROLL = 2  # with more, their registers spill
# No less than the static shared memory of the kernels that sort and commit lists.
LISTS_STATIC_BYTES = 5 << 10
# (PACK, UNROLL). Wide packs merge runs best, but spread a warp's global atomics over more sectors,
# which costs most where the bins are many, as they are when adding to `out` itself.
_WINDOW_TILE, _CACHE_TILE, _OUT_TILE = (4, 2), (2, 4), (1, 8)
# A thread waits for each of its searches in a table, so it takes one update at a time.
_TABLE_TILE = 1, 1


class Variant(NamedTuple):
    into: str  # see Destination in accumulate.cu
    caches: bool  # whether some bins do not fit in shared memory
    bin: str
    lists: bool = False  # see buckets.cuh
    pairs: bool = False  # see should_pair in accumulate.cu


def total_dtype(kind: Kind) -> np.dtype:
    """The narrowest type that has atomics and is no narrower than `out`'s."""
    return np.dtype(f"{'f' if kind.is_float else 'u'}{max(kind.out.itemsize, 4)}")


def sum_dtype(kind: Kind) -> np.dtype:
    return np.dtype(np.uint32) if kind.values is None else total_dtype(kind)


def _value_dtype(kind: Kind) -> np.dtype:
    return np.dtype(np.uint16) if kind.values is None else kind.values


def bucket_bins(kind: Kind) -> int:
    return BUCKET_BYTES // sum_dtype(kind).itemsize


def entry_bytes(kind: Kind) -> int:
    return max(2 * _value_dtype(kind).itemsize, 4)


def hot_bins_bytes(kind: Kind, bin_type: str) -> int:
    """No less than sizeof(HotBins)."""
    return 2048 * (sum_dtype(kind).itemsize + np.dtype(bin_type).itemsize + 1) + 1024


def _source(file: str, job: str, kind: Kind, variant: Variant, **macros: object) -> cuda.Source:
    return cuda.source(
        _FOLDER / file,
        f"accelkern_scatter_{job}",
        OUT=kind.out.name,
        INDEX=kind.indices.name,
        VALUE=_value_dtype(kind).name,
        COUNTS=int(kind.values is None),
        DROPS=int(kind.drops),
        SUM=sum_dtype(kind).name,
        TOTAL=total_dtype(kind).name,
        BIN=variant.bin,
        IN_PLACE=int(variant.into == "out"),
        BUCKET_BINS=bucket_bins(kind),
        **macros,
    )


def accumulate(kind: Kind, variant: Variant) -> cuda.Source:
    cache_tile = {"out": _OUT_TILE, "scratch": _CACHE_TILE, "table": _TABLE_TILE}[variant.into]
    pack, unroll = cache_tile if variant.caches else _WINDOW_TILE
    return _source(
        "accumulate.cu",
        f"{'cache' if variant.caches else 'window'}_into_{variant.into}",
        kind,
        variant,
        INTO=variant.into,
        CACHES=int(variant.caches),
        LISTS=int(variant.lists),
        PAIRS=int(variant.pairs),
        STATIC_BYTES=hot_bins_bytes(kind, variant.bin),
        BLOCK=BLOCK,
        PACK=pack,
        UNROLL=unroll,
    )


def largest(index: np.dtype) -> cuda.Source:
    return _survey(index, "uint64", finds_largest=True)


def check(kind: Kind, variant: Variant) -> cuda.Source:
    return _survey(kind.indices, variant.bin, finds_largest=False)


def _survey(index: np.dtype, bin_type: str, finds_largest: bool) -> cuda.Source:
    return cuda.source(
        _FOLDER / "survey.cu",
        f"accelkern_scatter_{'largest' if finds_largest else 'check'}",
        FINDS_LARGEST=int(finds_largest),
        DROPS=0,
        INDEX=index.name,
        BIN=bin_type,
        BLOCK=BLOCK,
        PACK=min(16 // index.itemsize, 4),
        UNROLL=2,
    )


def commit(kind: Kind, variant: Variant) -> cuda.Source:
    shape = {"BLOCK": COMMIT_BLOCK, "UNROLL": COMMIT_UNROLL}
    from_table = int(variant.into == "table")
    return _source(
        "commit.cu", f"commit_{variant.into}", kind, variant, FROM_TABLE=from_table, **shape
    )


def choose(kind: Kind, variant: Variant) -> cuda.Source:
    shape = {"BLOCK": BLOCK, "PACK": 1, "UNROLL": SAMPLES // BLOCK, "SAMPLES": SAMPLES}
    return _source("choose.cu", "choose", kind, variant, **shape)


def sort(kind: Kind, variant: Variant) -> cuda.Source:
    pack, unroll = _WINDOW_TILE
    return _source("sort.cu", "sort", kind, variant, BLOCK=BLOCK, PACK=pack, UNROLL=unroll)


def commit_buckets(kind: Kind, variant: Variant) -> cuda.Source:
    return _source(
        "commit_buckets.cu",
        "commit_buckets",
        kind,
        variant,
        BLOCK=BUCKET_BLOCK,
        RESIDENT=BUCKETS_RESIDENT,
        UNROLL=_BUCKET_UNROLL,
        STATIC_BYTES=LISTS_STATIC_BYTES,
    )
