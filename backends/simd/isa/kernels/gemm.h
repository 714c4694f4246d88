/* The matrix micro-kernels: a tile of a product held in registers, and dot products. */
#ifndef TENON_SIMD_ISA_KERNELS_MULTIPLY_H
#define TENON_SIMD_ISA_KERNELS_MULTIPLY_H

#include "backends/simd/isa/kernels/vector.h"

enum {
    STRIP = TILE_VECTORS * LANES, /* the columns that the registers hold at once */
    STORED_STRIP = STRIP < MAX_LANES ? MAX_LANES : STRIP,
    ROW_VECTORS = PANEL / LANES < 8 ? PANEL / LANES : 8, /* or, of a single row, these vectors */
    STEPS = LANES < 8 ? 1 : PANEL / STRIP                /* rows of a strip for each prefetch */
};

/* Where a column lies in a row of the panel. */
INLINE int64_t column_offset(int column, int64_t strip_stride) {
    return column / STORED_STRIP * strip_stride + column % STORED_STRIP;
}

INLINE void multiply_step(vec sums[TILE_ROWS][ROW_VECTORS], const float *const left[TILE_ROWS],
                          int64_t k, const float *panel, int64_t strip_stride, word_kind kind,
                          int rows, int vectors) {
    vec right[ROW_VECTORS];
    UNROLL for (int v = 0; v < vectors; v++) {
        right[v] = vec_load(panel + column_offset(v * LANES, strip_stride));
    }
    UNROLL for (int r = 0; r < rows; r++) {
        vec word = vec_all(read_float(left[r] + k));
        UNROLL for (int v = 0; v < vectors; v++) {
            sums[r][v] = vec_multiply_words(kind, word, right[v], sums[r][v]);
        }
    }
}

/* In multiply_strip: the statement for each row `r` and vector `v`, and that vector's size. */
#define EACH_SUM(statement)                                                                        \
    UNROLL for (int r = 0; r < rows; r++) UNROLL for (int v = 0; v < vectors; v++)(statement)
#define LANES_OF(v) ((v) + 1 < vectors ? LANES : last)

