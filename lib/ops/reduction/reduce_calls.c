/* The public calls of reductions. */
#include "lib/ops/gradient.h"

static tn_tensor *reduce(tn_scope *s, const char *op, tn_tensor *x, tn_dims dims, bool keepdim) {
    return check_dims(s, op, &dims) ? compose_reduce(s, op, x, dims, keepdim) : NULL;
}

tn_tensor *tn_sum(tn_scope *s, tn_tensor *x, tn_dims dims, bool keepdim) {
    return with_gradient_name(s, reduce(s, "sum", x, dims, keepdim),
                              dims.rank || keepdim ? "SumBackward1" : "SumBackward0");
}

tn_tensor *tn_prod(tn_scope *s, tn_tensor *x, tn_dims dims, bool keepdim) {
    return with_gradient_name(s, reduce(s, "prod", x, dims, keepdim),
                              dims.rank || keepdim ? "ProdBackward1" : "ProdBackward0");
}

tn_tensor *tn_mean(tn_scope *s, tn_tensor *x, tn_dims dims, bool keepdim) {
    return with_gradient_name(s, reduce(s, "mean", x, dims, keepdim),
                              dims.rank || keepdim ? "MeanBackward1" : "MeanBackward0");
}

tn_tensor *tn_logsumexp(tn_scope *s, tn_tensor *x, tn_dims dims, bool keepdim) {
    return reduce(s, "logsumexp", x, dims, keepdim);
}

tn_tensor *tn_var(tn_scope *s, tn_tensor *x, tn_dims dims, double correction, bool keepdim) {
    if (!check_dims(s, "var", &dims)) return NULL;
    return tn_apply(s, "var", INPUTS(x),
                    ATTRS(tn_attr_ints("dims", dims.size, dims.rank),
                          tn_attr_int("keepdim", keepdim),
                          tn_attr_float("correction", correction)));
}

/* A variance may be too large for 16 bits where its root is not. */
tn_tensor *tn_std(tn_scope *s, tn_tensor *x, tn_dims dims, double correction, bool keepdim) {
    uint64_t mark = tn_mark(s);
    tn_tensor *root =
        root_flat_at_zero(s, tn_var(s, compose_widen(s, x), dims, correction, keepdim), 2);
    root = with_gradient_name(s, tn_to(s, root, tn_dtype_of(x), NULL), "StdBackward0");
    return tn_drop_since(s, mark, root);
}

tn_tensor *tn_any(tn_scope *s, tn_tensor *x, tn_dims dims, bool keepdim) {
    uint64_t mark = tn_mark(s);
    return tn_drop_since(s, mark, reduce(s, "amax", tn_to(s, x, TN_BOOL, NULL), dims, keepdim));
}

tn_tensor *tn_all(tn_scope *s, tn_tensor *x, tn_dims dims, bool keepdim) {
    uint64_t mark = tn_mark(s);
    return tn_drop_since(s, mark, reduce(s, "amin", tn_to(s, x, TN_BOOL, NULL), dims, keepdim));
}

/* The operators have an answer for no elements, as models need. PyTorch's functions have none. */
static tn_tensor *extreme(tn_scope *s, const char *op, tn_tensor *x, tn_dims dims, bool keepdim) {
    bool nothing = x && x != TN_NONE && dims.rank == 0 && tn_numel(x) == 0;
    for (int i = 0, rank = tn_ndim(x); i < dims.rank && i < TN_MAX_RANK; i++)
        if (dims.size[i] >= -rank && dims.size[i] < rank && tn_size(x, (int)dims.size[i]) == 0)
            nothing = true;
    if (!nothing) return reduce(s, op, x, dims, keepdim);
    tn_dims shape = tn_shape(x);
    tn_fail(s, TN_ERROR_SHAPE, "%s: %s has no elements to choose from", op,
            tn_dims_text(&shape).text);
    return NULL;
}

tn_tensor *tn_amax(tn_scope *s, tn_tensor *x, tn_dims dims, bool keepdim) {
    return extreme(s, "amax", x, dims, keepdim);
}

tn_tensor *tn_amin(tn_scope *s, tn_tensor *x, tn_dims dims, bool keepdim) {
    return extreme(s, "amin", x, dims, keepdim);
}

