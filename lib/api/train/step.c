/* An optimiser's step. It never reads a value on the host, so it can be recorded. */
#include <math.h>

#include "lib/api/train/optimizer.h"
#include "lib/autograd/tape.h"

typedef struct stepping {
    tn_optimizer *optimizer;
    tn_tensor **gradients;
    tn_tensor *finite; /* under loss scaling: whether all the gradients are; else NULL */
    tn_tensor *steps;  /* the counts, with this step */
} stepping;

static tn_tensor *times(tn_scope *s, tn_tensor *x, double number) {
    return number == 1 ? x : tn_mul(s, x, tn_float(s, number));
}

static void commit(tn_scope *s, const stepping *step, tn_tensor *target, tn_tensor *result) {
    if (step->finite) result = tn_where(s, beside(s, step->finite, target), result, target);
    tn_copy_(s, target, result);
}

static void step_sgd(tn_scope *s, const stepping *step, int index) {
    const tn_optimizer *o = step->optimizer;
    tn_tensor *weight = o->parameters[index].weight, *buffer = o->parameters[index].averages[0];
    tn_tensor *g = compose_widen(s, step->gradients[index]);
    if (o->weight_decay != 0) g = tn_add(s, g, times(s, compose_widen(s, weight), o->weight_decay));
    if (buffer) {
        tn_tensor *moved = tn_add(s, times(s, buffer, o->momentum), times(s, g, 1 - o->dampening));
        if (o->dampening != 0) {
            tn_tensor *is_first = tn_eq(s, tn_select(s, step->steps, 0, index), tn_int(s, 1));
            moved = tn_where(s, beside(s, is_first, weight), g, moved);
        }
        commit(s, step, buffer, moved);
        g = o->nesterov ? tn_add(s, g, times(s, moved, o->momentum)) : moved;
    }
    tn_tensor *change = tn_mul(s, g, beside(s, o->lr, weight));
    if (step->finite)
        commit(s, step, weight, tn_sub(s, weight, change));
    else
        tn_sub_(s, weight, change);
}

/* 1 - beta^steps, which f32 would round badly if it took the power first. */
static tn_tensor *bias_correction(tn_scope *s, tn_tensor *steps, double beta) {
    return tn_neg(s, tn_expm1(s, tn_mul(s, steps, tn_float(s, log(beta)))));
}

static void step_adam(tn_scope *s, const stepping *step) {
    const tn_optimizer *o = step->optimizer;
    bool decouples = o->kind == OPTIMIZER_ADAMW;
    tn_tensor *steps = tn_to(s, step->steps, tn_dtype_of(o->lr), NULL);
    tn_tensor *sizes = tn_div(s, o->lr, bias_correction(s, steps, o->beta1));
    tn_tensor *corrections = tn_rsqrt(s, bias_correction(s, steps, o->beta2));
    tn_tensor *kept = tn_sub(s, tn_int(s, 1), times(s, o->lr, decouples ? o->weight_decay : 0));
    const tn_attr attrs[] = {tn_attr_float("beta1", o->beta1), tn_attr_float("beta2", o->beta2),
                             tn_attr_float("eps", o->eps),
                             tn_attr_float("weight_decay", decouples ? 0 : o->weight_decay)};
    const tn_op *op = op_require(s, "adam_step");
    for (int i = 0; i < o->count && scope_ok(s); i++) {
        const parameter *p = &o->parameters[i];
        if (step->gradients[i] == TN_NONE) continue;
        uint64_t mark = tn_mark(s);
        tn_tensor *targets[] = {p->weight, p->averages[0], p->averages[1]}, *results[3];
        tn_tensor *inputs[] = {p->weight,
                               step->gradients[i],
                               p->averages[0],
                               p->averages[1],
                               beside(s, tn_select(s, sizes, 0, i), p->weight),
                               beside(s, tn_select(s, corrections, 0, i), p->weight),
                               beside(s, kept, p->weight)};
        if (!step->finite) tn_call_into(s, op, inputs, 7, attrs, 4, targets, 3);
        if (step->finite) tn_call(s, op, inputs, 7, attrs, 4, results, 3);
        for (int j = 0; step->finite && j < 3; j++) commit(s, step, targets[j], results[j]);
        tn_drop_since(s, mark, NULL);
    }
}

static tn_tensor *all_finite(tn_scope *s, const stepping *step) {
    const tn_optimizer *o = step->optimizer;
    tn_tensor *largest = power_sum_of(s, step->gradients, o->count, INFINITY);
    return tn_lt(s, beside(s, largest, o->lr), tn_float(s, INFINITY));
}

