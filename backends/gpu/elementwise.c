/* The operators that are elementwise code: on their operands as they are, or on views of them. */
#include "backends/gpu/map.h"

/* Code in the making, and the operand for each of its inputs. */
typedef struct formula {
    map_code code;
    const tn_operand *inputs[MAP_INPUTS];
} formula;

/* An operand, which may be NULL, as a value of a dtype. One in host memory is a single number. */
static int value_of(formula *f, const tn_operand *x, tn_dtype dtype) {
    if (!x) return NO_VALUE;
    if (!x->buffer) return map_cast(&f->code, dtype, map_element(&f->code, x->dtype, x->data));
    const int input = map_input(&f->code, x->dtype);
    f->inputs[input] = x;
    return map_cast(&f->code, dtype, input);
}

static tn_status run_formula(const tn_job *job, formula *f, const int *results) {
    for (int i = 0; i < job->output_count; i++)
        map_output(&f->code, map_cast(&f->code, job->outputs[i]->dtype, results[i]));
    return map_run(job, &f->code, (const tn_operand *const *)job->outputs, f->inputs);
}

/* The kernel's kind is a tn_elementwise_kind. */
tn_status run_elementwise(tn_job *job) {
    tn_elementwise function = {.kind = (tn_elementwise_kind)job_kind(job)};
    if (function.kind == TN_ELEMENTWISE_GELU || function.kind == TN_ELEMENTWISE_LEAKY_RELU ||
        function.kind == TN_ELEMENTWISE_SOFTPLUS)
        tn_job_elementwise(job, &function);
    formula f = {.code.use = USE_EAGER_CALL};
    int values[3];
    for (int i = 0; i < 3; i++) {
        const bool is_condition = i == 0 && function.kind == TN_ELEMENTWISE_WHERE;
        values[i] = value_of(&f, optional_input(job, i), is_condition ? TN_BOOL : job->dtype);
    }
    const int result =
        map_apply(&f.code, job->outputs[0]->dtype, function, values[0], values[1], values[2]);
    return run_formula(job, &f, &result);
}

static int times(map_code *code, int x, double factor) {
    return map_binary(code, TN_ELEMENTWISE_MUL, x, map_constant(code, map_dtype(code, x), factor));
}

tn_status run_elu(tn_job *job) {
    const tn_dtype wide = number_dtype(job->dtype);
    const tn_elementwise elu = {TN_ELEMENTWISE_ELU, tn_job_float(job, "alpha"),
                                tn_job_float(job, "input_scale")};
    formula f = {.code.use = USE_EAGER_CALL};
    int y = map_apply(&f.code, wide, elu, value_of(&f, job->inputs[0], wide), NO_VALUE, NO_VALUE);
    y = times(&f.code, y, tn_job_float(job, "scale"));
    return run_formula(job, &f, &y);
}

/* (input - mean) * (weight / sqrt(variance + eps)) + bias, with no rounding to halves on the way.
 */
tn_status run_batch_norm(tn_job *job) {
    enum { INPUT, MEAN, VARIANCE, WEIGHT, BIAS, COUNT };
    const tn_dtype wide = number_dtype(job->dtype);
    tn_operand channels[COUNT]; /* the parameters, as [C, 1, ...] */
    formula f = {0};
    map_code *code = &f.code;
    int values[COUNT] = {value_of(&f, job->inputs[INPUT], wide)};
    for (int i = MEAN; i < COUNT; i++) {
        values[i] = NO_VALUE;
        if (!optional_input(job, i)) continue;
        channels[i] = *job->inputs[i];
        for (tn_dims *shape = &channels[i].shape; shape->rank < job->inputs[INPUT]->shape.rank - 1;)
            shape->size[shape->rank++] = 1;
        values[i] = value_of(&f, &channels[i], wide);
    }
    const int eps = map_constant(code, wide, tn_job_float(job, "eps"));
    const int spread = map_binary(code, TN_ELEMENTWISE_ADD, values[VARIANCE], eps);
    int factor = map_unary(code, TN_ELEMENTWISE_RSQRT, spread);
    if (values[WEIGHT] != NO_VALUE)
        factor = map_binary(code, TN_ELEMENTWISE_MUL, factor, values[WEIGHT]);
    const int centred = map_binary(code, TN_ELEMENTWISE_SUB, values[INPUT], values[MEAN]);
    int y = map_binary(code, TN_ELEMENTWISE_MUL, centred, factor);
    if (values[BIAS] != NO_VALUE) y = map_binary(code, TN_ELEMENTWISE_ADD, y, values[BIAS]);
    return run_formula(job, &f, &y);
}

/* The logarithm, or that of 1 + x, but no less than -100. */
static int bounded_log(map_code *code, tn_elementwise_kind kind, int x) {
    const int logarithm = map_unary(code, kind, x);
    return map_binary(code, TN_ELEMENTWISE_MAXIMUM, logarithm,
                      map_constant(code, map_dtype(code, x), -100));
}

