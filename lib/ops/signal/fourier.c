/* The discrete Fourier transform, of complex and of real signals. Its decomposition takes n log n,
 * and ends in products with small matrices. */
#include "lib/ops/signal/signal.h"

#include <math.h>

/* Up to this length a transform is one product. */
enum { DIRECT = 64 };

static tn_status fft_shapes(tn_job *job) {
    return expect_complex(job->scope, &job->inputs[0]->shape, 1) ? TN_ERROR_SHAPE
                                                                 : rule_same_shape(job);
}

static tn_status rfft_shapes(tn_job *job) {
    const tn_dims *shape = &job->inputs[0]->shape;
    if (rule_expect_rank(job, 0, 1, TN_MAX_RANK - 1, "real signals [..., n]"))
        return TN_ERROR_SHAPE;
    const int64_t n = shape->size[shape->rank - 1];
    job->outputs[0]->shape = dims_joined(dims_part(shape, 0, shape->rank - 1),
                                         TN_DIMS(n == TN_UNKNOWN ? n : n / 2 + 1, 2));
    return n ? TN_OK : tn_fail(job->scope, TN_ERROR_SHAPE, "the signal has no elements");
}

static tn_status irfft_shapes(tn_job *job) {
    const tn_dims *shape = &job->inputs[0]->shape;
    if (expect_complex(job->scope, shape, 1)) return TN_ERROR_SHAPE;
    const int64_t bins = shape->size[shape->rank - 2];
    const int64_t n = bins == TN_UNKNOWN ? bins : 2 * (bins - 1) + (tn_job_int(job, "odd") != 0);
    job->outputs[0]->shape = dims_joined(dims_part(shape, 0, shape->rank - 2), TN_DIMS(n));
    return bins && n ? TN_OK : tn_fail(job->scope, TN_ERROR_SHAPE, "the signal has no elements");
}

/* Sets z to e^(sign 2 pi i turns / n). */
static void set_root(double *z, int64_t turns, int64_t n, int sign) {
    const double angle = 2 * M_PI * (double)turns / (double)n;
    z[0] = cos(angle);
    z[1] = sign * sin(angle);
}

static tn_tensor *transform(tn_scope *s, tn_tensor *x, int sign) {
    return tn_apply(s, "fft", INPUTS(x), ATTRS(tn_attr_int("inverse", sign > 0)));
}

/* A row of n (real, imaginary) pairs times a real matrix [2n, 2n]. */
static tn_tensor *by_product(tn_scope *s, tn_tensor *x, int64_t n, int sign) {
    double roots[DIRECT][2], *matrix = new_table(s, 4 * n * n);
    const double gain = sign > 0 ? 1 / (double)n : 1;
    for (int64_t k = 0; k < n; k++) set_root(roots[k], k, n, sign);
    for (int64_t j = 0; matrix && j < n; j++)
        for (int64_t k = 0; k < n; k++) {
            double *upper = matrix + 4 * j * n + 2 * k, *lower = upper + 2 * n;
            upper[0] = lower[1] = roots[j * k % n][0] * gain;
            lower[0] = -(upper[1] = roots[j * k % n][1] * gain);
        }
    return tn_matmul(s, tn_flatten(s, x, 1, 2),
                     table_as_tensor(s, matrix, tn_dtype_of(x), TN_DIMS(2 * n, 2 * n)));
}

/* Cooley-Tukey: the signal as a matrix is transformed down its columns, and then along its rows. */
static tn_tensor *by_factors(tn_scope *s, tn_tensor *x, int64_t rows, int64_t columns, int sign) {
    double *twiddles = new_table(s, 2 * rows * columns);
    for (int64_t i = 0; twiddles && i < rows * columns; i++)
        set_root(twiddles + 2 * i, i / rows * (i % rows), rows * columns, sign);
    x = tn_transpose(s, tn_reshape(s, x, TN_DIMS(-1, rows, columns, 2)), 1, 2);
    x = tn_complex_mul(s, transform(s, x, sign),
                       table_as_tensor(s, twiddles, tn_dtype_of(x), TN_DIMS(columns, rows, 2)));
    return tn_transpose(s, transform(s, tn_transpose(s, x, 1, 2), sign), 1, 2);
}

