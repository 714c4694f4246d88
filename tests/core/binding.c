/* A plan that meets the same shapes again is bound. It must still follow its data, and give what
 * its graph's nodes give one by one. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <tenon/plugin.h>

#include "tests/core/plans.h"

enum { RUNS = 6 }; /* enough for a plan to be bound, and then to run so */

static struct { int accepts, reshapes, runs, live_states; } calls;

static bool accept_negation(const tn_job *job) {
    (void)job;
    calls.accepts++;
    return true;
}

/* It declines a length of 3. */
static tn_status reshape_negation(tn_job *job) {
    calls.reshapes++;
    int64_t count = tn_dims_product(&job->outputs[0]->shape);
    if (count == 3) return TN_ERROR_UNSUPPORTED;
    if (!(job->shaped = tn_alloc(job->scope, 1, sizeof count))) return TN_ERROR_MEMORY;
    *(int64_t *)job->shaped = count;
    calls.live_states++;
    return TN_OK;
}

static void release_negation(void *shaped) {
    calls.live_states--;
    tn_free(shaped);
}

static tn_status negate(tn_job *job) {
    const float *x = job->inputs[0]->data;
    float *y = job->outputs[0]->data;
    calls.runs++;
    for (int64_t i = 0; i < *(const int64_t *)job->shaped; i++) {
        if (x[i] == 13) return tn_fail(job->scope, TN_ERROR_ARGUMENT, "unlucky");
        y[i] = -x[i];
    }
    return TN_OK;
}

static tn_status negate_thrice(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                               tn_tensor **outputs) {
    (void)job;
    outputs[0] = tn_neg(s, tn_neg(s, tn_neg(s, inputs[0])));
    return tn_scope_status(s);
}

/* Breaks the rules for a decomposition, as a plugin might: it looks at its input when it can. */
static tn_status peek(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                      tn_tensor **outputs) {
    (void)job;
    double first = tn_item_as_double(s, tn_select(s, inputs[0], 0, 0));
    outputs[0] = tn_mul(s, inputs[0], tn_float(s, first));
    return tn_scope_status(s);
}

static tn_status tick(tn_job *job) {
    *(float *)job->outputs[0]->data = (float)++calls.runs;
    return TN_OK;
}

static void register_counting_backend(tn_scope *s) {
    static const tn_kernel neg = {sizeof neg,
                                  "neg",
                                  TN_DTYPES_FLOAT,
                                  .run = negate,
                                  .accepts = accept_negation,
                                  .reshape = reshape_negation,
                                  .release_shaped = release_negation};
    static const tn_kernel ticking = {sizeof ticking, "test.Tick", TN_DTYPES_FLOAT, .run = tick};
    static const tn_kernel *const kernels[] = {&neg, &ticking, NULL};
    static const tn_backend backend = {sizeof backend, "counting", .kernels = kernels};
    static const tn_backend *const backends[] = {&backend, NULL};
    static const tn_op_def thrice = {sizeof thrice,
                                     "test.Thrice",
                                     "-x",
                                     "input",
                                     .flags = TN_OP_ELEMENTWISE,
                                     .decompose = negate_thrice};
    static const tn_op_def peeking = {
        sizeof peeking,   "test.Peek", "x * x[0]", "input", .flags = TN_OP_ELEMENTWISE,
        .decompose = peek};
    static const tn_op_def counter = {sizeof counter, "test.Tick", "how often it has run", "input",
                                      .flags = TN_OP_ELEMENTWISE | TN_OP_NEVER_FOLD};
    static const tn_op_def *const ops[] = {&thrice, &peeking, &counter, NULL};
    static const tn_plugin plugin = {TN_PLUGIN_HEAD, "counting", "1.0", .backends = backends,
                                     .ops = ops};
    tn_plugin_register(s, &plugin);
}

static tn_tensor *vector_input(tn_scope *r, int64_t length) {
    return tn_input(r, "x", TN_F32, TN_DIMS(length), 0);
}

static tn_tensor *count_from(tn_scope *s, int first, int length) {
    return tn_arange(s, first, first + length, 1, TN_F32);
}

static bool is_same(tn_scope *s, tn_tensor *a, tn_tensor *b) {
    tn_dims shape = tn_shape(a), other = tn_shape(b);
    if (!a || !b || !tn_dims_equal(&shape, &other)) return false;
    return tn_item_as_double(s, tn_sum(s, tn_ne(s, a, b), TN_DIMS(), false)) == 0;
}

