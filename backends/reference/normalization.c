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

typedef struct moments {
    double mean, variance;
} moments;

/* Some elements of an array: `runs` runs of `length`, which start `stride` apart from `first`. */
typedef struct group {
    int64_t first, runs, length, stride;
} group;

static int64_t size_of(group set) { return set.runs * set.length; }

static int64_t member(group set, int64_t i) {
    return set.first + i / set.length * set.stride + i % set.length;
}

static moments moments_of(const double *x, group set, bool centred) {
    double sum = 0, squares = 0;
    for (int64_t i = 0; i < size_of(set); i++) sum += x[member(set, i)];
    double mean = centred ? sum / (double)size_of(set) : 0, lost = 0;
    for (int64_t i = 0; centred && i < size_of(set); i++) lost += x[member(set, i)] - mean;
    if (isfinite(lost)) mean += lost / (double)size_of(set); /* what a long sum rounded away */
    for (int64_t i = 0; i < size_of(set); i++) squares += pow(x[member(set, i)] - mean, 2);
    return (moments){mean, squares / (double)size_of(set)};
}

/* Gives how many rows the input has, of the last `dims` dimensions each, and sets the first. */
static int64_t find_rows(const tn_job *job, group *row) {
    const tn_dims *shape = &job->inputs[0]->shape;
    const int first = shape->rank - (int)tn_job_int(job, "dims");
    *row = (group){0, 1, size_between(shape, first, shape->rank), 0};
    return size_between(shape, 0, first);
}

static void softmax_backward(const tn_job *job, const double *const *in, double *const *out) {
    const double *g = in[0], *y = in[1];
    bool logarithm = tn_job_int(job, "log");
    int dim = job_dim(job);
    for (int64_t n = 0, count = line_count(job->outputs[0], dim);
         n < count && !tn_job_cancelled(job); n++) {
        line l = line_of(job->outputs[0], dim, n);
        double total = 0;
        for (int64_t i = 0; i < l.length; i++)
            total += g[along(l, i)] * (logarithm ? 1 : y[along(l, i)]);
        for (int64_t i = 0; i < l.length; i++) {
            int64_t at = along(l, i);
            out[0][at] = logarithm ? g[at] - exp(y[at]) * total : y[at] * (g[at] - total);
        }
    }
}

