// Adds the updates up, by way of shared memory, into one of three destinations.
#include "stores.cuh"
#if LISTS
#include "buckets.cuh"
#endif

using Value = VALUE;
using Total = TOTAL;

enum class Destination {
    out,      // the caller's array, so the indices are checked beforehand
    scratch,  // a zeroed total for every bin; with LISTS, for those of unlisted buckets
    table,    // zeroed slots for twice the updates: their totals, and then their bins plus one
};
constexpr Destination DESTINATION = Destination::INTO;

__device__ inline Total* total_of(Bin bin, char* totals, const Plan& plan) {
    if constexpr (DESTINATION == Destination::table) {
        Bin* owners = reinterpret_cast<Bin*>(totals + plan.slots * sizeof(Total));
        int64 slot = __umul64hi(bin * 0x9e3779b97f4a7c15ull, plan.slots);
        for (;; slot = slot + 1 == plan.slots ? 0 : slot + 1) {
            const Bin owner = atomicCAS(owners + slot, Bin(0), bin + 1);
            if (owner == 0 || owner == bin + 1) return reinterpret_cast<Total*>(totals) + slot;
        }
    } else {
        const int64 stride = DESTINATION == Destination::out ? plan.out_stride : sizeof(Total);
        return reinterpret_cast<Total*>(totals + int64(bin) * stride);
    }
}

// Whether two blocks do better to read both their stretches, and each to hold half of the bins: so
// it is where the updates jump about, evenly over the halves. Both come to the same answer.
__device__ inline bool should_pair(const Plan& plan, Input<Index> indices) {
    const Stretch both = Stretch::of_block(plan.count, 2);
    const int64 at = both.start + __umulhi(hash(threadIdx.x), uint32(both.stop - both.start - 1));
    const Bin bin = bin_of(indices[at], plan.bins), next = bin_of(indices[at + 1], plan.bins);
    const bool jumps = bin != NO_BIN && (bin ^ next) >= WARP;
    const int in_first = __syncthreads_count(jumps && bin < plan.bins / 2);
    const int in_second = __syncthreads_count(jumps && bin >= plan.bins / 2);
    return min(in_first, in_second) >= BLOCK * 3 / 8;
}

