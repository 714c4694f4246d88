/* The public calls of arithmetic. */
#include "core/tensor/tensor.h"
#include "lib/ops/gradient.h"

BINARY_CALL(add)
BINARY_CALL(sub)
BINARY_CALL(maximum)
BINARY_CALL(minimum)
UNARY_CALL(neg)
UNARY_CALL(abs)
UNARY_CALL(sign)
UNARY_CALL(reciprocal)

BINARY_CALL_IN_PLACE(add)
BINARY_CALL_IN_PLACE(sub)
UNARY_CALL_IN_PLACE(neg)
UNARY_CALL_IN_PLACE(abs)
UNARY_CALL_IN_PLACE(reciprocal)

static bool is_number(const tn_tensor *x) { return x && x->operand.flags & TN_OPERAND_NUMBER; }

/* As in PyTorch, a plain number that scales a tensor of 16 bits is not rounded to 16 bits first,
 * where 1e5 would be infinite. One that 16 bits hold needs no such care. */
static bool scales_half(const tn_tensor *x, const tn_tensor *factor) {
    if (!x || !is_number(factor) || (x->operand.dtype != TN_F16 && x->operand.dtype != TN_BF16))
        return false;
    if (!factor->operand.data) return true;
    float given, held;
    uint16_t bits;
    tn_convert(&given, TN_F32, factor->operand.data, factor->operand.dtype, 1);
    tn_convert(&bits, x->operand.dtype, &given, TN_F32, 1);
    tn_convert(&held, TN_F32, &bits, x->operand.dtype, 1);
    return held != given;
}

static tn_tensor *scale(tn_scope *s, const char *op, tn_tensor *x, tn_tensor *factor) {
    if (!scales_half(x, factor)) return compose_binary(s, op, x, factor);
    uint64_t mark = tn_mark(s);
    tn_tensor *wide = compose_binary(s, op, compose_widen(s, x), factor);
    tn_tensor *y = tn_to(s, wide, tn_dtype_of(x), NULL);
    return tn_drop_since(s, mark, with_gradient_name(s, y, tn_grad_fn_name(wide)));
}

static tn_tensor *scale_in_place(tn_scope *s, const char *op, tn_tensor *x, tn_tensor *factor) {
    if (!scales_half(x, factor)) return call_in_place(s, op, INPUTS(x, factor), NO_ATTRS);
    uint64_t mark = tn_mark(s);
    tn_tensor *y = scale(s, op, x, factor);
    return tn_drop_since(s, mark, with_gradient_name(s, tn_copy_(s, x, y), tn_grad_fn_name(y)));
}

tn_tensor *tn_mul(tn_scope *s, tn_tensor *a, tn_tensor *b) {
    return scales_half(b, a) ? scale(s, "mul", b, a) : scale(s, "mul", a, b);
}

tn_tensor *tn_div(tn_scope *s, tn_tensor *a, tn_tensor *b) { return scale(s, "div", a, b); }

tn_tensor *tn_floor_divide(tn_scope *s, tn_tensor *a, tn_tensor *b) {
    return scale(s, "floor_divide", a, b);
}

tn_tensor *tn_mul_(tn_scope *s, tn_tensor *x, tn_tensor *other) {
    return scale_in_place(s, "mul", x, other);
}

tn_tensor *tn_div_(tn_scope *s, tn_tensor *x, tn_tensor *other) {
    return scale_in_place(s, "div", x, other);
}

tn_tensor *tn_floor_divide_(tn_scope *s, tn_tensor *x, tn_tensor *other) {
    return scale_in_place(s, "floor_divide", x, other);
}

/* PyTorch numbers these gradient functions by whether the divisor is a tensor. */
static tn_tensor *named_rest(tn_scope *s, tn_tensor *y, const char *stem, tn_tensor *divisor) {
    return with_formatted_name(s, y, "%sBackward%d", stem, !is_number(divisor));
}

tn_tensor *tn_fmod(tn_scope *s, tn_tensor *a, tn_tensor *b) {
    return named_rest(s, compose_binary(s, "fmod", a, b), "Fmod", b);
}

tn_tensor *tn_remainder(tn_scope *s, tn_tensor *a, tn_tensor *b) {
    return named_rest(s, compose_binary(s, "remainder", a, b), "Remainder", b);
}

tn_tensor *tn_fmod_(tn_scope *s, tn_tensor *x, tn_tensor *other) {
    return named_rest(s, call_in_place(s, "fmod", INPUTS(x, other), NO_ATTRS), "Fmod", other);
}

tn_tensor *tn_remainder_(tn_scope *s, tn_tensor *x, tn_tensor *other) {
    return named_rest(s, call_in_place(s, "remainder", INPUTS(x, other), NO_ATTRS), "Remainder",
                      other);
}

