/* A plan that repeats its shapes runs as a CUDA graph, and gives what the CPU gives. */
#include <pthread.h>

#include "tests/cuda/emulated.h"

enum { RUNS = 4, THREADS = 3 };

typedef tn_tensor *network(tn_scope *r, tn_tensor *x);

static tn_scope *cpu;

static tn_tensor *weights(tn_dims shape) { return tn_randn(cpu, TN_F32, shape); }

static tn_tensor *layers(tn_scope *r, tn_tensor *x) {
    tn_tensor *y = tn_linear(r, x, weights(TN_DIMS(12, 8)), weights(TN_DIMS(12)));
    y = tn_matmul(r, tn_tanh(r, y), weights(TN_DIMS(12, 8)));
    return tn_softmax(r, tn_add(r, y, x), -1);
}

static tn_tensor *with_its_size(tn_scope *r, tn_tensor *x) {
    return tn_div(r, x, tn_select(r, tn_shape_tensor(r, x), 0, 0));
}

static tn_tensor *unchanged(tn_scope *r, tn_tensor *x) { return tn_transpose(r, x, 0, 1); }

/* More values at once than the arena would otherwise hold. */
static tn_tensor *crowded(tn_scope *r, tn_tensor *x) {
    enum { COUNT = 40 };
    tn_tensor *parts[COUNT], *wide = tn_expand(r, tn_slice(r, x, 0, 0, 1, 1), TN_DIMS(4200, 8));
    for (int i = 0; i < COUNT; i++) parts[i] = tn_add(r, wide, tn_int(r, i));
    return tn_cat(r, parts, COUNT, 0);
}

static tn_tensor *inverted(tn_scope *r, tn_tensor *x) {
    tn_tensor *gram = tn_matmul(r, tn_transpose(r, x, 0, 1), x);
    return tn_inv(r, tn_add(r, gram, tn_mul(r, tn_eye(r, 8, 8, TN_F32), tn_int(r, 50))));
}

static tn_tensor *selective(tn_scope *r, tn_tensor *x) {
    return tn_to(r, tn_nonzero(r, tn_relu(r, x)), TN_F32, NULL);
}

typedef struct subject {
    tn_plan *plan, *expected;
} subject;

static subject subject_of(tn_scope *s, network *build) {
    tn_scope *r = tn_record(cpu);
    tn_graph *graph =
        graph_of(cpu, r, build(r, tn_input(r, "x", TN_F32, TN_DIMS(TN_UNKNOWN, 8), 0)));
    return (subject){tn_plan_new(s, graph, NULL), tn_plan_new(cpu, graph, NULL)};
}

/* All the runs are queued before any result is read. Inputs come from both sides in turn. */
static bool agrees(tn_scope *s, subject one, int64_t rows) {
    tn_scope *host = scope_on("cpu");
    tn_tensor *inputs[RUNS], *outputs[RUNS];
    bool same = true;
    for (int i = 0; i < RUNS; i++) {
        inputs[i] = tn_randn(host, TN_F32, TN_DIMS(rows, 8));
        outputs[i] = run_one(s, one.plan, tn_to(s, inputs[i], TN_F32, i % 2 ? "cpu" : "cuda:0"));
    }
    for (int i = 0; i < RUNS; i++)
        same &= tn_allclose(host, on_cpu(s, outputs[i]), run_one(host, one.expected, inputs[i]),
                            1e-4, 1e-6, false);
    tn_scope_free(host);
    return same;
}

static bool replays(tn_scope *s, subject one, int64_t rows, long times) {
    long before = COUNTED(graph_launches);
    return agrees(s, one, rows) && COUNTED(graph_launches) - before == times;
}

static void observe(void *calls, const tn_event *event) {
    (void)event;
    ++*(int *)calls;
}

static void test_shapes(tn_scope *s) {
    subject one = subject_of(s, layers);
    tap_ok(replays(s, one, 5, RUNS - 1), "from its second run on, a plan is a graph");
    emulator_counts before = EMULATED(emulator_count)();
    tap_ok(replays(s, one, 5, RUNS) && COUNTED(graphs) == before.graphs &&
               COUNTED(products) == before.products &&
               COUNTED(launches) - before.launches <= 2 * RUNS,
           "beside which it only copies inputs and outputs");
    tap_ok(replays(s, one, 300, RUNS - 1) && replays(s, one, 5, RUNS) &&
               COUNTED(graphs) == before.graphs + 1,
           "other shapes get a graph of their own, and the first one stays");
    tn_device_trim(s, "cuda:0");
    tap_ok(replays(s, one, 5, RUNS - 1), "trimming frees the graph, and later runs make another");

    int calls = 0;
    tn_scope_set_observer(s, observe, &calls);
    tap_ok(replays(s, one, 5, 0) && calls > RUNS, "an observer sees each kernel instead");
    tn_scope_set_observer(s, NULL, NULL);
    conclude(s, replays(s, one, 5, RUNS), "and the graph comes back after it");
}

