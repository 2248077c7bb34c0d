"""Which GPU kernels a call takes, and how much memory. None of this needs a GPU.

Each block first gathers sums in shared memory: in a *window*, which is a range of consecutive bins,
and in a *cache* of other bins that it meets. It then adds them to `out`, to scratch memory or to a
hash table. Where the bins are too many for that, the updates are sorted into *lists*, one for each
*bucket* (a range of bins that fits in shared memory) and *batch* (the updates of one block).
"""

from typing import Literal, NamedTuple

import numpy as np

from . import cuda_sources as sources
from .cuda_sources import BLOCK, Variant
from .kinds import Kind

# Fewer updates are not worth another block's clearing and draining of its shared memory.
UPDATES_OF_A_BLOCK = 4096
# Holding some of the bins in shared memory pays where they are at least this share of all, and
# take so many updates that neighbours leave in one sector.
_LEAST_SHARE_HELD, _UPDATES_OF_A_HELD_BIN = 1 / 64, 16
# Checking so many bytes of indices first takes less time than the device would idle for, if the
# host had to wait for the sums.
_CHECKED_INDEX_BYTES = 32 << 20
# Scratch memory up to this size is cheap to walk, and is kept zeroed for the next call.
SMALL_SCRATCH_BYTES = 8 << 20
# Slots in a block's cache of sums. Zipf indices took 360 µs with 2048 slots and 230 with 8192. A
# block takes the smaller number where a window of bins needs the shared memory, or where a short
# call would spend longer on clearing and draining the slots than they save.
_FEW_SLOTS, _MANY_SLOTS = 2048, 8192
# Two blocks may split the bins between them where one could hold no more than this share, and
# where so many updates repay draining twice the bins. See should_pair in accumulate.cu.
_MOST_SHARE_UNPAIRED, _FEWEST_PAIRED = 0.7, 4 << 20
# The most shared memory for copies of a small window, which spare the threads each other's atomics.
_COPIES_BYTES = 64 << 10

# Atomics slow down once their totals take more than this share of the L2 cache.
_CACHED_SHARE = 0.4
# Fewer updates do not repay the lists' launches: where atomics can add to `out`, and where not.
_FEWEST_LISTED_IN_PLACE, _FEWEST_LISTED_APART = 3 << 20, 3 << 17
# With more bins than this for each update, few updates share a sector that lists could save.
_BINS_OF_A_LISTED_UPDATE = 16
_MOST_LIST_BYTES = 1 << 30
# The fewest updates in the average list. With fewer, finding the lists takes longer than atomics.
_ENTRIES_OF_A_LIST = 2
# A batch is whole tiles, and its places fit in 16 bits.
_BATCH_STEP, _LONGEST_BATCH = 512, 60 << 10
# A crowded bucket takes this many updates a bin, and this many times the mean bucket's.
_CROWDED = 4
# Each sampled update is a vote for its bucket. This many may be chance, and show no crowd.
_CHANCE_VOTES = 10

# Whether atomics can add to `out`.
Out = Literal["atomic", "plain"]


class Gpu(NamedTuple):
    processors: int
    shared_bytes: int  # the most for one block
    cache_bytes: int


class Route(NamedTuple):
    """How one shape of call is launched."""

    variant: Variant
    blocks: int
    shared_bytes: int
    scratch_bytes: int = 0  # zeroed
    list_bytes: int = 0
    # The rest is the end of the kernels' Plan.
    rows: int = 0  # the bins in each block's window of shared memory
    shift: int = 0  # log2 of the copies in a window, or of the slots in the cache
    slots: int = 0  # of the scratch memory or the table; with lists, the buckets
    keeps_scratch: bool = False
    batch: int = 0  # the updates that one block sorts
    most_votes: int = 0  # for a listed bucket, in the sample
    rows_at: int = 0  # bytes into the lists' memory
    entries_at: int = 0

    def plan_words(self) -> tuple:
        return self[self._fields.index("rows") :]


