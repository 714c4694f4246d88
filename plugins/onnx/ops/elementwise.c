/* Arithmetic, comparisons, logic and activations. Most are one operator under another name. */
#include <float.h>
#include <math.h>

#include "plugins/onnx/node.h"

static bool is_float(const tn_tensor *x) { return tn_dtype_in(tn_dtype_of(x), TN_DTYPES_FLOAT); }

static void unary(onnx_node *n) { onnx_give(n, APPLY(n->s, n->data, n->inputs[0])); }

/* ONNX never promotes, so operands of two dtypes are a fault in the model. */
static tn_tensor *combine(const onnx_node *n, const char *op, tn_tensor *a, tn_tensor *b) {
    if (a && b != TN_NONE && tn_dtype_of(a) != tn_dtype_of(b))
        tn_fail(n->s, TN_ERROR_DTYPE, "the inputs are %s and %s, and must be of one dtype",
                tn_dtype_name(tn_dtype_of(a)), tn_dtype_name(tn_dtype_of(b)));
    return APPLY(n->s, op, a, b);
}

static void binary(onnx_node *n) {
    n->outputs[0] = combine(n, n->data, n->inputs[0], n->inputs[1]);
}

static void variadic(onnx_node *n) {
    n->outputs[0] = n->inputs[0];
    for (int i = 1; i < n->input_count; i++)
        n->outputs[0] = combine(n, n->data, n->outputs[0], n->inputs[i]);
}

static void mean(onnx_node *n) {
    tn_tensor *sum = widened(n->s, n->inputs[0]);
    for (int i = 1; i < n->input_count; i++) sum = tn_add(n->s, sum, widened(n->s, n->inputs[i]));
    onnx_give(n, tn_div(n->s, sum, tn_int(n->s, n->input_count)));
}

static void divide(onnx_node *n) {
    const char *op = is_float(n->inputs[0]) ? "div" : "trunc_divide";
    n->outputs[0] = combine(n, op, n->inputs[0], n->inputs[1]);
}

static void modulo(onnx_node *n) {
    const char *op = onnx_int(n, "fmod", 0) ? "fmod" : "remainder";
    n->outputs[0] = combine(n, op, n->inputs[0], n->inputs[1]);
}

/* The exponent may be of any dtype, and the result has the base's. */
static void power(onnx_node *n) {
    tn_tensor *base = n->inputs[0], *exponent = n->inputs[1];
    tn_dtype dtype = tn_dtype_of(base);
    if (tn_dtype_of(exponent) != dtype && dtype != TN_F32 && dtype != TN_F64)
        dtype = is_float(base) ? TN_F32 : is_float(exponent) ? TN_F64 : TN_I64;
    onnx_give(n, tn_pow(n->s, cast_to(n->s, base, dtype), cast_to(n->s, exponent, dtype)));
}

static void bit_shift(onnx_node *n) {
    onnx_require(n, "direction");
    bool is_right = onnx_choice(n, "direction", "LEFT RIGHT");
    n->outputs[0] = combine(n, is_right ? "bitwise_right_shift" : "bitwise_left_shift",
                            n->inputs[0], n->inputs[1]);
}

static void sign(onnx_node *n) { n->outputs[0] = sign_keeping_nan(n->s, n->inputs[0]); }

static void where(onnx_node *n) {
    n->outputs[0] = tn_where(n->s, n->inputs[0], n->inputs[1], n->inputs[2]);
}

static tn_tensor *computable(tn_scope *s, tn_tensor *x) {
    return tn_dtype_in(tn_dtype_of(x), TN_DTYPES_STORAGE) ? cast_to(s, x, TN_F32) : x;
}

static void is_nan(onnx_node *n) { n->outputs[0] = tn_isnan(n->s, computable(n->s, n->inputs[0])); }

static void is_inf(onnx_node *n) {
    tn_scope *s = n->s;
    tn_tensor *x = computable(s, n->inputs[0]);
    bool positive = onnx_int(n, "detect_positive", 1), negative = onnx_int(n, "detect_negative", 1);
    double sought = positive ? INFINITY : negative ? -INFINITY : NAN; /* nothing equals NaN */
    n->outputs[0] = positive && negative ? tn_isinf(s, x) : tn_eq(s, x, tn_float(s, sought));
}

/* From opset 6 until the bounds became inputs, they were by default those of f32. */
static tn_tensor *clip_bound(const onnx_node *n, const char *name, int input, double limit) {
    bool has_default =
        n->opset >= 6 && n->opset < 11 && is_float(n->inputs[0]) && !onnx_given(n, input);
    if (!onnx_is_attribute(n, name, input) && !has_default) return onnx_scalar_input(n, input);
    return tn_float(n->s, onnx_float(n, name, limit));
}

