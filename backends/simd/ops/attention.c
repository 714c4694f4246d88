/* Scaled dot-product attention on f32. For each head:
 *
 *     out[queries, value_dim] = softmax(scale * Q[queries, key_dim] K[keys, key_dim]^T + mask) V
 *
 * A task packs one head's keys and values, and then takes a few queries at a time through both
 * GEMMs and the softmax, so the scores never leave the cache. */
#include "backends/simd/gemm/gemm.h"

enum { QUERY, KEY, VALUE, MASK, KEEP, INPUT_COUNT };
enum {
    QUERY_BLOCK = 4 * MR,
    VALUE_BLOCK = 96, /* rows, which stay in L1 for a block of queries */
    MIN_TILES = 3,    /* of a part, each of which packs the keys and values again */
    FEW_QUERIES = 3   /* do not repay packing */
};

/* What becomes of a query whose softmax is NaN. */
typedef enum nan_rule {
    NAN_STAYS,
    NAN_WEIGHTS_ARE_ZERO,
    ZEROS_IF_ALL_MASKED /* PyTorch's, given a mask; other NaNs stay */
} nan_rule;

typedef struct attention {
    const tn_job *job;
    const tn_operand *inputs[INPUT_COUNT]; /* NULL where absent */
    const tn_operand *out;
    tn_walk heads; /* operands: the output, then the inputs */
    int64_t queries, keys, key_dim, value_dim;
    int64_t row_stride[INPUT_COUNT], step[INPUT_COUNT]; /* along the last two dimensions */
    float scale;
    nan_rule nan_rule;
    bool causal, packs_keys, packs_values;
    bool streams;          /* a head is too large to stay in L2, so it is prefetched in blocks */
    int64_t blocks, parts; /* of each head's queries; a task has one part, of as many blocks */
    int64_t score_stride, query_words, key_words, value_words, worker_words;
    float *buffers;
} attention;

/* The mask or `keep` of one head, with room for one row as contiguous floats. */
typedef struct mask_rows {
    const char *data;
    float *buffer;
    const char *converted; /* the row that `buffer` holds */
} mask_rows;

/* One task's operands and its part of the scratch memory. */
typedef struct head {
    const float *query, *key, *value;
    mask_rows masks[2]; /* from MASK on */
    float *out;
    float *packed_keys;    /* [key_dim, keys] */
    float *packed_values;  /* [keys, value_dim] */
    float *scaled_queries; /* [QUERY_BLOCK, key_dim] */
    float *scores;         /* [QUERY_BLOCK, score_stride] */
    bool skips_later_keys;
} head;

static const bool masked_operator = true; /* the `data` of the kernel for the masked operator */

static nan_rule nan_rule_of(const tn_job *job) {
    if (job->data == &masked_operator)
        return tn_job_int(job, "nan_to_zero") ? NAN_WEIGHTS_ARE_ZERO : NAN_STAYS;
    return layer_input(job, MASK) ? ZEROS_IF_ALL_MASKED : NAN_STAYS;
}

