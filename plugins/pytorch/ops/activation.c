/* Activations, softmax and dropout. */
#include <math.h>

#include "plugins/pytorch/ops/ops.h"

static tn_tensor *hardtanh(aten_call *c) {
    return tn_hardtanh(c->s, c->x, arg_real(c, "min_val"), arg_real(c, "max_val"));
}

static tn_tensor *relu6(tn_scope *s, tn_tensor *x) { return tn_hardtanh(s, x, 0, 6); }

static tn_tensor *leaky_relu(aten_call *c) {
    return tn_leaky_relu(c->s, c->x, arg_real(c, "negative_slope"));
}

static tn_tensor *rrelu(aten_call *c) {
    arg_must_be(c, "training", 0);
    return tn_leaky_relu(c->s, c->x, (arg_real(c, "lower") + arg_real(c, "upper")) / 2);
}

static tn_tensor *gelu(aten_call *c) {
    return tn_gelu(c->s, c->x,
                   choice_among(c->s, "approximate", arg_text(c, "approximate"), "none tanh"));
}

static tn_tensor *elu(aten_call *c) {
    return tn_apply(c->s, "elu", &c->x, 1,
                    ATTRS(tn_attr_float("alpha", arg_real(c, "alpha")),
                          tn_attr_float("scale", arg_real(c, "scale")),
                          tn_attr_float("input_scale", arg_real(c, "input_scale"))));
}

static tn_tensor *celu(aten_call *c) { return tn_celu(c->s, c->x, arg_real(c, "alpha")); }

static tn_tensor *softplus(aten_call *c) {
    return tn_softplus(c->s, c->x, arg_real(c, "beta"), arg_real(c, "threshold"));
}

static tn_tensor *log_sigmoid(tn_scope *s, tn_tensor *x) {
    return tn_neg(s, tn_softplus(s, tn_neg(s, x), 1, 40));
}

static tn_tensor *threshold(aten_call *c) {
    tn_tensor *value = aten_scalar(c->s, arg(c, "value"), tn_dtype_of(c->x));
    return tn_where(c->s, tn_le(c->s, c->x, arg_tensor(c, "threshold")), value, c->x);
}

/* The row's variant says whether the shrinking is soft. */
static tn_tensor *shrink(aten_call *c) {
    tn_scope *s = c->s;
    tn_tensor *x = c->x, *lambda = arg_tensor(c, "lambd");
    tn_tensor *outer = c->op->variant ? tn_sub(s, x, tn_mul(s, tn_sign(s, x), lambda)) : x;
    return tn_where(s, tn_le(s, tn_abs(s, x), lambda), tn_int(s, 0), outer);
}

static tn_tensor *prelu_broadcast(tn_scope *s, tn_tensor *x, tn_tensor *slope) {
    return tn_where(s, tn_gt(s, x, tn_int(s, 0)), x, tn_mul(s, x, slope));
}

static tn_tensor *glu(aten_call *c) {
    tn_scope *s = c->s;
    int dim = arg_dim(c, "dim", tn_ndim(c->x));
    tn_tensor *half = tn_floor_divide(s, size_of(s, c->x, dim), tn_int(s, 2));
    tn_tensor *gate = slice_between(s, c->x, dim, half, tn_int(s, INT64_MAX));
    return tn_mul(s, slice_between(s, c->x, dim, tn_int(s, 0), half), tn_sigmoid(s, gate));
}

enum { SOFTMAX, LOG_SOFTMAX, SAFE_SOFTMAX };

static tn_tensor *softmax(aten_call *c) {
    tn_scope *s = c->s;
    int dim = arg_axis(c, "dim");
    tn_tensor *x = cast_to(s, c->x, arg_dtype(c, arg_flag(c, "half_to_float") ? TN_F32 : 0));
    if (c->op->variant == LOG_SOFTMAX) return tn_log_softmax(s, x, dim);
    tn_tensor *y = tn_softmax(s, x, dim);
    if (c->op->variant == SOFTMAX) return y;
    tn_tensor *is_hidden = tn_all(s, tn_eq(s, x, tn_float(s, -INFINITY)), TN_DIMS(dim), true);
    return tn_where(s, is_hidden, tn_int(s, 0), y);
}

