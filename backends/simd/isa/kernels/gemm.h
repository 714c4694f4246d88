/* The matrix micro-kernels: a tile of a product held in registers, and dot products. */
#ifndef TENON_SIMD_ISA_KERNELS_GEMM_H
#define TENON_SIMD_ISA_KERNELS_GEMM_H

#include "backends/simd/isa/kernels/vector.h"

enum {
    NR = NR_VECTORS * LANES, /* the columns that the registers hold at once */
    PACK_NR = NR < MAX_LANES ? MAX_LANES : NR,
    ROW_VECTORS = NC / LANES < 8 ? NC / LANES : 8, /* or, of a single row, these vectors */
    STEPS = LANES < 8 ? 1 : NC / NR                /* rows of a strip for each prefetch */
};

/* Where a column lies in a row of the panel. */
INLINE int64_t column_offset(int column, int64_t strip_stride) {
    return column / PACK_NR * strip_stride + column % PACK_NR;
}

INLINE void multiply_step(vec sums[MR][ROW_VECTORS], const float *const left[MR], int64_t k,
                          const float *panel, int64_t strip_stride, gemm_type kind, int rows,
                          int vectors) {
    vec right[ROW_VECTORS];
    UNROLL for (int v = 0; v < vectors; v++) {
        right[v] = vec_load(panel + column_offset(v * LANES, strip_stride));
    }
    UNROLL for (int r = 0; r < rows; r++) {
        vec word = vec_splat(read_float(left[r] + k));
        UNROLL for (int v = 0; v < vectors; v++) {
            sums[r][v] = vec_dot_add(kind, word, right[v], sums[r][v]);
        }
    }
}

/* In multiply_strip: the statement for each row `r` and vector `v`, and that vector's size. */
#define EACH_SUM(statement)                                                                        \
    UNROLL for (int r = 0; r < rows; r++) UNROLL for (int v = 0; v < vectors; v++)(statement)
#define LANES_OF(v) ((v) + 1 < vectors ? LANES : last)

/* The columns of `t` from `first`: `vectors` of them, the last with `last` lanes. */
INLINE void multiply_strip(const gemm_tile *t, int first, int last, gemm_type kind, int rows,
                           int vectors) {
    vec sums[MR][ROW_VECTORS];
    if (!t->init) {
        EACH_SUM(sums[r][v] = vec_zero());
    } else if (t->ld_init == 0) {
        EACH_SUM(sums[r][v] =
                     r ? sums[0][v] : vec_load_n(t->init + first + v * LANES, LANES_OF(v)));
    } else {
        EACH_SUM(sums[r][v] =
                     vec_load_n(t->init + first + r * t->ld_init + v * LANES, LANES_OF(v)));
    }

    const float *left[MR];
    UNROLL for (int r = 0; r < rows; r++) left[r] = t->a[r];
    const int64_t apart = t->micropanel_stride ? t->micropanel_stride : PACK_NR;
    const int64_t stride = t->ldb, step = t->prefetch_step * STEPS;
    const float *panel = t->b + column_offset(first, apart);
    uintptr_t ahead = t->prefetch + column_offset(first, apart) * sizeof *panel;
    for (int64_t segment = 0; segment < t->segments; segment++) {
        int64_t k = t->a_offsets[segment];
        const int64_t end = k + t->k;
        for (; k + STEPS <= end; k += STEPS) {
            __builtin_prefetch((const void *)ahead, 0, 2); /* NOLINT(performance-no-int-to-ptr) */
            ahead += step;
            UNROLL for (int i = 0; i < STEPS; i++) {
                multiply_step(sums, left, k + i, panel, apart, kind, rows, vectors);
                panel += stride;
            }
        }
        for (; STEPS > 1 && k < end; k++) {
            multiply_step(sums, left, k, panel, apart, kind, rows, vectors);
            panel += stride;
        }
    }

    const bool real = kind == GEMM_F32 || kind == GEMM_BF16;
    if (real && t->residual) {
        const float *residual = t->residual + first;
        EACH_SUM(sums[r][v] += vec_load_n(residual + r * t->ld_residual + v * LANES, LANES_OF(v)));
    }
    /* Bounds take the multipliers' time, so those that bound nothing are skipped. */
    if (real && t->low != -INFINITY) {
        EACH_SUM(sums[r][v] = vec_max(vec_splat(t->low), sums[r][v]));
    }
    if (real && t->high != INFINITY) {
        EACH_SUM(sums[r][v] = vec_min(vec_splat(t->high), sums[r][v]));
    }
    float *const out = t->c + first;
    const int64_t out_stride = t->ldc;
    EACH_SUM(vec_store_n(out + r * out_stride + v * LANES, sums[r][v], LANES_OF(v)));
}