static bool agrees(tn_scope *s, tn_graph *graph, tn_plan *plan, tn_tensor *const *inputs) {
    tn_tensor *got, *expected;
    tn_plan_run(s, plan, inputs, tn_graph_input_count(graph), &got, 1);
    tn_graph_call(s, graph, inputs, tn_graph_input_count(graph), &expected, 1);
    return tn_is_contiguous(got) && is_same(s, got, expected);
}

static void test_kernel_state(tn_scope *parent) {
    tn_scope *s = tn_scope_new(parent), *r = tn_record(s);
    tn_tensor *x = vector_input(r, TN_UNKNOWN);
    tn_plan *plan = plan_without(s, graph_of(s, r, tn_add(r, tn_neg(r, x), x)), "claim");
    bool is_right = true;
    for (int run = 0; run < 4 * RUNS; run++) {
        int length = 2 + run % 3;
        if (run == 3 * RUNS) calls.accepts = calls.reshapes = 0;
        is_right &= is_same(s, run_one(s, plan, count_from(s, 20 + run, length)),
                            tn_zeros(s, TN_F32, TN_DIMS(length)));
    }
    tap_ok(is_right, "three lengths take turns, one of which the kernel declines");
    tap_int(calls.accepts + calls.reshapes, 0, "and once they are bound nothing is asked again");

    for (int run = 0; run < 200 * 10; run++) run_one(s, plan, count_from(s, 20, 5 + run / 10));
    tap_ok(calls.live_states > 2 && calls.live_states <= 20, "only recent shapes stay bound");
    tn_scope_set_threads(s, 1 + tn_scope_threads(s));
    calls.reshapes = 0;
    run_one(s, plan, count_from(s, 20, 204));
    tap_int(calls.reshapes, 1, "another thread count is planned for anew");
    tn_scope_free(s);
    tap_int(calls.live_states, 0, "the kernel's states go with the plan");
}

static void count_event(void *context, const tn_event *event) {
    *(int *)context += strcmp(event->kernel, "neg") == 0;
}

static void test_shape_arithmetic(tn_scope *s) {
    tn_scope *r = tn_record(s);
    tn_tensor *x = vector_input(r, TN_UNKNOWN);
    tn_tensor *length = tn_to(r, tn_shape_tensor(r, x), TN_F32, NULL);
    tn_plan *plan = plan_without(s, graph_of(s, r, tn_mul(r, x, tn_neg(r, length))), "claim");
    for (int run = 0; run < RUNS; run++) run_one(s, plan, count_from(s, run, 2));
    calls.runs = 0;
    tap_tensor(s, run_one(s, plan, count_from(s, 7, 2)), TN_DIMS(2), VALUES(-14, -16), 0,
               "what follows from shapes is right in a bound run");
    tap_int(calls.runs, 0, "and is not computed again");
    int events = 0;
    tn_scope *watched = tn_scope_new(s);
    tn_scope_set_observer(watched, count_event, &events);
    run_one(watched, plan, count_from(s, 7, 2));
    tap_int(events, 1, "but an observer is shown every kernel");

    r = tn_record(s);
    x = vector_input(r, 1);
    tn_tensor *constant = FLOATS(s, TN_DIMS(1), 0);
    tn_tensor *ticks = tn_apply(r, "test.Tick", &constant, 1, NULL, 0);
    plan = plan_without(s, graph_of(s, r, tn_add(r, x, ticks)), "claim");
    calls.runs = 0;
    for (int run = 0; run < RUNS; run++) ticks = run_one(s, plan, constant);
    tap_tensor(s, ticks, TN_DIMS(1), VALUES(RUNS), 0,
               "and what must never be folded runs each time");
}

