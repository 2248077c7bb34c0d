// Each block checks one batch of updates, and sorts it by bucket in shared memory: stores that went
// straight to their places would be slower than atomics.
#include "updates.cuh"
#include "buckets.cuh"

using Value = VALUE;

// For a whole warp. Sorted indices would make all its lanes queue for one cursor.
__device__ inline uint32 advance(uint32* cursors, Bin bin) {
    uint32* const cursor = cursors + bucket_of(bin);
    const Bin first_lanes = __shfl_sync(ALL_LANES, bin, 0);
    if (__all_sync(ALL_LANES, bin != NO_BIN && (bin ^ first_lanes) < BUCKET_BINS)) {
        return __shfl_sync(ALL_LANES, lane() == 0 ? atomicAdd(cursor, WARP) : 0, 0) + lane();
    }
    return bin == NO_BIN ? 0 : atomicAdd(cursor, 1);
}

extern "C" __global__ void __launch_bounds__(BLOCK, 1)
NAME(const char* index_data, const char* value_data, const Plan plan, int64 call_id, char* memory) {
    extern __shared__ uint4 staged_words[];
    Entry* const staged = reinterpret_cast<Entry*>(staged_words);
    uint32* const cursors = reinterpret_cast<uint32*>(staged + plan.batch);
    const Buckets buckets(memory, plan);
    const Buckets::Choice choice = *buckets.choice;
    const Input<Index> indices{index_data, plan.index_stride};
    const Input<Value> values{value_data, plan.value_stride};
    const int64 start = blockIdx.x * plan.batch;
    const Stretch batch{start, min(start + plan.batch, plan.count)};

    if (DROPS && !choice.any_listed) return;
    if (choice.any_listed) fill(cursors, buckets.count, 0u);
    __syncthreads();
    bool bad = false;
    batch.for_each_index(indices, [&](Index index, bool is_real) {
        const Bin bin = bin_of(index, plan.bins);
        bad |= bin == NO_BIN;
        if (choice.any_listed && is_real && bin != NO_BIN) atomicAdd(cursors + bucket_of(bin), 1);
    });
    if (__syncthreads_or(!DROPS && bad)) return plan.refuse(call_id);
    if (!choice.any_listed) return;

    const auto is_listed = [&](uint32 bucket) {
        return choice.crowded == 0 || buckets.is_listed(bucket);
    };
    const uint32 share = (buckets.count + BLOCK - 1) / BLOCK, first = threadIdx.x * share;
    const uint32 stop = min(first + share, buckets.count);
    uint32 mine = 0;
    for (uint32 bucket = first; bucket < stop; ++bucket) {
        mine += is_listed(bucket) * cursors[bucket];
    }
    auto [place, listed] = scan(mine);
    for (uint32 bucket = first; bucket < stop; ++bucket) {
        const uint32 length = cursors[bucket];
        cursors[bucket] = place;
        place += is_listed(bucket) * length;
    }
    __syncthreads();

    const auto take = [&](auto& index_packs, auto& value_packs, int length) {
#pragma unroll
        for (int each = 0; each < UNROLL * PACK; ++each) {
            const int pack = each / PACK, item = each % PACK;
            Bin bin = bin_of(index_packs[pack].item[item], plan.bins);
            const bool is_real = place_in_tile(pack, item) < length && (!DROPS || bin != NO_BIN);
            if (!is_real || !is_listed(bucket_of(bin))) bin = NO_BIN;
            Entry entry;
            entry.value = COUNTS ? Value{1} : value_packs[pack].item[item];
            entry.bin = bin % BUCKET_BINS;
            const uint32 its_place = advance(cursors, bin);
            if (bin != NO_BIN) staged[its_place] = entry;
        }
    };
    batch.read_tiles<COUNTS>(indices, values, take);
    __syncthreads();

    uint4* const words = reinterpret_cast<uint4*>(buckets.entries + start);
    for (uint32 word = threadIdx.x; word * sizeof(uint4) < listed * sizeof(Entry); word += BLOCK) {
        words[word] = staged_words[word];
    }
    for (uint32 bucket = threadIdx.x; bucket < buckets.count; bucket += BLOCK) {
        buckets.ends[blockIdx.x * buckets.count + bucket] = uint16(cursors[bucket]);
    }
    const uint32 totals = IN_PLACE ? 0 : choice.crowded * BUCKET_BINS;
    for (uint32 at = blockIdx.x * BLOCK + threadIdx.x; at < totals; at += gridDim.x * BLOCK) {
        buckets.rows[at] = 0;
    }
}
