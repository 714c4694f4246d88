/* rotary_embedding, write_pages and paged_attention.
 *
 * A task of attention takes the queries of a few rows that share a head of the cache, and reads
 * each page once for all of them. Every sum goes through its positions in order, so a query's
 * result does not depend on the others. */
#include "backends/simd/simd.h"

#include <inttypes.h>

typedef struct rotary_work {
    const tn_job *job;
    bool interleaved;
} rotary_work;

static void rotate_rows(const void *context, int64_t first, int64_t end) {
    const rotary_work *work = context;
    const tn_operand *const *in = work->job->inputs;
    const int64_t heads = size_at(in[0], -2), features = size_at(in[0], -1),
                  pairs = size_at(in[1], -1);
    for (int64_t row = first; row < end; row++) {
        for (int64_t head = row * heads; head < (row + 1) * heads; head++) {
            const float *x = (const float *)in[0]->data + head * features;
            float *out = (float *)work->job->outputs[0]->data + head * features;
            if (2 * pairs < features) memcpy(out, x, (size_t)features * sizeof *x);
            if (pairs)
                simd.isa.blocks.rotate(out, x, (const float *)in[1]->data + row * pairs,
                                       (const float *)in[2]->data + row * pairs, pairs,
                                       work->interleaved);
        }
    }
}

static tn_status run_rotary(tn_job *job) {
    const tn_operand *x = job->inputs[0];
    const int64_t length = size_at(x, -2) * size_at(x, -1);
    for_each_range(job, numel(x) / length, length, rotate_rows,
                   &(rotary_work){job, tn_job_int(job, "interleaved") != 0});
    return TN_OK;
}

/* The last two inputs of write_pages and paged_attention. */
typedef struct page_table {
    const int64_t *pages, *positions; /* [rows, width] and [rows] */
    int64_t rows, width, page_size;
} page_table;

static page_table table_of(const tn_job *job, int64_t page_size) {
    const tn_operand *pages = job->inputs[job->input_count - 2];
    return (page_table){pages->data, job->inputs[job->input_count - 1]->data, pages->shape.size[0],
                        pages->shape.size[1], page_size};
}

static int64_t first_seen(int64_t position, int64_t span) {
    return span ? max(0, position - (span - 1)) : 0;
}

/* That each row's last `span` positions, or all for 0, lie in pages of the cache. */
static tn_status check_table(const tn_job *job, const page_table *t, int64_t pages, int64_t span) {
    for (int64_t row = 0; row < t->rows; row++) {
        const int64_t position = t->positions[row], last = position / t->page_size;
        bool exists = position >= 0 && last < t->width;
        for (int64_t i = exists ? first_seen(position, span) / t->page_size : 0;
             exists && i <= last; i++)
            exists = (uint64_t)t->pages[row * t->width + i] < (uint64_t)pages;
        if (!exists)
            return tn_fail(job->scope, TN_ERROR_INDEX,
                           "position %" PRId64 " of row %" PRId64 " lies in no page of the cache",
                           position, row);
    }
    return TN_OK;
}

static bool is_cache(const tn_operand *x) { return x->dtype == TN_F32 || x->dtype == TN_F16; }

typedef struct write_work {
    const tn_operand *cache, *source;
    page_table table;
    bool transposed;
} write_work;

static void write_heads(const void *context, int64_t first, int64_t end) {
    const write_work *w = context;
    const page_table *t = &w->table;
    const int64_t heads = w->source->shape.size[1], features = w->source->shape.size[2];
    const int64_t step = w->transposed ? t->page_size : 1;
    for (int64_t row = 0; row < t->rows; row++) {
        const int64_t page = t->pages[row * t->width + t->positions[row] / t->page_size];
        const int64_t slot = t->positions[row] % t->page_size * (w->transposed ? 1 : features);
        for (int64_t head = first; head < end; head++) {
            const float *x = (const float *)w->source->data + (row * heads + head) * features;
            const int64_t place = (page * heads + head) * features * t->page_size + slot;
            if (w->cache->dtype == TN_F16)
                simd.isa.blocks.to_f16((uint16_t *)w->cache->data + place, step, x, features);
            else
                for (int64_t c = 0; c < features; c++)
                    ((float *)w->cache->data)[place + c * step] = x[c];
        }
    }
}

static tn_status run_write(tn_job *job) {
    const tn_operand *cache = job->outputs[0], *source = job->inputs[1];
    const bool transposed = tn_job_int(job, "transposed") != 0;
    const write_work w = {cache, source, table_of(job, cache->shape.size[transposed ? 3 : 2]),
                          transposed};
    if (check_table(job, &w.table, cache->shape.size[0], 1)) return tn_scope_status(job->scope);
    if (cache->data != job->inputs[0]->data)
        memcpy(cache->data, job->inputs[0]->data,
               (size_t)(numel(cache) * tn_dtype_bits(cache->dtype) / 8));
    for_each_range(job, source->shape.size[1], 4 * w.table.rows * source->shape.size[2],
                   write_heads, &w);
    return TN_OK;
}

