/* quantized_linear. The rows of the input are prepared once, in chunks that fit the second cache,
 * and the threads then share the strips of all the layer's weights. */
#include "backends/simd/quant/block_layer.h"

/* A chunk has so many rows at least, to repay expanding each strip for it. */
enum { MIN_CHUNK_ROWS = 48, TASK_BYTES = 32 << 10 };

typedef struct layer_work {
    const tn_job *job;
    const block_layer *layer;
    const block_kernels *kernels;
    int64_t columns;
    int64_t padded;      /* columns, up to whole blocks of every weight */
    int64_t first, rows; /* of the chunk in hand */

    /* For floats, `prepared` is rows that lie `stride` words apart. For integers it is tiles
     * [groups, padded / TILE, height], where each row of the input takes `limbs` of the height. */
    void *prepared;
    int64_t stride;
    float_layout floats;
    bool rounds_to_bf16;
    bool expands; /* each strip, for GEMM */
    int limbs, height;

    char *private; /* for each worker: a row, a packed strip, and an expanded one */
    int64_t private_bytes, packed_at, expanded_at;
    float *weight_row; /* for redo_row */
    int64_t strips, strip_tasks, row_tasks;
} layer_work;

static const float *data_of(const tn_job *job, int input) {
    const tn_operand *operand = layer_input(job, input);
    return operand ? operand->data : NULL;
}

static void normalize_row(float *out, const float *x, const float *factor, int64_t count,
                          double eps) {
    const double mean_square = simd.isa.sum_squares(x, count, 0) / (double)count;
    simd.isa.normalize(out, x, count, 0, (float)(1 / sqrt(mean_square + eps)), factor, NULL);
}

/* The row as the products take it, in `out` unless it needs no change. */
static const float *apply_prologue(const layer_work *w, int64_t row, float *out) {
    const block_layer *l = w->layer;
    const int64_t count = w->columns;
    const float *x = data_of(w->job, BLOCK_INPUT) + row * count,
                *factor = data_of(w->job, BLOCK_FACTOR);
    if (l->prologue == PROLOGUE_NONE) return x;
    if (l->prologue == PROLOGUE_GATE) {
        apply(&l->activation, out, x, x, count);
        simd.isa.map[MAP_mul](out, out, factor + row * count, count, 0, 0);
    } else {
        normalize_row(out, x, factor, count, l->eps);
    }
    return out;
}

static void prepare_floats(const layer_work *w, int64_t row, const float *x) {
    float *out = (float *)w->prepared + row * w->stride;
    memset(out, 0, (size_t)w->stride * sizeof *out);
    if (w->rounds_to_bf16)
        simd.isa.to_bf16((uint16_t *)out, x, w->columns);
    else
        memcpy(out, x, (size_t)w->columns * sizeof *out);
    if (!w->rounds_to_bf16 || w->floats == FLOATS_BF16_INPUT) return;
    for (int64_t k = w->columns; k-- > 0;) {
        uint16_t half;
        memcpy(&half, (char *)out + 2 * k, sizeof half);
        memcpy(out + k, &(uint32_t){(uint32_t)half << 16}, sizeof *out);
    }
}

/* `x` is NULL for a row that only fills the last group. */
static void prepare_tiles(const layer_work *w, int64_t row, const float *x) {
    const int64_t tiles = w->padded / TILE, place = row * w->limbs;
    input_tile *out =
        (input_tile *)w->prepared + place / w->height * tiles * w->height + place % w->height;
    if (x) w->kernels->quantize(out, w->height, x, w->columns, w->limbs);
    for (int64_t t = x ? divide_up(w->columns, TILE) : 0; t < tiles; t++)
        memset(out + t * w->height, 0, (size_t)w->limbs * sizeof *out);
}

static int64_t rows_of_group(const layer_work *w) { return w->height / w->limbs; }

static void prepare_group(void *context, int64_t index, int worker) {
    const layer_work *w = context;
    float *own = (void *)(w->private + worker * w->private_bytes);
    for (int64_t row = index * rows_of_group(w); row < (index + 1) * rows_of_group(w); row++) {
        const float *x = row < w->rows ? apply_prologue(w, w->first + row, own) : NULL;
        if (!w->layer->matrices[0]->is_float)
            prepare_tiles(w, row, x);
        else if (x)
            prepare_floats(w, row, x);
    }
}

