/* Elementwise operators and batch norm, each as an expression for the kernel `map`. */
#include "backends/gpu/map.h"

static tn_status run_expression(const tn_job *job, const tn_expression *e,
                                const tn_operand *const *inputs) {
    map_code code;
    map_compile(&code, e, job->dtype);
    return map_run(job, &code, job->outputs[0], inputs, e->input_count);
}

/* The kernel's kind is a tn_elementwise_kind. */
tn_status run_elementwise(tn_job *job) {
    tn_elementwise f = {.kind = (tn_elementwise_kind)job_kind(job)};
    if (f.kind == TN_ELEMENTWISE_GELU || f.kind == TN_ELEMENTWISE_LEAKY_RELU)
        tn_job_elementwise(job, &f);

    tn_expression e;
    tn_expression_init(&e);
    const tn_operand *inputs[3];
    int operands[3] = {TN_NO_OPERAND, TN_NO_OPERAND, TN_NO_OPERAND};
    for (int i = 0; i < 3; i++) {
        const tn_operand *x = optional_input(job, i);
        if (!x) continue;
        inputs[e.input_count] = x;
        operands[i] = tn_expression_input(&e, x->dtype);
    }
    tn_expression_apply(&e, job->outputs[0]->dtype, f, operands[0], operands[1], operands[2]);
    return run_expression(job, &e, inputs);
}

/* With no rounding to halves on the way. */
static int apply(tn_expression *e, tn_elementwise_kind kind, int a, int b) {
    return tn_expression_apply(e, number_dtype(e->dtypes[0]), (tn_elementwise){.kind = kind}, a, b,
                               TN_NO_OPERAND);
}

/* (input - mean) * (weight / sqrt(variance + eps)) + bias */
tn_status run_batch_norm(tn_job *job) {
    enum { INPUT, MEAN, VARIANCE, WEIGHT, BIAS, COUNT };
    tn_operand channels[COUNT]; /* the parameters, as [C, 1, ...] */
    const tn_operand *inputs[COUNT] = {job->inputs[INPUT]};
    for (int i = MEAN; i < COUNT; i++) {
        if (!optional_input(job, i)) continue;
        channels[i] = *job->inputs[i];
        for (tn_dims *shape = &channels[i].shape; shape->rank < inputs[INPUT]->shape.rank - 1;)
            shape->size[shape->rank++] = 1;
        inputs[i] = &channels[i];
    }
    tn_expression e;
    tn_expression_init(&e);
    for (int i = 0; i < COUNT; i++) tn_expression_input(&e, job->dtype);
    const int eps = tn_expression_constant(&e, number_dtype(job->dtype), tn_job_float(job, "eps"));
    const int spread = apply(&e, TN_ELEMENTWISE_ADD, VARIANCE, eps);
    int factor = apply(&e, TN_ELEMENTWISE_RSQRT, spread, TN_NO_OPERAND);
    if (inputs[WEIGHT]) factor = apply(&e, TN_ELEMENTWISE_MUL, factor, WEIGHT);
    const int centred = apply(&e, TN_ELEMENTWISE_SUB, INPUT, MEAN);
    const int scaled = apply(&e, TN_ELEMENTWISE_MUL, centred, factor);
    if (inputs[BIAS]) apply(&e, TN_ELEMENTWISE_ADD, scaled, BIAS);
    return run_expression(job, &e, inputs);
}
