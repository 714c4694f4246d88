/* A cancellation stops one long kernel, and spoils nothing that is used later.
 *
 * Each job below would take seconds or more. The delay is counted in the process's own CPU time,
 * with room for slow builds; --time prints it by the clock. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include <tenon/plugin.h>

#include "tests/tap.h"

enum { START_US = 20 * 1000, OPERANDS = 3 };
static const double most_seconds = 1;

static double seconds(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

typedef tn_tensor *work(tn_scope *s, tn_tensor *const *x);

static tn_tensor *multiply(tn_scope *s, tn_tensor *const *x) { return tn_matmul(s, x[0], x[1]); }

static tn_tensor *convolve(tn_scope *s, tn_tensor *const *x) {
    int64_t groups = tn_size(x[0], 1) / tn_size(x[1], 1);
    return tn_conv2d(s, x[0], x[1], TN_NONE, TN_DIMS(), TN_DIMS(), TN_DIMS(), groups);
}

static tn_tensor *spread(tn_scope *s, tn_tensor *const *x) {
    return tn_apply(s, "conv_transpose", x, 2, NULL, 0);
}

static tn_tensor *attend(tn_scope *s, tn_tensor *const *x) {
    return tn_scaled_dot_product_attention(s, x[0], x[0], x[0], TN_NONE, false, 0, false);
}

static tn_tensor *recur(tn_scope *s, tn_tensor *const *x) {
    tn_tensor *outputs[3];
    tn_attr kind = tn_attr_string("kind", "lstm");
    tn_call(s, tn_op_find("recurrent"), x, 3, &kind, 1, outputs, 3);
    return outputs[0];
}

static tn_tensor *sort(tn_scope *s, tn_tensor *const *x) { return tn_argsort(s, x[0], -1, false); }

static tn_tensor *top_half(tn_scope *s, tn_tensor *const *x) {
    return tn_topk(s, x[0], tn_size(x[0], -1) / 2, -1, true, true, NULL);
}

static tn_tensor *sum(tn_scope *s, tn_tensor *const *x) {
    return tn_sum(s, tn_expand(s, x[0], TN_DIMS(1 << 20, -1)), TN_DIMS(), false);
}

static tn_tensor *pool(tn_scope *s, tn_tensor *const *x) {
    tn_attr kernel = tn_attr_ints("kernel", (int64_t[]){200, 200}, 2);
    return tn_apply(s, "max_pool", x, 1, &kernel, 1);
}

static tn_tensor *transform(tn_scope *s, tn_tensor *const *x) {
    return tn_apply(s, "fft", x, 1, NULL, 0);
}

static tn_tensor *determinant(tn_scope *s, tn_tensor *const *x) { return tn_det(s, x[0]); }

/* Rows that overlap, so that a small operand gives a large copy. */
static tn_tensor *lay_out(tn_scope *s, tn_tensor *const *x) {
    return tn_contiguous(s, tn_transpose(s, tn_unfold(s, x[0], 0, 1 << 14, 1), 0, 1));
}

typedef struct long_job {
    const char *name;
    work *run;
    tn_dims shapes[OPERANDS]; /* of its operands; a rank of 0 ends them */
    bool on_blas;
} long_job;

static const long_job jobs[] = {
    {"a product", multiply, {{2, {4096, 4096}}, {3, {2, 4096, 4096}}}, true},
    {"a convolution", convolve, {{4, {1, 64, 256, 256}}, {4, {64, 64, 51, 51}}}, true},
    {"a depthwise one", convolve, {{4, {1, 16, 600, 600}}, {4, {16, 1, 201, 201}}}, false},
    {"a transposed one", spread, {{4, {1, 256, 64, 64}}, {4, {256, 16, 41, 41}}}, false},
    {"attention", attend, {{4, {1, 1, 65536, 32}}}, false},
    {"a recurrent layer", recur, {{3, {4096, 1, 1}}, {2, {8192, 1}}, {2, {8192, 2048}}}, false},
    {"a sort", sort, {{1, {1 << 23}}}, false},
    {"topk", top_half, {{1, {1 << 24}}}, false},
    {"a sum", sum, {{2, {1, 1 << 18}}}, false},
    {"pooling", pool, {{4, {1, 16, 600, 600}}}, false},
    {"a Fourier transform", transform, {{3, {2, 4000037, 2}}}, false},
    {"a contiguous copy", lay_out, {{1, {1 << 15}}}, false},
    {"a determinant", determinant, {{2, {3000, 3000}}}, false}};

typedef struct watchdog {
    tn_scope *scope;
    double cpu_time, wall_time;
} watchdog;

static void *watch(void *context) {
    watchdog *w = context;
    usleep(START_US);
    w->cpu_time = seconds(CLOCK_PROCESS_CPUTIME_ID);
    w->wall_time = seconds(CLOCK_MONOTONIC);
    tn_scope_cancel(w->scope);
    return NULL;
}