static uint64_t bytes_in_use(tn_scope *s) {
    tn_device_usage usage = {.size = sizeof usage};
    tn_device_get_usage(s, "cuda:0", &usage);
    return usage.bytes_in_use;
}

static void run_rows(tn_scope *s, subject one, int64_t rows) {
    uint64_t mark = tn_mark(s);
    run_one(s, one.plan, tn_zeros(s, TN_F32, TN_DIMS(rows, 8)));
    tn_drop_since(s, mark, NULL);
}

static void test_changing_shapes(tn_scope *s) {
    enum { SHAPES = 12, ROWS = 6000 };
    subject one = subject_of(s, layers);
    uint64_t start = bytes_in_use(s);
    for (int i = 0; i < 2; i++) run_rows(s, one, ROWS);
    uint64_t alone = bytes_in_use(s) - start;
    for (int i = 0; i < 2 * SHAPES; i++) run_rows(s, one, ROWS / 2 + i % SHAPES);
    emulator_counts before = EMULATED(emulator_count)();
    for (int i = 0; i < SHAPES; i++) run_rows(s, one, ROWS / 2 + i);
    tap_ok(COUNTED(graph_launches) == before.graph_launches + SHAPES &&
               COUNTED(graphs) == before.graphs,
           "a dozen shapes that come in turns are all replayed");
    tap_ok(bytes_in_use(s) - start < 2 * alone, "and their graphs share one workspace");
    tap_ok(replays(s, one, ROWS / 2, RUNS) && agrees(s, one, 4 * ROWS) && agrees(s, one, ROWS / 2),
           "which may be replaced by a larger one");

    one = subject_of(s, layers);
    before = EMULATED(emulator_count)();
    for (int i = 0; i < 400; i++) run_rows(s, one, 1 + i / 2);
    conclude(s, COUNTED(graphs) - before.graphs <= 16,
             "of 200 shapes that come twice each, few are captured");
}

/* The driver's own figure stands for everything that the plans hold. */
static void test_memory_limit(tn_scope *s) {
    enum { PLANS = 32 };
    tn_device_trim(s, "cuda:0");
    long before = COUNTED(device_bytes), graphs = COUNTED(graphs);
    uint64_t counted = bytes_in_use(s);
    for (int i = 0; i < PLANS; i++) agrees(s, subject_of(s, layers), 5);
    tn_device_usage usage = {.size = sizeof usage};
    tn_device_get_usage(s, "cuda:0", &usage);
    long held = COUNTED(device_bytes) - before;
    tap_ok(COUNTED(graphs) == graphs + PLANS && held < 32 << 20, "32 small plans take little");
    conclude(s, (uint64_t)held <= usage.bytes_in_use + usage.bytes_cached - counted,
             "and all of it counts towards the limit");
}

static void test_kinds(tn_scope *s) {
    subject sized = subject_of(s, with_its_size);
    conclude(s, replays(s, sized, 3, RUNS - 1) && replays(s, sized, 7, RUNS - 1),
             "a size from the host is uploaded once for each graph");
    conclude(s, agrees(s, subject_of(s, unchanged), 3), "an output may be a view of the input");
    conclude(s, replays(s, subject_of(s, crowded), 2, RUNS - 1), "dozens of values may be live");
    conclude(s, replays(s, subject_of(s, selective), 3, 0),
             "a plan whose sizes depend on its data runs step by step");
    conclude(s, replays(s, subject_of(s, inverted), 3, 0),
             "so does one that has to learn whether a matrix was singular");
}

static void test_state(tn_scope *s) {
    tn_tensor *total = FLOATS(s, TN_DIMS(2), 0, 100), *y = NULL;
    tn_scope *r = tn_record(s);
    tn_add_(r, total, tn_input(r, "x", TN_F32, TN_DIMS(2), 0));
    tn_plan *plan = tn_plan_new(s, graph_of(s, r, tn_neg(r, total)), NULL);
    long before = COUNTED(graph_launches);
    for (int i = 1; i <= RUNS; i++) {
        y = run_one(s, plan, tn_full(s, i, TN_F32, TN_DIMS(2)));
        tn_mul_(s, total, tn_int(s, 2));
    }
    tap_tensor(s, y, TN_DIMS(2), VALUES(-26, -826), 0,
               "a variable is read and written by each run");
    conclude(s, COUNTED(graph_launches) - before == RUNS - 1, "of its graph");
}

