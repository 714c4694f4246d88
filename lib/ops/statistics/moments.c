/* Sums and means that skip NaN, covariance and correlation. */
#include "lib/ops/elementwise/formula.h"

#include <math.h>

static tn_status skipping_shapes(tn_job *job) { return rule_reduced_shape(job, false); }

/* job->data is set for a mean. */
static tn_status decompose_skipping(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                    tn_tensor **outputs) {
    const tn_dims dims = tn_job_dims(job, "dims");
    const bool keepdim = tn_job_int(job, "keepdim");
    tn_tensor *x = compose_widen(s, inputs[0]), *is_number = tn_eq(s, x, x);
    tn_tensor *y = tn_sum(s, only_where(s, is_number, x), dims, keepdim);
    if (job->data) y = tn_div(s, y, tn_sum(s, is_number, dims, keepdim));
    return compose_finish(s, job, y, outputs);
}

enum { OBSERVED, FREQUENCIES, IMPORTANCES };

static tn_status covariance_types(tn_job *job) {
    const tn_operand *frequencies = job->inputs[FREQUENCIES];
    if (tn_operand_present(frequencies) && !tn_dtype_in(frequencies->dtype, TN_DTYPES_INTEGER))
        return tn_fail(job->scope, TN_ERROR_DTYPE, "fweights must be integers, not %s",
                       tn_dtype_name(frequencies->dtype));
    return rule_compute_in(job, 1, tn_dtype_in(job->dtype, TN_DTYPES_FLOAT) ? job->dtype : TN_F32);
}

static tn_status covariance_shapes(tn_job *job) {
    const tn_dims *shape = &job->inputs[OBSERVED]->shape;
    if (rule_expect_rank(job, OBSERVED, 2, 2, "[variables, observations]") != TN_OK)
        return tn_scope_status(job->scope);
    job->outputs[0]->shape = TN_DIMS(shape->size[0], shape->size[0]);
    rule_expect_shape(job, FREQUENCIES, "fweights", TN_DIMS(shape->size[1]));
    return rule_expect_shape(job, IMPORTANCES, "aweights", TN_DIMS(shape->size[1]));
}

static tn_tensor *total(tn_scope *s, tn_tensor *x) { return tn_sum(s, x, TN_DIMS(-1), true); }

static tn_status decompose_covariance(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                      tn_tensor **outputs) {
    tn_tensor *x = compose_widen(s, inputs[OBSERVED]), *weights = TN_NONE, *importances = TN_NONE;
    if (inputs[IMPORTANCES] != TN_NONE)
        weights = importances = tn_to(s, inputs[IMPORTANCES], tn_dtype_of(x), NULL);
    if (inputs[FREQUENCIES] != TN_NONE)
        weights = compose_affine(s, tn_to(s, inputs[FREQUENCIES], tn_dtype_of(x), NULL), weights,
                                 TN_NONE);
    tn_tensor *count = weights != TN_NONE ? total(s, weights)
                                          : tn_scalar(s, (double)tn_size(x, 1), tn_dtype_of(x));
    tn_tensor *lost = tn_float(s, (double)tn_job_int(job, "correction"));
    if (importances != TN_NONE)
        lost = tn_mul(s, lost, tn_div(s, total(s, tn_mul(s, weights, importances)), count));

    x = tn_sub(s, x, tn_div(s, total(s, compose_affine(s, x, weights, TN_NONE)), count));
    tn_tensor *y = tn_matmul(s, x, tn_transpose(s, compose_affine(s, x, weights, TN_NONE), 0, 1));
    y = tn_div(s, y, tn_relu(s, tn_sub(s, count, lost)));
    if (tn_job_int(job, "normalize")) {
        tn_tensor *diagonal =
            tn_slice(s, tn_flatten(s, y, 0, 1), 0, 0, INT64_MAX, tn_size(y, 0) + 1);
        tn_tensor *deviations = tn_sqrt(s, diagonal);
        y = tn_div(s, tn_div(s, y, tn_unsqueeze(s, deviations, 1)), deviations);
        y = tn_clamp(s, y, tn_int(s, -1), tn_int(s, 1));
    }
    return compose_finish(s, job, y, outputs);
}

#define SKIPPING                                                                                   \
    .inputs = "input", ATTRIBUTES(INTS_ATTR("dims"), INT_ATTR("keepdim", 0)),                      \
    .flags = TN_OP_PREFER_DECOMPOSITION | TN_OP_AUTOCAST_WIDE, .dtypes = TN_DTYPES_FLOAT,          \
    .shapes = skipping_shapes, .decompose = decompose_skipping,                                    \
    .cases = "[N]; [3,N] dims=1; [N,3] dims=0 keepdim=1; [2,N,3] dims=0,-1; []; [2,0] dims=1",     \
    WITHIN(16, "terms may be added in any order, in f32 or better")

