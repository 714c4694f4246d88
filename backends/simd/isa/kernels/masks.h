/* Comparisons that give bools, and `where`, which selects by them. */
#ifndef TENON_SIMD_ISA_KERNELS_MASKS_H
#define TENON_SIMD_ISA_KERNELS_MASKS_H

#include "backends/simd/isa/kernels/vector.h"

/* For vectors and for numbers. */
#define COMPARE(kind, a, b)                                                                        \
    ((kind) == COMPARE_EQ   ? (a) == (b)                                                           \
     : (kind) == COMPARE_NE ? (a) != (b)                                                           \
     : (kind) == COMPARE_LT ? (a) < (b)                                                            \
                            : (a) <= (b))

INLINE void compare_by(compare_kind kind, uint8_t *out, const float *a, const float *b,
                       int64_t count) {
    int64_t at = 0;
    for (; at + LANES <= count; at += LANES) {
        vec_narrow_bytes(out + at, COMPARE(kind, vec_load(a + at), vec_load(b + at)) & 1);
    }
    for (; at < count; at++) out[at] = COMPARE(kind, read_float(a + at), read_float(b + at));
}

static void compare(compare_kind kind, uint8_t *out, const float *a, const float *b,
                    int64_t count) {
    switch (kind) {
    case COMPARE_EQ: compare_by(COMPARE_EQ, out, a, b, count); break;
    case COMPARE_NE: compare_by(COMPARE_NE, out, a, b, count); break;
    case COMPARE_LT: compare_by(COMPARE_LT, out, a, b, count); break;
    case COMPARE_LE: compare_by(COMPARE_LE, out, a, b, count); break;
    }
}

static void where(float *out, const uint8_t *flags, const float *yes, const float *no,
                  int64_t count) {
    int64_t at = 0;
    for (; at + LANES <= count; at += LANES) {
        const ivec is_false = vec_widen_bytes(flags + at) == 0;
        vec_store(out + at, (vec)(((ivec)vec_load(yes + at) & ~is_false) |
                                  ((ivec)vec_load(no + at) & is_false)));
    }
    for (; at < count; at++) out[at] = read_float((flags[at] ? yes : no) + at);
}

#endif
