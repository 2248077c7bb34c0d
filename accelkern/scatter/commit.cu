// Adds the totals in scratch memory or in a table to `out`, unless an index was out of range.
// Scratch memory that is kept for the next call is left zeroed.
#include "commit.cuh"

extern "C" __global__ void __launch_bounds__(BLOCK)
NAME(char* out, Total* scratch, const Plan plan, int64 call_id) {
    Bin* const owners = reinterpret_cast<Bin*>(scratch + plan.slots);
    const int64 first = int64(blockIdx.x) * UNROLL * BLOCK + threadIdx.x;
    const bool is_refused = plan.is_refused(call_id);
    int64 bins[UNROLL];
    Total totals[UNROLL];
#pragma unroll
    for (int step = 0; step < UNROLL; ++step) {
        const int64 slot = first + step * BLOCK;
        totals[step] = slot < plan.slots ? scratch[slot] : 0;
        bins[step] = FROM_TABLE && slot < plan.slots ? int64(owners[slot]) - 1 : slot;
    }
    if (!is_refused) commit(out, plan.out_stride, bins, totals);
#pragma unroll
    for (int step = 0; step < UNROLL; ++step) {
        const int64 slot = first + step * BLOCK;
        if (!plan.keeps_scratch || slot >= plan.slots) return;
        scratch[slot] = 0;
        if (FROM_TABLE) owners[slot] = 0;
    }
}