static tn_tensor *noisy(tn_scope *r, tn_tensor *x) {
    tn_tensor *sizes = tn_shape_tensor(r, x);
    tn_attr seed = tn_attr_ints("seed", (int64_t[]){5}, 1);
    tn_tensor *key = tn_apply(r, "random_key", &sizes, 1, &seed, 1);
    tn_tensor *seeded = tn_apply(r, "rand", (tn_tensor *[]){key, sizes}, 2, NULL, 0);
    return tn_add(r, tn_dropout(r, seeded, 0.5, true), tn_randn(r, TN_F32, TN_DIMS(8)));
}

static void test_random_numbers(tn_scope *s) {
    subject one = subject_of(s, noisy);
    tn_tensor *x = tn_zeros(cpu, TN_F32, TN_DIMS(3, 8));
    long before = COUNTED(graph_launches);
    bool same = true;
    tn_manual_seed(s, 11);
    tn_manual_seed(cpu, 11);
    for (int i = 0; i < RUNS; i++)
        same &= tn_allclose(cpu, on_cpu(s, run_one(s, one.plan, x)), run_one(cpu, one.expected, x),
                            1e-5, 1e-5, false);
    tap_ok(same && COUNTED(graph_launches) - before == RUNS - 1,
           "each run of a graph draws the random numbers that the CPU draws");
    conclude(
        s,
        tn_equal(cpu, on_cpu(s, tn_rand(s, TN_F32, TN_DIMS(4))), tn_rand(cpu, TN_F32, TN_DIMS(4))),
        "and leaves the scope's stream where the CPU does");
}

typedef struct training {
    tn_tensor *weight;
    tn_optimizer *optimizer;
} training;

static tn_status train_step(tn_scope *s, void *context, tn_tensor *const *inputs,
                            tn_tensor **outputs) {
    const training *t = context;
    tn_tensor *y = tn_tanh(s, tn_linear(s, inputs[0], t->weight, TN_NONE));
    y = tn_dropout(s, y, 0.25, true);
    outputs[0] = tn_mse_loss(s, y, inputs[0], "mean");
    tn_backward(s, outputs[0]);
    return tn_optimizer_step(s, t->optimizer);
}

/* The weight after some captured steps, with the learning rate changed on the way. */
static tn_tensor *trained(tn_scope *s, tn_tensor *start, tn_tensor *data) {
    const char *device = tn_scope_device(s);
    training t = {tn_require_grad(s, tn_clone(s, tn_to(s, start, TN_F32, device))), NULL};
    tn_map *parameters = tn_map_new(s);
    tn_map_set(s, parameters, "weight", t.weight);
    t.optimizer = tn_optimizer_new(s, "adam", parameters, NULL, 0);
    tn_manual_seed(s, 3);
    tn_function *step = tn_capture(s, train_step, &t, 1, 1);
    for (int i = 0; i < 2 * RUNS; i++) {
        tn_tensor *x = tn_to(s, tn_select(s, data, 0, i), TN_F32, device), *loss;
        tn_optimizer_set_lr(s, t.optimizer, i < RUNS ? 0.1 : 0.03);
        tn_function_call(s, step, &x, 1, &loss, 1);
    }
    return on_cpu(s, tn_detach(s, t.weight));
}

static void test_training(tn_scope *s) {
    tn_tensor *start = weights(TN_DIMS(8, 8)), *data = weights(TN_DIMS(2 * RUNS, 5, 8));
    long before = COUNTED(graph_launches);
    tap_ok(tn_allclose(cpu, trained(s, start, data), trained(cpu, start, data), 1e-3, 1e-4, false),
           "a captured training step with dropout updates its weights as on the CPU");
    conclude(s, COUNTED(graph_launches) - before >= RUNS, "and runs as a graph");
}

static tn_status embedding_step(tn_scope *s, void *context, tn_tensor *const *inputs,
                                tn_tensor **outputs) {
    const training *t = context;
    outputs[0] = tn_sum(s, tn_index_select(s, t->weight, 0, inputs[0]), TN_DIMS(), false);
    tn_backward(s, outputs[0]);
    return tn_optimizer_step(s, t->optimizer);
}

