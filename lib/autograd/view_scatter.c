/* as_strided_scatter: a tensor with new values in one of its views. A recording makes it of a write
 * to a view, and a plan runs it in place, at the cost of the view. */
#include "lib/autograd/tape.h"
#include "lib/ops/view/view.h"

static tn_status check_view(tn_job *job) {
    const tn_dims *whole = &job->inputs[0]->shape, *part = &job->inputs[1]->shape;
    tn_dims strides = tn_job_dims(job, "strides");
    int64_t last = tn_job_int(job, "offset"), count = tn_dims_product(whole), reach;
    bool fits = count != TN_UNKNOWN && last >= 0 && strides.rank == part->rank;
    for (int i = 0; fits && i < part->rank; i++)
        fits = part->size[i] > 0 && strides.size[i] >= 0 &&
               !__builtin_mul_overflow(part->size[i] - 1, strides.size[i], &reach) &&
               !__builtin_add_overflow(last, reach, &last);
    job->outputs[0]->shape = *whole;
    if (fits && last < count && tn_dtype_bits(job->dtype) >= 8) return TN_OK;
    return tn_fail(job->scope, TN_ERROR_SHAPE, "%s with strides %s is no view of %s",
                   tn_dims_text(part).text, tn_dims_text(&strides).text, tn_dims_text(whole).text);
}

/* For a file format that has only the scatter by indices. */
static tn_tensor *scatter_by_places(tn_scope *s, const tn_job *job, tn_tensor *const *inputs) {
    tn_dims strides = tn_job_dims(job, "strides");
    tn_tensor *places = tn_int(s, tn_job_int(job, "offset"));
    for (int i = 0; i < strides.rank; i++) {
        tn_tensor *steps = compose_unary(s, "arange", tn_int(s, tn_size(inputs[1], i)));
        places =
            tn_add(s, tn_unsqueeze(s, places, -1), tn_mul(s, steps, tn_int(s, strides.size[i])));
    }
    return with_values_at(s, inputs[0], places, inputs[1]);
}

static tn_status scatter_view(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                              tn_tensor **outputs) {
    if (s->recorder) {
        outputs[0] = scatter_by_places(s, job, inputs);
        return s->status;
    }
    tn_tensor *const *targets = ((const call *)job)->targets;
    bool is_in_place = targets && tensors_are_same_view(targets[0], inputs[0]);
    tn_tensor *whole = inputs[0];
    if (!is_in_place && s->activity.in_plan) whole = tensor_move(s, whole, scope_device(s));
    if (!is_in_place) whole = tape_copy(s, copy_contiguous(s, whole), whole);
    if (!whole) return s->status;
    tn_tensor *part =
        tensor_view(s, whole, &inputs[1]->operand.shape, tn_job_dims(job, "strides").size,
                    whole->offset + tn_job_int(job, "offset"));
    if (part) tensor_set_base(part, whole);
    tn_copy_(s, part, inputs[1]);
    outputs[0] = is_in_place ? tensor_alias(s, whole) : whole;
    return s->status;
}

const tn_op_def *const view_scatter_ops[] = {
    OPERATOR(.name = "as_strided_scatter", .inputs = "input source",
             ATTRIBUTES(INTS_ATTR("strides"), INT_ATTR("offset", 0)),
             .summary = "A copy of input with source in the view that has the shape of source and "
                        "these strides and offset, which count the elements of input row by row.",
             .flags = TN_OP_EVALUATED, .dtypes = ANY_DTYPE, .shapes = check_view,
             .decompose = scatter_view),
    NULL};
