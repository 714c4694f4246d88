/* Roots, exponentials, logarithms, and the trigonometric and hyperbolic functions.
 *
 * The formulas keep their relative precision near 0 and do not overflow before their result does,
 * which those of the textbooks do not. */
#include "lib/ops/elementwise/formula.h"

#include <math.h>

/* From here on x * x + 1 is x * x, even in f64. */
#define LARGE 1e9

static tn_tensor *one(tn_scope *s) { return tn_int(s, 1); }

static tn_tensor *times(tn_scope *s, tn_tensor *x, double factor) {
    return tn_mul(s, x, tn_float(s, factor));
}

static tn_tensor *root_reciprocal(tn_scope *s, tn_tensor *x) {
    return tn_div(s, one(s), tn_sqrt(s, x));
}

/* With t = tanh(x / 2), exp(x) - 1 = 2t / (1 - t). */
static tn_tensor *exp_minus_one(tn_scope *s, tn_tensor *x) {
    tn_tensor *t = tn_tanh(s, times(s, x, 0.5)), *size = tn_abs(s, x);
    tn_tensor *near_zero = tn_div(s, tn_add(s, t, t), tn_sub(s, one(s), t));
    near_zero = tn_where(s, tn_lt(s, size, tn_float(s, 1e-20)), x, near_zero);
    return tn_where(s, tn_lt(s, size, one(s)), near_zero, tn_sub(s, tn_exp(s, x), one(s)));
}

/* Rounding 1 + x keeps only part of x, so the logarithm is scaled back up by x over that part. */
static tn_tensor *log_one_plus(tn_scope *s, tn_tensor *x) {
    tn_tensor *sum = tn_add(s, x, one(s)), *kept = tn_sub(s, sum, one(s)), *plain = tn_log(s, sum);
    tn_tensor *scaled = tn_where(s, tn_eq(s, kept, x), plain, tn_mul(s, plain, tn_div(s, x, kept)));
    return tn_where(s, tn_eq(s, sum, one(s)), x, scaled);
}

static tn_tensor *log_base_2(tn_scope *s, tn_tensor *x) { return times(s, tn_log(s, x), M_LOG2E); }

static tn_tensor *log_base_10(tn_scope *s, tn_tensor *x) {
    return times(s, tn_log(s, x), M_LOG10E);
}

static tn_tensor *tangent(tn_scope *s, tn_tensor *x) {
    return tn_div(s, tn_sin(s, x), tn_cos(s, x));
}

/* sqrt(1 - x * x) */
static tn_tensor *other_side(tn_scope *s, tn_tensor *x) {
    return tn_sqrt(s, tn_mul(s, tn_sub(s, one(s), x), tn_add(s, one(s), x)));
}

static tn_tensor *arc_sine(tn_scope *s, tn_tensor *x) { return tn_atan2(s, x, other_side(s, x)); }

static tn_tensor *arc_cosine(tn_scope *s, tn_tensor *x) { return tn_atan2(s, other_side(s, x), x); }

static tn_tensor *arc_tangent(tn_scope *s, tn_tensor *x) { return tn_atan2(s, x, one(s)); }

static tn_tensor *hyperbolic_cosine(tn_scope *s, tn_tensor *x) {
    tn_tensor *root = tn_exp(s, times(s, tn_abs(s, x), 0.5));
    tn_tensor *half = tn_mul(s, times(s, root, 0.5), root);
    return tn_add(s, half, tn_div(s, tn_float(s, 0.25), half));
}

static tn_tensor *hyperbolic_sine(tn_scope *s, tn_tensor *x) {
    return tn_mul(s, tn_tanh(s, x), tn_cosh(s, x));
}

/* log(2x) for a large x, else log1p(excess). */
static tn_tensor *area(tn_scope *s, tn_tensor *x, tn_tensor *excess) {
    return tn_where(s, tn_lt(s, tn_float(s, LARGE), x), tn_add(s, tn_log(s, x), tn_float(s, M_LN2)),
                    tn_log1p(s, excess));
}

