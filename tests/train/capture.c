/* A captured function does what its body does, and is traced once for each signature. */
#include <pthread.h>

#include "tests/core/plans.h"

typedef struct outside {
    int traces;
    tn_tensor *w;
    tn_optimizer *optimizer;
    tn_function *inner;
} outside;

static tn_tensor *call(tn_scope *s, tn_function *f, tn_tensor *x) {
    tn_tensor *y;
    tn_function_call(s, f, &x, 1, &y, 1);
    return y;
}

static tn_status scale(tn_scope *s, void *context, tn_tensor *const *in, tn_tensor **out) {
    outside *o = context;
    o->traces++;
    *out = tn_mul(s, in[0], o->w);
    return tn_scope_status(s);
}

static void test_signatures(tn_scope *s) {
    outside o = {.w = FLOATS(s, TN_DIMS(2), 2, 3)};
    tn_function *f = tn_capture(s, scale, &o, 1, 1);
    tn_tensor *x = FLOATS(s, TN_DIMS(2), 5, 7), *first = call(s, f, tn_ones(s, TN_F32, TN_DIMS(2)));
    tap_tensor(s, call(s, f, x), TN_DIMS(2), VALUES(10, 21), 0, "a second call has its own inputs");
    tap_tensor(s, first, TN_DIMS(2), VALUES(2, 3), 0, "and leaves the first one's output alone");
    tap_int(o.traces, 1, "one signature is traced once");
    tap_tensor(s, call(s, f, tn_unsqueeze(s, x, 1)), TN_DIMS(2, 2), VALUES(10, 15, 14, 21), 0,
               "another shape has its own plan");
    tap_int(tn_dtype_of(call(s, f, tn_to(s, x, TN_F64, NULL))), TN_F64, "so has another dtype");
    call(s, f, x);
    tap_int(o.traces, 3, "and the earlier plans are kept");
    tap_int(count_nodes(tn_function_plan(s, f, &x, 1), "mul"), 1, "the plan can be looked at");

    for (int i = 0; i < 3; i++) call(s, f, x), tn_add_(s, o.w, tn_int(s, 1));
    tap_tensor(s, call(s, f, x), TN_DIMS(2), VALUES(25, 42), 0, "a written constant is not stale");
    tap_int(o.traces, 4, "at the cost of one more trace");

    for (int rows = 1; rows < 100; rows++)
        call(s, f, x), call(s, f, tn_ones(s, TN_F32, TN_DIMS(rows, 1)));
    tap_int(o.traces, 4 + 99, "a plan that is in use outlasts many that are not");
    tn_scope_reset(s);
}

static tn_status branch_in_c(tn_scope *s, void *context, tn_tensor *const *in, tn_tensor **out) {
    (void)context;
    *out = tn_item_as_double(s, in[0]) > 0 ? in[0] : tn_neg(s, in[0]);
    return tn_scope_status(s);
}

static tn_status branch_in_graph(tn_scope *s, void *context, tn_tensor *const *in,
                                 tn_tensor **out) {
    (void)context;
    tn_scope *yes = tn_record(s), *no = tn_record(s);
    return tn_cond(s, tn_gt(s, in[0], tn_int(s, 0)), graph_of(s, yes, tn_sqrt(yes, in[0])),
                   graph_of(s, no, tn_neg(no, in[0])), out, 1);
}

static tn_status forget_output(tn_scope *s, void *context, tn_tensor *const *in, tn_tensor **out) {
    (void)s, (void)in, (void)out;
    return context ? TN_ERROR_IO : TN_OK;
}

