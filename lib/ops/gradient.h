/* What the gradients of the built-in operators share. All of it works on unknown sizes. */
#ifndef TENON_LIB_OPS_GRADIENT_H
#define TENON_LIB_OPS_GRADIENT_H

#include "lib/ops/wrapper.h"

/* For the first input: the output's gradient as it is, that in the input's shape, or zeros for
 * every input, as where the operator is a step function. */
tn_gradient gradient_unchanged, gradient_reshaped, gradient_zero;

/* For a linear operator that is its own transpose: the same call on the output's gradient. */
tn_gradient gradient_alike;

/* Ends a gradient that has only the first input's to give. */
tn_status give_gradient(tn_scope *s, const tn_derivation *d, tn_tensor *gradient);

/* One value, expanded to the dtype and shape of `like`, which may be a bare description. */
tn_tensor *filled_like(tn_scope *s, tn_tensor *like, double value);

/* `x` where the condition holds, or where it does not, and 0 elsewhere even if `x` is
 * not finite. */
tn_tensor *only_where(tn_scope *s, tn_tensor *condition, tn_tensor *x);
tn_tensor *except_where(tn_scope *s, tn_tensor *condition, tn_tensor *x);

/* The root of that degree, with the gradient that PyTorch gives a norm of 0: none. */
tn_tensor *root_flat_at_zero(tn_scope *s, tn_tensor *x, double degree);

/* The transpose of index_select from `like`: zeros in its shape, with each slice of `x` added where
 * the index, which may count from the end, says. */
tn_tensor *add_at_indices(tn_scope *s, tn_tensor *like, int dim, tn_tensor *index, tn_tensor *x);

/* Whether calls on `x` are being taped, for a wrapper whose gradient needs other steps. */
bool is_taped(const tn_scope *s, const tn_tensor *x);

/* `given`, unless that is NULL: then what the operator's gradient is called. */
const char *tape_name_of(const tn_op *op, const char *given);

/* Gives `result`, which a call of this scope has just made or written, with PyTorch's name for its
 * gradient function. The name must be a literal. */
tn_tensor *with_gradient_name(tn_scope *s, tn_tensor *result, const char *name);

/* The same, with a name that is put together, and only if it is needed. */
tn_tensor *with_formatted_name(tn_scope *s, tn_tensor *result, const char *pattern, ...)
    TN_PRINTF(3, 4);

/* For a gradient in a recording that needs sizes which are not known yet: records a late-bound node
 * that makes the call again once they are, and differentiates it. */
tn_gradient gradient_deferred;

#endif
