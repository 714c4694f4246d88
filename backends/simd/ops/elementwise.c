/* The elementwise operators on f32, each a program of one or two steps. */
#include "backends/simd/ops/expression.h"

/* What a kernel's `data` points to. */
typedef struct mapping {
    function function;
    int operands;
    const char *attribute;
} mapping;

const tn_attr *attribute_of(const tn_op *op, const tn_attr *attrs, int count, const char *name) {
    const tn_attr *given = tn_attr_find(attrs, count, name);
    const tn_op_def *definition = tn_op_definition(op);
    return given ? given : tn_attr_find(definition->attrs, definition->attr_count, name);
}

static inline function resolve(const mapping *m, const tn_op *op, const tn_attr *attrs,
                               int attr_count) {
    function f = m->function;
    if (!m->attribute) return f;
    const tn_attr *attr = attribute_of(op, attrs, attr_count, m->attribute);
    if (f.kind == MAP_leaky_relu) f.p = (float)attr->as.real;
    if (f.kind == MAP_gelu && attr->as.integer) f.kind = MAP_gelu_tanh;
    return f;
}

static tn_status run_function(tn_job *job) {
    const mapping *m = job->data;
    const function f = resolve(m, job->op, job->attrs, job->attr_count);
    const tn_operand *a = job->inputs[0], *b = job->inputs[m->operands - 1], *out = job->outputs[0];
    if (a->flags & b->flags & out->flags & TN_OPERAND_CONTIGUOUS) {
        int64_t count = numel(out);
        if (count <= GRAIN) {
            apply(&f, out->data, a->data, b->data, count);
            return TN_OK;
        }
    }
    program code;
    code.input_count = m->operands;
    code.step_count = 0;
    program_add(&code, f, 0, m->operands - 1);
    program_run(job, &code, out, job->inputs);
    return TN_OK;
}

int function_of(const tn_op *op, const tn_attr *attrs, int attr_count, function *f) {
    for (const tn_kernel *const *kernel = elementwise_kernels; *kernel; kernel++) {
        const mapping *m = (*kernel)->data;
        if (!m || strcmp((*kernel)->op, tn_op_name(op)) != 0) continue;
        if (attr_count > (m->attribute && tn_attr_find(attrs, attr_count, m->attribute))) return 0;
        *f = resolve(m, op, attrs, attr_count);
        return m->operands;
    }
    return 0;
}

/* Whether a bound is absent, or one number for all elements, which is then put in `value`. */
static bool plain_bound(const tn_operand *bound, float *value) {
    if (!tn_operand_present(bound)) return true;
    for (int d = 0; d < bound->shape.rank; d++) {
        if (bound->shape.size[d] > 1 && bound->strides[d] != 0) return false;
    }
    *value = read_float(bound->data);
    return !isnan(*value);
}

static tn_status run_clamp(tn_job *job) {
    const tn_operand *inputs[3] = {job->inputs[0]};
    program code = {.input_count = 1};
    function plain = {MAP_clamp, -INFINITY, INFINITY};
    if (plain_bound(job->inputs[1], &plain.p) && plain_bound(job->inputs[2], &plain.q)) {
        program_add(&code, plain, 0, 0);
    } else {
        for (int i = 1, value = 0; i <= 2; i++) {
            if (!tn_operand_present(job->inputs[i])) continue;
            const function f = {i == 1 ? MAP_maximum : MAP_minimum, 0, 0};
            value = program_add(&code, f, value, code.input_count);
            inputs[code.input_count++] = job->inputs[i];
        }
    }
    program_run(job, &code, job->outputs[0], inputs);
    return TN_OK;
}

#define MAPPED(name, attribute, ...)                                                               \
    KERNEL(.op = (name), .dtypes = F32, .attributes = (attribute), .flags = ANY_LAYOUT,            \
           .run = run_function, .data = &(const mapping){__VA_ARGS__, attribute})
#define UNARY(name) MAPPED(#name, NULL, {MAP_##name, 0, 0}, 1)
#define BINARY(name) MAPPED(#name, NULL, {MAP_##name, 0, 0}, 2)

const tn_kernel *const elementwise_kernels[] = {
    BINARY(add),
    BINARY(sub),
    BINARY(mul),
    BINARY(div),
    BINARY(maximum),
    BINARY(minimum),
    BINARY(relu_backward),
    UNARY(neg),
    UNARY(abs),
    UNARY(sqrt),
    UNARY(rsqrt),
    UNARY(reciprocal),
    UNARY(exp),
    UNARY(log),
    UNARY(sin),
    UNARY(cos),
    UNARY(erf),
    UNARY(tanh),
    UNARY(sigmoid),
    UNARY(silu),
    UNARY(hardswish),
    UNARY(hardsigmoid),
    MAPPED("relu", NULL, {MAP_clamp, 0, INFINITY}, 1),
    MAPPED("gelu", "approximate", {MAP_gelu, 0, 0}, 1),
    MAPPED("leaky_relu", "negative_slope", {MAP_leaky_relu, 0, 0}, 1),
    KERNEL(.op = "clamp", .dtypes = F32, .flags = ANY_LAYOUT, .run = run_clamp),
    NULL,
};
