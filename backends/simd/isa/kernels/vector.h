/* The vector layer's common half. A level's vector.h defines OF_LEVEL, VECTOR_BYTES, NR_VECTORS and
 * HAS_FMA, includes this, and then defines the functions declared here. Arithmetic is the
 * compiler's own, on vector types. A lane is an f32 or, in a file that first defines REAL_BYTES as
 * 8, an f64. */
#ifndef TENON_SIMD_ISA_KERNELS_VECTOR_H
#define TENON_SIMD_ISA_KERNELS_VECTOR_H

#include "backends/simd/isa/isa.h"

#include <math.h>

/* Kernels take sizes and kinds as constant arguments, and count on these two to specialise. */
#ifdef __clang__
/* UBSan's checks of each address, in every specialised copy, would take minutes to compile. ASan
 * and the tests' guard pages still see each access. */
#define INLINE                                                                                     \
    static inline __attribute__((always_inline, unused,                                            \
                                 no_sanitize("pointer-overflow", "signed-integer-overflow",        \
                                             "null", "alignment", "object-size", "array-bounds")))
#define UNROLL _Pragma("clang loop unroll(full)")
#pragma clang diagnostic ignored "-Wpass-failed" /* as it does without optimization */
#else
#define INLINE static inline __attribute__((always_inline, unused))
#define UNROLL _Pragma("GCC unroll 16")
#endif

/* Hides a value, or the compiler works out all that follows from it ahead, and spills that. */
#define OPAQUE(value) __asm__ volatile("" : "+r"(value))

#ifndef REAL_BYTES
#define REAL_BYTES 4
#endif
#if REAL_BYTES == 4
#define BY_PRECISION(f32, f64) f32
#else
#define BY_PRECISION(f32, f64) f64
#endif
#define LANES (VECTOR_BYTES / REAL_BYTES)

typedef BY_PRECISION(float, double) real;
typedef BY_PRECISION(uint32_t, uint64_t) real_bits;
typedef real loose_real __attribute__((aligned(1), may_alias)); /* at any address */

typedef real vec __attribute__((vector_size(VECTOR_BYTES)));
typedef BY_PRECISION(int32_t, int64_t) ivec __attribute__((vector_size(VECTOR_BYTES)));
typedef real_bits uvec __attribute__((vector_size(VECTOR_BYTES)));
typedef uint64_t u64vec __attribute__((vector_size(VECTOR_BYTES)));

extern const real_kernels OF_LEVEL(f32), OF_LEVEL(f64);
extern const typed_kernels OF_LEVEL(typed);
extern const numeric_kernels OF_LEVEL(numerics_f32), OF_LEVEL(numerics_f64);

enum { FRACTION_BITS = BY_PRECISION(23, 52), EXPONENT_BIAS = BY_PRECISION(127, 1023) };
#define SIGN_BIT ((real_bits)1 << (8 * REAL_BYTES - 1))

INLINE vec vec_splat(real value);

/* The first `count` lanes, 1 to LANES; the others load as zero. */
INLINE vec vec_load_part(const void *address, int count);
INLINE void vec_store_part(void *address, vec value, int count);

/* The same for 1 to VECTOR_BYTES bytes. */
INLINE vec vec_load_bytes(const void *address, int count);
INLINE void vec_store_bytes(void *address, vec value, int count);

INLINE vec vec_fma(vec a, vec b, vec c); /* a * b + c, rounded once if HAS_FMA */
INLINE vec vec_sqrt(vec x);
INLINE vec vec_round(vec x); /* halves go to even */
INLINE vec vec_floor(vec x);

/* Each gives `b` if the two are equal or either is NaN. */
INLINE vec vec_max(vec a, vec b);
INLINE vec vec_min(vec a, vec b);

INLINE vec vec_if_less(vec a, vec b, vec yes, vec no);
INLINE vec vec_if_equal(vec a, vec b, vec yes, vec no);
INLINE vec vec_if_nan(vec a, vec yes, vec no);
INLINE bool vec_all_at_most(vec a, vec b);

/* x * 2^n, for a whole n of at most 250 in size, or 2040 in f64. */
INLINE vec vec_ldexp(vec x, vec n);

INLINE real vec_reduce_add(vec x);
INLINE real vec_reduce_max(vec x);

/* The low half of each lane times `factor`, in full. */
INLINE u64vec vec_multiply_halves(u64vec x, uint32_t factor);

