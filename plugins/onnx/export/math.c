/* Translators of elementwise operators, reductions and sorting. */
#include <float.h>
#include <math.h>

#include "plugins/onnx/export/export.h"

static bool takes_floats(const translation *t) {
    return tn_dtype_in(input_value(t, 0)->dtype, TN_DTYPES_FLOAT);
}

static bool takes_integers(const translation *t) { return !takes_floats(t); }

static bool takes_bools(const translation *t) { return input_value(t, 0)->dtype == TN_BOOL; }

static bool takes_unsigned(const translation *t) {
    return tn_dtype_in(input_value(t, 0)->dtype, TN_DTYPES_UNSIGNED);
}

static double real_of(const translation *t, const char *name) { return attr_of(t, name)->as.real; }

static wire *number(translation *t, double value) { return scalar(t, value, t->dtype); }

/* Our casts to 8-bit floats saturate. So do ONNX's, but for infinities into the FNUZ ones. */
static void copy(translation *t) {
    tn_dtype dtype = output_value(t, 0)->dtype;
    wire *x = t->in[0];
    if (dtype != t->dtype && (dtype == TN_F8_E4M3FNUZ || dtype == TN_F8_E5M2FNUZ)) {
        x = cast(t, x, TN_F32);
        wire *largest = EMIT(t, "Mul", EMIT(t, "Sign", x), scalar(t, FLT_MAX, TN_F32));
        x = EMIT(t, "Where", EMIT(t, "IsInf", x), largest, x);
    }
    t->out[0] = dtype == t->dtype ? x : cast(t, x, dtype);
}

/* Ours is 0 for NaN, and ONNX's is NaN. */
static void float_sign(translation *t) {
    t->out[0] =
        EMIT(t, "Where", EMIT(t, "IsNaN", t->in[0]), number(t, 0), EMIT(t, "Sign", t->in[0]));
}

/* For the operators that ONNX has only for signed integers, which wrap round alike. */
static void as_signed(translation *t) {
    if (t->in[1] && t->dtype == TN_U64) t->in[1] = cast(t, t->in[1], TN_I64);
    translate_in(t, t->dtype == TN_U64 ? TN_I64 : t->dtype, translate_directly);
}

static void not_equal(translation *t) {
    t->out[0] = EMIT(t, "Not", EMIT(t, "Equal", t->in[0], t->in[1]));
}

static void truncated_remainder(translation *t) {
    t->out[0] = with_int(EMIT(t, "Mod", t->in[0], t->in[1]), "fmod", 1);
}

static void shift(translation *t) {
    t->out[0] = with_string(EMIT(t, "BitShift", t->in[0], t->in[1]), "direction", t->onnx_op);
}

static void reciprocal_root(translation *t) {
    t->out[0] = EMIT(t, "Reciprocal", EMIT(t, "Sqrt", t->in[0]));
}

static void angle(translation *t) {
    wire *y = t->in[0], *x = t->in[1], *zero = number(t, 0);
    wire *plain = EMIT(t, "Atan", EMIT(t, "Div", y, x));
    plain = EMIT(t, "Where", EMIT(t, "Equal", y, zero), zero, plain);
    wire *turn = EMIT(t, "Where", EMIT(t, "Less", y, zero), number(t, -M_PI), number(t, M_PI));
    t->out[0] = EMIT(t, "Where", EMIT(t, "Less", x, zero), EMIT(t, "Add", plain, turn), plain);
}

static bool has_scalar_bounds(const translation *t) {
    return rank_of(t, 1) == 0 && rank_of(t, 2) == 0;
}

static void clamp(translation *t) {
    wire *x = t->in[1] ? EMIT(t, "Max", t->in[0], t->in[1]) : t->in[0];
    t->out[0] = t->in[2] ? EMIT(t, "Min", x, t->in[2]) : x;
}

static void leaky_relu(translation *t) {
    t->out[0] = with_float(EMIT(t, "LeakyRelu", t->in[0]), "alpha", real_of(t, "negative_slope"));
}

static bool is_plain_elu(const translation *t) { return real_of(t, "input_scale") == 1; }

static void elu(translation *t) {
    wire *y = with_float(EMIT(t, "Elu", t->in[0]), "alpha", real_of(t, "alpha"));
    t->out[0] = real_of(t, "scale") == 1 ? y : EMIT(t, "Mul", y, number(t, real_of(t, "scale")));
}

static void gelu(translation *t) {
    t->out[0] = with_string(EMIT(t, "Gelu", t->in[0]), "approximate",
                            int_of(t, "approximate") ? "tanh" : "none");
}

