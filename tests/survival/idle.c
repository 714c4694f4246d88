/* Memory that plans keep between their runs goes back, but not while it is worth keeping. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "tests/survival/flaky.h"
#include "tests/tap.h"

/* A run's arena holds a few values of so many floats. */
enum { MEBIBYTE = 1 << 20, SMALL = 1 << 10, LARGE = 2 << 20, HUGE = 20 << 20 };

static tn_device_usage usage_of(tn_scope *s) {
    tn_device_usage usage = {.size = sizeof usage};
    tn_device_get_usage(s, tn_scope_device(s), &usage);
    return usage;
}

static int64_t held(tn_scope *s) {
    tn_device_usage usage = usage_of(s);
    return (int64_t)(usage.bytes_in_use + usage.bytes_cached);
}

static bool holds_arena(tn_scope *s) { return usage_of(s).bytes_in_use >= 4 * LARGE; }

/* The input is expanded, so that only the arena is large. */
static tn_status body(tn_scope *s, void *context, tn_tensor *const *inputs, tn_tensor **outputs) {
    (void)context;
    outputs[0] = tn_sum(s, tn_neg(s, inputs[0]), TN_DIMS(), false);
    return tn_scope_status(s);
}

static tn_plan *make_plan(tn_scope *s) {
    tn_scope *r = tn_record(s);
    tn_tensor *x = tn_input(r, "x", TN_F32, TN_DIMS(TN_UNKNOWN), 0), *y;
    body(r, NULL, &x, &y);
    tn_output(r, "y", y);
    return tn_plan_new(s, tn_graph_finish(s, r), NULL);
}

static tn_tensor *zeros(tn_scope *s, int64_t count) {
    return tn_expand(s, tn_zeros(s, TN_F32, TN_DIMS(1)), TN_DIMS(count));
}

static void run(tn_scope *s, tn_plan *plan, int64_t count, int times) {
    for (int i = 0; i < times; i++) {
        uint64_t mark = tn_mark(s);
        tn_tensor *x = zeros(s, count), *y;
        tn_plan_run(s, plan, &x, 1, &y, 1);
        tn_drop_since(s, mark, NULL);
    }
}

static void test_sizes(tn_scope *s) {
    tn_plan *plan = make_plan(s);
    run(s, plan, SMALL, 2);
    run(s, plan, HUGE, 1);
    tap_ok(held(s) < 4 * MEBIBYTE, "one huge run gives its memory back at once");
    run(s, plan, HUGE, 1);
    tap_ok(holds_arena(s), "a second keeps it");
    run(s, plan, SMALL, 50);
    tap_ok(held(s) < 4 * MEBIBYTE, "until small runs have shown that it is not needed");

    plan = make_plan(s);
    int kept = 0;
    for (int i = 0; i < 40; i++) {
        run(s, plan, i % 10 ? SMALL : LARGE, 1);
        kept += holds_arena(s);
    }
    tap_int(kept, 40, "sizes that alternate keep the memory of the larger");
    for (int i = 0; i < 4; i++) {
        run(s, plan, LARGE, 1);
        run(s, plan, SMALL, 100);
    }
    tap_ok(holds_arena(s), "so do ones that alternate slowly, once they have done so a few times");
    run(s, plan, SMALL, 200);
    tap_ok(!holds_arena(s), "but not for good");
}

static void test_trimming(tn_scope *s) {
    const char *device = tn_scope_device(s);
    tn_plan *plan = make_plan(s);
    tn_function *function = tn_capture(s, body, NULL, 1, 1);
    tn_tensor *x = zeros(s, LARGE), *y;
    tn_device_trim(s, device);
    int64_t before = held(s);
    run(s, plan, LARGE, 3);
    for (int i = 0; i < 3; i++) tn_function_call(s, function, &x, 1, &y, 1);
    tap_ok(holds_arena(s), "on %s, a plan and a captured function keep memory", device);
    tn_device_trim(s, device);
    tap_ok(held(s) - before < 1024, "tn_device_trim gives back all of it");
    run(s, plan, LARGE, 1);
    tap_succeeded(s, "and the plan runs again");
}

static void test_limit(const char *device) {
    setenv("TENON_MEMORY_LIMIT", "32M", 1);
    tn_scope *s = tn_scope_new(NULL);
    unsetenv("TENON_MEMORY_LIMIT");
    tn_scope_set_device(s, device);
    run(s, make_plan(s), LARGE, 2);
    tn_empty(s, TN_U8, TN_DIMS(28 * MEBIBYTE));
    tap_succeeded(s, "on %s, idle memory makes room for a tensor that needs it", device);
    tap_ok(held(s) <= 32 * MEBIBYTE, "and the limit holds for what is cached too");
    tn_scope_free(s);
}

enum { RUNNERS = 3 };
static atomic_int runners_left, wrong_runs;

typedef struct runner {
    tn_scope *scope;
    tn_plan *plan;
    pthread_t thread;
} runner;

/* Every other run is of a plan that is made for it and freed. */
static void *keep_running(void *context) {
    const runner *r = context;
    tn_scope *s = r->scope;
    for (int i = 0; i < 200; i++, tn_scope_reset(s)) {
        tn_tensor *x = tn_ones(s, TN_F32, TN_DIMS(SMALL + i)), *y;
        tn_plan_run(s, i % 2 ? r->plan : make_plan(s), &x, 1, &y, 1);
        wrong_runs += tn_item_as_double(s, y) != -(SMALL + i);
    }
    runners_left--;
    return NULL;
}

static void test_trimming_during_runs(tn_scope *s) {
    runner runners[RUNNERS];
    tn_plan *plan = make_plan(s);
    runners_left = RUNNERS;
    for (runner *r = runners; r < runners + RUNNERS; r++) {
        *r = (runner){.scope = tn_scope_new(s), .plan = plan};
        pthread_create(&r->thread, NULL, keep_running, r);
    }
    while (runners_left) tn_device_trim(s, tn_scope_device(s));
    for (int i = 0; i < RUNNERS; i++) pthread_join(runners[i].thread, NULL);
    tap_int(wrong_runs, 0, "trimming disturbs no run, nor a plan that is being made or freed");
}

int main(void) {
    tn_scope *s = tn_scope_new(NULL);
    flaky_register(s);
    static const char *const devices[] = {"cpu", "flaky"};
    for (int i = 0; i < 2; i++) {
        tn_scope_set_device(s, devices[i]);
        test_sizes(s);
        tn_scope_reset(s);
        test_trimming(s);
        test_trimming_during_runs(s);
        tn_scope_reset(s);
        test_limit(devices[i]);
    }
    tn_scope_free(s);
    return tap_done();
}