/* After so many good steps, the bad one is interpreted, bound or replayed. */
static void test_bad_batch(tn_scope *s, const char *kind, int good_steps) {
    training t = {tn_require_grad(s, tn_zeros(s, TN_F32, TN_DIMS(3))), NULL};
    tn_map *parameters = tn_map_new(s);
    tn_map_set(s, parameters, "weight", t.weight);
    t.optimizer = tn_optimizer_new(s, kind, parameters, NULL, 0);
    tn_function *step = tn_capture(s, embedding_step, &t, 1, 1);
    tn_tensor *before = NULL, *loss = NULL;
    for (int i = 0; i <= good_steps; i++) {
        tn_tensor *index =
            tn_from_data(s, (int64_t[]){0, i < good_steps ? 1 : 9}, TN_I64, TN_DIMS(2));
        before = on_cpu(s, tn_detach(s, t.weight));
        tn_function_call(s, step, &index, 1, &loss, 1);
    }
    tn_synchronize(s);
    tap_failed(s, TN_ERROR_INDEX, "index 9", "a bad batch fails %s after %d steps", kind,
               good_steps);
    tap_ok(tn_equal(cpu, on_cpu(s, tn_detach(s, t.weight)), before), "and leaves the weights");
    tn_scope_reset(s);
}

/* Gives NULL unless a good request gets its result. */
static void *look_up(void *plan) {
    tn_scope *s = scope_on("cuda:0");
    double value = tn_item_as_double(s, run_one(s, plan, tn_full(s, 1, TN_I64, TN_DIMS(1))));
    bool is_right = value == 6 && tn_scope_status(s) == TN_OK;
    tn_scope_free(s);
    return is_right ? plan : NULL;
}

static void test_fault(tn_scope *s) {
    tn_scope *r = tn_record(s);
    tn_tensor *y = tn_index_select(r, FLOATS(cpu, TN_DIMS(3), 5, 6, 7), 0,
                                   tn_input(r, "index", TN_I64, TN_DIMS(1), 0));
    tn_plan *plan = tn_plan_new(s, graph_of(s, r, y), NULL);
    for (int i = 0; i <= 3; i++) on_cpu(s, run_one(s, plan, tn_full(cpu, i, TN_I64, TN_DIMS(1))));
    tap_failed(s, TN_ERROR_INDEX, "index 3 is out of range", "a bad index in a graph is an error");
    tap_tensor(s, run_one(s, plan, tn_full(cpu, 2, TN_I64, TN_DIMS(1))), TN_DIMS(1), VALUES(7), 0,
               "which the next run does not inherit");

    pthread_t thread;
    void *result;
    y = run_one(s, plan, tn_full(cpu, 9, TN_I64, TN_DIMS(1)));
    pthread_create(&thread, NULL, look_up, plan);
    pthread_join(thread, &result);
    tap_ok(result, "nor does another thread's request, through the same graph");
    on_cpu(s, y);
    tap_failed(s, TN_ERROR_INDEX, "index 9 is out of range", "the one that caused it gets it");
    tn_scope_reset(s);
}

/* Gives NULL if a result was wrong. */
static void *serve(void *one) {
    tn_scope *s = scope_on("cuda:0");
    bool same = true;
    for (int i = 0; i < 6; i++) same &= agrees(s, *(subject *)one, 4 + i / 3);
    tn_scope_free(s);
    return same ? one : NULL;
}

static void test_sharing(tn_scope *s) {
    subject one = subject_of(s, layers);
    pthread_t threads[THREADS];
    bool same = true;
    for (int i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, serve, &one);
    for (int i = 0; i < THREADS; i++) {
        void *result;
        pthread_join(threads[i], &result);
        same &= result != NULL;
    }
    tap_ok(same, "threads share a plan, and capture while others run");

    tn_scope *borrower = scope_on("cuda:0");
    tn_scope_set_stream(borrower, NULL);
    same = agrees(s, one, 9) && replays(borrower, one, 9, RUNS);
    tn_scope_free(borrower);
    conclude(s, same && replays(s, one, 9, RUNS), "a graph runs on any stream, and outlives it");
}

static long bytes_held(tn_scope *s) {
    tn_device_trim(s, "cuda:0");
    return COUNTED(device_bytes);
}

int main(void) {
    cpu = scope_on("cpu");
    tn_scope *s = scope_on("cuda:0");
    test_shapes(s);
    long bytes = bytes_held(s);
    test_kinds(s);
    test_changing_shapes(s);
    test_memory_limit(s);
    test_state(s);
    test_random_numbers(s);
    test_training(s);
    test_fault(s);
    for (int i = 0; i < 12; i++) test_bad_batch(s, i % 2 ? "adam" : "sgd", i / 2);
    test_sharing(s);
    tap_int(bytes_held(s), bytes, "plans give back all of their graphs' memory");
    tn_scope_free(s);
    tn_scope_free(cpu);
    return tap_done();
}
