/* What a norm over many tensors starts from, as one operator, so that a device can take them all at
 * once. */
#include <math.h>

#include "lib/ops/elementwise/formula.h"

static tn_status power_sum_types(tn_job *job) {
    if (job->input_count == 0 || !tn_operand_present(job->inputs[0]) ||
        !(tn_job_float(job, "p") > 0))
        return tn_fail(job->scope, TN_ERROR_ARGUMENT, "it needs a tensor, and a positive p");
    rule_promote(job);
    job->outputs[0]->dtype = tn_promote_types(job->dtype, TN_F32);
    return tn_scope_status(job->scope);
}

static tn_status power_sum_shapes(tn_job *job) {
    job->outputs[0]->shape.rank = 0;
    return TN_OK;
}

static tn_tensor *part_of(tn_scope *s, tn_tensor *x, double p) {
    x = compose_widen(s, x);
    if (p == INFINITY && tn_numel(x) != 0) return tn_max(s, tn_abs(s, x));
    x = p == 2 ? tn_mul(s, x, x) : tn_pow(s, tn_abs(s, x), tn_float(s, p));
    return tn_sum(s, x, TN_DIMS(), false);
}

static tn_status power_sum_decompose(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                     tn_tensor **outputs) {
    const double p = tn_job_float(job, "p");
    for (int i = 0; i < job->input_count; i++) {
        const uint64_t mark = tn_mark(s);
        tn_tensor *total = part_of(s, inputs[i], p);
        if (i > 0) total = (p == INFINITY ? tn_maximum : tn_add)(s, outputs[0], total);
        outputs[0] = tn_drop_since(s, mark, total);
    }
    return tn_scope_status(s);
}

const tn_op_def *const power_sum_ops[] = {
    OPERATOR(.name = "power_sum",
             .summary = "The sum of |x|^p over all elements of all tensors, in at least f32. An "
                        "infinite p gives the largest |x|, or NaN.",
             .inputs = "tensors*", ATTRIBUTES(FLOAT_ATTR("p", 2)),
             .flags = TN_OP_PREFER_DECOMPOSITION | TN_OP_STOPS_GRADIENT, .dtypes = TN_DTYPES_FLOAT,
             .types = power_sum_types, .shapes = power_sum_shapes, .decompose = power_sum_decompose,
             .cases = "[N] [3,5] []; [2,N] [0] [7] p=inf; [N] [9] p=3",
             WITHIN(32, "a power, and a sum in any order")),
    NULL};
