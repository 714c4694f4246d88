/* The micro-kernels of isa/product.h, for lanes of either width. Integers travel as `real` bits. */
#ifndef TENON_SIMD_ISA_KERNELS_PRODUCT_H
#define TENON_SIMD_ISA_KERNELS_PRODUCT_H

#include "backends/simd/isa/kernels/vector.h"

enum {
    DOT_SUMS = 4,
    ONE_ROW_VECTORS = VECTOR_BYTES == 64 ? 4 : 8 /* a tile of one row needs more, to hide latency */
};

INLINE vec multiply_add(bool integer, vec a, vec b, vec sums) {
    return integer ? (vec)((uvec)a * (uvec)b + (uvec)sums) : vec_fma(a, b, sums);
}

INLINE vec add_as(bool integer, vec a, vec b) { return integer ? (vec)((uvec)a + (uvec)b) : a + b; }

/* One batch of a product_block. */
typedef struct product_operands {
    const loose_real *a, *b, *addend;
    loose_real *c;
} product_operands;

INLINE product_operands batch_of(const product_block *p, int64_t batch) {
    return (product_operands){(const loose_real *)p->a + batch * p->a_batch,
                              (const loose_real *)p->b + batch * p->b_batch,
                              p->addend ? (const loose_real *)p->addend + batch * p->addend_batch
                                        : NULL,
                              (loose_real *)p->c + batch * p->c_batch};
}

/* A register tile of `height` rows and `vectors` vectors of `lanes` each, at (row, column). Rows
 * past the last repeat it, and are not stored. */
INLINE void product_tile(const product_block *p, product_operands o, int64_t row, int64_t column,
                         int lanes, bool integer, int height, int vectors) {
    vec acc[MR][ONE_ROW_VECTORS];
    const loose_real *a[MR], *b = o.b + column;
    UNROLL for (int r = 0; r < height; r++) {
        a[r] = o.a + (row + r < p->m ? row + r : row) * p->lda;
        UNROLL for (int v = 0; v < vectors; v++) acc[r][v] = vec_zero();
    }
    for (int64_t k = p->k, at = 0; k > 0; k--, at += p->a_step, b += p->ldb) {
        vec b_row[ONE_ROW_VECTORS];
        UNROLL for (int v = 0; v < vectors; v++) b_row[v] = vec_load_n(b + v * LANES, lanes);
        UNROLL for (int r = 0; r < height; r++) {
            const vec a_element = vec_splat(a[r][at]);
            UNROLL for (int v = 0; v < vectors; v++) {
                acc[r][v] = multiply_add(integer, a_element, b_row[v], acc[r][v]);
            }
        }
    }
    UNROLL for (int r = 0; r < height; r++) {
        if (row + r >= p->m) return;
        UNROLL for (int v = 0; v < vectors; v++) {
            if (!o.addend) continue;
            const loose_real *addend = o.addend + (row + r) * p->ld_addend + column + v * LANES;
            acc[r][v] = add_as(integer, acc[r][v], vec_load_n(addend, lanes));
        }
        UNROLL for (int v = 0; v < vectors; v++) {
            vec_store_n(o.c + (row + r) * p->ldc + column + v * LANES, acc[r][v], lanes);
        }
    }
}

/* Columns [first, end) of every batch. Tiles of one vector may be partial. */
INLINE void product_tiles(const product_block *given, int64_t first, int64_t end, bool integer,
                          int height, int vectors) {
    const product_block p = *given; /* which the stores cannot alias */
    for (int64_t batch = 0; batch < p.batches; batch++) {
        for (int64_t row = 0; row < p.m; row += height) {
            for (int64_t column = first; column < end; column += vectors * LANES) {
                const int lanes = vectors == 1 ? lanes_of(end - column) : LANES;
                product_tile(&p, batch_of(&p, batch), row, column, lanes, integer, height, vectors);
            }
        }
    }
}

#if REAL_BYTES == 4
/* Short rows that lie side by side, such as points to rotate, go several to a vector. */
INLINE void product_in_lanes(const product_block *given, product_operands o, bool integer) {
    const product_block p = *given;
    const int n = (int)p.n, k = (int)p.k, rows = LANES / (n > k ? n : k);
    ivec row_start = {0}, column = {0};
    for (int lane = 0; lane < rows * n; lane++) {
        row_start[lane] = lane / n * k;
        column[lane] = lane % n;
    }
    vec b[LANES / 2];
    for (int i = 0; i < k; i++) b[i] = vec_permute(vec_load_part(o.b + i * p.ldb, n), column);
    const vec bias = o.addend ? vec_permute(vec_load_part(o.addend, n), column) : vec_zero();
    for (int64_t left = p.m; left > 0; left -= rows, o.a += rows * k, o.c += rows * n) {
        /* What a whole vector writes past these rows, the next ones overwrite. */
        const bool has_room = left * n >= LANES && left * k >= LANES;
        const int taken = left < rows ? (int)left : rows;
        const vec a = has_room ? vec_load(o.a) : vec_load_part(o.a, taken * k);
        vec sums = vec_zero();
        for (int i = 0; i < k; i++) {
            sums = multiply_add(integer, vec_permute(a, row_start + i), b[i], sums);
        }
        if (o.addend) sums = add_as(integer, sums, bias);
        if (has_room)
            vec_store(o.c, sums);
        else
            vec_store_part(o.c, sums, taken * n);
    }
}
#endif

