/* What the core does for a graph compiler: partitions, static shapes, the cache, options, reasons
 * and timings; and for a device that computes in f16. */
#include <dirent.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <tenon/compiler.h>
#include <unistd.h>

#include "tests/core/plans.h"

/* The backends "fixed" and "open" run chains of reshapes and of sums with a number. */

typedef struct program {
    double total; /* of those numbers, times the option `gain` */
} program;

static atomic_int compilations, live_programs;
static int64_t compiled_elements;
static bool refuses_next_load;

static tn_status select_sums(tn_scope *s, tn_offer *offer) {
    const tn_matcher matcher = tn_matcher_of(offer);
    for (int32_t i = 0; i < tn_graph_node_count(matcher.graph); i++) {
        const tn_node *sum = tn_match_node(&matcher, i, "add");
        double number;
        if (sum && tn_match_number(matcher.graph, sum->inputs[1], 0, &number))
            tn_offer_select(offer, &i, 1, 1);
        else if (tn_match_node(&matcher, i, "reshape"))
            tn_offer_select(offer, &i, 1, 0);
        else if (tn_match_node(&matcher, i, NULL))
            tn_offer_decline(offer, i, "node %d is no sum", i);
    }
    return tn_scope_status(s);
}

static tn_status compile(tn_scope *s, int device, const tn_graph *graph, void **bytes,
                         size_t *count) {
    (void)device;
    const char *gain = tn_backend_option(s, "fixed.gain");
    compiled_elements = tn_dims_product(&tn_graph_input(graph, 0)->shape);
    if (compiled_elements == 13) return TN_ERROR_UNSUPPORTED;
    program *p = *bytes = tn_alloc(s, 1, *count = sizeof *p);
    const tn_node *node;
    for (int i = 0; p && (node = tn_graph_node(graph, i)); i++) {
        double number = 0;
        if (node->op == tn_op_find("add"))
            tn_match_number(graph, node->inputs[1], 0, &number);
        else if (node->op != tn_op_find("reshape"))
            tn_fail(s, TN_ERROR_PLUGIN, "it was given %s", tn_op_name(node->op));
        p->total += number * (gain ? strtod(gain, NULL) : 1);
    }
    compilations++;
    usleep(2000);
    return tn_scope_status(s);
}

static tn_status load(tn_scope *s, int device, const void *bytes, size_t count, void **loaded,
                      size_t *scratch_bytes) {
    (void)device;
    *scratch_bytes = 0;
    if (refuses_next_load) {
        refuses_next_load = false;
        return tn_fail(s, TN_ERROR_DEVICE, "the firmware is newer");
    }
    if ((*loaded = tn_alloc(s, 1, count))) {
        memcpy(*loaded, bytes, count);
        live_programs++;
    }
    return tn_scope_status(s);
}

static tn_status run(tn_job *job) {
    const program *p = job->prepared;
    const float *x = job->inputs[0]->data;
    for (int64_t i = 0; i < tn_dims_product(&job->outputs[0]->shape); i++)
        ((float *)job->outputs[0]->data)[i] = x[i] + (float)p->total;
    tn_job_add_timing(job, 1234, "sum of %g", p->total);
    return TN_OK;
}

static void unload(void *loaded) {
    live_programs--;
    tn_free(loaded);
}

/* The backend "half" negates, by a kernel, in f16. */
static tn_status negate(tn_job *job) {
    const float *x = job->inputs[0]->data;
    for (int64_t i = 0; i < tn_dims_product(&job->outputs[0]->shape); i++)
        ((float *)job->outputs[0]->data)[i] = -tn_f16_to_float(tn_f16_from_float(x[i]));
    return TN_OK;
}

static const tn_backend fixed = {
    sizeof fixed,
    "fixed",
    .options = "clock",
    .claim = select_sums,
    .plan_options = "gain",
    .compiler = &(const tn_compiler){sizeof(tn_compiler), true, 2, compile, load, run, unload}};
static const tn_backend open_sizes = {
    sizeof open_sizes, "open", .claim = select_sums,
    .compiler = &(const tn_compiler){sizeof(tn_compiler), false, 0, compile, load, run, unload}};
static const tn_backend half = {
    sizeof half, "half",
    .kernels = (const tn_kernel *const[]){&(const tn_kernel){sizeof(tn_kernel), "neg",
                                                             TN_DTYPE_BIT(TN_F32), .run = negate},
                                          NULL},
    .storage_dtype = TN_F16};
