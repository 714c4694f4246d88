/* The reverse of broadcasting, which gradients need. */
#include "lib/ops/gradient.h"

/* The dimensions of `from` that broadcasting from `to` would have made. False if that depends on a
 * size that is not known, or if it could not have made `from` at all. */
static bool broadcast_dims(const tn_dims *from, const tn_dims *to, tn_dims *dims) {
    int added = from->rank - to->rank;
    *dims = TN_DIMS();
    if (to->rank < 0 || added < 0) return false;
    for (int i = 0; i < from->rank; i++) {
        int64_t size = i < added ? 1 : to->size[i - added];
        if (size == TN_UNKNOWN || (size != 1 && rule_sizes_differ(size, from->size[i])))
            return false;
        if (size == 1 && from->size[i] != 1) dims->size[dims->rank++] = i;
    }
    return true;
}

static tn_tensor *sum_over(tn_scope *s, tn_tensor *x, const tn_dims *dims, const tn_dims *shape) {
    bool only_leading = dims->rank == tn_ndim(x) - shape->rank &&
                        (!dims->rank || dims->size[dims->rank - 1] == dims->rank - 1);
    if (only_leading) return dims->rank ? tn_sum(s, x, *dims, false) : x;
    return tn_reshape(s, dims->rank ? tn_sum(s, x, *dims, true) : x, *shape);
}

static tn_status sum_to_shapes(tn_job *job) {
    return rule_host_shape(job, 1, &job->outputs[0]->shape);
}

static tn_status sum_to(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                        tn_tensor **outputs) {
    const tn_dims *from = &job->inputs[0]->shape, *to = &job->outputs[0]->shape;
    tn_dims dims;
    if (!broadcast_dims(from, to, &dims))
        return tn_fail(s, TN_ERROR_SHAPE, "%s does not broadcast to %s", tn_dims_text(to).text,
                       tn_dims_text(from).text);
    outputs[0] = sum_over(s, inputs[0], &dims, to);
    return tn_scope_status(s);
}

static tn_status sum_to_gradient(tn_scope *s, const tn_job *job, const tn_derivation *d) {
    (void)job;
    d->input_gradients[0] = expand_like(s, d->output_gradients[0], d->inputs[0]);
    return tn_scope_status(s);
}

const tn_op_def *const sum_to_size_ops[] = {
    OPERATOR(.name = "sum_to_size", .inputs = "input sizes#",
             .summary = "Sums over the dimensions that broadcasting from sizes would make.",
             .flags = TN_OP_EVALUATED | TN_OP_LATE_BOUND, .dtypes = TN_DTYPES_FLOAT,
             .shapes = sum_to_shapes, .decompose = sum_to, .gradient = sum_to_gradient,
             .cases = "[2,3,4]:1..2 {3,1}; [2,3] {2,3}", .tolerance = 8,
             .tolerance_reason = "the order of a sum is free"),
    NULL};

tn_tensor *sum_to_shape_of(tn_scope *s, tn_tensor *x, tn_tensor *like) {
    tn_dims from = tn_shape(x), to = tn_shape(like), dims;
    if (x && like && broadcast_dims(&from, &to, &dims)) return sum_over(s, x, &dims, &to);
    return compose_binary(s, "sum_to_size", x, tn_shape_tensor(s, like));
}
