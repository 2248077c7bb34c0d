// One block picks the buckets that get lists. A poor sample costs time, but no update.
#include "updates.cuh"
#include "buckets.cuh"

extern "C" __global__ void __launch_bounds__(BLOCK)
NAME(const char* index_data, const Plan plan, int64, char* memory) {
    extern __shared__ uint32 votes[];
    __shared__ uint32 crowded, served_by_atomics;
    const Buckets buckets(memory, plan);
    const Input<Index> indices{index_data, plan.index_stride};
    const Stretch all{0, plan.count};
    fill(votes, buckets.count, 0u);
    if (threadIdx.x == 0) crowded = served_by_atomics = 0;

    Bin sampled[UNROLL], nearby[UNROLL];
#pragma unroll
    for (int step = 0; step < UNROLL; ++step) {
        const int64 position = min(all.sample(step * BLOCK + threadIdx.x, SAMPLES), all.stop - 1);
        sampled[step] = bin_of(indices[position], plan.bins);
        nearby[step] = bin_of(indices[min(position ^ 4, all.stop - 1)], plan.bins);
    }
    __syncthreads();
#pragma unroll
    for (int step = 0; step < UNROLL; ++step) {
        if (sampled[step] != NO_BIN) atomicAdd(votes + bucket_of(sampled[step]), 1);
    }
    __syncthreads();

    // Atomics serve the updates of a crowded bucket, which would keep one block busy for long, and
    // those that come close together as it is.
    const auto is_crowded = [&](uint32 bucket) { return votes[bucket] > plan.most_votes; };
#pragma unroll
    for (int step = 0; step < UNROLL; ++step) {
        const Bin bin = sampled[step];
        if (bin != NO_BIN && (is_crowded(bucket_of(bin)) || (bin ^ nearby[step]) < BUCKET_BINS)) {
            atomicAdd(&served_by_atomics, 1);
        }
    }
    for (uint32 bucket = threadIdx.x; bucket < buckets.count; bucket += BLOCK) {
        buckets.row_of[bucket] = is_crowded(bucket) ? atomicAdd(&crowded, 1) : LISTED;
    }
    __syncthreads();
    const bool any_listed = !IN_PLACE || served_by_atomics < SAMPLES * 3 / 4;
    if (threadIdx.x == 0) *buckets.choice = {any_listed, crowded};
}