static void lay_out(attention *a, const tn_job *job, scratch *memory) {
    const tn_operand *out = job->outputs[0], *key = job->inputs[KEY], *value = job->inputs[VALUE];
    const int rank = out->shape.rank;
    *a = (attention){.out = out,
                     .queries = size_at(out, -2),
                     .keys = size_at(value, -2),
                     .key_dim = size_at(key, -1),
                     .value_dim = size_at(out, -1),
                     .nan_rule = nan_rule_of(job),
                     .causal = tn_job_int(job, "is_causal") != 0};
    const double scale = tn_job_float(job, "scale");
    a->scale = (float)(isnan(scale) ? 1 / sqrt((double)a->key_dim) : scale);
    int64_t strides[INPUT_COUNT][TN_MAX_RANK] = {{0}};
    const int64_t *operand_strides[1 + INPUT_COUNT] = {out->strides};
    for (int i = 0; i < INPUT_COUNT; i++) {
        a->inputs[i] = layer_input(job, i);
        if (a->inputs[i]) tn_broadcast_strides(strides[i], a->inputs[i], rank);
        a->row_stride[i] = strides[i][rank - 2];
        a->step[i] = strides[i][rank - 1];
        operand_strides[1 + i] = strides[i];
    }
    tn_walk_init(&a->heads, rank - 2, out->shape.size, 1 + INPUT_COUNT, operand_strides);

    const bool few = a->queries <= FEW_QUERIES;
    a->packs_keys = !few || stride_at(key, -1) != 1;
    a->packs_values = !few || stride_at(value, -1) != 1 || a->value_dim % MAX_LANES != 0;
    const int64_t tiles = divide_up(a->queries, MR);
    a->parts = even_parts(a->heads.total, 1, tiles / MIN_TILES, job->threads);
    a->blocks = min(tiles, round_up(divide_up(a->queries, QUERY_BLOCK), a->parts));
    /* An odd number of cache lines spreads the rows over the cache's sets. */
    a->score_stride = round_up(a->keys, MAX_LANES) | MAX_LANES;
    a->key_words = a->packs_keys ? packed_words(a->key_dim, a->keys) : 0;
    a->value_words = a->packs_values ? packed_words(a->keys, a->value_dim) : 0;
    a->streams = a->packs_values && (a->key_words + a->value_words) * 4 > simd.l2_bytes / 2;
    a->query_words = round_up(mul_sat(QUERY_BLOCK, a->key_dim), MAX_LANES);
    a->worker_words =
        a->key_words + a->value_words + a->query_words + mul_sat(QUERY_BLOCK + 2, a->score_stride);
    a->buffers = scratch_take(memory, mul_sat(a->worker_words, job->threads));
}

/* Packs B[k, n] as row-major panels of NC columns. */
static void pack_panels(float *packed, const float *b, int64_t k, int64_t rs_b, int64_t n,
                        int64_t cs_b) {
    for (int64_t first = 0; first < n; first += NC) {
        const int64_t ldb = panel_width(n, first);
        copy_matrix(packed + first * k, ldb, b + first * cs_b, rs_b, cs_b, k, min(NC, n - first),
                    ldb);
    }
}

static int64_t element_bytes(const tn_operand *mask) { return mask->dtype == TN_BOOL ? 1 : 4; }

/* One query's row of MASK or KEEP, as contiguous floats; NULL if there is no such input. */
static const float *mask_row(const attention *a, head *h, int input, int64_t query) {
    if (!a->inputs[input]) return NULL;
    mask_rows *rows = &h->masks[input - MASK];
    const bool flags = a->inputs[input]->dtype == TN_BOOL;
    const int64_t step = a->step[input];
    const char *row = rows->data + query * a->row_stride[input] * element_bytes(a->inputs[input]);
    if (!flags && step == 1) return (const void *)row;
    if (row == rows->converted) return rows->buffer;
    rows->converted = row;
    if (flags && step == 1) {
        simd.isa.bool_to_mask(rows->buffer, (const uint8_t *)row, a->keys);
        return rows->buffer;
    }
    for (int64_t k = 0; k < a->keys; k++) {
        const int64_t at = k * step;
        if (flags)
            rows->buffer[k] = row[at] ? 0 : -INFINITY;
        else
            rows->buffer[k] = read_float(row + at * 4);
    }
    return rows->buffer;
}

/* scores[rows, keys] = (scale * Q[rows, key_dim]) K^T. The scale comes first, so that no product
 * overflows unless the score does. */
static void compute_scores(const attention *a, const head *h, int64_t first, int64_t rows,
                           int64_t keys) {
    float *queries = h->scaled_queries;
    copy_matrix(queries, a->key_dim, h->query + first * a->row_stride[QUERY], a->row_stride[QUERY],
                a->step[QUERY], rows, a->key_dim, a->key_dim);
    simd.isa.map[MAP_affine](queries, queries, NULL, rows * a->key_dim, a->scale, -0.0f);
    for (int64_t r = 0; !a->packs_keys && r < rows; r++) {
        simd.isa.gemv(h->scores + r * a->score_stride, queries + r * a->key_dim, h->key,
                      a->row_stride[KEY], keys, a->key_dim);
    }
    for (int64_t column = 0; a->packs_keys && column < keys; column += NC) {
        gemm_tile t = plain_tile(queries, a->key_dim, h->scores + column, a->score_stride);
        t.n = (int)panel_width(keys, column);
        t.b = h->packed_keys + column * a->key_dim;
        t.ldb = panel_width(a->keys, column);
        const float *next = a->streams ? t.b + NC * a->key_dim : NULL;
        gemm_macrokernel(&t, GEMM_F32, rows, a->key_dim, next, NC * a->key_dim);
    }
}

