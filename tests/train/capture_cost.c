/* A captured call costs no more memory or time than its job needs. */
#include <malloc.h>
#include <stdio.h>
#include <tenon/plugin.h>
#include <time.h>

#include "tests/core/plans.h"

enum { ROWS = 1024, COLUMNS = 1024, CACHE_BYTES = ROWS * COLUMNS * sizeof(float) };

static int64_t peak_bytes(tn_scope *s) {
    tn_device_usage usage = {.size = sizeof usage};
    tn_device_get_usage(s, "cpu", &usage);
    return (int64_t)usage.peak_bytes;
}

static tn_status append(tn_scope *s, void *outside, tn_tensor *const *in, tn_tensor **out) {
    tn_tensor *cache = outside ? tn_variable(s, outside) : in[1];
    tn_add_(s, tn_select(s, cache, 0, 7), in[0]);
    tn_add_(s, tn_select(s, tn_transpose(s, cache, 0, 1), 0, 1), in[0]);
    *out = tn_clone(s, tn_index(s, cache, "6:8, :2"));
    return tn_scope_status(s);
}

/* First, while the peak is still that of the cache. */
static void test_slices(tn_scope *s) {
    tn_tensor *cache = tn_zeros(s, TN_F32, TN_DIMS(ROWS, COLUMNS)), *corner;
    tn_tensor *row = tn_ones(s, TN_F32, TN_DIMS(COLUMNS));
    int64_t before = peak_bytes(s);
    tn_function_call(s, tn_capture(s, append, cache, 1, 1), &row, 1, &corner, 1);
    tap_tensor(s, corner, TN_DIMS(2, 2), VALUES(0, 1, 1, 2), 0,
               "slices of an outside tensor change");
    tn_function_call(s, tn_capture(s, append, NULL, 2, 1), (tn_tensor *[]){row, cache}, 2, &corner,
                     1);
    tap_tensor(s, corner, TN_DIMS(2, 2), VALUES(0, 2, 2, 4), 0, "and those of an input");

    tn_scope *r = tn_record(s);
    append(r, cache, (tn_tensor *[]){tn_input(r, "row", TN_F32, TN_DIMS(COLUMNS), 0)}, &corner);
    run_one(s, tn_plan_new(s, graph_of(s, r, corner), NULL), row);
    tap_tensor(s, tn_index(s, cache, "6:8, :2"), TN_DIMS(2, 2), VALUES(0, 3, 3, 6), 0,
               "and those of a plan's variable");
    int64_t growth = peak_bytes(s) - before;
    if (!tap_ok(growth < CACHE_BYTES / 2, "with no copy of the whole"))
        tap_note("the peak grew by %lld bytes", (long long)growth);
    tn_scope_reset(s);
}

static bool is_portable(const tn_graph *graph, const tn_node *node) {
    (void)graph;
    return node->op != tn_op_find("as_strided_scatter");
}

static void test_graph_of_slices(tn_scope *s) {
    tn_scope *r = tn_record(s);
    tn_tensor *input = tn_input(r, "x", TN_F32, TN_DIMS(2, 2), 0), *y;
    tn_mul_(r, tn_select(r, input, 1, 0), tn_int(r, 10));
    tn_graph *graph = graph_of(s, r, input);
    tn_tensor *x = FLOATS(s, TN_DIMS(2, 2), 1, 2, 3, 4);
    tap_tensor(s, run_one(s, tn_plan_new(s, graph, NULL), x), TN_DIMS(2, 2), VALUES(10, 2, 30, 4),
               0, "a graph may write a slice of its input");
    tap_tensor(s, x, TN_DIMS(2, 2), VALUES(1, 2, 3, 4), 0, "which the caller does not see");
    tn_require_grad(s, x);
    tn_graph_call(s, graph, &x, 1, &y, 1);
    tn_backward(s, tn_sum(s, y, TN_DIMS(), false));
    tap_tensor(s, tn_grad(s, x), TN_DIMS(2, 2), VALUES(10, 1, 10, 1), 0, "and has its gradient");
    tn_plan *lowered = tn_plan_new(s, tn_graph_lower(s, graph, NULL, is_portable), NULL);
    tap_tensor(s, run_one(s, lowered, x), TN_DIMS(2, 2), VALUES(10, 2, 30, 4), 0, "lowered too");
    tap_int(count_nodes(lowered, "scatter"), 1, "to a scatter, which file formats have");
    tn_scope_reset(s);
}

static tn_status layer(tn_scope *s, void *weight, tn_tensor *const *in, tn_tensor **out) {
    *out = tn_linear(s, in[0], weight, TN_NONE);
    return tn_scope_status(s);
}

/* Packed weights are a backend's own memory, which only the C library counts. -1 if it does not. */
static int64_t allocated_bytes(void) {
#if defined __GLIBC__ && 100 * __GLIBC__ + __GLIBC_MINOR__ >= 233
    struct mallinfo2 heap = mallinfo2();
    if (heap.uordblks + heap.hblkhd >= CACHE_BYTES) return (int64_t)(heap.uordblks + heap.hblkhd);
#endif
    return -1;
}

static void check_growth(int64_t before, const char *name) {
    int64_t growth = allocated_bytes() - before;
    if (before < 0)
        tap_skip(name, "this allocator has no figures");
    else if (!tap_ok(growth < CACHE_BYTES, "%s", name))
        tap_note("they took %lld bytes more than one", (long long)growth);
}

