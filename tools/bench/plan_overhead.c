/* What a plan's run costs beyond its kernels: the time of a step, and the allocations of a run.
 *
 *   plan_overhead              chains of 1,000 unfused steps on 16 numbers, by each way of running
 *   plan_overhead MODEL DIMS   allocations of a model's steady run; DIMS is like "batch=1"
 *
 * The backend `idle` has kernels that do nothing, so all of its time is overhead. Allocations are
 * counted by standing in for glibc's functions. */
#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tenon/plugin.h>
#include <tenon/tenon.h>
#include <time.h>

enum { STEPS = 1000, WIDTH = 16, WARM_RUNS = 8, RUNS = 20, ROUNDS = 50, MOST_PORTS = 16 };

static atomic_long allocations;

/* NOLINTBEGIN */
void *__libc_malloc(size_t bytes);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *memory, size_t bytes);
void *__libc_memalign(size_t alignment, size_t bytes);

TN_API void *malloc(size_t bytes) {
    allocations++;
    return __libc_malloc(bytes);
}

TN_API void *calloc(size_t count, size_t size) {
    allocations++;
    return __libc_calloc(count, size);
}

TN_API void *realloc(void *memory, size_t bytes) {
    allocations++;
    return __libc_realloc(memory, bytes);
}

TN_API int posix_memalign(void **memory, size_t alignment, size_t bytes) {
    allocations++;
    *memory = __libc_memalign(alignment, bytes);
    return *memory ? 0 : ENOMEM;
}
/* NOLINTEND */

static tn_status do_nothing(tn_job *job) {
    (void)job;
    return TN_OK;
}

static void register_idle_backend(tn_scope *s) {
    static const tn_kernel add = {sizeof add, "add", TN_DTYPES_FLOAT, .flags = TN_KERNEL_STRIDED,
                                  .run = do_nothing};
    static const tn_kernel *const kernels[] = {&add, NULL};
    static const tn_backend backend = {sizeof backend, "idle", .kernels = kernels};
    static const tn_backend *const backends[] = {&backend, NULL};
    static const tn_plugin plugin = {TN_PLUGIN_HEAD, "idle", "1.0", .backends = backends};
    tn_plugin_register(s, &plugin);
}

typedef struct workload {
    tn_plan *plan;
    tn_function *function;
    bool writes_into;
    int input_count, output_count;
    tn_tensor *inputs[MOST_PORTS], *outputs[MOST_PORTS];
} workload;

static void run(tn_scope *s, workload *w) {
    tn_tensor *outputs[MOST_PORTS];
    uint64_t mark = tn_mark(s);
    if (w->function)
        tn_function_call(s, w->function, w->inputs, w->input_count, outputs, w->output_count);
    else if (w->writes_into)
        tn_plan_run_into(s, w->plan, w->inputs, w->input_count, w->outputs, w->output_count);
    else
        tn_plan_run(s, w->plan, w->inputs, w->input_count, outputs, w->output_count);
    tn_drop_since(s, mark, NULL);
}

static double now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

/* The best round counts, since a busy host only ever adds time. */
static void measure(tn_scope *s, const char *backend, const char *name, workload *w, int steps) {
    for (int i = 0; i < WARM_RUNS; i++) run(s, w);
    long before = allocations;
    double best = 1e18;
    for (int round = 0; round < ROUNDS; round++) {
        double start = now_ns();
        for (int i = 0; i < RUNS; i++) run(s, w);
        double each = (now_ns() - start) / RUNS;
        if (each < best) best = each;
    }
    double count = (double)(allocations - before) / (ROUNDS * RUNS);
    if (tn_scope_status(s) == TN_OK)
        printf("%-8s %-28s %6d %12.0f %10.1f %12.1f\n", backend, name, steps, best, best / steps,
               count);
}

