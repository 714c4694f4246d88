/* Tiling a tensor. */
#include "lib/ops/gradient.h"

static tn_status repeat_shapes(tn_job *job) {
    const tn_dims *input = &job->inputs[0]->shape;
    tn_dims *output = &job->outputs[0]->shape;
    if (rule_host_shape(job, 1, output) != TN_OK || output->rank == TN_UNKNOWN)
        return tn_scope_status(job->scope);
    if (output->rank < input->rank)
        return tn_fail(job->scope, TN_ERROR_SHAPE, "%s needs at least %d counts, not %d",
                       tn_dims_text(input).text, input->rank, output->rank);
    int64_t *tiled = output->size + (output->rank - input->rank);
    for (int d = 0; d < input->rank; d++)
        tiled[d] = rule_multiply_sizes(job->scope, tiled[d], input->size[d]);
    return tn_scope_status(job->scope);
}

/* One dimension at a time, as [before, 1, the rest] expanded in the middle. */
static tn_status decompose_repeat(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                  tn_tensor **outputs) {
    const tn_dims *shape = &job->outputs[0]->shape, *input = &job->inputs[0]->shape;
    if (tn_dims_product(shape) == 0)
        return compose_finish(s, job, tn_empty(s, job->dtype, *shape), outputs);
    tn_dims counts;
    tn_job_host_ints(job, 1, &counts, NULL);
    tn_tensor *x = inputs[0];
    int64_t rest = 1;
    for (int d = shape->rank - 1, from = input->rank - 1; d >= 0; d--, from--) {
        if (from >= 0) rest *= input->size[from];
        if (counts.size[d] > 1)
            x = tn_expand(s, tn_reshape(s, x, TN_DIMS(-1, 1, rest)),
                          TN_DIMS(-1, counts.size[d], -1));
        rest *= counts.size[d];
    }
    return compose_finish(s, job, tn_reshape(s, x, *shape), outputs);
}

const tn_op_def *const repeat_ops[] = {
    OPERATOR(.name = "repeat",
             .summary = "The input tiled so many times along each dimension. Extra counts come "
                        "first, and add dimensions.",
             .inputs = "input repeats#", .flags = TN_OP_MOVES_ELEMENTS | TN_OP_PREFER_DECOMPOSITION,
             .shapes = repeat_shapes, .decompose = decompose_repeat,
             .cases = "[N] {3}; [2,N] {2,2}; [3,1] {2,1,4}; [2,3] {1,1}; [] {2}; [2,3] {0,2}"),
    NULL,
};

tn_tensor *tn_repeat(tn_scope *s, tn_tensor *x, tn_dims repeats) {
    uint64_t mark = tn_mark(s);
    return tn_drop_since(s, mark,
                         compose_binary(s, "repeat", x, dims_as_tensor(s, "repeat", repeats)));
}
