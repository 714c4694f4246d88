/* Products of vectors and matrices, systems and distances. */
#include "plugins/pytorch/ops/ops.h"

static tn_tensor *linear(aten_call *c) {
    tn_scope *s = c->s;
    tn_tensor *weight = arg_tensor(c, "weight"), *bias = arg_tensor(c, "bias");
    if (tn_ndim(weight) == 2 && (bias == TN_NONE || tn_size(bias, 0) == tn_size(weight, 0)) &&
        tn_ndim(bias) <= 1)
        return tn_linear(s, c->x, weight, bias);
    tn_tensor *y = tn_matmul(s, c->x, tn_transpose(s, weight, 0, -1));
    return bias == TN_NONE ? y : tn_add(s, y, bias);
}

static tn_tensor *summed_product(tn_scope *s, tn_tensor *a, tn_tensor *b) {
    return tn_sum(s, tn_matmul(s, a, b), TN_DIMS(0), false);
}

static tn_tensor *weighted(aten_call *c, tn_tensor *x, const char *factor) {
    if (arg_is(c, factor, 1)) return x;
    return tn_mul(c->s, x, aten_scalar(c->s, arg(c, factor), tn_dtype_of(x)));
}

/* beta * self + alpha * (a times b), where a beta of 0 leaves out NaN too. */
static tn_tensor *add_product(aten_call *c) {
    tn_scope *s = c->s;
    tn_tensor *y = c->op->binary(s, arg_tensor(c, "a"), arg_tensor(c, "b"));
    y = weighted(c, y, "alpha");
    return arg_is(c, "beta", 0) ? y : tn_add(s, y, weighted(c, c->x, "beta"));
}

static tn_tensor *einsum(aten_call *c) {
    int count;
    tn_tensor **operands = arg_tensors(c, "tensors", &count);
    return tn_einsum(c->s, arg_text(c, "equation"), operands, count);
}

/* The tensor as [kept, summed] or, as the second factor, [summed, kept]. */
static tn_tensor *as_factor(tn_scope *s, tn_tensor *x, tn_dims summed, bool is_second,
                            tn_tensor **kept_sizes) {
    int rank = tn_ndim(x), kept = rank - summed.rank;
    bool is_summed[TN_MAX_RANK] = {false};
    tn_dims order = {.rank = rank};
    if (kept < 0) tn_fail(s, TN_ERROR_ARGUMENT, "there are more dimensions listed than there are");
    for (int i = 0; i < summed.rank && kept >= 0; i++) {
        int dim = tn_wrap_dim(s, summed.size[i], rank);
        if (dim >= 0) is_summed[dim] = true;
        order.size[kept + i] = dim;
    }
    for (int dim = 0, next = 0; dim < rank && next < kept; dim++)
        if (!is_summed[dim]) order.size[next++] = dim;
    x = tn_permute(s, x, order);
    *kept_sizes = sizes_of(s, x, 0, kept);
    x = as_matrix(s, x, kept);
    return is_second ? tn_transpose(s, x, 0, 1) : x;
}

static tn_tensor *contract(tn_scope *s, tn_tensor *a, tn_dims a_dims, tn_tensor *b,
                           tn_dims b_dims) {
    tn_tensor *rows, *columns;
    a = as_factor(s, a, a_dims, false, &rows);
    b = as_factor(s, b, b_dims, true, &columns);
    if (knows_shape(a) && knows_shape(b) && tn_size(a, 1) != tn_size(b, 0))
        tn_fail(s, TN_ERROR_UNSUPPORTED, "summed dimensions that differ in size are not supported");
    return APPLY(s, "reshape", tn_matmul(s, a, b), JOIN(s, rows, columns));
}

static tn_tensor *tensordot(aten_call *c) {
    return contract(c->s, c->x, arg_dims(c, "dims_self"), arg_tensor(c, "other"),
                    arg_dims(c, "dims_other"));
}

static tn_tensor *inner(tn_scope *s, tn_tensor *a, tn_tensor *b) {
    if (tn_ndim(a) == 0 || tn_ndim(b) == 0) return tn_mul(s, a, b);
    return contract(s, a, TN_DIMS(-1), b, TN_DIMS(-1));
}

static tn_tensor *vecdot(aten_call *c) {
    tn_tensor *products = tn_mul(c->s, c->x, arg_tensor(c, "y"));
    return tn_sum(c->s, products, TN_DIMS(arg_axis(c, "dim")), false);
}

static tn_tensor *bilinear(aten_call *c) {
    tn_scope *s = c->s;
    tn_tensor *y = contract(s, c->x, TN_DIMS(-1), arg_tensor(c, "weight"), TN_DIMS(1));
    y = tn_sum(s, tn_mul(s, y, tn_unsqueeze(s, arg_tensor(c, "input2"), -2)), TN_DIMS(-1), false);
    return has_arg(c, "bias") ? tn_add(s, y, arg_tensor(c, "bias")) : y;
}

static tn_tensor *kron(tn_scope *s, tn_tensor *a, tn_tensor *b) {
    while (a && tn_ndim(a) < tn_ndim(b)) a = tn_unsqueeze(s, a, 0);
    while (b && tn_ndim(b) < tn_ndim(a)) b = tn_unsqueeze(s, b, 0);
    tn_tensor *sizes = tn_mul(s, tn_shape_tensor(s, a), tn_shape_tensor(s, b));
    for (int dim = tn_ndim(a); dim-- > 0;) {
        a = tn_unsqueeze(s, a, dim + 1);
        b = tn_unsqueeze(s, b, dim);
    }
    return APPLY(s, "reshape", tn_mul(s, a, b), sizes);
}