/* Masks one query's `keys` scores in place. Gives the largest, NaNs aside. */
static float mask_scores(const attention *a, head *h, int64_t query, float *row, int64_t keys) {
    if (a->causal && query + 1 < keys) {
        float *later = row + query + 1;
        simd.isa.map[MAP_affine](later, later, NULL, keys - query - 1, 1, -INFINITY);
    }
    return simd.isa.mask_scores(row, mask_row(a, h, KEEP, query), mask_row(a, h, MASK, query),
                                keys);
}

/* out[rows, value_dim] = weights[rows, keys] V. */
static void multiply_values(const attention *a, const head *h, const float *weights, int64_t rows,
                            int64_t keys, float *out) {
    for (int64_t column = 0; column < a->value_dim; column += NC) {
        gemm_tile t = plain_tile(weights, 0, out + column, stride_at(a->out, -2));
        t.n = (int)min(NC, a->value_dim - column);
        t.b = a->packs_values ? h->packed_values + column * a->keys : h->value + column;
        t.ldb = a->packs_values ? panel_width(a->value_dim, column) : a->row_stride[VALUE];
        t.ld_init = t.ldc;
        for (int64_t done = 0; done < keys; done += t.k, t.b += t.k * t.ldb, t.init = t.c) {
            t.a[0] = weights + done;
            t.k = a->streams ? min(VALUE_BLOCK, keys - done) : keys;
            const float *next = a->streams && done + t.k < keys ? t.b + t.k * t.ldb : NULL;
            gemm_macrokernel(&t, GEMM_F32, rows, a->score_stride, next, t.k * t.ldb);
        }
    }
}

/* Dividing by the total last is quicker, but the sums may overflow before that. So a result that
 * is not finite is computed again, in the order of the definition. */
static void finish_query(const attention *a, const head *h, float *weights, int64_t keys,
                         float total, float *out) {
    if (simd.isa.scale_finite(out, a->value_dim, 1 / total)) return;
    if (total == 0 && a->nan_rule == ZEROS_IF_ALL_MASKED) {
        memset(out, 0, (size_t)a->value_dim * sizeof *out);
    } else if (total > 0) {
        simd.isa.map[MAP_affine](weights, weights, NULL, keys, 1 / total, 0);
        multiply_values(a, h, weights, 1, keys, out);
    }
}

static bool has_bool_mask(const attention *a) {
    return a->inputs[MASK] && a->inputs[MASK]->dtype == TN_BOOL && a->step[MASK] == 1;
}

/* The keys up to the last that one of these queries sees, and at least one. */
static int64_t needed_keys(const attention *a, const head *h, int64_t first, int64_t rows) {
    const int64_t keys = a->causal ? min(a->keys, first + rows) : a->keys;
    if (!has_bool_mask(a)) return keys;
    int64_t needed = 1;
    for (int64_t r = rows - 1; r >= 0; r--) {
        const char *flags = h->masks[0].data + (first + r) * a->row_stride[MASK];
        int64_t end = keys;
        for (uint64_t word = 0; end - 8 >= needed; end -= 8) {
            memcpy(&word, flags + end - 8, sizeof word);
            if (word) break;
        }
        while (end > needed && !flags[end - 1]) end--;
        needed = max(needed, end);
    }
    return needed;
}

static void attend(const attention *a, head *h, int64_t first, int64_t rows) {
    const int64_t keys = h->skips_later_keys ? needed_keys(a, h, first, rows) : a->keys;
    compute_scores(a, h, first, rows, keys);

    float largest[QUERY_BLOCK], totals[QUERY_BLOCK];
    for (int64_t r = 0; r < rows; r++) {
        largest[r] = mask_scores(a, h, first + r, h->scores + r * a->score_stride, keys);
    }
    for (int64_t r = 0; r < rows; r++) {
        float *row = h->scores + r * a->score_stride;
        const float shift = largest[r] == -INFINITY ? 0 : largest[r];
        totals[r] = simd.isa.exp_sum(row, row, keys, shift);
        if (a->nan_rule == NAN_WEIGHTS_ARE_ZERO && !(totals[r] > 0)) {
            memset(row, 0, (size_t)keys * sizeof *row);
            totals[r] = 1;
        }
    }

    const int64_t out_stride = stride_at(a->out, -2);
    float *out = h->out + first * out_stride;
    multiply_values(a, h, h->scores, rows, keys, out);
    for (int64_t r = 0; r < rows; r++) {
        finish_query(a, h, h->scores + r * a->score_stride, keys, totals[r], out + r * out_stride);
    }
}

