// Additions to sums that other threads add to as well. None of them flushes a subnormal.
#include "plan.cuh"

template <class T> __device__ bool is_zero(T x) {
    if constexpr (is_same<T, float32>) return __float_as_uint(x) << 1 == 0;
    else return x == 0;
}

template <class To, class From> __device__ To widened(From x) {
    if constexpr (is_same<To, float64> && is_float<From>) return to_float64(x);
    else if constexpr (is_narrow_float<From>) return to_float32(x);
    else return To(x);
}

template <class T> __device__ void add_in_shared(T* sum, T term) {
    if constexpr (is_same<T, uint64>) {
        // Only 32-bit integers have an instruction here; all else is a compare-and-swap loop.
        uint32* halves = reinterpret_cast<uint32*>(sum);
        const uint32 low = uint32(term);
        const uint32 high = uint32(term >> 32) + (atomicAdd(halves, low) > ~low);
        if (high != 0) atomicAdd(halves + 1, high);
    } else {
        atomicAdd(sum, term);
    }
}

template <class T> __device__ void add_in_global(T* sum, T term) {
    if (is_zero(term)) return;
    if constexpr (is_same<T, float32>) {
        // The instruction flushes subnormal operands and results. Beside a term of 2^-100 or more,
        // a subnormal sum would be rounded away in any case, and no result can be one.
        if (fabsf(term) < 0x1p-100f) {
            uint32* bits = reinterpret_cast<uint32*>(sum);
            uint32 seen = 0, expected;
            do {
                expected = seen;
                const float32 raised = op::add(__uint_as_float(expected), term);
                seen = atomicCAS(bits, expected, __float_as_uint(raised));
            } while (seen != expected);
            return;
        }
    }
    atomicAdd(sum, term);
}

// Where neighbouring lanes have the same bin, the first of them takes over all their terms.
template <class Sum> __device__ void merge_across_warp(Bin& bin, Sum& term) {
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
