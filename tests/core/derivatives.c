/* Gradients through what PyTorch's recorded calls do not reach: control flow, sequences, state,
 * threads and higher derivatives. */
#include <math.h>
#include <pthread.h>

#include "tests/core/plans.h"

static tn_tensor *leaf(tn_scope *s, double value) {
    return tn_require_grad(s, tn_scalar(s, value, TN_F64));
}

static tn_tensor *total_of(tn_scope *s, tn_tensor *t) { return tn_sum(s, t, TN_DIMS(), false); }

/* One that can be differentiated again. */
static tn_tensor *derivative(tn_scope *s, tn_tensor *y, tn_tensor *x) {
    tn_tensor *found;
    tn_gradients(s, y, &x, 1,
                 &(tn_backward_options){sizeof(tn_backward_options), .create_graph = true}, &found);
    return found;
}

static const char *text_of(tn_scope *s, tn_tensor *t) { return tn_tensor_text(s, t, NULL); }

static void test_printing(tn_scope *s) {
    tn_tensor *a = tn_require_grad(s, tn_scalar(s, 2, TN_F32));
    tap_text(text_of(s, a), "tensor(2., requires_grad=True)", "a leaf prints as PyTorch's does");
    tap_text(text_of(s, tn_add(s, a, a)), "tensor(4., grad_fn=<AddBackward0>)", "so does a result");
    tap_text(text_of(s, tn_detach(s, a)), "tensor(2.)", "a detached tensor prints plainly");
    tap_text(text_of(s, tn_grad(s, a)), "None", "and a missing gradient as None");
}

static void test_higher_derivatives(tn_scope *s) {
    tn_tensor *x = leaf(s, 0.5), *y = tn_exp(s, tn_sin(s, x));
    for (int i = 0; i < 3; i++) y = derivative(s, y, x);
    double third = -exp(sin(0.5)) * sin(0.5) * cos(0.5) * (3 + sin(0.5));
    tap_tensor(s, y, TN_DIMS(), &third, 1e-14, "derivatives can be taken again and again");

    /* x0^2 x1 + x1 */
    x = tn_require_grad(s, FLOATS(s, TN_DIMS(2), 3, 5));
    y = tn_clone(s, x);
    tn_mul_(s, tn_pow_(s, tn_select(s, y, 0, 0), tn_int(s, 2)), tn_select(s, x, 0, 1));
    tn_tensor *first = derivative(s, total_of(s, y), x);
    tap_tensor(s, derivative(s, tn_select(s, first, 0, 0), x), TN_DIMS(2), VALUES(10, 6), 0,
               "through writes to a view too");
}

typedef tn_tensor *function(tn_scope *s, tn_tensor *x);

/* x^3 above 0, else -x. */
static tn_tensor *branch(tn_scope *s, tn_tensor *x) {
    tn_scope *yes = tn_record(s);
    tn_graph *cube = graph_of(s, yes, tn_pow(yes, x, tn_int(yes, 3)));
    tn_scope *no = tn_record(s);
    tn_graph *negation = graph_of(s, no, tn_neg(no, x));
    tn_tensor *y;
    tn_cond(s, tn_gt(s, x, tn_int(s, 0)), cube, negation, &y, 1);
    return y;
}

/* x^2 + x^3 + x^4, collected from a loop that carries one factor and reads the other. */
static tn_tensor *repeat(tn_scope *s, tn_tensor *x) {
    tn_scope *body = tn_record(s);
    tn_input(body, "turn", TN_I64, TN_DIMS(), 0);
    tn_output(body, "goes on", tn_input(body, "condition", TN_BOOL, TN_DIMS(), 0));
    tn_tensor *power = tn_mul(body, tn_input(body, "power", TN_F64, TN_DIMS(), 0), x), *results[2];
    tn_output(body, "next", power);
    tn_loop(s, tn_int(s, 3), TN_NONE, graph_of(s, body, power), &x, 1, results, 2);
    return total_of(s, results[1]);
}

/* x^2 + 2x, by way of a sequence. */
static tn_tensor *listed(tn_scope *s, tn_tensor *x) {
    tn_tensor *items[] = {tn_mul(s, x, x), x}, *list = tn_apply(s, "sequence", items, 2, NULL, 0);
    tn_tensor *last = tn_apply(s, "sequence_at", (tn_tensor *[]){list, tn_int(s, -1)}, 2, NULL, 0);
    tn_tensor *first = tn_apply(s, "sequence_at", (tn_tensor *[]){list, tn_int(s, 0)}, 2, NULL, 0);
    return tn_add(s, first, tn_add(s, last, last));
}

static void check_slope(tn_scope *s, function *f, double at, double slope, const char *name) {
    tn_tensor *x = leaf(s, at);
    tn_backward(s, f(s, x));
    tap_tensor(s, tn_grad(s, x), TN_DIMS(), &slope, 1e-12, "gradients flow through %s", name);
    tn_scope *r = tn_record(s);
    x = tn_require_grad(r, tn_input(r, "x", TN_F64, TN_DIMS(), 0));
    tn_backward(r, f(r, x));
    tn_plan *plan = tn_plan_new(s, graph_of(s, r, tn_grad(r, x)), NULL);
    tap_tensor(s, run_one(s, plan, tn_scalar(s, at, TN_F64)), TN_DIMS(), &slope, 1e-12,
               "and through %s in a graph", name);
}

