/* Arithmetic: the four operations, integer division, powers, extremes, signs and rounding. */
#include "lib/ops/elementwise/formula.h"

static tn_tensor *neg(tn_scope *s, tn_tensor *x) { return tn_mul(s, x, tn_int(s, -1)); }

static tn_tensor *is_negative(tn_scope *s, tn_tensor *x) { return tn_lt(s, x, tn_int(s, 0)); }

/* Adding 0 makes +0 of -0. */
static tn_tensor *absolute(tn_scope *s, tn_tensor *x) {
    return tn_add(s, tn_where(s, is_negative(s, x), tn_neg(s, x), x), tn_int(s, 0));
}

static tn_tensor *sign(tn_scope *s, tn_tensor *x) {
    tn_tensor *positive = tn_to(s, tn_lt(s, tn_int(s, 0), x), tn_dtype_of(x), NULL);
    return tn_where(s, is_negative(s, x), tn_int(s, -1), positive);
}

static tn_tensor *reciprocal(tn_scope *s, tn_tensor *x) { return tn_div(s, tn_int(s, 1), x); }

static tn_tensor *minimum(tn_scope *s, tn_tensor *a, tn_tensor *b) {
    return tn_where(s, tn_lt(s, b, a), b, tn_where(s, tn_eq(s, b, b), a, b));
}

static tn_status decompose_clamp(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                 tn_tensor **outputs) {
    tn_tensor *x = inputs[0];
    if (tn_operand_present(job->inputs[1])) x = tn_maximum(s, x, inputs[1]);
    if (tn_operand_present(job->inputs[2])) x = tn_minimum(s, x, inputs[2]);
    return compose_finish(s, job, x, outputs);
}

/* Where rounding a quotient down differs from rounding it towards zero. */
static tn_tensor *rounds_lower(tn_scope *s, tn_tensor *rest, tn_tensor *b) {
    return tn_bitwise_and(s, tn_ne(s, rest, tn_int(s, 0)),
                          tn_ne(s, is_negative(s, rest), is_negative(s, b)));
}

static tn_tensor *remainder_of(tn_scope *s, tn_tensor *a, tn_tensor *b) {
    tn_tensor *rest = tn_fmod(s, a, b);
    return tn_where(s, rounds_lower(s, rest, b), tn_add(s, rest, b), rest);
}

/* floor(a / b) would be one too large where the division rounds up to a whole number. */
static tn_tensor *floor_divide(tn_scope *s, tn_tensor *a, tn_tensor *b) {
    tn_tensor *rest = tn_fmod(s, a, b);
    tn_tensor *lower = tn_to(s, rounds_lower(s, rest, b), tn_dtype_of(a), NULL);
    if (!tn_dtype_in(tn_dtype_of(a), TN_DTYPES_FLOAT))
        return tn_sub(s, tn_trunc_divide(s, a, b), lower);
    tn_tensor *zero = tn_int(s, 0), *plain = tn_div(s, a, b);
    tn_tensor *whole = tn_round(s, tn_sub(s, tn_div(s, tn_sub(s, a, rest), b), lower));
    whole = tn_where(s, tn_eq(s, whole, zero), tn_mul(s, plain, zero), whole);
    return tn_where(s, tn_eq(s, b, zero), plain, whole);
}

static tn_tensor *ceiling(tn_scope *s, tn_tensor *x) {
    return tn_neg(s, tn_floor(s, tn_neg(s, x)));
}

static tn_tensor *towards_zero(tn_scope *s, tn_tensor *x) {
    return tn_where(s, is_negative(s, x), tn_ceil(s, x), tn_floor(s, x));
}

/* Rounds up past a half, and at a half if the floor is odd. Negating twice keeps -0.3 at -0. */
static tn_tensor *nearest_even(tn_scope *s, tn_tensor *x) {
    tn_tensor *half = tn_float(s, 0.5), *below = tn_floor(s, x), *fraction = tn_sub(s, x, below);
    tn_tensor *halved = tn_mul(s, below, half);
    tn_tensor *up = tn_where(s, tn_eq(s, fraction, half), tn_lt(s, tn_floor(s, halved), halved),
                             tn_lt(s, half, fraction));
    tn_tensor *next = tn_add(s, below, tn_int(s, 1));
    tn_tensor *next_if_negative = tn_neg(s, tn_sub(s, tn_int(s, -1), below));
    return tn_where(s, up, tn_where(s, is_negative(s, x), next_if_negative, next), below);
}

