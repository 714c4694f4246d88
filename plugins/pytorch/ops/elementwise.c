/* Elementwise arithmetic, comparisons and logic. */
#include <math.h>

#include "plugins/pytorch/ops/ops.h"

static tn_tensor *scaled(aten_call *c, tn_tensor *x, const char *factor) {
    return arg_is(c, factor, 1) ? x : tn_mul(c->s, x, arg_tensor(c, factor));
}

static tn_tensor *add_or_sub(aten_call *c) {
    return c->op->binary(c->s, arg_tensor(c, "self"), scaled(c, arg_tensor(c, "other"), "alpha"));
}

static tn_tensor *rsub(aten_call *c) {
    return tn_sub(c->s, arg_tensor(c, "other"), scaled(c, c->x, "alpha"));
}

static tn_tensor *divide(aten_call *c) {
    tn_tensor *a = arg_tensor(c, "self"), *b = arg_tensor(c, "other");
    if (!has_arg(c, "rounding_mode")) return tn_div(c->s, a, b);
    bool floors = choice_among(c->s, "rounding_mode", arg_text(c, "rounding_mode"), "trunc floor");
    return (floors ? tn_floor_divide : tn_trunc_divide)(c->s, a, b);
}

/* self + value * (tensor1 * or / tensor2). */
static tn_tensor *add_combined(aten_call *c) {
    tn_tensor *first = scaled(c, arg_tensor(c, "tensor1"), "value");
    return tn_add(c->s, c->x, c->op->binary(c->s, first, arg_tensor(c, "tensor2")));
}

static tn_tensor *lerp(aten_call *c) {
    tn_tensor *distance = tn_sub(c->s, arg_tensor(c, "end"), c->x);
    return tn_add(c->s, c->x, tn_mul(c->s, distance, arg_tensor(c, "weight")));
}

static tn_tensor *clamp(aten_call *c) {
    return tn_clamp(c->s, c->x, arg_tensor(c, "min"), arg_tensor(c, "max"));
}

static tn_tensor *where(aten_call *c) {
    return tn_where(c->s, cast_to(c->s, c->x, TN_BOOL), arg_tensor(c, "self"),
                    arg_tensor(c, "other"));
}

static tn_tensor *value_as_self(aten_call *c) {
    const aten_value *value = arg(c, "value");
    tn_dtype dtype = tn_dtype_of(c->x);
    return value->cell ? cast_to(c->s, value->tensor, dtype) : aten_scalar(c->s, value, dtype);
}

static tn_tensor *masked_fill(aten_call *c) {
    return tn_where(c->s, cast_to(c->s, arg_tensor(c, "mask"), TN_BOOL), value_as_self(c), c->x);
}

static tn_tensor *fill(aten_call *c) { return expand_as(c->s, value_as_self(c), c->x); }

static tn_tensor *isclose(aten_call *c) {
    return tn_isclose(c->s, c->x, arg_tensor(c, "other"), arg_real(c, "rtol"), arg_real(c, "atol"),
                      arg_flag(c, "equal_nan"));
}

static tn_tensor *round_to(aten_call *c) {
    tn_scope *s = c->s;
    double decimals = arg_real(c, "decimals");
    if (decimals == 0) return tn_round(s, c->x);
    tn_tensor *unit = tn_float(s, pow(10, fabs(decimals)));
    if (decimals < 0) return tn_mul(s, tn_round(s, tn_div(s, c->x, unit)), unit);
    return tn_div(s, tn_round(s, tn_mul(s, c->x, unit)), unit);
}

static tn_tensor *is_plus_infinity(tn_scope *s, tn_tensor *x) {
    return tn_eq(s, x, tn_float(s, INFINITY));
}

static tn_tensor *is_minus_infinity(tn_scope *s, tn_tensor *x) {
    return tn_eq(s, x, tn_float(s, -INFINITY));
}

static tn_tensor *nan_to_num(aten_call *c) {
    return tn_nan_to_num(c->s, c->x, arg_real(c, "nan"),
                         has_arg(c, "posinf") ? arg_real(c, "posinf") : INFINITY,
                         has_arg(c, "neginf") ? arg_real(c, "neginf") : -INFINITY);
}

static tn_tensor *logit(aten_call *c) {
    tn_scope *s = c->s;
    tn_tensor *x = as_floats(s, c->x);
    double eps = arg_real(c, "eps");
    if (has_arg(c, "eps")) x = tn_clamp(s, x, tn_float(s, eps), tn_float(s, 1 - eps));
    return tn_log(s, tn_div(s, x, tn_sub(s, tn_int(s, 1), x)));
}

static tn_tensor *exp_2(tn_scope *s, tn_tensor *x) {
    return tn_pow(s, tn_float(s, 2), as_floats(s, x));
}

/* In f64, where 1 - erf(x) keeps the digits of the tail. */
static tn_tensor *erf_complement(tn_scope *s, tn_tensor *x) {
    tn_tensor *rest = tn_sub(s, tn_int(s, 1), tn_erf(s, cast_to(s, x, TN_F64)));
    return cast_to(s, rest, tn_dtype_of(as_floats(s, x)));
}