static void test_errors(tn_scope *s) {
    tn_tensor *x = tn_scalar(s, 9, TN_F32), *y;
    call(s, tn_capture(s, branch_in_c, NULL, 1, 1), x);
    tap_failed(s, TN_ERROR_STATE, "tn_cond or tn_loop", "reading a symbolic value names the cure");
    tn_function *f = tn_capture(s, branch_in_graph, NULL, 1, 1);
    tap_tensor(s, tn_stack(s, (tn_tensor *[]){call(s, f, x), call(s, f, tn_neg(s, x))}, 2, 0),
               TN_DIMS(2), VALUES(3, 9), 0, "with which one plan takes either branch");
    tn_function_call(s, f, NULL, 0, &y, 1);
    tap_failed(s, TN_ERROR_ARGUMENT, "takes 1 inputs, not 0", "a wrong count is refused");
    call(s, f, NULL);
    tap_failed(s, TN_ERROR_ARGUMENT, "input 0 is NULL", "so is a NULL input");
    call(s, tn_capture(s, forget_output, NULL, 1, 1), x);
    tap_failed(s, TN_ERROR_ARGUMENT, "left output 0 unset", "and a body that gives no output");
    call(s, tn_capture(s, forget_output, x, 1, 1), x);
    tap_failed(s, TN_ERROR_IO, "the body gave status", "the body's own status is passed on");
    outside o = {.w = tn_ones(s, TN_F32, TN_DIMS(2))};
    f = tn_capture(s, scale, &o, 1, 1);
    call(s, f, tn_ones(s, TN_F32, TN_DIMS(3)));
    tap_failed(s, TN_ERROR_SHAPE, "mul", "a shape error names its call");
    tap_tensor(s, call(s, f, x), TN_DIMS(2), VALUES(9, 9), 0, "and the function still works");
    tn_scope_reset(s);
}

static tn_status swap(tn_scope *s, void *context, tn_tensor *const *in, tn_tensor **out) {
    const outside *o = context;
    *out = tn_clone(s, o->w);
    tn_add_(s, o->w, in[0]);
    tn_neg_(s, tn_select(s, in[0], 0, 1));
    return tn_scope_status(s);
}

static tn_status twice(tn_scope *s, void *context, tn_tensor *const *in, tn_tensor **out) {
    const outside *o = context;
    *out = call(s, o->inner, call(s, o->inner, in[0]));
    return tn_scope_status(s);
}

static tn_status drop_half(tn_scope *s, void *context, tn_tensor *const *in, tn_tensor **out) {
    (void)context;
    *out = tn_dropout(s, in[0], 0.5, true);
    return tn_scope_status(s);
}

static void test_effects(tn_scope *s) {
    outside o = {.w = FLOATS(s, TN_DIMS(2), 1, 2)};
    tn_tensor *x = FLOATS(s, TN_DIMS(2), 10, 20);
    tn_function *f = tn_capture(s, swap, &o, 1, 1);
    call(s, f, x);
    tap_tensor(s, x, TN_DIMS(2), VALUES(10, -20), 0, "a write to an input reaches the caller");
    tap_tensor(s, call(s, f, x), TN_DIMS(2), VALUES(11, 22), 0, "an outside tensor is read afresh");
    tap_tensor(s, o.w, TN_DIMS(2), VALUES(21, 2), 0, "and written back");
    o.inner = tn_capture(s, scale, &o, 1, 1);
    tap_tensor(s, call(s, tn_capture(s, twice, &o, 1, 1), x), TN_DIMS(2), VALUES(4410, 80), 0,
               "a captured function may call another");

    f = tn_capture(s, drop_half, NULL, 1, 1);
    x = tn_ones(s, TN_F32, TN_DIMS(200));
    tn_manual_seed(s, 5);
    tn_tensor *first = call(s, f, x), *second = call(s, f, x);
    tn_manual_seed(s, 5);
    tap_ok(!tn_equal(s, first, second) && tn_equal(s, first, tn_dropout(s, x, 0.5, true)) &&
               tn_equal(s, second, tn_dropout(s, x, 0.5, true)),
           "each run draws the random numbers that eager calls would");
    tn_scope_reset(s);
}

static tn_status backward(tn_scope *s, void *context, tn_tensor *const *in, tn_tensor **out) {
    scale(s, context, in, out);
    return tn_backward(s, tn_sum(s, *out, TN_DIMS(), false));
}