static tn_tensor *cdist(aten_call *c) {
    return tn_cdist(c->s, c->x, arg_tensor(c, "x2"), arg_real(c, "p"));
}

/* The distances above the diagonal, row by row. */
static tn_tensor *pdist(aten_call *c) {
    tn_scope *s = c->s;
    tn_tensor *rows = count_to(s, size_of(s, c->x, 0));
    return tn_masked_select(s, tn_cdist(s, c->x, c->x, arg_real(c, "p")),
                            tn_lt(s, tn_unsqueeze(s, rows, 1), rows));
}

/* Without `dim`, along the first of size 3. */
static tn_tensor *cross(aten_call *c) {
    int dim = arg_axis(c, "dim");
    while (!has_arg(c, "dim") && dim + 1 < tn_ndim(c->x) && known_size(c->s, c->x, dim) != 3) dim++;
    return tn_cross(c->s, c->x, arg_tensor(c, "other"), dim);
}

/* The _ex forms also give a code for each matrix, which is 0 since a failure fails the run. */
static tn_tensor *with_status(aten_call *c, tn_tensor *y) {
    if (!c->op->variant) return y;
    tn_tensor *zero = tn_scalar(c->s, 0, TN_I32);
    return aten_results(c, INPUTS(y, APPLY(c->s, "expand", zero, sizes_of(c->s, c->x, 0, -2))));
}

static tn_tensor *inverse(aten_call *c) { return with_status(c, tn_inv(c->s, c->x)); }

static tn_tensor *cholesky(aten_call *c) {
    return with_status(c, tn_cholesky(c->s, c->x, arg_flag(c, "upper")));
}

static tn_tensor *solve(aten_call *c) {
    arg_must_be(c, "left", 1);
    return tn_solve(c->s, c->x, arg_tensor(c, "B"));
}

static tn_tensor *solve_triangular(aten_call *c) {
    return tn_solve_triangular(c->s, c->x, arg_tensor(c, "B"), arg_flag(c, "upper"),
                               arg_flag(c, "left"), arg_flag(c, "unitriangular"));
}

static tn_tensor *cholesky_solve(aten_call *c) {
    return tn_cholesky_solve(c->s, c->x, arg_tensor(c, "input2"), arg_flag(c, "upper"));
}

static tn_tensor *matrix_power(aten_call *c) {
    return tn_matrix_power(c->s, c->x, arg_int(c, "n"));
}

static tn_tensor *slogdet(aten_call *c) {
    tn_tensor *results[2] = {NULL};
    results[0] = tn_slogdet(c->s, c->x, &results[1]);
    return aten_results(c, results, 2);
}

static tn_tensor *sum_to_size(aten_call *c) {
    if (!tn_dtype_in(tn_dtype_of(c->x), TN_DTYPES_FLOAT))
        tn_fail(c->s, TN_ERROR_UNSUPPORTED, "it is supported only for floats");
    return APPLY(c->s, "sum_to_size", c->x, arg_sizes(c, "size"));
}

#define PRODUCT(names, function) OP(names, "self other", aten_binary, .binary = (function))
#define ADDED(name, function)                                                                      \
    OP(name, "self a b beta:n=1 alpha:n=1", add_product, .binary = (function))

const aten_op aten_linalg_ops[] = {
    OP("linear", "input weight bias?", linear, ATEN_ANY_RANK),
    OP("matmul linalg_matmul", "self other", aten_binary, ATEN_ANY_RANK, .binary = tn_matmul),
    PRODUCT("mm", tn_mm),
    PRODUCT("bmm", tn_bmm),
    PRODUCT("mv", tn_mv),
    PRODUCT("dot vdot", tn_dot),
    PRODUCT("outer ger", tn_outer),
    PRODUCT("inner", inner),
    PRODUCT("kron", kron),
    ADDED("addmm", tn_mm),
    ADDED("baddbmm", tn_bmm),
    ADDED("addbmm", summed_product),
    ADDED("addmv", tn_mv),
    ADDED("addr", tn_outer),
    OP("einsum", "equation:s tensors:v path:_", einsum),
    OP("tensordot", "self other dims_self:l dims_other:l", tensordot),
    OP("linalg_vecdot", "x y dim:i=-1", vecdot),
    OP("bilinear", "input1 input2 weight bias?", bilinear),
    OP("det linalg_det", "self", aten_unary, .unary = tn_det),
    OP("logdet", "self", aten_unary, .unary = tn_logdet),
    OP("slogdet linalg_slogdet", "self", slogdet),
    OP("inverse linalg_inv", "self", inverse),
    OP("linalg_inv_ex", "self check_errors:_", inverse, .variant = true),
    OP("cholesky linalg_cholesky", "self upper:b=0", cholesky),
    OP("linalg_cholesky_ex", "self upper:b=0 check_errors:_", cholesky, .variant = true),
    OP("cholesky_solve", "self input2 upper:b=0", cholesky_solve),
    OP("linalg_solve", "A B left:b=1", solve),
    OP("linalg_solve_triangular", "self B upper:b left:b=1 unitriangular:b=0", solve_triangular),
    OP("matrix_power linalg_matrix_power", "self n:i", matrix_power),
    OP("cdist _cdist_forward", "x1 x2 p:n=2 compute_mode:_", cdist),
    OP("pdist _pdist_forward", "self p:n=2", pdist),
    OP("cross", "self other dim:i?", cross),
    OP("linalg_cross", "self other dim:i=-1", cross),
    OP("sum_to_size", "self size:l", sum_to_size),
    END_OF_OPS};