/* `strip` is packed. Only its first group of rows has to fetch it from memory. */
static void multiply_floats(const layer_work *w, const block_matrix *m, const char *strip,
                            int64_t group, bool is_first, const block_result *result) {
    const int size = tn_dtype_bits(m->dtype) / 8, per_step = m->dtype == TN_BF16 ? 2 : 1;
    w->kernels->floats[w->floats](
        &(float_product){.a = (const float *)w->prepared + group * w->height * w->stride,
                         .b = strip,
                         .c = result->sums,
                         .m = result->m,
                         .k = divide_up(w->columns, per_step),
                         .lda = w->stride,
                         .ldb = (int64_t)m->width * size * per_step,
                         .ldc = SUMS_STRIDE,
                         .ahead = is_first ? PREFETCH_DISTANCE : 0,
                         .streams = w->kernels->streams && w->rows == 1});
}

/* Over all `groups` of rows, GEMM prefetches the strip after this one. */
static void multiply_integers(const layer_work *w, const block_matrix *m, const char *strip,
                              const char *expanded, int64_t group, int64_t turn, int64_t groups,
                              const block_result *result) {
    const int64_t tiles = w->padded / TILE, bytes = matrix_strip_bytes(m);
    integer_product p = {result->sums, (const input_tile *)w->prepared + group * tiles * w->height,
                         expanded,     m->blocks,
                         &m->form,     .streams = w->kernels->streams};
    if (w->expands) {
        const int64_t steps = m->blocks * m->form.tiles << m->form.has_halves;
        const int64_t lines = divide_up(bytes, 64 * steps * groups),
                      done = turn * lines * 64 * steps;
        p.next = strip + bytes;
        p.first_byte = done;
        p.lines = done < bytes ? (int)lines : 0;
        w->kernels->gemm->by_layout[m->form.codes](&p);
        return;
    }
    for (int64_t panel = 0; panel < 2; panel++, p.sums += m->width) {
        p.weights = strip + panel * m->panel_bytes;
        w->kernels->gemv[w->height > 1]->by_layout[m->form.codes](&p);
    }
}

/* One strip of one product, for the groups of rows [first, end). */
static void multiply_strip(const layer_work *w, int product, int64_t index, int64_t first,
                           int64_t end, char *own) {
    const block_matrix *m = w->layer->matrices[product];
    const int operands = BLOCK_PRODUCTS + product * PRODUCT_OPERANDS;
    const char *strip = own + w->packed_at;
    if (m->pieces)
        strip = matrix_strip(m, index);
    else
        matrix_pack_strip(m, w->job->inputs + operands, index, own + w->packed_at);
    char *expanded = own + w->expanded_at;
    for (int64_t panel = 0; w->expands && panel < 2; panel++)
        w->kernels->expand(expanded + panel * m->width * 4, strip + panel * m->panel_bytes,
                           m->blocks, &m->form, w->kernels->gemm->lift);
    _Alignas(64) float sums[MAX_BLOCK_ROWS * SUMS_STRIDE];
    const float *bias = data_of(w->job, operands + PRODUCT_BIAS);
    const float *residual = data_of(w->job, BLOCK_RESIDUAL);
    const int64_t column = index * m->strip, height = rows_of_group(w);
    block_result result = {.sums = sums,
                           .bias = bias ? bias + column : NULL,
                           .stride = m->rows,
                           .n = (int)min(m->strip, m->rows - column),
                           .limbs = w->limbs};
    for (int64_t group = first; group < end; group++) {
        const int64_t offset = (w->first + group * height) * m->rows + column;
        result.m = (int)min(height, w->rows - group * height);
        result.out = (float *)w->job->outputs[product]->data + offset;
        result.residual = residual ? residual + offset : NULL;
        if (m->is_float)
            multiply_floats(w, m, strip, group, group == first, &result);
        else
            multiply_integers(w, m, strip, expanded, group, group - first, end - first, &result);
        w->kernels->finish(&result);
    }
}

static void multiply_task(void *context, int64_t index, int worker) {
    const layer_work *w = context;
    const int64_t groups = divide_up(w->rows, rows_of_group(w));
    const int64_t strips = index % w->strip_tasks, rows = index / w->strip_tasks;
    const int64_t first_group = part_start(groups, w->row_tasks, rows);
    const int64_t end_group = part_start(groups, w->row_tasks, rows + 1);
    int64_t first = part_start(w->strips, w->strip_tasks, strips);
    int64_t end = part_start(w->strips, w->strip_tasks, strips + 1);
    for (int product = 0; end > 0; product++) {
        const int64_t count = matrix_strips(w->layer->matrices[product]);
        for (int64_t i = max(first, 0); i < min(end, count); i++)
            multiply_strip(w, product, i, first_group, end_group,
                           w->private + worker * w->private_bytes);
        first -= count;
        end -= count;
    }
}

