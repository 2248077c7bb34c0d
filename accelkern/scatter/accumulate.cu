// Adds the updates up, by way of shared memory, into one of three destinations.
#include "stores.cuh"

using Value = VALUE;
using Total = TOTAL;

enum class Destination {
    out,      // the caller's array, so the indices are checked beforehand
    scratch,  // a zeroed total for every bin
    table,    // zeroed slots for twice the updates: their totals, and then their bins plus one
};
constexpr Destination DESTINATION = Destination::INTO;

// `extent` is the stride of `out`, or the number of slots in a table.
__device__ inline Total* total_of(Bin bin, char* totals, int64 extent) {
    if constexpr (DESTINATION == Destination::table) {
        Bin* owners = reinterpret_cast<Bin*>(totals + extent * sizeof(Total));
        int64 slot = __umul64hi(bin * 0x9e3779b97f4a7c15ull, extent);
        for (;; slot = slot + 1 == extent ? 0 : slot + 1) {
            const Bin owner = atomicCAS(owners + slot, Bin(0), bin + 1);
            if (owner == 0 || owner == bin + 1) return reinterpret_cast<Total*>(totals) + slot;
        }
    } else {
        return reinterpret_cast<Total*>(totals + int64(bin) * extent);
    }
}

// Where neighbouring lanes have the same bin, the first of them takes over all their terms.
__device__ inline void merge_across_warp(Bin& bin, Sum& term) {
    const bool leads = __shfl_up_sync(ALL_LANES, bin, 1) != bin || lane() == 0;
    const uint32 leaders = __ballot_sync(ALL_LANES, leads);
    if (__popc(leaders) > WARP / 2) return;
    const uint32 later_leaders = leaders >> lane() >> 1;
    const int reach = later_leaders ? __ffs(later_leaders) : WARP - lane();
#pragma unroll
    for (int distance = 1; distance < WARP; distance *= 2) {
        const Sum other = __shfl_down_sync(ALL_LANES, term, distance);
        if (distance < reach) term = op::add(term, other);
    }
    if (!leads) bin = NO_BIN;
}

// One position from each thread's share of the stretch, jittered so that no period can hide a bin.
__device__ inline Bin sample(Stretch stretch, Input<Index> indices, Bin bins) {
    const int64 share = (stretch.stop - stretch.start + BLOCK - 1) / BLOCK;
    const uint32 jitter = __umulhi(hash(threadIdx.x * threadIdx.x + blockIdx.x), uint32(share));
    const int64 position = stretch.start + threadIdx.x * share + jitter;
    return position < stretch.stop ? bin_of(indices[position], bins) : NO_BIN;
}

// With COUNTS, the blocks count updates, and each stands for `scalar`.
// The first `rows` bins are in shared memory, 2^shift times. With CACHES that is not all of them:
// they are there once, behind a cache of 2^shift slots for the others.
extern "C" __global__ void __launch_bounds__(BLOCK, 1)
NAME(const char* index_data, int64 index_stride, int64 count, int64 bin_count,
     int64* on_device, int64* on_host, int64 ticket,
     const char* value_data, int64 value_stride, Total scalar,
     char* totals, int64 extent, int64 rows, int64 shift) {
    extern __shared__ uint64 room[];
    const Input<Index> indices{index_data, index_stride};
    const Input<Value> values{value_data, value_stride};
    const Verdict verdict{on_device, on_host, ticket};
    const Bin bins = bin_count;
    const Stretch stretch(count, blockIdx.x, gridDim.x);

    if constexpr (DESTINATION == Destination::out) {
        // A block that has all the updates checks them here, which saves a launch.
        if (gridDim.x == 1 && block_finds_bad_index(stretch, indices, bins)) {
            if (threadIdx.x == 0) verdict.refuse();
            return;
        }
        if (gridDim.x > 1 && verdict.is_refused()) return;
    }

    const uint32 slots = CACHES ? 1 << shift : 0;
    Sum* const cached_sums = reinterpret_cast<Sum*>(room);
    Bin* const owners = reinterpret_cast<Bin*>(cached_sums + slots);
    const Cache cache{cached_sums, owners, uint32(shift)};
    Sum* const window_sums = reinterpret_cast<Sum*>(owners + slots);
    const Copies window{window_sums, uint32(rows), CACHES ? 0 : uint32(shift)};
    if (CACHES) cache.clear();
    window.clear();

    __shared__ HotBins hot;
    const bool may_contend = CACHES || (is_float<Sum> && shift < 5);
    const bool any_hot = may_contend && hot.elect(sample(stretch, indices, bins));
    __syncthreads();

    const auto add_to_total = [&](Bin bin, Sum sum) {
        const Total term = COUNTS ? op::mul(Total(sum), scalar) : Total(sum);
        add_in_global(total_of(bin, totals, extent), term);
    };
    const auto add = [&](Bin bin, Sum term) {
        if (bin == NO_BIN || (any_hot && hot.add(bin, term))) return;
        if (!CACHES || bin < window.rows) window.add(bin, term);
        else if (!cache.add(bin, term)) add_to_total(bin, term);
    };

    bool bad = false;
    stretch.for_each_tile([&](int64 at, int length) {
        Pack<Index> index_packs[UNROLL];
        Pack<Value> value_packs[UNROLL];
        indices.read(at, length, index_packs);
        if constexpr (!COUNTS) values.read(at, length, value_packs);
#pragma unroll
        for (int pack = 0; pack < UNROLL; ++pack) {
            Bin run_bin;
            Sum run_sum;
#pragma unroll
            for (int item = 0; item < PACK; ++item) {
                Bin bin = bin_of(index_packs[pack].item[item], bins);
                bad |= bin == NO_BIN;
                if (place_in_tile(pack, item) >= length) bin = NO_BIN;
                Sum term = COUNTS ? Sum(1) : widened<Sum>(value_packs[pack].item[item]);
                if (item > 0 && bin == run_bin) term = op::add(run_sum, term);
                else if (item > 0) add(run_bin, run_sum);
                run_bin = bin, run_sum = term;
            }
            merge_across_warp(run_bin, run_sum);
            add(run_bin, run_sum);
        }
    });

    if (__syncthreads_or(bad)) {
        if (threadIdx.x == 0) verdict.refuse();
        return;
    }
    if (any_hot) hot.drain(add_to_total);
    if (CACHES) cache.drain(add_to_total);
    window.drain(add_to_total);
}