static tn_status descend(tn_scope *s, void *context, tn_tensor *const *in, tn_tensor **out) {
    backward(s, context, in, out);
    return tn_optimizer_step(s, ((outside *)context)->optimizer);
}

static void test_gradients(tn_scope *s) {
    outside o = {.w = tn_require_grad(s, FLOATS(s, TN_DIMS(2), 1, 2))};
    tn_map *parameters = tn_map_new(s);
    tn_map_set(s, parameters, "w", o.w);
    o.optimizer = tn_optimizer_new(s, "sgd", parameters, (tn_attr[]){tn_attr_float("lr", 1)}, 1);
    tn_function *add_up = tn_capture(s, backward, &o, 1, 1),
                *step = tn_capture(s, descend, &o, 1, 1);
    tn_tensor *x = FLOATS(s, TN_DIMS(2), 3, 4);
    for (int i = 0; i < 3; i++) call(s, add_up, x);
    tap_tensor(s, tn_grad(s, o.w), TN_DIMS(2), VALUES(9, 12), 0, "gradients add up over calls");
    call(s, step, x);
    tap_tensor(s, o.w, TN_DIMS(2), VALUES(-11, -14), 0, "a captured step uses what was added up");
    tap_ok(tn_grad(s, o.w) == TN_NONE, "and clears it");
    call(s, step, x);
    tn_optimizer_set_lr(s, o.optimizer, 2);
    int traces = o.traces;
    call(s, step, x);
    tap_tensor(s, o.w, TN_DIMS(2), VALUES(-20, -26), 0, "a new learning rate reaches the plan");
    tap_int(o.traces, traces, "without a new trace");

    tn_tensor *leaf = tn_require_grad(s, tn_clone(s, x));
    call(s, add_up, leaf), call(s, add_up, leaf);
    tap_tensor(s, tn_grad(s, leaf), TN_DIMS(2), VALUES(-40, -52), 0, "an input gets its gradient");
    call(s, add_up, tn_neg(s, leaf));
    tap_tensor(s, tn_grad(s, leaf), TN_DIMS(2), VALUES(-20, -26), 0,
               "also through an input that is no leaf");

    o.w = FLOATS(s, TN_DIMS(2), 1, 2);
    add_up = tn_capture(s, backward, &o, 1, 1);
    call(s, add_up, leaf);
    tn_require_grad(s, o.w);
    call(s, add_up, leaf);
    tap_tensor(s, tn_grad(s, o.w), TN_DIMS(2), VALUES(3, 4), 0, "a weight can be unfrozen later");
    tn_scope_reset(s);
}

static tn_status write_both(tn_scope *s, void *context, tn_tensor *const *in, tn_tensor **out) {
    outside *o = context;
    o->traces++;
    tn_add_(s, in[0], tn_int(s, 10));
    *out = tn_mul_(s, o->w, tn_int(s, 2));
    return tn_scope_status(s);
}

static tn_status zero_flat(tn_scope *s, void *context, tn_tensor *const *in, tn_tensor **out) {
    ((outside *)context)->traces++;
    *out = tn_zero_(s, tn_flatten(s, tn_contiguous(s, in[0]), 0, -1));
    return tn_scope_status(s);
}