static void clip(onnx_node *n) {
    tn_tensor *x = n->inputs[0], *low = clip_bound(n, "min", 1, -FLT_MAX);
    tn_tensor *high = clip_bound(n, "max", 2, FLT_MAX);
    onnx_give(n, low == TN_NONE && high == TN_NONE ? x : tn_clamp(n->s, x, low, high));
}

static void leaky_relu(onnx_node *n) {
    n->outputs[0] = tn_leaky_relu(n->s, n->inputs[0], onnx_float(n, "alpha", 0.01f));
}

static void prelu(onnx_node *n) {
    tn_scope *s = n->s;
    tn_tensor *x = n->inputs[0];
    n->outputs[0] = tn_where(s, tn_lt(s, x, tn_int(s, 0)), combine(n, "mul", x, n->inputs[1]), x);
}

static void thresholded_relu(onnx_node *n) {
    tn_scope *s = n->s;
    tn_tensor *x = n->inputs[0], *alpha = tn_float(s, onnx_float(n, "alpha", 1));
    n->outputs[0] = tn_where(s, tn_gt(s, x, alpha), x, tn_int(s, 0));
}

static void elu(onnx_node *n) {
    n->outputs[0] = tn_elu(n->s, n->inputs[0], onnx_float(n, "alpha", 1));
}

static void celu(onnx_node *n) {
    n->outputs[0] = tn_celu(n->s, n->inputs[0], onnx_float(n, "alpha", 1));
}

static void selu(onnx_node *n) {
    double alpha = onnx_float(n, "alpha", n->opset < 6 ? 1.6732f : 1.6732632f);
    double gamma = onnx_float(n, "gamma", n->opset < 6 ? 1.0507f : 1.0507010f);
    n->outputs[0] = tn_apply(n->s, "elu", INPUTS(n->inputs[0]),
                             ATTRS(tn_attr_float("alpha", alpha), tn_attr_float("scale", gamma)));
}

static void gelu(onnx_node *n) {
    n->outputs[0] = tn_gelu(n->s, n->inputs[0], onnx_choice(n, "approximate", "none tanh"));
}

/* PyTorch's has the slope 1/6, which exporters write out. */
static void hard_sigmoid(onnx_node *n) {
    tn_scope *s = n->s;
    double alpha = onnx_float(n, "alpha", 0.2f), beta = onnx_float(n, "beta", 0.5);
    if (alpha == 1.0f / 6 && beta == 0.5) {
        n->outputs[0] = tn_hardsigmoid(s, n->inputs[0]);
        return;
    }
    tn_tensor *scaled = tn_mul(s, widened(s, n->inputs[0]), tn_float(s, alpha));
    onnx_give(n, tn_hardtanh(s, tn_add(s, scaled, tn_float(s, beta)), 0, 1));
}

/* `data`, if there is any, has another default for alpha. */
static void swish(onnx_node *n) {
    tn_scope *s = n->s;
    double alpha = onnx_float(n, "alpha", n->data ? *(const double *)n->data : 1);
    tn_tensor *x = alpha == 1 ? n->inputs[0] : widened(s, n->inputs[0]);
    onnx_give(n, alpha == 1 ? tn_silu(s, x)
                            : tn_mul(s, x, tn_sigmoid(s, tn_mul(s, x, tn_float(s, alpha)))));
}

/* The activation that `data` names, times the second input. */
static void gated(onnx_node *n) {
    tn_tensor *gate = onnx_translate_as(n, n->data, INPUTS(widened(n->s, n->inputs[0])));
    onnx_give(n, combine(n, "mul", gate, widened(n->s, n->inputs[1])));
}

/* Past the threshold, log(1 + exp(x)) rounds to x. */
static void softplus(onnx_node *n) {
    n->outputs[0] =
        tn_softplus(n->s, n->inputs[0], 1, tn_dtype_of(n->inputs[0]) == TN_F64 ? 40 : 20);
}

static void softsign(onnx_node *n) {
    tn_scope *s = n->s;
    tn_tensor *x = widened(s, n->inputs[0]);
    onnx_give(n, tn_div(s, x, tn_add(s, tn_abs(s, x), tn_int(s, 1))));
}

static void shrink(onnx_node *n) {
    tn_scope *s = n->s;
    tn_tensor *x = is_float(n->inputs[0]) ? n->inputs[0] : cast_to(s, n->inputs[0], TN_F64);
    double limit = onnx_float(n, "lambd", 0.5);
    tn_tensor *bias = tn_float(s, onnx_float(n, "bias", 0));
    tn_tensor *above =
        tn_where(s, tn_gt(s, x, tn_float(s, limit)), tn_sub(s, x, bias), tn_int(s, 0));
    onnx_give(n, tn_where(s, tn_lt(s, x, tn_float(s, -limit)), tn_add(s, x, bias), above));
}

