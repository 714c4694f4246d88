/* Lengths and distances: the norms of vectors and matrices, cdist, and the cross product. */
#include "lib/ops/linalg/matrix.h"

#include <math.h>
#include <string.h>

#include "core/base/scope.h"

/* What each element adds to a norm, before the root. */
static tn_tensor *terms_of(tn_scope *s, tn_tensor *x, double ord) {
    if (ord == 2) return tn_mul(s, x, x);
    if (ord == 0) {
        tn_tensor *counts = tn_to(s, tn_ne(s, x, tn_int(s, 0)), tn_dtype_of(x), NULL);
        return is_taped(s, x) ? tn_where(s, tn_bool(s, true), counts, x)
                              : counts; /* a gradient of 0 */
    }
    if (ord < 1 && is_taped(s, x)) x = except_where(s, tn_eq(s, x, tn_int(s, 0)), x);
    x = tn_abs(s, x);
    return ord == 1 || isinf(ord) ? x : compose_with_number(s, "pow", x, ord);
}

static const char *reduction_for(double ord) {
    return !isinf(ord) ? "sum" : ord > 0 ? "amax" : "amin";
}

static tn_tensor *root_for(tn_scope *s, tn_tensor *total, double ord) {
    return ord == 0 || ord == 1 || isinf(ord) ? total : root_flat_at_zero(s, total, ord);
}

static tn_status norm_shapes(tn_job *job) {
    const double ord = tn_job_float(job, "ord");
    if (rule_reduced_shape(job, false) != TN_OK) return tn_scope_status(job->scope);
    if ((ord < 0 || isinf(ord)) && tn_dims_product(&job->inputs[0]->shape) == 0 &&
        tn_dims_product(&job->outputs[0]->shape) > 0)
        return tn_fail(job->scope, TN_ERROR_SHAPE, "no elements have no norm of order %g", ord);
    return TN_OK;
}

static tn_status decompose_norm(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                tn_tensor **outputs) {
    const double ord = tn_job_float(job, "ord");
    tn_tensor *total =
        compose_reduce(s, reduction_for(ord), terms_of(s, compose_widen(s, inputs[0]), ord),
                       tn_job_dims(job, "dims"), tn_job_int(job, "keepdim"));
    return compose_finish(s, job, root_for(s, total, ord), outputs);
}

static tn_status cdist_shapes(tn_job *job) {
    const tn_dims *a = &job->inputs[0]->shape, *given = &job->inputs[1]->shape;
    if (!(tn_job_float(job, "p") >= 0))
        return tn_fail(job->scope, TN_ERROR_ARGUMENT, "p cannot be negative");
    if (a->rank < 2 || given->rank < 2 ||
        rule_sizes_differ(a->size[a->rank - 1], given->size[given->rank - 1]))
        return tn_fail(job->scope, TN_ERROR_SHAPE,
                       "expected points [..., p, m] and [..., r, m], not %s and %s",
                       tn_dims_text(a).text, tn_dims_text(given).text);
    tn_dims b = *given;
    b.size[b.rank - 1] = given->size[b.rank - 2];
    b.size[b.rank - 2] = given->size[b.rank - 1];
    return rule_product_shape(job->scope, a, &b, &job->outputs[0]->shape);
}

/* So many coordinates are taken at a time that their differences stay near the result in size. */
static int64_t coordinates_at_once(const tn_job *job) {
    return 1 + (1 << 20) / (1 + tn_dims_product(&job->outputs[0]->shape));
}

/* [..., p, r, count] */
static tn_tensor *differences(tn_scope *s, tn_tensor *const *points, int64_t first, int64_t count) {
    tn_tensor *parts[2];
    for (int i = 0; i < 2; i++)
        parts[i] = tn_unsqueeze(
            s, compose_widen(s, tn_slice(s, points[i], -1, first, first + count, 1)), -2 - i);
    return tn_sub(s, parts[0], parts[1]);
}

static tn_status decompose_cdist(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                 tn_tensor **outputs) {
    const double p = tn_job_float(job, "p");
    const int64_t step = coordinates_at_once(job);
    tn_tensor *total = tn_expand(s, tn_scalar(s, 0, job->dtype), job->outputs[0]->shape);
    uint64_t mark = tn_mark(s);
    for (int64_t first = 0; first < tn_size(inputs[0], -1) && scope_ok(s); first += step) {
        tn_tensor *terms = terms_of(s, differences(s, inputs, first, step), p);
        terms = compose_reduce(s, reduction_for(p), terms, TN_DIMS(-1), false);
        total = tn_drop_since(s, mark, (isinf(p) ? tn_maximum : tn_add)(s, total, terms));
    }
    return compose_finish(s, job, root_for(s, total, p), outputs);
}

