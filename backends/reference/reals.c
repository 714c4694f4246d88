/* Kernels that are plain arithmetic on row-major arrays of doubles. */
#include "backends/reference/reals.h"

#include <math.h>

enum { MAX_INPUTS = 12, MAX_OUTPUTS = 4 };

double *new_reals(const tn_job *job, int64_t count) {
    return tn_scope_alloc(job->scope, (size_t)(count ? count : 1), sizeof(double));
}

double *read_reals(const tn_job *job, const tn_operand *x) {
    int64_t count = element_count(x);
    double *values = new_reals(job, count);
    if (!values || count == 0) return values;
    if (x->flags & TN_OPERAND_CONTIGUOUS) {
        convert_elements(job, values, TN_F64, x->data, x->dtype, count);
        return values;
    }
    int64_t rows = line_count(x, last_dim(x));
    for (int64_t r = 0; r < rows && goes_on(job, r); r++) {
        line row = line_of(x, last_dim(x), r);
        for (int64_t i = 0; i < row.length && goes_on(job, i); i++)
            values[r * row.length + i] = load_real(x, along(row, i));
    }
    return values;
}

tn_status run_in_reals(tn_job *job) {
    tn_scope *s = job->scope;
    uint64_t mark = tn_mark(s);
    const double *in[MAX_INPUTS] = {0};
    double *out[MAX_OUTPUTS] = {0};
    for (int i = 0; i < job->input_count; i++)
        if (tn_operand_present(job->inputs[i])) in[i] = read_reals(job, job->inputs[i]);
    for (int i = 0; i < job->output_count; i++)
        out[i] = new_reals(job, element_count(job->outputs[i]));
    if (tn_scope_status(s) == TN_OK && !tn_job_cancelled(job))
        ((const real_function *)job->data)->compute(job, in, out);
    for (int i = 0; i < job->output_count && tn_scope_status(s) == TN_OK; i++) {
        const tn_operand *y = job->outputs[i];
        convert_elements(job, y->data, y->dtype, out[i], TN_F64, element_count(y));
    }
    tn_drop_since(s, mark, NULL);
    return tn_scope_status(s);
}

int64_t size_between(const tn_dims *shape, int first, int end) {
    int64_t product = 1;
    for (int d = first; d < end; d++) product = wrapping_mul(product, shape->size[d]);
    return product;
}

int64_t broadcast_number(const tn_dims *shape, int skipped, const position *p) {
    int rank = shape->rank - skipped;
    int64_t number = 0;
    for (int d = 0; d < rank; d++)
        if (shape->size[d] != 1)
            number = number * shape->size[d] + p->index[p->shape->rank - rank + d];
    return number;
}

double dot(const double *a, const double *b, int64_t count) {
    double sum = 0;
    for (int64_t i = 0; i < count; i++) sum += a[i] * b[i];
    return sum;
}

double largest(const double *x, int64_t count, int64_t step) {
    double result = -INFINITY;
    for (int64_t i = 0; i < count; i++)
        if (x[i * step] > result || isnan(x[i * step])) result = x[i * step];
    return result;
}

void softmax_line(const tn_job *job, const double *x, double *y, int64_t count, int64_t step,
                  bool logarithm) {
    /* The total less 1 keeps the small terms beside a largest one, whose exponential is 1. */
    double maximum = largest(x, count, step), ones = 0, others = 0;
    for (int64_t i = 0; i < count && goes_on(job, i); i++) {
        double shifted = x[i * step] - maximum;
        if (shifted == 0)
            ones++;
        else
            others += exp(shifted);
    }
    double total = ones + others, log_total = log1p(ones - 1 + others);
    for (int64_t i = 0; i < count && goes_on(job, i); i++)
        y[i * step] =
            logarithm ? x[i * step] - maximum - log_total : exp(x[i * step] - maximum) / total;
}

double keys_cubic(double distance, double a) {
    double square = distance * distance, cube = square * distance;
    if (distance <= 1) return (a + 2) * cube - (a + 3) * square + 1;
    return distance < 2 ? a * (cube - 5 * square + 8 * distance - 4) : 0;
}