#if REAL_BYTES == 4
/* LANES unsigned bytes, and back from each lane's low byte. */
INLINE ivec vec_widen_bytes(const uint8_t *bytes);
INLINE void vec_narrow_bytes(uint8_t *bytes, ivec x);

/* Four vectors of numbers from 0 to 255, as one of bytes. */
INLINE vec vec_narrow_four(const ivec x[4]);

/* Each byte of `indices` is replaced by that byte of a table of 256. */
INLINE vec vec_look_up(const vec *table, vec indices);

/* LANES f16s, and back, rounded to even. */
INLINE vec vec_load_f16(const void *address);
INLINE void vec_store_f16(void *address, vec x);

INLINE void vec_transpose(vec rows[LANES]);
INLINE vec vec_permute(vec x, ivec from); /* lane i is x[from[i]] */

/* sums + the dot product of a's and b's word, in each lane. See gemm_type. */
INLINE vec vec_dot_add(gemm_type type, vec a, vec b, vec sums);
#endif

INLINE vec vec_load(const void *address) {
    vec value;
    memcpy(&value, address, sizeof value);
    return value;
}

INLINE void vec_store(void *address, vec value) { memcpy(address, &value, sizeof value); }

/* As vec_load_part and vec_store_part, but a plain load or store if `count` is the constant
 * LANES. */
INLINE vec vec_load_n(const void *address, int count) {
    if (__builtin_constant_p(count) && count == LANES) return vec_load(address);
    return vec_load_part(address, count);
}

INLINE void vec_store_n(void *address, vec value, int count) {
    if (__builtin_constant_p(count) && count == LANES)
        vec_store(address, value);
    else
        vec_store_part(address, value, count);
}

/* Like vec_load_n, with `filler` in the other lanes. */
INLINE vec vec_load_n_or(const void *address, int count, real filler) {
    static const real index[MAX_LANES] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    if (__builtin_constant_p(count) && count == LANES) return vec_load(address);
    return vec_if_less(vec_load(index), vec_splat((real)count), vec_load_part(address, count),
                       vec_splat(filler));
}

INLINE int lanes_of(int64_t remaining) { return remaining < LANES ? (int)remaining : LANES; }

/* Runs the statement for each vector of `count` elements: `at` is its place and `lanes` its size,
 * which is a constant for all but the last. */
#define EACH_VECTOR(count, ...)                                                                    \
    do {                                                                                           \
        int64_t at = 0;                                                                            \
        for (const int lanes = LANES; at + LANES <= (count); at += LANES) {                        \
            __VA_ARGS__;                                                                           \
        }                                                                                          \
        if (at < (count)) {                                                                        \
            const int lanes = (int)((count)-at);                                                   \
            __VA_ARGS__;                                                                           \
        }                                                                                          \
    } while (0)

/* Adding it rounds a number below a third of it to even, and leaves that in the low bits. */
#define ROUNDING_MAGIC BY_PRECISION(0x1.8p23f, 0x1.8p52)

INLINE vec vec_zero(void) { return vec_splat(0.0f); }
INLINE vec vec_abs(vec x) { return (vec)((uvec)x & ~SIGN_BIT); }
INLINE vec vec_copysign(vec magnitude, vec sign) {
    return (vec)((uvec)magnitude | ((uvec)sign & SIGN_BIT));
}

/* Tests many vectors for infinities and NaNs at the cost of one FMA each. A probe starts as zeros,
 * and x * 0 + probe keeps it so for as long as every x is finite. */
INLINE vec vec_probe_finite(vec probe, vec x) { return vec_fma(x, vec_zero(), probe); }
INLINE bool vec_probe_passed(vec probe) { return vec_all_at_most(probe, vec_zero()); }

/* Keeps a NaN, and the sign of a zero that lies on a bound. */
INLINE vec vec_clamp(vec x, vec low, vec high) { return vec_min(high, vec_max(low, x)); }

/* vec_ldexp for levels without an instruction. Two factors reach subnormals and infinity. */
INLINE vec vec_ldexp_by_bits(vec x, vec n) {
    const uvec both = (uvec)(n + (ROUNDING_MAGIC + 2 * EXPONENT_BIAS)), half = both >> 1;
    return x * (vec)(half << FRACTION_BITS) * (vec)((both - half) << FRACTION_BITS);
}

/* vec_load_bytes for levels without masks for bytes. */
INLINE vec vec_load_bytes_by_copy(const void *address, int count) {
    vec value = {0};
    memcpy(&value, address, (size_t)count);
    return value;
}

#endif
