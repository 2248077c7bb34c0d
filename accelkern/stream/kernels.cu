// One expression over arrays, stored elementwise or summed. The host defines:
//   DTYPE, INPUTS       the element type T, and how many input arrays there are
//   PARAMETERS, ARRAYS  the arrays x0... and scalars s0... as parameters, and the arrays as a list
//   SCALARS             code that converts the scalars to Terms
//   STATEMENTS          code that returns the value for the elements x[0]...
//   SUMS                whether the values are added up instead of stored
//   BLOCK, UNROLL       threads in a block, and loads of each array that a thread keeps in flight
//   VECTOR_BYTES        the width of an access. Contiguous arrays are equally far from a multiple of
//                       it; strided ones are whole vectors, which count as their elements
//   REPEATED            a bit for each strided input that has one element for a whole vector
//   TILE, TRANSPOSED    0, or the side of a Tile and a bit for each input that is read down it
//   RANK                0 for contiguous data, else the number of strided axes
//   INDEX, OFFSET       for strided data: types that hold the elements' numbers and byte offsets
//   ALIGNED             whether all addresses are multiples of sizeof(T)
#include "../runtime/tile.cuh"
#include "sinks.cuh"

__device__ inline int64 first_of_thread() { return int64(blockIdx.x) * BLOCK * UNROLL + threadIdx.x; }
__device__ inline int64 grid_step() { return int64(gridDim.x) * BLOCK * UNROLL; }

template <class Evaluate>
__device__ void evaluate_lanes(Vector (&loaded)[INPUTS], Evaluate evaluate, Term (&values)[LANES]) {
#pragma unroll
    for (int lane = 0; lane < LANES; ++lane) {
        Term x[INPUTS];
#pragma unroll
        for (int i = 0; i < INPUTS; ++i) x[i] = to_term(loaded[i].lane[lane]);
        values[lane] = evaluate(x);
    }
}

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
        evaluate_lanes(loaded[step], evaluate, values);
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

#elif TILE

// In bytes, with the output's first. The steps of axes 0 and 1 are tiles.
struct Layout {
    int64 offsets[1 + INPUTS], extents[2];
    struct { Divisor steps; int64 strides[1 + INPUTS]; } axes[RANK];
};

extern "C" __global__ void __launch_bounds__(BLOCK) NAME(T* out, PARAMETERS, const Layout layout) {
    const T* inputs[] = {ARRAYS};
    SCALARS
    const auto evaluate = [&](const Term* x) { STATEMENTS };
    const auto &across = layout.axes[0].strides, &down = layout.axes[1].strides;
    uint32 outer = blockIdx.x;
    const Tile<TILE> tile(outer, layout.axes[0].steps, layout.axes[1].steps, layout.extents);
    const auto plane_of = [&](int operand) {
        uint32 index = outer;
        int64 offset = layout.offsets[operand];
#pragma unroll
        for (int axis = 2; axis < RANK; ++axis) {
            offset += layout.axes[axis].steps.divide(index) * layout.axes[axis].strides[operand];
        }
        return offset;
    };

    T loaded[INPUTS][Tile<TILE>::STEPS] = {};
#pragma unroll
    for (int i = 0; i < INPUTS; ++i) {
        const char* const plane = reinterpret_cast<const char*>(inputs[i]) + plane_of(1 + i);
        const auto load = [&](int step, int64 offset) {
            loaded[i][step] = *reinterpret_cast<const T*>(plane + offset);
        };
        if (TRANSPOSED >> i & 1) tile.down(across[1 + i], down[1 + i], load);
        else tile.across(across[1 + i], down[1 + i], load);
    }
#pragma unroll
    for (int i = 0; i < INPUTS; ++i) {
        if (TRANSPOSED >> i & 1) tile.transpose(loaded[i]);
        if (TRANSPOSED >> i & 1 && TRANSPOSED >> i > 1) __syncthreads();
    }
    char* const plane = reinterpret_cast<char*>(out) + plane_of(0);
    tile.across(across[0], down[0], [&](int step, int64 offset) {
        Term x[INPUTS];
#pragma unroll
        for (int i = 0; i < INPUTS; ++i) x[i] = loaded[i][step];
        *reinterpret_cast<T*>(plane + offset) = evaluate(x);
    });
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

__device__ inline Vector load(const char* from, bool is_repeated) {
    Vector vector;
    if (!ALIGNED) {
        memcpy(&vector.lane[0], from, sizeof(T));
    } else if (is_repeated) {
#pragma unroll
        for (int lane = 0; lane < LANES; ++lane) vector.lane[lane] = *reinterpret_cast<const T*>(from);
    } else {
        vector = *reinterpret_cast<const Vector*>(from);
    }
    return vector;
}

extern "C" __global__ void __launch_bounds__(BLOCK)
NAME(T* out, PARAMETERS, int64 count, const Layout layout) {
    const T* inputs[] = {ARRAYS};
    SCALARS
    const auto evaluate = [&](const Term* x) { STATEMENTS };
    Sink sink;

    for (int64 first = first_of_thread(); first < count; first += grid_step()) {
        Vector loaded[UNROLL][INPUTS];
        OFFSET written[UNROLL];
#pragma unroll
        for (int step = 0; step < UNROLL; ++step) {
            if (first + step * BLOCK >= count) break;
            written[step] = offset_of(first + step * BLOCK, 0, layout);
#pragma unroll
            for (int i = 0; i < INPUTS; ++i) {
                const OFFSET offset = offset_of(first + step * BLOCK, i + !SUMS, layout);
                const char* const from = reinterpret_cast<const char*>(inputs[i]) + offset;
                loaded[step][i] = load(from, uint64(REPEATED) >> i & 1);
            }
        }
#pragma unroll
        for (int step = 0; step < UNROLL; ++step) {
            if (first + step * BLOCK >= count) break;
            char* const to = reinterpret_cast<char*>(out) + written[step];
            Term values[LANES];
            evaluate_lanes(loaded[step], evaluate, values);
            if (LANES == 1) sink.put(values[0], to);
            else sink.put(values, reinterpret_cast<T*>(to));
        }
        if (!SUMS) break;
    }
    sink.finish(out);
}

#endif
