/* Uniform and normal random numbers, in f32 or f64. */
#ifndef TENON_SIMD_ISA_KERNELS_RANDOM_H
#define TENON_SIMD_ISA_KERNELS_RANDOM_H

#include "backends/simd/isa/kernels/philox.h"
#include "backends/simd/isa/kernels/trigonometry.h"

/* The top 53 bits over 2^53, in two parts that an i32 holds, which every level can convert. */
INLINE real fraction_of(uint64_t word) {
    const real high = (real)(int32_t)(word >> 33), low = (real)(int32_t)(word >> 11 & 0x3fffff);
    return high * 0x1p-31f + low * 0x1p-53f;
}

static void uniform(void *out, int64_t count, uint64_t seed, uint64_t counter, int bits) {
    const int32_t kept = REAL_BYTES == 4 ? -(1 << (24 - bits)) : -1;
    EACH_PHILOX_BLOCK(
        real, for (int i = 0; i < PHILOX_BLOCK; i++) {
            block[i] = REAL_BYTES == 4 ? (real)((int32_t)(words.a[i] >> 40) & kept) * 0x1p-24f
                                       : fraction_of(words.a[i]);
        })
}

/* Box and Muller's method, from u, 1 - u and v. The smaller of the first two is the precise one. */
INLINE vec vec_normal(vec u, vec complement, vec v) {
    const vec near_one = 1 - u, half = vec_splat(0.5f);
    const vec logarithm = vec_log_of_sum(vec_if_less(u, half, near_one, complement),
                                         vec_if_less(u, half, (1 - near_one) - u, vec_zero()));
    const vec angle = (vec_abs(v - 0.5f) - 0.25f) * (real)(2 * PI);
    return vec_sqrt(logarithm * -2) * ODD_POLYNOMIAL(angle, sin_terms);
}

static void normal(void *out, int64_t count, uint64_t seed, uint64_t counter) {
    EACH_PHILOX_BLOCK(real, {
        real u[PHILOX_BLOCK], complement[PHILOX_BLOCK], v[PHILOX_BLOCK];
        for (int i = 0; i < PHILOX_BLOCK; i++) {
            u[i] = fraction_of(words.a[i]);
            complement[i] = REAL_BYTES == 4 ? fraction_of(~words.a[i]) + 0x1p-53f : 1 - u[i];
            v[i] = REAL_BYTES == 4 ? (real)(int32_t)(words.b[i] >> 33) * 0x1p-31f
                                   : fraction_of(words.b[i]);
        }
        for (int i = 0; i < PHILOX_BLOCK; i += LANES) {
            vec_store(block + i,
                      vec_normal(vec_load(u + i), vec_load(complement + i), vec_load(v + i)));
        }
    })
}

#endif
