/* In-place calls and variables in a recording: a graph does what the same calls do at once. */
#include <pthread.h>

#include "tests/core/plans.h"

typedef tn_tensor *program(tn_scope *s, tn_tensor *x, tn_tensor *state);

static tn_tensor *read_then_write(tn_scope *s, tn_tensor *x, tn_tensor *state) {
    tn_tensor *before = tn_mul(s, state, tn_int(s, 2));
    tn_add_(s, state, x);
    return tn_sub(s, before, state);
}

static tn_tensor *write_through_views(tn_scope *s, tn_tensor *x, tn_tensor *state) {
    tn_tensor *row = tn_select(s, state, 0, 1),
              *column = tn_select(s, tn_transpose(s, state, 0, 1), 0, 2);
    tn_mul_(s, row, tn_select(s, x, 0, 0));
    tn_add_(s, column, tn_int(s, 1));
    tn_neg_(s, tn_flatten(s, tn_detach(s, state), 0, -1));
    return tn_add(s, x, row);
}

static tn_tensor *write_a_temporary(tn_scope *s, tn_tensor *x, tn_tensor *state) {
    tn_tensor *made = FLOATS(s, TN_DIMS(3), 1, 2, 3), *sum = tn_add(s, x, state),
              *copy = tn_contiguous(s, tn_transpose(s, sum, 0, 1));
    tn_add_(s, made, tn_select(s, x, 0, 0));
    tn_zero_(s, copy);
    tn_copy_(s, tn_slice(s, sum, 1, 0, 3, 2), tn_select(s, made, 0, 1));
    return sum;
}

static tn_tensor *give_the_variable(tn_scope *s, tn_tensor *x, tn_tensor *state) {
    tn_tensor *old = tn_clone(s, state);
    tn_copy_(s, state, x);
    return old;
}

/* The product could be written straight into the variable, but for the view. */
static tn_tensor *outlive_the_write(tn_scope *s, tn_tensor *x, tn_tensor *state) {
    tn_tensor *old = tn_to(s, tn_clone(s, state), TN_F32, NULL), *fresh = tn_mul(s, state, x);
    tn_tensor *late = tn_add(s, tn_select(s, state, 0, 1), tn_sub(s, old, fresh));
    tn_copy_(s, state, fresh);
    return late;
}

static tn_tensor *write_beside_reshapes(tn_scope *s, tn_tensor *x, tn_tensor *state) {
    tn_tensor *copy = tn_reshape(s, tn_transpose(s, state, 0, 1), TN_DIMS(2, 3));
    tn_tensor *view = tn_reshape(s, tn_slice(s, state, 0, 1, 2, 1), TN_DIMS(3));
    tn_add_(s, state, x);
    tn_neg_(s, view);
    return tn_add(s, copy, view);
}

static void compare(tn_scope *s, program *run, const char *name) {
    tn_tensor *states[3];
    for (int i = 0; i < 3; i++) states[i] = FLOATS(s, TN_DIMS(2, 3), 1, 2, 3, 4, 5, 6);
    tn_graph *graphs[2];
    for (int i = 0; i < 2; i++) {
        tn_scope *r = tn_record(s);
        graphs[i] = graph_of(
            s, r, run(r, tn_input(r, "x", TN_F32, TN_DIMS(i ? 2 : TN_UNKNOWN, 3), 0), states[i]));
    }
    tn_plan *plan = tn_plan_new(s, graphs[0], NULL);
    bool same = true;
    for (int turn = 0; turn < 3; turn++) {
        tn_tensor *x = tn_randn(s, TN_F32, TN_DIMS(2, 3)), *expected = run(s, x, states[2]),
                  *called;
        tn_graph_call(s, graphs[1], &x, 1, &called, 1);
        same &= tn_equal(s, run_one(s, plan, x), expected) && tn_equal(s, called, expected) &&
                tn_equal(s, states[0], states[2]) && tn_equal(s, states[1], states[2]);
    }
    if (!tap_ok(same, "%s, run after run", name)) tap_note("%s", tn_scope_message(s));
    tn_scope_reset(s);
}

