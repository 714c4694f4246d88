/* Running sums and products along one dimension. */
#include "lib/ops/elementwise/formula.h"

/* job->data names the operator that combines two elements. After the round for `reach`, each
 * element has been combined with the 2 * reach - 1 before it. */
static tn_status decompose_scan(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                tn_tensor **outputs) {
    int dim = rule_dim(job);
    int64_t length = tn_size(inputs[0], dim);
    tn_tensor *x = compose_widen(s, inputs[0]);
    for (int64_t reach = 1; reach < length; reach *= 2) {
        tn_tensor *rest = compose_binary(s, job->data, tn_slice(s, x, dim, 0, length - reach, 1),
                                         tn_slice(s, x, dim, reach, length, 1));
        x = tn_cat(s, INPUTS(tn_slice(s, x, dim, 0, reach, 1), rest), dim);
    }
    return compose_finish(s, job, x, outputs);
}

static tn_status cumsum_gradient(tn_scope *s, const tn_job *job, const tn_derivation *d) {
    int dim = rule_dim(job);
    tn_tensor *totals = tn_cumsum(s, tn_flip(s, d->output_gradients[0], TN_DIMS(dim)), dim);
    return give_gradient(s, d, tn_flip(s, totals, TN_DIMS(dim)));
}

#define SCAN(combine)                                                                              \
    .inputs = "input", .flags = TN_OP_AUTOCAST_WIDE, ATTRIBUTES(INT_ATTR("dim", 0)),               \
    .dtypes = TN_DTYPES_FLOAT | TN_DTYPE_BIT(TN_I64), .types = rule_accumulate,                    \
    .shapes = rule_same_shape_along_dim, .decompose = decompose_scan, .data = (combine)

const tn_op_def *const scan_ops[] = {
    OPERATOR(.name = "cumsum",
             .summary = "Running sums along dim. Integers and bools are summed as i64.",
             SCAN("add"), .cases = "[N]; [3,N] dim=1; [2,5,N] dim=-2; []; [0,3] dim=1",
             WITHIN(16, "terms may be added in any order, in f32 or better"),
             .gradient = cumsum_gradient),
    OPERATOR(.name = "cumprod",
             .summary = "Running products along dim. Integers and bools are multiplied as i64.",
             SCAN("mul"), .cases = "[9]; [N,7] dim=1; [2,5,N] dim=-2; []; [0,3] dim=1",
             WITHIN(8, "half an epsilon for each of up to 16 factors")),
    NULL,
};

tn_tensor *tn_cumsum(tn_scope *s, tn_tensor *x, int dim) {
    return tn_apply(s, "cumsum", INPUTS(x), ATTRS(tn_attr_int("dim", dim)));
}

tn_tensor *tn_cumprod(tn_scope *s, tn_tensor *x, int dim) {
    return tn_apply(s, "cumprod", INPUTS(x), ATTRS(tn_attr_int("dim", dim)));
}
