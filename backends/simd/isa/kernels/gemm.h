/* The GEMM and GEMV micro-kernels, written once over the vector layer. See isa/gemm_ukernel.h for
 * the contract. */
#ifndef TENON_SIMD_ISA_KERNELS_GEMM_H
#define TENON_SIMD_ISA_KERNELS_GEMM_H

#include "backends/simd/isa/kernels/vector.h"

enum {
    NR = NR_VECTORS * LANES,                       /* columns of the register tile */
    PACK_NR = NR < MAX_LANES ? MAX_LANES : NR,     /* columns of a packed micro-panel */
    ROW_VECTORS = NC / LANES < 8 ? NC / LANES : 8, /* the wider register tile for m = 1 */
    K_UNROLL = LANES < 8 ? 1 : NC / NR             /* steps of k between two prefetches */
};

/* Where a column lies in a row of B. */
INLINE int64_t column_offset(int column, int64_t micropanel_stride) {
    return column / PACK_NR * micropanel_stride + column % PACK_NR;
}

/* acc[m, vectors] += A[m, k] b[vectors], for one k. */
INLINE void rank1_update(vec acc[MR][ROW_VECTORS], const float *const a[MR], int64_t k,
                         const float *b, int64_t micropanel_stride, gemm_type type, int m,
                         int vectors) {
    vec b_row[ROW_VECTORS];
    UNROLL for (int v = 0; v < vectors; v++) {
        b_row[v] = vec_load(b + column_offset(v * LANES, micropanel_stride));
    }
    UNROLL for (int r = 0; r < m; r++) {
        vec a_word = vec_splat(read_float(a[r] + k));
        UNROLL for (int v = 0; v < vectors; v++) {
            acc[r][v] = vec_dot_add(type, a_word, b_row[v], acc[r][v]);
        }
    }
}

/* For register_tile: the statement for each row `r` and vector `v`, and that vector's lanes. */
#define EACH_ACC(statement)                                                                        \
    UNROLL for (int r = 0; r < m; r++) UNROLL for (int v = 0; v < vectors; v++)(statement)
#define LANES_OF(v) ((v) + 1 < vectors ? LANES : last_lanes)

/* Computes m rows and `vectors` vectors of the tile, from `column` on. Only the last vector may be
 * partial. `type`, `m` and `vectors` are constants, so the accumulators stay in registers. */
INLINE void register_tile(const gemm_tile *t, int column, int last_lanes, gemm_type type, int m,
                          int vectors) {
    vec acc[MR][ROW_VECTORS];
    /* Without VNNI, the kernel for GEMM_I16 serves both. */
    const bool is_scaled =
        type == GEMM_SCALED_I16 || (LANES >= 8 && type == GEMM_I16 && t->b_scales);
    if (!t->init || is_scaled) {
        EACH_ACC(acc[r][v] = vec_zero());
    } else if (t->ld_init == 0) {
        EACH_ACC(acc[r][v] = r ? acc[0][v] : vec_load_n(t->init + column + v * LANES, LANES_OF(v)));
    } else {
        EACH_ACC(acc[r][v] =
                     vec_load_n(t->init + column + r * t->ld_init + v * LANES, LANES_OF(v)));
    }

    const float *a[MR];
    UNROLL for (int r = 0; r < m; r++) a[r] = t->a[r];
    const int64_t micropanel_stride = t->micropanel_stride ? t->micropanel_stride : PACK_NR;
    const int64_t ldb = t->ldb;
    const int64_t prefetch_step = t->prefetch_step * K_UNROLL;
    const float *b = t->b + column_offset(column, micropanel_stride);
    uintptr_t b_next = t->prefetch + column_offset(column, micropanel_stride) * sizeof *b;
    for (int64_t segment = 0; segment < t->segments; segment++) {
        OPAQUE(t);
        int64_t k = t->a_offsets[segment];
        const int64_t end = k + t->k;
        for (; k + K_UNROLL <= end; k += K_UNROLL) {
            __builtin_prefetch((const void *)b_next, 0, 2); /* NOLINT(performance-no-int-to-ptr) */
            b_next += prefetch_step;
            OPAQUE(b_next);
            OPAQUE(b);
            UNROLL for (int i = 0; i < K_UNROLL; i++) {
                rank1_update(acc, a, k + i, b, micropanel_stride, type, m, vectors);
                b += ldb;
            }
        }
        for (; K_UNROLL > 1 && k < end; k++) {
            rank1_update(acc, a, k, b, micropanel_stride, type, m, vectors);
            b += ldb;
        }
    }

    OPAQUE(t);
    OPAQUE(column);
    const bool is_float = type == GEMM_F32 || type == GEMM_BF16 || is_scaled;
    UNROLL for (int r = 0; r < m; r++) {
        if (!is_scaled) break;
        static const float none[NC];
        const float *init = t->init ? t->init + r * t->ld_init : none;
        const vec row_scale = vec_splat(a[r][t->scale_offset]);
        UNROLL for (int v = 0; v < vectors; v++) {
            acc[r][v] = vec_fma(__builtin_convertvector((ivec)acc[r][v], vec) * row_scale,
                                vec_load(t->b_scales + column + v * LANES),
                                vec_load_n(init + column + v * LANES, LANES_OF(v)));
        }
    }
    if (is_float && t->residual) {
        const float *residual = t->residual + column;
        EACH_ACC(acc[r][v] += vec_load_n(residual + r * t->ld_residual + v * LANES, LANES_OF(v)));
    }
    /* min and max compete with the FMAs for execution ports, so infinite bounds are skipped. */
    if (is_float && t->low != -INFINITY) {
        EACH_ACC(acc[r][v] = vec_max(vec_splat(t->low), acc[r][v]));
    }
    if (is_float && t->high != INFINITY) {
        EACH_ACC(acc[r][v] = vec_min(vec_splat(t->high), acc[r][v]));
    }
    float *const c = t->c + column;
    const int64_t ldc = t->ldc;
    EACH_ACC(vec_store_n(c + r * ldc + v * LANES, acc[r][v], LANES_OF(v)));
}