/* The rarer types and levels have fewer shapes of tile, to keep the code small. */
INLINE void product_by_rows(const product_block *p, bool integer) {
    const bool is_wide = VECTOR_BYTES > 16, is_one_row = is_wide && p->m <= 2;
#if REAL_BYTES == 4 && VECTOR_BYTES > 16
    if (p->n <= LANES / 2 && p->k <= LANES / 2 && p->m >= 4 * LANES && p->a_step == 1 &&
        p->lda == p->k && p->ldc == p->n && !(p->addend && p->ld_addend)) {
        for (int64_t i = 0; i < p->batches; i++) product_in_lanes(p, batch_of(p, i), integer);
        return;
    }
#endif
    const int64_t whole = p->n - p->n % ((is_one_row ? ONE_ROW_VECTORS : NR_VECTORS) * LANES);
    if (whole > 0 && is_one_row)
        product_tiles(p, 0, whole, integer, 1, ONE_ROW_VECTORS);
    else if (whole > 0)
        product_tiles(p, 0, whole, integer, MR, NR_VECTORS);
    if (whole == p->n) return;
    if (is_wide && p->m == 1)
        product_tiles(p, whole, p->n, integer, 1, 1);
    else if (integer || !is_wide || p->m <= 4 || p->m == 8)
        product_tiles(p, whole, p->n, integer, 4, 1);
    else
        product_tiles(p, whole, p->n, integer, MR, 1);
}

/* Stores the sum of the lanes, and of `*addend` unless that is NULL. */
INLINE void store_total(loose_real *out, vec sums, const loose_real *addend, bool integer) {
    if (!integer) {
        *out = addend ? vec_reduce_add(sums) + *addend : vec_reduce_add(sums);
        return;
    }
    real_bits total = 0;
    if (addend) memcpy(&total, addend, sizeof total);
    UNROLL for (int i = 0; i < LANES; i++) total += ((uvec)sums)[i];
    memcpy(out, &total, sizeof total);
}

/* One row of A times `width` columns of B. To hide the latency, a lone column has several sums. */
INLINE void product_dots(const product_block *p, product_operands o, int64_t row, int64_t column,
                         bool integer, int width) {
    const loose_real *a = o.a + row * p->lda, *b = o.b + column * p->ldb;
    const int64_t k = p->k, ldb = p->ldb;
    vec acc[DOT_SUMS];
    UNROLL for (int i = 0; i < DOT_SUMS; i++) acc[i] = vec_zero();
    int64_t done = 0;
    for (; width == 1 && done + DOT_SUMS * LANES <= k; done += DOT_SUMS * LANES) {
        UNROLL for (int i = 0; i < DOT_SUMS; i++) {
            const int64_t at = done + i * LANES;
            acc[i] = multiply_add(integer, vec_load(a + at), vec_load(b + at), acc[i]);
        }
    }
    UNROLL for (int i = width; i < DOT_SUMS; i++) acc[0] = add_as(integer, acc[0], acc[i]);
    EACH_VECTOR(k - done, {
        const vec a_part = vec_load_n(a + done + at, lanes);
        UNROLL for (int i = 0; i < width; i++) {
            acc[i] =
                multiply_add(integer, a_part, vec_load_n(b + i * ldb + done + at, lanes), acc[i]);
        }
    });
    UNROLL for (int i = 0; i < width; i++) {
        const loose_real *addend = o.addend ? o.addend + row * p->ld_addend + column + i : NULL;
        store_total(o.c + row * p->ldc + column + i, acc[i], addend, integer);
    }
}

INLINE void product_by_dots(const product_block *p, bool integer) {
    for (int64_t batch = 0; batch < p->batches; batch++) {
        const product_operands o = batch_of(p, batch);
        int64_t column = 0;
        for (; column + DOT_SUMS <= p->n; column += DOT_SUMS) {
            for (int64_t r = 0; r < p->m; r++) product_dots(p, o, r, column, integer, DOT_SUMS);
        }
        for (; column < p->n; column++) {
            for (int64_t r = 0; r < p->m; r++) product_dots(p, o, r, column, integer, 1);
        }
    }
}

static void reals_by_rows(const product_block *p) { product_by_rows(p, false); }
static void integers_by_rows(const product_block *p) { product_by_rows(p, true); }
static void reals_by_dots(const product_block *p) { product_by_dots(p, false); }
static void integers_by_dots(const product_block *p) { product_by_dots(p, true); }

#endif
