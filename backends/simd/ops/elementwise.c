/* The elementwise operators, each an expression of one function and the casts before it. */
#include "backends/simd/elementwise/formula.h"

static tn_status run_expression(const tn_job *job, const tn_elementwise *f, double factor) {
    int operands[3] = {TN_NO_OPERAND, TN_NO_OPERAND, TN_NO_OPERAND};
    formula whole;
    formula_start(&whole);
    for (int i = 0; i < job->input_count; i++) {
        if (!tn_operand_present(job->inputs[i])) continue;
        const bool is_condition = i == 0 && f->kind == TN_ELEMENTWISE_WHERE;
        operands[i] = formula_load_as(&whole, job->inputs[i], is_condition ? TN_BOOL : job->dtype);
    }
    const tn_dtype dtype = factor == 1 ? job->outputs[0]->dtype : widened(job->dtype);
    const int result =
        tn_expression_apply(&whole.expression, dtype, *f, operands[0], operands[1], operands[2]);
    if (factor != 1) formula_with_number(&whole, TN_ELEMENTWISE_MUL, result, factor);
    if (formula_run(job, &whole, job->outputs[0])) return TN_OK;
    return tn_fail(job->scope, TN_ERROR_ARGUMENT, "an integer is divided by zero");
}

enum { SPREAD_BYTES = 8192 };

/* The operand's `count` elements side by side: where they lie, or in `buffer` if they are all one.
 * Otherwise NULL. */
static inline const void *side_by_side(const tn_operand *x, int64_t count, void *buffer) {
    if (x->flags & TN_OPERAND_CONTIGUOUS) return x->data;
    if (count << size_shift(x->dtype) > SPREAD_BYTES || !has_one_value(x)) return NULL;
    simd.isa.typed->spread[size_shift(x->dtype)](buffer, x->data, 0, 1, count);
    return buffer;
}

/* A small call that is one micro-kernel goes straight to it. */
static inline tn_status run_function(const tn_job *job, const tn_elementwise *f) {
    const tn_operand *a = job->inputs[0], *b = job->inputs[job->input_count - 1];
    const tn_operand *out = job->outputs[0];
    const map_kind kind = function_maps[f->kind];
    const int64_t count = numel(out);
    map_kernel *kernel = kind == MAP_copy || kind == MAP_pow ? NULL : map_for(job->dtype, kind);
    if (!kernel || !((a->flags | b->flags) & TN_OPERAND_CONTIGUOUS) || a->dtype != job->dtype ||
        b->dtype != job->dtype || count > (kind < MAP_fmod ? GRAIN : GRAIN / 4))
        return run_expression(job, f, 1);
    _Alignas(64) char buffer[SPREAD_BYTES + 64];
    const void *first = side_by_side(a, count, buffer), *second = side_by_side(b, count, buffer);
    if (!first || !second) return run_expression(job, f, 1);
    kernel(out->data, first, second, count, f->p, f->q);
    return TN_OK;
}

/* The kernel's `data` is the function. */
static tn_status run_fixed(tn_job *job) { return run_function(job, job->data); }

/* Its `data`, if it has any, is the function with the attributes at their defaults. */
static tn_status run_with_attributes(tn_job *job) {
    if (job->data && job->attr_count == 0) return run_fixed(job);
    tn_elementwise f;
    tn_job_elementwise(job, &f);
    return run_function(job, &f);
}

static tn_status run_elu(tn_job *job) {
    const tn_elementwise f = {TN_ELEMENTWISE_ELU, tn_job_float(job, "alpha"),
                              tn_job_float(job, "input_scale")};
    const double scale = tn_job_float(job, "scale");
    return scale == 1 ? run_function(job, &f) : run_expression(job, &f, scale);
}

#define ALL TN_DTYPES_COMPUTE
#define NUMBERS TN_DTYPES_NUMBER
#define FLOATS TN_DTYPES_FLOAT
#define INTEGERS TN_DTYPES_INTEGER
#define BITS (TN_DTYPES_INTEGER | TN_DTYPE_BIT(TN_BOOL))

