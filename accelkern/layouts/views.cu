// A triad with a thread for each element. The forms differ in `Array` and `at` alone.
// The host defines:
//   DTYPE, RANK  the element type T, and 2 or 3 axes
//   RAW          whether arrays are pointers rather than views
//   UNIT_STRIDE  whether a view's inner stride is known to be 1
//   BLOCK        threads in a block
#include "../runtime/numbers.cuh"

using T = DTYPE;

struct Index { int64 axis[RANK]; };

#if RAW

using Array = T*;

__device__ inline T& at(Array data, const Index& index, const Index& extents) {
    int64 offset = index.axis[0];
#pragma unroll
    for (int axis = 1; axis < RANK; ++axis) offset = offset * extents.axis[axis] + index.axis[axis];
    return data[offset];
}

#else

struct Array {
    T* data;
    int64 strides[RANK];  // in elements
};

__device__ inline T& at(const Array& view, const Index& index, const Index&) {
    int64 offset = 0;
#pragma unroll
    for (int axis = 0; axis < RANK; ++axis) {
        offset += index.axis[axis] * (UNIT_STRIDE && axis == RANK - 1 ? 1 : view.strides[axis]);
    }
    return view.data[offset];
}

#endif

extern "C" __global__ void __launch_bounds__(BLOCK)
NAME(const Array b, const Array c, const Array out, T s, const Index extents) {
    const int64 planes = RANK == 3 ? extents.axis[0] : 1, rows = extents.axis[RANK - 2];
    const int64 column = int64(blockIdx.x) * blockDim.x + threadIdx.x;
    if (column >= extents.axis[RANK - 1]) return;
    // Each loop runs once, unless its axis is longer than a grid can be.
#pragma unroll 1
    for (int64 plane = blockIdx.z; plane < planes; plane += gridDim.z) {
#pragma unroll 1
        for (int64 row = blockIdx.y * blockDim.y + threadIdx.y; row < rows; row += gridDim.y * blockDim.y) {
            Index i = {plane};
            i.axis[RANK - 2] = row;
            i.axis[RANK - 1] = column;
            at(out, i, extents) = op::add(at(b, i, extents), op::mul(s, at(c, i, extents)));
        }
    }
}
