// Fills an array from the stream. The host defines:
//   DTYPE               the element type T
//   PHILOX, TRANSFORM   the formulas, as statements that end in a return
//   FLOAT64_CONSTANTS   what those refer to as constants[i]
//   THREADS, STEPS      threads in a block, and blocks of the stream that a thread generates
//   DENSE, STAGED, INTERLEAVED or ACROSS, to pick the kernel
//   ROWS, ROW_BLOCKS    for INTERLEAVED: the first axis's extent, and the blocks staged of each row
//   RANK, INDEX, ALIGNED  for the last three: the number of axes, a type that can count the
//                       elements, and whether all addresses are multiples of sizeof(T)
// The array's first element is value number `skip` of the stream's block `first`.
#include "operations.cuh"
#include "../runtime/divisor.cuh"

using T = DTYPE;
constexpr int LANES = 16 / sizeof(T);
struct alignas(16) Block { T lane[LANES]; };
struct Pair { T a, b; };

// Each takes one instruction to load from here, and two as a literal.
__constant__ float64 constants[] = {FLOAT64_CONSTANTS};

__device__ inline uint4 philox(uint32 c0, uint32 c1, uint32 c2, uint32 c3, uint32 k0, uint32 k1) {
    PHILOX
}

template <class Word> __device__ Pair transform(Word a, Word b) { TRANSFORM }

// A template, so that only the branch for this T is compiled.
template <int COUNT = LANES> __device__ Block generate(uint64 seed, uint64 block) {
    const uint4 w = philox(block, block >> 32, 0, 0, seed, seed >> 32);
    Block values;
    Pair pairs[COUNT / 2];
    if constexpr (COUNT == 2) {
        pairs[0] = transform(uint64(w.y) << 32 | w.x, uint64(w.w) << 32 | w.z);
    } else {
        pairs[0] = transform(w.x, w.y);
        pairs[1] = transform(w.z, w.w);
    }
#pragma unroll
    for (int i = 0; i < COUNT; ++i) values.lane[i] = i % 2 ? pairs[i / 2].b : pairs[i / 2].a;
    return values;
}

#ifdef DENSE

// Contiguous, and each block of the stream falls on an aligned 16 bytes.
extern "C" __global__ void __launch_bounds__(THREADS)
NAME(T* out, uint64 seed, uint64 first, int64 skip, int64 count) {
    Block* const blocks = reinterpret_cast<Block*>(out - skip);
    const int64 tile = int64(blockIdx.x) * THREADS * STEPS, mine = tile + threadIdx.x;

    // Where the counter's high word holds for the whole tile, so does one of Philox's products.
    const uint32 low = first + tile, high = (first + tile) >> 32;
    const bool is_whole = tile * LANES >= skip && (tile + THREADS * STEPS) * LANES <= skip + count;
    if (is_whole && low <= uint32(-THREADS * STEPS)) {
#pragma unroll
        for (int step = 0; step < STEPS; ++step) {
            const uint32 counter = low + threadIdx.x + step * THREADS;
            blocks[mine + step * THREADS] = generate(seed, uint64(high) << 32 | counter);
        }
        return;
    }
#pragma unroll 1
    for (int step = 0; step < STEPS; ++step) {
        const int64 block = mine + step * THREADS, start = block * LANES - skip;
        if (start >= count) break;
        const Block values = generate(seed, first + block);
#pragma unroll
        for (int lane = 0; lane < LANES; ++lane) {
            if (uint64(start + lane) < count) out[start + lane] = values.lane[lane];
        }
    }
}

#else

// Innermost first. Neighbours along an axis are `stride` bytes and `step` stream positions apart.
struct Layout { struct { Divisor extent; int64 stride, step; } axes[RANK]; };
struct Place { int64 offset; INDEX position; };

__device__ inline Place locate(INDEX index, const Layout& layout, INDEX& outermost) {
    Place place = {0, 0};
#pragma unroll
    for (int axis = 0; axis < RANK - 1; ++axis) {
        const INDEX coordinate = layout.axes[axis].extent.divide(index);
        place.offset += int64(coordinate) * layout.axes[axis].stride;
        place.position += coordinate * INDEX(layout.axes[axis].step);
    }
    outermost = index;
    return place;
}

__device__ inline void store(char* to, T value) {
    if (ALIGNED) *reinterpret_cast<T*>(to) = value;
    else memcpy(to, &value, sizeof(T));
}

#ifdef STAGED