INLINE void multiply_rows(const gemm_tile *t, gemm_type kind, int rows) {
    int first = 0;
    /* Most strips are whole, and for a short depth the tests for an edge would cost a fifth. */
    for (; rows >= MR - 1 && first + NR <= t->n; first += NR) {
        multiply_strip(t, first, LANES, kind, rows, NR_VECTORS);
    }
    while (first < t->n) {
        int left = t->n - first;
        /* One row is bound by memory, and has too few sums in a strip to hide their latency. */
        if (rows == 1 && ROW_VECTORS > NR_VECTORS && left >= ROW_VECTORS * LANES) {
            multiply_strip(t, first, LANES, kind, rows, ROW_VECTORS);
            first += ROW_VECTORS * LANES;
            continue;
        }
        int columns = left < NR ? left : NR;
        int vectors = (columns + LANES - 1) / LANES, last = columns - (vectors - 1) * LANES;
        if (vectors == NR_VECTORS)
            multiply_strip(t, first, last, kind, rows, NR_VECTORS);
        else if (NR_VECTORS > 3 && vectors == 3)
            multiply_strip(t, first, last, kind, rows, 3);
        else if (NR_VECTORS > 2 && vectors == 2)
            multiply_strip(t, first, last, kind, rows, 2);
        else
            multiply_strip(t, first, last, kind, rows, 1);
        first += columns;
    }
}

INLINE void gemm_ukernel(const gemm_tile *t, gemm_type kind) {
    switch (t->m) {
    case 1: multiply_rows(t, kind, 1); break;
    case 2: multiply_rows(t, kind, 2); break;
    case 3: multiply_rows(t, kind, 3); break;
    case 4: multiply_rows(t, kind, 4); break;
    case 5: multiply_rows(t, kind, 5); break;
    default: multiply_rows(t, kind, MR); break;
    }
}

INLINE void dot_rows(float *out, const float *a, const float *b, int64_t stride, int64_t depth,
                     int rows) {
    vec sums[8];
    UNROLL for (int r = 0; r < rows; r++) sums[r] = vec_zero();
    EACH_VECTOR(depth, {
        vec left = vec_load_n(a + at, lanes);
        UNROLL for (int r = 0; r < rows; r++) {
            sums[r] = vec_fma(left, vec_load_n(b + r * stride + at, lanes), sums[r]);
        }
    });
    UNROLL for (int r = 0; r < rows; r++) out[r] = vec_reduce_add(sums[r]);
}

static void gemv(float *out, const float *a, const float *b, int64_t stride, int64_t rows,
                 int64_t depth) {
    int64_t r = 0;
    for (; r + 8 <= rows; r += 8) dot_rows(out + r, a, b + r * stride, stride, depth, 8);
    for (; r < rows; r++) dot_rows(out + r, a, b + r * stride, stride, depth, 1);
}

static double peak_flops(int64_t rounds) {
    enum { CHAINS = 12 };
    volatile float seed = 0.5f; /* hides the values from the compiler */
    vec sums[CHAINS], factor = vec_splat(seed);
    UNROLL for (int i = 0; i < CHAINS; i++) sums[i] = vec_splat(seed);
    for (int64_t round = 0; round < rounds; round++) {
        UNROLL for (int i = 0; i < CHAINS; i++) sums[i] = vec_fma(sums[i], factor, factor);
    }
    UNROLL for (int i = 1; i < CHAINS; i++) sums[0] += sums[i];
    seed = vec_reduce_add(sums[0]);
    return 2.0 * LANES * CHAINS * (double)rounds;
}

#endif