static bool check_power(tn_scope *s, tn_tensor *x, tn_tensor *power) {
    if (x && is_number(power) && tn_dtype_of(power) == TN_I64 &&
        tn_dtype_in(tn_dtype_of(x), TN_DTYPES_INTEGER) && tn_item_as_int64(s, power) < 0)
        tn_fail(s, TN_ERROR_ARGUMENT, "pow: integers have no negative powers; use tn_float");
    return tn_scope_status(s) == TN_OK;
}

static const char *power_name(const tn_tensor *x, const tn_tensor *power) {
    if (is_number(power)) return "PowBackward0";
    return is_number(x) ? "PowBackward2" : "PowBackward1";
}

tn_tensor *tn_pow(tn_scope *s, tn_tensor *a, tn_tensor *b) {
    return check_power(s, a, b)
               ? with_gradient_name(s, compose_binary(s, "pow", a, b), power_name(a, b))
               : NULL;
}

tn_tensor *tn_pow_(tn_scope *s, tn_tensor *x, tn_tensor *other) {
    if (!check_power(s, x, other)) return NULL;
    return with_gradient_name(s, call_in_place(s, "pow", INPUTS(x, other), NO_ATTRS),
                              power_name(x, other));
}

tn_tensor *tn_trunc_divide(tn_scope *s, tn_tensor *a, tn_tensor *b) {
    if (!tn_dtype_in(tn_dtype_of(a), TN_DTYPES_FLOAT) &&
        !tn_dtype_in(tn_dtype_of(b), TN_DTYPES_FLOAT))
        return compose_binary(s, "trunc_divide", a, b);
    uint64_t mark = tn_mark(s);
    tn_tensor *y = tn_trunc(s, tn_div(s, a, b));
    /* Its gradient is 0 even where that of the quotient is not finite. */
    if (is_taped(s, y))
        y = tn_where(s, tn_bool(s, true), tn_detach(s, y),
                     tn_to(s, tn_add(s, a, b), tn_dtype_of(y), NULL));
    return tn_drop_since(s, mark, with_gradient_name(s, y, "DivBackward2"));
}

tn_tensor *tn_square(tn_scope *s, tn_tensor *x) {
    if (tn_dtype_of(x) == TN_BOOL) return tn_to(s, x, TN_I64, NULL);
    return with_gradient_name(s, tn_mul(s, x, x), "PowBackward0");
}

static bool has_a_bound(tn_scope *s, tn_tensor *low, tn_tensor *high) {
    if (low != TN_NONE || high != TN_NONE) return true;
    tn_fail(s, TN_ERROR_ARGUMENT, "clamp: needs a lower or an upper bound");
    return false;
}

static const char *clamp_name(const tn_tensor *low, const tn_tensor *high) {
    return is_number(low) || is_number(high) ? "ClampBackward1" : "ClampBackward0";
}

tn_tensor *tn_clamp(tn_scope *s, tn_tensor *x, tn_tensor *low, tn_tensor *high) {
    if (!has_a_bound(s, low, high)) return NULL;
    return with_gradient_name(s, tn_apply(s, "clamp", INPUTS(x, low, high), NO_ATTRS),
                              clamp_name(low, high));
}

tn_tensor *tn_clamp_(tn_scope *s, tn_tensor *x, tn_tensor *low, tn_tensor *high) {
    if (!has_a_bound(s, low, high)) return NULL;
    return with_gradient_name(s, call_in_place(s, "clamp", INPUTS(x, low, high), NO_ATTRS),
                              clamp_name(low, high));
}

/* Integers are whole already, so no backend needs a kernel for them. */
static tn_tensor *rounded(tn_scope *s, const char *op, tn_tensor *x) {
    return tn_dtype_in(tn_dtype_of(x), TN_DTYPES_INTEGER) ? tn_clone(s, x)
                                                          : compose_unary(s, op, x);
}

static tn_tensor *round_in_place(tn_scope *s, const char *op, tn_tensor *x) {
    if (tn_dtype_in(tn_dtype_of(x), TN_DTYPES_INTEGER)) return tn_copy_(s, x, x);
    return call_in_place(s, op, INPUTS(x), NO_ATTRS);
}

tn_tensor *tn_floor(tn_scope *s, tn_tensor *x) { return rounded(s, "floor", x); }
tn_tensor *tn_ceil(tn_scope *s, tn_tensor *x) { return rounded(s, "ceil", x); }
tn_tensor *tn_trunc(tn_scope *s, tn_tensor *x) { return rounded(s, "trunc", x); }
tn_tensor *tn_round(tn_scope *s, tn_tensor *x) { return rounded(s, "round", x); }
tn_tensor *tn_floor_(tn_scope *s, tn_tensor *x) { return round_in_place(s, "floor", x); }
tn_tensor *tn_ceil_(tn_scope *s, tn_tensor *x) { return round_in_place(s, "ceil", x); }
tn_tensor *tn_trunc_(tn_scope *s, tn_tensor *x) { return round_in_place(s, "trunc", x); }
tn_tensor *tn_round_(tn_scope *s, tn_tensor *x) { return round_in_place(s, "round", x); }
