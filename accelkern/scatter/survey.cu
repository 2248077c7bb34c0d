// Passes over the indices alone.
#include "updates.cuh"

#if FINDS_LARGEST

// Writes each block's largest index, taken as unsigned, so that a negative one beats all others.
extern "C" __global__ void __launch_bounds__(BLOCK)
NAME(const char* indices, int64 stride, int64 count, uint64* largest_of_block) {
    using Wide = Choose<sizeof(Index) == 8, uint64, uint32>::Type;
    __shared__ uint64 largest_of_warp[WARP];
    Wide mine = 0;
    Stretch::of_block(count).for_each_index({indices, stride}, [&](Index index, bool) {
        mine = max(mine, Wide(index));
    });
    const auto across_warp = [](uint64 value) {
        for (int distance = WARP / 2; distance > 0; distance /= 2) {
            value = max(value, __shfl_xor_sync(ALL_LANES, value, distance));
        }
        return value;
    };
    const uint64 largest = across_warp(uint64(Index(mine)));
    if (lane() == 0) largest_of_warp[threadIdx.x / WARP] = largest;
    __syncthreads();
    if (threadIdx.x >= WARP) return;
    const uint64 result = across_warp(lane() < BLOCK / WARP ? largest_of_warp[lane()] : 0);
    if (threadIdx.x == 0) largest_of_block[blockIdx.x] = result;
}

#else

extern "C" __global__ void __launch_bounds__(BLOCK)
NAME(const char* indices, const Plan plan, int64 call_id) {
    const Stretch stretch = Stretch::of_block(plan.count);
    const Input<Index> input{indices, plan.index_stride};
    if (block_finds_bad_index(stretch, input, plan.bins)) plan.refuse(call_id);
}

#endif
