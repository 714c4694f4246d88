/* Short runs of calls that several families use. They work on symbolic sizes too. */
#include <math.h>

#include "plugins/pytorch/ops/ops.h"

tn_tensor *size_of(tn_scope *s, tn_tensor *x, int dim) {
    int rank = tn_ndim(x);
    if (dim >= -rank && dim < rank && tn_size(x, dim) != TN_UNKNOWN)
        return tn_int(s, tn_size(x, dim));
    return tn_select(s, tn_shape_tensor(s, x), 0, dim);
}

int64_t known_size(tn_scope *s, tn_tensor *x, int dim) {
    if (tn_size(x, dim) != TN_UNKNOWN) return tn_size(x, dim);
    tn_fail(s, TN_ERROR_STATE, "the size of dimension %d must be known", dim);
    return 1;
}

tn_tensor *vector_of(tn_scope *s, tn_tensor *const *elements, int count) {
    int64_t values[2 * TN_MAX_RANK];
    tn_tensor *pieces[2 * TN_MAX_RANK];
    bool is_known[2 * TN_MAX_RANK], all_known = true;
    for (int i = 0; i < count; i++) {
        is_known[i] = read_known(s, elements[i], i, &values[i], TN_I64, 1, 1) == 1;
        all_known &= is_known[i];
    }
    if (all_known) return tn_ints(s, values, count);
    for (int i = 0; i < count; i++)
        pieces[i] = is_known[i] ? INTS(s, values[i]) : tn_reshape(s, elements[i], TN_DIMS(1));
    return count == 1 ? pieces[0] : tn_cat(s, pieces, count, 0);
}

tn_tensor *slice_between(tn_scope *s, tn_tensor *x, int dim, tn_tensor *start, tn_tensor *end) {
    return tn_apply(s, "slice", INPUTS(x, VECTOR(s, start), VECTOR(s, end)),
                    ATTRS(tn_attr_ints("dims", &(int64_t){dim}, 1)));
}

tn_tensor *expand_as(tn_scope *s, tn_tensor *x, tn_tensor *like) {
    tn_dims own = tn_shape(x), wanted = tn_shape(like);
    if (!knows_shape(like)) return APPLY(s, "expand", x, tn_shape_tensor(s, like));
    return tn_dims_equal(&own, &wanted) ? x : tn_expand(s, x, wanted);
}

tn_tensor *reshape_as(tn_scope *s, tn_tensor *x, tn_tensor *like) {
    return APPLY(s, "reshape", x, tn_shape_tensor(s, like));
}

tn_tensor *filled_as(tn_scope *s, double value, tn_tensor *like) {
    return expand_as(s, tn_scalar(s, value, tn_dtype_of(like)), like);
}

tn_tensor *as_floats(tn_scope *s, tn_tensor *x) {
    return tn_dtype_in(tn_dtype_of(x), TN_DTYPES_FLOAT) ? x : cast_to(s, x, TN_F32);
}

tn_dims dims_between(int first, int end) {
    tn_dims dims = {0};
    for (int dim = first; dim < end && dims.rank < TN_MAX_RANK; dim++) dims.size[dims.rank++] = dim;
    return dims;
}

/* The root has no slope at 0, where PyTorch's norms have a gradient of 0. */
static tn_tensor *root_of(tn_scope *s, tn_tensor *total, double p) {
    tn_tensor *is_zero = tn_eq(s, total, tn_int(s, 0));
    tn_tensor *safe = tn_where(s, is_zero, tn_int(s, 1), total);
    tn_tensor *root = p == 2 ? tn_sqrt(s, safe) : tn_pow(s, safe, tn_float(s, 1 / p));
    return tn_where(s, is_zero, tn_float(s, p > 0 ? 0 : INFINITY), root);
}

tn_tensor *vector_norm(tn_scope *s, tn_tensor *x, double p, tn_dims dims, bool keepdim) {
    tn_tensor *wide = widened(s, x), *norm;
    if (p == 0)
        norm = tn_sum(s, tn_ne(s, x, tn_int(s, 0)), dims, keepdim);
    else if (p == 1)
        norm = tn_sum(s, tn_abs(s, wide), dims, keepdim);
    else if (p == 2)
        norm = root_of(s, tn_sum(s, tn_mul(s, wide, wide), dims, keepdim), p);
    else if (isinf(p))
        norm = (p > 0 ? tn_amax : tn_amin)(s, tn_abs(s, x), dims, keepdim);
    else
        norm = root_of(s, tn_sum(s, tn_pow(s, tn_abs(s, wide), tn_float(s, p)), dims, keepdim), p);
    return cast_to(s, norm, tn_dtype_of(x));
}

tn_tensor *aten_unary(aten_call *c) { return c->op->unary(c->s, c->x); }

tn_tensor *aten_binary(aten_call *c) {
    tn_tensor *a = arg_tensor(c, c->parameters[0].name), *b = arg_tensor(c, c->parameters[1].name);
    return c->op->binary(c->s, a, b);
}

tn_tensor *aten_identity(aten_call *c) {
    c->is_complex = c->parameters[0].value.cell && c->parameters[0].value.cell->is_complex;
    return c->x;
}
