/* GEMM: C[m, n] = epilogue(A[m, k] B[k, n] + bias). This is the packing of B, and the blocking and
 * threading around the micro-kernel, whose contract is in isa/gemm_ukernel.h. The names are BLIS's:
 *
 *     MR x NR      the register tile
 *     micro-panel  isa.nr columns of B, packed as [k, isa.nr]
 *     panel        NC columns of B: a whole number of micro-panels
 *     KC           the rows of a panel that are multiplied at a time, which stay in L2
 *     MC           the most rows of A in one task
 *
 * Unlike in BLIS, an f32 A is not packed, and a constant B is packed once, when a plan is made. */
#ifndef TENON_SIMD_GEMM_GEMM_H
#define TENON_SIMD_GEMM_GEMM_H

#include "backends/simd/quant/requantize.h"

/* The packed width of the panel that starts at `column` of n: padded to a multiple of MAX_LANES. */
static inline int64_t panel_width(int64_t n, int64_t column) {
    return min(NC, round_up(n - column, MAX_LANES));
}

/* The same for a micro-panel. Only the last of a matrix may be narrower than isa.nr. */
static inline int64_t micropanel_width(int64_t n, int64_t column) {
    return min(simd.isa.nr, panel_width(n, column));
}

/* NC, and micropanel_width, for a B of any type. */
static inline int64_t panel_columns(gemm_type type) { return is_paired(type) ? PAIRED_NR : NC; }

static inline int64_t micropanel_columns(gemm_type type) {
    return is_paired(type) ? PAIRED_NR : simd.isa.nr;
}

static inline int64_t packed_width(gemm_type type, int64_t n, int64_t column) {
    return min(micropanel_columns(type), panel_width(n, column));
}

/* The size of a packed B[k, n]. */
static inline int64_t packed_words(int64_t k, int64_t n) {
    return mul_sat(k, round_up(n, MAX_LANES));
}

/* Points a tile at element (row, column) of a packed B[k, n]. `column` is a multiple of MAX_LANES.
 * A tile that begins inside a micro-panel must end in it. */
static inline void tile_set_packed_b(gemm_tile *t, const float *packed, int64_t k, int64_t n,
                                     int64_t column, int64_t row) {
    const int64_t within = column & (simd.isa.nr - 1);
    t->ldb = micropanel_width(n, column - within);
    t->micropanel_stride = k * simd.isa.nr;
    t->b = packed + (column - within) * k + row * t->ldb + within;
}

/* The same for a paired type, whose tiles are whole panels. */
static inline void tile_set_paired_b(gemm_tile *t, const float *packed, int64_t k, int64_t n,
                                     int64_t column, int64_t row) {
    t->ldb = min(PAIRED_NR, panel_width(n, column));
    t->b = packed + column * k + row * t->ldb;
}

/* A tile for C = A B, with one segment and no epilogue. The caller sets n and B. */
static inline gemm_tile plain_tile(const float *a, int64_t k, float *c, int64_t ldc) {
    static const int64_t no_offset = 0;
    return (gemm_tile){.a = {a},
                       .a_offsets = &no_offset,
                       .segments = 1,
                       .k = k,
                       .c = c,
                       .ldc = ldc,
                       .low = -INFINITY,
                       .high = INFINITY};
}

/* Weights to pack, as they lie: [groups, columns, channels * taps], where a column is an output
 * channel. Each group becomes one B of [taps * channels, columns] or, with Winograd's filter
 * transform, of [winograd_size^2 * z taps * channels, columns]. */
typedef struct weight_source {
    const float *data;
    int64_t groups, columns, channels, taps;
    int64_t column_stride, step; /* between columns, and between the weights of one */
    const float *scale;          /* [groups * columns], folded in while packing; or NULL */
    int winograd_size;           /* 0 for no transform */
    gemm_type type;              /* f32, or what gemm_type_for_weights gave */
} weight_source;

/* Whether B[k, n] is so small that several rows of A and of C fit in a vector. The GEMM wastes most
 * of its lanes on that, so such weights are left to product.h, and not packed. */
static inline bool is_narrow(int64_t k, int64_t n) {
    return min(k, n) > 0 && max(k, n) <= 4 && simd.isa.lanes >= 8;
}

/* What constant weights are best packed as. */
gemm_type gemm_type_for_weights(const tn_job *job, const weight_source *source);

/* A B with scales has a row of them and a row of terms for each tap or plane, after its k words of
 * rows. For GEMM_PAIRED_F32 the k factors follow, and otherwise a spare vector. */
static inline int64_t scale_blocks_of(const weight_source *source) {
    return source->winograd_size ? source->winograd_size * source->winograd_size : source->taps;
}

static inline int64_t scales_offset(int64_t k, int64_t n, int64_t block) {
    return packed_words(k + 2 * block, n);
}

static inline int64_t factors_offset(int64_t k, int64_t n) { return scales_offset(k, n, 1); }

/* For the tile at `column` of a packed B[k, n], in the first block of k of a tap or plane. */
static inline void tile_set_scales(gemm_tile *t, const float *packed, int64_t k, int64_t n,
                                   int64_t column, int64_t block) {
    t->b_scales = packed + scales_offset(k, n, block) + column;
    t->b_terms = t->b_scales + round_up(n, MAX_LANES);
}