/* A distance's slope along a difference x is sign(x) (|x| / distance)^(p - 1). */
static tn_status cdist_gradient(tn_scope *s, const tn_job *job, const tn_derivation *d) {
    const double p = tn_job_float(job, "p");
    if (!is_sized(d->inputs[0]) || !is_sized(d->inputs[1])) return gradient_deferred(s, job, d);
    if (p == 0 || tn_size(d->inputs[0], -1) == 0) return gradient_zero(s, job, d);
    tn_tensor *g = compose_widen(s, d->output_gradients[0]), *y = d->outputs[0];
    y = tn_unsqueeze(s, tn_where(s, tn_eq(s, y, tn_int(s, 0)), tn_int(s, 1), y), -1);
    g = tn_unsqueeze(s, g, -1);
    if (p == 2) g = tn_div(s, g, y);
    const int64_t step = coordinates_at_once(job);
    const int count = (int)((tn_size(d->inputs[0], -1) - 1) / step + 1);
    tn_tensor **parts = tn_scope_alloc(s, 2 * (size_t)count, sizeof *parts);
    for (int i = 0; i < count && scope_ok(s); i++) {
        uint64_t mark = tn_mark(s);
        tn_tensor *x = differences(s, d->inputs, i * step, step);
        if (isinf(p)) {
            x = only_where(s, tn_eq(s, tn_abs(s, x), y), tn_sign(s, x));
        } else if (p != 2) {
            tn_tensor *size = tn_where(s, tn_eq(s, x, tn_int(s, 0)), y, tn_abs(s, x));
            x = tn_mul(s, tn_sign(s, x), compose_with_number(s, "pow", tn_div(s, size, y), p - 1));
        }
        x = tn_mul(s, x, g);
        tn_tensor *sums[] = {tn_sum(s, x, TN_DIMS(-2), false), tn_sum(s, x, TN_DIMS(-3), false)};
        scope_drop_since(s, mark, sums, 2);
        parts[i] = sums[0];
        parts[count + i] = sums[1];
    }
    if (!scope_ok(s)) return tn_scope_status(s);
    d->input_gradients[1] = tn_neg(s, tn_cat(s, parts + count, count, -1));
    return give_gradient(s, d, tn_cat(s, parts, count, -1));
}

static tn_status cross_shapes(tn_job *job) {
    const tn_dims *a = &job->inputs[0]->shape, *b = &job->inputs[1]->shape;
    const int dim = rule_slicing_dim(job);
    if (dim < 0) return tn_scope_status(job->scope);
    if (a->rank != b->rank || rule_sizes_differ(a->size[dim], 3) ||
        rule_sizes_differ(b->size[dim], 3))
        return tn_fail(job->scope, TN_ERROR_SHAPE,
                       "%s and %s must have one rank, and a size of 3 in dimension %d",
                       tn_dims_text(a).text, tn_dims_text(b).text, dim);
    job->outputs[0]->shape = *a;
    return tn_broadcast_shapes(job->scope, &job->outputs[0]->shape, b);
}

static tn_status decompose_cross(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                 tn_tensor **outputs) {
    const int dim = rule_dim(job);
    tn_tensor *first = compose_widen(s, inputs[0]), *second = compose_widen(s, inputs[1]);
    tn_tensor *a[3], *b[3], *parts[3];
    for (int i = 0; i < 3; i++) {
        a[i] = tn_narrow(s, first, dim, i, 1);
        b[i] = tn_narrow(s, second, dim, i, 1);
    }
    for (int i = 0; i < 3; i++) {
        const int j = (i + 1) % 3, k = (i + 2) % 3;
        parts[i] = tn_sub(s, tn_mul(s, a[j], b[k]), tn_mul(s, a[k], b[j]));
    }
    return compose_finish(s, job, tn_cat(s, parts, 3, dim), outputs);
}

static tn_status cross_gradient(tn_scope *s, const tn_job *job, const tn_derivation *d) {
    tn_tensor *g = d->output_gradients[0];
    if (d->needed[0]) d->input_gradients[0] = tn_cross(s, d->inputs[1], g, rule_dim(job));
    if (d->needed[1]) d->input_gradients[1] = tn_cross(s, g, d->inputs[0], rule_dim(job));
    return tn_scope_status(s);
}

