/* Kernels that only training needs: sums over pixels, the pools' gradients, and Adam's update. */
#ifndef TENON_SIMD_ISA_KERNELS_TRAINING_H
#define TENON_SIMD_ISA_KERNELS_TRAINING_H

#include "backends/simd/isa/kernels/vector.h"

/* The columns of `t` from `first`. With `by_channel` there is one vector, of `lanes` channels. */
INLINE void correlate_strip(const correlation *t, int first, int lanes, bool by_channel, int rows,
                            int vectors) {
    vec sums[TILE_ROWS][TILE_VECTORS];
    const float *left[TILE_ROWS], *panel = t->panel + first;
    UNROLL for (int r = 0; r < rows; r++) {
        left[r] = t->left[r < t->rows ? r : 0] + (by_channel ? first : 0);
        UNROLL for (int v = 0; v < vectors; v++) sums[r][v] = vec_zero();
    }
    const int64_t step = t->step, stride = t->panel_stride;
    for (int64_t segment = 0; segment < t->segments; segment++) {
        int64_t k = t->offsets[segment];
        for (int64_t count = t->depth; count > 0; count--, k += step, panel += stride) {
            vec right[TILE_VECTORS];
            UNROLL for (int v = 0; v < vectors; v++) right[v] = vec_load(panel + v * LANES);
            UNROLL for (int r = 0; r < rows; r++) {
                const vec x =
                    by_channel ? vec_get(left[r] + k, lanes) : vec_all(read_float(left[r] + k));
                UNROLL for (int v = 0; v < vectors; v++) {
                    sums[r][v] = vec_multiply_words(WORD_F32, x, right[v], sums[r][v]);
                }
            }
        }
    }
    UNROLL for (int r = 0; r < rows; r++) UNROLL for (int v = 0; v < vectors; v++) {
        if (r >= t->rows) continue;
        float *total = t->sums + r * t->sums_stride + first + v * LANES;
        vec_store(total, vec_load(total) + sums[r][v]);
    }
}

INLINE void correlate_rows(const correlation *t, int rows) {
    if (t->by_channel) {
        EACH_VECTOR(t->columns, correlate_strip(t, (int)at, lanes, true, rows, 1));
        return;
    }
    int first = 0;
    for (; t->columns - first > (TILE_VECTORS - 1) * LANES; first += TILE_VECTORS * LANES) {
        correlate_strip(t, first, LANES, false, rows, TILE_VECTORS);
    }
    for (; TILE_VECTORS > 2 && t->columns - first > LANES; first += 2 * LANES) {
        correlate_strip(t, first, LANES, false, rows, 2);
    }
    if (first < t->columns) correlate_strip(t, first, LANES, false, rows, 1);
}

/* Only the last tile of a block is short, so two heights will do: the spare rows repeat
 * the first. */
static void correlate(const correlation *t) {
    if (t->rows > TILE_ROWS / 2)
        correlate_rows(t, TILE_ROWS);
    else
        correlate_rows(t, TILE_ROWS / 2);
}

INLINE void vec_add_to(float *total, vec x, int lanes) {
    vec_put(total, vec_get(total, lanes) + x, lanes);
}

/* `place` is that of the window's channels, from `in` and from `spread` alike. */
INLINE void give_to_largest(const window *w, int64_t place, vec gradient, int lanes, int64_t taps) {
    vec best = vec_get(w->in + place + w->offsets[0], lanes);
    ivec winner = {0}, number = {0};
    for (int64_t tap = 1; tap < taps; tap++) {
        const vec x = vec_get(w->in + place + w->offsets[tap], lanes);
        const ivec wins = (x > best) | (x != x); /* NOLINT(misc-redundant-expression): a NaN */
        number += 1;
        winner = (winner & ~wins) | (number & wins);
        best = vec_if_nan(x, x, vec_max(x, best));
    }
    for (int64_t tap = 0; tap < taps; tap++, winner -= 1) {
        vec_add_to(w->spread + place + w->offsets[tap], (vec)((ivec)gradient & (winner == 0)),
                   lanes);
    }
}

INLINE void spread_to_largest(const window *w, int64_t taps) {
    for (int64_t p = 0; p < w->pixels; p++) {
        const float *gradient = w->out + p * w->out_step;
        EACH_VECTOR(w->channels, give_to_largest(w, p * w->in_step + at,
                                                 vec_get(gradient + at, lanes), lanes, taps));
    }
}

static void window_max_gradient(const window *shared) {
    window w = *shared; /* a copy cannot be aliased by the stores */
    if (w.taps == 4) {
        w.offsets = (const int64_t[]){w.offsets[0], w.offsets[1], w.offsets[2], w.offsets[3]};
        spread_to_largest(&w, 4);
    } else if (w.taps > 0) {
        spread_to_largest(&w, w.taps);
    }
}

static void window_sum_gradient(const window *shared) {
    const window w = *shared;
    for (int64_t p = 0; p < w.pixels; p++) {
        EACH_VECTOR(w.channels, {
            const vec share = vec_get(w.out + p * w.out_step + at, lanes) * w.scale;
            for (int64_t tap = 0; tap < w.taps; tap++) {
                vec_add_to(w.spread + p * w.in_step + w.offsets[tap] + at, share, lanes);
            }
        });
    }
}

static void adam(const adam_update *shared, int64_t first, int64_t count) {
    const adam_update u = *shared;
    EACH_VECTOR(count, {
        const int64_t i = first + at;
        const vec weight = vec_get(u.weight + i, lanes);
        vec g = vec_get(u.gradient + i, lanes);
        if (u.decay != 0) g += weight * u.decay;
        const vec mean = vec_get(u.mean + i, lanes) * u.beta1 + g * u.rest1;
        const vec power = vec_get(u.square + i, lanes) * u.beta2 + g * u.rest2 * g;
        const vec change = mean * u.step_size / (vec_sqrt(power) * u.correction + u.eps);
        vec_put(u.new_weight + i, weight * u.kept - change, lanes);
        vec_put(u.new_mean + i, mean, lanes);
        vec_put(u.new_square + i, power, lanes);
    });
}

#endif