static tn_tensor *normal_distribution(tn_scope *s, tn_tensor *x) {
    return tn_mul(s, erf_complement(s, tn_mul(s, x, tn_float(s, -sqrt(0.5)))), tn_float(s, 0.5));
}

static tn_tensor *fraction(tn_scope *s, tn_tensor *x) { return tn_sub(s, x, tn_trunc(s, x)); }

static tn_tensor *to_radians(tn_scope *s, tn_tensor *x) {
    return tn_mul(s, x, tn_float(s, acos(-1) / 180));
}

static tn_tensor *to_degrees(tn_scope *s, tn_tensor *x) {
    return tn_mul(s, x, tn_float(s, 180 / acos(-1)));
}

static tn_tensor *sinc(tn_scope *s, tn_tensor *x) {
    tn_tensor *is_zero = tn_eq(s, x, tn_int(s, 0)), *one = tn_int(s, 1);
    tn_tensor *angle = tn_mul(s, tn_where(s, is_zero, one, x), tn_float(s, acos(-1)));
    return tn_where(s, is_zero, one, tn_div(s, tn_sin(s, angle), angle));
}

/* The reciprocal tells -0 from 0. */
static tn_tensor *sign_bit(tn_scope *s, tn_tensor *x) {
    tn_tensor *zero = tn_int(s, 0);
    return tn_logical_or(s, tn_lt(s, x, zero), tn_lt(s, tn_reciprocal(s, x), zero));
}

static tn_tensor *copy_sign(tn_scope *s, tn_tensor *x, tn_tensor *sign) {
    tn_tensor *size = tn_abs(s, as_floats(s, x));
    return tn_where(s, sign_bit(s, sign), tn_neg(s, size), size);
}

static tn_tensor *float_power(tn_scope *s, tn_tensor *a, tn_tensor *b) {
    return tn_pow(s, cast_to(s, a, TN_F64), cast_to(s, b, TN_F64));
}

static tn_tensor *larger_number(tn_scope *s, tn_tensor *a, tn_tensor *b) {
    return tn_where(s, tn_logical_or(s, tn_isnan(s, b), tn_ge(s, a, b)), a, b);
}

static tn_tensor *smaller_number(tn_scope *s, tn_tensor *a, tn_tensor *b) {
    return tn_where(s, tn_logical_or(s, tn_isnan(s, b), tn_le(s, a, b)), a, b);
}

static tn_tensor *hypotenuse(tn_scope *s, tn_tensor *a, tn_tensor *b) {
    tn_dtype dtype = tn_dtype_of(tn_add(s, a, b));
    a = tn_square(s, cast_to(s, a, TN_F64));
    b = tn_square(s, cast_to(s, b, TN_F64));
    return cast_to(s, tn_sqrt(s, tn_add(s, a, b)), dtype);
}

/* Equal infinities have no difference. */
static tn_tensor *log_add_exp(tn_scope *s, tn_tensor *a, tn_tensor *b) {
    tn_tensor *gap = tn_where(s, tn_eq(s, a, b), tn_int(s, 0), tn_abs(s, tn_sub(s, a, b)));
    return tn_add(s, tn_maximum(s, a, b), tn_log1p(s, tn_exp(s, tn_neg(s, gap))));
}

static tn_tensor *x_log_y(tn_scope *s, tn_tensor *x, tn_tensor *y) {
    tn_tensor *vanishes = tn_logical_and(s, tn_eq(s, x, tn_int(s, 0)), tn_eq(s, y, y));
    return tn_where(s, vanishes, tn_int(s, 0), tn_mul(s, x, tn_log(s, y)));
}

static tn_tensor *heaviside(tn_scope *s, tn_tensor *x, tn_tensor *at_zero) {
    tn_tensor *step = cast_to(s, tn_gt(s, x, tn_int(s, 0)), tn_dtype_of(x));
    return tn_where(s, tn_eq(s, x, tn_int(s, 0)), at_zero, step);
}

static tn_tensor *load_exponent(tn_scope *s, tn_tensor *x, tn_tensor *exponent) {
    return tn_mul(s, x, exp_2(s, exponent));
}

#define EACH(names, signature, ...) OP(names, signature, __VA_ARGS__, .flags = ATEN_ELEMENTWISE)
#define UNARY(names, function) EACH(names, "self", aten_unary, .unary = (function))
#define BINARY(names, function) EACH(names, "self:x other:x", aten_binary, .binary = (function))

