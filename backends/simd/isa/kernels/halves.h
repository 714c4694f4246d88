/* The kernels of f16 and bf16, which compute in f32 and round once. */
#ifndef TENON_SIMD_ISA_KERNELS_HALVES_H
#define TENON_SIMD_ISA_KERNELS_HALVES_H

#include "backends/simd/isa/kernels/loop.h"

/* A step's elements are two vectors of f32: for f16 its first and second half, and for bf16 the
 * even and the odd ones, which takes no shuffle. */
INLINE vec load_F16(const void *step, int part) {
    return vec_load_f16((const char *)step + part * LANES * 2);
}

INLINE void store_F16(uint16_t *step, const vec parts[2]) {
    vec_store_f16(step, parts[0]);
    vec_store_f16(step + LANES, parts[1]);
}

INLINE vec load_BF16(const void *step, int part) {
    const uvec pairs = (uvec)vec_load(step);
    return (vec)(part ? pairs & 0xffff0000 : pairs << 16);
}

/* The nearest bf16 is the high half of this. Arithmetic on bf16s leaves the low half of a NaN zero,
 * so that no carry can spoil it. */
#define BF16_ROUNDED(bits) ((bits) + 0x7fff + ((bits) >> 16 & 1))

INLINE void store_BF16(uint16_t *step, const vec parts[2]) {
    const uvec even = BF16_ROUNDED((uvec)parts[0]), odd = BF16_ROUNDED((uvec)parts[1]);
    vec_store(step, (vec)(even >> 16 | (odd & 0xffff0000)));
}

#define DEFINE_HALF_MAP(name, HALF, operands, expression)                                          \
    DEFINE_STEPS(name##_##HALF, uint16_t, uint16_t, operands, {                                    \
        vec parts[2];                                                                              \
        UNROLL for (int i = 0; i < 2; i++) {                                                       \
            const vec a = load_##HALF(first + at, i), b = load_##HALF(second + at, i);             \
            (void)b;                                                                               \
            parts[i] = (expression);                                                               \
        }                                                                                          \
        store_##HALF(out + at, parts);                                                             \
    })
#define DEFINE_HALF_MAPS(name, operands, expression)                                               \
    DEFINE_HALF_MAP(name, F16, operands, expression)                                               \
    DEFINE_HALF_MAP(name, BF16, operands, expression)

/* The generic level widens them in a pass of its own, which costs it little more. */
#if HAS_FMA
#define HALF_ARITHMETIC ARITHMETIC
#else
#define HALF_ARITHMETIC(X)
#endif

HALF_ARITHMETIC(DEFINE_HALF_MAPS)
DEFINE_LOOP(neg_half, uint16_t, uint16_t, 1, a ^ 0x8000)
DEFINE_LOOP(abs_half, uint16_t, uint16_t, 1, a & 0x7fff)

/* The bits of a half as an integer that compares as the half does, unless it is NaN. */
#define SIZE_OF_HALF(bits) ((int16_t)((bits)&0x7fff))
#define ORDERED(bits) ((int16_t)((bits) < 0 ? -SIZE_OF_HALF(bits) : (bits)))
#define ARE_NUMBERS(INFINITE) ((SIZE_OF_HALF(a) <= (INFINITE)) & (SIZE_OF_HALF(b) <= (INFINITE)))

#define DEFINE_HALF_TESTS(HALF, INFINITE)                                                          \
    DEFINE_LOOP(eq_##HALF, uint8_t, int16_t, 2,                                                    \
                ARE_NUMBERS(INFINITE) & (ORDERED(a) == ORDERED(b)))                                \
    DEFINE_LOOP(ne_##HALF, uint8_t, int16_t, 2,                                                    \
                (ARE_NUMBERS(INFINITE) & (ORDERED(a) == ORDERED(b))) ^ 1)                          \
    DEFINE_LOOP(lt_##HALF, uint8_t, int16_t, 2, ARE_NUMBERS(INFINITE) & (ORDERED(a) < ORDERED(b))) \
    DEFINE_LOOP(le_##HALF, uint8_t, int16_t, 2,                                                    \
                ARE_NUMBERS(INFINITE) & (ORDERED(a) <= ORDERED(b)))                                \
    DEFINE_LOOP(isinf_##HALF, uint8_t, int16_t, 1, SIZE_OF_HALF(a) == (INFINITE))

DEFINE_HALF_TESTS(F16, 0x7c00)
DEFINE_HALF_TESTS(BF16, 0x7f80)

#define F16_ENTRY(name, ...) [MAP_##name] = name##_F16,
#define BF16_ENTRY(name, ...) [MAP_##name] = name##_BF16,
#define HALF_MAPS(ENTRY)                                                                           \
    {                                                                                              \
        [MAP_neg] = neg_half, [MAP_abs] = abs_half,                                                \
        HALF_ARITHMETIC(ENTRY) ENTRY(eq, 2) ENTRY(ne, 2) ENTRY(lt, 2) ENTRY(le, 2) ENTRY(isinf, 1) \
    }

DEFINE_STEPS(cast_F16_F32, float, uint16_t, 1, {
    UNROLL for (int i = 0; i < STEP; i += LANES)
        vec_store(out + at + i, vec_load_f16(first + at + i));
})
DEFINE_STEPS(cast_F32_F16, uint16_t, float, 1, {
    UNROLL for (int i = 0; i < STEP; i += LANES)
        vec_store_f16(out + at + i, vec_load(first + at + i));
})
DEFINE_LOOP(cast_BF16_F32, uint32_t, uint16_t, 1, (uint32_t)a << 16)
DEFINE_STEPS(cast_F32_BF16, uint16_t, float, 1, {
    uint32_t words[STEP];
    UNROLL for (int i = 0; i < STEP; i += LANES) {
        const vec x = vec_load(first + at + i);
        vec_store(words + i, vec_if_nan(x, (vec)((uvec)x | 0x400000), (vec)BF16_ROUNDED((uvec)x)));
    }
    for (int i = 0; i < STEP; i++) out[at + i] = (uint16_t)(words[i] >> 16);
})

#endif