static bool accepts_write(const tn_job *job) { return job->inputs[1]->dtype == TN_F32; }

enum { QUERY, KEYS, VALUES };
enum { MAX_QUERIES = 24 };

typedef struct attention_work {
    const tn_job *job;
    page_table table;
    int64_t window, heads, group, features, value_features;
    float scale;
    int64_t task_rows, task_heads, row_tasks, head_tasks;
    char *private; /* for each worker, the members of a `batch` */
    int64_t private_bytes, score_stride, sum_stride, spare_bytes;
} attention_work;

/* Queries that share their pages: `heads` of each of `rows` rows. */
typedef struct batch {
    const attention_work *work;
    const int64_t *pages;
    int64_t cache_head, rows, heads;
    int64_t highest; /* of the positions, which rise by 1 from row to row */
    float *queries;  /* [rows * heads, features] */
    float *scores;   /* [rows * heads, score_stride], by position */
    float *sums;     /* [rows * heads, sum_stride] */
    char *spare;
} batch;

/* C += A times rows [first, first + k) of one head of the page that holds `position`. The kernel
 * reads whole strips, so at the end of the cache it gets a copy. Columns past the last are not
 * used. */
static void multiply_page(const batch *b, const tn_operand *cache, int64_t position, int64_t first,
                          float_product p) {
    const int64_t size = cache->dtype == TN_F16 ? 2 : 4, strip = simd.isa.blocks.float_strip;
    const int64_t page = b->pages[position / b->work->table.page_size],
                  columns = cache->shape.size[3];
    const int64_t start =
        page * cache->strides[0] + b->cache_head * cache->strides[1] + first * columns;
    const char *from = (const char *)cache->data + start * size;
    if (columns % strip && start + p.k * columns + strip > numel(cache)) {
        memset(b->spare, 0, (size_t)b->work->spare_bytes);
        from = memcpy(b->spare, from, (size_t)(p.k * columns * size));
    }
    p.ldb = columns * size;
    const int64_t next = position / b->work->table.page_size + 1;
    if (next * b->work->table.page_size <= b->highest)
        p.ahead = (b->pages[next] - page) * cache->strides[0] * size;
    for (int64_t at = 0; at < columns; at += strip, p.c += strip) {
        p.b = from + at * size;
        simd.isa.blocks.floats[size == 2 ? FLOATS_F16 : FLOATS_F32](&p);
    }
}

/* Adds the weighted values at positions [from, to) to the sums of some rows. */
static void add_values(const batch *b, int64_t row, int64_t rows, int64_t from, int64_t to) {
    const attention_work *w = b->work;
    for (int64_t count; from < to; from += count) {
        const int64_t slot = from % w->table.page_size;
        count = min(to - from, w->table.page_size - slot);
        multiply_page(b, w->job->inputs[VALUES], from, slot,
                      (float_product){.a = b->scores + row * b->heads * w->score_stride + from,
                                      .c = b->sums + row * b->heads * w->sum_stride,
                                      .m = rows * b->heads,
                                      .k = count,
                                      .lda = w->score_stride,
                                      .ldc = w->sum_stride,
                                      .accumulates = true});
    }
}

/* `positions` are those of the batch's rows, and `first` is the number of its first query. */
static void attend(const batch *b, const int64_t *positions, int64_t first) {
    const attention_work *w = b->work;
    const int64_t count = b->rows * b->heads, page_size = w->table.page_size;
    const int64_t lowest = positions[0], highest = b->highest;
    for (int64_t row = 0; row < b->rows; row++) {

        simd.isa.normalize(b->queries + row * b->heads * w->features,
                           (const float *)w->job->inputs[QUERY]->data +
                               (first + row * w->heads) * w->features,
                           b->heads * w->features, 0, w->scale, NULL, NULL);
    }
    for (int64_t at = first_seen(lowest, w->window) / page_size * page_size; at <= highest;
         at += page_size)
        multiply_page(b, w->job->inputs[KEYS], at, 0,
                      (float_product){.a = b->queries,
                                      .c = b->scores + at,
                                      .m = count,
                                      .k = w->features,
                                      .lda = w->features,
                                      .ldc = w->score_stride});
    float totals[MAX_QUERIES];
    for (int64_t i = 0; i < count; i++) {
        const int64_t last = positions[i / b->heads], from = first_seen(last, w->window);
        float *scores = b->scores + i * w->score_stride + from;
        const float largest = simd.isa.mask_scores(scores, NULL, NULL, last + 1 - from);
        totals[i] = simd.isa.exp_sum(scores, scores, last + 1 - from, largest);
    }
    /* Every row sees [shared, shared_end), and has its own positions before and after. */
    const int64_t shared = first_seen(highest, w->window), shared_end = max(shared, lowest + 1);
    memset(b->sums, 0, (size_t)(count * w->sum_stride) * sizeof *b->sums);
    for (int64_t row = 0; row < b->rows; row++)
        add_values(b, row, 1, first_seen(positions[row], w->window),
                   min(shared, positions[row] + 1));
    add_values(b, 0, b->rows, shared, shared_end);
    for (int64_t row = 0; row < b->rows; row++)
        add_values(b, row, 1, shared_end, positions[row] + 1);
    for (int64_t i = 0; i < count; i++) {
        const int64_t query = first + i / b->heads * w->heads + i % b->heads;
        simd.isa.normalize((float *)w->job->outputs[0]->data + query * w->value_features,
                           b->sums + i * w->sum_stride, w->value_features, 0, 1 / totals[i], NULL,
                           NULL);
    }
}