static int64_t first_query(const attention *a, int64_t block) {
    const int64_t tiles = divide_up(a->queries, MR);
    return part_start(a->queries, tiles, part_start(tiles, a->blocks, block));
}

static void attention_task(void *context, int64_t index, int worker) {
    const attention *a = context;
    const tn_operand *key = a->inputs[KEY], *value = a->inputs[VALUE];
    tn_cursor at;
    tn_walk_seek(&a->heads, &at, index / a->parts);
    head h = {.query = (const float *)a->inputs[QUERY]->data + at.offset[1 + QUERY],
              .key = (const float *)key->data + at.offset[1 + KEY],
              .value = (const float *)value->data + at.offset[1 + VALUE],
              .out = (float *)a->out->data + at.offset[0],
              .packed_keys = a->buffers + worker * a->worker_words};
    h.packed_values = h.packed_keys + a->key_words;
    h.scaled_queries = h.packed_values + a->value_words;
    h.scores = h.scaled_queries + a->query_words;
    for (int i = MASK; i < INPUT_COUNT; i++) {
        const tn_operand *mask = a->inputs[i];
        if (!mask) continue;
        h.masks[i - MASK] =
            (mask_rows){.data = (const char *)mask->data + at.offset[1 + i] * element_bytes(mask),
                        .buffer = h.scores + (QUERY_BLOCK + i - MASK) * a->score_stride};
    }
    if (a->packs_keys) {
        pack_panels(h.packed_keys, h.key, a->key_dim, stride_at(key, -1), a->keys,
                    a->row_stride[KEY]);
    }
    if (a->packs_values) {
        pack_panels(h.packed_values, h.value, a->keys, stride_at(value, -2), a->value_dim,
                    stride_at(value, -1));
    }

    /* A masked key has no effect, unless it or its value is infinite or NaN. */
    h.skips_later_keys = (a->causal || has_bool_mask(a)) && a->packs_keys && a->packs_values &&
                         isfinite(simd.isa.sum(h.packed_keys, a->key_words + a->value_words));

    /* Parts take blocks in turn, which evens out the causal triangle. */
    for (int64_t block = index % a->parts; block < a->blocks && !tn_job_cancelled(a->job);
         block += a->parts) {
        const int64_t first = first_query(a, block);
        attend(a, &h, first, first_query(a, block + 1) - first);
    }
}

static tn_status reshape_attention(tn_job *job) {
    if (numel(job->outputs[0]) == 0 || numel(job->inputs[KEY]) == 0 ||
        numel(job->inputs[VALUE]) == 0) {
        return TN_ERROR_UNSUPPORTED;
    }
    /* Models go on to swap heads and positions and to merge the heads, which is then free. */
    if (job->outputs[0]->shape.rank == 4)
        tn_job_order_output(job, 0, (const int32_t[]){0, 2, 1, 3});
    if (job->outputs[0]->shape.rank == 5) /* the heads are in groups */
        tn_job_order_output(job, 0, (const int32_t[]){0, 3, 1, 2, 4});
    attention a;
    scratch memory = {0};
    lay_out(&a, job, &memory);
    return scratch_request(job, &memory);
}

static tn_status run_attention(tn_job *job) {
    attention a;
    scratch memory = scratch_of(job);
    lay_out(&a, job, &memory);
    a.job = job;
    run_pure_tasks(job, a.heads.total * a.parts, attention_task, &a);
    return TN_OK;
}

const tn_kernel *const attention_kernels[] = {
    KERNEL(.op = "scaled_dot_product_attention", .dtypes = F32, .attributes = "scale is_causal",
           .flags = ANY_LAYOUT, .reshape = reshape_attention, .run = run_attention),
    KERNEL(.op = "masked_scaled_dot_product_attention", .dtypes = F32,
           .attributes = "scale nan_to_zero", .flags = ANY_LAYOUT, .data = &masked_operator,
           .reshape = reshape_attention, .run = run_attention),
    NULL,
};