static const tn_plugin plugin = {TN_PLUGIN_HEAD, "mock", "1",
                                 (const tn_backend *const[]){&fixed, &open_sizes, &half, NULL},
                                 .formats = NULL};

static tn_tensor *plus(tn_scope *s, tn_tensor *x, double number) {
    return tn_add(s, x, tn_scalar(s, number, TN_F32));
}

/* x + 1 + `last`, for x of any length. */
static tn_graph *sums(tn_scope *s, double last) {
    tn_scope *r = tn_record(s);
    tn_tensor *x = tn_input(r, "x", TN_F32, TN_DIMS(TN_UNKNOWN), 0);
    tn_name_dim(r, x, 0, "length");
    return graph_of(s, r, plus(r, plus(r, x, 1), last));
}

/* The last result for so many zeros. */
static double result_for(tn_scope *s, tn_plan *plan, int64_t length) {
    tn_tensor *y = run_one(s, plan, tn_zeros(s, TN_F32, TN_DIMS(length)));
    return y ? tn_item_as_double(s, tn_select(s, tn_reshape(s, y, TN_DIMS(-1)), 0, -1)) : -1;
}

static int count_partitions(const tn_plan *plan) {
    int count = 0;
    for (int i = 0; tn_plan_step(plan, i); i++)
        count += strcmp(tn_plan_step(plan, i)->name, "partition") == 0;
    return count;
}

static const char *reason_for(const tn_plan *plan, const char *op) {
    const tn_node *node;
    for (int i = 0; (node = tn_graph_node(tn_plan_graph(plan), i)); i++)
        if (node->op == tn_op_find(op)) return tn_plan_declined(plan, i);
    return "no such node";
}

static void *run_rival(void *plan) {
    tn_scope *s = tn_scope_new(NULL);
    const bool is_right = result_for(s, plan, 77) == 3;
    tn_scope_free(s);
    return is_right ? plan : NULL;
}

static void test_shapes(tn_scope *s) {
    tn_plan *plan = tn_plan_new(s, sums(s, 2), NULL);
    tap_int(compilations, 0, "a static partition waits for its shapes");
    bool right = true;
    for (int i = 0; i < 24; i++) right &= result_for(s, plan, 1 + i % 3) == 3;
    tap_ok(right, "it is right on three shapes in turn");
    tap_int(compilations, 3, "and is compiled once for each");
    tap_int(compiled_elements, 3, "with the sizes known");

    pthread_t threads[4];
    for (int i = 0; i < 4; i++) pthread_create(&threads[i], NULL, run_rival, plan);
    for (int i = 0; i < 4; i++) {
        void *answer;
        pthread_join(threads[i], &answer);
        right &= answer != NULL;
    }
    tap_ok(right && compilations == 4, "four threads that bring one new shape compile it once");
    tap_ok(result_for(s, plan, 13) == 3, "a shape that the compiler declines runs node by node");
    for (int length = 100; length < 200; length++) result_for(s, plan, length);
    tap_ok(live_programs < 100, "the programs of a plan are bounded, however many shapes come");
    tn_drop(s, plan);
    tap_int(live_programs, 0, "and are unloaded with it");

    compilations = 0;
    tn_plan_new(s, sums(s, 2), &(tn_plan_options){sizeof(tn_plan_options), .dims = "length=5"});
    tap_int(compilations, 1, "known sizes are compiled with the plan");
    tn_scope_set_backends(s, "open");
    plan = tn_plan_new(s, sums(s, 2), NULL);
    tap_ok(result_for(s, plan, 2) == 3 && result_for(s, plan, 9) == 3 && compilations == 2 &&
               compiled_elements == TN_UNKNOWN,
           "without static shapes, one program serves all");
}

