/* The depthwise micro-kernel. A few taps' weights stay in registers while the inputs slide past, so
 * each input is loaded once for all the outputs that it reaches. See isa/depthwise.h. */
#ifndef TENON_SIMD_ISA_KERNELS_DEPTHWISE_H
#define TENON_SIMD_ISA_KERNELS_DEPTHWISE_H

#include "backends/simd/isa/kernels/vector.h"

enum {
    SLIDE_PIXELS = 8,
    SLIDE_TAPS = 7,
    SLIDE_RUN = 8 * SLIDE_PIXELS /* that one vector of channels goes along before the next does */
};

/* `present` has a bit for each input from `from` on that exists. */
INLINE void slide_taps(vec acc[SLIDE_PIXELS], const depthwise_line *w, int64_t from,
                       const float *weights, unsigned present, int lanes, int stride, int taps) {
    for (int64_t line = 0; line < w->lines; line++) {
        vec weight[SLIDE_TAPS];
        const float *own = weights + w->weight_offsets[line];
        UNROLL for (int t = 0; t < taps; t++) weight[t] = vec_load_n(own + t * w->channels, lanes);
        const int64_t step = w->in_step * (int64_t)sizeof(float);
        uintptr_t in = (uintptr_t)w->in + (uintptr_t)(w->offsets[line] + from) * sizeof(float);
        OPAQUE(present);
        UNROLL for (int i = 0; i < (SLIDE_PIXELS - 1) * stride + taps; i++) {
            if (__builtin_expect(present >> i & 1, 1)) {
                /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
                const vec x = vec_load_n((const float *)in, lanes);
                UNROLL for (int t = 0; t < taps; t++) {
                    const int p = (i - t) / stride;
                    if (i >= t && (i - t) % stride == 0 && p < SLIDE_PIXELS)
                        acc[p] = vec_fma(x, weight[t], acc[p]);
                }
            }
            in += (uintptr_t)step;
            OPAQUE(in);
        }
    }
}

/* Bits for those of `count` inputs from `first` on that exist. */
INLINE unsigned present_inputs(int64_t first, int64_t count, int64_t length) {
    const int64_t end = length - first < count ? length - first : count;
    if (end <= 0 || -first >= end) return 0;
    return ((1U << end) - 1) & ~0U << (first < 0 ? -first : 0);
}

INLINE void slide_block(const depthwise_line *w, int64_t pixel, int64_t at, int lanes, int stride) {
    const int count = w->pixels - pixel < SLIDE_PIXELS ? (int)(w->pixels - pixel) : SLIDE_PIXELS;
    vec acc[SLIDE_PIXELS];
    const vec bias = w->bias ? vec_load_n(w->bias + at, lanes) : vec_zero();
    UNROLL for (int p = 0; p < SLIDE_PIXELS; p++) acc[p] = bias;
    for (int64_t tap = 0, taps; tap < w->taps; tap += taps) {
        const int64_t left = w->taps - tap, first = w->first + pixel * stride + tap;
        taps = stride == 1 && left >= 7 ? 7 : left >= 5 ? 5 : left >= 3 ? 3 : 1;
        const unsigned present = present_inputs(first, (count - 1) * stride + taps, w->length);
        const int64_t from = first * w->in_step + at;
        const float *weights = w->weights + tap * w->channels + at;
        if (taps == 3)
            slide_taps(acc, w, from, weights, present, lanes, stride, 3);
        else if (taps == 5)
            slide_taps(acc, w, from, weights, present, lanes, stride, 5);
        else if (stride == 1 && taps == 7)
            slide_taps(acc, w, from, weights, present, lanes, stride, 7);
        else
            slide_taps(acc, w, from, weights, present, lanes, stride, 1);
    }
    const vec low = vec_splat(w->low), high = vec_splat(w->high);
    float *out = w->out + pixel * w->out_step + at;
    UNROLL for (int p = 0; p < SLIDE_PIXELS; p++) {
        if (p >= count) break;
        vec_store_n(out + p * w->out_step, vec_clamp(acc[p], low, high), lanes);
    }
}

INLINE void slide_row(const depthwise_line *shared, int stride) {
    const depthwise_line w = *shared; /* a copy cannot be aliased by the stores */
    for (int64_t first = 0; first < w.pixels; first += SLIDE_RUN) {
        const int64_t end = first + SLIDE_RUN < w.pixels ? first + SLIDE_RUN : w.pixels;
        EACH_VECTOR(w.channels, {
            for (int64_t pixel = first; pixel < end; pixel += SLIDE_PIXELS) {
                slide_block(&w, pixel, at, lanes, stride);
            }
        });
    }
}

static void depthwise(const depthwise_line *w) {
    if (w->stride == 1)
        slide_row(w, 1);
    else
        slide_row(w, 2);
}

#endif