/* A bool on either side is refused, even beside a number, as in PyTorch. */
static tn_status sub_types(tn_job *job) {
    if (job->inputs[0]->dtype == TN_BOOL || job->inputs[1]->dtype == TN_BOOL)
        return tn_fail(job->scope, TN_ERROR_DTYPE,
                       "bools cannot be subtracted; use tn_logical_xor, tn_logical_not or tn_to");
    return rule_promote(job);
}

static tn_status add_gradient(tn_scope *s, const tn_job *job, const tn_derivation *d) {
    (void)job;
    d->input_gradients[1] = d->output_gradients[0];
    return give_gradient(s, d, d->output_gradients[0]);
}

static tn_status sub_gradient(tn_scope *s, const tn_job *job, const tn_derivation *d) {
    (void)job;
    if (d->needed[1]) d->input_gradients[1] = tn_neg(s, d->output_gradients[0]);
    return give_gradient(s, d, d->output_gradients[0]);
}

static tn_status mul_gradient(tn_scope *s, const tn_job *job, const tn_derivation *d) {
    (void)job;
    for (int i = 0; i < 2; i++)
        if (d->needed[i])
            d->input_gradients[i] = tn_mul(s, d->output_gradients[0], d->inputs[1 - i]);
    return tn_scope_status(s);
}

static tn_status div_gradient(tn_scope *s, const tn_job *job, const tn_derivation *d) {
    (void)job;
    tn_tensor *g = d->output_gradients[0], *b = d->inputs[1];
    if (d->needed[1])
        d->input_gradients[1] = tn_neg(s, tn_mul(s, g, tn_div(s, tn_div(s, d->inputs[0], b), b)));
    return give_gradient(s, d, d->needed[0] ? tn_div(s, g, b) : NULL);
}

/* The rest is a - quotient * b, and the quotient is a step function. */
static tn_status rest_gradient(tn_scope *s, const tn_derivation *d,
                               tn_tensor *(*quotient)(tn_scope *, tn_tensor *, tn_tensor *)) {
    tn_tensor *g = d->output_gradients[0];
    if (d->needed[1])
        d->input_gradients[1] = tn_neg(s, tn_mul(s, g, quotient(s, d->inputs[0], d->inputs[1])));
    return give_gradient(s, d, g);
}

static tn_status fmod_gradient(tn_scope *s, const tn_job *job, const tn_derivation *d) {
    (void)job;
    return rest_gradient(s, d, tn_trunc_divide);
}

static tn_status remainder_gradient(tn_scope *s, const tn_job *job, const tn_derivation *d) {
    (void)job;
    return rest_gradient(s, d, tn_floor_divide);
}

static bool is_constant_two(tn_scope *s, tn_tensor *x) {
    tn_tensor *value = tn_ndim(x) == 0 && !tn_requires_grad(x) ? tn_known_value(s, x) : TN_NONE;
    return tn_data_ptr(value) && tn_item_as_double(s, value) == 2;
}

/* As in PyTorch, x ^ 0 is flat in x even at 0, and 0 ^ power is flat in a power from 0 up. */
static tn_status pow_gradient(tn_scope *s, const tn_job *job, const tn_derivation *d) {
    (void)job;
    tn_tensor *g = d->output_gradients[0], *x = d->inputs[0], *power = d->inputs[1];
    tn_tensor *zero = tn_int(s, 0), *one = tn_int(s, 1);
    if (d->needed[1]) {
        tn_tensor *flat = tn_bitwise_and(s, tn_eq(s, x, zero), tn_ge(s, power, zero));
        tn_tensor *logarithm = tn_log(s, tn_where(s, flat, one, x));
        d->input_gradients[1] = tn_mul(s, g, tn_mul(s, d->outputs[0], logarithm));
    }
    if (!d->needed[0]) return tn_scope_status(s);
    if (is_constant_two(s, power)) return give_gradient(s, d, tn_mul(s, g, tn_add(s, x, x)));
    tn_tensor *flat = tn_bitwise_and(s, tn_eq(s, power, zero), tn_eq(s, x, zero));
    tn_tensor *lower = tn_pow(s, x, tn_where(s, flat, zero, tn_sub(s, power, one)));
    return give_gradient(s, d, tn_mul(s, g, tn_mul(s, power, lower)));
}

