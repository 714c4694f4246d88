/* group_norm, and so instance norm: one reading for the statistics, and one to apply them. */
#include "backends/gpu/fold.h"
#include "backends/gpu/map.h"
#include "backends/gpu/move.h"

enum { INPUT, MEAN, SCALE, WEIGHT, BIAS, OPERAND_COUNT };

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

static int apply(tn_expression *e, tn_elementwise_kind kind, int a, int b) {
    return tn_expression_apply(e, e->dtypes[MEAN], (tn_elementwise){.kind = kind}, a, b,
                               TN_NO_OPERAND);
}

static void normalize(const tn_job *job, tn_operand *operands, int64_t groups) {
    const tn_operand y = in_groups(job->outputs[0], 1, groups), *inputs[OPERAND_COUNT];
    tn_expression e;
    tn_expression_init(&e);
    for (int i = INPUT; i <= SCALE; i++)
        inputs[tn_expression_input(&e, operands[i].dtype)] = &operands[i];
    int value = apply(&e, TN_ELEMENTWISE_MUL, apply(&e, TN_ELEMENTWISE_SUB, INPUT, MEAN), SCALE);
    for (int i = WEIGHT; i <= BIAS; i++) {
        const tn_operand *given = optional_input(job, 1 + i - WEIGHT);
        if (!given) continue;
        operands[i] = widened(in_groups(given, 0, groups), y.shape.rank - 1);
        const int parameter = tn_expression_input(&e, given->dtype);
        inputs[parameter] = &operands[i];
        value = apply(&e, i == WEIGHT ? TN_ELEMENTWISE_MUL : TN_ELEMENTWISE_ADD, value, parameter);
    }
    gpu_map(job, &e, &y, inputs);
}

static void group_norm(gpu_stages *st) {
    const tn_job *job = st->job;
    const tn_operand *x = job->inputs[0];
    const int64_t channels = x->shape.size[1], asked = tn_job_int(job, "groups");
    const int64_t groups = asked ? asked : channels;
    st->declines = x->shape.rank == TN_MAX_RANK;
    if (st->declines) return;
    order_output_like(st, x);

    const tn_dtype dtype = number_dtype(x->dtype);
    tn_operand operands[OPERAND_COUNT] = {in_groups(x, 1, groups)};
    for (int i = MEAN; i <= SCALE; i++)
        operands[i] =
            widened(take_operand(st, dtype, TN_DIMS(x->shape.size[0], groups)), x->shape.rank + 1);
    reduction moments = {fold_rule_of(FOLD_MOMENTS, x->dtype, dtype), &operands[INPUT], ~3U,
                         .results = memory_of(&operands[SCALE]),
                         .second_results = memory_of(&operands[MEAN])};
    const int64_t length = count_of(x) / count_of(&operands[MEAN]);
    moments.rule.divisor = number_bits(dtype, (double)length);
    moments.rule.epsilon = number_bits(dtype, tn_job_float(job, "eps"));
    moments.rule.normalizes = true;

    /* With channels last, a group's own lie too few in a row: each is reduced by itself first. */
    if (x->strides[1] == 1 && length > channels / groups) {
        moments.along = ~7U;
        moments.merged = channels / groups;
    }
    gpu_reduce(st, &moments);
    if (!st->is_rehearsal) normalize(job, operands, groups);
}
STAGED_CALLBACKS(group_norm)
