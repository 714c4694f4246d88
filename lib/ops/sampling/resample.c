/* Weighted sums of slices: what resizing does along each dimension. */
#include "lib/ops/wrapper.h"

enum { INPUT, INDEX, WEIGHT };

static tn_status resample_types(tn_job *job) {
    if (job->inputs[WEIGHT]->dtype != job->dtype)
        return tn_fail(job->scope, TN_ERROR_DTYPE, "needs %s weights, not %s",
                       tn_dtype_name(job->dtype), tn_dtype_name(job->inputs[WEIGHT]->dtype));
    return rule_index_input(job, INDEX);
}

static tn_status resample_shapes(tn_job *job) {
    tn_scope *s = job->scope;
    tn_dims shape = job->inputs[INPUT]->shape, taps = job->inputs[INDEX]->shape;
    if (rule_expect_rank(job, INPUT, 1, TN_MAX_RANK - 1, "an input with a dimension to resample") ||
        rule_expect_rank(job, INDEX, 2, 2, "[size, taps]") ||
        rule_expect_shape(job, WEIGHT, "the weight", taps))
        return tn_scope_status(s);
    if (taps.size[1] == 0) return tn_fail(s, TN_ERROR_SHAPE, "needs at least one tap");
    int dim = tn_wrap_dim(s, tn_job_int(job, "dim"), shape.rank);
    if (dim >= 0) shape.size[dim] = taps.size[0];
    job->outputs[0]->shape = shape;
    return tn_scope_status(s);
}

/* Few taps are added one by one, which needs no tensor that holds them all. */
static tn_status resample_decompose(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                    tn_tensor **outputs) {
    tn_tensor *x = compose_widen(s, inputs[INPUT]), *sum = TN_NONE;
    tn_tensor *index = tn_transpose(s, inputs[INDEX], 0, 1);
    tn_tensor *weight = tn_transpose(s, compose_widen(s, inputs[WEIGHT]), 0, 1);
    int rank = job->inputs[INPUT]->shape.rank, dim = tn_wrap_dim(s, tn_job_int(job, "dim"), rank);
    for (int d = dim + 1; d < rank; d++) weight = tn_unsqueeze(s, weight, -1);
    int64_t taps = job->inputs[INDEX]->shape.size[1];
    if (taps > 4)
        sum = tn_sum(s, tn_mul(s, compose_index_select(s, x, dim, index), weight), TN_DIMS(dim),
                     false);
    for (int64_t k = 0; taps <= 4 && k < taps; k++)
        sum = compose_affine(s, compose_index_select(s, x, dim, tn_select(s, index, 0, k)),
                             tn_contiguous(s, tn_select(s, weight, 0, k)), sum);
    return compose_finish(s, job, sum, outputs);
}

const tn_op_def *const resample_ops[] = {
    OPERATOR(.name = "resample",
             .summary =
                 "Along dim, output[i] is the sum over k of weight[i][k] * input[index[i][k]]. "
                 "An index out of range is an error.",
             .inputs = "input index weight", ATTRIBUTES(INT_ATTR("dim", 0)),
             .dtypes = TN_DTYPES_FLOAT, .flags = TN_OP_PREFER_DECOMPOSITION,
             .types = resample_types, .shapes = resample_shapes, .decompose = resample_decompose,
             .cases = "[5,N] i64[3,2]:0..4 [3,2]; [2,3,6] i64[N,4]:0..5 [N,4] dim=-1;"
                      "[2,N,4,3] i64[5,7]:0..3 [5,7] dim=2; [3] i64[4,1]:0..2 [4,1]",
             .tolerance = 8, .tolerance_reason = "the taps may be added in any order"),
    NULL};
