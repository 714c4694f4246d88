/* Sliding windows that keep channels, or small groups of them, apart: depthwise convolution,
 * pooling and resizing. */
#ifndef TENON_SIMD_ISA_KERNELS_WINDOW_H
#define TENON_SIMD_ISA_KERNELS_WINDOW_H

#include "backends/simd/isa/kernels/vector.h"

enum { WINDOW_PIXELS = 8 };

/* Takes all taps into `values`, for `pixels` pixels from `in`, and `lanes` channels. */
INLINE void window_taps(vec values[WINDOW_PIXELS], const window *w, const float *in,
                        const float *all_weights, int lanes, window_kind kind, int pixels) {
    const int64_t in_step = w->in_step;
    const bool shares = kind == WINDOW_WEIGHTED && pixels > 1 && w->in_threes;
    for (int64_t tap = 0; shares && tap < w->taps; tap += 3) {
        const float *from = in + w->offsets[tap];
        vec weights[3];
        UNROLL for (int i = 0; i < 3; i++) weights[i] =
            vec_load_n(all_weights + w->weight_offsets[tap + i], lanes);
        UNROLL for (int p = 0; p < pixels + 2; p++) {
            const vec x = vec_load_n(from + p * in_step, lanes);
            UNROLL for (int i = 0; i < 3; i++) {
                if (p >= i && p - i < pixels) values[p - i] = vec_fma(x, weights[i], values[p - i]);
            }
        }
    }
    for (int64_t tap = 0; !shares && tap < w->taps; tap++) {
        const float *from = in + w->offsets[tap];
        const vec weight = kind == WINDOW_WEIGHTED
                               ? vec_load_n(all_weights + w->weight_offsets[tap], lanes)
                               : vec_zero();
        UNROLL for (int p = 0; p < pixels; p++) {
            vec x = vec_load_n(from + p * in_step, lanes);
            if (kind == WINDOW_WEIGHTED) values[p] = vec_fma(x, weight, values[p]);
            if (kind == WINDOW_SUM) values[p] += x;
            if (kind == WINDOW_MAX) values[p] = vec_if_nan(x, x, vec_max(x, values[p]));
        }
    }
}

/* Each sum visits the lanes of its group in turn and ends in its own, so no input is shuffled. */
INLINE void window_turns(vec values[WINDOW_PIXELS], const window *w, const float *in, int64_t at,
                         int lanes, int pixels) {
    static const int32_t numbers[MAX_LANES] = {0, 1, 2,  3,  4,  5,  6,  7,
                                               8, 9, 10, 11, 12, 13, 14, 15};
    const ivec own = (ivec)vec_load(numbers);
    const ivec previous = (own & -w->group) | ((own - 1) & (w->group - 1));
    for (int turn = 0; turn < w->group; turn++) {
        window_taps(values, w, in + at, w->weights + turn * w->turn_stride + at, lanes,
                    WINDOW_WEIGHTED, pixels);
        UNROLL for (int p = 0; p < pixels; p++) values[p] = vec_permute(values[p], previous);
    }
}

/* `pixels` pixels from `in` and `out`, and `lanes` channels from `at`. */
INLINE void window_block(const window *w, const float *in, float *out, int64_t at, int lanes,
                         window_kind kind, int pixels) {
    const int64_t out_step = w->out_step;
    const bool weighted = kind == WINDOW_WEIGHTED || kind == WINDOW_GROUPED;
    vec values[WINDOW_PIXELS];
    vec first = kind == WINDOW_MAX ? vec_splat(-INFINITY) : vec_zero();
    if (weighted && w->bias) first = vec_load_n(w->bias + at, lanes);
    UNROLL for (int p = 0; p < pixels; p++) values[p] = first;
    if (kind == WINDOW_GROUPED)
        window_turns(values, w, in, at, lanes, pixels);
    else
        window_taps(values, w, in + at, weighted ? w->weights + at : NULL, lanes, kind, pixels);
    const vec low = vec_splat(w->low), high = vec_splat(w->high), scale = vec_splat(w->scale);
    UNROLL for (int p = 0; p < pixels; p++) {
        if (weighted) values[p] = vec_clamp(values[p], low, high);
        if (kind == WINDOW_SUM) values[p] *= scale;
        vec_store_n(out + p * out_step + at, values[p], lanes);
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

INLINE void resample_taps(resampling b, int64_t taps) {
    for (int64_t i = 0; i < b.slices; i++, b.indices += taps, b.weights += taps, b.out += b.slice) {
        if (b.slice == 1) {
            float sum = 0;
            for (int64_t k = 0; k < taps; k++) sum += b.weights[k] * b.in[b.indices[k]];
            *b.out = sum;
            continue;
        }
        EACH_VECTOR(b.slice, {
            vec sum = vec_zero();
            for (int64_t k = 0; k < taps; k++) {
                sum = vec_fma(vec_splat(b.weights[k]),
                              vec_load_n(b.in + b.indices[k] * b.slice + at, lanes), sum);
            }
            vec_store_n(b.out + at, sum, lanes);
        });
    }
}

static void resample(const resampling *b) {
    b->taps == 2 ? resample_taps(*b, 2) : resample_taps(*b, b->taps);
}

#endif
