/* What the gradients of the built-in operators share. */
#include "lib/ops/gradient.h"

#include "core/base/scope.h"

bool is_taped(const tn_scope *s, const tn_tensor *x) {
    return s && scope_tapes(s) && tn_requires_grad(x);
}

tn_status give_gradient(tn_scope *s, const tn_derivation *d, tn_tensor *gradient) {
    d->input_gradients[0] = gradient;
    return tn_scope_status(s);
}

tn_status gradient_unchanged(tn_scope *s, const tn_job *job, const tn_derivation *d) {
    (void)job;
    return give_gradient(s, d, d->output_gradients[0]);
}

tn_status gradient_reshaped(tn_scope *s, const tn_job *job, const tn_derivation *d) {
    (void)job;
    return give_gradient(s, d, reshape_like(s, d->output_gradients[0], d->inputs[0]));
}

tn_status gradient_zero(tn_scope *s, const tn_job *job, const tn_derivation *d) {
    for (int i = 0; i < job->input_count; i++)
        if (d->needed[i]) d->input_gradients[i] = filled_like(s, d->inputs[i], 0);
    return tn_scope_status(s);
}

tn_status gradient_alike(tn_scope *s, const tn_job *job, const tn_derivation *d) {
    tn_tensor *inputs[] = {d->output_gradients[0], d->inputs[job->input_count - 1]};
    return tn_call(s, job->op, inputs, job->input_count, job->attrs, job->attr_count,
                   d->input_gradients, 1);
}

tn_tensor *filled_like(tn_scope *s, tn_tensor *like, double value) {
    tn_tensor *one = tn_scalar(s, value, tn_dtype_of(like));
    return tn_ndim(like) == 0 ? one : compose_binary(s, "expand", one, sizes_of(s, like));
}

tn_tensor *only_where(tn_scope *s, tn_tensor *condition, tn_tensor *x) {
    return tn_where(s, condition, x, tn_int(s, 0));
}

tn_tensor *except_where(tn_scope *s, tn_tensor *condition, tn_tensor *x) {
    return tn_where(s, condition, tn_int(s, 0), x);
}

tn_tensor *root_flat_at_zero(tn_scope *s, tn_tensor *x, double degree) {
    if (is_taped(s, x)) x = except_where(s, tn_eq(s, x, tn_int(s, 0)), x);
    return degree == 2 ? tn_sqrt(s, x) : compose_with_number(s, "pow", x, 1 / degree);
}

tn_tensor *add_at_indices(tn_scope *s, tn_tensor *like, int dim, tn_tensor *index, tn_tensor *x) {
    int rank = tn_ndim(index);
    x = rank ? tn_flatten(s, x, dim, dim + rank - 1) : tn_unsqueeze(s, x, dim);
    index = tn_flatten(s, index, 0, -1);
    for (int d = dim + 1; d < tn_ndim(like); d++) index = tn_unsqueeze(s, index, -1);
    index = compose_binary(s, "expand", index, sizes_of(s, x));
    return tn_apply(
        s, "scatter", INPUTS(filled_like(s, like, 0), index, x),
        ATTRS(tn_attr_int("dim", dim), tn_attr_int("wrap", 1), tn_attr_string("reduce", "sum")));
}