const tn_op_def *const norm_ops[] = {
    OPERATOR(.name = "vector_norm",
             .summary = "sum(|input|^ord)^(1 / ord) over dims, or over all if that is empty. An "
                        "infinite ord gives an extreme, and 0 counts what is not 0.",
             .inputs = "input",
             ATTRIBUTES(FLOAT_ATTR("ord", 2), INTS_ATTR("dims"), INT_ATTR("keepdim", 0)),
             ON_MATRICES(TN_OP_PREFER_DECOMPOSITION), .shapes = norm_shapes,
             .decompose = decompose_norm,
             .cases = "[N]; [3,N] dims=1 ord=1; [N,3] dims=0 keepdim=1; [2,N,3] dims=0,-1 ord=inf; "
                      "[N,4] dims=1 ord=3; []",
             WITHIN(32, "a power, a sum in any order, and a root"),
             .gradient_name = "LinalgVectorNormBackward0"),
    OPERATOR(.name = "cdist",
             .summary = "The p-norm of the difference between each row of [..., p, m] and each of "
                        "[..., r, m]: [..., p, r].",
             .inputs = "x1 x2", ATTRIBUTES(FLOAT_ATTR("p", 2)),
             ON_MATRICES(TN_OP_PREFER_DECOMPOSITION), .shapes = cdist_shapes,
             .decompose = decompose_cdist,
             .cases = "[5,3] [N,3]; [2,N,7] [1,6,7] p=1; [3,N] [2,19,N] p=inf; [3,4] [N,4] p=3",
             WITHIN(32, "a power, a sum in any order, and a root"), .gradient = cdist_gradient,
             .saves = "x1 x2 result"),
    OPERATOR(.name = "cross",
             .summary = "The cross product of the vectors of 3 along dim; the others broadcast.",
             .inputs = "input other", ATTRIBUTES(INT_ATTR("dim", -1)),
             .dtypes = TN_DTYPES_FLOAT | TN_DTYPES_INTEGER, .flags = TN_OP_PREFER_DECOMPOSITION,
             .shapes = cross_shapes, .decompose = decompose_cross,
             .cases = "[N,3] [N,3]; [2,3,N] [1,3,N] dim=1",
             WITHIN(64, "a difference of products, which may cancel"), .gradient = cross_gradient,
             .saves = "other:input input:other", .gradient_name = "LinalgCrossBackward0"),
    NULL,
};

tn_tensor *tn_vector_norm(tn_scope *s, tn_tensor *x, double ord, tn_dims dims, bool keepdim) {
    if (!check_dims(s, "vector_norm", &dims)) return NULL;
    return tn_apply(s, "vector_norm", INPUTS(x),
                    ATTRS(tn_attr_float("ord", ord), tn_attr_ints("dims", dims.size, dims.rank),
                          tn_attr_int("keepdim", keepdim)));
}

/* The norm of matrices in the last two dimensions. */
static tn_tensor *induced_norm(tn_scope *s, tn_tensor *a, const char *ord) {
    const char *reduction = strcmp(ord, "nuc") == 0 ? "sum" : *ord == '-' ? "amin" : "amax";
    const char *size = ord + (*ord == '-');
    tn_tensor *choices = NULL;
    if (strcmp(ord, "nuc") == 0 || strcmp(size, "2") == 0) choices = tn_svdvals(s, a);
    if (strcmp(size, "1") == 0) choices = tn_vector_norm(s, a, 1, TN_DIMS(-2), false);
    if (strcmp(size, "inf") == 0) choices = tn_vector_norm(s, a, 1, TN_DIMS(-1), false);
    if (!choices)
        tn_fail(s, TN_ERROR_ARGUMENT,
                "matrix_norm: ord is \"%.20s\", but must be fro, nuc, 1, -1, 2, -2, inf or -inf",
                ord);
    if (tn_size(choices, -1) == 0) reduction = "sum";
    return compose_reduce(s, reduction, choices, TN_DIMS(-1), false);
}

tn_tensor *tn_matrix_norm(tn_scope *s, tn_tensor *a, const char *ord, tn_dims dims, bool keepdim) {
    check_rank(s, "matrix_norm", a, 2, TN_MAX_RANK, "matrices");
    if (dims.rank == 0) dims = TN_DIMS(-2, -1);
    const int row = check_dim(s, "matrix_norm", a, dims.size[0]);
    const int column = check_dim(s, "matrix_norm", a, dims.size[1]);
    if (dims.rank != 2 || row == column)
        tn_fail(s, TN_ERROR_ARGUMENT, "matrix_norm: needs two different dimensions");
    if (!ord || strcmp(ord, "fro") == 0 || !scope_ok(s))
        return tn_vector_norm(s, a, 2, dims, keepdim);
    uint64_t mark = tn_mark(s);
    tn_tensor *y = tn_movedim(s, tn_movedim(s, a, row, -1), column - (column > row), -1);
    y = induced_norm(s, y, ord);
    if (keepdim) y = tn_apply(s, "unsqueeze", INPUTS(y), ATTRS(tn_attr_ints("dims", dims.size, 2)));
    return tn_drop_since(s, mark, y);
}

tn_tensor *tn_cdist(tn_scope *s, tn_tensor *x1, tn_tensor *x2, double p) {
    return tn_apply(s, "cdist", INPUTS(x1, x2), ATTRS(tn_attr_float("p", p)));
}

tn_tensor *tn_cross(tn_scope *s, tn_tensor *a, tn_tensor *b, int dim) {
    return tn_apply(s, "cross", INPUTS(a, b), ATTRS(tn_attr_int("dim", dim)));
}
