/* A formula: an expression together with its inputs, for kernels that write one themselves.
 *
 * Each function gives the operand of its result. That has the dtype of its first operand, unless it
 * is a test's or a cast's. */
#ifndef TENON_SIMD_ELEMENTWISE_FORMULA_H
#define TENON_SIMD_ELEMENTWISE_FORMULA_H

#include "backends/simd/elementwise/convert.h"
#include "backends/simd/ops/expression.h"

typedef struct formula {
    tn_expression expression;
    const tn_operand *inputs[TN_EXPRESSION_INPUTS];
} formula;

static inline void formula_start(formula *f) { tn_expression_init(&f->expression); }

/* An input in this dtype, or in its own but f32 for a half. It must outlive the formula. */
int formula_load_as(formula *f, const tn_operand *x, tn_dtype dtype);
int formula_load(formula *f, const tn_operand *x);

/* A constant in the dtype of the operand `like`. */
int formula_number(formula *f, int like, double number);

int formula_cast(formula *f, int a, tn_dtype dtype);
int formula_unary(formula *f, tn_elementwise_kind kind, int a);
int formula_binary(formula *f, tn_elementwise_kind kind, int a, int b);
int formula_where(formula *f, int condition, int a, int b);
int formula_with_number(formula *f, tn_elementwise_kind kind, int a, double number);

/* A function of `a` and an input; `a` itself if that is absent. */
int formula_with(formula *f, tn_elementwise_kind kind, int a, const tn_operand *x);

/* expression_run of the last result. */
static inline bool formula_run(const tn_job *job, const formula *f, const tn_operand *out) {
    return expression_run(job, &f->expression, out, f->inputs);
}

/* out = x, converted to its dtype. */
void cast_operand(const tn_job *job, const tn_operand *out, const tn_operand *x);

#endif