static void test_errors(tn_scope *s) {
    for (int is_nested = 0; is_nested < 2; is_nested++) {
        tn_scope *r = tn_record(s);
        tn_tensor *x = vector_input(r, 2);
        tn_tensor *y = is_nested ? tn_apply(r, "test.Thrice", &x, 1, NULL, 0) : tn_neg(r, x);
        tn_plan *plan = plan_without(s, graph_of(s, r, tn_add(r, y, x)), "claim,decompose");
        tn_tensor *good = count_from(s, 1, 2), *bad = count_from(s, 12, 2);
        char first[256];
        run_one(s, plan, bad);
        snprintf(first, sizeof first, "%s", tn_scope_message(s));
        tap_failed(s, TN_ERROR_ARGUMENT, is_nested ? "test.Thrice: neg: unlucky" : "neg: unlucky",
                   "a kernel's error names its calls");
        for (int run = 0; run < RUNS; run++) run_one(s, plan, good);
        calls.accepts = 0;
        run_one(s, plan, bad);
        tap_text(tn_scope_message(s), first, "a bound run says the same");
        tn_scope_clear_error(s);
        tap_tensor(s, run_one(s, plan, good), TN_DIMS(2), VALUES(0, 0), 0, "and the next is right");
        tap_int(calls.accepts, 0, "without dispatching anything");
    }
}

typedef tn_tensor *program(tn_scope *r, tn_tensor *x, tn_tensor *n);

static tn_tensor *count_those_above(tn_scope *r, tn_tensor *x, tn_tensor *n) {
    tn_tensor *twice = tn_add(r, x, x), *found = tn_nonzero(r, tn_gt(r, x, n));
    return tn_add(r, tn_mul(r, found, found), tn_sum(r, twice, TN_DIMS(), false));
}

static tn_tensor *slice_between(tn_scope *r, tn_tensor *x, tn_tensor *start, tn_tensor *end) {
    tn_attr dims = tn_attr_ints("dims", (const int64_t[]){0}, 1);
    return tn_apply(r, "slice", (tn_tensor *[]){x, start, end}, 3, &dims, 1);
}

/* The slice is a view of a value whose memory the later steps would otherwise take. */
static tn_tensor *move_a_window(tn_scope *r, tn_tensor *x, tn_tensor *n) {
    tn_tensor *window = slice_between(r, tn_add(r, x, x), n, tn_add(r, n, tn_int(r, 2)));
    tn_tensor *other = tn_mul(r, tn_sub(r, tn_mul(r, x, x), x), x);
    return tn_add(r, window, tn_slice(r, other, 0, 0, 2, 1));
}

static tn_tensor *grow_a_window(tn_scope *r, tn_tensor *x, tn_tensor *n) {
    tn_tensor *square = tn_mul(r, x, x),
              *window = slice_between(r, x, tn_ints(r, &(int64_t){0}, 1), n);
    return tn_cat(r, (tn_tensor *[]){tn_add(r, window, window), square}, 2, 0);
}

/* One branch hands its input back. */
static tn_tensor *branch(tn_scope *r, tn_tensor *x, tn_tensor *n) {
    tn_tensor *twice = tn_add(r, x, x), *chosen;
    tn_scope *yes = tn_record(r), *no = tn_record(r);
    tn_graph *same = graph_of(r, yes, twice);
    tn_graph *cube = graph_of(r, no, tn_mul(no, tn_mul(no, twice, twice), twice));
    tn_cond(r, tn_gt(r, n, tn_int(r, 1)), same, cube, &chosen, 1);
    return tn_add(r, tn_sub(r, tn_mul(r, tn_mul(r, x, x), x), x), chosen);
}

static tn_tensor *repeat(tn_scope *r, tn_tensor *x, tn_tensor *n) {
    tn_scope *body = tn_record(r);
    tn_input(body, "i", TN_I64, TN_DIMS(), 0);
    tn_output(body, "goes_on", tn_input(body, "condition", TN_BOOL, TN_DIMS(), 0));
    tn_tensor *sum = tn_add(body, tn_add(body, vector_input(body, TN_UNKNOWN), x), x), *results[2];
    tn_output(body, "sum", sum);
    tn_output(body, "head", tn_slice(body, tn_add(body, sum, sum), 0, 1, 4, 1));
    tn_loop(r, tn_add(r, n, tn_int(r, 3)), TN_NONE, tn_graph_finish(r, body), &x, 1, results, 2);
    return tn_add(r, results[1], tn_slice(r, results[0], 0, 0, 3, 1));
}

static tn_tensor *look_at_data(tn_scope *r, tn_tensor *x, tn_tensor *n) {
    (void)n;
    return tn_apply(r, "test.Peek", &x, 1, NULL, 0);
}

