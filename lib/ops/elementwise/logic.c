/* Comparisons, selection, and logic on truths and on bits. */
#include "lib/ops/elementwise/formula.h"

#include <math.h>

static tn_tensor *negation(tn_scope *s, tn_tensor *truth) {
    return tn_eq(s, truth, tn_bool(s, false));
}

static tn_tensor *ne(tn_scope *s, tn_tensor *a, tn_tensor *b) {
    return negation(s, tn_eq(s, a, b));
}

static tn_tensor *le(tn_scope *s, tn_tensor *a, tn_tensor *b) {
    return tn_maximum(s, tn_lt(s, a, b), tn_eq(s, a, b));
}

static tn_tensor *gt(tn_scope *s, tn_tensor *a, tn_tensor *b) { return tn_lt(s, b, a); }

static tn_tensor *ge(tn_scope *s, tn_tensor *a, tn_tensor *b) { return le(s, b, a); }

static tn_tensor *is_nan(tn_scope *s, tn_tensor *x) { return ne(s, x, x); }

static tn_tensor *is_infinite(tn_scope *s, tn_tensor *x) {
    return tn_maximum(s, tn_eq(s, x, tn_float(s, INFINITY)), tn_eq(s, x, tn_float(s, -INFINITY)));
}

/* a + b counts the bits that they share twice. */
static tn_tensor *bitwise_or(tn_scope *s, tn_tensor *a, tn_tensor *b) {
    if (tn_dtype_of(a) == TN_BOOL) return tn_maximum(s, a, b);
    return tn_sub(s, tn_add(s, a, b), tn_bitwise_and(s, a, b));
}

static tn_tensor *bitwise_xor(tn_scope *s, tn_tensor *a, tn_tensor *b) {
    if (tn_dtype_of(a) == TN_BOOL) return ne(s, a, b);
    return tn_sub(s, bitwise_or(s, a, b), tn_bitwise_and(s, a, b));
}

static tn_tensor *bitwise_not(tn_scope *s, tn_tensor *x) {
    return tn_dtype_of(x) == TN_BOOL ? negation(s, x) : tn_sub(s, tn_int(s, -1), x);
}

/* The power wraps round to 0 once every bit has gone, and a negative one is 0 too. */
static tn_tensor *left_shift(tn_scope *s, tn_tensor *a, tn_tensor *b) {
    return tn_mul(s, a, tn_pow(s, tn_int(s, 2), b));
}

/* Where the power has wrapped round, only the sign is left. */
static tn_tensor *right_shift(tn_scope *s, tn_tensor *a, tn_tensor *b) {
    tn_tensor *zero = tn_int(s, 0), *power = tn_pow(s, tn_int(s, 2), b);
    tn_tensor *fits = tn_lt(s, zero, power);
    tn_tensor *quotient = tn_floor_divide(s, a, tn_where(s, fits, power, tn_int(s, 1)));
    tn_tensor *sign = tn_neg(s, tn_to(s, tn_lt(s, a, zero), tn_dtype_of(a), NULL));
    return tn_where(s, fits, quotient, sign);
}

static tn_status where_types(tn_job *job) {
    if (job->inputs[0]->dtype != TN_BOOL)
        return tn_fail(job->scope, TN_ERROR_DTYPE, "the condition must be bool, not %s",
                       tn_dtype_name(job->inputs[0]->dtype));
    tn_dtype dtype = tn_job_result_type(job, 1, 2);
    if (dtype == TN_DTYPE_DEFAULT) return tn_scope_status(job->scope);
    tn_job_cast(job, 1, dtype);
    tn_job_cast(job, 2, dtype);
    job->dtype = job->outputs[0]->dtype = dtype;
    return TN_OK;
}

static tn_status where_gradient(tn_scope *s, const tn_job *job, const tn_derivation *d) {
    (void)job;
    if (d->needed[1]) d->input_gradients[1] = only_where(s, d->inputs[0], d->output_gradients[0]);
    if (d->needed[2]) d->input_gradients[2] = except_where(s, d->inputs[0], d->output_gradients[0]);
    return tn_scope_status(s);
}

#define BITS (TN_DTYPES_INTEGER | TN_DTYPE_BIT(TN_BOOL))
#define SHIFTS "[2,N] [N]; [N] [N]:0..70"