#define ELEMENTWISE(name, set, ...)                                                                \
    KERNEL(.op = #name, .dtypes = (set), .flags = ANY_LAYOUT | TN_KERNEL_CASTS, __VA_ARGS__)
#define FIXED(name, set, KIND)                                                                     \
    ELEMENTWISE(name, set, .run = run_fixed,                                                       \
                .data = &(const tn_elementwise){.kind = TN_ELEMENTWISE_##KIND})

const tn_kernel *const elementwise_kernels[] = {
    FIXED(add, ALL, ADD),
    FIXED(mul, ALL, MUL),
    FIXED(maximum, ALL, MAXIMUM),
    FIXED(minimum, ALL, MINIMUM),
    FIXED(sign, ALL, SIGN),
    FIXED(eq, ALL, EQ),
    FIXED(ne, ALL, NE),
    FIXED(lt, ALL, LT),
    FIXED(le, ALL, LE),
    FIXED(gt, ALL, GT),
    FIXED(ge, ALL, GE),
    FIXED(isnan, ALL, ISNAN),
    FIXED(isinf, ALL, ISINF),
    FIXED(where, ALL, WHERE),
    FIXED(sub, NUMBERS, SUB),
    FIXED(neg, NUMBERS, NEG),
    FIXED(abs, NUMBERS, ABS),
    FIXED(pow, NUMBERS, POW),
    FIXED(fmod, NUMBERS, FMOD),
    FIXED(remainder, NUMBERS, REMAINDER),
    FIXED(floor_divide, NUMBERS, FLOOR_DIVIDE),
    FIXED(trunc_divide, INTEGERS, TRUNC_DIVIDE),
    FIXED(bitwise_left_shift, INTEGERS, BITWISE_LEFT_SHIFT),
    FIXED(bitwise_right_shift, INTEGERS, BITWISE_RIGHT_SHIFT),
    FIXED(bitwise_and, BITS, BITWISE_AND),
    FIXED(bitwise_or, BITS, BITWISE_OR),
    FIXED(bitwise_xor, BITS, BITWISE_XOR),
    FIXED(bitwise_not, BITS, BITWISE_NOT),
    FIXED(div, FLOATS, DIV),
    FIXED(reciprocal, FLOATS, RECIPROCAL),
    FIXED(floor, FLOATS, FLOOR),
    FIXED(ceil, FLOATS, CEIL),
    FIXED(trunc, FLOATS, TRUNC),
    FIXED(round, FLOATS, ROUND),
    FIXED(sqrt, FLOATS, SQRT),
    FIXED(rsqrt, FLOATS, RSQRT),
    FIXED(exp, FLOATS, EXP),
    FIXED(expm1, FLOATS, EXPM1),
    FIXED(log, FLOATS, LOG),
    FIXED(log1p, FLOATS, LOG1P),
    FIXED(log2, FLOATS, LOG2),
    FIXED(log10, FLOATS, LOG10),
    FIXED(erf, FLOATS, ERF),
    FIXED(sin, FLOATS, SIN),
    FIXED(cos, FLOATS, COS),
    FIXED(tan, FLOATS, TAN),
    FIXED(asin, FLOATS, ASIN),
    FIXED(acos, FLOATS, ACOS),
    FIXED(atan, FLOATS, ATAN),
    FIXED(atan2, FLOATS, ATAN2),
    FIXED(sinh, FLOATS, SINH),
    FIXED(cosh, FLOATS, COSH),
    FIXED(tanh, FLOATS, TANH),
    FIXED(asinh, FLOATS, ASINH),
    FIXED(acosh, FLOATS, ACOSH),
    FIXED(atanh, FLOATS, ATANH),
    FIXED(sigmoid, FLOATS, SIGMOID),
    FIXED(silu, FLOATS, SILU),
    FIXED(mish, FLOATS, MISH),
    FIXED(hardsigmoid, FLOATS, HARDSIGMOID),
    FIXED(hardswish, FLOATS, HARDSWISH),
    FIXED(relu_backward, FLOATS, RELU_BACKWARD),
    FIXED(clamp, ALL, BOUND),
    ELEMENTWISE(relu, NUMBERS, .run = run_fixed,
                .data = &(const tn_elementwise){TN_ELEMENTWISE_RELU, 0, INFINITY}),
    ELEMENTWISE(gelu, FLOATS, .attributes = "approximate", .run = run_with_attributes,
                .data = &(const tn_elementwise){.kind = TN_ELEMENTWISE_GELU}),
    ELEMENTWISE(leaky_relu, FLOATS, .attributes = "negative_slope", .run = run_with_attributes),
    ELEMENTWISE(softplus, FLOATS, .attributes = "beta threshold", .run = run_with_attributes),
    ELEMENTWISE(elu, FLOATS, .attributes = "alpha scale input_scale", .run = run_elu),
    NULL,
};
