/* The fold kernels of f32 or f64. */
#ifndef TENON_SIMD_ISA_KERNELS_FOLDS_H
#define TENON_SIMD_ISA_KERNELS_FOLDS_H

#include "backends/simd/isa/kernels/loop.h"

INLINE real fold_identity(fold_kind kind) {
    return kind == FOLD_SUM       ? 0
           : kind == FOLD_PRODUCT ? 1
           : kind == FOLD_MAX     ? -INFINITY
                                  : INFINITY;
}

INLINE vec fold_vectors(fold_kind kind, vec a, vec b) {
    if (kind == FOLD_SUM) return a + b;
    if (kind == FOLD_PRODUCT) return a * b;
    return kind == FOLD_MAX ? vec_maximum(a, b) : vec_minimum(a, b);
}

INLINE real fold_lanes(fold_kind kind, real total, vec x) {
    if (kind == FOLD_SUM) return total + vec_reduce_add(x);
    if (kind == FOLD_PRODUCT) {
        UNROLL for (int half = LANES / 2; half > 0; half /= 2) {
            uvec from = {0};
            UNROLL for (int i = 0; i < LANES; i++) from[i] = (real_bits)(i ^ half);
            vec other = x;
            UNROLL for (int i = 0; i < LANES; i++) other[i] = x[from[i]];
            x *= other;
        }
        return total * x[0];
    }
    x = fold_vectors(kind, x, vec_splat(total));
    if (!vec_all_at_most(x, x)) return NAN;
    return kind == FOLD_MAX ? vec_reduce_max(x) : -vec_reduce_max(-x);
}

/* A row is read as STREAMS streams side by side, which hides the latency of the operation, shortens
 * the chains of roundings, and brings more from memory than one stream does. */
INLINE void fold_rows(fold_kind kind, real *totals, const loose_real *x, int64_t stride,
                      int64_t rows, int64_t columns) {
    const real identity = fold_identity(kind);
    const int64_t length = columns / (STREAMS * LANES) * LANES, rest = columns - STREAMS * length;
    for (int64_t r = 0; r < rows; r++, x += stride) {
        vec total = vec_splat(identity);
        if (length > 0) {
            vec parts[STREAMS];
            UNROLL for (int i = 0; i < STREAMS; i++) parts[i] = vec_load(x + i * length);
            for (int64_t at = LANES; at < length; at += LANES) {
                UNROLL for (int i = 0; i < STREAMS; i++) {
                    parts[i] = fold_vectors(kind, parts[i], vec_load(x + i * length + at));
                }
            }
            total = fold_vectors(kind, fold_vectors(kind, parts[0], parts[1]),
                                 fold_vectors(kind, parts[2], parts[3]));
        }
        const loose_real *tail = x + STREAMS * length;
        EACH_VECTOR(rest,
                    total = fold_vectors(kind, total, vec_load_n_or(tail + at, lanes, identity)));
        totals[r] = fold_lanes(kind, totals[r], total);
    }
}

INLINE void fold_columns(fold_kind kind, real *totals, const loose_real *x, int64_t stride,
                         int64_t rows, int64_t columns) {
    EACH_VECTOR(columns, {
        vec part = vec_load_n(x + at, lanes);
        for (int64_t r = 1; r < rows; r++) {
            part = fold_vectors(kind, part, vec_load_n(x + r * stride + at, lanes));
        }
        vec_store_n(totals + at, fold_vectors(kind, vec_load_n(totals + at, lanes), part), lanes);
    });
}

#define DEFINE_FOLD(name, direction, kind)                                                         \
    static void name(void *totals, const void *x, int64_t stride, int64_t rows, int64_t columns) { \
        direction(kind, totals, x, stride, rows, columns);                                         \
    }

DEFINE_FOLD(sum_rows, fold_rows, FOLD_SUM)
DEFINE_FOLD(product_rows, fold_rows, FOLD_PRODUCT)
DEFINE_FOLD(max_rows, fold_rows, FOLD_MAX)
DEFINE_FOLD(min_rows, fold_rows, FOLD_MIN)
DEFINE_FOLD(sum_columns, fold_columns, FOLD_SUM)
DEFINE_FOLD(product_columns, fold_columns, FOLD_PRODUCT)
DEFINE_FOLD(max_columns, fold_columns, FOLD_MAX)
DEFINE_FOLD(min_columns, fold_columns, FOLD_MIN)

#endif