static void test_weights(tn_scope *s) {
    tn_scope *r = tn_record(s);
    tn_tensor *w = FLOATS(s, TN_DIMS(2), 1, 2), *x = tn_ones(s, TN_F32, TN_DIMS(2));
    tn_name_value(r, w, "w");
    tn_graph *graph = graph_of(s, r, tn_mul(r, tn_input(r, "x", TN_F32, TN_DIMS(2), 0), w));
    tn_map *weights = tn_graph_weights(s, graph);
    w = tn_require_grad(s, tn_map_get(s, weights, "w"));
    tn_graph *bound = tn_graph_bind(s, graph, weights);
    tn_plan *plan = tn_plan_new(s, bound, NULL);
    tn_neg_(tn_no_grad(s), w);
    tap_tensor(s, run_one(s, plan, x), TN_DIMS(2), VALUES(-1, -2), 0,
               "a bound weight is read afresh on each run");
    tap_ok(tn_graph_input_count(bound) == 1 &&
               tn_graph_variable(bound, tn_graph_find_value(bound, "w")->index) == w,
           "and is a variable, not an input");
    tap_tensor(s, run_one(s, tn_plan_new(s, graph, NULL), x), TN_DIMS(2), VALUES(1, 2), 0,
               "the original keeps its own");

    r = tn_record(s);
    tn_tensor *whole = tn_ones(s, TN_F32, TN_DIMS(4));
    tn_neg_(r, whole);
    tn_abs(r, tn_slice(s, whole, 0, 0, 2, 1));
    tap_failed(r, TN_ERROR_UNSUPPORTED, "share memory",
               "an outside view of a written tensor is refused, not misread");
}

static void test_refusals(tn_scope *s) {
    tn_tensor *w = FLOATS(s, TN_DIMS(2, 2), 1, 2, 3, 4), *count = tn_scalar(s, 1, TN_F32);
    tn_scope *r = tn_record(s);
    tn_neg_(r, tn_reshape(r, tn_transpose(s, w, 0, 1), TN_DIMS(4)));
    tap_failed(r, TN_ERROR_UNSUPPORTED, "reshaped", "a write to a copy does not reach its source");
    tn_item_as_double(r, tn_neg_(r, count));
    tap_failed(r, TN_ERROR_STATE, "has written", "a written tensor's old value is not read");

    r = tn_record(s);
    tn_tensor *fixed = tn_detach(s, tn_require_grad(s, w)), *gradient;
    tn_gradients(r, tn_sum(r, tn_mul(r, w, fixed), TN_DIMS(), false), &w, 1, NULL, &gradient);
    tn_graph_call(s, graph_of(s, r, gradient), NULL, 0, &gradient, 1);
    tap_tensor(s, gradient, TN_DIMS(2, 2), VALUES(1, 2, 3, 4), 0,
               "no gradient flows through a variable's detached twin");
}

enum { RUNS = 500 };

typedef struct runner {
    tn_scope *scope;
    tn_plan *plan;
} runner;

static void *run_often(void *context) {
    const runner *r = context;
    for (int i = 0; i < RUNS; i++) tn_plan_run(r->scope, r->plan, NULL, 0, NULL, 0);
    return NULL;
}

static void test_overlapping_runs(tn_scope *s) {
    tn_tensor *counts = tn_zeros(s, TN_F32, TN_DIMS(20000));
    tn_scope *r = tn_record(s);
    tn_add_(r, counts, tn_int(r, 1));
    tn_plan *plan = tn_plan_new(s, tn_graph_finish(s, r), NULL);
    runner runners[3];
    pthread_t threads[3];
    for (int i = 0; i < 3; i++) {
        runners[i] = (runner){tn_scope_new(s), plan};
        pthread_create(&threads[i], NULL, run_often, &runners[i]);
    }
    for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);
    tap_tensor(s, tn_unique(s, counts, NULL, NULL), TN_DIMS(1), VALUES(3 * RUNS), 0,
               "threads that run one plan lose no update of its variable");
}

int main(void) {
    tn_scope *s = tn_scope_new(NULL);
    compare(s, read_then_write, "a tensor that is read and then written is a variable");
    compare(s, write_through_views, "writes through views reach the base and its other views");
    compare(s, write_a_temporary, "what is made in the recording starts afresh");
    compare(s, give_the_variable, "an output keeps a variable's old value");
    compare(s, outlive_the_write, "a variable is not overwritten while it is still read");
    compare(s, write_beside_reshapes, "a reshape follows writes only if it is a view");
    test_weights(s);
    test_refusals(s);
    test_overlapping_runs(s);
    tn_scope_free(s);
    return tap_done();
}
