/* Scaled dot-product attention on f32. A task packs one head's keys and values, and then takes a
 * few queries at a time through both products and the softmax, so scores never leave the cache. */
#include "backends/simd/product.h"

enum { QUERY, KEY, VALUE, MASK, INPUT_COUNT };
enum {
    QUERY_BLOCK = 4 * TILE_ROWS,
    LEAST_TILES = 3, /* of a part, each of which packs the keys and values again */
    FEW_QUERIES = 3  /* do not repay packing */
};

typedef struct attention {
    const tn_operand *const *inputs;
    const tn_operand *out;
    sweep heads; /* operands: the output, then the inputs */
    int64_t queries, keys, depth, width;
    int64_t mask_row_stride, mask_step;
    float scale;
    bool masked, causal, packs_keys, packs_values;
    int64_t blocks, parts; /* of each head's queries; a task has one part, of as many blocks */
    int64_t score_stride, key_words, value_words, worker_words;
    float *buffers;
} attention;

/* One task's operands and its part of the scratch memory. */
typedef struct head {
    const float *query, *key, *value;
    const char *mask;
    float *out;
    float *packed_keys, *packed_values, *scores, *mask_row;
    const char *converted; /* the row of the mask that `mask_row` holds */
} head;

static void lay_out(attention *a, const tn_job *job, scratch *memory) {
    const tn_operand *out = job->outputs[0], *key = job->inputs[KEY], *value = job->inputs[VALUE];
    const int rank = out->shape.rank;
    *a = (attention){.inputs = job->inputs,
                     .out = out,
                     .queries = size_at(out, -2),
                     .keys = size_at(key, -2),
                     .depth = size_at(key, -1),
                     .width = size_at(out, -1),
                     .masked = tn_operand_present(job->inputs[MASK]),
                     .causal = tn_job_int(job, "is_causal") != 0};
    const double scale = tn_job_float(job, "scale");
    a->scale = (float)(isnan(scale) ? 1 / sqrt((double)a->depth) : scale);
    int64_t strides[INPUT_COUNT][TN_MAX_RANK] = {{0}};
    for (int i = 0; i < MASK + a->masked; i++) broadcast_strides(strides[i], job->inputs[i], rank);
    sweep_init(&a->heads, rank - 2, out->shape.size, 1 + INPUT_COUNT,
               (const int64_t *[]){out->strides, strides[0], strides[1], strides[2], strides[3]});
    a->mask_row_stride = strides[MASK][rank - 2];
    a->mask_step = strides[MASK][rank - 1];

    const bool few = a->queries <= FEW_QUERIES;
    a->packs_keys = !few || stride_at(key, -1) != 1;
    a->packs_values = !few || stride_at(value, -1) != 1 || a->width % MAX_LANES != 0;
    const int64_t tiles = divide_up(a->queries, TILE_ROWS);
    a->parts = even_parts(a->heads.total, 1, tiles / LEAST_TILES, job->threads);
    a->blocks = least(tiles, round_up(divide_up(a->queries, QUERY_BLOCK), a->parts));
    a->score_stride = round_up(a->keys, MAX_LANES) | MAX_LANES; /* odd lines spread over the sets */
    a->key_words = a->packs_keys ? packed_words(a->depth, a->keys) : 0;
    a->value_words = a->packs_values ? packed_words(a->keys, a->width) : 0;
    a->worker_words = a->key_words + a->value_words + times(QUERY_BLOCK + 1, a->score_stride);
    a->buffers = scratch_take(memory, times(a->worker_words, job->threads));
}

static void pack_matrix(float *packed, const float *in, int64_t depth, int64_t step,
                        int64_t columns, int64_t column_step) {
    for (int64_t first = 0; first < columns; first += PANEL) {
        const int64_t width = panel_width(columns, first);
        copy_matrix(packed + first * depth, width, in + first * column_step, step, column_step,
                    depth, least(PANEL, columns - first), width);
    }
}

/* One query's mask, as contiguous numbers to add. */
static const float *mask_of(const attention *a, head *h, int64_t query) {
    if (!a->masked) return NULL;
    const bool flags = a->inputs[MASK]->dtype == TN_BOOL;
    const char *row = h->mask + query * a->mask_row_stride * (flags ? 1 : 4);
    if (!flags && a->mask_step == 1) return (const void *)row;
    if (row == h->converted) return h->mask_row;
    h->converted = row;
    if (flags && a->mask_step == 1) {
        simd.isa.hiding_mask(h->mask_row, (const uint8_t *)row, a->keys);
        return h->mask_row;
    }
    for (int64_t k = 0; k < a->keys; k++) {
        const int64_t at = k * a->mask_step;
        h->mask_row[k] = !flags ? read_float(row + at * 4) : row[at] ? 0 : -INFINITY;
    }
    return h->mask_row;
}

static void score(const attention *a, const head *h, int64_t first, int64_t rows, int64_t keys) {
    const int64_t stride = stride_at(a->inputs[QUERY], -2);
    const float *query = h->query + first * stride;
    for (int64_t r = 0; !a->packs_keys && r < rows; r++) {
        simd.isa.dots(h->scores + r * a->score_stride, query + r * stride, h->key,
                      stride_at(a->inputs[KEY], -2), keys, a->depth);
    }
    for (int64_t column = 0; a->packs_keys && column < keys; column += PANEL) {
        tile t = plain_tile(query, a->depth, h->scores + column, a->score_stride);
        t.columns = (int)panel_width(keys, column);
        t.panel = h->packed_keys + column * a->depth;
        t.panel_stride = panel_width(a->keys, column);
        multiply_strided(&t, WORD_F32, rows, stride, NULL, 0);
    }
}

