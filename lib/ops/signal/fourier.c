/* The discrete Fourier transform. A complex number is a last dimension of two reals. */
#include "lib/ops/gradient.h"

#include <math.h>

static tn_status fft_shapes(tn_job *job) {
    const tn_dims *shape = &job->inputs[0]->shape;
    if (shape->rank < 2 || rule_sizes_differ(shape->size[shape->rank - 1], 2))
        return tn_fail(job->scope, TN_ERROR_SHAPE, "expected complex signals [..., n, 2], not %s",
                       tn_dims_text(shape).text);
    return rule_same_shape(job);
}

/* The real matrix [2n, 2n] that a row of n (real, imaginary) pairs is multiplied by. */
static tn_tensor *transform_matrix(tn_scope *s, int64_t n, bool inverse, tn_dtype dtype) {
    tn_tensor *matrix = tn_empty_host(s, dtype, TN_DIMS(n, 2, n, 2));
    char *bytes = tn_data_ptr(matrix);
    int64_t pair = 2 * (int64_t)tn_dtype_bits(dtype) / 8;
    double gain = inverse ? 1 / (double)n : 1;
    for (int64_t j = 0; bytes && j < n; j++)
        for (int64_t k = 0; k < n; k++) {
            double angle = (inverse ? 2 : -2) * M_PI * (double)(j * k % n) / (double)n;
            double row[] = {-sin(angle) * gain, cos(angle) * gain, sin(angle) * gain};
            tn_convert(bytes + (2 * j * n + k) * pair, dtype, row + 1, TN_F64, 2);
            tn_convert(bytes + ((2 * j + 1) * n + k) * pair, dtype, row, TN_F64, 2);
        }
    return bytes ? tn_from_data(s, bytes, dtype, TN_DIMS(2 * n, 2 * n)) : NULL;
}

static tn_status fft_decompose(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                               tn_tensor **outputs) {
    tn_tensor *rows = tn_flatten(s, compose_widen(s, inputs[0]), -2, -1);
    tn_tensor *matrix =
        transform_matrix(s, tn_size(inputs[0], -2), tn_job_int(job, "inverse"), tn_dtype_of(rows));
    return compose_finish(s, job, tn_reshape(s, tn_matmul(s, rows, matrix), job->outputs[0]->shape),
                          outputs);
}

/* The transpose of the transform is its inverse, but for the factor n. */
static tn_status fft_gradient(tn_scope *s, const tn_job *job, const tn_derivation *d) {
    bool inverse = tn_job_int(job, "inverse") != 0;
    tn_tensor *g = tn_apply(s, "fft", INPUTS(compose_widen(s, d->output_gradients[0])),
                            ATTRS(tn_attr_int("inverse", !inverse)));
    return give_gradient(s, d,
                         (inverse ? tn_div : tn_mul)(s, g, size_as_tensor(s, g, tn_ndim(g) - 2)));
}

const tn_op_def *const fourier_ops[] = {
    OPERATOR(.name = "fft",
             .summary = "The discrete Fourier transform of each complex signal in [..., n, (real, "
                        "imaginary)], or its inverse, which divides by n.",
             .inputs = "input", ATTRIBUTES(INT_ATTR("inverse", 0)), .dtypes = TN_DTYPES_FLOAT,
             .shapes = fft_shapes, .decompose = fft_decompose,
             .cases =
                 "[N,8,2]:-1..1; [1,2]:-1..1; [2,60,2]:-1..1 inverse=1; [2,1,17,2]:-1..1; [3,0,2]",
             .tolerance = 64,
             .tolerance_reason = "a sum of products, which may be added in any order",
             .gradient = fft_gradient),
    NULL};
