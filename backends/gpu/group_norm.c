/* group_norm, and so instance norm, and its gradients: reductions, and expressions of their
 * results. All tensors are seen as [N, groups, channels of a group, ...]. */
#include "backends/gpu/fold.h"
#include "backends/gpu/map.h"
#include "backends/gpu/move.h"

/* Sets of dimensions to reduce. */
#define OVER_GROUP (~3U)
#define OVER_PLANE (~7U)

/* `x` with dimension `dim`, its channels, as groups and then the channels of a group. */
static tn_operand in_groups(const tn_operand *x, int dim, int64_t groups) {
    tn_operand view = *x;
    for (int d = view.shape.rank++; d > dim; d--) {
        view.shape.size[d] = x->shape.size[d - 1];
        view.strides[d] = x->strides[d - 1];
    }
    view.shape.size[dim] = groups;
    view.shape.size[dim + 1] /= groups;
    view.strides[dim] *= view.shape.size[dim + 1];
    return view;
}

/* With dimensions of size 1 after its own. */
static tn_operand widened(tn_operand x, int rank) {
    while (x.shape.rank < rank) x.shape.size[x.shape.rank++] = 1;
    return x;
}

/* An input, with the mean and the inverse deviation of each group. */
typedef struct grouped {
    int64_t groups, length;
    tn_dtype dtype; /* of the statistics */
    tn_operand x, mean, scale;
} grouped;

static tn_operand take_for_groups(gpu_stages *st, const grouped *g) {
    const tn_dims shape = TN_DIMS(g->x.shape.size[0], g->groups);
    return widened(take_operand(st, g->dtype, shape), g->x.shape.rank);
}

static tn_operand per_channel(const grouped *g, const tn_operand *parameter) {
    return widened(in_groups(parameter, 0, g->groups), g->x.shape.rank - 1);
}

/* False if it declines. */
static bool measure_groups(gpu_stages *st, const tn_operand *x, grouped *g) {
    st->declines = x->shape.rank == TN_MAX_RANK || count_of(x) == 0;
    if (st->declines) return false;
    order_output_like(st, x);
    const int64_t channels = x->shape.size[1], asked = tn_job_int(st->job, "groups");
    g->groups = asked ? asked : channels;
    g->length = count_of(x) / x->shape.size[0] / g->groups;
    g->dtype = number_dtype(x->dtype);
    g->x = in_groups(x, 1, g->groups);
    g->mean = take_for_groups(st, g);
    g->scale = take_for_groups(st, g);

    reduction moments = {fold_rule_of(FOLD_MOMENTS, x->dtype, g->dtype), &g->x, OVER_GROUP,
                         .results = memory_of(&g->scale), .second_results = memory_of(&g->mean)};
    moments.rule.divisor = number_bits(g->dtype, (double)g->length);
    moments.rule.epsilon = number_bits(g->dtype, tn_job_float(st->job, "eps"));
    moments.rule.normalizes = true;

    /* With channels last, a group's own lie too few in a row: each is reduced by itself first. */
    if (x->strides[1] == 1 && g->length > channels / g->groups) {
        moments.along = OVER_PLANE;
        moments.merged = channels / g->groups;
    }
    gpu_reduce(st, &moments);
    return true;
}

/* An expression and its inputs. Every step is in one dtype. */
typedef struct formula {
    tn_expression expression;
    tn_dtype dtype;
    const tn_operand *inputs[TN_EXPRESSION_INPUTS];
} formula;

static void start_formula(formula *f, tn_dtype dtype) {
    tn_expression_init(&f->expression);
    f->dtype = dtype;
}

static int given(formula *f, const tn_operand *x) {
    const int input = tn_expression_input(&f->expression, x->dtype);
    f->inputs[input] = x;
    return input;
}

static int apply(formula *f, tn_elementwise_kind kind, int a, int b) {
    return tn_expression_apply(&f->expression, f->dtype, (tn_elementwise){.kind = kind}, a, b,
                               TN_NO_OPERAND);
}

static int apply_with(formula *f, tn_elementwise_kind kind, int a, const tn_operand *b) {
    return apply(f, kind, a, given(f, b));
}

