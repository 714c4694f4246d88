/* Along one dimension: running extremes, and differences between neighbours. */
#include "lib/ops/elementwise/formula.h"

#include <inttypes.h>

/* job->data names the comparison by which a later element wins. After the round for `reach`, each
 * element has met the 2 * reach - 1 before it. */
static tn_status decompose_running(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                   tn_tensor **outputs) {
    const int dim = rule_dim(job), rank = tn_ndim(inputs[0]);
    const int64_t length = rank ? tn_size(inputs[0], dim) : 1;
    tn_dims along = dims_filled(rank, 1);
    along.size[dim] = length;
    outputs[0] = inputs[0];
    outputs[1] = expand_like(s, tn_reshape(s, compose_counting(s, 0, 1, length), along), inputs[0]);
    for (int64_t reach = 1; reach < length; reach *= 2) {
        tn_tensor *wins = NULL;
        for (int i = 0; i < 2; i++) {
            tn_tensor *earlier = tn_slice(s, outputs[i], dim, 0, length - reach, 1);
            tn_tensor *later = tn_slice(s, outputs[i], dim, reach, length, 1);
            if (i == 0)
                wins = tn_bitwise_or(s, compose_binary(s, job->data, later, earlier),
                                     tn_ne(s, later, later));
            tn_tensor *settled = tn_slice(s, outputs[i], dim, 0, reach, 1);
            outputs[i] = tn_cat(s, INPUTS(settled, tn_where(s, wins, later, earlier)), dim);
        }
    }
    return tn_scope_status(s);
}

static tn_status running_gradient(tn_scope *s, const tn_job *job, const tn_derivation *d) {
    return give_gradient(s, d,
                         tn_scatter_add(s, filled_like(s, d->inputs[0], 0), rule_dim(job),
                                        d->outputs[1], d->output_gradients[0]));
}

static tn_status diff_shapes(tn_job *job) {
    const int dim = rule_slicing_dim(job);
    const int64_t n = tn_job_int(job, "n");
    if (n < 0) tn_fail(job->scope, TN_ERROR_ARGUMENT, "n cannot be negative, as %" PRId64 " is", n);
    if (dim < 0 || n < 0) return tn_scope_status(job->scope);
    job->outputs[0]->shape = job->inputs[0]->shape;
    int64_t *size = &job->outputs[0]->shape.size[dim];
    if (*size != TN_UNKNOWN) *size = *size > n ? *size - n : 0;
    return TN_OK;
}

static tn_status decompose_diff(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                tn_tensor **outputs) {
    const int dim = rule_dim(job);
    tn_tensor *x = inputs[0];
    for (int64_t n = tn_job_int(job, "n"); n > 0 && tn_size(x, dim) > 0; n--)
        x = (job->dtype == TN_BOOL ? tn_ne : tn_sub)(s, tn_slice(s, x, dim, 1, INT64_MAX, 1),
                                                     tn_slice(s, x, dim, 0, -1, 1));
    return compose_finish(s, job, x, outputs);
}

#define RUNNING(comparison)                                                                        \
    .inputs = "input", .output_count = 2, ATTRIBUTES(INT_ATTR("dim", 0)),                          \
    .flags = TN_OP_PREFER_DECOMPOSITION, .types = rule_values_then_indices,                        \
    .shapes = rule_same_shape_along_dim, .decompose = decompose_running, .data = (comparison),     \
    .cases = "[N]; [3,N] dim=1; [2,5,N] dim=-2; []; [0,3] dim=1", .gradient = running_gradient,    \
    .saves = "result1"

const tn_op_def *const running_ops[] = {
    OPERATOR(.name = "cummax",
             .summary = "The largest value so far along dim, and its last i64 index. A NaN wins.",
             RUNNING("ge")),
    OPERATOR(.name = "cummin",
             .summary = "The smallest value so far along dim, and its last i64 index. A NaN wins.",
             RUNNING("le")),
    OPERATOR(.name = "diff",
             .summary = "input[i + 1] - input[i] along dim, n times over; of bools, whether they "
                        "differ.",
             .inputs = "input", ATTRIBUTES(INT_ATTR("n", 1), INT_ATTR("dim", -1)),
             .flags = TN_OP_PREFER_DECOMPOSITION | TN_OP_KEEPS_ORDER, .shapes = diff_shapes,
             .decompose = decompose_diff, .cases = "[N]; [5,N] dim=0 n=2; [2,3] n=0",
             WITHIN(2, "a rounding for each difference"), .gradient_name = "SubBackward0"),
    NULL,
};

tn_tensor *tn_cummax(tn_scope *s, tn_tensor *x, int dim, tn_tensor **indices) {
    return call_for_pair(s, "cummax", x, ATTRS(tn_attr_int("dim", dim)), indices);
}

tn_tensor *tn_cummin(tn_scope *s, tn_tensor *x, int dim, tn_tensor **indices) {
    return call_for_pair(s, "cummin", x, ATTRS(tn_attr_int("dim", dim)), indices);
}

tn_tensor *tn_diff(tn_scope *s, tn_tensor *x, int64_t n, int dim, tn_tensor *prepend,
                   tn_tensor *append) {
    uint64_t mark = tn_mark(s);
    if (n > 0 && prepend != TN_NONE) x = tn_cat(s, INPUTS(prepend, x), dim);
    if (n > 0 && append != TN_NONE) x = tn_cat(s, INPUTS(x, append), dim);
    return tn_drop_since(
        s, mark,
        tn_apply(s, "diff", INPUTS(x), ATTRS(tn_attr_int("n", n), tn_attr_int("dim", dim))));
}
