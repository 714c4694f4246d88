/* Matrix products: packing the right-hand side, and cutting the work into blocks and tasks. */
#ifndef TENON_SIMD_GEMM_GEMM_H
#define TENON_SIMD_GEMM_GEMM_H

#include "backends/simd/quant/requantize.h"

/* The columns of a matrix's panel, from `first`, with zeros up to a multiple of MAX_LANES. */
static inline int64_t panel_width(int64_t columns, int64_t first) {
    return least(PANEL, round_up(columns - first, MAX_LANES));
}

/* A packed matrix is a row of strips, each [depth, strip_width], which a tile reads from end to
 * end. Only the last may be narrower. */
static inline int64_t strip_width(int64_t columns, int64_t first) {
    return least(simd.isa.strip, panel_width(columns, first));
}

/* Points a tile at row `row` of a packed matrix, from column `first`: a multiple of MAX_LANES. A
 * tile that begins inside a strip must end there. */
static inline void tile_aim(tile *t, const float *packed, int64_t depth, int64_t columns,
                            int64_t first, int64_t row) {
    const int64_t within = first & (simd.isa.strip - 1);
    t->panel_stride = strip_width(columns, first - within);
    t->strip_stride = depth * simd.isa.strip;
    t->panel = packed + (first - within) * depth + row * t->panel_stride + within;
}

/* A tile that is just left * panel, over one segment. */
static inline tile plain_tile(const float *left, int64_t depth, float *out, int64_t out_stride) {
    static const int64_t no_offset = 0;
    return (tile){.left = {left},
                  .offsets = &no_offset,
                  .segments = 1,
                  .depth = depth,
                  .out = out,
                  .out_stride = out_stride,
                  .low = -INFINITY,
                  .high = INFINITY};
}

static inline int64_t packed_words(int64_t depth, int64_t columns) {
    return times(depth, round_up(columns, MAX_LANES));
}

/* Weights to pack: `groups` matrices of `columns` output channels, each of which has `channels`
 * times `taps` values, `step` apart. Packed, the depth runs over taps and then over channels or,
 * with Winograd's `side`, over planes and then channels. */
typedef struct weight_source {
    const float *data;
    int64_t groups, columns, channels, taps;
    int64_t column_stride, step;
    const float *scale; /* for each output channel, or NULL */
    int side;
    word_kind kind; /* f32, or what kind_for_weights gave */
} weight_source;

/* What constant weights are best packed as. */
word_kind kind_for_weights(const weight_source *source);

/* The words of one packed group; the groups follow each other. */
int64_t packed_group_words(const weight_source *source);
void pack_weights(const tn_job *job, float *packed, const weight_source *source);

/* Consumes the input whose weights `l` has packed. Where they were only moved, and not scaled,
 * rounded or transformed, the packed ones then stand for the model's own. */
void consume_packed(tn_job *job, int input, const layer *l, const weight_source *source);

/* The operands of a product's `batches`. */
enum { BATCH_OUT, BATCH_LEFT, BATCH_RIGHT, BATCH_BIAS, BATCH_OPERANDS };

enum { MAX_BLOCK_ROWS = 384 };

typedef enum product_method {
    BY_PACKED_TILES,
    BY_COPIED_TILES, /* from a copy of each panel */
    BY_DIRECT_TILES, /* from the right-hand side where it lies */
    BY_DOTS
} product_method;

/* What consecutive tasks share, and a thread therefore keeps in its cache. */
typedef enum task_order {
    BY_ROWS,       /* a batch's rows */
    BY_COLUMNS,    /* its panels */
    ACROSS_BATCHES /* the rows of all batches, such as the pixels of a grouped convolution */
} task_order;

/* out = epilogue(left * right + bias), for each batch. */
typedef struct product {
    word_kind kind;
    sweep batches;
    sweep rows; /* operands BATCH_OUT, which must advance by `out_stride`, and BATCH_LEFT */
    int64_t columns, out_stride;
    int64_t segments, depth; /* as in a tile */
    const int64_t *offsets;

    /* Unless NULL, each of `pixels` rows in turn has a bit here for the segments that exist. The
     * others are read from `zeros`, or not at all. */
    const uint32_t *present;
    int64_t pixels;
    const float *zeros;

    const float *left, *right, *bias;
    float *out;
    bool packed;                           /* else there is one segment, and `right` has strides: */
    int64_t right_step, right_column_step; /* along the depth, and from column to column */
    epilogue epilogue;
    const requantiser *requantiser; /* NULL unless `kind` is of integers, */
    const excess_list *excess;      /* and then one for each panel of each batch */

    /* Set by product_lay_out. A task has one block of rows and one of panels. The blocks are made
     * of `row_units` even runs of rows, and of panels that are `width` wide. */
    product_method method;
    task_order order;
    bool repeats; /* a thread goes over the same panels for several blocks of rows */
    int64_t row_units, width, row_blocks, column_blocks, block_depth;
    float *buffers;     /* a panel for each worker, unless `packed` */
    uint16_t *narrowed; /* for bf16, which is given `left` and `depth` as for f32 */
} product;

void product_lay_out(product *p, int threads, scratch *memory);
void product_run(const tn_job *job, const product *p);

/* Rounds the left-hand side of a bf16 product, and describes the product on that. */
void product_narrow(product *narrow, const tn_job *job, const product *p);

/* Of `units` that can be cut into from `low` to `high` parts each, the number of parts that
 * keeps `threads` threads best occupied. */
int64_t even_parts(int64_t units, int64_t low, int64_t high, int threads);

/* Runs `t` over `rows` rows that lie `left_stride` apart from t->left[0], in tiles of even height.
 * Meanwhile it fetches `ahead_words` of each strip from `ahead`, as far as the time allows. */
void multiply_strided(const tile *t, word_kind kind, int64_t rows, int64_t left_stride,
                      const float *ahead, int64_t ahead_words);

#endif
