/* Checks an operator's gradient: in f64 against finite differences of the reference, to the second
 * derivative, and in f32 against the reference's own, as eager calls and in plans. */
#include "conformance/experiment.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum { MAX_TENSORS = MAX_ARGUMENTS + MAX_OUTPUTS };

/* A central difference is off by about STEP^2, and by the function's rounding error over STEP. */
#define STEP 1e-6
#define DIFFERENCE_TOLERANCE 1e-6
#define ROUNDING 1e-8

/* In epsilons, beyond the operator's own tolerance: a gradient is several operators. */
#define GRADIENT_EPSILONS 512

/* The arguments of the call, then a weight for each of its outputs. The function that is
 * differentiated is the sum of the outputs times their weights. */
typedef struct point {
    const recipe *recipe;
    int count;
    tn_tensor *at[MAX_TENSORS];
    bool varies[MAX_TENSORS];
} point;

static bool is_float(const tn_tensor *t) { return tn_dtype_in(tn_dtype_of(t), TN_DTYPES_FLOAT); }

static tn_tensor *weighted_sum(tn_scope *s, tn_tensor *const *values, tn_tensor *const *weights,
                               int count) {
    tn_tensor *total = TN_NONE;
    for (int i = 0; i < count; i++) {
        if (!is_float(values[i])) continue;
        tn_tensor *weight = tn_to(s, weights[i], TN_DTYPE_DEFAULT, tn_device_of(values[i]));
        tn_tensor *term = tn_sum(s, tn_mul(s, values[i], weight), TN_DIMS(), false);
        total = total == TN_NONE ? term : tn_add(s, total, term);
    }
    return total;
}

/* The gradient of `total` for each tensor that varies, and TN_NONE for the others. */
static void find_gradients(tn_scope *s, tn_tensor *total, const point *p, int count, bool taped,
                           tn_tensor **gradients) {
    tn_tensor *leaves[MAX_TENSORS], *found[MAX_TENSORS] = {0};
    int varying = 0;
    for (int i = 0; i < count; i++)
        if (p->varies[i]) leaves[varying++] = p->at[i];
    tn_backward_options options = {.size = sizeof options, .create_graph = taped};
    if (tn_requires_grad(total)) tn_gradients(s, total, leaves, varying, &options, found);
    for (int i = 0, next = 0; i < count; i++) {
        tn_tensor *g = p->varies[i] ? found[next++] : TN_NONE;
        bool is_zero = p->varies[i] && (!g || g == TN_NONE);
        gradients[i] = is_zero ? tn_zeros_like(s, p->at[i], TN_DTYPE_DEFAULT, NULL) : g;
    }
}

/* The call's outputs at order 0, and the gradients of its arguments at order 1. Gives how many. */
static int evaluate(tn_scope *s, const point *p, int order, bool taped, tn_tensor **values) {
    tn_tensor *steps[MAX_STEPS], *outputs[MAX_OUTPUTS];
    int arguments = p->recipe->argument_count;
    int count = follow_recipe(s, p->recipe, p->at, 0, steps, order ? outputs : values);
    if (order == 0) return count;
    find_gradients(s, weighted_sum(s, outputs, p->at + arguments, count), p, arguments, taped,
                   values);
    return arguments;
}

/* New leaves with the same values on the scope's device; the floats in `dtype`, if it is given. */
static point on_device(tn_scope *s, const point *p, tn_dtype dtype) {
    point moved = *p;
    for (int i = 0; i < p->count; i++) {
        if (i < p->recipe->argument_count && p->recipe->arguments[i].host) continue;
        moved.at[i] = tn_to(s, tn_detach(s, p->at[i]),
                            is_float(p->at[i]) ? dtype : TN_DTYPE_DEFAULT, tn_scope_device(s));
        if (p->varies[i]) tn_require_grad(s, moved.at[i]);
    }
    return moved;
}

static double total_of(tn_scope *s, tn_tensor *t) {
    return tn_item_as_double(s, tn_sum(s, t, TN_DIMS(), false));
}

/* From 0.5 to 1.5, so that every element counts. */
static tn_tensor *draw_like(tn_scope *s, tn_tensor *t) {
    if (!is_float(t)) return tn_scalar(s, 0, TN_I64);
    return tn_add(s, tn_rand(s, tn_dtype_of(t), tn_shape(t)), tn_float(s, 0.5));
}

/* Finds a point at which every output is finite: the drawn one, or else that moved into (0, 1) or
 * (1, 2), where the functions with narrow domains are. False if there is none, or no gradient. */