static void test_partitions(tn_scope *s) {
    tn_scope *r = tn_record(s);
    tn_tensor *x = tn_input(r, "x", TN_F32, TN_DIMS(TN_UNKNOWN), 0);
    x = plus(r, plus(r, tn_neg(r, plus(r, plus(r, x, 1), 2)), 4), 8);
    tn_plan *plan = tn_plan_new(s, graph_of(s, r, plus(r, tn_abs(r, x), 16)), NULL);
    tap_int(count_partitions(plan), 2, "declined nodes cut a graph into partitions");
    tap_ok(result_for(s, plan, 4) == 25, "which run in order");
    tap_text(reason_for(plan, "neg"), "fixed: node 2 is no sum", "a declined node has its reason");
    tap_ok(!reason_for(plan, "add"), "and one that was taken has none");
    tap_text(tn_plan_declined(plan, 6), "fixed: its partition would be worth 1, and the least is 2",
             "too small a partition is left, and says so");

    r = tn_record(s);
    x = plus(r, tn_input(r, "x", TN_F32, TN_DIMS(TN_UNKNOWN), 0), 1);
    tn_tensor *sizes[] = {tn_shape_tensor(r, tn_exp(r, x)), tn_ints(r, (int64_t[]){1}, 1)};
    x = tn_apply(r, "reshape", (tn_tensor *[]){x, tn_cat(r, sizes, 2, 0)}, 2, NULL, 0);
    plan = tn_plan_new(s, graph_of(s, r, plus(r, x, 2)), NULL);
    tap_ok(count_partitions(plan) == 1 && !tn_plan_step(plan, 1),
           "arithmetic on an inner value's sizes does not cut a static partition");
    tap_tensor(s, run_one(s, plan, FLOATS(s, TN_DIMS(2), 1, 2)), TN_DIMS(2, 1), VALUES(4, 5), 0,
               "the compiler sees only its result");
    tap_ok(result_for(s, plan, 13) == 3, "and it runs too if the compiler declines");

    r = tn_record(s);
    x = plus(r, tn_input(r, "x", TN_F32, TN_DIMS(6), 0), 1);
    x = tn_apply(r, "reshape", (tn_tensor *[]){x, tn_input(r, "to", TN_I64, TN_DIMS(2), 0)}, 2,
                 NULL, 0);
    plan = tn_plan_new(s, graph_of(s, r, plus(r, x, 2)), NULL);
    for (int64_t rows = 2; rows <= 3; rows++) {
        tn_tensor *y,
            *inputs[] = {tn_ones(s, TN_F32, TN_DIMS(6)), tn_ints(s, (int64_t[]){rows, -1}, 2)};
        tn_plan_run(s, plan, inputs, 2, &y, 1);
        tap_tensor(s, y, TN_DIMS(rows, 6 / rows), VALUES(4, 4, 4, 4, 4, 4), 0,
                   "a size that is fed is part of the shape, as %d", (int)rows);
    }
}

/* Whether a new plan gave `expected` for a vector of 5, and had to compile. */
static bool compiles(tn_scope *s, double last, tn_plan_options options, double expected) {
    const int before = compilations;
    options.size = sizeof options;
    if (!options.cache) options.cache = tap_scratch_path("cache");
    const double got = result_for(s, tn_plan_new(s, sums(s, last), &options), 5);
    if (got != expected) tn_fail(s, TN_ERROR_PLUGIN, "it gave %g for %g", got, expected);
    return compilations > before;
}

static const char *only_file(const char *folder) {
    static char path[4096];
    int count = 0;
    DIR *listing = opendir(folder);
    for (const struct dirent *entry; listing && (entry = readdir(listing));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0 && ++count)
            snprintf(path, sizeof path, "%s/%s", folder, entry->d_name);
    if (listing) closedir(listing);
    return count == 1 ? path : NULL;
}

