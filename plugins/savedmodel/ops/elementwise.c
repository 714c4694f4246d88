/* Elementwise arithmetic, logic and activations. */
#include <math.h>

#include "plugins/savedmodel/graph.h"
#include "plugins/savedmodel/node.h"

static void unary(tf_node *n) { n->outputs[0] = APPLY(n->s, n->data, n->inputs[0]); }

static void binary(tf_node *n) { n->outputs[0] = APPLY(n->s, n->data, n->inputs[0], n->inputs[1]); }

static bool is_float(const tn_tensor *t) { return tn_dtype_in(tn_dtype_of(t), TN_DTYPES_FLOAT); }

static tn_tensor *is_zero(tn_scope *s, tn_tensor *x) { return tn_eq(s, x, tn_int(s, 0)); }

static void rounding(tf_node *n) {
    n->outputs[0] = is_float(n->inputs[0]) ? APPLY(n->s, n->data, n->inputs[0]) : n->inputs[0];
}

static void square(tf_node *n) { n->outputs[0] = tn_mul(n->s, n->inputs[0], n->inputs[0]); }

static void squared_difference(tf_node *n) {
    tn_tensor *difference = tn_sub(n->s, n->inputs[0], n->inputs[1]);
    n->outputs[0] = tn_mul(n->s, difference, difference);
}

static void sign(tf_node *n) { n->outputs[0] = sign_keeping_nan(n->s, n->inputs[0]); }

static void reciprocal(tf_node *n) { tf_give(n, tn_reciprocal(n->s, n->inputs[0])); }

/* What gives that input, if the node is of this operator; else NULL. */
static const tf_node_def *operand_of(const tf_node_def *node, const char *op, int input) {
    return node && is_op(node, op) && input < node->input_count ? node->inputs[input].node : NULL;
}

/* Whether the Erfc is that of (0.5 * x) * erfc(-x * c), as TensorFlow writes GELU. */
static bool is_in_gelu(const tf_node_def *erfc) {
    const tf_node_def *x = operand_of(operand_of(operand_of(erfc, "Erfc", 0), "Mul", 0), "Neg", 0);
    return x && x == operand_of(operand_of(erfc->reader, "Mul", 0), "Mul", 1);
}

/* For x >= 1.5: 2x exp(-x^2) / sqrt(pi) / (2x^2 + 1 - 1*2 / (2x^2 + 5 - 3*4 / (2x^2 + 9 - ...))).
 */
static tn_tensor *erfc_tail(tn_scope *s, tn_tensor *x) {
    int terms = tn_dtype_of(x) == TN_F64 ? 44 : 10;
    tn_tensor *square = tn_mul(s, x, x), *doubled = tn_add(s, square, square);
    tn_tensor *fraction = tn_add(s, doubled, tn_float(s, 4 * terms + 1));
    for (int k = terms; k > 0; k--)
        fraction = tn_sub(s, tn_add(s, doubled, tn_float(s, 4 * k - 3)),
                          tn_div(s, tn_float(s, (2 * k - 1) * 2 * k), fraction));
    tn_tensor *factor = tn_div(s, tn_mul(s, x, tn_float(s, M_2_SQRTPI)), fraction);
    return tn_mul(s, factor, tn_exp(s, tn_neg(s, square)));
}

/* 1 - erf(x) cancels as x grows. In a GELU that is only rounding, and the spelling is one that
 * plans recognise. */
static void complementary_error(tf_node *n) {
    const double first_of_tail = 1.5, underflow = 30;
    tn_scope *s = n->s;
    bool is_plain = is_in_gelu(n->def);
    tn_tensor *x = is_plain ? n->inputs[0] : widened(s, n->inputs[0]);
    tn_tensor *y = tn_add(s, tn_erf(s, tn_mul(s, x, tn_float(s, -1))), tn_float(s, 1));
    if (!is_plain)
        y = tn_where(s, tn_gt(s, x, tn_float(s, first_of_tail)),
                     erfc_tail(s, tn_hardtanh(s, x, first_of_tail, underflow)), y);
    tf_give(n, y);
}

static void is_finite(tf_node *n) { n->outputs[0] = tn_isfinite(n->s, n->inputs[0]); }

static void relu(tf_node *n) {
    n->outputs[0] = tn_relu(n->s, n->inputs[0]);
    n->results[0].is_rectified = true;
}