/* The columns of `t` from `first`: `vectors` of them, the last with `last` lanes. */
INLINE void multiply_strip(const tile *t, int first, int last, word_kind kind, int rows,
                           int vectors) {
    vec sums[TILE_ROWS][ROW_VECTORS];
    if (!t->start) {
        EACH_SUM(sums[r][v] = vec_zero());
    } else if (t->start_stride == 0) {
        EACH_SUM(sums[r][v] = r ? sums[0][v] : vec_get(t->start + first + v * LANES, LANES_OF(v)));
    } else {
        EACH_SUM(sums[r][v] =
                     vec_get(t->start + first + r * t->start_stride + v * LANES, LANES_OF(v)));
    }

    const float *left[TILE_ROWS];
    UNROLL for (int r = 0; r < rows; r++) left[r] = t->left[r];
    const int64_t apart = t->strip_stride ? t->strip_stride : STORED_STRIP;
    const int64_t stride = t->panel_stride, step = t->ahead_step * STEPS;
    const float *panel = t->panel + column_offset(first, apart);
    uintptr_t ahead = t->ahead + column_offset(first, apart) * sizeof *panel;
    for (int64_t segment = 0; segment < t->segments; segment++) {
        int64_t k = t->offsets[segment];
        const int64_t end = k + t->depth;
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

    const bool real = kind == WORD_F32 || kind == WORD_BF16;
    if (real && t->residual) {
        const float *residual = t->residual + first;
        EACH_SUM(sums[r][v] += vec_get(residual + r * t->residual_stride + v * LANES, LANES_OF(v)));
    }
    /* Bounds take the multipliers' time, so those that bound nothing are skipped. */
    if (real && t->low != -INFINITY) {
        EACH_SUM(sums[r][v] = vec_max(vec_all(t->low), sums[r][v]));
    }
    if (real && t->high != INFINITY) {
        EACH_SUM(sums[r][v] = vec_min(vec_all(t->high), sums[r][v]));
    }
    float *const out = t->out + first;
    const int64_t out_stride = t->out_stride;
    EACH_SUM(vec_put(out + r * out_stride + v * LANES, sums[r][v], LANES_OF(v)));
}

INLINE void multiply_rows(const tile *t, word_kind kind, int rows) {
    int first = 0;
    /* Most strips are whole, and for a short depth the tests for an edge would cost a fifth. */
    for (; rows >= TILE_ROWS - 1 && first + STRIP <= t->columns; first += STRIP) {
        multiply_strip(t, first, LANES, kind, rows, TILE_VECTORS);
    }
    while (first < t->columns) {
        int left = t->columns - first;
        /* One row is bound by memory, and has too few sums in a strip to hide their latency. */
        if (rows == 1 && ROW_VECTORS > TILE_VECTORS && left >= ROW_VECTORS * LANES) {
            multiply_strip(t, first, LANES, kind, rows, ROW_VECTORS);
            first += ROW_VECTORS * LANES;
            continue;
        }
        int columns = left < STRIP ? left : STRIP;
        int vectors = (columns + LANES - 1) / LANES, last = columns - (vectors - 1) * LANES;
        if (vectors == TILE_VECTORS)
            multiply_strip(t, first, last, kind, rows, TILE_VECTORS);
        else if (TILE_VECTORS > 3 && vectors == 3)
            multiply_strip(t, first, last, kind, rows, 3);
        else if (TILE_VECTORS > 2 && vectors == 2)
            multiply_strip(t, first, last, kind, rows, 2);
        else
            multiply_strip(t, first, last, kind, rows, 1);
        first += columns;
    }
}

INLINE void multiply_tile(const tile *t, word_kind kind) {
    switch (t->rows) {
    case 1: multiply_rows(t, kind, 1); break;
    case 2: multiply_rows(t, kind, 2); break;
    case 3: multiply_rows(t, kind, 3); break;
    case 4: multiply_rows(t, kind, 4); break;
    case 5: multiply_rows(t, kind, 5); break;
    default: multiply_rows(t, kind, TILE_ROWS); break;
    }
}

static void multiply_f32(const tile *t) { multiply_tile(t, WORD_F32); }
static void multiply_i16(const tile *t) { multiply_tile(t, WORD_I16); }

INLINE void dot_rows(float *out, const float *a, const float *b, int64_t stride, int64_t depth,
                     int rows) {
    vec sums[8];
    UNROLL for (int r = 0; r < rows; r++) sums[r] = vec_zero();
    EACH_VECTOR(depth, {
        vec left = vec_get(a + at, lanes);
        UNROLL for (int r = 0; r < rows; r++) {
            sums[r] = vec_fma(left, vec_get(b + r * stride + at, lanes), sums[r]);
        }
    });
    UNROLL for (int r = 0; r < rows; r++) out[r] = vec_sum(sums[r]);
}

static void dots(float *out, const float *a, const float *b, int64_t stride, int64_t rows,
                 int64_t depth) {
    int64_t r = 0;
    for (; r + 8 <= rows; r += 8) dot_rows(out + r, a, b + r * stride, stride, depth, 8);
    for (; r < rows; r++) dot_rows(out + r, a, b + r * stride, stride, depth, 1);
}

static double spin(int64_t rounds) {
    enum { CHAINS = 12 };
    volatile float seed = 0.5f; /* hides the values from the compiler */
    vec sums[CHAINS], factor = vec_all(seed);
    UNROLL for (int i = 0; i < CHAINS; i++) sums[i] = vec_all(seed);
    for (int64_t round = 0; round < rounds; round++) {
        UNROLL for (int i = 0; i < CHAINS; i++) sums[i] = vec_fma(sums[i], factor, factor);
    }
    UNROLL for (int i = 1; i < CHAINS; i++) sums[0] += sums[i];
    seed = vec_sum(sums[0]);
    return 2.0 * LANES * CHAINS * (double)rounds;
}

#endif