/* A tie shares the gradient. `loses` compares an operand with the other. */
static tn_status extreme_gradient(tn_scope *s, const tn_derivation *d, const char *loses) {
    tn_tensor *g = d->output_gradients[0];
    g = tn_where(s, tn_eq(s, d->inputs[0], d->inputs[1]), tn_mul(s, g, tn_float(s, 0.5)), g);
    for (int i = 0; i < 2; i++)
        if (d->needed[i])
            d->input_gradients[i] =
                except_where(s, compose_binary(s, loses, d->inputs[i], d->inputs[1 - i]), g);
    return tn_scope_status(s);
}

static tn_status maximum_gradient(tn_scope *s, const tn_job *job, const tn_derivation *d) {
    (void)job;
    return extreme_gradient(s, d, "lt");
}

static tn_status minimum_gradient(tn_scope *s, const tn_job *job, const tn_derivation *d) {
    (void)job;
    return extreme_gradient(s, d, "gt");
}

/* At a bound the gradient is the input's. Where the bounds cross, the result is the upper one. */
static tn_status clamp_gradient(tn_scope *s, const tn_job *job, const tn_derivation *d) {
    (void)job;
    tn_tensor *g = d->output_gradients[0], *x = d->inputs[0], *low = d->inputs[1],
              *high = d->inputs[2];
    bool has_low = low != TN_NONE, has_high = high != TN_NONE;
    if (d->needed[1])
        d->input_gradients[1] =
            only_where(s, tn_lt(s, x, low), has_high ? only_where(s, tn_lt(s, low, high), g) : g);
    if (d->needed[2])
        d->input_gradients[2] =
            only_where(s, tn_gt(s, has_low ? tn_maximum(s, x, low) : x, high), g);
    if (d->needed[0] && has_low) g = only_where(s, tn_ge(s, x, low), g);
    if (d->needed[0] && has_high) g = only_where(s, tn_le(s, x, high), g);
    return give_gradient(s, d, g);
}

static tn_status neg_gradient(tn_scope *s, const tn_job *job, const tn_derivation *d) {
    (void)job;
    return give_gradient(s, d, tn_neg(s, d->output_gradients[0]));
}

static tn_tensor *reciprocal_derivative(tn_scope *s, tn_tensor *y) {
    return tn_neg(s, tn_mul(s, y, y));
}

/* No divisor is 0: dividing an integer by zero is an error. */
#define SIGNED_DIVISIONS "@i8,i16,i32,i64 [3,N]:-99..99 [N]:-9..-1; @i8,i16,i32,i64 [N] [N]:1..9; "
#define INTEGER_DIVISIONS SIGNED_DIVISIONS "@u8,u16,u32,u64 [3,N]:0..200 [N]:1..9"
#define DIVISIONS INTEGER_DIVISIONS "; @f16,bf16,f32,f64 [3,N] [N]"

