/* The elementwise operators on f32, each an expression of one or two instructions. */
#include "backends/simd/ops/expression.h"

static void run_strided(const tn_job *job, const tn_elementwise *f) {
    tn_expression e;
    expression_start(&e, job->input_count);
    tn_expression_apply(&e, TN_F32, *f, 0, job->input_count == 2 ? 1 : TN_NO_OPERAND,
                        TN_NO_OPERAND);
    expression_run(job, &e, job->outputs[0], job->inputs);
}

static inline tn_status run_function(const tn_job *job, const tn_elementwise *f) {
    const tn_operand *a = job->inputs[0], *b = job->inputs[job->input_count - 1];
    const tn_operand *out = job->outputs[0];
    const int64_t count = numel(out);
    if (a->flags & b->flags & out->flags & TN_OPERAND_CONTIGUOUS && count <= GRAIN) {
        apply(f, out->data, a->data, b->data, count);
    } else {
        run_strided(job, f);
    }
    return TN_OK;
}

/* The kernel's `data` is the function. */
static tn_status run_fixed(tn_job *job) { return run_function(job, job->data); }

/* Its `data`, if it has any, is the function with the attribute at its default. */
static tn_status run_with_attribute(tn_job *job) {
    if (job->data && job->attr_count == 0) return run_fixed(job);
    tn_elementwise f;
    tn_job_elementwise(job, &f);
    return run_function(job, &f);
}

/* Whether a bound is absent, or one number for all elements, which is then put in `value`. */
static bool plain_bound(const tn_operand *bound, double *value) {
    if (!tn_operand_present(bound)) return true;
    for (int d = 0; d < bound->shape.rank; d++) {
        if (bound->shape.size[d] > 1 && bound->strides[d] != 0) return false;
    }
    *value = read_float(bound->data);
    return !isnan(*value);
}

static tn_status run_clamp(tn_job *job) {
    const tn_operand *inputs[3] = {job->inputs[0]};
    tn_expression e;
    expression_start(&e, 1);
    tn_elementwise plain = {TN_ELEMENTWISE_CLAMP, -INFINITY, INFINITY};
    if (plain_bound(job->inputs[1], &plain.p) && plain_bound(job->inputs[2], &plain.q)) {
        expression_unary(&e, plain, 0);
    } else {
        for (int i = 1, value = 0; i <= 2; i++) {
            if (!tn_operand_present(job->inputs[i])) continue;
            inputs[e.input_count] = job->inputs[i];
            const int bound = tn_expression_input(&e, TN_F32);
            value = expression_binary(&e, i == 1 ? TN_ELEMENTWISE_MAXIMUM : TN_ELEMENTWISE_MINIMUM,
                                      value, bound);
        }
    }
    expression_run(job, &e, job->outputs[0], inputs);
    return TN_OK;
}

#define ELEMENTWISE(name, ...) KERNEL(.op = (name), .dtypes = F32, .flags = ANY_LAYOUT, __VA_ARGS__)
#define FIXED(name, ...)                                                                           \
    ELEMENTWISE(name, .run = run_fixed, .data = &(const tn_elementwise){__VA_ARGS__})

const tn_kernel *const elementwise_kernels[] = {
    FIXED("add", .kind = TN_ELEMENTWISE_ADD),
    FIXED("sub", .kind = TN_ELEMENTWISE_SUB),
    FIXED("mul", .kind = TN_ELEMENTWISE_MUL),
    FIXED("div", .kind = TN_ELEMENTWISE_DIV),
    FIXED("maximum", .kind = TN_ELEMENTWISE_MAXIMUM),
    FIXED("minimum", .kind = TN_ELEMENTWISE_MINIMUM),
    FIXED("relu_backward", .kind = TN_ELEMENTWISE_RELU_BACKWARD),
    FIXED("neg", .kind = TN_ELEMENTWISE_NEG),
    FIXED("abs", .kind = TN_ELEMENTWISE_ABS),
    FIXED("sqrt", .kind = TN_ELEMENTWISE_SQRT),
    FIXED("rsqrt", .kind = TN_ELEMENTWISE_RSQRT),
    FIXED("reciprocal", .kind = TN_ELEMENTWISE_RECIPROCAL),
    FIXED("exp", .kind = TN_ELEMENTWISE_EXP),
    FIXED("log", .kind = TN_ELEMENTWISE_LOG),
    FIXED("sin", .kind = TN_ELEMENTWISE_SIN),
    FIXED("cos", .kind = TN_ELEMENTWISE_COS),
    FIXED("erf", .kind = TN_ELEMENTWISE_ERF),
    FIXED("tanh", .kind = TN_ELEMENTWISE_TANH),
    FIXED("sigmoid", .kind = TN_ELEMENTWISE_SIGMOID),
    FIXED("silu", .kind = TN_ELEMENTWISE_SILU),
    FIXED("hardswish", .kind = TN_ELEMENTWISE_HARDSWISH),
    FIXED("hardsigmoid", .kind = TN_ELEMENTWISE_HARDSIGMOID),
    FIXED("relu", .kind = TN_ELEMENTWISE_RELU, .q = INFINITY),
    ELEMENTWISE("gelu", .attributes = "approximate", .run = run_with_attribute,
                .data = &(const tn_elementwise){.kind = TN_ELEMENTWISE_GELU}),
    ELEMENTWISE("leaky_relu", .attributes = "negative_slope", .run = run_with_attribute),
    ELEMENTWISE("clamp", .run = run_clamp),
    NULL,
};