tn_status run_binary_cross_entropy(tn_job *job) {
    const tn_dtype wide = number_dtype(job->dtype);
    formula f = {.code.use = USE_EAGER_CALL};
    map_code *code = &f.code;
    const int x = value_of(&f, job->inputs[0], wide), target = value_of(&f, job->inputs[1], wide);
    const int if_false =
        bounded_log(code, TN_ELEMENTWISE_LOG1P, map_unary(code, TN_ELEMENTWISE_NEG, x));
    const int if_true = bounded_log(code, TN_ELEMENTWISE_LOG, x);
    const int rest = map_binary(code, TN_ELEMENTWISE_SUB, target, map_constant(code, wide, 1));
    const int first = map_binary(code, TN_ELEMENTWISE_MUL, rest, if_false);
    const int second = map_binary(code, TN_ELEMENTWISE_MUL, target, if_true);
    const int loss = map_binary(code, TN_ELEMENTWISE_SUB, first, second);
    return run_formula(job, &f, &loss);
}

/* A plan does better with the decomposition, which joins the chains on either side. Its operands
 * are the ones that have no memory yet. */
bool accepts_quantization(const tn_job *job) {
    const bool quantises = job_kind(job) == TN_ELEMENTWISE_QUANTIZE;
    const tn_dtype stored = quantises ? job->outputs[0]->dtype : job->dtype;
    return job->inputs[0]->buffer && tn_dtype_in(stored, TN_DTYPES_INTEGER) && accepts_dtypes(job);
}

/* A scale or a zero point, which is one number or lies along `dim`, as it broadcasts. */
static int parameter_of(formula *f, const tn_job *job, int input, tn_operand *view,
                        tn_dtype dtype) {
    if (!optional_input(job, input)) return NO_VALUE;
    *view = *job->inputs[input];
    const tn_operand *x = job->inputs[0];
    view->shape.rank = count_of(view) == 1 ? 0 : x->shape.rank - job_dim(job, x);
    for (int d = 1; d < view->shape.rank; d++) view->shape.size[d] = 1;
    return value_of(f, view, dtype);
}

tn_status run_quantize(tn_job *job) {
    const tn_dtype wide = number_dtype(job->dtype), stored = job->outputs[0]->dtype;
    formula f = {.code.use = USE_EAGER_CALL};
    map_code *code = &f.code;
    tn_operand views[2];
    const int x = value_of(&f, job->inputs[0], job->dtype);
    const int scale = parameter_of(&f, job, 1, &views[0], job->dtype);
    const int zero_point = parameter_of(&f, job, 2, &views[1], wide);
    int y = map_cast(code, wide, map_binary(code, TN_ELEMENTWISE_DIV, x, scale));
    const int is_nan = map_apply(code, TN_BOOL, (tn_elementwise){.kind = TN_ELEMENTWISE_ISNAN}, y,
                                 NO_VALUE, NO_VALUE);
    y = map_unary(code, TN_ELEMENTWISE_ROUND, y);
    y = map_apply(code, wide, (tn_elementwise){.kind = TN_ELEMENTWISE_WHERE}, is_nan,
                  map_constant(code, wide, 0), y);
    if (zero_point != NO_VALUE) y = map_binary(code, TN_ELEMENTWISE_ADD, y, zero_point);
    const tn_elementwise saturation = {TN_ELEMENTWISE_CLAMP,
                                       (double)(int64_t)limit_bits(stored, false),
                                       (double)limit_bits(stored, true)};
    y = map_apply(code, wide, saturation, y, NO_VALUE, NO_VALUE);
    return run_formula(job, &f, &y);
}

tn_status run_dequantize(tn_job *job) {
    const tn_dtype wide = number_dtype(job->outputs[0]->dtype);
    formula f = {.code.use = USE_EAGER_CALL};
    tn_operand views[2];
    int y = value_of(&f, job->inputs[0], wide);
    const int scale = parameter_of(&f, job, 1, &views[0], wide);
    const int zero_point = parameter_of(&f, job, 2, &views[1], wide);
    if (zero_point != NO_VALUE) y = map_binary(&f.code, TN_ELEMENTWISE_SUB, y, zero_point);
    y = map_binary(&f.code, TN_ELEMENTWISE_MUL, y, scale);
    return run_formula(job, &f, &y);
}

map_adam_options map_adam_options_of(const tn_job *call) {
    return (map_adam_options){tn_job_float(call, "beta1"), tn_job_float(call, "beta2"),
                              tn_job_float(call, "eps"), tn_job_float(call, "weight_decay")};
}