/* isa.scale_rows, and the terms if `type` has them. */
void scale_rows(float *out, int64_t out_stride, const float *x, int64_t stride, int64_t rows,
                int64_t count, gemm_type type);

/* Packs weights that have no scales, in the panels of the type `layout`. */
void pack_panels_of(const tn_job *job, float *packed, const weight_source *source,
                    gemm_type layout);
gemm_type pack_scaled_weights(const tn_job *job, float *packed, const weight_source *source);

/* The words of one packed group; the groups follow each other. */
int64_t packed_group_words(const weight_source *source);

/* Gives the type that they have become: GEMM_F32, if they do not suit GEMM_PAIRED_F32. */
gemm_type pack_weights(const tn_job *job, float *packed, const weight_source *source);

/* Tells the plan that `l` holds a packed copy of that input. If packing only moved the weights, and
 * did not scale, round or transform them, the model can drop its own copy and unpack this one on
 * demand. */
void consume_packed(tn_job *job, int input, const layer *l, const weight_source *source);

/* The operands of a problem's `batches` and `rows`. */
enum { MATRIX_C, MATRIX_A, MATRIX_B, MATRIX_BIAS, MATRIX_COUNT };

enum { MC = 384 };

/* How B reaches the micro-kernel. */
typedef enum gemm_method {
    B_PREPACKED,
    B_PACKED_ON_THE_FLY, /* each block is copied to the worker's buffer */
    B_IN_PLACE,          /* for a small m and a row-major B */
    B_BY_GEMV            /* for a tiny m and a column-major B */
} gemm_method;

/* What consecutive tasks share, and a thread therefore keeps in its cache. */
typedef enum task_order {
    SHARE_A,               /* a block of rows */
    SHARE_B,               /* a block of panels */
    SHARE_A_OF_ALL_BATCHES /* the same rows in every batch: a grouped convolution's pixels */
} task_order;

/* A batch of GEMMs: C[m, n] = epilogue(A[m, segments * k] B[segments * k, n] + bias[n]). */
typedef struct gemm_problem {
    gemm_type type;
    tn_walk batches;
    tn_walk rows; /* the m rows of MATRIX_C, which must lie `ldc` apart, and of MATRIX_A */
    int64_t n, ldc;
    int64_t segments, k;      /* as in a gemm_tile */
    const int64_t *a_offsets; /* [segments] */

    /* For a convolution whose input is not padded in memory; else NULL. Bit s of
     * taps_present[row % pixels] says whether that row has segment s, or reads `zeros` instead. */
    const uint32_t *taps_present;
    int64_t pixels;
    const float *zeros; /* [k] */

    const float *a, *b, *bias;
    float *c;
    bool packed;        /* whether B is; if not, there is one segment */
    int64_t rs_b, cs_b; /* the row and column strides of a B that is not packed */
    bound_epilogue epilogue;
    const requantization *requantization; /* for the integer types; else NULL */
    const outlier_list *outliers;         /* for the integer types: [batches, panels] */

    /* The rest is set by gemm_lay_out. There are batches * m_blocks * n_blocks tasks. */
    gemm_method method;
    task_order order;
    bool rereads_b;  /* a thread goes over the same panels for several blocks of rows */
    int64_t m_units; /* m is cut evenly into these, and a block has whole ones */
    int64_t nc;      /* a block has a multiple of this many columns: a panel's, or fewer */
    int64_t m_blocks, n_blocks, kc;
    float *b_buffers; /* [threads, kc, NC], unless `packed` */

    /* With one segment, A is given as f32 for every real type, and k counts its elements until
     * gemm_lay_out. It is converted all at once or, if no two tasks share a row, by each task. */
    int64_t given_k;   /* 0 if A is not converted */
    int64_t task_rows; /* 0, or those of each worker's part of `converted_a` */
    float *converted_a;
} gemm_problem;

static inline int64_t converted_row_words(const gemm_problem *p) {
    return round_up(p->k + ROW_TRAILER, MAX_LANES);
}

/* Chooses the method and the block sizes, and takes the scratch memory that they need. */
void gemm_lay_out(gemm_problem *p, int threads, scratch *memory);
void gemm_run(const tn_job *job, const gemm_problem *p);

/* Converts rows of A into `out`, and points `rows` there. */
void gemm_convert_rows(const gemm_problem *p, float *out, const float **rows, int64_t count);

/* Converts all of A, and sets `converted` to the same problem on that copy. */
void gemm_convert_a(gemm_problem *converted, const tn_job *job, const gemm_problem *p);

/* Load balancing: into how many parts, from `low` to `high`, each of `units` pieces of work should
 * be cut, so that the tasks divide most evenly among the threads. */
int64_t even_parts(int64_t units, int64_t low, int64_t high, int threads);

/* Spreads the prefetch of `next_words` from `b_next` evenly over `tiles` calls like `t`. */
void gemm_set_prefetch(gemm_tile *t, int64_t tiles, const float *b_next, int64_t next_words);

/* The loop along m around the micro-kernel, on this thread. Runs `t` over m rows of A that lie
 * `lda` apart from t->a[0], in tiles of nearly equal height. Meanwhile it prefetches up to
 * `next_words` of each micro-panel from `b_next`, which may be NULL. */
void gemm_macrokernel(const gemm_tile *t, gemm_type type, int64_t m, int64_t lda,
                      const float *b_next, int64_t next_words);

#endif
