/* Elementwise operators whose decomposition is a formula. */
#ifndef TENON_LIB_OPS_ELEMENTWISE_FORMULA_H
#define TENON_LIB_OPS_ELEMENTWISE_FORMULA_H

#include "lib/ops/gradient.h"

/* One of the first three is set. It is given f32 in place of f16 and bf16, and its result is cast
 * to the output's dtype. */
typedef struct formula {
    tn_tensor *(*unary)(tn_scope *s, tn_tensor *x);
    tn_tensor *(*binary)(tn_scope *s, tn_tensor *a, tn_tensor *b);
    tn_tensor *(*with_attributes)(tn_scope *s, const tn_job *job, tn_tensor *x);

    /* For formula_gradient, one of these: the derivative, from the one operand that is saved. */
    tn_tensor *(*derivative)(tn_scope *s, tn_tensor *saved);
    tn_tensor *(*derivative_with_attributes)(tn_scope *s, const tn_job *job, tn_tensor *saved);
} formula;

tn_gradient formula_gradient;

tn_status formula_decompose(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                            tn_tensor **outputs);

/* Inside OPERATOR: the decomposition, as FORMULA(.unary = function). */
#define FORMULA(...) .decompose = formula_decompose, .data = (&(const formula){__VA_ARGS__})

/* Inside OPERATOR: the inputs, flags and decomposition of an elementwise operator. */
#define UNARY_PRIMITIVE .inputs = "input", .flags = TN_OP_ELEMENTWISE | TN_OP_PRIMITIVE
#define BINARY_PRIMITIVE .inputs = "input other", .flags = TN_OP_ELEMENTWISE | TN_OP_PRIMITIVE
#define UNARY(function) .inputs = "input", .flags = TN_OP_ELEMENTWISE, FORMULA(.unary = (function))
#define BINARY(function)                                                                           \
    .inputs = "input other", .flags = TN_OP_ELEMENTWISE, FORMULA(.binary = (function))

/* Inside OPERATOR: UNARY_PRIMITIVE and UNARY with more flags, and with a derivative that is a
 * function of `saved`: "input" or "result". */
#define WITH_DERIVATIVE(more, saved, ...)                                                          \
    .inputs = "input", .flags = TN_OP_ELEMENTWISE | (more), .gradient = formula_gradient,          \
    .saves = (saved), .data = (&(const formula){__VA_ARGS__})
#define PRIMITIVE_WITH_DERIVATIVE(more, derivative_function, saved)                                \
    WITH_DERIVATIVE(TN_OP_PRIMITIVE | (more), saved, .derivative = (derivative_function))
#define UNARY_WITH_DERIVATIVE(more, function, derivative_function, saved)                          \
    .decompose = formula_decompose,                                                                \
    WITH_DERIVATIVE(more, saved, .unary = (function), .derivative = (derivative_function))

/* Inside OPERATOR: a tolerance and its reason. */
#define WITHIN(epsilons, reason) .tolerance = (epsilons), .tolerance_reason = (reason)
#define AS_OPENCL_ALLOWS "OpenCL's limit for this function, which devices' libraries are built to"

#endif
