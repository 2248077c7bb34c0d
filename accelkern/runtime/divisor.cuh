// Division by a number that only the host knows beforehand. cuda.divisor gives its three words.
#include "numbers.cuh"

struct Divisor {
    int64 value, multiplier, shift;

    // Leaves the quotient in `index` and returns the remainder. A 32-bit index is below 2^31.
    template <class Index> __device__ Index divide(Index& index) const {
        const Index whole = index;
        if constexpr (sizeof(Index) == 4) {
            index = (__umulhi(uint32(whole), uint32(multiplier)) + whole) >> uint32(shift);
        } else {
            index = whole / Index(value);
        }
        return whole - index * Index(value);
    }
};