static void test_aliases(tn_scope *s) {
    tn_tensor *all = FLOATS(s, TN_DIMS(4), 1, 2, 3, 4);
    outside o = {.w = tn_index(s, all, "2:")};
    tn_function *f = tn_capture(s, write_both, &o, 1, 1);
    tap_ok(call(s, f, tn_index(s, all, ":2")) == o.w, "an outside tensor is given back as itself");
    call(s, f, tn_index(s, all, ":2"));
    tap_int(o.traces, 1, "parts of one tensor that do not overlap keep their plan");
    call(s, f, tn_index(s, all, "1:3"));
    tap_tensor(s, all, TN_DIMS(4), VALUES(21, 32, 44, 32), 0, "parts that do get both writes");

    o.traces = 0;
    f = tn_capture(s, zero_flat, &o, 1, 1);
    tn_tensor *x = FLOATS(s, TN_DIMS(2, 2), 1, 2, 3, 4);
    call(s, f, tn_transpose(s, x, 0, 1));
    tap_tensor(s, x, TN_DIMS(2, 2), VALUES(1, 2, 3, 4), 0, "a strided input's copy is its own");
    tap_ok(tn_shares_storage(call(s, f, x), x), "a contiguous one's view is a view");
    tap_tensor(s, x, TN_DIMS(2, 2), VALUES(0, 0, 0, 0), 0, "through which it is written");
    tap_int(o.traces, 2, "and each has a plan");

    o.w = tn_require_grad(s, FLOATS(s, TN_DIMS(1), 3));
    call(s, tn_capture(s, backward, &o, 1, 1), o.w);
    tap_tensor(s, tn_grad(s, o.w), TN_DIMS(1), VALUES(6), 0, "a leaf may reach the body twice");
    tn_scope_reset(s);
}

static tn_status by_written_view(tn_scope *s, void *context, tn_tensor *const *in,
                                 tn_tensor **out) {
    (void)context;
    tn_tensor *whole = tn_clone(s, in[0]), *part = tn_neg_(s, tn_index(s, whole, ":1"));
    tn_tensor *total = tn_sum(s, tn_add(s, whole, part), TN_DIMS(), false), *gradients[2];
    tn_gradients(s, total, (tn_tensor *[]){part, whole}, 2, NULL, gradients);
    *out = tn_cat(s, gradients, 2, 0);
    return tn_scope_status(s);
}

static tn_status by_older_view(tn_scope *s, void *context, tn_tensor *const *in, tn_tensor **out) {
    (void)context;
    tn_tensor *part = tn_index(s, in[0], ":1");
    tn_scope *untaped = tn_no_grad(s);
    tn_add_(untaped, in[0], part);
    tn_add_(untaped, in[0], part);
    tn_backward(s, tn_sum(s, part, TN_DIMS(), false));
    *out = tn_add_(s, tn_grad(s, in[0]), in[0]);
    return tn_scope_status(s);
}

static void test_taped_outputs(tn_scope *s) {
    outside o = {.w = tn_require_grad(s, FLOATS(s, TN_DIMS(1), 3))};
    tn_tensor *x = FLOATS(s, TN_DIMS(1), 5);
    tn_function *f = tn_capture(s, scale, &o, 1, 1);
    tn_backward(s, tn_add(s, call(s, f, x), o.w));
    tap_tensor(s, tn_grad(s, o.w), TN_DIMS(1), VALUES(6), 0, "a gradient flows through an output");
    tn_function_plan(s, f, &x, 1);
    tap_failed(s, TN_ERROR_UNSUPPORTED, "tn_no_grad", "for which there is no plan");
    tap_ok(tn_function_plan(tn_no_grad(s), f, &x, 1), "as there is without gradients");
    tn_backward(s, tn_add(s, call(s, tn_capture(s, backward, &o, 1, 1), x), o.w));
    tap_failed(s, TN_ERROR_STATE, "has freed", "a pass through a used tape fails, as eagerly");

    tn_tensor *leaf = tn_require_grad(s, FLOATS(s, TN_DIMS(2), 1, 2)), *both[2];
    by_written_view(s, NULL, &leaf, &both[0]);
    both[1] = call(s, tn_capture(s, by_written_view, NULL, 1, 1), leaf);
    tap_tensor(s, tn_cat(s, both, 2, 0), TN_DIMS(6), VALUES(2, 3, 1, 2, 3, 1), 0,
               "a written view's gradient passes through its base, as in PyTorch");
    tn_tensor *gradient = call(s, tn_capture(s, by_older_view, NULL, 1, 1), leaf);
    tap_tensor(s, gradient, TN_DIMS(2), VALUES(5, 5), 0, "untaped writes leave a view on the tape");
    tap_ok(!tn_requires_grad(gradient), "and a gradient stays off it");
    tn_scope_reset(s);
}