void map_adam(map_code *code, map_adam_options options, const int *inputs, int results[3]) {
    enum { WEIGHT, GRADIENT, MEAN, SQUARE, STEP_SIZE, CORRECTION, KEPT };
    const tn_dtype dtype = map_dtype(code, inputs[WEIGHT]);
    int g = inputs[GRADIENT];
    if (options.weight_decay != 0)
        g = map_fma(code, inputs[WEIGHT], map_constant(code, dtype, options.weight_decay), g);
    const int eps = map_constant(code, dtype, options.eps);
    const int old_mean = times(code, inputs[MEAN], options.beta1);
    const int mean =
        map_binary(code, TN_ELEMENTWISE_ADD, old_mean, times(code, g, 1 - options.beta1));
    const int old_square = times(code, inputs[SQUARE], options.beta2);
    const int new_square =
        map_binary(code, TN_ELEMENTWISE_MUL, times(code, g, 1 - options.beta2), g);
    const int square = map_binary(code, TN_ELEMENTWISE_ADD, old_square, new_square);
    const int root = map_unary(code, TN_ELEMENTWISE_SQRT, square);
    const int spread = map_fma(code, root, inputs[CORRECTION], eps);
    const int stride = map_binary(code, TN_ELEMENTWISE_MUL, mean, inputs[STEP_SIZE]);
    const int change = map_binary(code, TN_ELEMENTWISE_DIV, stride, spread);
    const int kept = map_binary(code, TN_ELEMENTWISE_MUL, inputs[WEIGHT], inputs[KEPT]);
    results[0] = map_binary(code, TN_ELEMENTWISE_SUB, kept, change);
    results[1] = mean;
    results[2] = square;
}

tn_status run_adam_step(tn_job *job) {
    formula f = {0};
    int inputs[MAP_INPUTS] = {0}, results[3];
    for (int i = 0; i < job->input_count; i++) inputs[i] = value_of(&f, job->inputs[i], job->dtype);
    map_adam(&f.code, map_adam_options_of(job), inputs, results);
    return run_formula(job, &f, results);
}

/* Operators on short vectors, whose components are operands of their own. */
enum { MAX_COMPONENTS = 3 };
typedef struct components {
    formula f;
    int count, x[MAX_COMPONENTS], y[MAX_COMPONENTS];
    tn_operand views[3][MAX_COMPONENTS]; /* of the output and the two inputs */
} components;

/* The vectors lie along the dimension `back` from the end, where 1 is the last. */
static void split_components(components *c, const tn_job *job, int count, int back) {
    c->count = count;
    for (int k = 0; k < 3; k++)
        for (int i = 0; i < count; i++) {
            tn_operand *view = &c->views[k][i];
            *view = k ? *job->inputs[k - 1] : *job->outputs[0];
            view->offset += (size_t)(i * stride_from_end(view, back)) * bytes_of(view->dtype);
            view->shape.size[view->shape.rank - back] = 1;
            if (k) (k == 1 ? c->x : c->y)[i] = value_of(&c->f, view, number_dtype(job->dtype));
        }
}

/* x[i] y[j] and x[k] y[l], added or subtracted. */
static int two_products(components *c, int i, int j, tn_elementwise_kind kind, int k, int l) {
    const int first = map_binary(&c->f.code, TN_ELEMENTWISE_MUL, c->x[i], c->y[j]);
    const int second = map_binary(&c->f.code, TN_ELEMENTWISE_MUL, c->x[k], c->y[l]);
    return map_binary(&c->f.code, kind, first, second);
}

static tn_status run_components(const tn_job *job, components *c, const int *results) {
    const tn_operand *outputs[MAX_COMPONENTS];
    for (int i = 0; i < c->count; i++) {
        outputs[i] = &c->views[0][i];
        map_output(&c->f.code, map_cast(&c->f.code, job->dtype, results[i]));
    }
    return map_run(job, &c->f.code, outputs, c->f.inputs);
}

tn_status run_complex_mul(tn_job *job) {
    components c = {0};
    int results[MAX_COMPONENTS] = {0};
    split_components(&c, job, 2, 1);
    results[0] = two_products(&c, 0, 0, TN_ELEMENTWISE_SUB, 1, 1);
    results[1] = two_products(&c, 0, 1, TN_ELEMENTWISE_ADD, 1, 0);
    return run_components(job, &c, results);
}

/* It has too many operands for the general kernel, and a few integers are not worth compiling for.
 */
bool accepts_cross(const tn_job *job) {
    enum { FEWEST_INTEGERS = 256 };
    return accepts_dtypes(job) && (tn_dtype_in(job->dtype, TN_DTYPES_FLOAT) ||
                                   count_of(job->outputs[0]) >= FEWEST_INTEGERS);
}

tn_status run_cross(tn_job *job) {
    const tn_operand *output = job->outputs[0];
    components c = {0};
    int results[MAX_COMPONENTS];
    split_components(&c, job, 3, output->shape.rank - job_dim(job, output));
    for (int i = 0; i < 3; i++)
        results[i] = two_products(&c, (i + 1) % 3, (i + 2) % 3, TN_ELEMENTWISE_SUB, (i + 2) % 3,
                                  (i + 1) % 3);
    return run_components(job, &c, results);
}