/* Bluestein: since 2 j k = j^2 + k^2 - (k - j)^2, it is a convolution with a chirp, for which any
 * length from 2n - 1 on will do. */
static tn_tensor *by_convolution(tn_scope *s, tn_tensor *x, int64_t n, int sign) {
    int64_t unit = 1;
    while (8 * unit < 2 * n) unit *= 2;
    const int64_t length = unit * (5 * unit >= 2 * n ? 5 : 6 * unit >= 2 * n ? 6 : 8);
    const double gain = sign > 0 ? 1 / (double)n : 1;
    double *chirp = new_table(s, 2 * n), *kernel = new_table(s, 2 * length);
    for (int64_t k = 0, square = 0; kernel && k < n; square = (square + 2 * k + 1) % (2 * n), k++) {
        double *here = kernel + 2 * k, *mirror = kernel + 2 * (k ? length - k : 0);
        if (2 * k <= n) set_root(chirp + 2 * k, square, 2 * n, sign);
        for (int i = 0; 2 * k > n && i < 2; i++)
            chirp[2 * k + i] = chirp[2 * (n - k) + i] * (n % 2 ? -1 : 1);
        here[0] = mirror[0] = chirp[2 * k] * gain;
        here[1] = mirror[1] = -chirp[2 * k + 1] * gain;
    }
    tn_tensor *weights = table_as_tensor(s, chirp, tn_dtype_of(x), TN_DIMS(n, 2));
    tn_tensor *filter = table_as_tensor(s, kernel, tn_dtype_of(x), TN_DIMS(length, 2));
    x = transform(s, with_length(s, tn_complex_mul(s, x, weights), -2, length), -1);
    x = transform(s, tn_complex_mul(s, x, transform(s, filter, -1)), 1);
    return tn_complex_mul(s, tn_narrow(s, x, 1, 0, n), weights);
}

/* A factor near the root of `n`, or 0 if it has a prime factor over DIRECT. */
static int64_t balanced_factor(int64_t n) {
    int64_t sides[] = {1, 1}, primes[64];
    int count = 0;
    for (int64_t p = 2; p <= DIRECT; p++)
        for (; n % p == 0; n /= p) primes[count++] = p;
    while (count > 0) sides[sides[1] < sides[0]] *= primes[--count];
    return n == 1 ? sides[0] : 0;
}

static tn_status decompose_fft(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                               tn_tensor **outputs) {
    if (tn_numel(inputs[0]) == 0) return compose_finish(s, job, inputs[0], outputs);
    const int64_t n = tn_size(inputs[0], -2), rows = balanced_factor(n);
    const int sign = tn_job_int(job, "inverse") ? 1 : -1;
    tn_tensor *x = tn_reshape(s, compose_widen(s, inputs[0]), TN_DIMS(-1, n, 2));
    x = n <= DIRECT ? by_product(s, x, n, sign)
        : rows      ? by_factors(s, x, rows, n / rows, sign)
                    : by_convolution(s, x, n, sign);
    return compose_finish(s, job, tn_reshape(s, x, job->outputs[0]->shape), outputs);
}

static tn_status decompose_rfft(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                tn_tensor **outputs) {
    tn_tensor *y = transform(s, tn_complex(s, compose_widen(s, inputs[0]), TN_NONE), -1);
    return compose_finish(s, job, tn_narrow(s, y, -2, 0, tn_size(y, -2) / 2 + 1), outputs);
}

tn_tensor *whole_spectrum(tn_scope *s, tn_tensor *half, int64_t n) {
    tn_tensor *rest = tn_flip(s, tn_slice(s, half, -2, 1, (n + 1) / 2, 1), TN_DIMS(-2));
    return tn_cat(s, INPUTS(half, tn_conj(s, rest)), -2);
}

static tn_status decompose_irfft(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                 tn_tensor **outputs) {
    const tn_dims *shape = &job->outputs[0]->shape;
    tn_tensor *x = whole_spectrum(s, compose_widen(s, inputs[0]), shape->size[shape->rank - 1]);
    return compose_finish(s, job, tn_select(s, transform(s, x, 1), -1, 0), outputs);
}