/* Limbs make NaN of an infinity, so a row that has one is done again by plain sums. */
static void redo_row(const layer_work *w, int64_t row) {
    const float *x = apply_prologue(w, row, (void *)w->private);
    const float *residual = data_of(w->job, BLOCK_RESIDUAL);
    for (int64_t k = 0; k < w->columns; k++)
        if (isnan(read_float(x + k))) return;
    for (int product = 0; product < w->layer->count; product++) {
        const block_matrix *m = w->layer->matrices[product];
        const int operands = BLOCK_PRODUCTS + product * PRODUCT_OPERANDS;
        const float *bias = data_of(w->job, operands + PRODUCT_BIAS);
        for (int64_t n = 0; n < m->rows && !tn_job_cancelled(w->job); n++) {
            matrix_read_rows(m, w->job->inputs + operands, n, 1, w->private + w->packed_at,
                             (void *)(w->private + w->expanded_at), w->weight_row);
            float sum = bias ? read_float(bias + n) : 0;
            for (int64_t k = 0; k < w->columns; k++) sum += read_float(x + k) * w->weight_row[k];
            if (residual) sum += read_float(residual + row * m->rows + n);
            ((float *)w->job->outputs[product]->data)[row * m->rows + n] = sum;
        }
    }
}

static int64_t total_rows(const tn_job *job) {
    return numel(job->inputs[BLOCK_INPUT]) / size_at(job->inputs[BLOCK_INPUT], -1);
}

/* Gives the rows of a chunk. */
static int64_t lay_out(const tn_job *job, layer_work *w, scratch *memory) {
    const block_layer *l = job->prepared;
    const block_matrix *first = l->matrices[0];
    *w = (layer_work){
        .job = job, .layer = l, .kernels = &simd.isa.blocks, .columns = first->columns};
    int64_t packed = 0, expanded = 0;
    for (int i = 0; i < l->count; i++) {
        const block_matrix *m = l->matrices[i];
        w->padded = max(w->padded, m->blocks * m->form.tiles * TILE);
        w->strips += matrix_strips(m);
        packed = max(packed, m->pieces ? 0 : matrix_strip_bytes(m));
        expanded = max(expanded, 4 * matrix_expanded_words(m));
    }
    w->limbs = first->is_float || l->round_to == TN_I8 ? 1 : LIMBS;
    w->rounds_to_bf16 = l->round_to == TN_BF16;
    const bool has_dot =
        w->rounds_to_bf16 && first->dtype == TN_BF16 && w->kernels->floats[FLOATS_BF16_INPUT];
    w->floats = has_dot ? FLOATS_BF16_INPUT : first->floats;
    /* An odd number of cache lines, so that a group's rows fall into different sets. */
    w->stride = round_up(has_dot ? w->padded / 2 : w->padded, 32) + 16;
    const int64_t row_words =
        first->is_float ? w->stride : w->padded / TILE * w->limbs * (int64_t)sizeof(input_tile) / 4;
    const int64_t rows = total_rows(job),
                  fitting = max(MIN_CHUNK_ROWS, simd.l2_bytes / 2 / (4 * row_words));
    const int64_t chunk =
        round_up(divide_up(rows, max(1, divide_up(rows, fitting))), MAX_BLOCK_ROWS);
    w->prepared = scratch_take(memory, mul_sat(chunk, row_words));
    w->weight_row = scratch_take(memory, w->columns);
    w->packed_at = round_up(4 * w->columns, 64);
    w->expanded_at = w->packed_at + round_up(packed, 64);
    w->private_bytes = w->expanded_at + round_up(expanded, 64);
    w->private = scratch_take(memory, mul_sat(job->threads, w->private_bytes / 4));
    return chunk;
}

static tn_status run_layer(tn_job *job) {
    layer_work w;
    scratch memory = scratch_of(job);
    const int64_t chunk = lay_out(job, &w, &memory), rows = total_rows(job);
    const block_matrix *first = w.layer->matrices[0];
    for (; w.first < rows && !tn_job_cancelled(job); w.first += chunk) {
        w.rows = min(chunk, rows - w.first);
        const int64_t limbs = w.rows * w.limbs;
        w.expands = !first->is_float && (limbs > LIMBS || !w.kernels->gemv[limbs > 1]);
        w.height = limbs > 1 ? LIMBS : 1;
        if (w.expands) w.height = w.kernels->rows;
        if (first->is_float) w.height = MAX_BLOCK_ROWS;
        const int64_t groups = divide_up(w.rows, rows_of_group(&w));
        run_pure_tasks(job, groups, prepare_group, &w);
        const int64_t work = mul_sat(w.strips * matrix_strip_bytes(first), groups);
        w.strip_tasks = max(1, min(w.strips, work / TASK_BYTES));
        w.row_tasks =
            w.strip_tasks < w.strips
                ? 1
                : min(divide_up(groups, 4), divide_up(4L * (job->threads - 1) + 1, w.strips));
        run_pure_tasks(job, w.strip_tasks * w.row_tasks, multiply_task, &w);
        for (int64_t row = w.first; w.limbs > 1 && row < w.first + w.rows; row++)
            if (!tn_job_cancelled(job) &&
                isnan(((float *)job->outputs[0]->data)[row * first->rows]))
                redo_row(&w, row);
    }
    return TN_OK;
}