static void silu(translation *t) {
    t->out[0] = EMIT(t, "Mul", t->in[0], EMIT(t, "Sigmoid", t->in[0]));
}

static void hardsigmoid(translation *t) {
    t->out[0] = with_float(EMIT(t, "HardSigmoid", t->in[0]), "alpha", 1.0 / 6);
}

static bool is_plain_softplus(const translation *t) {
    return real_of(t, "beta") == 1 && real_of(t, "threshold") >= 20;
}

static wire *reduced(translation *t, const char *op, wire *x, bool keepdim) {
    tn_dims dims = dims_of(t, "dims");
    /* ONNX Runtime misreads negative axes of an empty input. */
    for (int i = 0; i < dims.rank && rank_of(t, 0) > 0; i++)
        dims.size[i] = front_dim(t, dims.size[i]);
    wire *axes = dims.rank && rank_of(t, 0) != 0 ? ints(t, dims) : NULL;
    return with_int(EMIT(t, op, x, axes), "keepdims", keepdim);
}

static void reduce(translation *t) {
    t->out[0] = reduced(t, t->onnx_op, t->in[0], int_of(t, "keepdim"));
}

static void variance(translation *t) {
    wire *x = t->in[0], *centred = EMIT(t, "Sub", x, reduced(t, "ReduceMean", x, true));
    wire *sum = reduced(t, "ReduceSum", EMIT(t, "Mul", centred, centred), int_of(t, "keepdim"));
    wire *sums = EMIT(t, "Max", EMIT(t, "Size", sum), scalar(t, 1, TN_I64));
    wire *count = cast(t, EMIT(t, "Div", EMIT(t, "Size", x), sums), t->dtype);
    count =
        EMIT(t, "Max", EMIT(t, "Sub", count, number(t, real_of(t, "correction"))), number(t, 0));
    t->out[0] = EMIT(t, "Div", sum, count);
}

/* Those of rank 0 are left to their decompositions. */
static bool has_dimension(const translation *t) { return rank_of(t, 0) != 0; }

static void position_of_extreme(translation *t) {
    translate_along_dim(t);
    with_int(t->out[0], "keepdims", int_of(t, "keepdim"));
    with_int(t->out[0], "select_last_index", int_of(t, "last"));
}

static void running_sum(translation *t) {
    t->out[0] = EMIT(t, "CumSum", t->in[0], scalar(t, (double)int_of(t, "dim"), TN_I64));
}

static void take_top(translation *t, wire *count, bool largest) {
    give_all(t, emit(t, "TopK", WIRES(t->in[0], count), 2));
    with_int(with_int(t->out[0], "axis", int_of(t, "dim")), "largest", largest);
}

/* ONNX wants at least one element. */
static void topk(translation *t) {
    tn_dims count;
    if (!known_ints(t, 1, &count) || count.size[0] != 0) {
        take_top(t, as_vector(t, 1), int_of(t, "largest"));
        return;
    }
    wire *zero = ints(t, TN_DIMS(0));
    t->out[0] = EMIT(t, "Slice", t->in[0], zero, zero, ints(t, TN_DIMS(int_of(t, "dim"))));
    t->out[1] = cast(t, t->out[0], TN_I64);
}

static void sort(translation *t) {
    int64_t dim = int_of(t, "dim");
    wire *size = shape_part(t, t->in[0], dim, dim == -1 ? TN_MAX_RANK : dim + 1);
    take_top(t, size, int_of(t, "descending"));
}

static void find_unique(translation *t) {
    translate_along_dim(t);
    with_int(t->out[0], "sorted", int_of(t, "sorted"));
}

static void unique(translation *t) {
    translate_in(t, takes_floats(t) ? t->dtype : TN_I64, find_unique);
}

#define DIRECT(op, onnx_op, accepts)                                                               \
    { op, translate_directly, onnx_op, true, accepts }
#define BITWISE(op, on_bools, on_integers)                                                         \
    {op, translate_directly, on_bools, false, takes_bools}, {                                      \
        op, translate_directly, on_integers, false, NULL                                           \
    }

