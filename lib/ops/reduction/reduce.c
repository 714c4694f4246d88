/* Reductions over any dimensions. */
#include "lib/ops/elementwise/formula.h"

#include <math.h>

static tn_status reduce_shapes(tn_job *job) { return rule_reduced_shape(job, false); }

static tn_status position_shapes(tn_job *job) { return rule_reduced_shape(job, true); }

static tn_status position_types(tn_job *job) {
    job->outputs[0]->dtype = TN_I64;
    return TN_OK;
}

/* Ends a decomposition that has one value for each row. */
static tn_status from_rows(tn_scope *s, const tn_job *job, tn_tensor *values, tn_tensor **outputs) {
    return compose_finish(s, job, tn_reshape(s, values, job->outputs[0]->shape), outputs);
}

/* [rows, n] to [rows, 1] */
static tn_tensor *each_row(tn_scope *s, const char *op, tn_tensor *rows) {
    return compose_reduce(s, op, rows, TN_DIMS(1), true);
}

/* The job's own reduction, done by another operator. */
static tn_tensor *reduce_alike(tn_scope *s, const tn_job *job, const char *op, tn_tensor *x) {
    return compose_reduce(s, op, x, tn_job_dims(job, "dims"), tn_job_int(job, "keepdim"));
}

static tn_status decompose_mean(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                tn_tensor **outputs) {
    tn_tensor *total = reduce_alike(s, job, "sum", compose_widen(s, inputs[0]));
    int64_t count = tn_numel(total) > 0 ? tn_numel(inputs[0]) / tn_numel(total) : 0;
    return compose_finish(s, job, tn_div(s, total, tn_int(s, count)), outputs);
}

/* Reverses the order of a dtype's values. Negation would not do for the lowest integer. */
static tn_tensor *mirror(tn_scope *s, tn_tensor *x) {
    return tn_dtype_in(tn_dtype_of(x), TN_DTYPES_FLOAT) ? tn_neg(s, x) : tn_bitwise_not(s, x);
}

static tn_status decompose_amin(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                tn_tensor **outputs) {
    tn_tensor *largest = reduce_alike(s, job, "amax", mirror(s, inputs[0]));
    return compose_finish(s, job, mirror(s, largest), outputs);
}

/* Multiplies neighbours until one column is left. */
static tn_status decompose_prod(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                tn_tensor **outputs) {
    tn_tensor *rows = compose_reduced_rows(s, job, inputs[0], false);
    do {
        int64_t length = tn_size(rows, 1);
        rows = tn_pad(s, rows, TN_DIMS(0, length == 0 ? 2 : length % 2), "constant", 1);
        rows =
            tn_mul(s, tn_slice(s, rows, 1, 0, INT64_MAX, 2), tn_slice(s, rows, 1, 1, INT64_MAX, 2));
    } while (tn_size(rows, 1) > 1);
    return from_rows(s, job, rows, outputs);
}

static tn_status decompose_var(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                               tn_tensor **outputs) {
    tn_tensor *rows = compose_reduced_rows(s, job, inputs[0], false);
    tn_tensor *squares = tn_square(s, tn_sub(s, rows, each_row(s, "mean", rows)));
    double freedom = fmax(0, (double)tn_size(rows, 1) - tn_job_float(job, "correction"));
    return from_rows(s, job, tn_div(s, each_row(s, "sum", squares), tn_float(s, freedom)), outputs);
}

static tn_status decompose_logsumexp(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                     tn_tensor **outputs) {
    tn_tensor *rows = compose_reduced_rows(s, job, inputs[0], false),
              *peak = each_row(s, "amax", rows);
    peak = tn_where(s, tn_isinf(s, peak), tn_int(s, 0), peak);
    tn_tensor *total = each_row(s, "sum", tn_exp(s, tn_sub(s, rows, peak)));
    return from_rows(s, job, tn_add(s, tn_log(s, total), peak), outputs);
}

/* job->data names the reduction that finds the extreme. Where that is NaN, the NaNs are hits. */
static tn_status decompose_position(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                    tn_tensor **outputs) {
    tn_tensor *rows = compose_reduced_rows(s, job, inputs[0], true);
    tn_tensor *hit = tn_maximum(s, tn_eq(s, rows, each_row(s, job->data, rows)), tn_isnan(s, rows));
    int64_t length = tn_size(rows, 1);
    bool last = tn_job_int(job, "last");
    tn_tensor *places = compose_unary(s, "arange", tn_int(s, length));
    places = tn_where(s, hit, places, tn_int(s, last ? -1 : length));
    return from_rows(s, job, each_row(s, last ? "amax" : "amin", places), outputs);
}