static tn_tensor *dropout(aten_call *c) {
    return tn_dropout(c->s, c->x, arg_real(c, "p"), arg_flag(c, "train"));
}

/* Drops whole channels. */
static tn_tensor *feature_dropout(aten_call *c) {
    tn_scope *s = c->s;
    if (!arg_flag(c, "train")) return c->x;
    tn_tensor *one = tn_scalar(s, 1, tn_dtype_of(c->x));
    tn_tensor *ones = APPLY(s, "expand", one, sizes_of(s, c->x, 0, 2));
    tn_tensor *factors = tn_dropout(s, ones, arg_real(c, "p"), true);
    return tn_mul(s, c->x, append_dims(s, factors, tn_ndim(c->x) - 2));
}

static tn_tensor *alpha_dropout(aten_call *c) {
    arg_must_be(c, "train", 0);
    return c->x;
}

static tn_tensor *native_dropout(aten_call *c) {
    tn_scope *s = c->s;
    bool trains = !has_arg(c, "train") || arg_flag(c, "train");
    tn_tensor *factors = tn_dropout(s, filled_as(s, 1, c->x), arg_real(c, "p"), trains);
    return aten_results(
        c, INPUTS(trains ? tn_mul(s, c->x, factors) : c->x, cast_to(s, factors, TN_BOOL)));
}

#define EACH(names, signature, ...) OP(names, signature, __VA_ARGS__, .flags = ATEN_ELEMENTWISE)
#define UNARY(names, function) EACH(names, "self", aten_unary, .unary = (function))
#define DROPOUT (ATEN_ELEMENTWISE | ATEN_MAY_BE_SELF)

const aten_op aten_activation_ops[] = {
    UNARY("relu", tn_relu),
    UNARY("relu6", relu6),
    UNARY("silu", tn_silu),
    UNARY("mish", tn_mish),
    UNARY("selu", tn_selu),
    UNARY("hardsigmoid", tn_hardsigmoid),
    UNARY("hardswish", tn_hardswish),
    UNARY("log_sigmoid", log_sigmoid),
    EACH("hardtanh", "self min_val:n=-1 max_val:n=1", hardtanh),
    EACH("leaky_relu", "self negative_slope:n=1/100", leaky_relu),
    EACH("rrelu", "self lower:n=1/8 upper:n=1/3 training:b=0 generator:_", rrelu),
    EACH("gelu", "self approximate:s=none", gelu),
    EACH("elu", "self alpha:n=1 scale:n=1 input_scale:n=1", elu),
    EACH("celu", "self alpha:n=1", celu),
    EACH("softplus", "self beta:n=1 threshold:n=20", softplus),
    EACH("threshold", "self threshold:n value:n", threshold),
    EACH("hardshrink", "self lambd:n=1/2", shrink),
    EACH("softshrink", "self lambd:n=1/2", shrink, .variant = true),
    OP("prelu", "self weight", aten_binary, .binary = tn_prelu),
    EACH("_prelu_kernel", "self weight", aten_binary, .binary = prelu_broadcast),
    OP("glu", "self dim:i=-1", glu),

    OP("softmax special_softmax", "self dim:i dtype:i?", softmax, ATEN_ANY_RANK),
    OP("_softmax", "self dim:i half_to_float:b", softmax, ATEN_ANY_RANK),
    OP("_safe_softmax", "self dim:i dtype:i?", softmax, .variant = SAFE_SOFTMAX),
    OP("log_softmax special_log_softmax", "self dim:i dtype:i?", softmax, ATEN_ANY_RANK,
       .variant = LOG_SOFTMAX),
    OP("_log_softmax", "self dim:i half_to_float:b", softmax, .variant = LOG_SOFTMAX),

    OP("dropout", "input p:n train:b", dropout, DROPOUT),
    OP("feature_dropout", "input p:n train:b", feature_dropout, ATEN_MAY_BE_SELF),
    OP("alpha_dropout feature_alpha_dropout", "input p:n train:b", alpha_dropout, DROPOUT),
    OP("native_dropout", "input p:n train:b?", native_dropout),
    END_OF_OPS};