static void test_shared_weights(tn_scope *s) {
    tn_tensor *weight = tn_randn(s, TN_F32, TN_DIMS(2 * ROWS, COLUMNS)), *y;
    tn_tensor *x = tn_randn(s, TN_F32, TN_DIMS(8, COLUMNS));
    tn_tensor *expected = tn_linear(s, x, weight, TN_NONE);
    tn_function *f = tn_capture(s, layer, weight, 1, 1);
    int64_t before = 0;
    for (int rows = 1; rows <= 8; rows++) {
        tn_function_call(s, f, (tn_tensor *[]){tn_narrow(s, x, 0, 0, rows)}, 1, &y, 1);
        if (rows == 1) before = allocated_bytes();
    }
    check_growth(before, "the plans of a function share its weights");
    tap_ok(tn_allclose(s, y, expected, 1e-3, 1e-3, false), "and give its results");

    tn_scope *r = tn_record(s), *first = tn_scope_new(s);
    tn_set_from_double(s, weight, TN_DIMS(-1, -1), 100);
    layer(r, weight, (tn_tensor *[]){tn_input(r, "x", TN_F32, tn_shape(x), 0)}, &y);
    tn_graph *graph = graph_of(s, r, y);
    tn_plan *plan = tn_plan_new(first, graph, NULL);
    before = allocated_bytes();
    for (int i = 0; i < 4; i++) plan = tn_plan_new(s, graph, NULL);
    check_growth(before, "and so do those of a graph");
    tn_scope_free(first);
    tap_ok(tn_allclose(s, run_one(s, plan, x), tn_linear(s, x, weight, TN_NONE), 1e-3, 1e-3, false),
           "which outlive the first plan, and differ if one element does");
    tn_scope_reset(s);
}

static int64_t bytes_on_template(tn_scope *s) {
    tn_device_usage usage = {.size = sizeof usage};
    tn_device_get_usage(s, "template", &usage);
    return (int64_t)usage.bytes_in_use;
}

static tn_status scale(tn_scope *s, void *weight, tn_tensor *const *in, tn_tensor **out) {
    *out = tn_sum(s, tn_mul(s, in[0], weight), TN_DIMS(), false);
    return tn_scope_status(s);
}

static void test_weights_on_a_device(tn_scope *s) {
    tn_plugin_load(s, tap_build_path("tests/conformance/.libs/template.so"));
    tn_tensor *weight = tn_ones(s, TN_F32, TN_DIMS(ROWS, COLUMNS)), *y;
    tn_tensor *inputs[] = {tn_scalar(s, 2, TN_F32), tn_full(s, 3, TN_F32, TN_DIMS(1))};
    tn_scope *there = tn_scope_new(s);
    tn_scope_set_device(there, "template");
    tn_function *f = tn_capture(there, scale, weight, 1, 1);
    for (int i = 0; i < 2; i++) tn_function_plan(there, f, &inputs[i], 1);
    tap_int(bytes_on_template(s) / CACHE_BYTES, 1,
            "two plans have one copy of a weight on a device");
    tn_function_call(there, f, &inputs[1], 1, &y, 1);
    tap_tensor(there, y, TN_DIMS(), VALUES(3 * ROWS * COLUMNS), 0, "which the second reads");
    tn_scope_free(there);
    tap_int(bytes_on_template(s), 0, "and which goes with them");
    tn_scope_reset(s);
}

typedef struct model {
    tn_map *weights;
    tn_optimizer *optimizer;
} model;

static tn_status step(tn_scope *s, void *context, tn_tensor *const *in, tn_tensor **out) {
    const model *m = context;
    tn_tensor *x = in[0];
    for (int i = 0; i < tn_map_count(m->weights); i++)
        x = tn_add(s, x, tn_map_tensor(m->weights, i));
    tn_backward(s, *out = tn_sum(s, x, TN_DIMS(), false));
    return tn_optimizer_step(s, m->optimizer);
}

/* The least processor time of several steps, for each parameter. */
static double time_per_parameter(tn_scope *s, int count) {
    model m = {.weights = tn_map_new(s)};
    for (int i = 0; i < count; i++) {
        char name[16];
        snprintf(name, sizeof name, "w%d", i);
        tn_map_set(s, m.weights, name, tn_require_grad(s, tn_ones(s, TN_F32, TN_DIMS(4))));
    }
    m.optimizer = tn_optimizer_new(s, "adam", m.weights, NULL, 0);
    tn_function *f = tn_capture(s, step, &m, 1, 1);
    tn_tensor *x = tn_ones(s, TN_F32, TN_DIMS(4)), *loss;
    double least = 0;
    for (int i = 0; i < 6; i++) {
        clock_t start = clock();
        tn_function_call(s, f, &x, 1, &loss, 1);
        double taken = (double)(clock() - start);
        if (i == 0 || taken < least) least = taken;
    }
    return least / count;
}

/* Were it quadratic, the ratio would be near 30. */
static void test_linear_step(tn_scope *s) {
    double few = time_per_parameter(s, 100), ratio = time_per_parameter(s, 3000) / few;
    if (!tap_ok(tn_scope_status(s) == TN_OK && ratio < 8, "a step is linear in its parameters"))
        tap_note("each of 3000 took %g times as long as each of 100 %s", ratio,
                 tn_scope_message(s));
    tn_scope_reset(s);
}

int main(void) {
    tn_scope *s = tn_scope_new(NULL);
    test_slices(s);
    test_graph_of_slices(s);
    test_shared_weights(s);
    test_weights_on_a_device(s);
    test_linear_step(s);
    tn_scope_free(s);
    return tap_done();
}