static void relu6(tf_node *n) {
    tn_dtype dtype = tn_dtype_of(n->inputs[0]);
    n->outputs[0] =
        tn_clamp(n->s, n->inputs[0], tn_scalar(n->s, 0, dtype), tn_scalar(n->s, 6, dtype));
    n->results[0].is_rectified = true;
}

static void leaky_relu(tf_node *n) {
    n->outputs[0] = tn_leaky_relu(n->s, n->inputs[0], tf_float(n, "alpha", 0.2F));
}

static void selu(tf_node *n) { n->outputs[0] = tn_selu(n->s, n->inputs[0]); }

static void softsign(tf_node *n) {
    tn_tensor *x = n->inputs[0];
    n->outputs[0] = tn_div(n->s, x, tn_add(n->s, tn_abs(n->s, x), tn_float(n->s, 1)));
}

static void divide(tf_node *n) {
    n->outputs[0] =
        APPLY(n->s, is_float(n->inputs[0]) ? "div" : "trunc_divide", n->inputs[0], n->inputs[1]);
}

static void truncate_divide(tf_node *n) {
    n->outputs[0] = tn_trunc_divide(n->s, n->inputs[0], n->inputs[1]);
}

/* `data`, but 0 wherever the second input is. */
static void unless_zero(tf_node *n) {
    tn_scope *s = n->s;
    n->outputs[0] = tn_where(s, is_zero(s, n->inputs[1]), tn_int(s, 0),
                             APPLY(s, n->data, n->inputs[0], n->inputs[1]));
}

/* x * data(y), but 0 wherever x is. */
static void times_function(tf_node *n) {
    tn_scope *s = n->s;
    tn_tensor *x = n->inputs[0];
    n->outputs[0] =
        tn_where(s, is_zero(s, x), tn_int(s, 0), tn_mul(s, x, APPLY(s, n->data, n->inputs[1])));
}

static void approximately_equal(tf_node *n) {
    tn_tensor *distance = tn_abs(n->s, tn_sub(n->s, n->inputs[0], n->inputs[1]));
    n->outputs[0] = tn_lt(n->s, distance, tn_float(n->s, tf_float(n, "tolerance", 1e-5F)));
}

/* TensorFlow clamps the count to the width. */
static void shift(tf_node *n) {
    tn_scope *s = n->s;
    tn_tensor *most = tn_int(s, tn_dtype_bits(tn_dtype_of(n->inputs[0])) - 1);
    n->outputs[0] = APPLY(s, n->data, n->inputs[0], tn_clamp(s, n->inputs[1], tn_int(s, 0), most));
}

static void add_all(tf_node *n) {
    n->outputs[0] = n->inputs[0];
    for (int i = 1; i < n->input_count; i++)
        n->outputs[0] = tn_add(n->s, n->outputs[0], n->inputs[i]);
}

static void clip(tf_node *n) {
    n->outputs[0] = tn_clamp(n->s, n->inputs[0], n->inputs[1], n->inputs[2]);
}

static void choose(tf_node *n) {
    n->outputs[0] = tn_where(n->s, n->inputs[0], n->inputs[1], n->inputs[2]);
}

/* A vector of conditions picks whole rows. */
static void choose_rows(tf_node *n) {
    tn_tensor *condition = n->inputs[0];
    int rank = tn_ndim(n->inputs[1]);
    if (!knows_rank(condition) || (tn_ndim(condition) == 1 && rank == TN_UNKNOWN)) {
        tf_defer_as(n, &(tn_promise){tn_dtype_of(n->inputs[1]), tn_shape(n->inputs[1])}, 1);
        return;
    }
    if (tn_ndim(condition) == 1) condition = along(n->s, condition, 0, rank);
    n->outputs[0] = tn_where(n->s, condition, n->inputs[1], n->inputs[2]);
}

static void add_bias(tf_node *n) {
    static const tf_translator add =
        TRANSLATE("Add", binary, 2, .flags = TF_ELEMENTWISE, .data = "add");
    if (!tf_has_channels_last(n)) {
        if (!knows_rank(n->inputs[0])) {
            tf_defer(n, TN_UNKNOWN);
            return;
        }
        n->given[1] = (tf_value){.tensor = along(n->s, n->inputs[1], 1, tn_ndim(n->inputs[0]))};
    }
    tf_apply(n, &add);
}