/* The core casts and gathers a few elements without a kernel. */
static tn_tensor *copy_without_kernels(tn_scope *r, tn_tensor *x, tn_tensor *n) {
    tn_tensor *grid = tn_reshape(r, tn_slice(r, x, 0, 0, 6, 1), TN_DIMS(2, 3));
    return tn_mul(r, tn_reshape(r, tn_transpose(r, grid, 0, 1), TN_DIMS(6)), tn_select(r, n, 0, 0));
}

static tn_tensor *give_a_view(tn_scope *r, tn_tensor *x, tn_tensor *n) {
    return tn_transpose(r, tn_reshape(r, tn_add(r, x, n), TN_DIMS(2, -1)), 0, 1);
}

/* `n` keeps one value until the plan is bound, and the runs on a view come between the others. */
static void follows_data(tn_scope *parent, program *make, const char *name) {
    enum { LENGTH = 200 };
    static const int64_t numbers[] = {1, 1, 1, 1, 1, 3, 0, 3, 3, 3, 3, 2, 5, 1};
    tn_scope *s = tn_scope_new(parent), *r = tn_record(s);
    tn_tensor *x = vector_input(r, LENGTH), *n = tn_input(r, "n", TN_I64, TN_DIMS(1), 0);
    tn_graph *graph = graph_of(s, r, make(r, x, n));
    tn_plan *plan = plan_without(s, graph, "claim,decompose");
    bool is_right = true;
    for (int run = 0; run < (int)(sizeof numbers / sizeof *numbers); run++) {
        tn_tensor *data = tn_remainder(s, count_from(s, run, 3 * LENGTH), tn_int(s, 8));
        n = tn_ints(s, &numbers[run], 1);
        for (int step = 1; step <= 2; step++) {
            x = tn_slice(s, data, 0, 8 * run, 8 * run + step * LENGTH, step);
            is_right &= agrees(s, graph, plan, (tn_tensor *[]){x, n});
        }
    }
    if (!tap_ok(is_right, "a bound plan follows %s", name)) tap_note("%s", tn_scope_message(s));
    tn_scope_free(s);
}

static void test_outputs(tn_scope *parent) {
    static const int lengths[] = {2, 1000, 50000};
    for (size_t i = 0; i < sizeof lengths / sizeof *lengths; i++) {
        int length = lengths[i];
        tn_scope *s = tn_scope_new(parent), *r = tn_record(s);
        tn_plan *plan =
            tn_plan_new(s, graph_of(s, r, tn_add(r, vector_input(r, length), tn_int(r, 1))), NULL);
        tn_tensor *kept[3 * RUNS];
        for (int run = 0; run < 3 * RUNS; run++) {
            tn_tensor *y = run_one(s, plan, count_from(s, run, length));
            kept[run] = run % 3 == 0 ? y : run % 3 == 1 ? tn_slice(s, y, 0, 0, length, 1) : NULL;
            if (kept[run] != y) tn_drop(s, y);
        }
        tn_drop(s, plan);
        bool is_right = true;
        for (int run = 0; run < 3 * RUNS; run++)
            is_right &= !kept[run] || is_same(s, kept[run], count_from(s, run + 1, length));
        tap_ok(is_right,
               "outputs of %d elements, and views of them, outlast later runs and the plan",
               length);
        tn_scope_free(s);
    }
}

typedef struct request {
    tn_scope *scope;
    tn_plan *plan;
    _Atomic(tn_scope *) *mailbox;
    bool is_right;
} request;

/* Each run's scope, with its output, is left for whichever thread comes next to free. */
static void *serve(void *context) {
    request *r = context;
    for (int run = 0; run < 300; run++) {
        tn_scope *s = tn_scope_new(r->scope);
        int length = 300 + run % 3;
        tn_tensor *y = run_one(s, r->plan, count_from(s, run, length));
        r->is_right &= is_same(s, y, count_from(s, run + 2, length));
        tn_scope_free(atomic_exchange(r->mailbox, s));
    }
    return NULL;
}