/* The dimensions that the job reduces, counted from the front. */
static tn_dims reduced_dims(const tn_job *job) {
    tn_dims dims = {0};
    uint32_t mask;
    rule_reduced_mask(job, false, &mask);
    for (int d = 0; d < job->inputs[0]->shape.rank; d++)
        if (mask >> d & 1) dims.size[dims.rank++] = d;
    return dims;
}

/* The result, or its gradient, as keepdim would have left it. */
static tn_tensor *with_kept_dims(tn_scope *s, const tn_job *job, tn_tensor *y) {
    if (tn_job_int(job, "keepdim") || tn_ndim(y) == 0) return y;
    tn_dims dims = reduced_dims(job);
    return tn_apply(s, "unsqueeze", INPUTS(y), ATTRS(tn_attr_ints("dims", dims.size, dims.rank)));
}

/* How many elements of `x` each result has, as a float of rank 0. */
static tn_tensor *count_of_each(tn_scope *s, const tn_job *job, tn_tensor *x) {
    tn_dims dims = reduced_dims(job), sizes = dims;
    for (int i = 0; i < dims.rank; i++) sizes.size[i] = tn_size(x, (int)dims.size[i]);
    if (tn_dims_product(&sizes) != TN_UNKNOWN) return tn_float(s, (double)tn_dims_product(&sizes));
    tn_tensor *count =
        tn_prod(s, compose_index_select(s, tn_shape_tensor(s, x), 0, compose_ints(s, dims)),
                TN_DIMS(), false);
    return tn_to(s, count, job->dtype == TN_F64 ? TN_F64 : TN_F32, NULL);
}

static tn_status spread_over_input(tn_scope *s, const tn_job *job, const tn_derivation *d,
                                   tn_tensor *g) {
    g = with_kept_dims(s, job, tn_to(s, g, job->dtype, NULL));
    return give_gradient(s, d, compose_binary(s, "expand", g, sizes_of(s, d->inputs[0])));
}

static tn_status sum_gradient(tn_scope *s, const tn_job *job, const tn_derivation *d) {
    return spread_over_input(s, job, d, d->output_gradients[0]);
}

static tn_status mean_gradient(tn_scope *s, const tn_job *job, const tn_derivation *d) {
    tn_tensor *g = compose_widen(s, d->output_gradients[0]);
    return spread_over_input(s, job, d, tn_div(s, g, count_of_each(s, job, d->inputs[0])));
}

/* Ties share it evenly. Where the extreme is NaN, the NaNs do. */
static tn_status extreme_gradient(tn_scope *s, const tn_job *job, const tn_derivation *d) {
    tn_tensor *x = d->inputs[0],
              *g = with_kept_dims(s, job, compose_widen(s, d->output_gradients[0]));
    tn_tensor *hit = tn_eq(s, x, with_kept_dims(s, job, d->outputs[0]));
    hit = tn_to(s, tn_bitwise_or(s, hit, tn_isnan(s, x)), tn_dtype_of(g), NULL);
    tn_tensor *ties = tn_sum(s, hit, tn_job_dims(job, "dims"), true);
    return give_gradient(s, d, tn_mul(s, hit, tn_div(s, g, ties)));
}

static tn_status var_gradient(tn_scope *s, const tn_job *job, const tn_derivation *d) {
    tn_tensor *x = compose_widen(s, d->inputs[0]);
    tn_tensor *g = with_kept_dims(s, job, compose_widen(s, d->output_gradients[0]));
    tn_tensor *freedom = tn_sub(s, tn_to(s, count_of_each(s, job, x), tn_dtype_of(x), NULL),
                                tn_float(s, tn_job_float(job, "correction")));
    g = tn_div(s, tn_add(s, g, g), tn_relu(s, freedom));
    return give_gradient(s, d,
                         tn_mul(s, g, tn_sub(s, x, tn_mean(s, x, tn_job_dims(job, "dims"), true))));
}

static tn_status logsumexp_gradient(tn_scope *s, const tn_job *job, const tn_derivation *d) {
    tn_tensor *shares = tn_exp(s, tn_sub(s, compose_widen(s, d->inputs[0]),
                                         with_kept_dims(s, job, compose_widen(s, d->outputs[0]))));
    return give_gradient(s, d, tn_mul(s, shares, with_kept_dims(s, job, d->output_gradients[0])));
}

#define OVER_DIMS INTS_ATTR("dims"), INT_ATTR("keepdim", 0)
#define REDUCTION .inputs = "input", .shapes = reduce_shapes
#define CASES                                                                                      \
    "[N]; [3,N] dims=1; [N,3] dims=0 keepdim=1; [3,N] dims=0; [2,N,3] dims=0,-1; "                 \
    "[2,3,N,2] dims=1,2 keepdim=1; []; [2,0] dims=1; [0,2] dims=1"
