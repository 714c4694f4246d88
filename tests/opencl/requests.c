/* A bad value fails the request that it belongs to, and no other. The argument is the device, by
 * default opencl:0. */
#include <pthread.h>
#include <tenon/dlpack.h>

#include "tests/core/plans.h"
#include "tests/opencl/support.h"

/* More than the core has fault records. */
enum { BAD = 9, IN_FLIGHT = 2500, THREADS = 70, THREAD_ROUNDS = 20 };

static const char *device = "opencl:0";

/* Row 1 holds 6. */
static tn_tensor *table(tn_scope *s) { return FLOATS(s, TN_DIMS(3), 5, 6, 7); }
static tn_tensor *row(tn_scope *s, int64_t index) {
    return tn_from_data(s, &index, TN_I64, TN_DIMS(1));
}

static tn_tensor *look_up(tn_scope *s, int64_t index) {
    return tn_index_select(s, table(s), 0, row(s, index));
}

/* Reads a result, and says whether it is the right one, or the right error, for that index. */
static bool is_answered(tn_scope *s, tn_tensor *y, int64_t index) {
    double value = tn_item_as_double(s, y);
    bool is_right = index < 3 ? tn_scope_status(s) == TN_OK && value == (double)(5 + index)
                              : tn_scope_status(s) == TN_ERROR_INDEX;
    if (!is_right) tap_note("index %d gave %g: %s", (int)index, value, tn_scope_message(s));
    tn_scope_clear_error(s);
    return is_right;
}

static void test_in_flight(tn_scope *s, tn_plan *plan, const char *how) {
    static tn_scope *requests[IN_FLIGHT];
    static tn_tensor *results[IN_FLIGHT];
    bool all = true;
    for (int i = 0; i < IN_FLIGHT; i++) {
        tn_scope *r = requests[i] = tn_scope_new(s);
        int64_t index = i % 97 ? 1 : BAD;
        results[i] = plan ? run_one(r, plan, row(r, index)) : look_up(r, index);
    }
    for (int i = IN_FLIGHT; i-- > 0;) {
        all = all && is_answered(requests[i], results[i], i % 97 ? 1 : BAD);
        tn_scope_free(requests[i]);
    }
    tap_ok(all, "thousands of requests of one thread each get their own answer, %s", how);
}

static pthread_barrier_t all_queued;

/* Gives NULL if an answer was wrong. */
static void *serve(void *number) {
    bool all = true;
    for (int i = 0; i < THREAD_ROUNDS; i++) {
        tn_scope *s = scope_on(device);
        int64_t index = (*(int *)number + i) % 7 ? 1 : BAD;
        tn_tensor *y = look_up(s, index);
        if (i == 0) pthread_barrier_wait(&all_queued);
        if (i % 3 < 2) all &= is_answered(s, y, index);
        tn_scope_free(s);
    }
    return all ? number : NULL;
}

static void test_threads(void) {
    pthread_t threads[THREADS];
    int numbers[THREADS];
    bool all = true;
    pthread_barrier_init(&all_queued, NULL, THREADS);
    for (int i = 0; i < THREADS; i++) {
        numbers[i] = i;
        pthread_create(&threads[i], NULL, serve, &numbers[i]);
    }
    for (int i = 0; i < THREADS; i++) {
        void *result;
        pthread_join(threads[i], &result);
        all &= result != NULL;
    }
    tap_ok(all, "and so do those of dozens of threads");
}

static void test_dropped(tn_scope *s) {
    tn_scope *request = tn_scope_new(s);
    look_up(request, BAD);
    tn_scope_reset(request);
    tap_ok(is_answered(request, look_up(request, 1), 1), "a reset scope forgets its bad request");

    tn_tensor *buffer = tn_zeros(s, TN_F32, TN_DIMS(1));
    tn_copy_(request, buffer, look_up(request, BAD));
    tn_scope_free(request);
    tap_ok(is_answered(s, look_up(s, 1), 1) && tn_synchronize(s) == TN_OK, "so does a freed one");
    tn_copy_(s, buffer, look_up(s, 2));
    tap_ok(is_answered(s, buffer, 2), "and a buffer that it wrote, once that is overwritten");
}

/* The result of a bad request, some steps on, whose scope is gone. */
static tn_tensor *orphan(tn_scope *s) {
    tn_scope *request = scope_on(device);
    tn_tensor *y = tn_keep(s, tn_neg(request, tn_neg(request, look_up(request, BAD))));
    tn_scope_free(request);
    return y;
}

static void test_handed_on(tn_scope *s, tn_plan *plan) {
    tap_ok(is_answered(s, orphan(s), BAD), "a bad result fails the scope that it was handed to");
    tap_ok(is_answered(s, tn_add(s, look_up(s, 1), orphan(s)), BAD),
           "and so does what is made of it");
    for (int i = 0; i < 3; i++) run_one(s, plan, row(s, 1));
    tap_ok(is_answered(s, run_one(s, plan, tn_to(s, orphan(s), TN_I64, NULL)), BAD) &&
               is_answered(s, run_one(s, plan, row(s, 1)), 1),
           "by one run of a plan, and not the next");
    tn_to_dlpack(s, orphan(s));
    tap_failed(s, TN_ERROR_INDEX, "index 9", "it cannot be exported");

    tn_tensor *old = orphan(s), *rows = table(s), *first = row(s, 0);
    for (int i = 0; i < IN_FLIGHT; i++) tn_drop(s, tn_index_select(s, rows, 0, first));
    tap_ok(tn_synchronize(s) == TN_OK && is_answered(s, old, BAD), "nor does it heal with time");

    tn_scope *request = tn_scope_new(s);
    tn_tensor *good = look_up(request, 1), *bad = look_up(request, BAD);
    tap_ok(is_answered(s, good, 1),
           "another scope's earlier result is unharmed by its later error");
    tap_ok(is_answered(s, bad, BAD) && is_answered(request, bad, BAD),
           "which that scope gets even if another has read the result first");
    tn_scope_free(request);
}

