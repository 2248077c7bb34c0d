// One expression over arrays, stored elementwise or summed. The host defines:
//   DTYPE, INPUTS       the element type T, and how many input arrays there are
//   PARAMETERS, ARRAYS  the arrays x0... and scalars s0... as parameters, and the arrays as a list
//   SCALARS             code that converts the scalars to Terms
//   STATEMENTS          code that returns the value for the elements x[0]...
//   SUMS                whether the values are added up instead of stored
//   BLOCK, UNROLL       threads in a block, and loads of each array that a thread keeps in flight
//   VECTOR_BYTES        for contiguous data: the width of an access; all arrays are equally far
//                       from a multiple of it
//   RANK                0 for contiguous data, else the number of strided axes
//   INDEX, OFFSET       for strided data: types that hold the elements' numbers and byte offsets
//   ALIGNED             whether all addresses are multiples of sizeof(T)
#include "../runtime/divisor.cuh"
#include "sinks.cuh"

__device__ inline int64 first_of_thread() { return int64(blockIdx.x) * BLOCK * UNROLL + threadIdx.x; }
__device__ inline int64 grid_step() { return int64(gridDim.x) * BLOCK * UNROLL; }

#if defined(ADDS_TOTALS)

extern "C" __global__ void __launch_bounds__(BLOCK) NAME(T* out, const Total* totals, int64 count) {
    Sink sink;
#pragma unroll 8
    for (int block = threadIdx.x; block < count; block += BLOCK) sink.mine += totals[block];
    sink.finish(out);
}

#elif RANK == 0

// STEPS vectors, BLOCK apart, from element `first` on. All loads go out before the first store.
template <int STEPS, class Evaluate>
__device__ void run(const T* (&inputs)[INPUTS], T* out, int64 first, Evaluate evaluate, Sink& sink) {
    Vector loaded[STEPS][INPUTS];
#pragma unroll
    for (int step = 0; step < STEPS; ++step) {
#pragma unroll
        for (int i = 0; i < INPUTS; ++i) {
            const T* from = inputs[i] + first + step * BLOCK * LANES;
            loaded[step][i] = *reinterpret_cast<const Vector*>(from);
        }
    }
#pragma unroll
    for (int step = 0; step < STEPS; ++step) {
        Term values[LANES];
#pragma unroll
        for (int lane = 0; lane < LANES; ++lane) {
            Term x[INPUTS];
#pragma unroll
            for (int i = 0; i < INPUTS; ++i) x[i] = to_term(loaded[step][i].lane[lane]);
            values[lane] = evaluate(x);
        }
        sink.put(values, out + first + step * BLOCK * LANES);
    }
}

extern "C" __global__ void __launch_bounds__(BLOCK) NAME(T* out, PARAMETERS, int64 count) {
    const T* inputs[] = {ARRAYS};
    SCALARS
    const auto evaluate = [&](const Term* x) { STATEMENTS };
    Sink sink;

    const uint64 gap = -uint64(inputs[0]) % sizeof(Vector);
    const int64 head = min(count, int64(gap / sizeof(T)));
    const int64 vectors = uint64(count - head) / LANES;

    for (int64 first = first_of_thread(); first < vectors; first += grid_step()) {
        if (first + (UNROLL - 1) * BLOCK < vectors) {
            run<UNROLL>(inputs, out, head + first * LANES, evaluate, sink);
        } else {
#pragma unroll 1
            for (int64 at = first; at < min(vectors, first + UNROLL * BLOCK); at += BLOCK) {
                run<1>(inputs, out, head + at * LANES, evaluate, sink);
            }
        }
        if (!SUMS) break;  // the grid covers the array
    }

    // The elements before the first whole vector and after the last.
    if (blockIdx.x == 0 && threadIdx.x < count - vectors * LANES) {
        const int64 index = threadIdx.x < head ? threadIdx.x : threadIdx.x + vectors * LANES;
        Term x[INPUTS];
#pragma unroll
        for (int i = 0; i < INPUTS; ++i) x[i] = to_term(inputs[i][index]);
        sink.put(evaluate(x), reinterpret_cast<char*>(out + index));
    }
    sink.finish(out);
}

#else

// In bytes, with the output's first if there is one.
constexpr int OPERANDS = INPUTS + !SUMS;
struct Layout {
    int64 offsets[OPERANDS];
    struct { Divisor extent; int64 strides[OPERANDS]; } axes[RANK];
};

__device__ inline OFFSET offset_of(INDEX index, int operand, const Layout& layout) {
    OFFSET offset = layout.offsets[operand];
#pragma unroll
    for (int axis = 0; axis < RANK; ++axis) {
        const OFFSET position = axis == RANK - 1 ? index : layout.axes[axis].extent.divide(index);
        offset += position * OFFSET(layout.axes[axis].strides[operand]);
    }
    return offset;
}

__device__ inline T load(const char* from) {
    T element;
    if (ALIGNED) element = *reinterpret_cast<const T*>(from);
    else memcpy(&element, from, sizeof(T));
    return element;
}

extern "C" __global__ void __launch_bounds__(BLOCK)
NAME(T* out, PARAMETERS, int64 count, const Layout layout) {
    const T* inputs[] = {ARRAYS};
    SCALARS
    const auto evaluate = [&](const Term* x) { STATEMENTS };
    Sink sink;

    for (int64 first = first_of_thread(); first < count; first += grid_step()) {
        T loaded[UNROLL][INPUTS];
        OFFSET written[UNROLL];
#pragma unroll
        for (int step = 0; step < UNROLL; ++step) {
            if (first + step * BLOCK >= count) break;
            written[step] = offset_of(first + step * BLOCK, 0, layout);
#pragma unroll
            for (int i = 0; i < INPUTS; ++i) {
                const OFFSET offset = offset_of(first + step * BLOCK, i + !SUMS, layout);
                loaded[step][i] = load(reinterpret_cast<const char*>(inputs[i]) + offset);
            }
        }
#pragma unroll
        for (int step = 0; step < UNROLL; ++step) {
            if (first + step * BLOCK >= count) break;
            Term x[INPUTS];
#pragma unroll
            for (int i = 0; i < INPUTS; ++i) x[i] = to_term(loaded[step][i]);
            sink.put(evaluate(x), reinterpret_cast<char*>(out) + written[step]);
        }
        if (!SUMS) break;
    }
    sink.finish(out);
}

#endif
