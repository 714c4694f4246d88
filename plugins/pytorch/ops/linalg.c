/* Products of vectors and matrices. */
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
    END_OF_OPS};
