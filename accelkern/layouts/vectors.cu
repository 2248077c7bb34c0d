// A thread for each short vector. The containers differ in ROOM and ALIGNMENT alone, and the
// compiler picks the loads and stores. The host defines:
//   DTYPE, WIDTH     the element type T, and the elements in a vector
//   ROOM, ALIGNMENT  the elements that a vector takes up, and the bytes that it is aligned to
//   STEPS            the compute kernel's multiply-adds, or 0 for the stream kernel
//   BLOCK            threads in a block
#include "../runtime/numbers.cuh"

using T = DTYPE;

struct alignas(ALIGNMENT) Vector { T lane[ROOM]; };

template <class Element> __device__ Element one() {
    if constexpr (is_narrow_float<Element>) return from_float32<Element>(1.0f);
    else return 1;
}

#define EACH_LANE _Pragma("unroll") for (int k = 0; k < WIDTH; ++k)

extern "C" __global__ void __launch_bounds__(BLOCK) NAME(const Vector* in, Vector* out, int64 count) {
    const int64 i = int64(blockIdx.x) * BLOCK + threadIdx.x;
    if (i >= count) return;
    const Vector a = in[i];
    Vector acc = a;
#if STEPS
#pragma unroll 4
    for (int step = 0; step < STEPS; ++step) {
        EACH_LANE acc.lane[k] = op::add(op::mul(acc.lane[k], a.lane[k]), a.lane[k]);
    }
    EACH_LANE acc.lane[k] = op::sub(acc.lane[k], a.lane[k]);
#else
    EACH_LANE acc.lane[k] = op::add(a.lane[k], one<T>());
#endif
    out[i] = acc;
}
