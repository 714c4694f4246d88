/* The view through which no gradient flows. */
#include "lib/ops/wrapper.h"

static bool same_strides(const tn_job *job, int64_t *offset) {
    for (int i = 0; i < job->inputs[0]->shape.rank; i++)
        job->outputs[0]->strides[i] = job->inputs[0]->strides[i];
    *offset = 0;
    return true;
}

const tn_op_def *const detach_ops[] = {
    OPERATOR(.name = "detach", .inputs = "input",
             .summary = "The same tensor, through which no gradient flows.",
             .flags = TN_OP_STOPS_GRADIENT, .dtypes = ANY_DTYPE, .shapes = rule_same_shape,
             .view = same_strides, .cases = "[2,N]"),
    NULL};

tn_tensor *tn_detach(tn_scope *s, tn_tensor *x) { return tn_apply(s, "detach", &x, 1, NO_ATTRS); }
