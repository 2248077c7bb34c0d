"""Which GPU kernels a call takes, and how much memory. None of this needs a GPU."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..runtime import cuda
from .kinds import Kind

_FOLDER = Path(__file__).parent
BLOCK = 1024
COMMIT_BLOCK, COMMIT_UNROLL = 256, 4
# Fewer updates are not worth another block's clearing and draining of its shared memory.
UPDATES_OF_A_BLOCK = 4096
# Holding some of the bins in shared memory pays where they are at least this share of all, and
# take so many updates that neighbours leave in one sector.
_LEAST_SHARE_HELD, _UPDATES_OF_A_HELD_BIN = 1 / 64, 16
# Indices that stay in the L2 cache are read again for less than scratch memory costs.
_CACHED_INDEX_BYTES = 8 << 20
# Scratch memory up to this size is cheap to clear, and is kept cleared for the thread's next call.
SMALL_SCRATCH_BYTES = 8 << 20
# Zipf indices took 1170 µs with 256 slots, 360 with 2048 and 230 with 8192; the window wants room.
_CACHE_SLOTS = 2048
_COPIES_BYTES = 64 << 10
# (PACK, UNROLL). Wide packs merge runs best, but spread a warp's global atomics over more sectors,
# which costs most where the bins are many, as they are when adding to `out` itself.
_WINDOW_TILE, _CACHE_TILE, _OUT_TILE = (4, 2), (2, 4), (1, 8)


class Variant(NamedTuple):
    into: str  # see Destination in accumulate.cu
    caches: bool  # whether some bins do not fit in shared memory
    bin: str


def total_dtype(kind: Kind) -> np.dtype:
    """The narrowest type that has atomics and is no narrower than `out`'s."""
    return np.dtype(f"{'f' if kind.is_float else 'u'}{max(kind.out.itemsize, 4)}")


def _sum_dtype(kind: Kind) -> np.dtype:
    return np.dtype(np.uint32) if kind.values is None else total_dtype(kind)


def _bin_type(bins: int) -> str:
    return "uint32" if bins < 2**31 else "uint64"


def accumulate_source(kind: Kind, variant: Variant) -> cuda.Source:
    cache_tile = _OUT_TILE if variant.into == "out" else _CACHE_TILE
    pack, unroll = cache_tile if variant.caches else _WINDOW_TILE
    return cuda.source(
        _FOLDER / "accumulate.cu",
        f"accelkern_scatter_{'cache' if variant.caches else 'window'}_into_{variant.into}",
        INDEX=kind.indices.name,
        VALUE="uint32" if kind.values is None else kind.values.name,
        COUNTS=int(kind.values is None),
        SUM=_sum_dtype(kind).name,
        TOTAL=total_dtype(kind).name,
        BIN=variant.bin,
        INTO=variant.into,
        CACHES=int(variant.caches),
        BLOCK=BLOCK,
        PACK=pack,
        UNROLL=unroll,
    )


def survey_source(index: np.dtype, bin_type: str | None) -> cuda.Source:
    """Checks the indices against bins of that type; without one, finds the largest."""
    return cuda.source(
        _FOLDER / "survey.cu",
        f"accelkern_scatter_{'check' if bin_type else 'largest'}",
        FINDS_LARGEST=int(bin_type is None),
        INDEX=index.name,
        BIN=bin_type or "uint64",
        BLOCK=BLOCK,
        PACK=min(16 // index.itemsize, 4),
        UNROLL=2,
    )


def commit_source(kind: Kind, variant: Variant) -> cuda.Source:
    return cuda.source(
        _FOLDER / "commit.cu",
        f"accelkern_scatter_commit_{variant.into}",
        OUT=kind.out.name,
        TOTAL=total_dtype(kind).name,
        BIN=variant.bin,
        FROM_TABLE=int(variant.into == "table"),
        BLOCK=COMMIT_BLOCK,
        UNROLL=COMMIT_UNROLL,
    )


class Route(NamedTuple):
    """How one shape of call is launched."""

    variant: Variant
    blocks: int
    rows: int  # the bins in each block's window of shared memory
    shift: int  # log2 of the copies in a window, or of the slots in the cache
    shared_bytes: int
    slots: int  # of the scratch memory or the table
    scratch_bytes: int


def choose_route(
    kind: Kind, bins: int, count: int, into: str | None, processors: int, shared_limit: int
) -> Route:
    """`into` is "out" to add to `out` itself, "apart" where atomics cannot, or None to choose."""
    total_bytes, sum_bytes = total_dtype(kind).itemsize, _sum_dtype(kind).itemsize
    bin_type = _bin_type(bins)
    bin_bytes = np.dtype(bin_type).itemsize

    slots, scratch_bytes = bins, bins * total_bytes
    # Scratch memory is cleared, read and added to `out`; the other way reads the indices twice.
    if into is None and count * kind.indices.itemsize <= max(
        _CACHED_INDEX_BYTES, 4 * scratch_bytes
    ):
        into = "out"
    table_bytes = 2 * count * (total_bytes + bin_bytes)
    if into == "out":
        slots = scratch_bytes = 0
    elif scratch_bytes > max(table_bytes, SMALL_SCRATCH_BYTES):
        into, slots, scratch_bytes = "table", 2 * count, table_bytes
    else:
        into = "scratch"

    room = shared_limit - _hot_bins_bytes(sum_bytes, bin_bytes)
    caches = bins > min(room // sum_bytes, 4 * count)
    if caches:
        slot_bytes = sum_bytes + bin_bytes
        shift = min(room // slot_bytes, _CACHE_SLOTS, 4 * count).bit_length() - 1
        rows = (room - (slot_bytes << shift)) // sum_bytes
        if rows < _LEAST_SHARE_HELD * bins or count < _UPDATES_OF_A_HELD_BIN * bins:
            rows = 0
        shared_bytes = (slot_bytes << shift) + rows * sum_bytes
    else:
        copies = min(min(room, _COPIES_BYTES) // (bins * sum_bytes), count // bins, BLOCK)
        rows, shift = bins, max(copies, 1).bit_length() - 1
        shared_bytes = bins * sum_bytes << shift
    # A block's counts have 32 bits.
    blocks = max(min(-(-count // UPDATES_OF_A_BLOCK), processors), (count >> 31) + 1)
    variant = Variant(into, caches, bin_type)
    return Route(variant, blocks, rows, shift, shared_bytes, slots, scratch_bytes)


def _hot_bins_bytes(sum_bytes: int, bin_bytes: int) -> int:
    """No less than sizeof(HotBins)."""
    return 2048 * (sum_bytes + bin_bytes + 1) + 1024