/* x and y are [rows, count]; the weight and the bias are [count]. */
static void normalize_rows(const tn_job *job, const double *const *in, double *y, bool centred) {
    group row;
    const int64_t rows = find_rows(job, &row), count = row.length;
    double eps = tn_job_float(job, "eps");
    const double *x = in[0], *weight = in[1], *bias = in[2];
    for (int64_t r = 0; r < rows && !tn_job_cancelled(job); r++, x += count, y += count) {
        const moments m = moments_of(x, row, centred);
        double deviation = sqrt(m.variance + eps);
        for (int64_t i = 0; i < count; i++) {
            y[i] = (x[i] - m.mean) / deviation * (weight ? weight[i] : 1);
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

/* The values of one channel of an input [batch, channels, ...]. */
static group channel_of(const tn_job *job, int64_t channel) {
    const tn_dims *shape = &job->inputs[0]->shape;
    const int64_t count = size_between(shape, 2, shape->rank);
    return (group){channel * count, shape->size[0], count, shape->size[1] * count};
}

/* `in` has the input, and then the mean, the variance, the weight and the bias, each [channels]. */
static void batch_norm(const tn_job *job, const double *const *in, double *const *out) {
    const double *x = in[0], *mean = in[1], *variance = in[2], *weight = in[3], *bias = in[4];
    double eps = tn_job_float(job, "eps");
    for (int64_t c = 0; c < job->inputs[0]->shape.size[1] && !tn_job_cancelled(job); c++) {
        const group set = channel_of(job, c);
        double gain = (weight ? weight[c] : 1) / sqrt(variance[c] + eps);
        for (int64_t i = 0; i < size_of(set); i++)
            out[0][member(set, i)] = (x[member(set, i)] - mean[c]) * gain + (bias ? bias[c] : 0);
    }
}

static void batch_norm_training(const tn_job *job, const double *const *in, double *const *out) {
    for (int64_t c = 0; c < job->inputs[0]->shape.size[1] && !tn_job_cancelled(job); c++) {
        const moments m = moments_of(in[0], channel_of(job, c), true);
        out[1][c] = m.mean;
        out[2][c] = m.variance;
    }
    batch_norm(job, (const double *[]){in[0], out[1], out[2], in[1], in[2]}, out);
}

/* The gradients that one normalised group gives, from the inputs gradient, input and weight. Its
 * element i has parameter `parameter + i * step`. */
static void differentiate_group(const tn_job *job, const double *const *in, double *const *out,
                                group set, moments m, bool centred, int64_t parameter, int step) {
    const double *g = in[0], *x = in[1], *weight = in[2];
    const double deviation = sqrt(m.variance + tn_job_float(job, "eps"));
    const double count = (double)size_of(set);
    double sum = 0, products = 0;
    for (int64_t i = 0, p = parameter; i < size_of(set); i++, p += step) {
        const int64_t at = member(set, i);
        const double normal = (x[at] - m.mean) / deviation;
        out[0][at] = g[at] * (weight ? weight[p] : 1);
        out[1][p] += g[at] * normal;
        out[2][p] += g[at];
        sum += centred ? out[0][at] : 0;
        products += out[0][at] * normal;
    }
    for (int64_t i = 0; i < size_of(set); i++) {
        const int64_t at = member(set, i);
        const double normal = (x[at] - m.mean) / deviation;
        out[0][at] = (out[0][at] - normal * products / count - sum / count) / deviation;
    }
}

static void layer_norm_backward(const tn_job *job, const double *const *in, double *const *out) {
    const bool centred = tn_job_int(job, "centred");
    group row;
    for (int64_t left = find_rows(job, &row); left > 0 && !tn_job_cancelled(job); left--) {
        differentiate_group(job, in, out, row, moments_of(in[1], row, centred), centred, 0, 1);
        row.first += row.length;
    }
}

static void batch_norm_backward(const tn_job *job, const double *const *in, double *const *out) {
    for (int64_t c = 0; c < job->inputs[0]->shape.size[1] && !tn_job_cancelled(job); c++)
        differentiate_group(job, in, out, channel_of(job, c), (moments){in[3][c], in[4][c]}, true,
                            c, 0);
}

/* x and y are [batch, groups, channels of a group, count]; the weight and the bias are [channels].
 */
static void group_norm(const tn_job *job, const double *const *in, double *const *out) {
    const tn_dims *shape = &job->inputs[0]->shape;
    int64_t channels = shape->size[1], groups = tn_job_int(job, "groups");
    int64_t count = size_between(shape, 2, shape->rank),
            length = count * (groups ? channels / groups : 1);
    double eps = tn_job_float(job, "eps");
    for (int64_t start = 0; start < tn_dims_product(shape) && !tn_job_cancelled(job);
         start += length) {
        const double *x = in[0] + start;
        double sum = 0, squares = 0;
        for (int64_t i = 0; i < length; i++) sum += x[i];
        double mean = sum / (double)length;
        for (int64_t i = 0; i < length; i++) squares += (x[i] - mean) * (x[i] - mean);
        double deviation = sqrt(squares / (double)length + eps);
        for (int64_t i = 0; i < length; i++) {
            int64_t c = (start + i) / count % channels;
            out[0][start + i] =
                (x[i] - mean) / deviation * (in[1] ? in[1][c] : 1) + (in[2] ? in[2][c] : 0);
        }
    }
}

const tn_kernel *const normalization_kernels[] = {
    REAL_KERNEL(softmax_backward, .op = "softmax_backward", .dtypes = TN_DTYPES_FLOAT,
                .attributes = "dim log"),
    REAL_KERNEL(group_norm, .op = "group_norm", .dtypes = TN_DTYPES_FLOAT,
                .attributes = "groups eps"),
    REAL_KERNEL(softmax, .op = "softmax", .dtypes = TN_DTYPES_FLOAT, .attributes = "dim"),
    REAL_KERNEL(log_softmax, .op = "log_softmax", .dtypes = TN_DTYPES_FLOAT, .attributes = "dim"),
    REAL_KERNEL(layer_norm, .op = "layer_norm", .dtypes = TN_DTYPES_FLOAT,
                .attributes = "dims eps"),
    REAL_KERNEL(rms_norm, .op = "rms_norm", .dtypes = TN_DTYPES_FLOAT, .attributes = "dims eps"),
    REAL_KERNEL(batch_norm, .op = "batch_norm", .dtypes = TN_DTYPES_FLOAT, .attributes = "eps"),
    REAL_KERNEL(batch_norm_training, .op = "batch_norm_training", .dtypes = TN_DTYPES_FLOAT,
                .attributes = "eps"),
    REAL_KERNEL(batch_norm_backward, .op = "batch_norm_backward", .dtypes = TN_DTYPES_FLOAT,
                .attributes = "eps"),
    REAL_KERNEL(layer_norm_backward, .op = "layer_norm_backward", .dtypes = TN_DTYPES_FLOAT,
                .attributes = "dims eps centred"),
    NULL};
