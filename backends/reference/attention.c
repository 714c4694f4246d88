/* Attention, one query at a time. For each matrix of the batch:
 *
 *     y[queries, value_dim] = softmax(scale * Q[queries, key_dim] K[keys, key_dim]^T + mask) V */
#include "backends/reference/reals.h"

#include <math.h>

enum { QUERY, KEY, VALUE, MASK, KEEP, RESULT = KEEP, GRADIENT };

/* The element of a mask for `query` and `key`, in the matrix at `batch`. */
static double mask_element(const tn_operand *mask, const double *values, const position *batch,
                           int64_t query, int64_t key) {
    int rank = mask->shape.rank;
    int64_t rows = rank > 1 ? mask->shape.size[rank - 2] : 1;
    int64_t columns = rank > 0 ? mask->shape.size[rank - 1] : 1;
    int64_t row = broadcast_number(&mask->shape, 2, batch) * rows + (rows == 1 ? 0 : query);
    return values[row * columns + (columns == 1 ? 0 : key)];
}

/* Row `row` of the matrix at `batch`, or its only one. */
static const double *row_of(const tn_operand *x, const double *values, const position *batch,
                            int64_t row) {
    int64_t rows = x->shape.size[x->shape.rank - 2], columns = x->shape.size[x->shape.rank - 1];
    return values +
           (broadcast_number(&x->shape, 2, batch) * rows + (rows == 1 ? 0 : row)) * columns;
}

static double scale_of(const tn_job *job, int64_t key_dim) {
    double scale = tn_job_float(job, "scale");
    return !isnan(scale) ? scale : key_dim ? 1 / sqrt((double)key_dim) : 1;
}

/* scores[j] for query `i` and each of the keys. They are rounded as those of the plain calls are,
 * because a mask such as -1e9 hides a whole row only by swamping its scores. */
static void score_query(const tn_job *job, const double *const *in, const position *batch,
                        int64_t i, double *scores, int64_t keys) {
    const tn_operand *const *x = job->inputs;
    int64_t key_dim = x[KEY]->shape.size[x[KEY]->shape.rank - 1];
    bool is_causal = tn_job_int(job, "is_causal") != 0;
    bool has_keep = job->input_count == KEEP + 1 && in[KEEP];
    double scale = scale_of(job, key_dim);
    const double *query = row_of(x[QUERY], in[QUERY], batch, i);
    for (int64_t j = 0; j < keys; j++) {
        double score = dot(query, row_of(x[KEY], in[KEY], batch, j), key_dim) * scale;
        if (has_keep && mask_element(x[KEEP], in[KEEP], batch, i, j) == 0) score = 0;
        if (in[MASK]) {
            double term = mask_element(x[MASK], in[MASK], batch, i, j);
            if (x[MASK]->dtype == TN_BOOL) term = term != 0 ? 0 : -INFINITY;
            score += term;
        }
        if (job->dtype != TN_F64) score = (float)score;
        scores[j] = is_causal && j > i ? score - INFINITY : score;
    }
}

static void attend(const tn_job *job, const double *const *in, double *y,
                   bool all_masked_gives_zeros) {
    const tn_operand *value = job->inputs[VALUE];
    tn_dims batch = job->outputs[0]->shape;
    batch.rank -= 2;
    int64_t queries = batch.size[batch.rank], value_dim = batch.size[batch.rank + 1];
    int64_t keys = value->shape.size[value->shape.rank - 2];
    bool nan_to_zero = tn_job_int(job, "nan_to_zero") != 0;
    double *weights = new_reals(job, keys);
    for (position p = first_job_position(job, &batch); weights && p.valid; next_position(&p))
        for (int64_t i = 0; i < queries && !tn_job_cancelled(job); i++, y += value_dim) {
            score_query(job, in, &p, i, weights, keys);
            if (all_masked_gives_zeros && largest(weights, keys, 1) == -INFINITY) continue;
            softmax_line(job, weights, weights, keys, 1, false);
            for (int64_t j = 0; j < keys; j++) {
                const double *v = row_of(value, in[VALUE], &p, j);
                double weight = nan_to_zero && isnan(weights[j]) ? 0 : weights[j];
                if (job->dtype != TN_F64) weight = (float)weight;
                for (int64_t c = 0; c < value_dim; c++) y[c] += weight * v[c];
            }
        }
}

static void attention(const tn_job *job, const double *const *in, double *const *out) {
    attend(job, in, out[0], in[MASK] != NULL);
}

static void masked_attention(const tn_job *job, const double *const *in, double *const *out) {
    attend(job, in, out[0], tn_job_int(job, "hidden_to_zero"));
}

static void add_scaled(double *to, double factor, const double *x, int64_t count) {
    for (int64_t i = 0; i < count; i++) to[i] += factor * x[i];
}

/* A score's gradient is its weight times g . (value - result). */
static void attention_backward(const tn_job *job, const double *const *in, double *const *out) {
    const tn_operand *const *x = job->inputs;
    tn_dims batch = x[RESULT]->shape;
    batch.rank -= 2;
    int64_t queries = batch.size[batch.rank], value_dim = batch.size[batch.rank + 1];
    const int64_t *sizes = job->outputs[KEY]->shape.size + batch.rank;
    int64_t keys = sizes[0], key_dim = sizes[1], row = 0;
    double *weights = new_reals(job, keys), scale = scale_of(job, key_dim);
    for (position p = first_job_position(job, &batch); weights && p.valid; next_position(&p))
        for (int64_t i = 0; i < queries && !tn_job_cancelled(job); i++, row++) {
            const double *g = in[GRADIENT] + row * value_dim;
            double offset = dot(g, in[RESULT] + row * value_dim, value_dim);
            score_query(job, in, &p, i, weights, keys);
            if (in[MASK] && largest(weights, keys, 1) == -INFINITY) continue;
            softmax_line(job, weights, weights, keys, 1, false);
            for (int64_t j = 0, key = row / queries * keys; j < keys; j++, key++) {
                double slope =
                    weights[j] * (dot(g, row_of(x[VALUE], in[VALUE], &p, j), value_dim) - offset);
                add_scaled(out[QUERY] + row * key_dim, slope * scale,
                           row_of(x[KEY], in[KEY], &p, j), key_dim);
                add_scaled(out[KEY] + key * key_dim, slope * scale,
                           row_of(x[QUERY], in[QUERY], &p, i), key_dim);
                add_scaled(out[VALUE] + key * value_dim, weights[j], g, value_dim);
                if (tn_job_int(job, "of_mask")) out[MASK][row * keys + j] = slope;
            }
        }
}

const tn_kernel *const attention_kernels[] = {
    REAL_KERNEL(attention_backward, .op = "attention_backward", .dtypes = TN_DTYPES_FLOAT,
                .attributes = "scale is_causal of_mask"),
    REAL_KERNEL(attention, .op = "scaled_dot_product_attention", .dtypes = TN_DTYPES_FLOAT,
                .attributes = "scale is_causal"),
    REAL_KERNEL(masked_attention, .op = "masked_scaled_dot_product_attention",
                .dtypes = TN_DTYPES_FLOAT,
                .attributes = "scale nan_to_zero is_causal hidden_to_zero"),
    NULL};
