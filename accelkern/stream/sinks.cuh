// Where an expression's values go: a Sink stores them, or adds them up. Term is their type.
#include "../runtime/numbers.cuh"

using T = DTYPE;
constexpr int LANES = VECTOR_BYTES / sizeof(T);
struct alignas(VECTOR_BYTES) Vector { T lane[LANES]; };

#if !SUMS

using Term = T;
__device__ inline Term to_term(T x) { return x; }

struct Sink {
    __device__ void put(Term value, char* to) {
        if (ALIGNED) *reinterpret_cast<T*>(to) = value;
        else store_unaligned(to, value);
    }
    __device__ void put(Term (&values)[LANES], T* to) {
        Vector vector;
#pragma unroll
        for (int lane = 0; lane < LANES; ++lane) vector.lane[lane] = values[lane];
        *reinterpret_cast<Vector*>(to) = vector;
    }
    __device__ void finish(T*) {}
};

#else

using Term = Choose<is_narrow_float<T>, float32, T>::Type;
using Total = Choose<is_float<T>, float64, uint64>::Type;

template <class From> __device__ Term to_term(From x) {
    if constexpr (is_narrow_float<From>) return to_float32(x);
    else return x;
}

template <class From> __device__ Total to_total(From x) {
    if constexpr (is_float<From>) return to_float64(x);
    else return x;
}

template <class To> __device__ To from_total(Total x) {
    if constexpr (is_float<To>) return from_float64<To>(x);
    else return To(x);
}

__device__ inline Total warp_sum(Total x) {
    for (int distance = 16; distance > 0; distance /= 2) x += __shfl_xor_sync(~0u, x, distance);
    return x;
}

struct Sink {
    Total mine = 0;

    __device__ void put(Term value, char*) { mine += to_total(value); }

    // One conversion a vector, since float64 is slow on most GPUs.
    __device__ void put(Term (&values)[LANES], T*) {
        Term sum = values[0];
#pragma unroll
        for (int lane = 1; lane < LANES; ++lane) sum = op::add(sum, values[lane]);
        mine += to_total(sum);
    }

    // A grid of one block writes the result; a larger one leaves a Total for each block.
    __device__ void finish(T* out) {
        __shared__ Total warps[BLOCK / 32];
        const Total warp = warp_sum(mine);
        if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = warp;
        __syncthreads();
        if (threadIdx.x >= 32) return;
        const Total sum = warp_sum(threadIdx.x < BLOCK / 32 ? warps[threadIdx.x] : 0);
        if (threadIdx.x != 0) return;
        if (gridDim.x == 1) *out = from_total<T>(sum);
        else reinterpret_cast<Total*>(out)[blockIdx.x] = sum;
    }
};

#endif
