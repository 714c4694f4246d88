/* Several devices: copies between them, pinned nodes, and whose error a bad value is. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/host_snapshot.h"
#include "tests/opencl/support.h"

static tn_tensor *square(tn_scope *s) {
    return tn_from_data(s, (float[]){1, 2, 3, 4}, TN_F32, TN_DIMS(2, 2));
}

static void test_copies(tn_scope *s) {
    tn_tensor *x = square(s), *moved = tn_to(s, tn_transpose(s, x, 0, 1), 0, "opencl:1");
    tap_text(tn_device_of(moved), "opencl:1", "a view moves to another device");
    tn_tensor *doubled = tn_add(s, moved, moved);
    tap_text(tn_device_of(doubled), "opencl:1", "work on it stays there");
    tn_copy_(s, tn_select(s, x, 1, 0), tn_select(s, doubled, 0, 1));
    tap_tensor(s, x, TN_DIMS(2, 2), VALUES(4, 2, 8, 4), 0, "a row there fills a column here");
    tn_add(s, x, moved);
    tap_failed(s, TN_ERROR_DEVICE, "on opencl:0 and on opencl:1", "mixing the two is an error");

    tn_tensor *leaf = tn_require_grad(s, square(s)), *there = tn_to(s, leaf, 0, "opencl:1");
    tn_backward(s, tn_sum(s, tn_mul(s, there, there), TN_DIMS(), false));
    tap_text(tn_device_of(tn_grad(s, leaf)), "opencl:0", "a gradient comes back to its leaf");
    tap_tensor(s, tn_grad(s, leaf), TN_DIMS(2, 2), VALUES(2, 4, 6, 8), 0, "with its values");
}

/* Three layers with one weight, labelled "first", "second" and "third". */
static tn_graph *layers(tn_scope *s, const char *second_device) {
    static const char *const labels[] = {"first", "second", "third"};
    tn_scope *r = tn_record(s);
    tn_tensor *weight = square(r), *x = tn_input(r, "x", TN_F32, TN_DIMS(1, 2), 0);
    for (int i = 0; i < 3; i++) {
        tn_label_nodes(r, labels[i]);
        tn_pin_nodes(r, i == 1 ? second_device : "");
        x = tn_relu(r, tn_matmul(r, x, weight));
    }
    tn_output(r, "y", x);
    return tn_graph_finish(s, r);
}

static void note_device(void *context, const tn_event *event) {
    size_t used = strlen(context);
    bool is_unfused_on_cpu =
        strcmp(event->kernel, "relu") == 0 && strcmp(event->device, "cpu") == 0;
    if (strcmp(event->kernel, "copy") != 0 && !is_unfused_on_cpu)
        snprintf((char *)context + used, 128 - used, "%s ", event->device);
}

static tn_plan *pinned(tn_scope *s, tn_graph *graph, const char *pins) {
    return tn_plan_new(s, graph, &(tn_plan_options){.size = sizeof(tn_plan_options), .pins = pins});
}

static void expect_placement(tn_scope *s, tn_plan *plan, const char *expected, const char *name) {
    char devices[128] = "";
    tn_tensor *x = tn_from_data(s, (float[]){1, 1}, TN_F32, TN_DIMS(1, 2)), *y;
    tn_scope_set_observer(s, note_device, devices);
    tn_plan_run(s, plan, &x, 1, &y, 1);
    tap_tensor(s, y, TN_DIMS(1, 2), VALUES(118, 172), 0, "%s: the result is right", name);
    tn_scope_set_observer(s, NULL, NULL);
    tap_text(devices, expected, "%s: each layer runs fused, where it was put", name);
    tap_text(tn_device_of(y), "opencl:0", "%s: the output is on the plan's device", name);
}

static void test_pins(tn_scope *s) {
    expect_placement(s, pinned(s, layers(s, "opencl:1"), NULL), "opencl:0 opencl:1 opencl:0 ",
                     "pinned in the graph");
    expect_placement(s, pinned(s, layers(s, "opencl:1"), "f*=cpu,second=opencl:0,*=opencl:1"),
                     "cpu opencl:0 opencl:1 ", "pinned by the plan's options");
    tap_int((int64_t)usage_of("opencl:0").fallbacks, 0, "a pin to the CPU is no fallback");
    pinned(s, layers(s, "opencl:99"), NULL);
    tap_failed(s, TN_ERROR_DEVICE, "second: unknown device", "a pin to no device names its node");
    pinned(s, layers(s, ""), "fourth=cpu");
    tap_failed(s, TN_ERROR_ARGUMENT, "no node has a label like", "a pin that fits nothing fails");
    pinned(s, layers(s, ""), "cpu");
    tap_failed(s, TN_ERROR_ARGUMENT, "pattern=device", "and so does one without a pattern");
}

static tn_tensor *look_up(tn_scope *s, int64_t row) {
    return tn_index_select(s, square(s), 0, tn_from_data(s, &row, TN_I64, TN_DIMS(1)));
}

static void *make_good_request(void *status) {
    tn_scope *s = scope_on("opencl");
    look_up(s, 1);
    *(tn_status *)status = tn_synchronize(s);
    tn_scope_free(s);
    return NULL;
}

static void *wait_for(void *s) {
    tn_synchronize(s);
    return NULL;
}

static void in_thread(void *(*work)(void *), void *context) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, work, context) == 0) pthread_join(thread, NULL);
}

static void test_faults(tn_scope *s) {
    tn_status other = TN_ERROR_STATE;
    look_up(s, 5);
    tap_succeeded(s, "a call with a bad index is queued without waiting");
    in_thread(make_good_request, &other);
    tap_int(other, TN_OK, "another thread's request on the same queue does not get the error");
    tn_synchronize(s);
    tap_failed(s, TN_ERROR_INDEX, "index 5 is out of range", "the caller's next wait does");
    tap_tensor(s, look_up(s, 1), TN_DIMS(1, 2), VALUES(3, 4), 0, "and only once");

    look_up(s, 6);
    in_thread(wait_for, s);
    tap_failed(s, TN_ERROR_INDEX, "index 6", "the error follows a scope to another thread");
    for (int i = 0; i < 100; i++) look_up(tn_scope_new(s), i == 99 ? 7 : 0);
    tn_synchronize(s);
    tap_failed(s, TN_ERROR_INDEX, "index 7", "and a thread through a hundred scopes");

    tn_tensor *zero = tn_zeros(s, TN_I32, TN_DIMS(3));
    tn_remainder(s, zero, zero);
    tn_synchronize(s);
    tap_failed(s, TN_ERROR_ARGUMENT, "divided by zero", "an integer division by zero is an error");
}

int main(void) {
    setenv("POCL_DEVICES", "pthread pthread", 1);
    host_snapshot before = take_host_snapshot();
    require_opencl();
    tn_scope *s = scope_on("opencl:0"), *second = scope_on("opencl:1");
    test_faults(s);
    const char *change = change_since(&before);
    tap_text(change ? change : "nothing", "nothing", "the program keeps its signals and variables");
    if (tn_scope_status(second) == TN_OK) {
        test_copies(s);
        test_pins(s);
    } else {
        tap_skip("copies between devices, and pins", "there is only one OpenCL device");
    }
    tn_scope_free(second);
    tn_scope_free(s);
    return tap_done();
}