static void test_threads(tn_scope *parent) {
    enum { THREADS = 3 };
    tn_scope *s = tn_scope_new(parent), *r = tn_record(s);
    tn_tensor *y = tn_add(r, tn_add(r, vector_input(r, TN_UNKNOWN), tn_int(r, 1)), tn_int(r, 1));
    tn_plan *plan = plan_without(s, graph_of(s, r, y), "claim");
    _Atomic(tn_scope *) mailbox = NULL;
    request requests[THREADS];
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) {
        requests[i] = (request){s, plan, &mailbox, true};
        pthread_create(&threads[i], NULL, serve, &requests[i]);
    }
    bool is_right = true;
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        is_right &= requests[i].is_right;
    }
    tap_ok(is_right, "threads share a bound plan, and drop each other's outputs");
    tn_scope_free(s);
}

/* state *= 2; y = x + 1, where x may turn out to be the state itself. */
static void test_variables(tn_scope *s) {
    tn_tensor *state = FLOATS(s, TN_DIMS(2), 1, 2);
    tn_scope *r = tn_record(s);
    tn_tensor *x = vector_input(r, 2);
    tn_mul_(r, state, tn_int(r, 2));
    tn_plan *plan = plan_without(s, graph_of(s, r, tn_add(r, x, tn_int(r, 1))), "claim");
    for (int run = 0; run < RUNS; run++) run_one(s, plan, count_from(s, 0, 2));
    tap_tensor(s, state, TN_DIMS(2), VALUES(64, 128), 0, "each bound run updates a variable");
    uint64_t version = tn_storage_version(state);
    tap_tensor(s, run_one(s, plan, state), TN_DIMS(2), VALUES(65, 129), 0,
               "an input that is the variable keeps the value that it had");
    tap_ok(tn_storage_version(state) > version, "and the variable's version moves on");

    tn_tensor *flag = FLOATS(s, TN_DIMS(2), 1, 2);
    r = tn_record(s);
    x = vector_input(r, TN_UNKNOWN);
    tn_tensor *length = tn_to(r, tn_shape_tensor(r, x), TN_F32, NULL);
    tn_copy_(r, flag, tn_add(r, length, FLOATS(r, TN_DIMS(2), 0, 1)));
    plan = plan_without(s, graph_of(s, r, tn_add(r, x, x)), "claim");
    for (int run = 0; run < RUNS; run++) {
        tn_zero_(s, flag);
        run_one(s, plan, count_from(s, 0, 5));
    }
    tap_tensor(s, flag, TN_DIMS(2), VALUES(5, 6), 0, "so it does one that only shapes decide");
}

/* y = x with y[1] = 7: in place if y is to be written over x, and only then. */
static void test_targets(tn_scope *s) {
    tn_scope *r = tn_record(s);
    tn_tensor *x = vector_input(r, 3);
    tn_copy_(r, tn_slice(r, x, 0, 1, 2, 1), FLOATS(r, TN_DIMS(1), 7));
    tn_plan *plan = tn_plan_new(s, graph_of(s, r, x), NULL);
    for (int run = 0; run < RUNS; run++) {
        x = count_from(s, run, 3);
        tn_plan_run_into(s, plan, &x, 1, &x, 1);
    }
    tap_tensor(s, x, TN_DIMS(3), VALUES(5, 7, 7), 0, "a bound run writes into its input if asked");
    x = count_from(s, 1, 3);
    tap_tensor(s, run_one(s, plan, x), TN_DIMS(3), VALUES(1, 7, 3), 0,
               "or else gives a new tensor");
    tap_tensor(s, x, TN_DIMS(3), VALUES(1, 2, 3), 0, "and leaves the input alone");
}

int main(void) {
    tn_scope *s = tn_scope_new(NULL);
    register_counting_backend(s);
    tn_scope *counted = tn_scope_new(s);
    tn_scope_set_backends(counted, "counting");
    test_kernel_state(counted);
    test_shape_arithmetic(counted);
    test_errors(counted);
    follows_data(s, count_those_above, "a size that data decides");
    follows_data(s, move_a_window, "a slice whose place is an input");
    follows_data(s, grow_a_window, "a slice whose length is an input");
    follows_data(s, branch, "a branch");
    follows_data(s, repeat, "a loop");
    follows_data(s, look_at_data, "a decomposition that reads its input");
    follows_data(s, copy_without_kernels, "small casts and copies");
    follows_data(s, give_a_view, "an output that is a strided view");
    test_outputs(s);
    test_threads(s);
    test_variables(s);
    test_targets(s);
    tn_scope_free(s);
    return tap_done();
}