static void test_state(tn_scope *s) {
    tn_tensor *x = tn_require_grad(s, FLOATS(s, TN_DIMS(2, 1), 1, 3));
    tn_tensor *mean = tn_zeros(s, TN_F32, TN_DIMS(1)), *variance = tn_ones(s, TN_F32, TN_DIMS(1));
    for (int i = 0; i < 2; i++)
        tn_backward(
            s, total_of(s, tn_batch_norm(s, x, mean, variance, TN_NONE, TN_NONE, true, 0.5, 1e-5)));
    tap_tensor(s, mean, TN_DIMS(1), VALUES(1.5), 0, "batch norm moves its running statistics");
    tap_ok(!tn_requires_grad(mean) && !tn_requires_grad(variance), "and keeps them off the tape");

    tn_tensor *scale = tn_require_grad(s, tn_scalar(s, 0.5, TN_F32));
    tn_tensor *codes = tn_from_data(s, (int8_t[]){3, -1, 5}, TN_I8, TN_DIMS(3));
    tn_backward(s,
                total_of(s, tn_apply(s, "dequantize", (tn_tensor *[]){codes, scale}, 2, NULL, 0)));
    tap_tensor(s, tn_grad(s, scale), TN_DIMS(), VALUES(7), 0,
               "a quantisation's scale can be learnt");
}

static void test_errors(tn_scope *s) {
    tn_tensor *x = tn_require_grad(s, FLOATS(s, TN_DIMS(1, 2), 1, 2)), *y = tn_exp(s, x);
    tn_add_(s, tn_select(s, y, 1, 0), tn_int(s, 1));
    tn_backward(s, total_of(s, y));
    tap_failed(s, TN_ERROR_STATE, "exp: its result, f32 [1, 2], was saved at version 0",
               "a write to a view of a saved result is found, and the call is named");
    tap_ok(tn_grad(s, x) == TN_NONE, "a pass that fails leaves the gradients as they were");
    tn_transpose_(s, x, 0, 1);
    tap_failed(s, TN_ERROR_STATE, "leaf", "a leaf cannot be reshaped in place");
    tn_backward(s, tn_argmax_flat(s, x));
    tap_failed(s, TN_ERROR_DTYPE, "i64 has no gradient", "an integer has no backward pass");
    tn_scope *r = tn_record(s);
    tn_add_(r, tn_detach(r, tn_neg(r, x)), x);
    tap_failed(r, TN_ERROR_UNSUPPORTED, "detached",
               "a recording refuses a write whose gradient it would lose");
    tn_grad(s, y);
    tap_failed(s, TN_ERROR_STATE, "tn_gradients",
               "asking a result for its gradient names the cure");
}

static void count_kernel(void *context, const tn_event *event) {
    (void)event;
    ++*(int *)context;
}

static void test_parts(tn_scope *parent) {
    enum { ROWS = 50 };
    tn_scope *s = tn_scope_new(parent);
    tn_tensor *x = tn_require_grad(s, tn_ones(s, TN_F32, TN_DIMS(ROWS, 2))), *y = tn_int(s, 0);
    tn_list rows = tn_unbind(s, x, 0);
    for (int64_t i = 0; i < rows.count; i++) y = tn_add(s, y, rows.items[i]);
    int kernels = 0;
    tn_scope_set_observer(s, count_kernel, &kernels);
    tn_tensor *seed = FLOATS(s, TN_DIMS(2), 1, 2);
    tn_backward_with(s, y, &(tn_backward_options){sizeof(tn_backward_options), .seed = seed});
    tap_ok(kernels < ROWS + 5,
           "the gradients of rows are added in place, not each padded to the whole");
    tap_ok(tn_equal(s, tn_grad(s, x), tn_expand(s, FLOATS(s, TN_DIMS(2), 1, 2), TN_DIMS(ROWS, 2))),
           "and are right");

    /* The seed is the first to arrive at x, and is the caller's. */
    x = tn_require_grad(s, FLOATS(s, TN_DIMS(2), 0, 0));
    tn_backward_with(s, tn_add(s, x, tn_select(s, x, 0, 1)),
                     &(tn_backward_options){sizeof(tn_backward_options), .seed = seed});
    tap_tensor(s, tn_grad(s, x), TN_DIMS(2), VALUES(1, 5), 0,
               "a part adds to the whole's gradient");
    tap_tensor(s, seed, TN_DIMS(2), VALUES(1, 2), 0, "without writing to the seed");
    tn_scope_free(s);
}

enum { THREADS = 4, PASSES = 200 };

typedef struct sharing {
    tn_scope *parent;
    tn_tensor *weight;
} sharing;

static void *add_gradients(void *context) {
    const sharing *shared = context;
    tn_scope *s = tn_scope_new(shared->parent);
    for (int i = 0; i < PASSES && tn_backward(s, tn_square(s, shared->weight)) == TN_OK; i++)
        tn_scope_reset(s);
    tn_scope_free(s);
    return NULL;
}

static void test_threads(tn_scope *s) {
    sharing shared = {s, leaf(s, 0.5)};
    pthread_t threads[THREADS];
    int started = 0;
    while (started < THREADS && !pthread_create(&threads[started], NULL, add_gradients, &shared))
        started++;
    while (started > 0) pthread_join(threads[--started], NULL);
    tap_tensor(s, tn_grad(s, shared.weight), TN_DIMS(), VALUES(THREADS * PASSES), 0,
               "threads that share a leaf all add to its gradient");
}

int main(void) {
    tn_scope *s = tn_scope_new(NULL);
    test_printing(s);
    test_higher_derivatives(s);
    check_slope(s, branch, 2, 12, "a branch that is taken");
    check_slope(s, branch, -2, -1, "the other branch");
    check_slope(s, repeat, 2, 48, "a loop");
    check_slope(s, listed, 2, 6, "a sequence");
    test_state(s);
    test_errors(s);
    test_parts(s);
    test_threads(s);
    tn_scope_free(s);
    return tap_done();
}
