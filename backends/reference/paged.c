/* Rotary embeddings, and a key-value cache in pages. */
#include "backends/reference/reals.h"

#include <inttypes.h>

/* x and y are [rows, heads, features]; cos and sin are [rows, pairs]. */
static void rotate(const tn_job *job, const double *const *in, double *const *out) {
    const tn_dims *shape = &job->inputs[0]->shape;
    int64_t heads = shape->size[shape->rank - 2], features = shape->size[shape->rank - 1];
    int64_t pairs = job->inputs[1]->shape.size[shape->rank - 2];
    bool interleaved = tn_job_int(job, "interleaved") != 0;
    for (int64_t head = 0; head < size_between(shape, 0, shape->rank - 1) && goes_on(job, head);
         head++) {
        const double *x = in[0] + head * features;
        const double *cos = in[1] + head / heads * pairs, *sin = in[2] + head / heads * pairs;
        double *y = memcpy(out[0] + head * features, x, (size_t)features * sizeof *x);
        for (int64_t j = 0; j < pairs; j++) {
            int64_t a = interleaved ? 2 * j : j, b = interleaved ? a + 1 : j + pairs;
            y[a] = x[a] * cos[j] - x[b] * sin[j];
            y[b] = x[b] * cos[j] + x[a] * sin[j];
        }
    }
}

/* Where the first feature of a head lies for a position of a row's sequence; `step` gets the
 * distance between features. Fails and gives -1 if the place does not exist. */
static int64_t place_of(const tn_job *job, const tn_operand *cache, bool transposed, int64_t row,
                        int64_t head, int64_t at, int64_t *step) {
    const tn_operand *pages = job->inputs[job->input_count - 2];
    int64_t page_size = cache->shape.size[transposed ? 3 : 2], width = pages->shape.size[1];
    bool is_listed = at >= 0 && page_size > 0 && at / page_size < width;
    int64_t page = is_listed ? load_integer(pages, row * width + at / page_size) : -1;
    if (page < 0 || page >= cache->shape.size[0]) {
        tn_fail(job->scope, TN_ERROR_INDEX,
                "position %" PRId64 " of row %" PRId64 " lies in no page of the cache", at, row);
        return -1;
    }
    *step = transposed ? page_size : 1;
    return (page * cache->shape.size[1] + head) * size_between(&cache->shape, 2, 4) +
           at % page_size * (transposed ? 1 : cache->shape.size[3]);
}

static tn_status run_write(tn_job *job) {
    const tn_operand *source = job->inputs[1], *y = job->outputs[0];
    int64_t heads = source->shape.size[1], features = source->shape.size[2], step;
    bool transposed = tn_job_int(job, "transposed") != 0;
    for (int64_t row = 0; row < source->shape.size[0]; row++)
        if (place_of(job, y, transposed, row, 0, load_integer(job->inputs[3], row), &step) < 0)
            return tn_scope_status(job->scope);
    if (y->data != job->inputs[0]->data) move_elements(y, 0, job->inputs[0], 0, element_count(y));
    for (int64_t i = 0; i < source->shape.size[0] * heads && goes_on(job, i); i++) {
        int64_t place = place_of(job, y, transposed, i / heads, i % heads,
                                 load_integer(job->inputs[3], i / heads), &step);
        for (int64_t c = 0; c < features; c++)
            store_real(y, place + c * step, load_real(source, i * features + c));
    }
    return tn_scope_status(job->scope);
}

enum { QUERY, KEYS, VALUES, PAGES, POSITIONS };

/* One head of one row. `weights` has room for all that the row's pages hold. */
static void attend(const tn_job *job, int64_t row, int64_t head, double *weights, double *sums) {
    const tn_operand *query = job->inputs[QUERY], *y = job->outputs[0];
    const tn_operand *keys = job->inputs[KEYS], *values = job->inputs[VALUES];
    int64_t heads = query->shape.size[1], features = query->shape.size[2], step;
    int64_t shared = head / (heads / keys->shape.size[1]), number = row * heads + head;
    int64_t last = load_integer(job->inputs[POSITIONS], row), window = tn_job_int(job, "window");
    if (place_of(job, keys, true, row, shared, last, &step) < 0) return;
    int64_t first = window && last >= window ? last + 1 - window : 0;
    for (int64_t t = first; t <= last; t++) {
        int64_t place = place_of(job, keys, true, row, shared, t, &step);
        if (place < 0) return;
        double score = 0;
        for (int64_t c = 0; c < features; c++)
            score += load_real(query, number * features + c) * load_real(keys, place + c * step);
        weights[t] = score * tn_job_float(job, "scale");
    }
    softmax_line(job, weights + first, weights + first, last + 1 - first, 1, false);
    features = y->shape.size[2];
    memset(sums, 0, (size_t)features * sizeof *sums);
    for (int64_t t = first; t <= last; t++) {
        int64_t place = place_of(job, values, false, row, shared, t, &step);
        for (int64_t c = 0; c < features; c++) sums[c] += weights[t] * load_real(values, place + c);
    }
    for (int64_t c = 0; c < features; c++) store_real(y, number * features + c, sums[c]);
}

static tn_status run_attention(tn_job *job) {
    const int64_t *shape = job->outputs[0]->shape.size;
    double *weights = new_reals(
        job, wrapping_mul(job->inputs[PAGES]->shape.size[1], job->inputs[VALUES]->shape.size[2]));
    double *sums = new_reals(job, shape[2]);
    for (int64_t i = 0;
         i < shape[0] * shape[1] && tn_scope_status(job->scope) == TN_OK && !tn_job_cancelled(job);
         i++)
        attend(job, i / shape[1], i % shape[1], weights, sums);
    return tn_scope_status(job->scope);
}

const tn_kernel *const paged_kernels[] = {
    REAL_KERNEL(rotate, .op = "rotary_embedding", .dtypes = TN_DTYPES_FLOAT,
                .attributes = "interleaved"),
    KERNEL(.op = "write_pages", .dtypes = TN_DTYPES_FLOAT, .attributes = "transposed",
           .run = run_write),
    KERNEL(.op = "paged_attention", .dtypes = TN_DTYPES_FLOAT, .attributes = "scale window",
           .run = run_attention),
    NULL};