static bool choose_point(experiment *e, point *p) {
    tn_scope *s = e->oracle;
    const recipe *r = e->trial->recipe;
    *p = (point){.recipe = r};
    for (int attempt = 0; attempt < 3; attempt++) {
        bool takes_floats = false, gives_floats = false, is_finite = true;
        for (int i = 0; i < r->argument_count; i++) {
            const argument *a = &r->arguments[i];
            p->at[i] = e->arguments[i];
            takes_floats |= p->varies[i] = !a->dtype && !a->reals && !a->held;
            if (attempt && p->varies[i])
                p->at[i] = tn_add(s, tn_mul(s, tn_abs(s, tn_sin(s, p->at[i])), tn_float(s, 0.8)),
                                  tn_float(s, attempt - 0.9));
        }
        tn_tensor *outputs[MAX_OUTPUTS];
        p->count = r->argument_count + (takes_floats ? evaluate(s, p, 0, false, outputs) : 0);
        tn_manual_seed(s, 1);
        for (int i = r->argument_count; i < p->count; i++) {
            tn_tensor *y = outputs[i - r->argument_count];
            if (is_float(y) && tn_dtype_of(y) != e->dtype) return false;
            p->at[i] = draw_like(s, y);
            gives_floats |= p->varies[i] = is_float(y);
            is_finite &= !is_float(y) || isfinite(total_of(s, y));
        }
        if (!gives_floats || tn_scope_status(s) != TN_OK) return false;
        if (is_finite) return true;
    }
    return false;
}

/* Compares the slope along one random direction, for each tensor that varies. */
static bool matches_differences(experiment *e, const point *p, int order) {
    tn_scope *s = e->oracle;
    tn_tensor *values[MAX_TENSORS], *weights[MAX_TENSORS], *gradients[MAX_TENSORS];
    point centre = on_device(s, p, TN_F64), tested = on_device(e->tested, p, TN_F64);
    int count = evaluate(s, &centre, order, false, values);
    tn_tensor *moved[MAX_TENSORS];
    double size = 0;
    for (int i = 0; i < count; i++) {
        weights[i] = draw_like(s, values[i]);
        moved[i] = tn_to(e->tested, weights[i], TN_DTYPE_DEFAULT, e->subject->device);
        if (is_float(values[i])) size += total_of(s, tn_abs(s, values[i]));
    }
    if (!isfinite(size) && order) return true; /* as at a kink that cannot be avoided */
    evaluate(e->tested, &tested, order, true, values);
    int inputs = order ? p->count : p->recipe->argument_count;
    find_gradients(e->tested, weighted_sum(e->tested, values, moved, count), &tested, inputs, false,
                   gradients);

    for (int i = 0; i < inputs && tn_scope_status(e->tested) == TN_OK; i++) {
        if (!p->varies[i]) continue;
        tn_tensor *direction = tn_randn(s, TN_F64, tn_shape(p->at[i])), *sides[2][MAX_TENSORS];
        if (i < p->recipe->argument_count && p->recipe->arguments[i].matrices == DEFINITE &&
            tn_size(direction, -2) == tn_size(direction, -1))
            direction = tn_add(s, direction, tn_transpose(s, direction, -2, -1));
        for (int side = 0; side < 2; side++) {
            point near = *p;
            near.at[i] =
                tn_add(s, p->at[i], tn_mul(s, direction, tn_float(s, side ? STEP : -STEP)));
            if (order) near = on_device(s, &near, TN_F64);
            evaluate(s, &near, order, false, sides[side]);
        }
        for (int j = 0; j < count; j++)
            if (is_float(sides[1][j])) sides[1][j] = tn_sub(s, sides[1][j], sides[0][j]);
        double expected = total_of(s, weighted_sum(s, sides[1], weights, count)) / (2 * STEP);
        tn_tensor *terms = tn_mul(s, fetch(e, tn_detach(e->tested, gradients[i])), direction);
        double slope = total_of(s, terms), scale = total_of(s, tn_abs(s, terms));
        if (fabs(slope - expected) <= DIFFERENCE_TOLERANCE * scale + ROUNDING * (1 + size))
            continue;
        bool is_argument = i < p->recipe->argument_count;
        say(e->findings, "the %s derivative along %s %d is %.12g, but differences give %.12g\n",
            order ? "second" : "first", is_argument ? "input" : "the gradient of output",
            is_argument ? i : i - p->recipe->argument_count, slope, expected);
        return false;
    }
    return true;
}