static tn_plan *plan_of(tn_scope *s, const long_job *j, tn_tensor *const *operands, int count) {
    tn_scope *r = tn_record(s);
    tn_tensor *x[OPERANDS];
    for (int i = 0; i < count; i++)
        x[i] = tn_input(r, (const char *[]){"a", "b", "c"}[i], TN_F32, tn_shape(operands[i]), 0);
    tn_output(r, "y", j->run(r, x));
    return tn_plan_new(s, tn_graph_finish(s, r), NULL);
}

/* Eagerly on one thread, or as a plan on two. */
static void test_job(tn_scope *parent, const long_job *j, tn_tensor *const *x, int count,
                     const char *backend, bool planned, bool prints) {
    tn_scope *s = tn_scope_new(parent);
    tn_scope_set_backends(s, backend);
    tn_scope_set_threads(s, planned ? 2 : 1);
    tn_plan *plan = planned ? plan_of(s, j, x, count) : NULL;
    watchdog w = {.scope = s};
    pthread_t thread;
    pthread_create(&thread, NULL, watch, &w);
    tn_tensor *y;
    if (planned)
        tn_plan_run(s, plan, x, count, &y, 1);
    else
        y = j->run(s, x);
    double cpu_time = seconds(CLOCK_PROCESS_CPUTIME_ID), wall_time = seconds(CLOCK_MONOTONIC);
    pthread_join(thread, NULL);
    if (!tap_ok(!y && tn_scope_status(s) == TN_ERROR_CANCELLED &&
                    cpu_time - w.cpu_time < most_seconds,
                "%s stops on %s, %s", j->name, backend, planned ? "in a plan" : "eagerly") ||
        prints)
        tap_note("after %.3f s: %s", wall_time - w.wall_time, tn_scope_message(s));
    tn_scope_free(s);
}

/* No kernel counts these numbers. */
static void test_counting(tn_scope *parent) {
    tn_scope *s = tn_scope_new(parent);
    watchdog w = {.scope = s};
    pthread_t thread;
    pthread_create(&thread, NULL, watch, &w);
    tn_tensor *y = tn_linspace(s, 0, 1, 1 << 29, TN_F16);
    double cpu_time = seconds(CLOCK_PROCESS_CPUTIME_ID);
    pthread_join(thread, NULL);
    tap_ok(!y && tn_scope_status(s) == TN_ERROR_CANCELLED && cpu_time - w.cpu_time < most_seconds,
           "counting stops");
    tn_scope_free(s);
}

static bool has_backend(const char *name) {
    for (int i = 0; tn_backend_at(i); i++)
        if (strcmp(tn_backend_at(i)->name, name) == 0) return !tn_backend_at(i)->problem;
    return false;
}

static void test_jobs(tn_scope *s, bool prints) {
    static const char *const backends[] = {"simd", "reference", "openblas"};
    bool has_blas = has_backend("openblas");
    if (!has_blas) tap_skip("openblas stops", "it is not installed");
    for (const long_job *j = jobs; j < jobs + sizeof jobs / sizeof *jobs; j++, tn_scope_reset(s)) {
        tn_tensor *x[OPERANDS];
        int count = 0;
        for (; count < OPERANDS && j->shapes[count].rank; count++)
            x[count] = tn_rand(s, TN_F32, j->shapes[count]);
        for (int i = 0; i < (j->on_blas && has_blas ? 6 : 4); i++)
            test_job(s, j, x, count, backends[i / 2], i % 2, prints);
    }
}

/* BLAS cannot be interrupted, so this product is cut across and along its depth. Small integers
 * make the sums exact in any order. */
static void test_cut_product(tn_scope *parent) {
    enum { ROWS = 1300, DEPTH = 801, COLUMNS = 1201 };
    tn_scope *s = tn_scope_new(parent);
    tn_tensor *x = tn_randint(s, -4, 5, TN_F32, TN_DIMS(ROWS, DEPTH));
    tn_tensor *weight = tn_randint(s, -4, 5, TN_F32, TN_DIMS(COLUMNS, DEPTH));
    tn_tensor *bias = tn_randint(s, -4, 5, TN_F32, TN_DIMS(COLUMNS));
    tn_scope_set_backends(s, "simd");
    tn_tensor *expected = tn_linear(s, x, weight, TN_NONE);
    tn_scope_set_backends(s, "openblas");
    tn_scope_set_threads(s, 1);
    tap_ok(tn_equal(s, tn_linear(s, x, weight, TN_NONE), expected) &&
               tn_equal(s, tn_linear(s, x, weight, bias), tn_add(s, expected, bias)),
           "a product that is cut into short calls of BLAS is whole");
    tn_scope_free(s);
}

/* A vendor's kernel for `neg`, whose first task cancels the scope. */
static atomic_int tasks_run;
static bool cancels;

static void negate_one(void *context, int64_t index, int worker) {
    (void)worker;
    const tn_job *job = context;
    if (cancels && tasks_run++ == 0) tn_scope_cancel(job->scope);
    ((float *)job->outputs[0]->data)[index] = -((const float *)job->inputs[0]->data)[index];
}

