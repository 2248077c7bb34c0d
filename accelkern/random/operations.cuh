// The operations of formulas.py that numbers.cuh lacks.
#include "../runtime/numbers.cuh"

namespace op {

template <class T> __device__ T and_(T a, T b) { return a & b; }
template <class T> __device__ T or_(T a, T b) { return a | b; }
template <class T> __device__ T xor_(T a, T b) { return a ^ b; }
template <class T> __device__ T shl(T a, T b) { return a << b; }
template <class T> __device__ T lshr(T a, T b) { return a >> b; }
template <class T> __device__ T subtracted_from(T a, T b) { return b - a; }

// In PTX, because the compiler spends two instructions on each of these where one does.
__device__ inline uint32 and_or(uint32 a, uint32 b, uint32 c) {
    asm("lop3.b32 %0, %0, %1, %2, 0xea;" : "+r"(a) : "r"(b), "r"(c));
    return a;
}
__device__ inline uint64 and_or(uint64 a, uint64 b, uint64 c) { return a & b | c; }
template <class Word, class T> __device__ T if_odd(Word word, T a, T b) {
    uint32 odd;
    asm("and.b32 %0, %1, 1;" : "=r"(odd) : "r"(uint32(word)));
    return odd ? a : b;
}

__device__ inline float32 fma(float32 a, float32 b, float32 c) { return __fmaf_rn(a, b, c); }
__device__ inline float64 fma(float64 a, float64 b, float64 c) { return __fma_rn(a, b, c); }

__device__ inline float64 sqrt(float64 a) { return __dsqrt_rn(a); }
__device__ inline float32 sqrt(float32 a) {
#if __CUDA_ARCH__ <= 1210
    // What __fsqrt_rn compiles to on these GPUs, less its branch for `a` outside 2^-101 to 2^128.
    float32 inverse;
    asm("rsqrt.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(a));
    const float32 root = __fmul_rn(a, inverse);
    return fma(fma(-root, root, a), __fmul_rn(inverse, 0.5f), root);
#else
    return __fsqrt_rn(a);
#endif
}

__device__ inline float32 to_float(uint32 a) { return __uint2float_rn(a); }
__device__ inline float64 to_float(uint64 a) { return __ull2double_rn(a); }
__device__ inline float32 as_float(uint32 a) { return __uint_as_float(a); }
__device__ inline float64 as_float(uint64 a) { return __longlong_as_double(a); }
__device__ inline uint32 as_bits(float32 a) { return __float_as_uint(a); }
__device__ inline uint64 as_bits(float64 a) { return __double_as_longlong(a); }

// In PTX, because the compiler would otherwise widen the words and add up carries that are zero.
__device__ inline uint2 wide_product(uint32 a, uint32 b) {
    uint2 halves;
    asm("{ .reg .u64 p; mul.wide.u32 p, %2, %3; mov.b64 {%0, %1}, p; }"
        : "=r"(halves.x), "=r"(halves.y) : "r"(a), "r"(b));
    return halves;
}
__device__ inline uint32 low(uint2 halves) { return halves.x; }
__device__ inline uint32 high(uint2 halves) { return halves.y; }

}  // namespace op
