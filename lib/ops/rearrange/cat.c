/* Joining tensors: cat and stack. */
#include "lib/ops/gradient.h"

/* PyTorch leaves an empty vector out of a join, whatever the others' shapes. */
static bool is_empty_vector(const tn_dims *shape) {
    return shape->rank == 1 && shape->size[0] == 0;
}

static tn_status cat_types(tn_job *job) {
    if (job->input_count == 0 || !tn_operand_present(job->inputs[0]))
        return tn_fail(job->scope, TN_ERROR_ARGUMENT, "needs at least one tensor");
    return rule_promote(job);
}

static tn_status cat_shapes(tn_job *job) {
    tn_dims *joined = &job->outputs[0]->shape;
    int first = 0;
    while (first < job->input_count && is_empty_vector(&job->inputs[first]->shape)) first++;
    *joined = first < job->input_count ? job->inputs[first]->shape : TN_DIMS(0);
    if (first == job->input_count) return TN_OK;
    if (joined->rank == 0)
        return tn_fail(job->scope, TN_ERROR_SHAPE, "cannot join tensors of rank 0; use tn_stack");
    int dim = tn_wrap_dim(job->scope, tn_job_int(job, "dim"), joined->rank);
    for (int i = first + 1; i < job->input_count && dim >= 0; i++) {
        const tn_dims *shape = &job->inputs[i]->shape;
        if (is_empty_vector(shape)) continue;
        bool fits = shape->rank == joined->rank;
        for (int d = 0; fits && d < shape->rank; d++) {
            fits = d == dim || !rule_sizes_differ(joined->size[d], shape->size[d]);
            joined->size[d] = d == dim ? rule_add_sizes(job->scope, joined->size[d], shape->size[d])
                                       : rule_known_size(joined->size[d], shape->size[d]);
        }
        if (!fits)
            return tn_fail(
                job->scope, TN_ERROR_SHAPE, "%s and %s (tensor %d) may differ only in dimension %d",
                tn_dims_text(&job->inputs[first]->shape).text, tn_dims_text(shape).text, i, dim);
    }
    return tn_scope_status(job->scope);
}

static tn_status cat_gradient(tn_scope *s, const tn_job *job, const tn_derivation *d) {
    tn_tensor *g = d->output_gradients[0];
    int dim = is_empty_vector(&job->outputs[0]->shape)
                  ? 0
                  : tn_wrap_dim(s, tn_job_int(job, "dim"), tn_ndim(g));
    int64_t start = 0;
    tn_tensor *running = NULL; /* the start, from the first unknown size on */
    for (int i = 0; i < job->input_count; i++) {
        tn_tensor *x = d->inputs[i];
        int64_t size = tn_size(x, dim);
        if (is_empty_vector(&job->inputs[i]->shape)) {
            if (d->needed[i]) d->input_gradients[i] = filled_like(s, x, 0);
        } else if (!running && size != TN_UNKNOWN) {
            if (d->needed[i]) d->input_gradients[i] = tn_slice(s, g, dim, start, start + size, 1);
            start += size;
        } else {
            tn_tensor *first = running ? running : tn_int(s, start);
            running = tn_add(s, first, size_as_tensor(s, x, dim));
            if (d->needed[i]) d->input_gradients[i] = slice_between(s, g, dim, first, running);
        }
    }
    return tn_scope_status(s);
}

const tn_op_def *const cat_ops[] = {
    OPERATOR(.name = "cat",
             .summary = "The tensors joined along dim. One of shape [0] is left out, whatever the "
                        "others' rank.",
             .inputs = "tensors*", ATTRIBUTES(INT_ATTR("dim", 0)),
             .flags = TN_OP_PRIMITIVE | TN_OP_MOVES_ELEMENTS, .types = cat_types,
             .dtypes =
                 TN_DTYPES_COMPUTE | TN_DTYPE_BIT(TN_F8_E5M2), /* whose infinities no cast gives */
             .shapes = cat_shapes,
             .cases = "[N] [3]; [2,N] [1,N] [3,N]; [3,N] [3,2] dim=1; [2,1,N] [2,0,N] [2,3,N] "
                      "dim=-2; [2,3]; [0] [2,3] dim=1",
             .gradient = cat_gradient),
    NULL,
};

tn_tensor *tn_cat(tn_scope *s, tn_tensor *const *tensors, int count, int dim) {
    if (tensors && count > 0)
        return tn_apply(s, "cat", tensors, count, ATTRS(tn_attr_int("dim", dim)));
    tn_fail(s, TN_ERROR_ARGUMENT, "cat: needs at least one tensor");
    return NULL;
}

tn_tensor *tn_stack(tn_scope *s, tn_tensor *const *tensors, int count, int dim) {
    if (!tensors || count < 1) tn_fail(s, TN_ERROR_ARGUMENT, "stack: needs at least one tensor");
    if (tn_scope_status(s) != TN_OK) return NULL;
    uint64_t mark = tn_mark(s);
    tn_tensor **slices = tn_scope_alloc(s, (size_t)count, sizeof *slices);
    for (int i = 0; slices && i < count; i++) slices[i] = tn_unsqueeze(s, tensors[i], dim);
    tn_tensor *stacked = with_gradient_name(s, tn_cat(s, slices, count, dim), "StackBackward0");
    tn_fail_context(s, "stack");
    return tn_drop_since(s, mark, stacked);
}