#define POSITION(extreme)                                                                          \
    .inputs = "input", .types = position_types, .shapes = position_shapes,                         \
    .decompose = decompose_position, .data = (extreme),                                            \
    ATTRIBUTES(INT_ATTR("dim", 0), INT_ATTR("keepdim", 0), INT_ATTR("last", 0)),                   \
    .cases = "[3,N] dim=1; [N,3] keepdim=1; [2,5,N] dim=-2; [2,N] dim=-1 last=1; []; [0,2] dim=1"
#define OF_SUMS "terms may be added in any order, in f32 or better"
#define SUMMED (TN_DTYPES_FLOAT | TN_DTYPE_BIT(TN_I64))

const tn_op_def *const reduce_ops[] = {
    OPERATOR(.name = "sum",
             .summary = "The sum over dims, or over all if that is empty. Integers and bools are "
                        "summed as i64.",
             REDUCTION, ATTRIBUTES(OVER_DIMS), .flags = TN_OP_PRIMITIVE | TN_OP_AUTOCAST_WIDE,
             .dtypes = SUMMED, .types = rule_accumulate, .cases = CASES, WITHIN(16, OF_SUMS),
             .gradient = sum_gradient),
    OPERATOR(.name = "mean", .summary = "The mean over dims, or over all if that is empty.",
             REDUCTION, ATTRIBUTES(OVER_DIMS), .dtypes = TN_DTYPES_FLOAT,
             .decompose = decompose_mean, .cases = CASES, WITHIN(16, OF_SUMS),
             .gradient = mean_gradient),
    OPERATOR(.name = "prod",
             .summary = "The product over dims, or over all if that is empty. Integers and bools "
                        "are multiplied as i64.",
             REDUCTION, ATTRIBUTES(OVER_DIMS), .dtypes = SUMMED, .types = rule_accumulate,
             .decompose = decompose_prod,
             .cases = "[N,7] dims=1; [5,N] dims=0 keepdim=1; [2,N,3] dims=0,-1; [3,4]; []; "
                      "[2,0] dims=1",
             WITHIN(8, "half an epsilon for each of up to 16 factors"),
             .flags = TN_OP_AUTOCAST_WIDE),
    OPERATOR(.name = "amax",
             .summary = "The largest over dims, or over all if that is empty; NaN if there is one. "
                        "Of nothing, -inf or the lowest integer.",
             REDUCTION, ATTRIBUTES(OVER_DIMS), .flags = TN_OP_PRIMITIVE, .cases = CASES,
             .gradient = extreme_gradient, .saves = "input result"),
    OPERATOR(.name = "amin",
             .summary =
                 "The smallest over dims, or over all if that is empty; NaN if there is one. "
                 "Of nothing, inf or the highest integer.",
             REDUCTION, ATTRIBUTES(OVER_DIMS), .decompose = decompose_amin, .cases = CASES,
             .gradient = extreme_gradient, .saves = "input result"),
    OPERATOR(.name = "var",
             .summary = "The squared distances from the mean over dims, summed and divided by "
                        "max(0, count - correction).",
             REDUCTION, ATTRIBUTES(OVER_DIMS, FLOAT_ATTR("correction", 1)),
             .dtypes = TN_DTYPES_FLOAT, .flags = TN_OP_PREFER_DECOMPOSITION,
             .decompose = decompose_var, .cases = CASES "; [N,5] dims=1 correction=0",
             WITHIN(32, "two sums, as for sum"), .gradient = var_gradient, .saves = "input"),
    OPERATOR(.name = "logsumexp", .summary = "log(sum(exp(input))) over dims, without overflow.",
             REDUCTION, ATTRIBUTES(OVER_DIMS), .dtypes = TN_DTYPES_FLOAT,
             .types = rule_promote_to_float,
             .flags = TN_OP_PREFER_DECOMPOSITION | TN_OP_AUTOCAST_WIDE,
             .decompose = decompose_logsumexp, .cases = CASES "; [2,N]:100..200 dims=1",
             WITHIN(24, "those of exp, sum and log, added up"), .gradient = logsumexp_gradient,
             .saves = "input result"),
    OPERATOR(.name = "argmax",
             .summary = "The i64 index of the first (or last) largest element along dim, where NaN "
                        "is the largest.",
             POSITION("amax")),
    OPERATOR(.name = "argmin",
             .summary =
                 "The i64 index of the first (or last) smallest element along dim, where NaN "
                 "is the smallest.",
             POSITION("amin")),
    NULL,
};
