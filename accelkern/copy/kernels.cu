// Copies rows of bytes that lie along RANK strided axes. The host defines:
//   WORD           a power of two up to 16 that divides all addresses, strides and the row's length
//   TILE           0, or the side of the squares in which rows of one word are transposed
//   SLOT           the bytes that a thread moves at once: WORD or 16
//   BOUNDARY       a row's slots start at a multiple of this in the destination
//   SHIFTED        whether source and destination can differ in their alignment to a slot
//   RAGGED         whether to fetch the sectors of the destination in which rows begin or end
//   BLOCK, UNROLL  threads in a block, and slots that a thread keeps in flight
//   INDEX_BYTES    4 for fewer than 2^31 slots, else 8
//   OFFSET_BYTES   4 for arrays that span less than 2^31 bytes, else 8
#include "../runtime/tile.cuh"

template <int BYTES> struct WordOf;
template <> struct WordOf<1> { using type = uint8; };
template <> struct WordOf<2> { using type = uint16; };
template <> struct WordOf<4> { using type = uint32; };
template <> struct WordOf<8> { using type = uint64; };
template <> struct WordOf<16> { using type = uint4; };
template <int BYTES> using Word = typename WordOf<BYTES>::type;

using Index = Word<INDEX_BYTES>;
#if OFFSET_BYTES == 4
using Offset = int32;
#else
using Offset = int64;
#endif

template <int BYTES> __device__ Word<BYTES> load(const char* from) {
    return *reinterpret_cast<const Word<BYTES>*>(from);
}
template <int BYTES> __device__ void store(char* to, Word<BYTES> value) {
    *reinterpret_cast<Word<BYTES>*>(to) = value;
}

struct Strides { int64 out, src; };
struct Axis { Divisor steps; Strides strides; };
struct Offsets { Offset out, src; };

// Of the place with that number among the axes from FIRST on.
template <int FIRST> __device__ Offsets locate(Index index, Strides start, const Axis (&axes)[RANK]) {
    Offsets at = {Offset(start.out), Offset(start.src)};
#pragma unroll
    for (int axis = FIRST; axis < RANK; ++axis) {
        const Offset position = axis == RANK - 1 ? index : axes[axis].steps.divide(index);
        at.out += position * Offset(axes[axis].strides.out);
        at.src += position * Offset(axes[axis].strides.src);
    }
    return at;
}

#if TILE

// The destination is densest along axis 0 and the source along axis 1. Their steps are tiles.
struct Plan { Strides start; int64 extents[2]; Axis axes[RANK]; };

extern "C" __global__ void __launch_bounds__(BLOCK) NAME(char* out, const char* src, const Plan plan) {
    const Strides across = plan.axes[0].strides, down = plan.axes[1].strides;
    Index index = blockIdx.x;
    const Tile<TILE> tile(index, plan.axes[0].steps, plan.axes[1].steps, plan.extents);
    const Offsets at = locate<2>(index, plan.start, plan.axes);

    Word<WORD> words[Tile<TILE>::STEPS] = {};
    tile.down(across.src, down.src, [&](int step, int64 offset) {
        words[step] = load<WORD>(src + at.src + offset);
    });
    tile.transpose(words);
    tile.across(across.out, down.out, [&](int step, int64 offset) {
        store<WORD>(out + at.out + offset, words[step]);
    });
}

#else

constexpr int SECTOR = 32;

struct Plan { Strides start; int64 row_bytes, count, src_end; Divisor slots; Axis axes[RANK]; };

// An aligned vector that holds a byte of the source, without reading past the source's end.
__device__ inline uint4 load_vector(const char* from, const char* end) {
    if (from + 16 <= end) return load<16>(from);
    uint64 low = 0, high = 0;
#pragma unroll 1
    for (const char* byte = end - 1; byte >= from; --byte) {
        high = high << 8 | low >> 56;
        low = low << 8 | load<1>(byte);
    }
    return {uint32(low), uint32(low >> 32), uint32(high), uint32(high >> 32)};
}

// Bytes [low, high) of a slot belong to the row; the rest must stay as it is.
struct Slot {
    char* to;
    int low, high;

#if SHIFTED
    uint4 first, second;
    int shift;

