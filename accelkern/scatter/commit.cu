// Adds the totals in scratch memory or in a table to `out`, unless an index was out of range.
#include "sums.cuh"

using Out = OUT;
using Total = TOTAL;

template <class Out> __device__ Out raised(Out value, Total total) {
    const Total sum = op::add(widened<Total>(value), total);
    if constexpr (is_narrow_float<Out>) return from_float32<Out>(sum);
    else return Out(sum);
}

extern "C" __global__ void __launch_bounds__(BLOCK)
NAME(char* out, int64 stride, const Total* totals, int64 slots,
     const int64* refused, int64 ticket) {
    if (*refused == ticket) return;
    const bool aligned = (uint64(out) | stride) % sizeof(Out) == 0;
    Total total[UNROLL];
    char* place[UNROLL];
    Out value[UNROLL];
#pragma unroll
    for (int step = 0; step < UNROLL; ++step) {
        const int64 slot = (int64(blockIdx.x) * UNROLL + step) * BLOCK + threadIdx.x;
        total[step] = slot < slots ? totals[slot] : 0;
        const BIN* owners = reinterpret_cast<const BIN*>(totals + slots);
        place[step] = out + (FROM_TABLE && slot < slots ? int64(owners[slot]) - 1 : slot) * stride;
    }
#pragma unroll
    for (int step = 0; step < UNROLL; ++step) {
        if (is_zero(total[step])) continue;
        if (aligned) value[step] = *reinterpret_cast<Out*>(place[step]);
        else memcpy(&value[step], place[step], sizeof(Out));
    }
#pragma unroll
    for (int step = 0; step < UNROLL; ++step) {
        if (is_zero(total[step])) continue;
        const Out result = raised(value[step], total[step]);
        if (aligned) *reinterpret_cast<Out*>(place[step]) = result;
        else store_unaligned(place[step], result);
    }
}