static void attend(const attention *a, head *h, int64_t first, int64_t rows) {
    const int64_t keys = a->causal ? least(a->keys, first + rows) : a->keys;
    score(a, h, first, rows, keys);

    float largest[QUERY_BLOCK], totals[QUERY_BLOCK];
    for (int64_t r = 0; r < rows; r++) {
        const int64_t seen = a->causal ? least(keys, first + r + 1) : keys;
        largest[r] = simd.isa.scale_scores(h->scores + r * a->score_stride,
                                           mask_of(a, h, first + r), seen, a->scale);
    }
    for (int64_t r = 0; r < rows; r++) {
        const int64_t seen = a->causal ? least(keys, first + r + 1) : keys;
        float *row = h->scores + r * a->score_stride;
        totals[r] = simd.isa.exponentials(row, row, seen, largest[r] == -INFINITY ? 0 : largest[r]);
        if (seen < keys) memset(row + seen, 0, (size_t)(keys - seen) * sizeof *row);
    }

    const int64_t out_stride = stride_at(a->out, -2);
    float *out = h->out + first * out_stride;
    for (int64_t column = 0; column < a->width; column += PANEL) {
        tile t = plain_tile(h->scores, keys, out + column, out_stride);
        t.columns = (int)least(PANEL, a->width - column);
        t.panel = a->packs_values ? h->packed_values + column * a->keys : h->value + column;
        t.panel_stride =
            a->packs_values ? panel_width(a->width, column) : stride_at(a->inputs[VALUE], -2);
        multiply_strided(&t, WORD_F32, rows, a->score_stride, NULL, 0);
    }
    for (int64_t r = 0; r < rows; r++, out += out_stride) {
        if (totals[r] == 0)
            memset(out, 0, (size_t)a->width * sizeof *out); /* every key is hidden */
        else
            simd.isa.map[MAP_affine](out, out, out, a->width, 1 / totals[r], -0.0f);
    }
}

static int64_t first_query(const attention *a, int64_t block) {
    const int64_t tiles = divide_up(a->queries, TILE_ROWS);
    return part_start(a->queries, tiles, part_start(tiles, a->blocks, block));
}

static void attention_task(void *context, int64_t index, int worker) {
    const attention *a = context;
    const tn_operand *key = a->inputs[KEY], *value = a->inputs[VALUE], *mask = a->inputs[MASK];
    cursor at;
    sweep_seek(&a->heads, &at, index / a->parts);
    head h = {.query = (const float *)a->inputs[QUERY]->data + at.offset[1 + QUERY],
              .key = (const float *)key->data + at.offset[1 + KEY],
              .value = (const float *)value->data + at.offset[1 + VALUE],
              .out = (float *)a->out->data + at.offset[0],
              .packed_keys = a->buffers + worker * a->worker_words};
    if (a->masked) {
        h.mask = (const char *)mask->data + at.offset[1 + MASK] * (mask->dtype == TN_BOOL ? 1 : 4);
    }
    h.packed_values = h.packed_keys + a->key_words;
    h.mask_row = h.packed_values + a->value_words;
    h.scores = h.mask_row + a->score_stride;
    if (a->packs_keys) {
        pack_matrix(h.packed_keys, h.key, a->depth, stride_at(key, -1), a->keys,
                    stride_at(key, -2));
    }
    if (a->packs_values) {
        pack_matrix(h.packed_values, h.value, a->keys, stride_at(value, -2), a->width,
                    stride_at(value, -1));
    }

    /* Parts take blocks in turn, which evens out the causal triangle. */
    const uint64_t mode = cpu_flush_subnormals();
    for (int64_t block = index % a->parts; block < a->blocks; block += a->parts) {
        const int64_t first = first_query(a, block);
        attend(a, &h, first, first_query(a, block + 1) - first);
    }
    cpu_restore_mode(mode);
}

static tn_status reshape_attention(tn_job *job) {
    const tn_operand *query = job->inputs[QUERY];
    if (numel(job->outputs[0]) == 0 || numel(job->inputs[KEY]) == 0 ||
        (size_at(query, -1) > 1 && stride_at(query, -1) != 1)) {
        return TN_ERROR_UNSUPPORTED;
    }
    /* Models go on to swap heads and positions and to merge the heads, which is then free. */
    if (job->outputs[0]->shape.rank == 4)
        tn_job_order_output(job, 0, (const int32_t[]){0, 2, 1, 3});
    attention a;
    scratch memory = {0};
    lay_out(&a, job, &memory);
    return scratch_request(job, &memory);
}

static tn_status run_attention(tn_job *job) {
    attention a;
    scratch memory = scratch_of(job);
    lay_out(&a, job, &memory);
    run_pure_tasks(job, a.heads.total * a.parts, attention_task, &a);
    return TN_OK;
}

const tn_kernel *const attention_kernels[] = {
    KERNEL(.op = "scaled_dot_product_attention", .dtypes = F32, .attributes = "scale is_causal",
           .flags = ANY_LAYOUT, .reshape = reshape_attention, .run = run_attention),
    NULL,
};
