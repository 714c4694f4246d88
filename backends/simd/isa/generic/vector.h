/* The vector layer in whatever the compiler's baseline offers. */
#ifndef TENON_SIMD_ISA_GENERIC_VECTOR_H
#define TENON_SIMD_ISA_GENERIC_VECTOR_H

#define OF_LEVEL(name) generic_##name
#define NR_VECTORS 2
#define HAS_FMA 0
#include "backends/simd/isa/kernels/portable.h"

INLINE vec vec_fma(vec a, vec b, vec c) { return a * b + c; }

INLINE vec vec_sqrt(vec x) {
    UNROLL for (int i = 0; i < LANES; i++) x[i] = BY_PRECISION(sqrtf, sqrt)(x[i]);
    return x;
}

INLINE vec vec_round(vec x) {
    const vec size = vec_abs(x), whole = vec_splat(BY_PRECISION(0x1p23f, 0x1p52));
    return vec_copysign(vec_if_less(size, whole, vec_abs((size + whole) - whole), size), x);
}

INLINE vec vec_floor(vec x) {
    const vec nearest = vec_round(x);
    return vec_if_less(x, nearest, nearest - 1, nearest);
}

INLINE u64vec vec_multiply_halves(u64vec x, uint32_t factor) {
    return (u64vec){(x[0] & UINT32_MAX) * factor, (x[1] & UINT32_MAX) * factor};
}

#if REAL_BYTES == 4
/* A subnormal f16 is the difference of two normal f32s, so no flushing mode can lose it. */
INLINE vec vec_load_f16(const void *address) {
    uint16_t halves[LANES];
    memcpy(halves, address, sizeof halves);
    const uvec bits = {halves[0], halves[1], halves[2], halves[3]};
    const ivec size = (ivec)(bits & 0x7fff);
    const ivec normal = (size << 13) + (112 << 23) + ((size >= 0x7c00) & (112 << 23));
    const vec value = vec_select(size < 0x400, (vec)(normal + (1 << 23)) - 0x1p-14f, (vec)normal);
    return (vec)((uvec)value | (bits & 0x8000) << 16);
}

/* Adding a half leaves a subnormal f16, rounded, in the low bits. */
INLINE void vec_store_f16(void *address, vec x) {
    const vec size = vec_min(vec_splat(65536), vec_abs(x));
    const uvec normal = ((uvec)size + 0xfff + ((uvec)size >> 13 & 1) - (112U << 23)) >> 13;
    const vec bits = vec_if_less(size, vec_splat(0x1p-14f), size + 0.5f, (vec)normal);
    const uvec result =
        (uvec)vec_if_nan(x, (vec)((uvec){0} + 0x7e00), bits) | ((uvec)x >> 31 << 15);
    const uint16_t halves[LANES] = {(uint16_t)result[0], (uint16_t)result[1], (uint16_t)result[2],
                                    (uint16_t)result[3]};
    memcpy(address, halves, sizeof halves);
}
#endif

#endif
