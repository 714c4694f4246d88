/* Matrix multiplication and linear layers. */
#include "backends/reference/reals.h"

/* For each position in `batch`: y[m, n] = a[m, k] b[k, n]. */
typedef struct gemm_shape {
    tn_dims batch;
    int64_t m, k, n;
} gemm_shape;

static gemm_shape shape_of(const tn_job *job) {
    const tn_dims *a = &job->inputs[0]->shape, *b = &job->inputs[1]->shape;
    gemm_shape sizes = {.batch = job->outputs[0]->shape,
                        .m = a->rank > 1 ? a->size[a->rank - 2] : 1,
                        .k = a->size[a->rank - 1],
                        .n = b->rank > 1 ? b->size[b->rank - 1] : 1};
    sizes.batch.rank -= (a->rank > 1) + (b->rank > 1);
    return sizes;
}

static void matmul(const tn_job *job, const double *const *in, double *const *out) {
    gemm_shape size = shape_of(job);
    for (position p = first_job_position(job, &size.batch); p.valid; next_position(&p)) {
        const double *a = in[0] + broadcast_number(&job->inputs[0]->shape, 2, &p) * size.m * size.k;
        const double *b = in[1] + broadcast_number(&job->inputs[1]->shape, 2, &p) * size.k * size.n;
        for (int64_t i = 0; i < size.m && !tn_job_cancelled(job); i++) {
            double *y = out[0] + (p.number * size.m + i) * size.n;
            for (int64_t k = 0; k < size.k && goes_on(job, k); k++) {
                double factor = a[i * size.k + k];
                for (int64_t j = 0; j < size.n; j++) y[j] += factor * b[k * size.n + j];
            }
        }
    }
}

/* The elements of a factor, less its zero point if the operator has those. */
static int64_t *read_integers(const tn_job *job, int input) {
    const tn_operand *x = job->inputs[input];
    const tn_operand *zero_point = job->input_count > 2 ? job->inputs[2 + input] : NULL;
    int64_t *values = tn_scope_alloc(job->scope, (size_t)element_count(x) + 1, sizeof *values);
    bool shifted = zero_point && tn_operand_present(zero_point);
    for (position p = first_job_position(job, &x->shape); values && p.valid; next_position(&p)) {
        values[p.number] = load_integer(x, p.number);
        if (shifted)
            values[p.number] -=
                load_integer(zero_point, broadcast_number(&zero_point->shape, 0, &p));
    }
    return values;
}

static tn_status run_integer_matmul(tn_job *job) {
    uint64_t mark = tn_mark(job->scope);
    gemm_shape size = shape_of(job);
    const int64_t *all_a = read_integers(job, 0);
    const int64_t *all_b = read_integers(job, 1);
    int64_t *sums = tn_scope_alloc(job->scope, (size_t)size.n, sizeof *sums);
    for (position p = first_job_position(job, &size.batch); sums && p.valid; next_position(&p)) {
        const int64_t *a =
            all_a + broadcast_number(&job->inputs[0]->shape, 2, &p) * size.m * size.k;
        const int64_t *b =
            all_b + broadcast_number(&job->inputs[1]->shape, 2, &p) * size.k * size.n;
        for (int64_t i = 0; i < size.m && !tn_job_cancelled(job); i++) {
            memset(sums, 0, (size_t)size.n * sizeof *sums);
            for (int64_t k = 0; k < size.k && goes_on(job, k); k++) {
                int64_t factor = a[i * size.k + k];
                for (int64_t j = 0; j < size.n; j++)
                    sums[j] = wrapping_add(sums[j], wrapping_mul(factor, b[k * size.n + j]));
            }
            for (int64_t j = 0; j < size.n; j++)
                store_integer(job->outputs[0], (p.number * size.m + i) * size.n + j, sums[j]);
        }
    }
    tn_drop_since(job->scope, mark, NULL);
    return tn_scope_status(job->scope);
}

/* y[rows, features] = x[rows, in_features] weight[features, in_features]^T + bias[features]. */
static void linear(const tn_job *job, const double *const *in, double *const *out) {
    int64_t features = job->inputs[1]->shape.size[0], in_features = job->inputs[1]->shape.size[1];
    int64_t rows = element_count(job->outputs[0]) / features;
    for (int64_t j = 0; j < features && !tn_job_cancelled(job); j++)
        for (int64_t i = 0; i < rows && !tn_job_cancelled(job); i++)
            out[0][i * features + j] =
                dot(in[0] + i * in_features, in[1] + j * in_features, in_features) +
                (in[2] ? in[2][j] : 0);
}

static tn_status run_integer_linear(tn_job *job) {
    const tn_operand *x = job->inputs[0], *weight = job->inputs[1], *bias = job->inputs[2];
    int64_t features = weight->shape.size[0], in_features = weight->shape.size[1];
    for (int64_t n = 0; n < element_count(job->outputs[0]) && !tn_job_cancelled(job); n++) {
        int64_t i = n / features, j = n % features;
        int64_t sum = tn_operand_present(bias) ? load_integer(bias, j) : 0;
        for (int64_t k = 0; k < in_features; k++)
            sum = wrapping_add(sum, wrapping_mul(load_integer(x, i * in_features + k),
                                                 load_integer(weight, j * in_features + k)));
        store_integer(job->outputs[0], n, sum);
    }
    return TN_OK;
}

const tn_kernel *const matrix_kernels[] = {
    REAL_KERNEL(matmul, .op = "matmul", .dtypes = TN_DTYPES_FLOAT),
    KERNEL(.op = "matmul", .dtypes = TN_DTYPES_INTEGER, .run = run_integer_matmul),
    KERNEL(.op = "matmul_integer", .dtypes = TN_DTYPES_INTEGER, .run = run_integer_matmul),
    REAL_KERNEL(linear, .op = "linear", .dtypes = TN_DTYPES_FLOAT),
    KERNEL(.op = "linear", .dtypes = TN_DTYPES_INTEGER, .run = run_integer_linear),
    NULL};