const tn_op_def *const arithmetic_ops[] = {
    OPERATOR(.name = "add", .summary = "input + other; for bools, whether either is true.",
             BINARY_PRIMITIVE, .types = rule_promote, .gradient = add_gradient),
    OPERATOR(.name = "sub", .summary = "input - other.", BINARY_PRIMITIVE,
             .dtypes = TN_DTYPES_NUMBER, .types = sub_types, .gradient = sub_gradient),
    OPERATOR(.name = "mul", .summary = "input * other; for bools, whether both are true.",
             BINARY_PRIMITIVE, .types = rule_promote, .gradient = mul_gradient,
             .saves = "input:other other:input"),
    OPERATOR(.name = "div", .summary = "input / other, in floats.", BINARY_PRIMITIVE,
             .dtypes = TN_DTYPES_FLOAT, .types = rule_promote_to_float,
             WITHIN(2.5, AS_OPENCL_ALLOWS), .gradient = div_gradient, .saves = "other other:input"),
    OPERATOR(.name = "trunc_divide",
             .summary = "The quotient of integers, rounded towards zero. A divisor of 0 is an "
                        "error; the lowest integer over -1 wraps round.",
             BINARY_PRIMITIVE, .dtypes = TN_DTYPES_INTEGER, .types = rule_promote,
             .cases = INTEGER_DIVISIONS),
    OPERATOR(.name = "fmod",
             .summary =
                 "The remainder with the sign of input. An integer divisor of 0 is an error.",
             BINARY_PRIMITIVE, .dtypes = TN_DTYPES_NUMBER, .types = rule_promote,
             .cases = DIVISIONS, .gradient = fmod_gradient, .saves = "other:input other:other",
             .gradient_name = "FmodBackward1"),
    OPERATOR(.name = "floor_divide",
             .summary = "The quotient rounded down, as Python's //. An integer divisor of 0 is an "
                        "error.",
             BINARY(floor_divide), .dtypes = TN_DTYPES_NUMBER, .types = rule_promote,
             .cases = DIVISIONS, WITHIN(4, "a quotient too large to be exact is rounded thrice"),
             .gradient = gradient_zero, .gradient_name = "DivBackward2"),
    OPERATOR(.name = "remainder",
             .summary = "The remainder with the sign of other, as Python's %. An integer divisor "
                        "of 0 is an error.",
             BINARY(remainder_of), .dtypes = TN_DTYPES_NUMBER, .types = rule_promote,
             .cases = DIVISIONS, .gradient = remainder_gradient, .saves = "other:input other:other",
             .gradient_name = "RemainderBackward1"),
    OPERATOR(.name = "pow",
             .summary =
                 "input to the power of other. For integers, a negative power gives 0 unless "
                 "the base is 1 or -1.",
             .inputs = "input other",
             .flags = TN_OP_ELEMENTWISE | TN_OP_PRIMITIVE | TN_OP_AUTOCAST_WIDE,
             .dtypes = TN_DTYPES_NUMBER, .types = rule_promote, WITHIN(16, AS_OPENCL_ALLOWS),
             .gradient = pow_gradient, .saves = "input other other:result",
             .gradient_name = "PowBackward1"),
    OPERATOR(.name = "maximum", .summary = "The larger of the two; NaN if either is.",
             BINARY_PRIMITIVE, .types = rule_promote, .gradient = maximum_gradient,
             .saves = "input other"),
    OPERATOR(.name = "minimum", .summary = "The smaller of the two; NaN if either is.",
             BINARY(minimum), .types = rule_promote, .gradient = minimum_gradient,
             .saves = "input other"),
    OPERATOR(.name = "clamp", .summary = "minimum(maximum(input, min), max).",
             .inputs = "input min? max?", .flags = TN_OP_ELEMENTWISE, .types = rule_promote,
             .decompose = decompose_clamp,
             .cases = "[2,N] [N] [2,1]; [N] (0) (1); [N] (1) -; [N] - (1); [N] - -",
             .gradient = clamp_gradient, .saves = "input min max"),
    OPERATOR(.name = "neg", .summary = "-input.", UNARY(neg), .dtypes = TN_DTYPES_NUMBER,
             .gradient = neg_gradient),
    OPERATOR(.name = "abs", .summary = "The absolute value; the lowest integer stays as it is.",
             UNARY_WITH_DERIVATIVE(0, absolute, tn_sign, "input"), .dtypes = TN_DTYPES_NUMBER),
    OPERATOR(.name = "sign", .summary = "-1, 0 or 1; 0 for NaN.", UNARY(sign),
             .gradient = gradient_zero),
    OPERATOR(.name = "reciprocal", .summary = "1 / input.",
             UNARY_WITH_DERIVATIVE(TN_OP_AUTOCAST_WIDE, reciprocal, reciprocal_derivative,
                                   "result"),
             .dtypes = TN_DTYPES_FLOAT, .types = rule_promote_to_float, WITHIN(2.5, "that of div")),
    OPERATOR(.name = "floor", .summary = "Rounds down.", UNARY_PRIMITIVE, .dtypes = TN_DTYPES_FLOAT,
             .gradient = gradient_zero),
    OPERATOR(.name = "ceil", .summary = "Rounds up.", UNARY(ceiling), .dtypes = TN_DTYPES_FLOAT,
             .gradient = gradient_zero),
    OPERATOR(.name = "trunc", .summary = "Rounds towards zero.", UNARY(towards_zero),
             .dtypes = TN_DTYPES_FLOAT, .gradient = gradient_zero),
    OPERATOR(.name = "round", .summary = "Rounds to the nearest whole number, halves to even.",
             UNARY(nearest_even), .dtypes = TN_DTYPES_FLOAT,
             .cases = "[N]; (0.5); (1.5); (-0.5); (-2.5)", .gradient = gradient_zero),
    NULL,
};