const translator math_translators[] = {
    DIRECT("abs", "Abs", NULL),
    DIRECT("acos", "Acos", NULL),
    DIRECT("acosh", "Acosh", NULL),
    DIRECT("add", "Add", NULL),
    DIRECT("asin", "Asin", NULL),
    DIRECT("asinh", "Asinh", NULL),
    DIRECT("atan", "Atan", NULL),
    DIRECT("atanh", "Atanh", NULL),
    DIRECT("ceil", "Ceil", NULL),
    DIRECT("clamp", "Clip", has_scalar_bounds),
    DIRECT("cos", "Cos", NULL),
    DIRECT("cosh", "Cosh", NULL),
    DIRECT("div", "Div", NULL),
    DIRECT("eq", "Equal", NULL),
    DIRECT("erf", "Erf", NULL),
    DIRECT("exp", "Exp", NULL),
    DIRECT("floor", "Floor", NULL),
    DIRECT("ge", "GreaterOrEqual", NULL),
    DIRECT("gt", "Greater", NULL),
    DIRECT("hardswish", "HardSwish", NULL),
    DIRECT("isinf", "IsInf", takes_floats),
    DIRECT("isnan", "IsNaN", takes_floats),
    DIRECT("le", "LessOrEqual", NULL),
    DIRECT("log", "Log", NULL),
    DIRECT("lt", "Less", NULL),
    DIRECT("maximum", "Max", NULL),
    DIRECT("minimum", "Min", NULL),
    DIRECT("mish", "Mish", NULL),
    DIRECT("mul", "Mul", NULL),
    DIRECT("reciprocal", "Reciprocal", NULL),
    DIRECT("relu", "Relu", takes_floats),
    DIRECT("remainder", "Mod", takes_integers),
    DIRECT("round", "Round", NULL),
    DIRECT("sigmoid", "Sigmoid", NULL),
    DIRECT("sign", "Sign", takes_integers),
    DIRECT("sin", "Sin", NULL),
    DIRECT("sinh", "Sinh", NULL),
    DIRECT("softplus", "Softplus", is_plain_softplus),
    DIRECT("sqrt", "Sqrt", NULL),
    DIRECT("sub", "Sub", NULL),
    DIRECT("tan", "Tan", NULL),
    DIRECT("tanh", "Tanh", NULL),
    DIRECT("trunc_divide", "Div", NULL),
    DIRECT("where", "Where", NULL),
    BITWISE("bitwise_and", "And", "BitwiseAnd"),
    BITWISE("bitwise_not", "Not", "BitwiseNot"),
    BITWISE("bitwise_or", "Or", "BitwiseOr"),
    BITWISE("bitwise_xor", "Xor", "BitwiseXor"),
    {"bitwise_left_shift", shift, "LEFT", false, takes_unsigned},
    {"bitwise_right_shift", shift, "RIGHT", false, takes_unsigned},
    {"atan2", angle, NULL, true, NULL},
    {"clamp", clamp, NULL, true, NULL},
    {"copy", copy, NULL, false, NULL},
    {"detach", copy, NULL, false, NULL},
    {"transfer", copy, NULL, false, NULL},
    {"elu", elu, NULL, true, is_plain_elu},
    {"fmod", truncated_remainder, NULL, true, NULL},
    {"gelu", gelu, NULL, true, NULL},
    {"hardsigmoid", hardsigmoid, NULL, true, NULL},
    {"leaky_relu", leaky_relu, NULL, true, NULL},
    {"neg", as_signed, "Neg", true, NULL},
    {"pow", as_signed, "Pow", true, NULL},
    {"ne", not_equal, NULL, true, NULL},
    {"rsqrt", reciprocal_root, NULL, true, NULL},
    {"sign", float_sign, NULL, true, NULL},
    {"silu", silu, NULL, true, NULL},
    {"amax", reduce, "ReduceMax", true, NULL},
    {"amin", reduce, "ReduceMin", true, NULL},
    {"logsumexp", reduce, "ReduceLogSumExp", true, NULL},
    {"mean", reduce, "ReduceMean", true, NULL},
    {"prod", reduce, "ReduceProd", true, NULL},
    {"sum", reduce, "ReduceSum", true, NULL},
    {"var", variance, NULL, true, NULL},
    {"argmax", position_of_extreme, "ArgMax", true, has_dimension},
    {"argmin", position_of_extreme, "ArgMin", true, has_dimension},
    {"cumsum", running_sum, NULL, true, has_dimension},
    {"log_softmax", translate_along_dim, "LogSoftmax", true, has_dimension},
    {"softmax", translate_along_dim, "Softmax", true, has_dimension},
    {"sort", sort, NULL, true, has_dimension},
    {"topk", topk, NULL, true, has_dimension},
    {"unique", unique, "Unique", true, has_dimension},
    {0},
};