static void test_cache(tn_scope *s) {
    const tn_plan_options plain = {0};
    tap_ok(compiles(s, 2, plain, 3), "an empty cache compiles");
    const char *path = only_file(tap_scratch_path("cache/fixed"));
    if (!tap_ok(path != NULL, "and then holds one file")) return;
    tap_ok(!compiles(s, 2, plain, 3), "the next plan loads it");
    tap_ok(!compiles(s, 2, (tn_plan_options){.dims = "length=5"}, 3),
           "so does one whose sizes are fixed to the same");

    int noticed = 0;
    enum { FILE_BYTES = 32 };
    for (long at = 0; at < FILE_BYTES; at++) {
        FILE *file = fopen(path, "r+b");
        const int byte = fseek(file, at, SEEK_SET) == 0 ? fgetc(file) : 0;
        if (fseek(file, at, SEEK_SET) == 0) fputc(byte ^ 0x10, file);
        fclose(file);
        noticed += compiles(s, 2, plain, 3);
    }
    tap_int(noticed, FILE_BYTES, "a change to any byte of it compiles again");
    tap_ok(truncate(path, FILE_BYTES - 1) == 0 && compiles(s, 2, plain, 3) &&
               truncate(path, 0) == 0 && compiles(s, 2, plain, 3),
           "so does a file that is cut short");
    refuses_next_load = true;
    tap_ok(compiles(s, 2, plain, 3), "and one that the backend will not load");
    tap_ok(!compiles(s, 2, plain, 3), "after which it is whole again");

    tap_ok(compiles(s, 4, plain, 5), "other weights are another program");
    tap_ok(compiles(s, 2, (tn_plan_options){.backend_options = "fixed.gain=10"}, 30),
           "so are other options, which reach the compiler");
    tap_ok(!compiles(s, 2, plain, 3), "and that plan alone");
    tap_ok(compiles(s, 2, (tn_plan_options){.precision = TN_PRECISION_FAST}, 3),
           "so is another precision");
    tap_ok(compiles(s, 2, (tn_plan_options){.cache = "off"}, 3), "the cache can be off");

    tn_compilations counts = {.size = sizeof counts};
    tn_plan *plan =
        tn_plan_new(s, sums(s, 2),
                    &(tn_plan_options){sizeof(tn_plan_options), .dims = "length=5", .cache = path});
    tn_plan_get_compilations(s, plan, &counts);
    tap_ok(result_for(s, plan, 5) == 3 && counts.compiled == 1 && counts.write_error,
           "a cache that cannot be written is reported, and stops nothing");
    tap_succeeded(s, "every plan gave its own result");

    compiles(s, 2, (tn_plan_options){.backend_options = "fixed.gian=2"}, 3);
    tap_failed(s, TN_ERROR_ARGUMENT, "its options are: clock gain", "an unknown option is refused");
    compiles(s, 2, (tn_plan_options){.backend_options = "fixed.clock=high"}, 3);
    tap_failed(s, TN_ERROR_ARGUMENT, "for the whole process", "so is one that no plan can set");
}

static void note_timing(void *context, const tn_event *event) {
    if (event->timing_count == 1) *(tn_timing *)context = event->timings[0];
}

static void test_timings(tn_scope *s) {
    tn_timing timing = {"", 0};
    tn_scope_set_observer(s, note_timing, &timing);
    result_for(s, tn_plan_new(s, sums(s, 2), NULL), 5);
    tap_ok(timing.duration_ns == 1234 && strcmp(timing.name, "sum of 3") == 0,
           "an observer gets the backend's own timings");
}

static void test_narrow(tn_scope *s) {
    tn_scope_set_backends(s, "half");
    tn_tensor *x = FLOATS(s, TN_DIMS(2), 2049, 1);
    tn_scope *r = tn_record(s);
    tn_graph *graph = graph_of(s, r, tn_neg(r, tn_input(r, "x", TN_F32, TN_DIMS(2), 0)));
    for (int turn = 0; turn < 3; turn++) {
        const bool fast = turn != 1;
        const char *name = fast ? "an f16 device takes f32 under fast" : "but not under exact";
        tn_scope_set_precision(s, fast ? TN_PRECISION_FAST : TN_PRECISION_EXACT);
        tn_plan *plan = tn_plan_new(s, graph, NULL);
        tap_tensor(s, tn_neg(s, x), TN_DIMS(2), VALUES(fast ? -2048 : -2049, -1), 0, "%s", name);
        tap_tensor(s, run_one(s, plan, x), TN_DIMS(2), VALUES(fast ? -2048 : -2049, -1), 0,
                   "%s, in a plan", name);
        if (!fast)
            tap_text(tn_plan_declined(plan, 0),
                     "half: it computes in f16, which takes TENON_PRECISION=fast",
                     "which says why");
    }
}

int main(void) {
    void (*const tests[])(tn_scope *) = {test_shapes, test_partitions, test_cache, test_timings,
                                         test_narrow};
    setenv("TENON_KERNEL_CACHE", "off", 1);
    tn_scope *root = tn_scope_new(NULL);
    tn_plugin_register(root, &plugin);
    tn_scope_set_backends(root, "fixed");
    for (size_t i = 0; i < sizeof tests / sizeof *tests; i++) {
        tn_scope *s = tn_scope_new(root);
        tests[i](s);
        tap_succeeded(s, "nothing else failed");
        tn_scope_free(s);
    }
    tn_scope_free(root);
    return tap_done();
}