static tn_status add_many_times(tn_scope *s, void *context, tn_tensor *const *inputs,
                                tn_tensor **outputs) {
    outputs[0] = inputs[0];
    for (int i = 0; i < *(const int *)context; i++) outputs[0] = tn_add(s, outputs[0], inputs[0]);
    return tn_scope_status(s);
}

/* With `reshapes`, each sum is also reshaped by sizes that the graph computes. */
static tn_plan *plan_chain(tn_scope *s, int length, bool reshapes) {
    tn_scope *r = tn_record(s);
    tn_tensor *x = tn_input(r, "x", TN_F32, TN_DIMS(TN_UNKNOWN, TN_UNKNOWN), 0), *y = x;
    for (int i = 0; i < length; i++) {
        y = tn_add(r, y, x);
        if (!reshapes) continue;
        tn_tensor *flipped = tn_transpose(r, y, 0, 1);
        y = tn_apply(r, "reshape", (tn_tensor *[]){flipped, tn_shape_tensor(r, y)}, 2, NULL, 0);
    }
    tn_output(r, "y", y);
    tn_plan_options options = {sizeof options, .skip_passes = "claim"};
    return tn_plan_new(s, tn_graph_finish(s, r), &options);
}

static void measure_chains(tn_scope *s, const char *backend) {
    tn_scope_set_backends(s, backend);
    workload w = {.input_count = 1, .output_count = 1};
    w.inputs[0] = tn_zeros(s, TN_F32, TN_DIMS(1, WIDTH));
    w.outputs[0] = tn_zeros(s, TN_F32, TN_DIMS(1, WIDTH));
    w.plan = plan_chain(s, 1, false);
    measure(s, backend, "tn_plan_run", &w, 1);
    w.plan = plan_chain(s, STEPS, false);
    measure(s, backend, "tn_plan_run", &w, STEPS);
    w.writes_into = true;
    measure(s, backend, "tn_plan_run_into", &w, STEPS);
    w.writes_into = false;
    w.plan = plan_chain(s, STEPS, true);
    measure(s, backend, "with 3,000 views and shapes", &w, STEPS);
    if (strcmp(backend, "idle") != 0) return; /* it would fuse the chain */
    w.function = tn_capture(s, add_many_times, &(int){STEPS}, 1, 1);
    measure(s, backend, "tn_function_call", &w, STEPS);
}

static void measure_model(tn_scope *s, const char *path, const char *dims) {
    tn_plan_options options = {sizeof options, .dims = dims};
    workload w = {.plan = tn_plan_new(s, tn_graph_load(s, path), &options)};
    const tn_graph *graph = tn_plan_graph(w.plan);
    w.input_count = tn_graph_input_count(graph);
    w.output_count = tn_graph_output_count(graph);
    if (w.input_count > MOST_PORTS || w.output_count > MOST_PORTS)
        tn_fail(s, TN_ERROR_ARGUMENT, "the model has over %d inputs or outputs", MOST_PORTS);
    for (int i = 0; i < w.input_count && tn_scope_status(s) == TN_OK; i++)
        w.inputs[i] = tn_ones(s, tn_graph_input(graph, i)->dtype, tn_graph_input(graph, i)->shape);
    int steps = 0;
    while (tn_plan_step(w.plan, steps)) steps++;
    measure(s, "default", "tn_plan_run", &w, steps);
}

int main(int argc, char **argv) {
    tn_scope *s = tn_scope_new(NULL);
    printf("%-8s %-28s %6s %12s %10s %12s\n", "backend", "run", "steps", "ns a run", "ns a step",
           "allocations");
    if (argc > 1) {
        measure_model(s, argv[1], argc > 2 ? argv[2] : NULL);
    } else {
        register_idle_backend(s);
        measure_chains(s, "idle");
        measure_chains(s, "simd");
    }
    bool failed = tn_scope_status(s) != TN_OK;
    if (failed) fprintf(stderr, "plan_overhead: %s\n", tn_scope_message(s));
    tn_scope_free(s);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