// With COUNTS, the blocks count updates, and each stands for `scalar`.
// The first `rows` bins are in shared memory, 2^shift times. With CACHES that is not all of them:
// they are there once, behind a cache of 2^shift slots for the others. A block of a pair has no
// cache, and its half of the bins in that room.
extern "C" __global__ void __launch_bounds__(BLOCK, 1) NAME(
    char* totals, const char* index_data,
#if COUNTS
    Total scalar,
#else
    const char* value_data,
#endif
    const Plan plan, int64 call_id
#if LISTS
    , char* memory
#endif
) {
#if COUNTS
    const char* const value_data = nullptr;
#else
    const Total scalar = 1;
#endif
    extern __shared__ uint64 room[];
    const Input<Index> indices{index_data, plan.index_stride};
    const Input<Value> values{value_data, plan.value_stride};
    const Bin bins = plan.bins;

    if (!LISTS && plan.count <= BLOCK) {  // too few to contend, and the host is waiting
        const uint32 position = min(threadIdx.x, uint32(plan.count - 1));
        const Bin bin = bin_of(indices[position], bins);
        const Total term = COUNTS ? scalar : Total(widened<Sum>(values[position]));
        if (!DROPS && __syncthreads_or(bin == NO_BIN)) return plan.refuse(call_id);
        if (position != threadIdx.x || bin == NO_BIN) return;
        add_in_global(total_of(bin, totals, plan), term);
        return;
    }

#if LISTS
    const Buckets buckets(memory, plan);
    const Buckets::Choice choice = *buckets.choice;
    if (choice.any_listed && !choice.crowded) return;
    // Updates that come in order seldom return to a bin, and a large cache is slow to drain.
    const uint32 shift = choice.crowded ? plan.shift : min(plan.shift, 8ll);
#else
    const uint32 shift = plan.shift;
#endif
    const bool is_paired = PAIRS && should_pair(plan, indices);
    const uint32 rows = is_paired ? (bins + 1) / 2 : plan.rows;
    const Bin first_row = is_paired ? blockIdx.x % 2 * rows : 0;
    const Stretch stretch = Stretch::of_block(plan.count, is_paired ? 2 : 1);
    if (LISTS || (DESTINATION == Destination::out && gridDim.x > 1)) {
        if (plan.is_refused(call_id)) return;
    } else if (!DROPS && DESTINATION == Destination::out) {
        // A block that has all the updates checks them here, which saves a launch.
        if (block_finds_bad_index(stretch, indices, bins)) return plan.refuse(call_id);
    }

    const bool has_cache = CACHES && !is_paired;
    const uint32 slots = has_cache ? 1 << shift : 0;
    Sum* const cached_sums = reinterpret_cast<Sum*>(room);
    Bin* const owners = reinterpret_cast<Bin*>(cached_sums + slots);
    const Cache cache{cached_sums, owners, shift};
    Sum* const window_sums = reinterpret_cast<Sum*>(owners + slots);
    const Copies window{window_sums, rows, CACHES ? 0 : shift};
    if (has_cache) cache.clear();
    window.clear();

    __shared__ HotBins hot;
    static_assert(sizeof(hot) <= STATIC_BYTES, "the host has left too little room");
    const bool may_contend = CACHES || (is_float<Sum> && shift < 5);
    const int64 sample = stretch.sample(threadIdx.x, BLOCK);
    const bool any_hot =
        may_contend && hot.elect(sample < stretch.stop ? bin_of(indices[sample], bins) : NO_BIN);
    __syncthreads();

    const auto add_to_total = [&](Bin bin, Sum sum) {
        const Total term = COUNTS ? op::mul(Total(sum), scalar) : Total(sum);
#if LISTS
        if (!IN_PLACE) return add_in_global(buckets.row(bucket_of(bin)) + bin % BUCKET_BINS, term);
#endif
        add_in_global(total_of(bin, totals, plan), term);
    };
    const auto add = [&](Bin bin, Sum term) {
        if (bin == NO_BIN || (any_hot && hot.add(bin, term))) return;
        if (!CACHES || bin < window.rows) window.add(bin, term);
        else if (!cache.add(bin, term)) add_to_total(bin, term);
    };

    bool bad = false;
    const auto take = [&](auto& index_packs, auto& value_packs, int length) {
#pragma unroll
        for (int pack = 0; pack < UNROLL; ++pack) {
            Bin run_bin;
            Sum run_sum;
#pragma unroll
            for (int item = 0; item < PACK; ++item) {
                Bin bin = bin_of(index_packs[pack].item[item], bins);
                bad |= bin == NO_BIN;
                if (place_in_tile(pack, item) >= length) bin = NO_BIN;
#if LISTS
                if (bin != NO_BIN && choice.any_listed && buckets.is_listed(bucket_of(bin))) {
                    bin = NO_BIN;
                }
#endif
                Sum term = COUNTS ? Sum(1) : widened<Sum>(value_packs[pack].item[item]);
                if (item > 0 && bin == run_bin) term = op::add(run_sum, term);
                else if (item > 0) add(run_bin, run_sum);
                run_bin = bin, run_sum = term;
            }
            merge_across_warp(run_bin, run_sum);
            add(run_bin, run_sum);
        }
    };
    // A pair meets every update twice, so it cannot afford to look for runs.
    const auto take_own_half = [&](auto& index_packs, auto& value_packs, int length) {
#pragma unroll
        for (int each = 0; each < UNROLL * PACK; ++each) {
            const int pack = each / PACK, item = each % PACK;
            const Bin bin = bin_of(index_packs[pack].item[item], bins);
            bad |= bin == NO_BIN;
            if (bin - first_row >= rows || place_in_tile(pack, item) >= length) continue;
            const Sum term = COUNTS ? Sum(1) : widened<Sum>(value_packs[pack].item[item]);
            if (!any_hot || !hot.add(bin, term)) window.add(bin - first_row, term);
        }
    };
    if (is_paired) stretch.read_tiles<COUNTS>(indices, values, take_own_half);
    else stretch.read_tiles<COUNTS>(indices, values, take);

    if (__syncthreads_or(!DROPS && bad)) return plan.refuse(call_id);
    if (any_hot) hot.drain(add_to_total);
    if (has_cache) cache.drain(add_to_total);
    window.drain([&](uint32 row, Sum sum) { add_to_total(first_row + row, sum); });
}