static void adjust_scale(tn_scope *s, const tn_optimizer *o, tn_tensor *finite) {
    tn_tensor *zero = tn_int(s, 0), *scale = o->loss_scale, *doubled = times(s, scale, 2);
    tn_tensor *clean = tn_where(s, finite, tn_add(s, o->clean_steps, tn_int(s, 1)), zero);
    tn_tensor *is_due = tn_ge(s, clean, tn_int(s, o->growth_interval));
    tn_tensor *grown =
        tn_where(s, tn_logical_and(s, is_due, tn_isfinite(s, doubled)), doubled, scale);
    tn_copy_(s, scale, tn_where(s, finite, grown, times(s, scale, 0.5)));
    tn_copy_(s, o->clean_steps, tn_where(s, is_due, zero, clean));
}

/* Else a recording would take what it reads first for constants. */
static void declare_variables(tn_scope *s, const tn_optimizer *o) {
    tn_tensor *const shared[] = {o->lr, o->steps, o->loss_scale, o->clean_steps};
    for (int i = 0; s->recorder && i < 4; i++)
        if (shared[i]) tn_variable(s, shared[i]);
    for (int i = 0; s->recorder && i < 2 * o->count; i++)
        if (o->parameters[i / 2].averages[i % 2])
            tn_variable(s, o->parameters[i / 2].averages[i % 2]);
}

static void gather_gradients(tn_scope *s, stepping *step) {
    const tn_optimizer *o = step->optimizer;
    int present = 0;
    step->gradients = tn_scope_alloc(s, (size_t)o->count, sizeof *step->gradients);
    int64_t *taken = tn_scope_alloc(s, (size_t)o->count, sizeof *taken);
    for (int i = 0; i < o->count && scope_ok(s); i++) {
        step->gradients[i] = tn_grad(s, o->parameters[i].weight);
        taken[i] = step->gradients[i] != TN_NONE;
        present += (int)taken[i];
    }
    if (!present)
        tn_fail(s, TN_ERROR_STATE, "no parameter has a gradient; call tn_backward first%s",
                s->recorder ? ", in the same recording" : "");
    step->steps = tn_add(s, o->steps,
                         present == o->count ? tn_int(s, 1)
                                             : beside(s, tn_ints(s, taken, o->count), o->steps));
}

/* A bad index in the batch fails the step before it has changed anything, as it does on the CPU. */
static void report_faults(tn_scope *s, const stepping *step) {
    for (int i = 0; !s->recorder && i < step->optimizer->count && scope_ok(s); i++)
        if (step->gradients[i] != TN_NONE) tensor_report_faults(s, step->gradients[i]);
}

tn_status tn_optimizer_step(tn_scope *s, tn_optimizer *o) {
    if (!scope_needs(s, o, "optimizer_step", "the optimiser")) return tn_scope_status(s);
    pause_mark before = pause_tape(s);
    stepping step = {.optimizer = o};
    declare_variables(s, o);
    gather_gradients(s, &step);
    report_faults(s, &step);
    if (scope_ok(s) && o->loss_scale) step.finite = all_finite(s, &step);
    bool was_finishing = scope_begin_finishing(s); /* all parameters take the step, or none */
    if (scope_ok(s) && o->kind != OPTIMIZER_SGD) step_adam(s, &step);
    for (int i = 0; i < o->count && scope_ok(s); i++) {
        uint64_t mark = tn_mark(s);
        if (o->kind == OPTIMIZER_SGD && step.gradients[i] != TN_NONE) step_sgd(s, &step, i);
        tn_zero_grad(s, o->parameters[i].weight);
        tn_drop_since(s, mark, NULL);
    }
    commit(s, &step, o->steps, step.steps);
    if (step.finite) adjust_scale(s, o, step.finite);
    s->activity.finishing = was_finishing;
    resume_tape(s, before, "optimizer_step", NULL);
    return s->status;
}

tn_status tn_optimizer_backward(tn_scope *s, tn_optimizer *o, tn_tensor *loss) {
    if (!scope_needs(s, o, "optimizer_backward", "the optimiser") ||
        !check_present(s, "optimizer_backward", loss))
        return tn_scope_status(s);
    uint64_t mark = tn_mark(s);
    tn_tensor **weights = tn_scope_alloc(s, 2 * (size_t)o->count, sizeof *weights);
    if (!weights) return s->status;
    tn_tensor **gradients = weights + o->count, *scale = o->loss_scale;
    for (int i = 0; i < o->count; i++) weights[i] = o->parameters[i].weight;
    if (scale) loss = tn_mul(s, compose_widen(s, loss), beside(s, tn_variable(s, scale), loss));
    tn_gradients(s, loss, weights, o->count, NULL, gradients);

    pause_mark before = pause_tape(s);
    for (int i = 0; i < o->count && scope_ok(s); i++) {
        tn_tensor *g = gradients[i];
        if (g == TN_NONE) continue;
        if (scale)
            g = tn_to(s, tn_div(s, compose_widen(s, g), beside(s, scale, g)), tn_dtype_of(g), NULL);
        tn_tensor *leaf = tape_current(s, weights[i]);
        if (g && leaf) leaf_accumulate(s, leaf->history, g);
    }
    before.mark = mark;
    resume_tape(s, before, "optimizer_backward", NULL);
    return s->status;
}
