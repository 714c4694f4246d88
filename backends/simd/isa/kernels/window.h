/* Kernels for depthwise convolution and pooling, on channels-last pixels. See `window` in isa.h. */
#ifndef TENON_SIMD_ISA_KERNELS_WINDOW_H
#define TENON_SIMD_ISA_KERNELS_WINDOW_H

#include "backends/simd/isa/kernels/vector.h"

enum { WINDOW_PIXELS = 8 };

/* Accumulates all taps into acc[pixels], for `lanes` channels. */
INLINE void window_taps(vec acc[WINDOW_PIXELS], const window *w, const float *in,
                        const float *all_weights, int lanes, window_kind kind, int pixels) {
    const int64_t in_step = w->in_step;
    const bool shares_inputs = kind == WINDOW_WEIGHTED && pixels > 1 && w->in_threes;
    for (int64_t tap = 0; shares_inputs && tap < w->taps; tap += 3) {
        const float *from = in + w->offsets[tap];
        vec weights[3];
        UNROLL for (int i = 0; i < 3; i++) {
            weights[i] = vec_load_n(all_weights + w->weight_offsets[tap + i], lanes);
        }
        UNROLL for (int p = 0; p < pixels + 2; p++) {
            const vec x = vec_load_n(from + p * in_step, lanes);
            UNROLL for (int i = 0; i < 3; i++) {
                if (p >= i && p - i < pixels) acc[p - i] = vec_fma(x, weights[i], acc[p - i]);
            }
        }
    }
    for (int64_t tap = 0; !shares_inputs && tap < w->taps; tap++) {
        const float *from = in + w->offsets[tap];
        const vec weight = kind == WINDOW_WEIGHTED
                               ? vec_load_n(all_weights + w->weight_offsets[tap], lanes)
                               : vec_zero();
        UNROLL for (int p = 0; p < pixels; p++) {
            vec x = vec_load_n(from + p * in_step, lanes);
            if (kind == WINDOW_WEIGHTED) acc[p] = vec_fma(x, weight, acc[p]);
            if (kind == WINDOW_SUM) acc[p] += x;
            if (kind == WINDOW_MAX) acc[p] = vec_if_nan(x, x, vec_max(x, acc[p]));
        }
    }
}

/* A grouped convolution rotates the accumulators through the lanes of their group, so no input has
 * to be shuffled. After `group` rotations each is back in its own lane. */
INLINE void window_rotations(vec acc[WINDOW_PIXELS], const window *w, const float *in, int64_t at,
                             int lanes, int pixels) {
    static const int32_t iota[MAX_LANES] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    const ivec lane = (ivec)vec_load(iota);
    const ivec previous = (lane & -w->group) | ((lane - 1) & (w->group - 1));
    for (int rotation = 0; rotation < w->group; rotation++) {
        window_taps(acc, w, in + at, w->weights + rotation * w->rotation_stride + at, lanes,
                    WINDOW_WEIGHTED, pixels);
        UNROLL for (int p = 0; p < pixels; p++) acc[p] = vec_permute(acc[p], previous);
    }
}

/* Computes out[pixels, lanes], for the channels from `at` on. */
INLINE void window_block(const window *w, const float *in, float *out, int64_t at, int lanes,
                         window_kind kind, int pixels) {
    const int64_t out_step = w->out_step;
    const bool weighted = kind == WINDOW_WEIGHTED || kind == WINDOW_GROUPED;
    vec acc[WINDOW_PIXELS];
    vec init = kind == WINDOW_MAX ? vec_splat(-INFINITY) : vec_zero();
    if (weighted && w->bias) init = vec_load_n(w->bias + at, lanes);
    UNROLL for (int p = 0; p < pixels; p++) acc[p] = init;
    if (kind == WINDOW_GROUPED)
        window_rotations(acc, w, in, at, lanes, pixels);
    else
        window_taps(acc, w, in + at, weighted ? w->weights + at : NULL, lanes, kind, pixels);
    const vec low = vec_splat(w->low), high = vec_splat(w->high), scale = vec_splat(w->scale);
    UNROLL for (int p = 0; p < pixels; p++) {
        if (weighted) acc[p] = vec_clamp(acc[p], low, high);
        if (kind == WINDOW_SUM) acc[p] *= scale;
        vec_store_n(out + p * out_step + at, acc[p], lanes);
    }
}

/* Takes as many blocks of `pixels` as fit after `done`, and gives the new count. */
INLINE int64_t window_blocks(const window *w, int64_t done, window_kind kind, int pixels) {
    for (; done + pixels <= w->pixels; done += pixels) {
        const float *in = w->in + done * w->in_step;
        float *out = w->out + done * w->out_step;
        EACH_VECTOR(w->channels, window_block(w, in, out, at, lanes, kind, pixels));
    }
    return done;
}

INLINE void window_run(const window *shared, window_kind kind) {
    const window w = *shared; /* a copy cannot be aliased by the stores */
    int64_t done = window_blocks(&w, 0, kind, WINDOW_PIXELS);
    done = window_blocks(&w, done, kind, 4);
    done = window_blocks(&w, done, kind, 2);
    window_blocks(&w, done, kind, 1);
}

static void window_weighted(const window *w) { window_run(w, WINDOW_WEIGHTED); }
static void window_grouped(const window *w) { window_run(w, WINDOW_GROUPED); }
static void window_sum(const window *w) { window_run(w, WINDOW_SUM); }
static void window_max(const window *w) { window_run(w, WINDOW_MAX); }

#endif