static tn_status count_up(tn_scope *s, void *context, tn_tensor *const *in, tn_tensor **out) {
    const outside *o = context;
    *out = tn_add(s, in[0], tn_float(s, tn_item_as_double(s, tn_mul(s, o->w, tn_int(s, 10)))));
    tn_add_(s, o->w, tn_int(s, 1));
    return tn_scope_status(s);
}

static tn_status look_up(tn_scope *s, void *map, tn_tensor *const *in, tn_tensor **out) {
    *out = tn_mul(s, in[0], tn_map_get(s, map, "w"));
    return tn_scope_status(s);
}

static void test_outside_changes(tn_scope *s) {
    outside o = {.w = FLOATS(s, TN_DIMS(2, 2), 1, 2, 3, 4)};
    tn_function *f = tn_capture(s, scale, &o, 1, 1);
    tn_tensor *x = tn_scalar(s, 1, TN_F32);
    call(s, f, x);
    tn_transpose_(s, o.w, 0, 1);
    tap_tensor(s, call(s, f, x), TN_DIMS(2, 2), VALUES(1, 3, 2, 4), 0,
               "an outside tensor may be transposed in place");

    tn_map *weights = tn_map_new(s);
    tn_map_set(s, weights, "w", o.w);
    f = tn_capture(s, look_up, weights, 1, 1);
    call(s, f, x);
    tn_map_set(s, weights, "w", tn_scalar(s, 6, TN_F32));
    tap_tensor(s, call(s, f, x), TN_DIMS(), VALUES(6), 0, "or replaced in its map");

    float own[] = {1};
    o.w = tn_from_blob(s, own, TN_F32, TN_DIMS(), NULL);
    f = tn_capture(s, scale, &o, 1, 1);
    call(s, f, x);
    own[0] = 7;
    tap_tensor(s, call(s, f, x), TN_DIMS(), VALUES(7), 0, "or written through a pointer");

    o.w = tn_scalar(s, 0, TN_F32);
    f = tn_capture(s, count_up, &o, 1, 1);
    call(s, f, x), call(s, f, x);
    tap_tensor(s, call(s, f, x), TN_DIMS(), VALUES(21), 0, "or read in C and then written");

    o = (outside){.w = tn_full(s, 100, TN_U8, TN_DIMS(1))};
    f = tn_capture(s, scale, &o, 1, 1);
    tap_int(tn_dtype_of(call(s, f, tn_float(s, 0.25))), TN_F32, "a number is promoted as one");
    tap_tensor(s, call(s, f, tn_float(s, 0.5)), TN_DIMS(1), VALUES(50), 0, "and is no constant");
    tap_int(o.traces, 1, "so that one plan serves all its values");
    tn_scope_reset(s);
}

static tn_status reseed(tn_scope *s, void *context, tn_tensor *const *in, tn_tensor **out) {
    ((outside *)context)->traces++;
    tn_manual_seed(s, 11);
    *out = tn_rand_like(s, in[0], TN_F32, NULL);
    return tn_scope_status(s);
}

static tn_status sample(tn_scope *s, void *context, tn_tensor *const *in, tn_tensor **out) {
    *out = context ? tn_binary_cross_entropy(s, in[0], context, TN_NONE, "sum")
                   : tn_multinomial(s, in[0], 1, true);
    return tn_scope_status(s);
}