/* |x| + sqrt(1 + x * x) exceeds 1 by |x| + x * x / (1 + sqrt(1 + x * x)). */
static tn_tensor *area_sine(tn_scope *s, tn_tensor *x) {
    tn_tensor *size = tn_abs(s, x), *square = tn_mul(s, x, x), *zero = tn_int(s, 0);
    tn_tensor *below = tn_add(s, one(s), tn_sqrt(s, tn_add(s, square, one(s))));
    tn_tensor *y = area(s, size, tn_add(s, size, tn_div(s, square, below)));
    return tn_where(s, tn_lt(s, zero, x), y, tn_where(s, tn_lt(s, x, zero), tn_neg(s, y), x));
}

static tn_tensor *area_cosine(tn_scope *s, tn_tensor *x) {
    tn_tensor *less = tn_sub(s, x, one(s));
    tn_tensor *root = tn_mul(s, tn_sqrt(s, less), tn_sqrt(s, tn_add(s, x, one(s))));
    return area(s, x, tn_add(s, less, root));
}

static tn_tensor *area_tangent(tn_scope *s, tn_tensor *x) {
    return times(s, tn_sub(s, tn_log1p(s, x), tn_log1p(s, tn_neg(s, x))), 0.5);
}

/* The derivatives, each from the input x or the result y. */

static tn_tensor *sqrt_derivative(tn_scope *s, tn_tensor *y) {
    return tn_div(s, tn_float(s, 0.5), y);
}

static tn_tensor *rsqrt_derivative(tn_scope *s, tn_tensor *y) {
    return times(s, tn_mul(s, tn_mul(s, y, y), y), -0.5);
}

static tn_tensor *exp_derivative(tn_scope *s, tn_tensor *y) { return tn_keep(s, y); }

static tn_tensor *expm1_derivative(tn_scope *s, tn_tensor *y) { return tn_add(s, y, one(s)); }

static tn_tensor *log1p_derivative(tn_scope *s, tn_tensor *x) {
    return tn_reciprocal(s, tn_add(s, x, one(s)));
}

static tn_tensor *log2_derivative(tn_scope *s, tn_tensor *x) {
    return tn_div(s, tn_float(s, M_LOG2E), x);
}

static tn_tensor *log10_derivative(tn_scope *s, tn_tensor *x) {
    return tn_div(s, tn_float(s, M_LOG10E), x);
}

static tn_tensor *erf_derivative(tn_scope *s, tn_tensor *x) {
    return times(s, tn_exp(s, tn_neg(s, tn_mul(s, x, x))), M_2_SQRTPI);
}

static tn_tensor *cos_derivative(tn_scope *s, tn_tensor *x) { return tn_neg(s, tn_sin(s, x)); }

static tn_tensor *tan_derivative(tn_scope *s, tn_tensor *y) {
    return tn_add(s, tn_mul(s, y, y), one(s));
}

static tn_tensor *asin_derivative(tn_scope *s, tn_tensor *x) {
    return tn_reciprocal(s, other_side(s, x));
}

static tn_tensor *acos_derivative(tn_scope *s, tn_tensor *x) {
    return tn_neg(s, asin_derivative(s, x));
}

static tn_tensor *atan_derivative(tn_scope *s, tn_tensor *x) {
    return tn_reciprocal(s, tan_derivative(s, x));
}

static tn_tensor *tanh_derivative(tn_scope *s, tn_tensor *y) {
    return tn_sub(s, one(s), tn_mul(s, y, y));
}

static tn_tensor *asinh_derivative(tn_scope *s, tn_tensor *x) {
    return tn_rsqrt(s, tan_derivative(s, x));
}

static tn_tensor *acosh_derivative(tn_scope *s, tn_tensor *x) {
    return tn_rsqrt(s, tn_sub(s, tn_mul(s, x, x), one(s)));
}

static tn_tensor *atanh_derivative(tn_scope *s, tn_tensor *x) {
    return tn_reciprocal(s, tanh_derivative(s, x));
}

/* At the origin, where there is no angle, it is 0. */
static tn_status atan2_gradient(tn_scope *s, const tn_job *job, const tn_derivation *d) {
    (void)job;
    tn_tensor *y = compose_widen(s, d->inputs[0]), *x = compose_widen(s, d->inputs[1]);
    tn_tensor *square = tn_add(s, tn_mul(s, x, x), tn_mul(s, y, y));
    square = tn_where(s, tn_eq(s, square, tn_int(s, 0)), one(s), square);
    tn_tensor *g = tn_div(s, d->output_gradients[0], square);
    if (d->needed[1]) d->input_gradients[1] = tn_neg(s, tn_mul(s, g, y));
    return give_gradient(s, d, d->needed[0] ? tn_mul(s, g, x) : NULL);
}