static tn_status score(tn_scope *s, void *context, tn_tensor *const *inputs, tn_tensor **outputs) {
    (void)context;
    outputs[0] = tn_binary_cross_entropy(s, inputs[0], tn_ones_like(s, inputs[0], TN_F32, NULL),
                                         TN_NONE, NULL);
    return tn_scope_status(s);
}

static void test_checks(tn_scope *parent) {
    tn_scope *s = tn_scope_new(parent), *r = tn_record(s);
    tn_function *f = tn_capture(s, score, NULL, 1, 1);
    tn_tensor *good = FLOATS(s, TN_DIMS(2), 1, 1), *bad = FLOATS(s, TN_DIMS(2), 1, 3), *y;
    score(r, NULL, (tn_tensor *[]){tn_input(r, "x", TN_F32, TN_DIMS(2), 0)}, &y);
    tn_plan *plan = tn_plan_new(s, graph_of(s, r, y), NULL);
    score(s, NULL, &bad, &y);
    tn_item_as_double(s, y);
    tap_failed(s, TN_ERROR_ARGUMENT, "outside [0, 1]", "a check of values fails a plain call");
    tn_item_as_double(s, run_one(s, plan, bad));
    tap_failed(s, TN_ERROR_ARGUMENT, "outside [0, 1]", "and a recorded graph");
    for (int i = 0; i < 4; i++) tn_function_call(s, f, &good, 1, &y, 1);
    tap_tensor(s, y, TN_DIMS(), VALUES(0), 0, "a captured function passes it on good values");
    tn_function_call(s, f, &bad, 1, &y, 1);
    tn_item_as_double(s, y);
    tap_failed(s, TN_ERROR_ARGUMENT, "outside [0, 1]", "and fails it on bad ones");
    tn_scope_free(s);
}

static void test_bad_batch(tn_scope *parent) {
    tn_scope *s = tn_scope_new(parent);
    tn_tensor *weight = tn_require_grad(s, table(s));
    tn_map *parameters = tn_map_new(s);
    tn_map_set(s, parameters, "weight", weight);
    tn_attr lr = tn_attr_float("lr", 1);
    tn_optimizer *optimizer = tn_optimizer_new(s, "sgd", parameters, &lr, 1);
    tn_tensor *picked =
        tn_index_select(s, weight, 0, tn_cat(s, (tn_tensor *[]){row(s, 0), row(s, BAD)}, 2, 0));
    tn_backward(s, tn_sum(s, picked, TN_DIMS(), false));
    tn_optimizer_step(s, optimizer);
    tap_failed(s, TN_ERROR_INDEX, "out of range", "a bad index fails the optimiser's step");
    tap_tensor(s, weight, TN_DIMS(3), VALUES(5, 6, 7), 0, "before that has changed the weights");
    tn_scope_free(s);
}

static void test_folded(tn_scope *s) {
    tn_scope *request = tn_scope_new(s), *r = tn_record(s);
    tn_tensor *tainted = tn_keep(s, look_up(request, BAD));
    tn_scope_free(request);
    tn_tensor *y = tn_add(r, tn_input(r, "x", TN_F32, TN_DIMS(1), 0), tn_neg(r, tainted));
    tn_item_as_double(
        s, run_one(s, tn_plan_new(s, graph_of(s, r, y), NULL), FLOATS(s, TN_DIMS(1), 1)));
    tap_failed(s, TN_ERROR_INDEX, "out of range", "folding a constant does not hide its fault");
}

static void test_bias(tn_scope *s) {
    tn_tensor *x = tn_full(s, 128, TN_F16, TN_DIMS(1, 4)),
              *weight = tn_full(s, 160, TN_F16, TN_DIMS(2, 4));
    tap_tensor(s, tn_linear(s, x, weight, tn_full(s, -32768, TN_F16, TN_DIMS(2))), TN_DIMS(1, 2),
               VALUES(49152, 49152), 0,
               "a product past f16's range meets its bias before it is rounded");
}

int main(int count, char **words) {
    if (count > 1)
        device = words[1];
    else
        require_opencl();
    tn_scope *s = scope_on(device), *r = tn_record(s);
    tn_tensor *y = tn_index_select(r, table(r), 0, tn_input(r, "index", TN_I64, TN_DIMS(1), 0));
    tn_plan *plan = tn_plan_new(s, graph_of(s, r, y), NULL);
    test_in_flight(s, plan, "through a plan");
    test_in_flight(s, NULL, "and by plain calls");
    test_threads();
    test_dropped(s);
    test_handed_on(s, plan);
    test_checks(s);
    test_bad_batch(s);
    test_folded(s);
    test_bias(s);
    tn_scope_free(s);
    return tap_done();
}