static tn_status negate(tn_job *job) {
    tn_job_parallel(job, tn_dims_product(&job->outputs[0]->shape), negate_one, job);
    return TN_OK;
}

static void cancel_in_next_neg(tn_scope *s) {
    tn_scope_clear_error(s);
    cancels = true;
    tasks_run = 0;
}

static void test_vendor(tn_scope *s) {
    tn_tensor *x = tn_ones(s, TN_F32, TN_DIMS(3));
    cancel_in_next_neg(s);
    tap_ok(!tn_neg(s, x) && tasks_run == 1, "a vendor's tasks stop, and there is no result");
    tap_failed(s, TN_ERROR_CANCELLED, "neg", "the call reports it");
    cancel_in_next_neg(s);
    tap_ok(tn_neg_(s, x) == x, "an update in place finishes");
    tn_scope_clear_error(s);
    tap_tensor(s, x, TN_DIMS(3), VALUES(-1, -1, -1), 0, "and is whole");
}

static void test_variables(tn_scope *s) {
    tn_tensor *a = tn_ones(s, TN_F32, TN_DIMS(3)), *b = tn_ones(s, TN_F32, TN_DIMS(3));
    tn_scope *r = tn_record(s);
    tn_neg_(r, tn_variable(r, a));
    tn_neg_(r, tn_variable(r, b));
    tn_plan *plan = tn_plan_new(s, tn_graph_finish(s, r), NULL);
    cancel_in_next_neg(s);
    double sign = tn_plan_run(s, plan, NULL, 0, NULL, 0) == TN_OK ? -1 : 1;
    tn_scope_clear_error(s);
    cancels = false;
    tn_plan_run(s, plan, NULL, 0, NULL, 0);
    tap_tensor(s, tn_cat(s, (tn_tensor *[]){a, b}, 2, 0), TN_DIMS(6),
               VALUES(-sign, -sign, -sign, -sign, -sign, -sign), 0,
               "a cancelled run updates all of its variables or none, as its status says");
}

static void *cancel_soon(void *context) {
    watchdog *w = context;
    usleep((useconds_t)(w->wall_time * 1e6));
    tn_scope_cancel(w->scope);
    return NULL;
}

/* Wherever in packing or running the cancellation lands, the next try must be right. */
static void test_packing(tn_scope *s) {
    enum { WIDTH = 2048, TRIES = 16 };
    tn_scope *r = tn_record(s);
    tn_tensor *x = tn_ones(s, TN_F32, TN_DIMS(1, WIDTH)), *y = NULL;
    tn_output(r, "y",
              tn_matmul(r, tn_input(r, "x", TN_F32, tn_shape(x), 0),
                        tn_ones(s, TN_F32, TN_DIMS(WIDTH, WIDTH))));
    tn_graph_save(s, tap_scratch_path("m.onnx"), tn_graph_finish(s, r));
    int right = 0;
    for (int i = 0; i < TRIES; i++) {
        tn_scope *own = tn_scope_new(s);
        tn_graph *graph = tn_graph_load(own, tap_scratch_path("m.onnx"));
        watchdog w = {.scope = own, .wall_time = i * 0.0003};
        pthread_t thread;
        pthread_create(&thread, NULL, cancel_soon, &w);
        tn_plan *plan = tn_plan_new(own, graph, NULL);
        tn_plan_run(own, plan, &x, 1, &y, 1);
        pthread_join(thread, NULL);
        tn_scope_clear_error(own);
        tn_plan_run(own, plan ? plan : tn_plan_new(own, graph, NULL), &x, 1, &y, 1);
        right += tn_allclose(own, y, tn_full(own, WIDTH, TN_F32, tn_shape(x)), 0, 0, false);
        tn_scope_free(own);
    }
    tap_int(right, TRIES, "a cancelled plan leaves no half-packed weights");
}

int main(int argc, char **argv) {
    static const tn_kernel kernel = {sizeof kernel, "neg", TN_DTYPE_BIT(TN_F32), .run = negate};
    static const tn_kernel *const kernels[] = {&kernel, NULL};
    static const tn_backend backend = {sizeof backend, "vendor", .kernels = kernels};
    static const tn_backend *const backends[] = {&backend, NULL};
    static const tn_plugin plugin = {TN_PLUGIN_HEAD, "vendor", "1", .backends = backends};
    tn_scope *s = tn_scope_new(NULL);
    tn_scope_set_device(s, "cpu");
    tn_plugin_register(s, &plugin);
    test_jobs(s, argc > 1 && strcmp(argv[1], "--time") == 0);
    if (has_backend("openblas")) test_cut_product(s);
    test_counting(s);
    test_packing(s);
    tn_scope_set_backends(s, "vendor");
    tn_scope_set_threads(s, 1);
    test_vendor(s);
    test_variables(s);
    tap_succeeded(s, "none of the rest fails");
    tn_scope_free(s);
    return tap_done();
}