#define IN_FLOATS .dtypes = TN_DTYPES_FLOAT, .types = rule_promote_to_float
#define OF_ITS_STEPS "the errors of the primitives in its formula, added up"
#define WIDE "[N]; [N]:-80..80; [N]:-0.001..0.001"
#define POSITIVE "[N]; [N]:0.001..1000"
#define UNIT "[N]; [N]:-1..1; [N]:-0.001..0.001"

const tn_op_def *const transcendental_ops[] = {
    OPERATOR(.name = "sqrt", .summary = "The square root.",
             PRIMITIVE_WITH_DERIVATIVE(0, sqrt_derivative, "result"), IN_FLOATS, .cases = POSITIVE,
             WITHIN(3, AS_OPENCL_ALLOWS)),
    OPERATOR(.name = "rsqrt", .summary = "1 / sqrt(input).",
             UNARY_WITH_DERIVATIVE(TN_OP_AUTOCAST_WIDE, root_reciprocal, rsqrt_derivative,
                                   "result"),
             IN_FLOATS, .cases = POSITIVE, WITHIN(6, OF_ITS_STEPS)),
    OPERATOR(.name = "exp", .summary = "e to the power of input.",
             PRIMITIVE_WITH_DERIVATIVE(TN_OP_AUTOCAST_WIDE, exp_derivative, "result"), IN_FLOATS,
             .cases = WIDE, WITHIN(3, AS_OPENCL_ALLOWS)),
    OPERATOR(.name = "expm1", .summary = "exp(input) - 1, precise near 0.",
             UNARY_WITH_DERIVATIVE(TN_OP_AUTOCAST_WIDE, exp_minus_one, expm1_derivative, "result"),
             IN_FLOATS, .cases = WIDE, WITHIN(12, OF_ITS_STEPS)),
    OPERATOR(.name = "log", .summary = "The natural logarithm.",
             PRIMITIVE_WITH_DERIVATIVE(TN_OP_AUTOCAST_WIDE, tn_reciprocal, "input"), IN_FLOATS,
             .cases = POSITIVE, WITHIN(3, AS_OPENCL_ALLOWS)),
    OPERATOR(.name = "log1p", .summary = "log(1 + input), precise near 0.",
             UNARY_WITH_DERIVATIVE(TN_OP_AUTOCAST_WIDE, log_one_plus, log1p_derivative, "input"),
             IN_FLOATS, .cases = WIDE, WITHIN(8, OF_ITS_STEPS), .gradient_name = "Log1PBackward0"),
    OPERATOR(.name = "log2", .summary = "The logarithm to base 2.",
             UNARY_WITH_DERIVATIVE(TN_OP_AUTOCAST_WIDE, log_base_2, log2_derivative, "input"),
             IN_FLOATS, .cases = POSITIVE, WITHIN(4, OF_ITS_STEPS)),
    OPERATOR(.name = "log10", .summary = "The logarithm to base 10.",
             UNARY_WITH_DERIVATIVE(TN_OP_AUTOCAST_WIDE, log_base_10, log10_derivative, "input"),
             IN_FLOATS, .cases = POSITIVE, WITHIN(4, OF_ITS_STEPS)),
    OPERATOR(.name = "erf", .summary = "The error function.",
             PRIMITIVE_WITH_DERIVATIVE(0, erf_derivative, "input"), IN_FLOATS, .cases = WIDE,
             WITHIN(16, AS_OPENCL_ALLOWS)),
    OPERATOR(.name = "sin", .summary = "The sine.", PRIMITIVE_WITH_DERIVATIVE(0, tn_cos, "input"),
             IN_FLOATS, .cases = WIDE, WITHIN(4, AS_OPENCL_ALLOWS)),
    OPERATOR(.name = "cos", .summary = "The cosine.",
             PRIMITIVE_WITH_DERIVATIVE(0, cos_derivative, "input"), IN_FLOATS, .cases = WIDE,
             WITHIN(4, AS_OPENCL_ALLOWS)),
    OPERATOR(.name = "tan", .summary = "The tangent.",
             UNARY_WITH_DERIVATIVE(TN_OP_AUTOCAST_WIDE, tangent, tan_derivative, "result"),
             IN_FLOATS, .cases = WIDE, WITHIN(11, OF_ITS_STEPS)),
    OPERATOR(.name = "atan2", .summary = "The angle of the point (other, input), in [-pi, pi].",
             BINARY_PRIMITIVE, IN_FLOATS, WITHIN(6, AS_OPENCL_ALLOWS), .gradient = atan2_gradient,
             .saves = "input other"),
    OPERATOR(.name = "asin", .summary = "The inverse sine.",
             UNARY_WITH_DERIVATIVE(TN_OP_AUTOCAST_WIDE, arc_sine, asin_derivative, "input"),
             IN_FLOATS, .cases = UNIT, WITHIN(10, OF_ITS_STEPS)),
    OPERATOR(.name = "acos", .summary = "The inverse cosine.",
             UNARY_WITH_DERIVATIVE(TN_OP_AUTOCAST_WIDE, arc_cosine, acos_derivative, "input"),
             IN_FLOATS, .cases = UNIT, WITHIN(10, OF_ITS_STEPS)),
    OPERATOR(.name = "atan", .summary = "The inverse tangent.",
             UNARY_WITH_DERIVATIVE(0, arc_tangent, atan_derivative, "input"), IN_FLOATS,
             .cases = WIDE, WITHIN(6, "that of atan2")),
    OPERATOR(.name = "tanh", .summary = "The hyperbolic tangent.",
             PRIMITIVE_WITH_DERIVATIVE(0, tanh_derivative, "result"), IN_FLOATS, .cases = WIDE,
             WITHIN(5, AS_OPENCL_ALLOWS)),
    OPERATOR(.name = "sinh", .summary = "The hyperbolic sine.",
             UNARY_WITH_DERIVATIVE(TN_OP_AUTOCAST_WIDE, hyperbolic_sine, tn_cosh, "input"),
             IN_FLOATS, .cases = WIDE, WITHIN(14, OF_ITS_STEPS)),
    OPERATOR(.name = "cosh", .summary = "The hyperbolic cosine.",
             UNARY_WITH_DERIVATIVE(TN_OP_AUTOCAST_WIDE, hyperbolic_cosine, tn_sinh, "input"),
             IN_FLOATS, .cases = WIDE, WITHIN(8, OF_ITS_STEPS)),
    OPERATOR(.name = "asinh", .summary = "The inverse hyperbolic sine.",
             UNARY_WITH_DERIVATIVE(0, area_sine, asinh_derivative, "input"), IN_FLOATS,
             .cases = WIDE, WITHIN(12, OF_ITS_STEPS)),
    OPERATOR(.name = "acosh", .summary = "The inverse hyperbolic cosine.",
             UNARY_WITH_DERIVATIVE(0, area_cosine, acosh_derivative, "input"), IN_FLOATS,
             .cases = POSITIVE, WITHIN(16, OF_ITS_STEPS)),
    OPERATOR(.name = "atanh", .summary = "The inverse hyperbolic tangent.",
             UNARY_WITH_DERIVATIVE(0, area_tangent, atanh_derivative, "input"), IN_FLOATS,
             .cases = UNIT, WITHIN(9, OF_ITS_STEPS)),
    NULL,
};

UNARY_CALL(sqrt)
UNARY_CALL(rsqrt)
UNARY_CALL(exp)
UNARY_CALL(expm1)
UNARY_CALL(log)
UNARY_CALL(log1p)
UNARY_CALL(log2)
UNARY_CALL(log10)
UNARY_CALL(erf)
UNARY_CALL(sin)
UNARY_CALL(cos)
UNARY_CALL(tan)
UNARY_CALL(asin)
UNARY_CALL(acos)
UNARY_CALL(atan)
UNARY_CALL(tanh)
UNARY_CALL(sinh)
UNARY_CALL(cosh)
UNARY_CALL(asinh)
UNARY_CALL(acosh)
UNARY_CALL(atanh)

UNARY_CALL_IN_PLACE(sqrt)
UNARY_CALL_IN_PLACE(rsqrt)
UNARY_CALL_IN_PLACE(exp)
UNARY_CALL_IN_PLACE(log)
UNARY_CALL_IN_PLACE(sin)
UNARY_CALL_IN_PLACE(cos)
UNARY_CALL_IN_PLACE(tanh)

tn_tensor *tn_atan2(tn_scope *s, tn_tensor *y, tn_tensor *x) {
    return compose_binary(s, "atan2", y, x);
}
