// What all the kernels share: the plan of a call, and how they report a bad index.
// With DROPS they report none, and leave its update out.
#ifndef ACCELKERN_PLAN
#define ACCELKERN_PLAN
#include "../runtime/numbers.cuh"

using Bin = BIN;
constexpr Bin NO_BIN = ~Bin(0);
constexpr int WARP = 32;
constexpr uint32 ALL_LANES = ~0u;
__device__ inline int lane() { return threadIdx.x % WARP; }

template <class T> __device__ void fill(T* array, uint32 length, T value) {
    for (uint32 at = threadIdx.x; at < length; at += BLOCK) array[at] = value;
}

struct Plan {
    int64 count, bins, index_stride, value_stride, out_stride;
    // Each call has an id of its own, so that these two words never need to be cleared.
    int64 *refused_on_device, *refused_on_host;
    int64 rows, shift, slots, keeps_scratch, batch, most_votes, rows_at, entries_at;  // see Route

    // For a whole block.
    __device__ void refuse(int64 call_id) const {
        if (threadIdx.x == 0) *refused_on_device = *refused_on_host = call_id;
    }
    __device__ bool is_refused(int64 id) const { return !DROPS && *refused_on_device == id; }
};

#endif
