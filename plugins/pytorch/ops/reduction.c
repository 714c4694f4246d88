/* Reductions, running totals and norms. */
#include "plugins/pytorch/ops/ops.h"

typedef tn_tensor *reducer(tn_scope *s, tn_tensor *x, tn_dims dims, bool keepdim);

enum { SUM, PROD, MEAN, AMAX, AMIN, LOGSUMEXP, NANSUM, NANMEAN, ANY, ALL };

static tn_tensor *reduce(aten_call *c) {
    static reducer *const reducers[] = {tn_sum,       tn_prod,   tn_mean,    tn_amax, tn_amin,
                                        tn_logsumexp, tn_nansum, tn_nanmean, tn_any,  tn_all};
    tn_scope *s = c->s;
    int how = c->op->variant;
    tn_dtype dtype = arg_dtype(c, how >= ANY && tn_dtype_of(c->x) == TN_U8 ? TN_U8 : 0);
    tn_dims dims = arg_dims(c, "dim");
    tn_tensor *x = cast_to(s, c->x, dtype);
    /* For these two alone, an empty list of dimensions means none of them. */
    if (how >= ANY && has_arg(c, "dim") && dims.rank == 0)
        return cast_to(s, cast_to(s, x, TN_BOOL), dtype);
    return cast_to(s, reducers[how](s, x, dims, arg_flag(c, "keepdim")), dtype);
}

static tn_tensor *count_nonzero(aten_call *c) {
    return tn_count_nonzero(c->s, c->x, arg_dims(c, "dim"));
}

static tn_tensor *aminmax(aten_call *c) {
    tn_dims dims = arg_dims(c, "dim");
    bool keepdim = arg_flag(c, "keepdim");
    return aten_results(
        c, INPUTS(tn_amin(c->s, c->x, dims, keepdim), tn_amax(c->s, c->x, dims, keepdim)));
}

static tn_tensor *extreme_along(aten_call *c) {
    tn_tensor *indices = NULL;
    tn_tensor *values = (c->op->variant == AMAX ? tn_max_dim : tn_min_dim)(
        c->s, c->x, arg_axis(c, "dim"), arg_flag(c, "keepdim"), &indices);
    return aten_results(c, INPUTS(values, indices));
}

static tn_tensor *place_of_extreme(aten_call *c) {
    tn_scope *s = c->s;
    bool is_flat = !has_arg(c, "dim"), keepdim = arg_flag(c, "keepdim");
    tn_tensor *x = is_flat ? tn_flatten(s, c->x, 0, -1) : c->x;
    x = (c->op->variant == AMAX ? tn_argmax : tn_argmin)(s, x, arg_axis(c, "dim"),
                                                         keepdim && !is_flat);
    if (is_flat && keepdim && !knows_rank(c->x))
        tn_fail(s, TN_ERROR_STATE, "the rank must be known");
    return is_flat && keepdim ? append_dims(s, x, tn_ndim(c->x)) : x;
}

enum { IS_ROOT = 1, WITH_MEAN = 2 };

static tn_tensor *spread(aten_call *c) {
    tn_dims dims = arg_dims(c, "dim");
    bool keepdim = arg_flag(c, "keepdim");
    double correction =
        has_arg(c, "correction") ? arg_real(c, "correction") : arg_flag(c, "unbiased");
    tn_tensor *y =
        (c->op->variant & IS_ROOT ? tn_std : tn_var)(c->s, c->x, dims, correction, keepdim);
    if (!(c->op->variant & WITH_MEAN)) return y;
    return aten_results(c, INPUTS(y, tn_mean(c->s, c->x, dims, keepdim)));
}

static tn_tensor *running(aten_call *c) {
    tn_dtype dtype = arg_dtype(c, 0);
    tn_tensor *x = cast_to(c->s, c->x, dtype);
    x = (c->op->variant == SUM ? tn_cumsum : tn_cumprod)(c->s, x, arg_axis(c, "dim"));
    return cast_to(c->s, x, dtype);
}

static tn_tensor *norm_of(aten_call *c, const char *order) {
    double p = aten_is_number(arg(c, order)) ? arg_real(c, order) : 2;
    return tn_vector_norm(c->s, cast_to(c->s, c->x, arg_dtype(c, 0)), p, arg_dims(c, "dim"),
                          arg_flag(c, "keepdim"));
}

static tn_tensor *norm(aten_call *c) { return norm_of(c, "p"); }

static tn_tensor *linalg_vector_norm(aten_call *c) { return norm_of(c, "ord"); }

/* The row's variant says whether it is always that of matrices. */
static tn_tensor *linalg_norm(aten_call *c) {
    const aten_value *order = arg(c, "ord");
    tn_dims dims = arg_dims(c, "dim");
    bool is_matrix = c->op->variant || order->kind == ATEN_STRING ||
                     (order->kind != ATEN_NONE && (dims.rank ? dims.rank : tn_ndim(c->x)) == 2);
    if (!is_matrix) return norm_of(c, "ord");
    char number[32];
    snprintf(number, sizeof number, "%g", arg_real(c, "ord"));
    return tn_matrix_norm(c->s, cast_to(c->s, c->x, arg_dtype(c, 0)),
                          aten_is_number(order) ? number : order->text, dims,
                          arg_flag(c, "keepdim"));
}

