/* Kernels that only training needs: a convolution's weight gradient and the pools' gradients. */
#ifndef TENON_SIMD_ISA_KERNELS_TRAINING_H
#define TENON_SIMD_ISA_KERNELS_TRAINING_H

#include "backends/simd/isa/kernels/vector.h"

/* One register tile of m rows and `vectors` vectors, from `column` on. If `depthwise`, it is one
 * vector of `lanes` channels. */
INLINE void weight_gradient_registers(const weight_gradient_tile *t, int column, int lanes,
                                      bool depthwise, int m, int vectors) {
    vec acc[MR][NR_VECTORS];
    const float *a[MR], *b = t->b + column;
    UNROLL for (int r = 0; r < m; r++) {
        a[r] = t->a[r < t->m ? r : 0] + (depthwise ? column : 0);
        UNROLL for (int v = 0; v < vectors; v++) acc[r][v] = vec_zero();
    }
    const int64_t a_step = t->a_step, ldb = t->ldb;
    for (int64_t segment = 0; segment < t->segments; segment++) {
        int64_t k = t->a_offsets[segment];
        for (int64_t count = t->k; count > 0; count--, k += a_step, b += ldb) {
            vec b_row[NR_VECTORS];
            UNROLL for (int v = 0; v < vectors; v++) b_row[v] = vec_load(b + v * LANES);
            UNROLL for (int r = 0; r < m; r++) {
                const vec x =
                    depthwise ? vec_load_n(a[r] + k, lanes) : vec_splat(read_float(a[r] + k));
                UNROLL for (int v = 0; v < vectors; v++) {
                    acc[r][v] = vec_dot_add(GEMM_F32, x, b_row[v], acc[r][v]);
                }
            }
        }
    }
    UNROLL for (int r = 0; r < m; r++) UNROLL for (int v = 0; v < vectors; v++) {
        if (r >= t->m) continue;
        float *c = t->c + r * t->ldc + column + v * LANES;
        vec_store(c, vec_load(c) + acc[r][v]);
    }
}

INLINE void weight_gradient_rows(const weight_gradient_tile *t, int m) {
    if (t->depthwise) {
        EACH_VECTOR(t->n, weight_gradient_registers(t, (int)at, lanes, true, m, 1));
        return;
    }
    int column = 0;
    for (; t->n - column > (NR_VECTORS - 1) * LANES; column += NR_VECTORS * LANES) {
        weight_gradient_registers(t, column, LANES, false, m, NR_VECTORS);
    }
    for (; NR_VECTORS > 2 && t->n - column > LANES; column += 2 * LANES) {
        weight_gradient_registers(t, column, LANES, false, m, 2);
    }
    if (column < t->n) weight_gradient_registers(t, column, LANES, false, m, 1);
}

/* Only the last tile of a block is short, so two heights will do. Rows past t->m compute row 0
 * again, and are not stored. */
static void weight_gradient(const weight_gradient_tile *t) {
    if (t->m > MR / 2)
        weight_gradient_rows(t, MR);
    else
        weight_gradient_rows(t, MR / 2);
}

INLINE void vec_add_to(float *c, vec x, int lanes) {
    vec_store_n(c, vec_load_n(c, lanes) + x, lanes);
}

/* `offset` is that of the window's channels, from `in` and from `spread` alike. */
INLINE void add_to_argmax(const window *w, int64_t offset, vec gradient, int lanes, int64_t taps) {
    vec best = vec_load_n(w->in + offset + w->offsets[0], lanes);
    ivec argmax = {0}, tap_index = {0};
    for (int64_t tap = 1; tap < taps; tap++) {
        const vec x = vec_load_n(w->in + offset + w->offsets[tap], lanes);
        const ivec wins = (x > best) | (x != x); /* NOLINT(misc-redundant-expression): a NaN */
        tap_index += 1;
        argmax = (argmax & ~wins) | (tap_index & wins);
        best = vec_if_nan(x, x, vec_max(x, best));
    }
    for (int64_t tap = 0; tap < taps; tap++, argmax -= 1) {
        vec_add_to(w->in_gradient + offset + w->offsets[tap], (vec)((ivec)gradient & (argmax == 0)),
                   lanes);
    }
}

INLINE void max_pool_gradient(const window *w, int64_t taps) {
    for (int64_t p = 0; p < w->pixels; p++) {
        const float *gradient = w->out + p * w->out_step;
        EACH_VECTOR(w->channels, add_to_argmax(w, p * w->in_step + at,
                                               vec_load_n(gradient + at, lanes), lanes, taps));
    }
}

static void window_max_gradient(const window *shared) {
    window w = *shared; /* a copy cannot be aliased by the stores */
    if (w.taps == 4) {
        w.offsets = (const int64_t[]){w.offsets[0], w.offsets[1], w.offsets[2], w.offsets[3]};
        max_pool_gradient(&w, 4);
    } else if (w.taps > 0) {
        max_pool_gradient(&w, w.taps);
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

#endif
