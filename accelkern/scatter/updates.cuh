// How a grid reads the updates.
#include "plan.cuh"

using Index = INDEX;
// A warp reads one tile at a time, of which each thread holds UNROLL packs of PACK neighbours.
constexpr int TILE = WARP * PACK * UNROLL;

template <class T> struct alignas(sizeof(T) * PACK < 16 ? sizeof(T) * PACK : 16) Pack {
    T item[PACK];
};

__device__ inline int place_in_tile(int pack, int item) {
    return (pack * WARP + lane()) * PACK + item;
}

// Fibonacci hashing: its high bits are the good ones.
__device__ inline uint32 hash(Bin bin) {
    return (uint32(bin) ^ uint32(uint64(bin) >> 32)) * 0x9e3779b1u;
}

template <class T> struct Input {
    const char* data;
    int64 stride;

    __device__ T operator[](int64 position) const {
        return *reinterpret_cast<const T*>(data + position * stride);
    }

    // A tile of fewer than TILE elements is filled up with its last one.
    __device__ void read(int64 start, int length, Pack<T> (&packs)[UNROLL]) const {
        if (length == TILE && stride == sizeof(T) && uint64(data) % alignof(Pack<T>) == 0) {
            const auto* from = reinterpret_cast<const Pack<T>*>(data + start * sizeof(T));
#pragma unroll
            for (int pack = 0; pack < UNROLL; ++pack) packs[pack] = from[pack * WARP + lane()];
            return;
        }
#pragma unroll
        for (int pack = 0; pack < UNROLL; ++pack) {
#pragma unroll
            for (int item = 0; item < PACK; ++item) {
                const int place = min(place_in_tile(pack, item), length - 1);
                packs[pack].item[item] = (*this)[start + place];
            }
        }
    }
};

// Consecutive updates, for a block to work through.
struct Stretch {
    int64 start, stop;

    // With a `team` of several neighbouring blocks, the stretches of them all.
    __device__ static Stretch of_block(int64 count, uint32 team = 1) {
        const int64 tiles = (count + TILE - 1) / TILE;
        const int64 block = blockIdx.x / team, blocks = gridDim.x / team;
        return {tiles * block / blocks * TILE, min(tiles * (block + 1) / blocks * TILE, count)};
    }

    // A position in one of so many shares, jittered so that no period can hide a bin. The last
    // shares may lie past the end.
    __device__ int64 sample(uint32 share, uint32 shares) const {
        const int64 length = (stop - start + shares - 1) / shares;
        return start + share * length + __umulhi(hash(share * share + blockIdx.x), uint32(length));
    }

    template <class Visit> __device__ void for_each_tile(Visit visit) const {
        for (int64 at = start + threadIdx.x / WARP * TILE; at < stop; at += BLOCK / WARP * TILE) {
            visit(at, int(min(stop - at, int64(TILE))));
        }
    }

    // visit(index packs, value packs, length). Updates that are only counted have no values to read.
    template <bool ARE_COUNTED, class Value, class Visit>
    __device__ void read_tiles(Input<Index> indices, Input<Value> values, Visit visit) const {
        for_each_tile([&](int64 at, int length) {
            Pack<Index> index_packs[UNROLL];
            Pack<Value> value_packs[UNROLL];
            indices.read(at, length, index_packs);
            if constexpr (!ARE_COUNTED) values.read(at, length, value_packs);
            visit(index_packs, value_packs, length);
        });
    }

    // `visit` also meets the copies that fill up the last tile, and is told which they are.
    template <class Visit> __device__ void for_each_index(Input<Index> indices, Visit visit) const {
        for_each_tile([&](int64 at, int length) {
            Pack<Index> packs[UNROLL];
            indices.read(at, length, packs);
#pragma unroll
            for (int each = 0; each < UNROLL * PACK; ++each) {
                const int pack = each / PACK, item = each % PACK;
                visit(packs[pack].item[item], place_in_tile(pack, item) < length);
            }
        });
    }
};

// A negative index counts from the end. 32-bit bins number fewer than 2^31.
__device__ inline Bin bin_of(Index index, Bin bins) {
    using Wide = Choose<sizeof(Index) == 8, uint64, Bin>::Type;
    const Wide bin = Wide(index) + (index > 0 || index == 0 ? 0 : bins);
    return bin < bins ? Bin(bin) : NO_BIN;
}

__device__ inline bool block_finds_bad_index(Stretch stretch, Input<Index> indices, Bin bins) {
    bool bad = false;
    stretch.for_each_index(indices, [&](Index index, bool) {
        bad |= bin_of(index, bins) == NO_BIN;
    });
    return __syncthreads_or(bad);
}