tn_tensor *tn_max(tn_scope *s, tn_tensor *x) {
    return with_gradient_name(s, tn_amax(s, x, TN_DIMS(), false), "MaxBackward1");
}

tn_tensor *tn_min(tn_scope *s, tn_tensor *x) {
    return with_gradient_name(s, tn_amin(s, x, TN_DIMS(), false), "MinBackward1");
}

static tn_tensor *position_of(tn_scope *s, const char *op, tn_tensor *x, int dim, bool keepdim) {
    return tn_apply(s, op, INPUTS(x),
                    ATTRS(tn_attr_int("dim", dim), tn_attr_int("keepdim", keepdim)));
}

tn_tensor *tn_argmax(tn_scope *s, tn_tensor *x, int dim, bool keepdim) {
    return position_of(s, "argmax", x, dim, keepdim);
}

tn_tensor *tn_argmin(tn_scope *s, tn_tensor *x, int dim, bool keepdim) {
    return position_of(s, "argmin", x, dim, keepdim);
}

tn_tensor *tn_argmax_flat(tn_scope *s, tn_tensor *x) {
    uint64_t mark = tn_mark(s);
    return tn_drop_since(s, mark, tn_argmax(s, tn_flatten(s, x, 0, -1), 0, false));
}

tn_tensor *tn_argmin_flat(tn_scope *s, tn_tensor *x) {
    uint64_t mark = tn_mark(s);
    return tn_drop_since(s, mark, tn_argmin(s, tn_flatten(s, x, 0, -1), 0, false));
}

/* Unlike that of amax, the gradient goes to the one element that the index names. */
static tn_tensor *extreme_along(tn_scope *s, bool largest, tn_tensor *x, int dim, bool keepdim,
                                tn_tensor **indices) {
    const char *position = largest ? "argmax" : "argmin";
    uint64_t mark = tn_mark(s);
    tn_tensor *values;
    if (is_taped(s, x)) {
        values = tn_gather(s, x, dim, position_of(s, position, x, dim, true));
        if (!keepdim) values = tn_clone(s, tn_squeeze(s, values, TN_DIMS(dim)));
        with_gradient_name(s, values, largest ? "MaxBackward0" : "MinBackward0");
    } else {
        values = extreme(s, largest ? "amax" : "amin", x, TN_DIMS(dim), keepdim);
    }
    tn_drop_since(s, mark, values);
    if (indices) *indices = position_of(s, position, x, dim, keepdim);
    return tn_scope_status(s) == TN_OK ? values : NULL;
}

tn_tensor *tn_max_dim(tn_scope *s, tn_tensor *x, int dim, bool keepdim, tn_tensor **indices) {
    return extreme_along(s, true, x, dim, keepdim, indices);
}

tn_tensor *tn_min_dim(tn_scope *s, tn_tensor *x, int dim, bool keepdim, tn_tensor **indices) {
    return extreme_along(s, false, x, dim, keepdim, indices);
}

/* Reads whether all of `truths` hold, and drops what was made since `mark`. */
static bool all_hold(tn_scope *s, uint64_t mark, tn_tensor *truths) {
    bool result = false;
    tn_to_host(s, tn_all(s, truths, TN_DIMS(), false), &result, sizeof result, TN_BOOL);
    tn_drop_since(s, mark, NULL);
    return result;
}

bool tn_allclose(tn_scope *s, tn_tensor *a, tn_tensor *b, double rtol, double atol,
                 bool equal_nan) {
    uint64_t mark = tn_mark(s);
    return all_hold(s, mark, tn_isclose(s, a, b, rtol, atol, equal_nan));
}

bool tn_equal(tn_scope *s, tn_tensor *a, tn_tensor *b) {
    if (!check_tensor(s, "equal", a) || !check_tensor(s, "equal", b)) return false;
    tn_dims a_shape = tn_shape(a), b_shape = tn_shape(b);
    if (!tn_is_symbolic(a) && !tn_is_symbolic(b) && !tn_dims_equal(&a_shape, &b_shape))
        return false;
    uint64_t mark = tn_mark(s);
    return all_hold(s, mark, tn_eq(s, a, b));
}
