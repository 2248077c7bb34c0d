// Where a block gathers sums before it adds them to global memory, whose atomics manage 80 updates
// a nanosecond if they are spread out, and fewer than one if they meet at one address.
#include "updates.cuh"
#include "sums.cuh"

using Sum = SUM;

template <class T> __device__ T read_afresh(T* address) {
    return *const_cast<volatile T*>(address);
}

// Rows of 2^shift copies of one sum each, so that threads seldom meet at the same word.
struct Copies {
    Sum* sums;
    uint32 rows, shift;

    __device__ void clear() const { fill(sums, rows << shift, Sum(0)); }

    // Turned by the warp's number, because after a merge only each warp's first lane adds.
    __device__ void add(uint32 row, Sum term) const {
        const uint32 turned = threadIdx.x - lane() + (lane() + threadIdx.x / WARP) % WARP;
        add_in_shared(sums + (row << shift) + (turned & ((1 << shift) - 1)), term);
    }

    template <class Take> __device__ void drain(Take take) const {
        const uint32 team_shift = min(shift, 5u), team = 1 << team_shift, member = lane() % team;
        for (uint32 first = 0; first < rows; first += BLOCK >> team_shift) {
            const uint32 row = first + (threadIdx.x >> team_shift);
            Sum sum = 0;
            for (uint32 copy = member; row < rows && copy < 1 << shift; copy += team) {
                sum = op::add(sum, sums[(row << shift) + copy]);
            }
            for (uint32 distance = team / 2; distance > 0; distance /= 2) {
                sum = op::add(sum, __shfl_xor_sync(ALL_LANES, sum, distance));
            }
            if (member == 0 && !is_zero(sum)) take(row, sum);
        }
    }
};

// Holds in each of 2^shift slots the first bin to ask for it, which favours the frequent ones.
struct Cache {
    Sum* sums;
    Bin* owners;
    uint32 shift;

    __device__ void clear() const {
        fill(sums, 1 << shift, Sum(0));
        fill(owners, 1 << shift, NO_BIN);
    }
    __device__ bool add(Bin bin, Sum term) const {
        // Neighbours keep together, so that they leave in few sectors.
        const uint32 slot = ((hash(bin / WARP) >> (32 - shift)) + bin % WARP) & ((1 << shift) - 1);
        Bin owner = read_afresh(owners + slot);
        if (owner == NO_BIN) owner = atomicCAS(owners + slot, NO_BIN, bin);
        if (owner != NO_BIN && owner != bin) return false;
        add_in_shared(sums + slot, term);
        return true;
    }
    template <class Take> __device__ void drain(Take take) const {
        for (uint32 slot = threadIdx.x; slot < 1 << shift; slot += BLOCK) {
            if (!is_zero(sums[slot])) take(owners[slot], sums[slot]);
        }
    }
};

// The bins that stand out in a sample of the block's updates. Each gets a copy for every lane,
// since a compare-and-swap loop lets through one thread at a time.
struct HotBins {
    static constexpr uint32 ROWS = 64, SLOT_BITS = 11, SLOTS = 1 << SLOT_BITS;
    // Of 1024 evenly spread bins, this many share a slot in one block out of 500.
    static constexpr uint32 VOTES = 7;
    static_assert(SLOTS > BLOCK, "a search must end at an empty slot");

    union {
        uint32 votes[SLOTS];
        Sum sums[ROWS * WARP];
    };
    Bin bin_in_slot[SLOTS], bin_in_row[ROWS];
    uint8 row_of_slot[SLOTS];
    uint32 elected;

    __device__ static uint32 home(Bin bin) { return hash(bin) >> (32 - SLOT_BITS); }
    __device__ Copies copies() { return {sums, min(elected, ROWS), 5}; }

    // Every thread brings one sampled bin, or NO_BIN. Returns whether any bin is hot.
    __device__ bool elect(Bin sample) {
        fill(votes, SLOTS, 0u);
        fill(bin_in_slot, SLOTS, NO_BIN);
        if (threadIdx.x == 0) elected = 0;
        __syncthreads();
        if (sample != NO_BIN) atomicAdd(votes + home(sample), 1);
        __syncthreads();
        const bool is_hot = sample != NO_BIN && votes[home(sample)] >= VOTES;
        if (is_hot) enter(sample);
        if (!__syncthreads_or(is_hot)) return false;
        copies().clear();
        return true;
    }

    __device__ void enter(Bin bin) {
        for (uint32 slot = home(bin);; slot = (slot + 1) % SLOTS) {
            const Bin found = atomicCAS(bin_in_slot + slot, NO_BIN, bin);
            if (found == NO_BIN) {
                const uint32 row = min(atomicAdd(&elected, 1), ROWS);
                row_of_slot[slot] = row;
                if (row < ROWS) bin_in_row[row] = bin;
            }
            if (found == NO_BIN || found == bin) return;
        }
    }

    __device__ bool add(Bin bin, Sum term) {
        uint32 slot = home(bin);
        Bin found;
        while ((found = bin_in_slot[slot]) != bin && found != NO_BIN) slot = (slot + 1) % SLOTS;
        if (found != bin || row_of_slot[slot] == ROWS) return false;
        Copies{sums, ROWS, 5}.add(row_of_slot[slot], term);
        return true;
    }

    template <class Take> __device__ void drain(Take take) {
        copies().drain([&](uint32 row, Sum sum) { take(bin_in_row[row], sum); });
    }
};