static void cast(tf_node *n) {
    uint64_t code = pb_last(attr_of(n->message, "DstT"), ATTR_TYPE).bits;
    tn_dtype dtype = tf_dtype_from_code(code);
    tn_dtype from = tn_dtype_of(n->inputs[0]);
    bool may_round = is_float(n->inputs[0]) && tn_dtype_in(dtype, TN_DTYPES_FLOAT) &&
                     dtype != from && tn_dtype_bits(dtype) <= tn_dtype_bits(from);
    if (may_round && tf_bool(n, "Truncate", false))
        tn_fail(n->s, TN_ERROR_UNSUPPORTED, "attribute 'Truncate' is not supported between floats");
    else if (!dtype)
        n->results[0].lack = tf_dtype_name(code);
    else if (dtype == from)
        n->results[0] = n->given[0];
    else if (n->given[0].wide && dtype == TN_I64)
        n->outputs[0] = n->given[0].wide;
    else if (tf_channels_first(n, 0))
        tf_give_image(n, cast_to(n->s, tf_channels_first(n, 0), dtype), true);
    else
        n->outputs[0] = cast_to(n->s, n->inputs[0], dtype);
}

/* Rounds to one of 2^bits levels between two limits, which are moved so that 0 is a level. */
static tn_tensor *fake_quantised(const tf_node *n, tn_tensor *low, tn_tensor *high) {
    tn_scope *s = n->s;
    int64_t bits = tf_int(n, "num_bits", 8);
    if (bits < 2 || bits > 16) {
        tn_fail(s, TN_ERROR_FORMAT, "num_bits must be from 2 to 16");
        return NULL;
    }
    tn_tensor *steps = tn_float(s, (1 << bits) - 1 - tf_bool(n, "narrow_range", false));
    tn_tensor *half = tn_float(s, 0.5), *scale = tn_div(s, tn_sub(s, high, low), steps);
    tn_tensor *zero = tn_clamp(s, tn_neg(s, tn_div(s, low, scale)), tn_float(s, 0), steps);
    zero = tn_floor(s, tn_add(s, zero, half));
    low = tn_neg(s, tn_mul(s, zero, scale));
    high = tn_mul(s, tn_sub(s, steps, zero), scale);
    tn_tensor *level = tn_div(s, tn_sub(s, tn_clamp(s, n->inputs[0], low, high), low), scale);
    return tn_add(s, tn_mul(s, tn_floor(s, tn_add(s, level, half)), scale), low);
}

static void fake_quantise(tf_node *n) {
    bool has_limits = n->input_count == 3;
    n->outputs[0] = fake_quantised(
        n, has_limits ? n->inputs[1] : tn_scalar(n->s, tf_float(n, "min", -6), TN_F32),
        has_limits ? n->inputs[2] : tn_scalar(n->s, tf_float(n, "max", 6), TN_F32));
}

#define EACH(name, function, inputs, op)                                                           \
    TRANSLATE(name, function, inputs, .flags = TF_ELEMENTWISE, .data = (op))
#define UNARY(name, op) EACH(name, unary, 1, op)
#define BINARY(name, op) EACH(name, binary, 2, op)