/* The transpose of the transform is its inverse, but for the factor n. */
static tn_status fft_gradient(tn_scope *s, const tn_job *job, const tn_derivation *d) {
    const bool inverse = tn_job_int(job, "inverse") != 0;
    tn_tensor *g = transform(s, compose_widen(s, d->output_gradients[0]), inverse ? -1 : 1);
    return give_gradient(s, d,
                         (inverse ? tn_div : tn_mul)(s, g, size_as_tensor(s, g, tn_ndim(g) - 2)));
}

/* For a half spectrum, [bins, 1]: how often each bin is in the whole one, over n. */
static tn_tensor *bin_shares(tn_scope *s, int64_t n, tn_dtype dtype) {
    double *shares = new_table(s, n / 2 + 1);
    for (int64_t k = 0; shares && k <= n / 2; k++)
        shares[k] = (k == 0 || 2 * k == n ? 1 : 2) / (double)n;
    return table_as_tensor(s, shares, dtype, TN_DIMS(n / 2 + 1, 1));
}

static tn_status rfft_gradient(tn_scope *s, const tn_job *job, const tn_derivation *d) {
    const int64_t n = tn_size(d->inputs[0], -1);
    if (n == TN_UNKNOWN) return gradient_deferred(s, job, d);
    tn_tensor *g = compose_widen(s, d->output_gradients[0]);
    g = tn_div(s, g, bin_shares(s, n, tn_dtype_of(g)));
    return give_gradient(s, d, tn_apply(s, "irfft", INPUTS(g), ATTRS(tn_attr_int("odd", n % 2))));
}

static tn_status irfft_gradient(tn_scope *s, const tn_job *job, const tn_derivation *d) {
    const int64_t n = tn_size(d->outputs[0], -1);
    if (n == TN_UNKNOWN) return gradient_deferred(s, job, d);
    tn_tensor *g = compose_unary(s, "rfft", compose_widen(s, d->output_gradients[0]));
    return give_gradient(s, d, tn_mul(s, g, bin_shares(s, n, tn_dtype_of(g))));
}

#define TRANSFORM                                                                                  \
    .inputs = "input", .dtypes = TN_DTYPES_FLOAT, .flags = TN_OP_PREFER_DECOMPOSITION, AS_FOURIER

const tn_op_def *const fourier_ops[] = {
    OPERATOR(.name = "fft",
             .summary = "The discrete Fourier transform of each complex signal in [..., n, (real, "
                        "imaginary)], or its inverse, which divides by n.",
             TRANSFORM, ATTRIBUTES(INT_ATTR("inverse", 0)), .shapes = fft_shapes,
             .decompose = decompose_fft,
             .cases = "[N,8,2]:-1..1; [1,2]:-1..1; [2,60,2]:-1..1 inverse=1; [2,1,17,2]:-1..1; "
                      "[3,0,2]; [2,67,2]:-1..1 inverse=1; [700,2]:-1..1",
             .gradient = fft_gradient),
    OPERATOR(.name = "rfft",
             .summary = "The first n / 2 + 1 elements of the transform of each real signal in "
                        "[..., n].",
             TRANSFORM, .types = rule_promote_to_float, .shapes = rfft_shapes,
             .decompose = decompose_rfft,
             .cases = "[N,16]:-1..1; [3,N]:-1..1; [2,1,90]:-1..1; [1200]:-1..1",
             .gradient = rfft_gradient),
    OPERATOR(.name = "irfft",
             .summary = "The real signal whose rfft is [..., bins, 2]. It has 2 (bins - 1) "
                        "elements, or with odd one more.",
             TRANSFORM, ATTRIBUTES(INT_ATTR("odd", 0)), .shapes = irfft_shapes,
             .decompose = decompose_irfft,
             .cases = "[N,9,2]:-1..1; [3,N,2]:-1..1 odd=1; [2,1,46,2]:-1..1; [601,2]:-1..1",
             .gradient = irfft_gradient),
    NULL,
};
