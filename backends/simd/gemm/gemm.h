/* Matrix products: packing the right-hand side, and cutting the work into blocks and tasks. */
#ifndef TENON_SIMD_GEMM_GEMM_H
#define TENON_SIMD_GEMM_GEMM_H

#include "backends/simd/quant/requantize.h"

/* The columns of a matrix's panel, from `first`, with zeros up to a multiple of MAX_LANES. */
static inline int64_t panel_width(int64_t columns, int64_t first) {
    return min(NC, round_up(columns - first, MAX_LANES));
}

/* A packed matrix is a row of strips, each [depth, micropanel_width], which a tile reads from end
 * to end. Only the last may be narrower. */
static inline int64_t micropanel_width(int64_t columns, int64_t first) {
    return min(simd.isa.nr, panel_width(columns, first));
}

/* Points a tile at row `row` of a packed matrix, from column `first`: a multiple of MAX_LANES. A
 * tile that begins inside a strip must end there. */
static inline void tile_set_packed_b(gemm_tile *t, const float *packed, int64_t depth,
                                     int64_t columns, int64_t first, int64_t row) {
    const int64_t within = first & (simd.isa.nr - 1);
    t->ldb = micropanel_width(columns, first - within);
    t->micropanel_stride = depth * simd.isa.nr;
    t->b = packed + (first - within) * depth + row * t->ldb + within;
}

/* A tile that is just left * panel, over one segment. */
static inline gemm_tile plain_tile(const float *left, int64_t depth, float *out,
                                   int64_t out_stride) {
    static const int64_t no_offset = 0;
    return (gemm_tile){.a = {left},
                       .a_offsets = &no_offset,
                       .segments = 1,
                       .k = depth,
                       .c = out,
                       .ldc = out_stride,
                       .low = -INFINITY,
                       .high = INFINITY};
}

static inline int64_t packed_words(int64_t depth, int64_t columns) {
    return mul_sat(depth, round_up(columns, MAX_LANES));
}

/* Weights to pack: `groups` matrices of `columns` output channels, each of which has `channels`
 * times `taps` values, `step` apart. Packed, the depth runs over taps and then over channels or,
 * with Winograd's `side`, over planes and then channels. */
typedef struct weight_source {
    const float *data;
    int64_t groups, columns, channels, taps;
    int64_t column_stride, step;
    const float *scale; /* for each output channel, or NULL */
    int winograd_size;
    gemm_type type; /* f32, or what gemm_type_for_weights gave */
} weight_source;

/* What constant weights are best packed as. */
gemm_type gemm_type_for_weights(const weight_source *source);

/* The words of one packed group; the groups follow each other. */
int64_t packed_group_words(const weight_source *source);
void pack_weights(const tn_job *job, float *packed, const weight_source *source);

/* Consumes the input whose weights `l` has packed. Where they were only moved, and not scaled,
 * rounded or transformed, the packed ones then stand for the model's own. */
void consume_packed(tn_job *job, int input, const layer *l, const weight_source *source);

/* The operands of a product's `batches`. */
enum { MATRIX_C, MATRIX_A, MATRIX_B, MATRIX_BIAS, MATRIX_COUNT };

enum { MC = 384 };

typedef enum gemm_method {
    B_PREPACKED,
    B_PACKED_ON_THE_FLY, /* from a copy of each panel */
    B_IN_PLACE,          /* from the right-hand side where it lies */
    B_BY_GEMV
} gemm_method;

/* What consecutive tasks share, and a thread therefore keeps in its cache. */
typedef enum task_order {
    SHARE_A,               /* a batch's rows */
    SHARE_B,               /* its panels */
    SHARE_A_OF_ALL_BATCHES /* the rows of all batches, such as the pixels of a grouped convolution
                            */
} task_order;

/* out = epilogue(left * right + bias), for each batch. */
typedef struct gemm_problem {
    gemm_type type;
    tn_walk batches;
    tn_walk rows; /* operands MATRIX_C, which must advance by `out_stride`, and MATRIX_A */
    int64_t n, ldc;
    int64_t segments, k; /* as in a tile */
    const int64_t *a_offsets;

    /* Unless NULL, each of `pixels` rows in turn has a bit here for the segments that exist. The
     * others are read from `zeros`, or not at all. */
    const uint32_t *taps_present;
    int64_t pixels;
    const float *zeros;

    const float *a, *b, *bias;
    float *c;
    bool packed;        /* else there is one segment, and `right` has strides: */
    int64_t rs_b, cs_b; /* along the depth, and from column to column */
    bound_epilogue epilogue;
    const requantization *requantization; /* NULL unless `kind` is of integers, */
    const outlier_list *outliers;         /* and then one for each panel of each batch */

    /* Set by gemm_lay_out. A task has one block of rows and one of panels. The blocks are made
     * of `row_units` even runs of rows, and of panels that are `width` wide. */
    gemm_method method;
    task_order order;
    bool rereads_b; /* a thread goes over the same panels for several blocks of rows */
    int64_t m_units, nc, m_blocks, n_blocks, kc;
    float *b_buffers; /* a panel for each worker, unless `packed` */
    uint16_t *a_bf16; /* for bf16, which is given `left` and `depth` as for f32 */
} gemm_problem;

void gemm_lay_out(gemm_problem *p, int threads, scratch *memory);
void gemm_run(const tn_job *job, const gemm_problem *p);

/* Rounds the left-hand side of a bf16 product, and describes the product on that. */
void gemm_round_to_bf16(gemm_problem *narrow, const tn_job *job, const gemm_problem *p);

/* Of `units` that can be cut into from `low` to `high` parts each, the number of parts that
 * keeps `threads` threads best occupied. */
int64_t even_parts(int64_t units, int64_t low, int64_t high, int threads);

/* Runs `t` over `rows` rows that lie `left_stride` apart from t->left[0], in tiles of even height.
 * Meanwhile it fetches `ahead_words` of each strip from `ahead`, as far as the time allows. */
void gemm_macrokernel(const gemm_tile *t, gemm_type kind, int64_t rows, int64_t left_stride,
                      const float *ahead, int64_t ahead_words);

#endif