const tn_op_def *const moments_ops[] = {
    OPERATOR(.name = "nansum", .summary = "sum, of the elements that are not NaN.", SKIPPING),
    OPERATOR(.name = "nanmean", .summary = "mean, of the elements that are not NaN.", SKIPPING,
             .data = "mean", .gradient_name = "DivBackward0"),
    OPERATOR(.name = "cov",
             .summary = "The covariance matrix of [variables, observations], with PyTorch's "
                        "weights; with normalize, the correlation matrix.",
             .inputs = "input fweights? aweights?",
             ATTRIBUTES(INT_ATTR("correction", 1), INT_ATTR("normalize", 0)),
             .flags = TN_OP_PREFER_DECOMPOSITION | TN_OP_AUTOCAST_WIDE, .dtypes = TN_DTYPES_FLOAT,
             .types = covariance_types, .shapes = covariance_shapes,
             .decompose = decompose_covariance,
             .cases = "[3,N]:-2..2 correction=0; [N,9]:-2..2 i64[9]:1..3 [9]:0.5..2; "
                      "[2,9]:-2..2 - [9]:0.5..2 normalize=1",
             WITHIN(64, "a mean, and a sum of products")),
    NULL,
};

tn_tensor *tn_nansum(tn_scope *s, tn_tensor *x, tn_dims dims, bool keepdim) {
    if (!tn_dtype_in(tn_dtype_of(x), TN_DTYPES_FLOAT)) return tn_sum(s, x, dims, keepdim);
    return check_dims(s, "nansum", &dims) ? compose_reduce(s, "nansum", x, dims, keepdim) : NULL;
}

tn_tensor *tn_nanmean(tn_scope *s, tn_tensor *x, tn_dims dims, bool keepdim) {
    return check_dims(s, "nanmean", &dims) ? compose_reduce(s, "nanmean", x, dims, keepdim) : NULL;
}

tn_tensor *tn_count_nonzero(tn_scope *s, tn_tensor *x, tn_dims dims) {
    uint64_t mark = tn_mark(s);
    return tn_drop_since(s, mark, tn_sum(s, tn_to(s, x, TN_BOOL, NULL), dims, false));
}

tn_tensor *tn_nan_to_num(tn_scope *s, tn_tensor *x, double nan, double posinf, double neginf) {
    if (!tn_dtype_in(tn_dtype_of(x), TN_DTYPES_FLOAT)) return tn_clone(s, x);
    uint64_t mark = tn_mark(s);
    const double limit = tn_finfo(s, tn_dtype_of(x)).max;
    tn_tensor *y = tn_where(s, tn_isnan(s, x), tn_float(s, nan), x);
    for (int sign = -1; sign <= 1; sign += 2) {
        const double value = sign < 0 ? neginf : posinf;
        y = tn_where(s, tn_eq(s, x, tn_float(s, sign * (double)INFINITY)),
                     tn_float(s, isinf(value) ? copysign(limit, value) : value), y);
    }
    return tn_drop_since(s, mark, with_gradient_name(s, y, "NanToNumBackward0"));
}

static tn_tensor *covariance(tn_scope *s, tn_tensor *x, int64_t correction, tn_tensor *fweights,
                             tn_tensor *aweights, bool normalize) {
    const int rank = check_rank(s, "cov", x, 0, 2, "[variables, observations]");
    uint64_t mark = tn_mark(s);
    tn_tensor *inputs[] = {rank == 2 ? x : tn_reshape(s, x, TN_DIMS(1, -1)), fweights, aweights};
    for (int i = FREQUENCIES; i <= IMPORTANCES && can_check_values(s); i++)
        if (inputs[i] != TN_NONE)
            require_all(s, tn_ge(s, inputs[i], tn_int(s, 0)), "cov: a weight is negative");
    tn_tensor *y =
        tn_apply(s, "cov", inputs, 3,
                 ATTRS(tn_attr_int("correction", correction), tn_attr_int("normalize", normalize)));
    return tn_drop_since(s, mark, tn_size(y, 0) == 1 ? tn_reshape(s, y, TN_DIMS()) : y);
}

tn_tensor *tn_cov(tn_scope *s, tn_tensor *x, int64_t correction, tn_tensor *fweights,
                  tn_tensor *aweights) {
    return covariance(s, x, correction, fweights, aweights, false);
}

tn_tensor *tn_corrcoef(tn_scope *s, tn_tensor *x) {
    return covariance(s, x, 1, TN_NONE, TN_NONE, true);
}