def choose_route(
    kind: Kind, bins: int, count: int, out: Out, gpu: Gpu, may_list: bool = True
) -> Route:
    direct = _into_out(kind, bins, count, gpu)
    total_bytes = sources.total_dtype(kind).itemsize
    scratch_bytes, has_atomics = bins * total_bytes, out == "atomic"
    is_listed = may_list and _lists_pay(bins, count, scratch_bytes, has_atomics, gpu)
    if is_listed and (listing := _with_lists(direct, kind, bins, count, has_atomics, gpu)):
        return listing
    # Scratch memory is cleared, read and added to `out`; the other way reads the indices twice.
    checked_bytes = 0 if kind.drops else count * kind.indices.itemsize
    if has_atomics and checked_bytes <= max(_CHECKED_INDEX_BYTES, 4 * scratch_bytes):
        return direct

    into, slots, blocks = "scratch", bins, direct.blocks
    slot_bytes = total_bytes + np.dtype(direct.variant.bin).itemsize
    if scratch_bytes > max(2 * count * slot_bytes, SMALL_SCRATCH_BYTES):
        # A small table is roomier, which shortens the searches.
        slots = count * (4 if 8 * count * slot_bytes <= SMALL_SCRATCH_BYTES else 2)
        into, scratch_bytes = "table", slots * slot_bytes
        blocks = max(blocks, min(-(-count // BLOCK), gpu.processors))
    return direct._replace(
        variant=direct.variant._replace(into=into),
        blocks=blocks,
        scratch_bytes=scratch_bytes,
        slots=slots,
        keeps_scratch=scratch_bytes <= SMALL_SCRATCH_BYTES and not kind.drops,
    )


def _into_out(kind: Kind, bins: int, count: int, gpu: Gpu) -> Route:
    """The blocks and their shared memory, which are the same for every destination."""
    bin_type = "uint32" if bins < 2**31 else "uint64"
    sum_bytes = sources.sum_dtype(kind).itemsize
    slot_bytes = sum_bytes + np.dtype(bin_type).itemsize
    room = gpu.shared_bytes - sources.hot_bins_bytes(kind, bin_type)
    # A block's counts have 32 bits.
    blocks = max(min(-(-count // UPDATES_OF_A_BLOCK), gpu.processors), (count >> 31) + 1)

    if bins <= min(room // sum_bytes, 4 * count):
        copies = min(min(room, _COPIES_BYTES) // (bins * sum_bytes), count // bins, BLOCK)
        shift = max(copies, 1).bit_length() - 1
        variant = Variant("out", False, bin_type)
        return Route(variant, blocks, bins * sum_bytes << shift, rows=bins, shift=shift)

    slots = min(room // slot_bytes, _FEW_SLOTS, 4 * count)
    rows = (room - slots * slot_bytes) // sum_bytes
    if rows < _LEAST_SHARE_HELD * bins or count < _UPDATES_OF_A_HELD_BIN * bins:
        rows, slots = 0, max(slots, min(room // slot_bytes, _MANY_SLOTS, count // (8 * blocks)))
    shift = slots.bit_length() - 1
    shared_bytes = (slot_bytes << shift) + rows * sum_bytes
    halves_fit = -(-bins // 2) * sum_bytes <= shared_bytes and blocks % 2 == 0
    pairs = halves_fit and rows <= _MOST_SHARE_UNPAIRED * bins and _FEWEST_PAIRED <= count < 2**31
    variant = Variant("out", True, bin_type, pairs=pairs)
    return Route(variant, blocks, shared_bytes, rows=rows, shift=shift)


def _lists_pay(bins: int, count: int, scratch_bytes: int, has_atomics: bool, gpu: Gpu) -> bool:
    if scratch_bytes <= SMALL_SCRATCH_BYTES:
        return False
    is_cached = scratch_bytes <= _CACHED_SHARE * gpu.cache_bytes
    if has_atomics:
        fewest = max(_FEWEST_LISTED_IN_PLACE, bins // _BINS_OF_A_LISTED_UPDATE)
        return count >= fewest and not is_cached
    return count >= _FEWEST_LISTED_APART and (count <= bins or not is_cached)


def _with_lists(
    direct: Route, kind: Kind, bins: int, count: int, has_atomics: bool, gpu: Gpu
) -> Route | None:
    """None if they need more memory, global or shared, than they may have."""
    bucket_bins, entry_bytes = sources.bucket_bins(kind), sources.entry_bytes(kind)
    buckets, room = -(-bins // bucket_bins), gpu.shared_bytes - sources.LISTS_STATIC_BYTES
    longest = min((room - 4 * buckets) // entry_bytes, _LONGEST_BATCH) // _BATCH_STEP * _BATCH_STEP
    shortest = _ENTRIES_OF_A_LIST * buckets
    if longest < shortest or room < sources.BUCKET_BYTES:
        return None
    # Shortened so that the last wave of blocks is full too.
    blocks = _rounded_up(-(-count // longest), gpu.processors)
    batch = _rounded_up(max(-(-count // blocks), shortest), _BATCH_STEP)
    batches = -(-count // batch)

    crowd = _CROWDED * max(bucket_bins, count // buckets)
    most_votes = crowd * sources.SAMPLES // count + _CHANCE_VOTES
    rows = 0 if has_atomics else sources.SAMPLES // (most_votes + 1)
    rows_at = _rounded_up(8 + buckets * (4 + 2 * batches), 256)  # see Buckets
    entries_at = rows_at + rows * bucket_bins * sources.total_dtype(kind).itemsize
    list_bytes = entries_at + batches * batch * entry_bytes
    if list_bytes > _MOST_LIST_BYTES:
        return None
    return direct._replace(
        variant=direct.variant._replace(into="out" if has_atomics else "scratch", lists=True),
        list_bytes=list_bytes,
        slots=buckets,
        batch=batch,
        most_votes=most_votes,
        rows_at=rows_at,
        entries_at=entries_at,
    )


def _rounded_up(number: int, step: int) -> int:
    return -(-number // step) * step