const tn_op_def *const logic_ops[] = {
    OPERATOR(.name = "eq", .summary = "input == other, as bools.", BINARY_PRIMITIVE,
             .types = rule_compare),
    OPERATOR(.name = "ne", .summary = "input != other, as bools.", BINARY(ne),
             .types = rule_compare),
    OPERATOR(.name = "lt", .summary = "input < other, as bools.", BINARY_PRIMITIVE,
             .types = rule_compare),
    OPERATOR(.name = "le", .summary = "input <= other, as bools.", BINARY(le),
             .types = rule_compare),
    OPERATOR(.name = "gt", .summary = "input > other, as bools.", BINARY(gt),
             .types = rule_compare),
    OPERATOR(.name = "ge", .summary = "input >= other, as bools.", BINARY(ge),
             .types = rule_compare),
    OPERATOR(.name = "isnan", .summary = "Whether input is NaN.", UNARY(is_nan),
             .types = rule_compare),
    OPERATOR(.name = "isinf", .summary = "Whether input is infinite, of either sign.",
             UNARY(is_infinite), .types = rule_compare),
    OPERATOR(.name = "where",
             .summary = "input where the bool condition holds, else other. Its dtype is theirs.",
             .inputs = "condition input other", .flags = TN_OP_ELEMENTWISE | TN_OP_PRIMITIVE,
             .types = where_types, .cases = "bool[2,N] [N] [2,1]; bool[N] [N] [N]",
             .gradient = where_gradient, .saves = "condition"),
    OPERATOR(.name = "bitwise_and", .summary = "input & other.", BINARY_PRIMITIVE, .dtypes = BITS,
             .types = rule_promote),
    OPERATOR(.name = "bitwise_or", .summary = "input | other.", BINARY(bitwise_or), .dtypes = BITS,
             .types = rule_promote),
    OPERATOR(.name = "bitwise_xor", .summary = "input ^ other.", BINARY(bitwise_xor),
             .dtypes = BITS, .types = rule_promote),
    OPERATOR(.name = "bitwise_not", .summary = "~input; for bools, !input.", UNARY(bitwise_not),
             .dtypes = BITS),
    OPERATOR(.name = "bitwise_left_shift",
             .summary = "input << other; 0 if other is negative or the width or more.",
             BINARY(left_shift), .dtypes = TN_DTYPES_INTEGER, .types = rule_promote,
             .cases = SHIFTS),
    OPERATOR(.name = "bitwise_right_shift",
             .summary = "input >> other, keeping the sign; only the sign if other is negative or "
                        "the width or more.",
             BINARY(right_shift), .dtypes = TN_DTYPES_INTEGER, .types = rule_promote,
             .cases = SHIFTS),
    NULL,
};

BINARY_CALL(eq)
BINARY_CALL(ne)
BINARY_CALL(lt)
BINARY_CALL(le)
BINARY_CALL(gt)
BINARY_CALL(ge)
UNARY_CALL(isnan)
UNARY_CALL(isinf)
BINARY_CALL(bitwise_and)
BINARY_CALL(bitwise_or)
BINARY_CALL(bitwise_xor)
UNARY_CALL(bitwise_not)
BINARY_CALL(bitwise_left_shift)
BINARY_CALL(bitwise_right_shift)
BINARY_CALL_IN_PLACE(bitwise_and)
BINARY_CALL_IN_PLACE(bitwise_or)
BINARY_CALL_IN_PLACE(bitwise_xor)

tn_tensor *tn_where(tn_scope *s, tn_tensor *condition, tn_tensor *a, tn_tensor *b) {
    return tn_apply(s, "where", INPUTS(condition, a, b), NO_ATTRS);
}

static tn_tensor *on_truths(tn_scope *s, const char *op, tn_tensor *a, tn_tensor *b) {
    uint64_t mark = tn_mark(s);
    a = tn_to(s, a, TN_BOOL, NULL);
    b = tn_to(s, b, TN_BOOL, NULL);
    return tn_drop_since(s, mark, compose_binary(s, op, a, b));
}

tn_tensor *tn_logical_and(tn_scope *s, tn_tensor *a, tn_tensor *b) {
    return on_truths(s, "bitwise_and", a, b);
}

tn_tensor *tn_logical_or(tn_scope *s, tn_tensor *a, tn_tensor *b) {
    return on_truths(s, "bitwise_or", a, b);
}

tn_tensor *tn_logical_xor(tn_scope *s, tn_tensor *a, tn_tensor *b) {
    return on_truths(s, "bitwise_xor", a, b);
}

tn_tensor *tn_logical_not(tn_scope *s, tn_tensor *x) {
    uint64_t mark = tn_mark(s);
    return tn_drop_since(s, mark, tn_bitwise_not(s, tn_to(s, x, TN_BOOL, NULL)));
}

tn_tensor *tn_isfinite(tn_scope *s, tn_tensor *x) {
    uint64_t mark = tn_mark(s);
    return tn_drop_since(s, mark, tn_eq(s, tn_isnan(s, x), tn_isinf(s, x)));
}

tn_tensor *tn_isclose(tn_scope *s, tn_tensor *a, tn_tensor *b, double rtol, double atol,
                      bool equal_nan) {
    if (a && b && tn_dtype_of(a) != tn_dtype_of(b))
        tn_fail(s, TN_ERROR_DTYPE, "isclose: %s and %s differ; convert one with tn_to",
                tn_dtype_name(tn_dtype_of(a)), tn_dtype_name(tn_dtype_of(b)));
    if (!(rtol >= 0 && atol >= 0))
        tn_fail(s, TN_ERROR_ARGUMENT, "isclose: rtol and atol cannot be negative or NaN");
    uint64_t mark = tn_mark(s);
    tn_tensor *close = tn_eq(s, a, b);
    if (equal_nan)
        close = tn_bitwise_or(s, close, tn_bitwise_and(s, tn_isnan(s, a), tn_isnan(s, b)));
    if (rtol == 0 && atol == 0) return tn_drop_since(s, mark, close);

    if (!tn_dtype_in(tn_dtype_of(a), TN_DTYPES_FLOAT)) {
        a = tn_to(s, a, TN_F32, NULL);
        b = tn_to(s, b, TN_F32, NULL);
    }
    tn_tensor *error = tn_abs(s, tn_sub(s, a, b));
    tn_tensor *allowed = tn_add(s, tn_abs(s, tn_mul(s, b, tn_float(s, rtol))), tn_float(s, atol));
    tn_tensor *within = tn_bitwise_and(s, tn_isfinite(s, error), tn_le(s, error, allowed));
    return tn_drop_since(s, mark, tn_bitwise_or(s, close, within));
}