const onnx_translator onnx_elementwise_translators[] = {
    {"Abs", unary, 1, 1, "", "abs"},
    {"Acos", unary, 1, 1, "", "acos"},
    {"Acosh", unary, 1, 1, "", "acosh"},
    {"Add", binary, 2, 2, "", "add"},
    {"And", binary, 2, 2, "", "bitwise_and"},
    {"Asin", unary, 1, 1, "", "asin"},
    {"Asinh", unary, 1, 1, "", "asinh"},
    {"Atan", unary, 1, 1, "", "atan"},
    {"Atanh", unary, 1, 1, "", "atanh"},
    {"BitShift", bit_shift, 2, 2, "direction", NULL},
    {"BitwiseAnd", binary, 2, 2, "", "bitwise_and"},
    {"BitwiseNot", unary, 1, 1, "", "bitwise_not"},
    {"BitwiseOr", binary, 2, 2, "", "bitwise_or"},
    {"BitwiseXor", binary, 2, 2, "", "bitwise_xor"},
    {"Ceil", unary, 1, 1, "", "ceil"},
    {"Celu", celu, 1, 1, "alpha", NULL},
    {"Clip", clip, 1, 3, "max min", NULL},
    {"Cos", unary, 1, 1, "", "cos"},
    {"Cosh", unary, 1, 1, "", "cosh"},
    {"Div", divide, 2, 2, "", NULL},
    {"Elu", elu, 1, 1, "alpha", NULL},
    {"Equal", binary, 2, 2, "", "eq"},
    {"Erf", unary, 1, 1, "", "erf"},
    {"Exp", unary, 1, 1, "", "exp"},
    {"Expm1", unary, 1, 1, "", "expm1"},
    {"Floor", unary, 1, 1, "", "floor"},
    {"GeGLU", gated, 2, 2, "approximate", "Gelu"},
    {"Gelu", gelu, 1, 1, "approximate", NULL},
    {"Greater", binary, 2, 2, "", "gt"},
    {"GreaterOrEqual", binary, 2, 2, "", "ge"},
    {"HardSigmoid", hard_sigmoid, 1, 1, "alpha beta", NULL},
    {"HardSwish", unary, 1, 1, "", "hardswish"},
    {"IsInf", is_inf, 1, 1, "detect_negative detect_positive", NULL},
    {"IsNaN", is_nan, 1, 1, "", NULL},
    {"LeakyRelu", leaky_relu, 1, 1, "alpha", NULL},
    {"Less", binary, 2, 2, "", "lt"},
    {"LessOrEqual", binary, 2, 2, "", "le"},
    {"Log", unary, 1, 1, "", "log"},
    {"Log1p", unary, 1, 1, "", "log1p"},
    {"Max", variadic, 1, ONNX_ANY_COUNT, "", "maximum"},
    {"Mean", mean, 1, ONNX_ANY_COUNT, "", NULL},
    {"Min", variadic, 1, ONNX_ANY_COUNT, "", "minimum"},
    {"Mish", unary, 1, 1, "", "mish"},
    {"Mod", modulo, 2, 2, "fmod", NULL},
    {"Mul", binary, 2, 2, "", "mul"},
    {"Neg", unary, 1, 1, "", "neg"},
    {"Not", unary, 1, 1, "", "bitwise_not"},
    {"Or", binary, 2, 2, "", "bitwise_or"},
    {"PRelu", prelu, 2, 2, "", NULL},
    {"Pow", power, 2, 2, "", NULL},
    {"Reciprocal", unary, 1, 1, "", "reciprocal"},
    {"Relu", unary, 1, 1, "", "relu"},
    {"Round", unary, 1, 1, "", "round"},
    {"Selu", selu, 1, 1, "alpha gamma", NULL},
    {"Shrink", shrink, 1, 1, "bias lambd", NULL},
    {"Sigmoid", unary, 1, 1, "", "sigmoid"},
    {"Sign", sign, 1, 1, "", NULL},
    {"Sin", unary, 1, 1, "", "sin"},
    {"Sinh", unary, 1, 1, "", "sinh"},
    {"Softplus", softplus, 1, 1, "", NULL},
    {"Softsign", softsign, 1, 1, "", NULL},
    {"Sqrt", unary, 1, 1, "", "sqrt"},
    {"Sub", binary, 2, 2, "", "sub"},
    {"Sum", variadic, 1, ONNX_ANY_COUNT, "", "add"},
    {"SwiGLU", gated, 2, 2, "alpha", "Swish"},
    {"Swish", swish, 1, 1, "alpha", NULL},
    {"Tan", unary, 1, 1, "", "tan"},
    {"Tanh", unary, 1, 1, "", "tanh"},
    {"ThresholdedRelu", thresholded_relu, 1, 1, "alpha", NULL},
    {"Where", where, 3, 3, "", NULL},
    {"Xor", binary, 2, 2, "", "bitwise_xor"},
    {"com.microsoft.Gelu", gelu, 1, 1, "", NULL},
    {"com.microsoft.QuickGelu", swish, 1, 1, "alpha", &(const double){1.702f}},
    {0},
};
