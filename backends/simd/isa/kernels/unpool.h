/* The gradient of the commonest max pool, on planes of f32 or f64. Both lanes of a pair work out
 * the same window, so nothing has to be parted or interleaved. */
#ifndef TENON_SIMD_ISA_KERNELS_UNPOOL_H
#define TENON_SIMD_ISA_KERNELS_UNPOOL_H

#include "backends/simd/isa/kernels/vector.h"

/* For lanes that the compiler knows. */
INLINE vec pick_lanes(vec x, ivec from) {
#ifdef __clang__
    vec picked = x;
    UNROLL for (int i = 0; i < LANES; i++) picked[i] = x[from[i]];
    return picked;
#else
    return __builtin_shuffle(x, from);
#endif
}

/* The first of the largest wins, or else the last NaN. */
INLINE ivec winning_tap(vec upper, vec lower, ivec lane) {
    vec best = pick_lanes(upper, lane & ~1);
    ivec winner = {0};
    UNROLL for (int tap = 1; tap < 4; tap++) {
        const vec x = pick_lanes(tap < 2 ? upper : lower, (lane & ~1) + tap % 2);
        const vec own = (vec)((ivec){0} + tap);
        winner = (ivec)vec_if_nan(x, own, vec_if_less(best, x, own, (vec)winner));
        best = vec_if_nan(x, x, vec_max(x, best));
    }
    return winner;
}

static void unpool(void *of_x, int64_t of_x_stride, const void *x, int64_t x_stride, const void *g,
                   int64_t rows, int64_t width) {
    ivec lane = {0};
    UNROLL for (int i = 0; i < LANES; i++) lane[i] = i;
    for (int64_t r = 0; r < rows; r++) {
        const real *in = (const real *)x + 2 * r * x_stride;
        real *out = (real *)of_x + 2 * r * of_x_stride;
        for (int64_t at = 0; at < 2 * width; at += LANES) {
            const int lanes = lanes_of(2 * width - at);
            const ivec winner = winning_tap(vec_load_n(in + at, lanes),
                                            vec_load_n(in + x_stride + at, lanes), lane);
            const vec halves = vec_load_part((const real *)g + r * width + at / 2, lanes / 2);
            const ivec gradient = (ivec)pick_lanes(halves, lane >> 1);
            vec_store_n(out + at, (vec)(gradient & (winner == (lane & 1))), lanes);
            vec_store_n(out + of_x_stride + at, (vec)(gradient & (winner == (lane & 1) + 2)),
                        lanes);
        }
    }
}

#endif
