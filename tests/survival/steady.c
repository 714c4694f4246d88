/* A plan that keeps meeting the same shapes allocates nothing, and survives any failure on the way
 * there. */
#include "tests/core/plans.h"
#include "tests/survival/flaky.h"
#include "tests/survival/trial.h"

enum { WARM_RUNS = 6 };

typedef struct workload {
    tn_plan *plan;
    tn_function *function;
    tn_tensor *inputs[2]; /* which take turns */
    tn_tensor *target;    /* for tn_plan_run_into */
} workload;

static void run(tn_scope *s, const workload *w) {
    for (int i = 0; i < 2 && w->inputs[i]; i++) {
        uint64_t mark = tn_mark(s);
        tn_tensor *output;
        if (w->function)
            tn_function_call(s, w->function, &w->inputs[i], 1, &output, 1);
        else if (w->target)
            tn_plan_run_into(s, w->plan, &w->inputs[i], 1, &w->target, 1);
        else
            run_one(s, w->plan, w->inputs[i]);
        tn_drop_since(s, mark, NULL);
    }
}

static void allocates_nothing(tn_scope *s, workload w, const char *name) {
    for (int i = 0; i < WARM_RUNS; i++) run(s, &w);
    hazard_arm(HAZARD_MEMORY, 0, false);
    for (int i = 0; i < 3; i++) run(s, &w);
    bool has_allocated = hazard_disarm();
    tap_ok(!has_allocated && tn_scope_status(s) == TN_OK, "%s allocates nothing", name);
    tn_scope_clear_error(s);
}

/* Kernels, views, a copy for a reshape, a cast, and sizes that the graph computes. */
static tn_tensor *layer(tn_scope *r, tn_tensor *x) {
    tn_tensor *y = tn_relu(r, tn_matmul(r, x, tn_ones(r, TN_F32, TN_DIMS(8, 8))));
    tn_tensor *operands[] = {tn_transpose(r, y, 0, 1), tn_shape_tensor(r, x)};
    y = tn_apply(r, "reshape", operands, 2, NULL, 0);
    return tn_softmax(r, tn_add(r, y, tn_gt(r, x, tn_int(r, 0))), 1);
}

static tn_plan *plan_layer(tn_scope *s, bool transposes) {
    tn_scope *r = tn_record(s);
    tn_tensor *y = layer(r, tn_input(r, "x", TN_F32, TN_DIMS(TN_UNKNOWN, 8), 0));
    return tn_plan_new(s, graph_of(s, r, transposes ? tn_transpose(r, y, 0, 1) : y), NULL);
}

static tn_tensor *rows(tn_scope *s, int count) {
    return tn_reshape(s, tn_arange(s, 0, 8 * count, 1, TN_F32), TN_DIMS(count, 8));
}

static tn_status accumulate(tn_scope *s, void *total, tn_tensor *const *inputs,
                            tn_tensor **outputs) {
    outputs[0] = layer(s, inputs[0]);
    tn_add_(s, total, outputs[0]);
    tn_copy_(s, tn_select(s, total, 0, 1), tn_select(s, inputs[0], 0, 0));
    return tn_scope_status(s);
}

static void test_allocations(tn_scope *s) {
    tn_plan *plan = plan_layer(s, false);
    allocates_nothing(s, (workload){plan, .inputs = {rows(s, 2)}}, "a steady run");
    allocates_nothing(s, (workload){plan, .inputs = {rows(s, 50), rows(s, 5000)}},
                      "taking turns between two larger shapes");
    allocates_nothing(s, (workload){plan, .inputs = {tn_slice(s, rows(s, 100), 0, 0, 100, 2)}},
                      "a run on a strided input");
    allocates_nothing(s, (workload){plan, .inputs = {rows(s, 2)}, .target = rows(s, 2)},
                      "a run into a tensor");
    allocates_nothing(s, (workload){plan, .inputs = {rows(s, 50000)}, .target = rows(s, 50000)},
                      "a run into a large tensor");
    allocates_nothing(s, (workload){plan_layer(s, true), .inputs = {rows(s, 50)}},
                      "a run whose output is a strided view");
    tn_function *function = tn_capture(s, accumulate, rows(s, 50), 1, 1);
    allocates_nothing(s, (workload){.function = function, .inputs = {rows(s, 50)}},
                      "a captured function that writes a variable");
}

static void test_trimming(tn_scope *parent) {
    tn_scope *s = tn_scope_new(parent);
    workload w = {plan_layer(s, false), .inputs = {rows(s, 50), rows(s, 500)}};
    tn_device_trim(s, "cpu");
    long before = hazard_live_bytes();
    for (int i = 0; i < WARM_RUNS; i++) run(s, &w);
    tn_device_trim(s, "cpu");
    tap_ok(hazard_live_bytes() - before < 1024, "tn_device_trim frees bindings and spare outputs");
    tn_scope_free(s);
}

/* The same input gives the same result from the first run, the binding one and the bound ones. */
static tn_tensor *run_until_bound(tn_scope *s, const void *device) {
    tn_scope_set_device(s, device);
    tn_scope_set_threads(s, 1);
    tn_scope *r = tn_record(s);
    tn_tensor *x = tn_input(r, "x", TN_F32, TN_DIMS(TN_UNKNOWN, 8), 0), *y = layer(r, x);
    tn_tensor *found = tn_nonzero(r, tn_gt(r, tn_select(r, x, 1, 0), tn_int(r, 140)));
    tn_plan *plan = tn_plan_new(s, graph_of(s, r, tn_add(r, found, tn_select(r, y, 0, 0))), NULL);
    x = rows(s, 20);
    y = tn_int(s, 0);
    for (int i = 0; i < 4; i++) y = tn_add(s, y, run_one(s, plan, x));
    x = tn_add(s, x, tn_int(s, 8));
    return tn_to(s, tn_cat(s, (tn_tensor *[]){y, run_one(s, plan, x)}, 2, 0), TN_F32, "cpu");
}

int main(void) {
    tn_scope *s = tn_scope_new(NULL);
    flaky_register(s);
    test_allocations(s);
    test_trimming(s);
    survives(HAZARD_MEMORY, run_until_bound, "cpu",
             "binding and bound runs survive lack of memory");
    survives(HAZARD_MEMORY, run_until_bound, "flaky", "so they do on a device");
    survives(HAZARD_DEVICE, run_until_bound, "flaky", "and when the device fails");
    tn_scope_free(s);
    return tap_done();
}
