/* Kernels that only training needs: sums over pixels, the pools' gradients, and Adam's update. */
#ifndef TENON_SIMD_ISA_KERNELS_TRAINING_H
#define TENON_SIMD_ISA_KERNELS_TRAINING_H

#include "backends/simd/isa/kernels/vector.h"

/* The columns of `t` from `first`. With `by_channel` there is one vector, of `lanes` channels. */
INLINE void correlate_strip(const weight_gradient_tile *t, int first, int lanes, bool by_channel,
                            int rows, int vectors) {
    vec sums[MR][NR_VECTORS];
    const float *left[MR], *panel = t->b + first;
    UNROLL for (int r = 0; r < rows; r++) {
        left[r] = t->a[r < t->m ? r : 0] + (by_channel ? first : 0);
        UNROLL for (int v = 0; v < vectors; v++) sums[r][v] = vec_zero();
    }
    const int64_t step = t->a_step, stride = t->ldb;
    for (int64_t segment = 0; segment < t->segments; segment++) {
        int64_t k = t->a_offsets[segment];
        for (int64_t count = t->k; count > 0; count--, k += step, panel += stride) {
            vec right[NR_VECTORS];
            UNROLL for (int v = 0; v < vectors; v++) right[v] = vec_load(panel + v * LANES);
            UNROLL for (int r = 0; r < rows; r++) {
                const vec x = by_channel ? vec_load_n(left[r] + k, lanes)
                                         : vec_splat(read_float(left[r] + k));
                UNROLL for (int v = 0; v < vectors; v++) {
                    sums[r][v] = vec_dot_add(GEMM_F32, x, right[v], sums[r][v]);
                }
            }
        }
    }
    UNROLL for (int r = 0; r < rows; r++) UNROLL for (int v = 0; v < vectors; v++) {
        if (r >= t->m) continue;
        float *total = t->c + r * t->ldc + first + v * LANES;
        vec_store(total, vec_load(total) + sums[r][v]);
    }
}

INLINE void correlate_rows(const weight_gradient_tile *t, int rows) {
    if (t->depthwise) {
        EACH_VECTOR(t->n, correlate_strip(t, (int)at, lanes, true, rows, 1));
        return;
    }
    int first = 0;
    for (; t->n - first > (NR_VECTORS - 1) * LANES; first += NR_VECTORS * LANES) {
        correlate_strip(t, first, LANES, false, rows, NR_VECTORS);
    }
    for (; NR_VECTORS > 2 && t->n - first > LANES; first += 2 * LANES) {
        correlate_strip(t, first, LANES, false, rows, 2);
    }
    if (first < t->n) correlate_strip(t, first, LANES, false, rows, 1);
}

/* Only the last tile of a block is short, so two heights will do: the spare rows repeat
 * the first. */
static void weight_gradient(const weight_gradient_tile *t) {
    if (t->m > MR / 2)
        correlate_rows(t, MR);
    else
        correlate_rows(t, MR / 2);
}

INLINE void vec_add_to(float *total, vec x, int lanes) {
    vec_store_n(total, vec_load_n(total, lanes) + x, lanes);
}

/* `place` is that of the window's channels, from `in` and from `spread` alike. */
INLINE void give_to_largest(const window *w, int64_t place, vec gradient, int lanes, int64_t taps) {
    vec best = vec_load_n(w->in + place + w->offsets[0], lanes);
    ivec winner = {0}, number = {0};
    for (int64_t tap = 1; tap < taps; tap++) {
        const vec x = vec_load_n(w->in + place + w->offsets[tap], lanes);
        const ivec wins = (x > best) | (x != x); /* NOLINT(misc-redundant-expression): a NaN */
        number += 1;
        winner = (winner & ~wins) | (number & wins);
        best = vec_if_nan(x, x, vec_max(x, best));
    }
    for (int64_t tap = 0; tap < taps; tap++, winner -= 1) {
        vec_add_to(w->in_gradient + place + w->offsets[tap], (vec)((ivec)gradient & (winner == 0)),
                   lanes);
    }
}

INLINE void spread_to_largest(const window *w, int64_t taps) {
    for (int64_t p = 0; p < w->pixels; p++) {
        const float *gradient = w->out + p * w->out_step;
        EACH_VECTOR(w->channels, give_to_largest(w, p * w->in_step + at,
                                                 vec_load_n(gradient + at, lanes), lanes, taps));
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
            const vec share = vec_load_n(w.out + p * w.out_step + at, lanes) * w.scale;
            for (int64_t tap = 0; tap < w.taps; tap++) {
                vec_add_to(w.in_gradient + p * w.in_step + w.offsets[tap] + at, share, lanes);
            }
        });
    }
}

static void adam(const adam_update *shared, int64_t first, int64_t count) {
    const adam_update u = *shared;
    EACH_VECTOR(count, {
        const int64_t i = first + at;
        const vec weight = vec_load_n(u.weight + i, lanes);
        vec g = vec_load_n(u.gradient + i, lanes);
        if (u.decay != 0) g += weight * u.decay;
        const vec mean = vec_load_n(u.exp_avg + i, lanes) * u.beta1 + g * u.one_minus_beta1;
        const vec power = vec_load_n(u.exp_avg_sq + i, lanes) * u.beta2 + g * u.one_minus_beta2 * g;
        const vec change = mean * u.step_size / (vec_sqrt(power) * u.correction + u.eps);
        vec_store_n(u.new_weight + i, weight * u.weight_scale - change, lanes);
        vec_store_n(u.new_exp_avg + i, mean, lanes);
        vec_store_n(u.new_exp_avg_sq + i, power, lanes);
    });
}

#endif
