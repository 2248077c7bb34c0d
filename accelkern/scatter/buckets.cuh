// Many bins are cut into buckets that fit in shared memory, so that one block reads and writes
// each bucket of `out`, once. Four kernels run in turn:
//   choose      samples the indices, and leaves unlisted the buckets that atomics serve better
//   sort        checks the indices, and lists each batch of updates by bucket
//   accumulate  adds the updates of unlisted buckets to `out`, or to a row of totals for each
//   commit      adds each bucket's lists, or its row, to `out`
#include "plan.cuh"

constexpr uint32 LISTED = ~0u;

__device__ inline uint32 bucket_of(Bin bin) { return bin / BUCKET_BINS; }

// With both halves equally wide, it moves in one instruction.
struct alignas(sizeof(VALUE) < 2 ? 4 : 2 * sizeof(VALUE)) Entry {
    using Wider = Choose<sizeof(VALUE) == 8, uint64, uint32>::Type;
    Choose<sizeof(VALUE) == 1, uint16, VALUE>::Type value;
    Choose<sizeof(VALUE) <= 2, uint16, Wider>::Type bin;  // within its bucket
};

// Views of the memory that the kernels share. It starts with any content.
struct Buckets {
    struct Choice { uint32 any_listed, crowded; };

    uint32 count;
    Choice* choice;
    uint32* row_of;  // for each bucket: LISTED, or if it is crowded the number of its row
    uint16* ends;    // for each batch and bucket: where its list ends among the batch's entries
    TOTAL* rows;
    Entry* entries;

    __device__ Buckets(char* memory, const Plan& plan)
        : count(plan.slots),
          choice(reinterpret_cast<Choice*>(memory)),
          row_of(reinterpret_cast<uint32*>(choice + 1)),
          ends(reinterpret_cast<uint16*>(row_of + count)),
          rows(reinterpret_cast<TOTAL*>(memory + plan.rows_at)),
          entries(reinterpret_cast<Entry*>(memory + plan.entries_at)) {}

    __device__ bool is_listed(uint32 bucket) const { return __ldg(row_of + bucket) == LISTED; }
    __device__ TOTAL* row(uint32 bucket) const { return rows + row_of[bucket] * BUCKET_BINS; }
};

struct Scan { uint32 before, total; };

// Sums over the block's threads. Between two calls the block must pass a barrier.
__device__ inline Scan scan(uint32 mine) {
    __shared__ uint32 sum_of_warp[WARP];
    const auto through_lane = [](uint32 sum) {
#pragma unroll
        for (int distance = 1; distance < WARP; distance *= 2) {
            const uint32 earlier = __shfl_up_sync(ALL_LANES, sum, distance);
            if (lane() >= distance) sum += earlier;
        }
        return sum;
    };
    const uint32 warp = threadIdx.x / WARP, through = through_lane(mine);
    if (lane() == WARP - 1) sum_of_warp[warp] = through;
    __syncthreads();
    const uint32 of_warp = lane() < BLOCK / WARP ? sum_of_warp[lane()] : 0;
    const uint32 through_warp = through_lane(of_warp);
    const uint32 before_warp = __shfl_sync(ALL_LANES, through_warp - of_warp, warp);
    return {before_warp + through - mine, __shfl_sync(ALL_LANES, through_warp, WARP - 1)};
}
