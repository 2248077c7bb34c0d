// Element types, named as NumPy names them, and arithmetic that rounds as NumPy does.
// float32 goes through PTX, because CuPy compiles with -ftz=true and plain operators would also
// be contracted into fused multiply-adds.
#ifndef ACCELKERN_NUMBERS
#define ACCELKERN_NUMBERS

using int8 = signed char;
using int16 = short;
using int32 = int;
using int64 = long long;
using uint8 = unsigned char;
using uint16 = unsigned short;
using uint32 = unsigned int;
using uint64 = unsigned long long;
using float32 = float;
using float64 = double;
struct float16 { uint16 bits; };
struct bfloat16 { uint16 bits; };

template <bool, class Yes, class No> struct Choose { using Type = Yes; };
template <class Yes, class No> struct Choose<false, Yes, No> { using Type = No; };
template <class A, class B> constexpr bool is_same = false;
template <class A> constexpr bool is_same<A, A> = true;
template <class T> constexpr bool is_narrow_float = is_same<T, float16> || is_same<T, bfloat16>;
template <class T>
constexpr bool is_float = is_narrow_float<T> || is_same<T, float32> || is_same<T, float64>;

__device__ inline float32 to_float32(float32 x) { return x; }
__device__ inline float32 to_float32(bfloat16 x) { return __uint_as_float(uint32(x.bits) << 16); }
__device__ inline float32 to_float32(float16 x) {
    float32 wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
    return wide;
}

template <class T> __device__ float64 to_float64(T x) {
    if constexpr (is_same<T, float64>) {
        return x;
    } else {
        float64 wide;
        asm("cvt.f64.f32 %0, %1;" : "=d"(wide) : "f"(to_float32(x)));
        return wide;
    }
}

template <class T> __device__ T from_float32(float32 x) {
    T narrow;
    if constexpr (is_same<T, float16>) {
        asm("cvt.rn.f16.f32 %0, %1;" : "=h"(narrow.bits) : "f"(x));
    } else if constexpr (is_same<T, bfloat16>) {
#if __CUDA_ARCH__ >= 800
        asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(narrow.bits) : "f"(x));
#else
        const uint32 bits = __float_as_uint(x);
        const bool is_nan = (bits & 0x7fffffff) > 0x7f800000;
        narrow.bits = is_nan ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
#endif
    } else {
        narrow = x;
    }
    return narrow;
}

template <class T> __device__ T from_float64(float64 x) {
    T narrow;
    if constexpr (is_same<T, float64>) {
        narrow = x;
    } else if constexpr (is_same<T, float16>) {
        asm("cvt.rn.f16.f64 %0, %1;" : "=h"(narrow.bits) : "d"(x));
    } else {
        float32 single;
        asm("cvt.rn.f32.f64 %0, %1;" : "=f"(single) : "d"(x));
        narrow = from_float32<T>(single);
    }
    return narrow;
}

template <class T> __device__ void store_unaligned(char* to, T value) {
    if constexpr (is_narrow_float<T>) {
        // Asked outright for the low byte of a float16 result, ptxas converts its value instead.
#pragma unroll 1
        for (int byte = 0; byte < 2; ++byte) to[byte] = uint32(value.bits) >> 8 * byte;
    } else {
        memcpy(to, &value, sizeof(T));
    }
}

namespace op {

// Integers go through unsigned arithmetic, where overflow wraps instead of being undefined.
#define ACCELKERN_BINARY(name, symbol)                                                      \
    template <class T> __device__ T name(T a, T b) {                                        \
        if constexpr (is_same<T, float64>) {                                                \
            return __d##name##_rn(a, b);                                                    \
        } else if constexpr (is_float<T>) {                                                 \
            float32 result;                                                                 \
            asm(#name ".rn.f32 %0, %1, %2;"                                                 \
                : "=f"(result) : "f"(to_float32(a)), "f"(to_float32(b)));                   \
            return from_float32<T>(result);                                                 \
        } else if constexpr (sizeof(T) == 8) {                                              \
            return T(uint64(a) symbol uint64(b));                                           \
        } else {                                                                            \
            return T(uint32(a) symbol uint32(b));                                           \
        }                                                                                   \
    }
ACCELKERN_BINARY(add, +)
ACCELKERN_BINARY(sub, -)
ACCELKERN_BINARY(mul, *)
ACCELKERN_BINARY(div, /)
#undef ACCELKERN_BINARY

template <class T> __device__ T neg(T a) {
    if constexpr (is_narrow_float<T>) {
        return {uint16(a.bits ^ 0x8000)};
    } else if constexpr (is_same<T, float32>) {
        asm("neg.f32 %0, %0;" : "+f"(a));
        return a;
    } else if constexpr (is_same<T, float64>) {
        return -a;
    } else {
        return sub(T(0), a);
    }
}

template <class T> __device__ T abs(T a) {
    if constexpr (is_narrow_float<T>) {
        return {uint16(a.bits & 0x7fff)};
    } else if constexpr (is_same<T, float32>) {
        asm("abs.f32 %0, %0;" : "+f"(a));
        return a;
    } else if constexpr (is_same<T, float64>) {
        return fabs(a);
    } else {
        return a > T(0) || T(-1) > T(0) ? a : neg(a);
    }
}

}  // namespace op

#endif