/* Starts a formula with the standardised input. Its scale is then the last input. */
static int standardized(formula *f, const grouped *g) {
    start_formula(f, g->dtype);
    const int centred = apply_with(f, TN_ELEMENTWISE_SUB, given(f, &g->x), &g->mean);
    return apply_with(f, TN_ELEMENTWISE_MUL, centred, &g->scale);
}

static void evaluate(gpu_stages *st, const formula *f, const tn_operand *output) {
    if (!st->is_rehearsal) gpu_map(st->job, &f->expression, output, f->inputs);
}

static void group_norm(gpu_stages *st) {
    const tn_job *job = st->job;
    grouped g;
    if (!measure_groups(st, job->inputs[0], &g)) return;
    formula f;
    tn_operand parameters[2];
    int value = standardized(&f, &g);
    for (int i = 0; i < 2; i++) {
        if (!optional_input(job, 1 + i)) continue;
        parameters[i] = per_channel(&g, job->inputs[1 + i]);
        value = apply_with(&f, i ? TN_ELEMENTWISE_ADD : TN_ELEMENTWISE_MUL, value, &parameters[i]);
    }
    const tn_operand y = in_groups(job->outputs[0], 1, g.groups);
    evaluate(st, &f, &y);
}
STAGED_CALLBACKS(group_norm)

static void sum_into(gpu_stages *st, const tn_operand *sums, const tn_operand *x, uint32_t along,
                     int64_t divisor) {
    reduction r = {fold_rule_of(FOLD_SUM, x->dtype, x->dtype), x, along,
                   .results = memory_of(sums)};
    r.rule.divisor = number_bits(x->dtype, (double)divisor);
    gpu_reduce(st, &r);
}

/* Sums `terms` for each channel into `of_parameter`, and gives their mean over each group after
 * each is multiplied by its weight. */
static tn_operand sum_both_ways(gpu_stages *st, const grouped *g, const tn_operand *terms,
                                const tn_operand *of_parameter) {
    const tn_operand planes = take_operand(st, g->dtype, tn_dims_of(3, g->x.shape.size));
    const tn_operand means = take_for_groups(st, g), *weight = optional_input(st->job, 2);
    sum_into(st, &planes, terms, OVER_PLANE, 1);
    sum_into(st, of_parameter, &planes, 1, 1);
    if (weight) {
        const tn_operand factors = in_groups(weight, 0, g->groups);
        formula f;
        start_formula(&f, g->dtype);
        apply_with(&f, TN_ELEMENTWISE_MUL, given(&f, &planes), &factors);
        evaluate(st, &f, &planes);
    }
    sum_into(st, &means, &planes, OVER_GROUP, g->length);
    return means;
}

/* With z the standardised input and h the gradient times the weight, the input's gradient is
 * (h - mean(h) - z mean(h z)) / deviation. */
static void group_norm_backward(gpu_stages *st) {
    const tn_job *job = st->job;
    grouped g;
    if (!measure_groups(st, job->inputs[1], &g)) return;
    const tn_operand gradient = in_groups(job->inputs[0], 1, g.groups);
    const tn_operand result = in_groups(job->outputs[0], 1, g.groups);
    formula f;
    apply_with(&f, TN_ELEMENTWISE_MUL, standardized(&f, &g), &gradient);
    evaluate(st, &f, &result);
    const tn_operand slope = sum_both_ways(st, &g, &result, job->outputs[1]);
    const tn_operand offset = sum_both_ways(st, &g, &gradient, job->outputs[2]);

    const int z = standardized(&f, &g), scale = f.expression.input_count - 1;
    const tn_operand weight = optional_input(job, 2) ? per_channel(&g, job->inputs[2]) : g.scale;
    int value = given(&f, &gradient);
    if (optional_input(job, 2)) value = apply_with(&f, TN_ELEMENTWISE_MUL, value, &weight);
    value = apply_with(&f, TN_ELEMENTWISE_SUB, value, &offset);
    value = apply(&f, TN_ELEMENTWISE_SUB, value, apply_with(&f, TN_ELEMENTWISE_MUL, z, &slope));
    apply(&f, TN_ELEMENTWISE_MUL, value, scale);
    evaluate(st, &f, &result);
}
STAGED_CALLBACKS(group_norm_backward)