/* Whether a row can join the one before: it has the same pages, and leaves no gap in what they see,
 * so that each page that the batch reads has been checked. */
static bool follows(const page_table *t, int64_t row) {
    const int64_t *pages = t->pages + row * t->width;
    return t->positions[row] == t->positions[row - 1] + 1 &&
           memcmp(pages - t->width, pages, (size_t)t->width * sizeof *pages) == 0;
}

static void attention_task(void *context, int64_t index, int worker) {
    const attention_work *w = context;
    const page_table *t = &w->table;
    const int64_t first = index % w->row_tasks * w->task_rows,
                  end = min(t->rows, first + w->task_rows);
    const int64_t part = index / w->row_tasks, head = part % w->head_tasks * w->task_heads;
    batch b = {w, .cache_head = part / w->head_tasks, .heads = min(w->task_heads, w->group - head)};
    b.scores = (void *)(w->private + worker * w->private_bytes);
    b.sums = b.scores + w->task_rows * w->task_heads * w->score_stride;
    b.queries = b.sums + MAX_QUERIES * w->sum_stride;
    b.spare = (char *)(b.queries + MAX_QUERIES * w->features);
    for (int64_t row = first; row < end; row += b.rows) {
        b.pages = t->pages + row * t->width;
        for (b.rows = 1; row + b.rows < end && follows(t, row + b.rows);) b.rows++;
        b.highest = t->positions[row + b.rows - 1];
        attend(&b, t->positions + row, row * w->heads + b.cache_head * w->group + head);
    }
}

static attention_work lay_out(const tn_job *job, scratch *memory) {
    const int64_t *query = job->inputs[QUERY]->shape.size,
                  *values = job->inputs[VALUES]->shape.size;
    attention_work w = {job,
                        table_of(job, values[2]),
                        .window = tn_job_int(job, "window"),
                        .heads = query[1],
                        .group = query[1] / values[1],
                        .features = query[2],
                        .value_features = values[3],
                        .scale = (float)tn_job_float(job, "scale")};
    /* A group is split only where threads would otherwise have no task. */
    const int64_t parts = divide_up(job->threads, mul_sat(query[0], values[1]));
    w.task_heads = min(MAX_QUERIES, divide_up(w.group, parts));
    w.head_tasks = divide_up(w.group, w.task_heads);
    w.task_rows =
        min(MAX_QUERIES / w.task_heads, divide_up(query[0], divide_up(job->threads, values[1])));
    w.row_tasks = divide_up(query[0], w.task_rows);
    w.score_stride = round_up(mul_sat(w.table.width, values[2]) + SUMS_STRIDE, 32) + 16;
    w.sum_stride = round_up(w.value_features, SUMS_STRIDE);
    w.spare_bytes = 4 * (mul_sat(max(w.features, w.value_features), values[2]) + SUMS_STRIDE);
    const int64_t words =
        w.task_rows * w.task_heads * w.score_stride + MAX_QUERIES * (w.sum_stride + w.features);
    w.private_bytes = round_up(mul_sat(words, 4) + w.spare_bytes, 64);
    w.private = scratch_take(memory, mul_sat(job->threads, w.private_bytes / 4));
    return w;
}

static tn_status reshape_attention(tn_job *job) {
    if (job->inputs[QUERY]->shape.size[2] == 0) return TN_ERROR_UNSUPPORTED;
    scratch memory = {0};
    lay_out(job, &memory);
    return scratch_request(job, &memory);
}

static tn_status run_attention(tn_job *job) {
    scratch memory = scratch_of(job);
    const attention_work w = lay_out(job, &memory);
    const int64_t *values = job->inputs[VALUES]->shape.size;
    if (check_table(job, &w.table, values[0], w.window)) return tn_scope_status(job->scope);
    run_pure_tasks(job, values[1] * w.head_tasks * w.row_tasks, attention_task, &w);
    return TN_OK;
}

static bool accepts_attention(const tn_job *job) {
    return is_cache(job->inputs[KEYS]) && is_cache(job->inputs[VALUES]);
}

const tn_kernel *const paged_kernels[] = {
    KERNEL(.op = "rotary_embedding", .dtypes = F32, .attributes = "interleaved", .run = run_rotary),
    KERNEL(.op = "write_pages", .dtypes = F32 | TN_DTYPE_BIT(TN_F16), .attributes = "transposed",
           .accepts = accepts_write, .run = run_write),
    KERNEL(.op = "paged_attention", .dtypes = F32, .attributes = "scale window",
           .accepts = accepts_attention, .reshape = reshape_attention, .run = run_attention),
    NULL,
};
