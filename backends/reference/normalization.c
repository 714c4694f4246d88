/* Softmax, and the layers that normalize their input. */
#include "backends/reference/reals.h"

#include <math.h>

static void softmax_lines(const tn_job *job, const double *x, double *y, bool logarithm) {
    const tn_operand *layout = job->outputs[0];
    int dim = job_dim(job);
    int64_t lines = line_count(layout, dim);
    for (int64_t i = 0; i < lines && !tn_job_cancelled(job); i++) {
        line l = line_of(layout, dim, i);
        softmax_line(job, x + l.start, y + l.start, l.length, l.stride, logarithm);
    }
}

static void softmax(const tn_job *job, const double *const *in, double *const *out) {
    softmax_lines(job, in[0], out[0], false);
}

static void log_softmax(const tn_job *job, const double *const *in, double *const *out) {
    softmax_lines(job, in[0], out[0], true);
}

/* x and y are [rows, count]; the weight and the bias are [count]. */
static void normalize_rows(const tn_job *job, const double *const *in, double *y, bool centred) {
    const tn_dims *shape = &job->inputs[0]->shape;
    int first = shape->rank - (int)tn_job_int(job, "dims");
    int64_t rows = size_between(shape, 0, first), count = size_between(shape, first, shape->rank);
    double eps = tn_job_float(job, "eps");
    const double *x = in[0], *weight = in[1], *bias = in[2];
    for (int64_t r = 0; r < rows && !tn_job_cancelled(job); r++, x += count, y += count) {
        double sum = 0, squares = 0;
        for (int64_t i = 0; i < count; i++) sum += x[i];
        double mean = centred ? sum / (double)count : 0;
        for (int64_t i = 0; i < count; i++) squares += (x[i] - mean) * (x[i] - mean);
        double deviation = sqrt(squares / (double)count + eps);
        for (int64_t i = 0; i < count; i++) {
            y[i] = (x[i] - mean) / deviation * (weight ? weight[i] : 1);
            if (bias) y[i] += bias[i];
        }
    }
}

static void layer_norm(const tn_job *job, const double *const *in, double *const *out) {
    normalize_rows(job, in, out[0], true);
}

static void rms_norm(const tn_job *job, const double *const *in, double *const *out) {
    normalize_rows(job, in, out[0], false);
}

/* x and y are [batch, channels, count]; the other inputs are [channels]. */
static void batch_norm(const tn_job *job, const double *const *in, double *const *out) {
    const tn_dims *shape = &job->inputs[0]->shape;
    const double *x = in[0], *mean = in[1], *variance = in[2], *weight = in[3], *bias = in[4];
    int64_t count = size_between(shape, 2, shape->rank);
    double eps = tn_job_float(job, "eps");
    for (int64_t plane = 0; plane < size_between(shape, 0, 2) && !tn_job_cancelled(job); plane++) {
        int64_t c = plane % shape->size[1];
        double gain = (weight ? weight[c] : 1) / sqrt(variance[c] + eps);
        for (int64_t i = plane * count; i < (plane + 1) * count; i++)
            out[0][i] = (x[i] - mean[c]) * gain + (bias ? bias[c] : 0);
    }
}

const tn_kernel *const normalization_kernels[] = {
    REAL_KERNEL(softmax, .op = "softmax", .dtypes = TN_DTYPES_FLOAT, .attributes = "dim"),
    REAL_KERNEL(log_softmax, .op = "log_softmax", .dtypes = TN_DTYPES_FLOAT, .attributes = "dim"),
    REAL_KERNEL(layer_norm, .op = "layer_norm", .dtypes = TN_DTYPES_FLOAT,
                .attributes = "dims eps"),
    REAL_KERNEL(rms_norm, .op = "rms_norm", .dtypes = TN_DTYPES_FLOAT, .attributes = "dims eps"),
    REAL_KERNEL(batch_norm, .op = "batch_norm", .dtypes = TN_DTYPES_FLOAT, .attributes = "eps"),
    NULL};
