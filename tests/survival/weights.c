/* A graph and its plan hold a model's weights once, and the graph's are still there to be read. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include <tenon/plugin.h>

#include "tests/tap.h"

/* Sizes that fill no vector or strip. The last layer alone is enough for a shared store. */
enum { WEIGHTS = 4, FILTERS = 138, FLAT = FILTERS * 4, HIDDEN = 1031, CLASSES = 2051, THREADS = 3 };

typedef struct model {
    tn_tensor *weights[WEIGHTS], *x, *y;
    int64_t bytes;
    char *path;
} model;

static tn_tensor *forward(tn_scope *s, const model *m, tn_tensor *x) {
    x = tn_conv2d(s, x, m->weights[0], TN_NONE, TN_DIMS(2), TN_DIMS(), TN_DIMS(), 2);
    x = tn_matmul(s, tn_reshape(s, x, TN_DIMS(1, FLAT)), m->weights[1]);
    x = tn_linear(s, tn_matmul(s, x, m->weights[2]), m->weights[2], TN_NONE); /* tied */
    return tn_linear(s, x, m->weights[3], TN_NONE);
}

static model make_model(tn_scope *s) {
    const tn_dims shapes[] = {TN_DIMS(FILTERS, 35, 3, 3), TN_DIMS(FLAT, HIDDEN),
                              TN_DIMS(HIDDEN, 67), TN_DIMS(CLASSES, HIDDEN)};
    model m = {.x = tn_randn(s, TN_F32, TN_DIMS(1, 70, 5, 5)),
               .path = strdup(tap_scratch_path("m.onnx"))};
    for (int i = 0; i < WEIGHTS; i++) {
        m.weights[i] = tn_mul(s, tn_randn(s, TN_F32, shapes[i]), tn_float(s, 0.04));
        m.bytes += 4 * tn_numel(m.weights[i]);
    }
    m.y = forward(s, &m, m.x);
    tn_scope *r = tn_record(s);
    tn_output(r, "y", forward(r, &m, tn_input(r, "x", TN_F32, tn_shape(m.x), 0)));
    tn_graph_save(s, m.path, tn_graph_finish(s, r));
    return m;
}

static int64_t bytes_in_use(tn_scope *s) {
    tn_device_usage usage = {.size = sizeof usage};
    tn_device_get_usage(s, "cpu", &usage);
    return (int64_t)usage.bytes_in_use;
}

static bool runs_right(tn_scope *s, const model *m, tn_plan *plan) {
    tn_tensor *y = NULL;
    tn_plan_run(s, plan, &m->x, 1, &y, 1);
    return tn_allclose(s, y, m->y, 1e-3, 1e-4, false);
}

/* Each way to read a constant says whether it is `expected`, which has the same layout. */
typedef bool reader(tn_scope *s, tn_tensor *t, tn_tensor *expected);

static bool by_pointer(tn_scope *s, tn_tensor *t, tn_tensor *expected) {
    (void)s;
    return memcmp(tn_data_ptr(t), tn_data_ptr(expected), 4 * (size_t)tn_numel(t)) == 0;
}

static bool by_copy(tn_scope *s, tn_tensor *t, tn_tensor *expected) {
    tn_tensor *copy = tn_empty_host(s, TN_F32, tn_shape(t));
    tn_to_host(s, t, tn_data_ptr(copy), 4 * (size_t)tn_numel(t), TN_F32);
    return by_pointer(s, copy, expected);
}

static bool by_kernel(tn_scope *s, tn_tensor *t, tn_tensor *expected) {
    return by_pointer(s, tn_neg(s, tn_neg(s, t)), expected);
}

static bool by_element(tn_scope *s, tn_tensor *t, tn_tensor *expected) {
    tn_dims middle = tn_shape(t);
    for (int d = 0; d < middle.rank; d++) middle.size[d] /= 2;
    return tn_get_as_double(s, t, middle) == tn_get_as_double(s, expected, middle);
}

static bool by_printing(tn_scope *s, tn_tensor *t, tn_tensor *expected) {
    const char *text = tn_tensor_text(s, t, NULL);
    return text && strcmp(text, tn_tensor_text(s, expected, NULL)) == 0;
}

static bool by_saving(tn_scope *s, tn_tensor *t, tn_tensor *expected) {
    tn_save(s, tap_scratch_path("w.npy"), t);
    return tn_equal(s, tn_load(s, tap_scratch_path("w.npy")), expected);
}