const aten_op aten_elementwise_ops[] = {
    EACH("add", "self:x other:x alpha:n=1", add_or_sub, .binary = tn_add),
    EACH("sub subtract", "self:x other:x alpha:n=1", add_or_sub, .binary = tn_sub),
    EACH("rsub", "self other:x alpha:n=1", rsub),
    BINARY("mul multiply", tn_mul),
    EACH("div divide true_divide", "self:x other:x rounding_mode:s?", divide),
    BINARY("floor_divide", tn_floor_divide),
    BINARY("fmod", tn_fmod),
    BINARY("remainder", tn_remainder),
    BINARY("pow", tn_pow),
    BINARY("float_power", float_power),
    BINARY("atan2 arctan2", tn_atan2),
    BINARY("maximum", tn_maximum),
    BINARY("minimum", tn_minimum),
    EACH("max", "self other", aten_binary, .binary = tn_maximum),
    EACH("min", "self other", aten_binary, .binary = tn_minimum),
    BINARY("fmax", larger_number),
    BINARY("fmin", smaller_number),
    BINARY("hypot", hypotenuse),
    BINARY("copysign", copy_sign),
    BINARY("logaddexp", log_add_exp),
    BINARY("xlogy special_xlogy", x_log_y),
    BINARY("heaviside", heaviside),
    BINARY("ldexp", load_exponent),
    EACH("addcmul", "self tensor1 tensor2 value:n=1", add_combined, .binary = tn_mul),
    EACH("addcdiv", "self tensor1 tensor2 value:n=1", add_combined, .binary = tn_div),
    EACH("lerp", "self end weight:x", lerp),
    EACH("clamp clip", "self min:x? max:x?", clamp),
    EACH("clamp_min", "self min:x", clamp),
    EACH("clamp_max", "self max:x", clamp),
    EACH("where", "condition self:x other:x", where),
    EACH("masked_fill", "self mask value:x", masked_fill),
    EACH("fill", "self value:x", fill),
    EACH("zero", "self value:n=0", fill),

    BINARY("eq", tn_eq),
    BINARY("ne not_equal", tn_ne),
    BINARY("lt less", tn_lt),
    BINARY("le less_equal", tn_le),
    BINARY("gt greater", tn_gt),
    BINARY("ge greater_equal", tn_ge),
    EACH("isclose", "self other rtol:n=1/100000 atol:n=1/100000000 equal_nan:b=0", isclose),
    UNARY("isnan", tn_isnan),
    UNARY("isinf", tn_isinf),
    UNARY("isfinite", tn_isfinite),
    UNARY("isposinf", is_plus_infinity),
    UNARY("isneginf", is_minus_infinity),
    UNARY("signbit", sign_bit),
    BINARY("logical_and", tn_logical_and),
    BINARY("logical_or", tn_logical_or),
    BINARY("logical_xor", tn_logical_xor),
    UNARY("logical_not", tn_logical_not),
    BINARY("bitwise_and __and__", tn_bitwise_and),
    BINARY("bitwise_or __or__", tn_bitwise_or),
    BINARY("bitwise_xor __xor__", tn_bitwise_xor),
    BINARY("bitwise_left_shift __lshift__", tn_bitwise_left_shift),
    BINARY("bitwise_right_shift __rshift__", tn_bitwise_right_shift),
    UNARY("bitwise_not", tn_bitwise_not),

    UNARY("neg negative", tn_neg),
    UNARY("abs absolute", tn_abs),
    UNARY("sign sgn", tn_sign),
    UNARY("floor", tn_floor),
    UNARY("ceil", tn_ceil),
    UNARY("trunc fix", tn_trunc),
    EACH("round special_round", "self decimals:i=0", round_to),
    UNARY("frac", fraction),
    UNARY("square", tn_square),
    UNARY("reciprocal", tn_reciprocal),
    UNARY("sqrt", tn_sqrt),
    UNARY("rsqrt", tn_rsqrt),
    UNARY("exp", tn_exp),
    UNARY("exp2 special_exp2", exp_2),
    UNARY("expm1 special_expm1", tn_expm1),
    UNARY("log", tn_log),
    UNARY("log1p special_log1p", tn_log1p),
    UNARY("log2", tn_log2),
    UNARY("log10", tn_log10),
    UNARY("erf special_erf", tn_erf),
    UNARY("erfc special_erfc", erf_complement),
    UNARY("special_ndtr", normal_distribution),
    UNARY("sin", tn_sin),
    UNARY("cos", tn_cos),
    UNARY("tan", tn_tan),
    UNARY("asin arcsin", tn_asin),
    UNARY("acos arccos", tn_acos),
    UNARY("atan arctan", tn_atan),
    UNARY("sinh", tn_sinh),
    UNARY("cosh", tn_cosh),
    UNARY("tanh", tn_tanh),
    UNARY("asinh arcsinh", tn_asinh),
    UNARY("acosh arccosh", tn_acosh),
    UNARY("atanh arctanh", tn_atanh),
    UNARY("sinc special_sinc", sinc),
    UNARY("deg2rad", to_radians),
    UNARY("rad2deg", to_degrees),
    UNARY("sigmoid special_expit", tn_sigmoid),
    EACH("logit special_logit", "self eps:n?", logit),
    EACH("nan_to_num", "self nan:n? posinf:n? neginf:n?", nan_to_num),
    END_OF_OPS};
