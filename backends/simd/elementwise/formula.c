/* Writing a formula. */
#include "backends/simd/elementwise/formula.h"

static int apply_as(formula *f, tn_dtype dtype, tn_elementwise_kind kind, int a, int b, int c) {
    return tn_expression_apply(&f->expression, dtype, (tn_elementwise){kind, 0, 0}, a, b, c);
}

int formula_load_as(formula *f, const tn_operand *x, tn_dtype dtype) {
    int input = 0;
    while (input < f->expression.input_count && f->inputs[input] != x) input++;
    if (input == f->expression.input_count)
        f->inputs[tn_expression_input(&f->expression, x->dtype)] = x;
    return formula_cast(f, input, dtype);
}

int formula_cast(formula *f, int a, tn_dtype dtype) {
    if (f->expression.dtypes[a] == dtype) return a;
    return apply_as(f, dtype, TN_ELEMENTWISE_CAST, a, TN_NO_OPERAND, TN_NO_OPERAND);
}

int formula_load(formula *f, const tn_operand *x) {
    return formula_load_as(f, x, widened(x->dtype));
}

int formula_number(formula *f, int like, double number) {
    return tn_expression_constant(&f->expression, f->expression.dtypes[like], number);
}

int formula_binary(formula *f, tn_elementwise_kind kind, int a, int b) {
    const bool is_test = map_gives_bools(function_maps[kind]) || kind == TN_ELEMENTWISE_ISNAN;
    return apply_as(f, is_test ? TN_BOOL : f->expression.dtypes[a], kind, a, b, TN_NO_OPERAND);
}

int formula_unary(formula *f, tn_elementwise_kind kind, int a) {
    return formula_binary(f, kind, a, TN_NO_OPERAND);
}

int formula_where(formula *f, int condition, int a, int b) {
    return apply_as(f, f->expression.dtypes[a], TN_ELEMENTWISE_WHERE, condition, a, b);
}

int formula_with_number(formula *f, tn_elementwise_kind kind, int a, double number) {
    return formula_binary(f, kind, a, formula_number(f, a, number));
}

int formula_with(formula *f, tn_elementwise_kind kind, int a, const tn_operand *x) {
    if (!tn_operand_present(x)) return a;
    return formula_binary(f, kind, a, formula_load_as(f, x, f->expression.dtypes[a]));
}

void cast_operand(const tn_job *job, const tn_operand *out, const tn_operand *x) {
    formula f;
    formula_start(&f);
    formula_load_as(&f, x, out->dtype);
    formula_run(job, &f, out);
}