/* Records the gradient with every float and index as an input, plans it and runs it. */
static void run_planned(experiment *e, const point *p, tn_tensor **gradients) {
    tn_scope *s = e->tested, *r = tn_record(s);
    point symbols = *p;
    tn_tensor *inputs[MAX_TENSORS], *outputs[MAX_TENSORS] = {0};
    int input_count = 0, output_count = 0;
    char name[24];
    for (int i = 0; i < p->count; i++) {
        if (i < p->recipe->argument_count && p->recipe->arguments[i].reals) continue;
        tn_dims shape = tn_shape(p->at[i]);
        for (int d = 0; d < shape.rank; d++)
            if (e->trial->route == ROUTE_GRADIENT_UNKNOWN ||
                (e->trial->route == ROUTE_GRADIENT_BATCH && i == 0 && d == 0))
                shape.size[d] = shape.size[d] ? TN_UNKNOWN : 0;
        snprintf(name, sizeof name, "input%d", i);
        symbols.at[i] = tn_input(r, name, tn_dtype_of(p->at[i]), shape, 0);
        if (p->varies[i] && i < p->recipe->argument_count) tn_require_grad(r, symbols.at[i]);
        inputs[input_count++] = tn_detach(s, p->at[i]);
    }
    int count = evaluate(r, &symbols, 1, false, gradients);
    for (int i = 0; i < count; i++) {
        snprintf(name, sizeof name, "gradient%d", i);
        if (p->varies[i]) tn_output(r, name, gradients[i]);
        output_count += p->varies[i];
    }
    tn_plan_run(s, tn_plan_new(s, tn_graph_finish(s, r), NULL), inputs, input_count, outputs,
                output_count);
    for (int i = 0, next = 0; i < count; i++)
        gradients[i] = p->varies[i] ? outputs[next++] : TN_NONE;
}

static double largest_of(tn_scope *s, tn_tensor *t) {
    return tn_numel(t) ? tn_item_as_double(s, tn_max(s, tn_abs(s, t))) : 0;
}

static bool matches_reference(experiment *e, const point *p) {
    tn_scope *s = e->oracle;
    tn_tensor *expected[MAX_TENSORS], *gradients[MAX_TENSORS] = {0};
    point exact = on_device(s, p, TN_DTYPE_DEFAULT),
          tested = on_device(e->tested, p, TN_DTYPE_DEFAULT);
    int count = evaluate(s, &exact, 1, false, expected);
    if (e->trial->route == ROUTE_GRADIENT)
        evaluate(e->tested, &tested, 1, false, gradients);
    else
        run_planned(e, &tested, gradients);
    double epsilons = GRADIENT_EPSILONS + tn_op_definition(p->recipe->steps[0].op)->tolerance;
    for (int i = 0; i < count; i++) {
        if (!p->varies[i]) continue;
        tn_tensor *got = fetch(e, gradients[i]);
        tn_dims shape = tn_shape(got), wanted = tn_shape(expected[i]);
        if (!got || !expected[i]) return false;
        if (!tn_dims_equal(&shape, &wanted) || tn_dtype_of(got) != tn_dtype_of(expected[i])) {
            say(e->findings, "the gradient of input %d is %s %s\n", i,
                tn_dtype_name(tn_dtype_of(got)), tn_dims_text(&shape).text);
            return false;
        }
        double scale = largest_of(s, expected[i]),
               error = largest_of(s, tn_sub(s, got, expected[i]));
        if (!isfinite(scale) ||
            error <= epsilons * ldexp(fmax(scale, 1), 1 - e->subject->precision_bits))
            continue;
        say(e->findings, "the gradient of input %d, which reaches %g, is off by %g\n", i, scale,
            error);
        return false;
    }
    return true;
}

outcome run_gradient_trial(experiment *e) {
    /* A plugin's operator that has only a kernel is compared with differences of that kernel. */
    if (!tn_op_definition(e->trial->recipe->steps[0].op)->decompose)
        tn_scope_set_fallback(e->oracle, TN_FALLBACK_ANY);
    point p;
    if (!choose_point(e, &p)) return OUTCOME_INVALID;
    bool passed = e->trial->route == ROUTE_DIFFERENCES
                      ? matches_differences(e, &p, 0) && matches_differences(e, &p, 1)
                      : matches_reference(e, &p);
    tn_scope *failed = tn_scope_status(e->tested) != TN_OK ? e->tested : e->oracle;
    if (tn_scope_status(failed) == TN_OK) return passed ? OUTCOME_DECOMPOSED : OUTCOME_FAILED;
    if (strstr(tn_scope_message(failed), "it has no gradient")) return OUTCOME_DECLINED;
    say(e->findings, "error: %s\n", tn_scope_message(failed));
    return OUTCOME_FAILED;
}
