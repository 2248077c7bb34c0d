// Adds totals to bins of `out` that no other thread touches.
#include "sums.cuh"

using Out = OUT;
using Total = TOTAL;

template <class Out> __device__ Out raised(Out value, Total total) {
    const Total sum = op::add(widened<Total>(value), total);
    if constexpr (is_narrow_float<Out>) return from_float32<Out>(sum);
    else return Out(sum);
}

// All loads go out before the first store. Beside a total of 0, the bin may be any number.
template <class Place>
__device__ void commit(char* out, int64 stride, Place (&bins)[UNROLL], Total (&totals)[UNROLL]) {
    const bool aligned = (uint64(out) | stride) % sizeof(Out) == 0;
    Out values[UNROLL];
#pragma unroll
    for (int step = 0; step < UNROLL; ++step) {
        if (is_zero(totals[step])) continue;
        const char* place = out + int64(bins[step]) * stride;
        if (aligned) values[step] = *reinterpret_cast<const Out*>(place);
        else memcpy(&values[step], place, sizeof(Out));
    }
#pragma unroll
    for (int step = 0; step < UNROLL; ++step) {
        if (is_zero(totals[step])) continue;
        char* place = out + int64(bins[step]) * stride;
        const Out result = raised(values[step], totals[step]);
        if (aligned) *reinterpret_cast<Out*>(place) = result;
        else store_unaligned(place, result);
    }
}
