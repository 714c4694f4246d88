/* Short runs of calls that several families use. They work on symbolic sizes too. */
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

tn_tensor *places_in(tn_scope *s, tn_tensor *x) {
    return reshape_as(s, count_to(s, size_of(s, tn_flatten(s, x, 0, -1), 0)), x);
}

tn_tensor *with_values_at(tn_scope *s, tn_tensor *x, tn_tensor *places, tn_tensor *values) {
    tn_tensor *flat = APPLY(s, "scatter", tn_flatten(s, x, 0, -1), tn_flatten(s, places, 0, -1),
                            tn_flatten(s, values, 0, -1));
    return reshape_as(s, flat, x);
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
