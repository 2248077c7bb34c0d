// Work item i updates one slot. The host defines:
//   DTYPE    the slots' type T: unsigned or floating
//   CAS      whether to add i + 1 by compare-and-swap, rather than add 1
//   STRIDED  whether a warp's slots lie 32 apart, rather than side by side
//   ATOMIC   0 for the twin with a plain load and store, which is racy on purpose
//   BLOCK    threads in a block
#include "../runtime/numbers.cuh"

using T = DTYPE;
using Bits = Choose<sizeof(T) == 8, uint64, uint32>::Type;

template <class To, class From> __device__ To bit_cast(From from) {
    To to;
    memcpy(&to, &from, sizeof(To));
    return to;
}

// It compares bits, because a NaN never equals itself and would keep the loop going.
__device__ inline void add_by_swapping(Bits* slot, T amount) {
    Bits seen = *static_cast<volatile Bits*>(slot), expected;
    do {
        expected = seen;
        seen = atomicCAS(slot, expected, bit_cast<Bits>(op::add(bit_cast<T>(expected), amount)));
    } while (seen != expected);
}

// No compiler can merge updates, within a thread or a warp, while `mask` is unknown to it.
extern "C" __global__ void __launch_bounds__(BLOCK) NAME(T* slots, uint64 mask, uint64 updates) {
    const uint64 threads = uint64(gridDim.x) * BLOCK;
#pragma unroll 1
    for (uint64 i = uint64(blockIdx.x) * BLOCK + threadIdx.x; i < updates; i += threads) {
        T* slot = slots + ((STRIDED ? i / 32 + 32 * (i % 32) : i) & mask);
        const T amount = CAS ? T(i + 1) : T(1);
        if (!ATOMIC) *slot = op::add(*slot, amount);
        else if (CAS) add_by_swapping(reinterpret_cast<Bits*>(slot), amount);
        else atomicAdd(slot, amount);
    }
}