    __device__ void read(const char* from, const char* end) {
        shift = uint64(from) % 16;
        first = second = uint4{};
        if (shift + low < 16) first = load_vector(from - shift, end);
        if (shift + high > 16) second = load_vector(from - shift + 16, end);
    }

    __device__ uint4 value() const {
        uint32 words[] = {first.x, first.y, first.z, first.w, second.x, second.y, second.z, second.w};
#pragma unroll
        for (int i = 0; i < 6; ++i) words[i] = shift & 8 ? words[i + 2] : words[i];
#pragma unroll
        for (int i = 0; i < 5; ++i) words[i] = WORD < 8 && shift & 4 ? words[i + 1] : words[i];
#pragma unroll
        for (int i = 0; i < 4 && WORD < 4; ++i) {
            words[i] = __funnelshift_r(words[i], words[i + 1], 8 * shift);
        }
        return {words[0], words[1], words[2], words[3]};
    }
#else
    Word<SLOT> loaded;

#if SLOT == WORD
    __device__ void read(const char* from, const char*) { loaded = load<SLOT>(from); }
#else
    __device__ void read(const char* from, const char* end) { loaded = load_vector(from, end); }
#endif
    __device__ Word<SLOT> value() const { return loaded; }
#endif

#if SLOT == WORD
    __device__ void write() { store<SLOT>(to, value()); }
#else
    template <int BYTES> __device__ void write_part(uint4 bytes, bool wanted) {
        if (BYTES < WORD || !wanted || low + BYTES > high) return;
        const uint32 even = low & 8 ? bytes.z : bytes.x, odd = low & 8 ? bytes.w : bytes.y;
        if constexpr (BYTES == 8) store<8>(to + low, uint64(odd) << 32 | even);
        else store<BYTES>(to + low, __byte_perm(even, odd, 0x3210 + (low & 7) * 0x1111));
        low += BYTES;
    }

    __device__ void write() {
        const uint4 bytes = value();
        if (high - low == 16) return store<16>(to, bytes);
        // The fewest aligned stores: growing up to a boundary, then shrinking to the row's end.
        write_part<1>(bytes, low & 1);
        write_part<2>(bytes, low & 2);
        write_part<4>(bytes, low & 4);
        write_part<8>(bytes, true);
        write_part<4>(bytes, true);
        write_part<2>(bytes, true);
        write_part<1>(bytes, true);
    }
#endif
};

extern "C" __global__ void __launch_bounds__(BLOCK) NAME(char* out, const char* src, const Plan plan) {
    Slot slots[UNROLL];
#pragma unroll
    for (int step = 0; step < UNROLL; ++step) {
        Index index = (Index(blockIdx.x) * UNROLL + step) * BLOCK + threadIdx.x;
        Slot& slot = slots[step];
        const bool exists = index < Index(plan.count);
        index = exists ? index : 0;
        const Offset in_row = plan.slots.divide(index);
        const Offsets row = locate<0>(index, plan.start, plan.axes);
        const int lead = BOUNDARY == WORD ? 0 : uint64(out + row.out) % BOUNDARY;
        const Offset begin = in_row * SLOT - lead, left = Offset(plan.row_bytes) - begin;

        slot.to = out + (row.out + begin);
        slot.low = BOUNDARY == WORD || begin >= 0 ? 0 : -int(begin);
        slot.high = !exists ? 0 : BOUNDARY == WORD || left > SLOT ? SLOT : int(left);
        if (slot.low >= slot.high) continue;
        slot.read(src + (row.src + begin), src + plan.src_end);

        // A sector that is written in part must be read. Asking for it now gains up to 65%.
        const uint32 place = uint64(slot.to);
        const bool begins_inside = begin <= 0 && (place + slot.low) % SECTOR != 0;
        const bool ends_inside = left <= SLOT && (place + slot.high) % SECTOR != 0;
        if (RAGGED && (begins_inside || ends_inside)) {
            asm volatile("prefetch.global.L2 [%0];" : : "l"(slot.to));
        }
    }
#pragma unroll
    for (int step = 0; step < UNROLL; ++step) {
        if (slots[step].low < slots[step].high) slots[step].write();
    }
}

#endif
