// A square of elements that a block of BLOCK threads transposes through shared memory, so that an
// array is read along its own densest axis although the output's is another.
// "Across" is the axis along which the output is densest, and "down" the transposed array's.
#include "divisor.cuh"

template <int SIDE> struct Tile {
    static constexpr int LINES = BLOCK / SIDE, STEPS = SIDE / LINES;  // STEPS elements a thread
    int64 left, top;
    int width, height, lane = threadIdx.x % SIDE, line = threadIdx.x / SIDE;

    // Takes the tile's column and row from `index`, which is left with its place on other axes.
    template <class Index>
    __device__ Tile(Index& index, Divisor columns, Divisor rows, const int64 (&extents)[2])
        : left(int64(columns.divide(index)) * SIDE),
          top(int64(rows.divide(index)) * SIDE),
          width(min(extents[0] - left, int64(SIDE))),
          height(min(extents[1] - top, int64(SIDE))) {}

    // visit(step, byte offset) for this thread's elements, with neighbouring lanes going across.
    template <class Visit> __device__ void across(int64 stride, int64 pitch, Visit visit) const {
        const int64 first = (left + lane) * stride + (top + line) * pitch;
#pragma unroll
        for (int step = 0; step < STEPS; ++step) {
            if (lane < width && line + step * LINES < height) {
                visit(step, first + step * LINES * pitch);
            }
        }
    }

    // The same, with neighbouring lanes going down. `stride` is still the step across.
    template <class Visit> __device__ void down(int64 stride, int64 pitch, Visit visit) const {
        const int64 first = (left + line) * stride + (top + lane) * pitch;
#pragma unroll
        for (int step = 0; step < STEPS; ++step) {
            if (lane < height && line + step * LINES < width) {
                visit(step, first + step * LINES * stride);
            }
        }
    }

    // Swaps the elements that `down` visits for those that `across` does. Between two calls the
    // block must pass a barrier.
    template <class T> __device__ void transpose(T (&mine)[STEPS]) const {
        __shared__ T square[SIDE][SIDE + (sizeof(T) < 4 ? 4 / sizeof(T) : 1)];  // spread over banks
#pragma unroll
        for (int step = 0; step < STEPS; ++step) square[line + step * LINES][lane] = mine[step];
        __syncthreads();
#pragma unroll
        for (int step = 0; step < STEPS; ++step) mine[step] = square[lane][line + step * LINES];
    }
};