static tn_tensor *cosine_similarity(aten_call *c) {
    tn_scope *s = c->s;
    tn_tensor *a = c->x, *b = arg_tensor(c, "x2"), *both = tn_add(s, a, b);
    int dim = arg_axis(c, "dim");
    a = tn_normalize(s, expand_as(s, a, both), 2, dim, arg_real(c, "eps"));
    b = tn_normalize(s, expand_as(s, b, both), 2, dim, arg_real(c, "eps"));
    return tn_sum(s, tn_mul(s, a, b), TN_DIMS(dim), false);
}

static tn_tensor *pairwise_distance(aten_call *c) {
    tn_tensor *gap = tn_add(c->s, tn_sub(c->s, c->x, arg_tensor(c, "x2")), arg_tensor(c, "eps"));
    return tn_vector_norm(c->s, gap, arg_real(c, "p"), TN_DIMS(-1), arg_flag(c, "keepdim"));
}

static tn_tensor *dist(aten_call *c) {
    tn_tensor *gap = tn_sub(c->s, c->x, arg_tensor(c, "other"));
    return tn_vector_norm(c->s, gap, arg_real(c, "p"), TN_DIMS(), false);
}

#define OVER " dim:l? keepdim:b=0"
#define SPREAD(name, how)                                                                          \
    OP(name, "self unbiased:b", spread, .variant = (how)),                                         \
        OP(name, "self dim:l? unbiased:b=1 keepdim:b=0 correction:n?", spread, .variant = (how))

const aten_op aten_reduction_ops[] = {
    OP("sum", "self" OVER " dtype:i?", reduce, ATEN_ANY_RANK, .variant = SUM),
    OP("prod", "self" OVER " dtype:i?", reduce, ATEN_ANY_RANK, .variant = PROD),
    OP("mean", "self" OVER " dtype:i?", reduce, ATEN_ANY_RANK, .variant = MEAN),
    OP("amax", "self" OVER, reduce, ATEN_ANY_RANK, .variant = AMAX),
    OP("amin", "self" OVER, reduce, ATEN_ANY_RANK, .variant = AMIN),
    OP("max", "self", reduce, ATEN_ANY_RANK, .variant = AMAX),
    OP("min", "self", reduce, ATEN_ANY_RANK, .variant = AMIN),
    OP("logsumexp special_logsumexp", "self" OVER, reduce, ATEN_ANY_RANK, .variant = LOGSUMEXP),
    OP("any", "self" OVER, reduce, ATEN_ANY_RANK, .variant = ANY),
    OP("all", "self" OVER, reduce, ATEN_ANY_RANK, .variant = ALL),
    OP("nansum", "self" OVER " dtype:i?", reduce, .variant = NANSUM),
    OP("nanmean", "self" OVER " dtype:i?", reduce, .variant = NANMEAN),
    OP("count_nonzero", "self dim:l?", count_nonzero),
    OP("aminmax", "self" OVER, aminmax),
    OP("max", "self dim:i keepdim:b=0", extreme_along, ATEN_ANY_RANK, .variant = AMAX),
    OP("min", "self dim:i keepdim:b=0", extreme_along, ATEN_ANY_RANK, .variant = AMIN),
    OP("argmax", "self dim:i? keepdim:b=0", place_of_extreme, ATEN_ANY_RANK, .variant = AMAX),
    OP("argmin", "self dim:i? keepdim:b=0", place_of_extreme, ATEN_ANY_RANK, .variant = AMIN),
    SPREAD("var", 0),
    SPREAD("std", IS_ROOT),
    SPREAD("var_mean", WITH_MEAN),
    SPREAD("std_mean", IS_ROOT | WITH_MEAN),
    OP("cumsum", "self dim:i dtype:i?", running, ATEN_ANY_RANK, .variant = SUM),
    OP("cumprod", "self dim:i dtype:i?", running, ATEN_ANY_RANK, .variant = PROD),
    OP("norm", "self p:n?" OVER " dtype:i?", norm),
    OP("frobenius_norm", "self" OVER, norm),
    OP("linalg_vector_norm", "self ord:n=2" OVER " dtype:i?", linalg_vector_norm),
    OP("linalg_norm", "self ord:n?" OVER " dtype:i?", linalg_norm),
    OP("linalg_norm", "self ord:s" OVER " dtype:i?", linalg_norm),
    OP("linalg_matrix_norm", "self ord:s=fro" OVER " dtype:i?", linalg_norm, .variant = true),
    OP("linalg_matrix_norm", "self ord:n" OVER " dtype:i?", linalg_norm, .variant = true),
    OP("cosine_similarity", "x1 x2 dim:i=1 eps:n=1/100000000", cosine_similarity),
    OP("pairwise_distance", "x1 x2 p:n=2 eps:n=1/1000000 keepdim:b=0", pairwise_distance),
    OP("dist", "self other p:n=2", dist),
    END_OF_OPS};