static void test_seeds_and_checks(tn_scope *s) {
    outside o = {0};
    tn_function *f = tn_capture(s, reseed, &o, 1, 1);
    tn_tensor *x = FLOATS(s, TN_DIMS(3), 0, 1, 0);
    tn_manual_seed(s, 11);
    tn_tensor *drawn = tn_rand(s, TN_F32, TN_DIMS(3)), *next = tn_rand(s, TN_F32, TN_DIMS(3));
    bool same = true;
    for (int i = 0; i < 2; i++) {
        same &= tn_equal(s, call(s, f, x), drawn);
        same &= tn_equal(s, tn_rand(s, TN_F32, TN_DIMS(3)), next);
    }
    tap_ok(same && o.traces == 1, "a seed in the body holds in each call, and after it");

    f = tn_capture(s, sample, NULL, 1, 1);
    tap_tensor(s, call(s, f, x), TN_DIMS(1), VALUES(1), 0, "good weights are drawn from");
    call(s, f, tn_neg(s, x));
    tap_failed(s, TN_ERROR_ARGUMENT, "a weight is negative", "and bad ones refused by the plan");
    call(s, tn_capture(s, sample, x, 1, 1), tn_neg(s, x));
    tap_failed(s, TN_ERROR_ARGUMENT, "outside [0, 1]", "as are scores in place of probabilities");
    tn_scope_reset(s);
}

typedef struct worker {
    tn_scope *scope;
    tn_function *function;
    bool right;
} worker;

static void *work(void *context) {
    worker *w = context;
    for (int i = 0; i < 200; i++) {
        tn_tensor *y =
            call(w->scope, w->function, tn_full(w->scope, i, TN_F32, TN_DIMS(1 + i % 5)));
        w->right &= tn_get_as_double(w->scope, y, TN_DIMS(i % 5)) == 3 * i;
    }
    return NULL;
}

static void *add_gradients(void *context) {
    const worker *w = context;
    for (int i = 0; i < 200; i++)
        call(w->scope, w->function, tn_ones(w->scope, TN_F32, TN_DIMS(5000)));
    return NULL;
}

static tn_status look_up_in_vain(tn_scope *s, void *context, tn_tensor *const *inputs,
                                 tn_tensor **outputs) {
    (void)context;
    tn_neg(s, tn_index_select(s, tn_ones(s, TN_F32, TN_DIMS(3)), 0, inputs[0]));
    outputs[0] = tn_neg(s, inputs[0]);
    return tn_scope_status(s);
}

static void test_unused_calls(tn_scope *s) {
    tn_function *f = tn_capture(s, look_up_in_vain, NULL, 1, 1);
    tap_tensor(s, call(s, f, tn_ints(s, &(int64_t){2}, 1)), TN_DIMS(1), VALUES(-2), 0,
               "a body may drop a result");
    call(s, f, tn_ints(s, &(int64_t){3}, 1));
    tap_failed(s, TN_ERROR_INDEX, "out of range", "but not that call's error");
}

static void test_threads(tn_scope *s) {
    outside o = {.w = tn_scalar(s, 3, TN_F32)};
    tn_function *f = tn_capture(s, scale, &o, 1, 1);
    worker workers[3];
    pthread_t threads[3];
    bool right = true;
    for (int i = 0; i < 3; i++) {
        workers[i] = (worker){tn_scope_new(s), f, true};
        pthread_create(&threads[i], NULL, work, &workers[i]);
    }
    for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL), right &= workers[i].right;
    tap_ok(right && o.traces == 5, "threads share a function and its traces");

    f = tn_capture(s, backward, &o, 1, 1);
    tn_require_grad(s, o.w);
    for (int i = 0; i < 3; i++) {
        workers[i].function = f;
        pthread_create(&threads[i], NULL, add_gradients, &workers[i]);
    }
    for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);
    tap_tensor(s, tn_grad(s, o.w), TN_DIMS(), VALUES(3 * 200 * 5000), 0, "and lose no gradient");
}

int main(void) {
    tn_scope *s = tn_scope_new(NULL);
    test_signatures(s);
    test_errors(s);
    test_effects(s);
    test_gradients(s);
    test_aliases(s);
    test_taped_outputs(s);
    test_outside_changes(s);
    test_seeds_and_checks(s);
    test_unused_calls(s);
    test_threads(s);
    tn_scope_free(s);
    return tap_done();
}