typedef void tile_kernel(const gemm_tile *t, int column, int last_lanes);

/* The loop along n. `kernels` has one for each number of vectors, and first one for the widest
 * whole tile of this height. */
INLINE void gemm_columns(const gemm_tile *t, tile_kernel *const kernels[NR_VECTORS + 1]) {
    /* With one row, NR columns are too few accumulators to hide the FMA's latency. */
    const int widest = t->m == 1 ? ROW_VECTORS * LANES : NR;
    int column = 0;
    for (; column + widest <= t->n; column += widest) kernels[0](t, column, LANES);
    for (; column < t->n; column += NR) {
        const int n = t->n - column < NR ? t->n - column : NR;
        const int vectors = (n + LANES - 1) / LANES;
        kernels[vectors](t, column, n - (vectors - 1) * LANES);
    }
}

/* The rarer types save the code of their tiles of three vectors. */
INLINE bool has_all_widths(gemm_type type) {
    return type == GEMM_F32 || type == GEMM_U8S8_VNNI || LANES < 16;
}

/* Each register tile is a function of its own. In one large function the compiler keeps some of the
 * rows' pointers in memory, which costs the narrow tiles a fifth. */
#define TILE_KERNEL(name, type, m, vectors)                                                        \
    __attribute__((unused)) static void name##_##m##_##vectors(const gemm_tile *t, int column,     \
                                                               int last_lanes) {                   \
        if ((vectors) == 3 && !has_all_widths(type)) {                                             \
            name##_tiles[(m)-1][2](t, column, LANES);                                              \
            name##_tiles[(m)-1][1](t, column + 2 * LANES, last_lanes);                             \
        } else {                                                                                   \
            register_tile(t, column, last_lanes, type, m, vectors);                                \
        }                                                                                          \
    }
#define WHOLE_KERNEL(name, type, m)                                                                \
    static void name##_##m(const gemm_tile *t, int column, int last_lanes) {                       \
        if ((m) == 1)                                                                              \
            register_tile(t, column, LANES, type, m, ROW_VECTORS);                                 \
        else if ((m) >= MR - 1)                                                                    \
            register_tile(t, column, LANES, type, m, NR_VECTORS);                                  \
        else                                                                                       \
            name##_tiles[(m)-1][NR_VECTORS](t, column, last_lanes);                                \
    }
#define HEIGHT_KERNELS(name, type, m)                                                              \
    TILE_KERNEL(name, type, m, 1)                                                                  \
    TILE_KERNEL(name, type, m, 2)                                                                  \
    TILE_KERNEL(name, type, m, 3) TILE_KERNEL(name, type, m, 4) WHOLE_KERNEL(name, type, m)
#define HEIGHT_ENTRY(name, type, m)                                                                \
    {name##_##m, name##_##m##_1, name##_##m##_2, NR_VECTORS > 2 ? name##_##m##_3 : NULL,           \
     NR_VECTORS > 3 ? name##_##m##_4 : NULL},
#define EACH_HEIGHT(X, name, type)                                                                 \
    X(name, type, 1)                                                                               \
    X(name, type, 2) X(name, type, 3) X(name, type, 4) X(name, type, 5) X(name, type, 6)

/* Defines a level's gemm_TYPE_MRxNR_LEVEL. */
#define GEMM_UKERNEL(name, type)                                                                   \
    static tile_kernel *const name##_tiles[MR][5];                                                 \
    EACH_HEIGHT(HEIGHT_KERNELS, name, type)                                                        \
    static tile_kernel *const name##_tiles[MR][5] = {EACH_HEIGHT(HEIGHT_ENTRY, name, type)};       \
    static void name(const gemm_tile *t) { gemm_columns(t, name##_tiles[t->m - 1]); }

/* y[m] = A[m, k] x[k], for a constant m of at most 8. */
INLINE void gemv_rows(float *y, const float *x, const float *a, int64_t lda, int64_t k, int m) {
    vec acc[8];
    UNROLL for (int r = 0; r < m; r++) acc[r] = vec_zero();
    EACH_VECTOR(k, {
        vec x_part = vec_load_n(x + at, lanes);
        UNROLL for (int r = 0; r < m; r++) {
            acc[r] = vec_fma(x_part, vec_load_n(a + r * lda + at, lanes), acc[r]);
        }
    });
    UNROLL for (int r = 0; r < m; r++) y[r] = vec_reduce_add(acc[r]);
}

static void gemv(float *y, const float *x, const float *a, int64_t lda, int64_t m, int64_t k) {
    int64_t r = 0;
    for (; r + 8 <= m; r += 8) gemv_rows(y + r, x, a + r * lda, lda, k, 8);
    for (; r < m; r++) gemv_rows(y + r, x, a + r * lda, lda, k, 1);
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
    const int per_round = 2 * LANES * CHAINS;
    return per_round * (double)rounds;
}

#endif