/* It declines operands that would broadcast. */
static tn_status reshape_layer(tn_job *job) {
    const block_layer *l = job->prepared;
    const tn_operand *x = job->inputs[BLOCK_INPUT], *residual = layer_input(job, BLOCK_RESIDUAL);
    if (size_at(x, -1) != l->matrices[0]->columns ||
        (l->prologue == PROLOGUE_GATE &&
         !tn_dims_equal(&x->shape, &job->inputs[BLOCK_FACTOR]->shape)) ||
        numel(job->outputs[0]) != total_rows(job) * l->matrices[0]->rows ||
        (residual && numel(residual) != numel(job->outputs[0])))
        return TN_ERROR_UNSUPPORTED;
    layer_work w;
    scratch memory = {0};
    lay_out(job, &w, &memory);
    return scratch_request(job, &memory);
}

void block_layer_release(void *prepared) {
    block_layer *l = prepared;
    for (int i = 0; i < MAX_PRODUCTS; i++) matrix_release(l->matrices[i]);
    tn_free(l);
}

static tn_status prepare_claim(tn_job *job) {
    const block_layer *l = job->prepared;
    for (int i = 0; i < l->count && !tn_scope_status(job->scope); i++)
        matrix_pack(job, l->matrices[i], BLOCK_PRODUCTS + i * PRODUCT_OPERANDS);
    return tn_scope_status(job->scope);
}

static block_matrix *describe_own(tn_job *job) {
    block_matrix *m = matrix_new(job->scope);
    if (m)
        matrix_describe(m, tn_job_string(job, "format"), tn_job_int(job, "block_size"),
                        job->inputs + 1);
    return m;
}

/* Unless the weight is constant, each task packs the strips that it needs. */
static tn_status prepare_linear(tn_job *job) {
    block_layer *l = job->prepared = tn_alloc(job->scope, 1, sizeof *l);
    if (!l || !(l->matrices[0] = describe_own(job))) return tn_scope_status(job->scope);
    l->count = 1;
    l->round_to = (tn_dtype)tn_job_int(job, "round_to");
    for (int i = 0; i < MATRIX_OPERANDS; i++)
        if (!(job->inputs[BLOCK_PRODUCTS + i]->flags & (TN_OPERAND_CONSTANT | TN_OPERAND_ABSENT)))
            return TN_OK;
    if (!matrix_reserve(job->scope, l->matrices[0], NULL)) return tn_scope_status(job->scope);
    return matrix_pack(job, l->matrices[0], BLOCK_PRODUCTS);
}

static tn_status prepare_embedding(tn_job *job) {
    job->prepared = describe_own(job);
    return tn_scope_status(job->scope);
}

static void normalize_rows(const void *context, int64_t first, int64_t end) {
    const tn_job *job = context;
    const int64_t count = size_at(job->inputs[0], -1);
    const double eps = tn_job_float(job, "eps");
    for (int64_t at = first * count; at < end * count; at += count)
        normalize_row((float *)job->outputs[0]->data + at, data_of(job, 0) + at, data_of(job, 1),
                      count, eps);
}

static tn_status run_norm_by_rows(tn_job *job) {
    for_each_range(job, total_rows(job), 2 * size_at(job->inputs[0], -1), normalize_rows, job);
    return TN_OK;
}

const tn_kernel norm_by_rows = {
    .size = sizeof(tn_kernel), .op = "rms_norm", .run = run_norm_by_rows};

const tn_kernel fused_block_layer = {.size = sizeof(tn_kernel),
                                     .op = "fused_quantized_linear",
                                     .flags = TN_KERNEL_UNALIGNED,
                                     .prepare = prepare_claim,
                                     .reshape = reshape_layer,
                                     .run = run_layer,
                                     .release_prepared = block_layer_release};

const tn_kernel *const block_layer_kernels[] = {
    KERNEL(.op = "quantized_linear", .dtypes = F32, .attributes = "format block_size round_to",
           .flags = TN_KERNEL_UNALIGNED, .accepts = accepts_matrix, .prepare = prepare_linear,
           .reshape = reshape_layer, .run = run_layer, .release_prepared = block_layer_release),
    KERNEL(.op = "quantized_embedding", .dtypes = F32, .attributes = "format block_size",
           .flags = TN_KERNEL_UNALIGNED, .accepts = accepts_matrix, .prepare = prepare_embedding,
           .reshape = reshape_block_lookup, .run = run_block_lookup,
           .release_prepared = matrix_release),
    NULL,
};