const tf_translator tf_elementwise_translators[] = {
    UNARY("Abs", "abs"),
    UNARY("Acos", "acos"),
    UNARY("Acosh", "acosh"),
    UNARY("Asin", "asin"),
    UNARY("Asinh", "asinh"),
    UNARY("Atan", "atan"),
    UNARY("Atanh", "atanh"),
    UNARY("Cos", "cos"),
    UNARY("Cosh", "cosh"),
    UNARY("Elu", "elu"),
    UNARY("Erf", "erf"),
    UNARY("Exp", "exp"),
    UNARY("Expm1", "expm1"),
    UNARY("Invert", "bitwise_not"),
    UNARY("IsInf", "isinf"),
    UNARY("IsNan", "isnan"),
    UNARY("Log", "log"),
    UNARY("Log1p", "log1p"),
    UNARY("LogicalNot", "bitwise_not"),
    UNARY("Neg", "neg"),
    UNARY("Rsqrt", "rsqrt"),
    UNARY("Sigmoid", "sigmoid"),
    UNARY("Sin", "sin"),
    UNARY("Sinh", "sinh"),
    UNARY("Softplus", "softplus"),
    UNARY("Sqrt", "sqrt"),
    UNARY("Tan", "tan"),
    UNARY("Tanh", "tanh"),
    EACH("Ceil", rounding, 1, "ceil"),
    EACH("Floor", rounding, 1, "floor"),
    EACH("Rint", rounding, 1, "round"),
    EACH("Round", rounding, 1, "round"),
    EACH("Erfc", complementary_error, 1, NULL),
    EACH("Inv", reciprocal, 1, NULL),
    EACH("IsFinite", is_finite, 1, NULL),
    TRANSLATE("LeakyRelu", leaky_relu, 1, .flags = TF_ELEMENTWISE, .attributes = "alpha"),
    EACH("Reciprocal", reciprocal, 1, NULL),
    EACH("Relu", relu, 1, NULL),
    EACH("Relu6", relu6, 1, NULL),
    EACH("Selu", selu, 1, NULL),
    EACH("Sign", sign, 1, NULL),
    EACH("Softsign", softsign, 1, NULL),
    EACH("Square", square, 1, NULL),
    BINARY("Add", "add"),
    BINARY("AddV2", "add"),
    BINARY("Atan2", "atan2"),
    BINARY("BitwiseAnd", "bitwise_and"),
    BINARY("BitwiseOr", "bitwise_or"),
    BINARY("BitwiseXor", "bitwise_xor"),
    TRANSLATE("Equal", binary, 2, .flags = TF_ELEMENTWISE, .data = "eq",
              .attributes = "incompatible_shape_error"),
    BINARY("FloorDiv", "floor_divide"),
    BINARY("FloorMod", "remainder"),
    BINARY("Greater", "gt"),
    BINARY("GreaterEqual", "ge"),
    BINARY("Less", "lt"),
    BINARY("LessEqual", "le"),
    BINARY("LogicalAnd", "bitwise_and"),
    BINARY("LogicalOr", "bitwise_or"),
    BINARY("Maximum", "maximum"),
    BINARY("Minimum", "minimum"),
    BINARY("Mod", "fmod"),
    BINARY("Mul", "mul"),
    TRANSLATE("NotEqual", binary, 2, .flags = TF_ELEMENTWISE, .data = "ne",
              .attributes = "incompatible_shape_error"),
    BINARY("Pow", "pow"),
    BINARY("Sub", "sub"),
    BINARY("TruncateMod", "fmod"),
    TRANSLATE("AddN", add_all, 1, .flags = TF_VARIADIC | TF_ELEMENTWISE),
    TRANSLATE("ApproximateEqual", approximately_equal, 2, .flags = TF_ELEMENTWISE,
              .attributes = "tolerance"),
    EACH("ClipByValue", clip, 3, NULL),
    EACH("Div", divide, 2, NULL),
    EACH("DivNoNan", unless_zero, 2, "div"),
    TRANSLATE("FakeQuantWithMinMaxArgs", fake_quantise, 1, .flags = TF_ELEMENTWISE,
              .attributes = "max min narrow_range num_bits"),
    TRANSLATE("FakeQuantWithMinMaxVars", fake_quantise, 3, .flags = TF_ELEMENTWISE,
              .attributes = "narrow_range num_bits"),
    TRANSLATE("FakeQuantWithMinMaxVarsPerChannel", fake_quantise, 3, .flags = TF_ELEMENTWISE,
              .attributes = "narrow_range num_bits"),
    EACH("LeftShift", shift, 2, "bitwise_left_shift"),
    EACH("MulNoNan", unless_zero, 2, "mul"),
    EACH("RealDiv", divide, 2, NULL),
    EACH("RightShift", shift, 2, "bitwise_right_shift"),
    EACH("SelectV2", choose, 3, NULL),
    EACH("SquaredDifference", squared_difference, 2, NULL),
    EACH("TruncateDiv", truncate_divide, 2, NULL),
    EACH("Xdivy", times_function, 2, "reciprocal"),
    EACH("Xlog1py", times_function, 2, "log1p"),
    EACH("Xlogy", times_function, 2, "log"),
    TRANSLATE("BiasAdd", add_bias, 2, .attributes = "data_format"),
    TRANSLATE("Cast", cast, 1, .attributes = "DstT Truncate"),
    TRANSLATE("Select", choose_rows, 3),
    {0},
};