/* How many of the model's weights the graph has, by this reader. */
static int count_intact(tn_scope *s, const model *m, const tn_graph *graph, reader *read) {
    int count = 0;
    for (int i = 0; i < WEIGHTS; i++) {
        bool found = false;
        for (int j = 0; j < tn_graph_value_count(graph) && !found; j++) {
            const tn_value *value = tn_graph_value(graph, j);
            tn_dims shape = tn_shape(m->weights[i]);
            found = value->constant && tn_dims_equal(&value->shape, &shape) &&
                    read(s, value->constant, m->weights[i]);
        }
        count += found;
    }
    return count;
}

static void test_readers(tn_scope *parent, const model *m, const char *backend) {
    static const struct {
        const char *name;
        reader *read;
    } ways[] = {{"a pointer", by_pointer},  {"a copy", by_copy},       {"a kernel", by_kernel},
                {"an element", by_element}, {"printing", by_printing}, {"saving", by_saving}};
    for (size_t i = 0; i < sizeof ways / sizeof *ways; i++) {
        tn_scope *s = tn_scope_new(parent);
        tn_scope_set_backends(s, backend);
        tn_graph *graph = tn_graph_load(s, m->path);
        tn_plan *plan = tn_plan_new(s, graph, NULL);
        if (i % 2) tn_drop(s, plan);
        tap_int(count_intact(s, m, graph, ways[i].read), WEIGHTS,
                "after %s has planned it, %s finds the graph's weights", backend, ways[i].name);
        tn_scope_free(s);
    }
}

static void test_memory(tn_scope *parent, const model *m, const char *backend, bool packs) {
    tn_scope *s = tn_scope_new(parent);
    tn_scope_set_backends(s, backend);
    int64_t before = bytes_in_use(s);
    tn_graph *graph = tn_graph_load(s, m->path);
    tn_plan *first = tn_plan_new(s, graph, NULL);
    /* Packed weights are not counted among the tensors. */
    int64_t most = (packs ? 0 : m->bytes) + m->bytes / 8;
    tap_ok(bytes_in_use(s) - before < most, "a graph and its %s plan hold the weights once",
           backend);
    tn_plan *second = tn_plan_new(s, graph, NULL);
    tap_ok(runs_right(s, m, first) && runs_right(s, m, second), "a second plan is right too");
    tn_graph_save(s, tap_scratch_path("again.onnx"), graph);
    tap_int(count_intact(s, m, tn_graph_load(s, tap_scratch_path("again.onnx")), by_copy), WEIGHTS,
            "the graph can be saved");
    tn_scope_free(s);
    tap_int(bytes_in_use(parent), before, "and all of it is given back");
}

static void test_pointer_stays(tn_scope *s, const model *m) {
    tn_graph *graph = tn_graph_load(s, m->path);
    const void *pointer = NULL;
    for (int i = 0; i < tn_graph_value_count(graph); i++) {
        tn_tensor *constant = tn_graph_value(graph, i)->constant;
        if (tn_numel(constant) == CLASSES * HIDDEN) pointer = tn_data_ptr(constant);
    }
    tn_plan_new(s, graph, NULL);
    tap_ok(pointer && !memcmp(pointer, tn_data_ptr(m->weights[3]), 4 * CLASSES * HIDDEN),
           "a pointer to a weight stays good when a plan packs that");
}

typedef struct planner {
    tn_scope *scope;
    const model *model;
    tn_graph *graph;
    bool reads, is_right;
} planner;

static void *plan_twice(void *context) {
    planner *p = context;
    for (int i = 0; i < 2; i++) {
        p->is_right &= runs_right(p->scope, p->model, tn_plan_new(p->scope, p->graph, NULL));
        if (p->reads) p->is_right &= count_intact(p->scope, p->model, p->graph, by_copy) == WEIGHTS;
    }
    return NULL;
}

static void test_threads(tn_scope *s, const model *m) {
    tn_graph *graph = tn_graph_load(s, m->path);
    planner planners[THREADS];
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) {
        planners[i] = (planner){tn_scope_new(s), m, graph, i == 0, true};
        pthread_create(&threads[i], NULL, plan_twice, &planners[i]);
    }
    int right = 0;
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        right += planners[i].is_right;
    }
    tap_int(right, THREADS, "threads plan and read one graph at once");
}

int main(void) {
    tn_scope *s = tn_scope_new(NULL);
    tn_scope_set_device(s, "cpu");
    model m = make_model(s);
    test_memory(s, &m, "simd", true);
    test_memory(s, &m, "reference", false);
    test_readers(s, &m, "simd");
    test_pointer_stays(s, &m);
    test_threads(s, &m);
    tap_succeeded(s, "none of that fails");
    free(m.path);
    tn_scope_free(s);
    return tap_done();
}