// The axes are in C order. Values pass through shared memory, so that neighbouring threads store
// neighbouring elements wherever the stream's blocks begin.
extern "C" __global__ void __launch_bounds__(THREADS)
NAME(char* out, uint64 seed, uint64 first, int64 skip, int64 count, const Layout layout) {
    constexpr int BLOCKS = THREADS * STEPS;
    __shared__ Block staged[BLOCKS];
    const int64 tile = int64(blockIdx.x) * BLOCKS, start = tile * LANES - skip;
#pragma unroll
    for (int step = 0; step < STEPS; ++step) {
        const int block = step * THREADS + threadIdx.x;
        staged[block] = generate(seed, first + tile + block);
    }
    __syncthreads();

    const auto put = [&](int step) {
        INDEX outermost;
        const int value = step * THREADS + threadIdx.x;
        const int64 offset = locate(start + value, layout, outermost).offset;
        store(out + offset + int64(outermost) * layout.axes[RANK - 1].stride,
              reinterpret_cast<const T*>(staged)[value]);
    };
    if (start >= 0 && start + BLOCKS * LANES <= count) {
#pragma unroll
        for (int step = 0; step < STEPS * LANES; ++step) put(step);
    } else {
#pragma unroll 1
        for (int step = 0; step < STEPS * LANES; ++step) {
            if (uint64(start + step * THREADS + threadIdx.x) < count) put(step);
        }
    }
}

#elif defined(INTERLEAVED)

// For a few long rows whose elements take turns in memory, as the channels of an image do. The axes
// are as for ACROSS. A block stages a piece of each row, and stores them in memory order.
extern "C" __global__ void __launch_bounds__(THREADS)
NAME(char* out, uint64 seed, uint64 first, int64 skip, int64, const Layout layout) {
    constexpr int COLUMNS = (ROW_BLOCKS - 1) * LANES;  // a piece may begin inside a block
    __shared__ Block staged[ROWS * ROW_BLOCKS];
    const auto across = layout.axes[0], along = layout.axes[RANK - 1];
    INDEX piece;
    const Place place = locate(INDEX(blockIdx.x) * ROWS, layout, piece);
    const int64 column = int64(piece) * COLUMNS;
    const uint64 start = skip + place.position + column;
    const int columns = min(along.extent.value - column, int64(COLUMNS));

    for (int at = threadIdx.x; at < ROWS * ROW_BLOCKS; at += THREADS) {
        const int row = at / ROW_BLOCKS, block = at % ROW_BLOCKS;
        if ((block - 1) * LANES >= columns) continue;
        staged[at] = generate(seed, first + (start + row * across.step) / LANES + block);
    }
    __syncthreads();

    out += place.offset + column * along.stride;
#pragma unroll 4
    for (uint32 at = threadIdx.x; at < ROWS * columns; at += THREADS) {
        const uint32 row = at % ROWS, its_column = at / ROWS;
        const uint32 phase = (uint32(start) + row * uint32(across.step)) % LANES;
        const T* const values = reinterpret_cast<const T*>(staged + row * ROW_BLOCKS);
        store(out + row * across.stride + its_column * along.stride, values[phase + its_column]);
    }
}

#else

// For transposed arrays. The last axis is the one that the stream runs along, and the others are
// in memory order. Each of `count` threads walks a piece of a row, beside its neighbours in memory.
extern "C" __global__ void __launch_bounds__(THREADS)
NAME(char* out, uint64 seed, uint64 first, int64 skip, int64 count, const Layout layout) {
    const int64 thread = int64(blockIdx.x) * THREADS + threadIdx.x;
    if (thread >= count) return;
    INDEX piece;
    const Place place = locate(thread, layout, piece);
    const int64 column = int64(piece) * STEPS * LANES, stride = layout.axes[RANK - 1].stride;
    const uint64 position = skip + place.position + column;
    const int phase = position % LANES;
    uint64 block = first + position / LANES;
    int left = min(layout.axes[RANK - 1].extent.value - column, int64(STEPS * LANES));
    out += place.offset + column * stride;

    // Rows start at different phases of a block. Each thread keeps to its neighbours' column by
    // picking from two blocks, which lets their stores be joined.
    Block current = generate(seed, block);
#pragma unroll 1
    for (; left > 0; left -= LANES) {
        const Block next = phase + left > LANES ? generate(seed, ++block) : current;
#pragma unroll
        for (int lane = 0; lane < LANES; ++lane) {
            T value = current.lane[lane];
#pragma unroll
            for (int by = 1; by < LANES; ++by) {
                const Block& from = lane + by < LANES ? current : next;
                if (phase == by) value = from.lane[(lane + by) % LANES];
            }
            if (lane < left) store(out, value);
            out += stride;
        }
        current = next;
    }
}

#endif
#endif
