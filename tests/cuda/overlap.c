/* Independent requests overlap, and whatever shares memory is ordered.
 *
 * The emulator does work only when something waits for it. So two requests overlap if reading the
 * later one's result leaves the earlier one's kernels undone. It also ends the process at a race.
 */
#include "tests/cuda/apart.h"

enum { SIDE = 16, BYTES = SIDE * SIDE * sizeof(float), THREADS = 8, ROUNDS = 12 };

static tn_scope *start(void) {
    tn_scope *s = logged_scope();
    EXPECT(tn_scope_device(s));
    EMULATED(emulator_watch_races)(true);
    return s;
}

static tn_tensor *filled(tn_scope *s, double value) {
    return tn_full(s, value, TN_F32, TN_DIMS(SIDE, SIDE));
}

static tn_tensor *uploaded(tn_scope *s, float value) {
    float values[SIDE * SIDE];
    for (int i = 0; i < SIDE * SIDE; i++) values[i] = value;
    return tn_from_data(s, values, TN_F32, TN_DIMS(SIDE, SIDE));
}

static CUstream lend_stream(tn_scope *s) {
    CUcontext context;
    CUstream stream;
    EXPECT(!DRIVER(cuDevicePrimaryCtxRetain)(&context, 0) && !DRIVER(cuCtxPushCurrent_v2)(context));
    EXPECT(!DRIVER(cuStreamCreate)(&stream, CU_STREAM_NON_BLOCKING));
    EXPECT(tn_scope_set_stream(s, stream) == TN_OK);
    return stream;
}

/* Whether the device still has kernels to run. */
static bool has_pending_work(tn_scope *s) {
    long before = COUNTED(kernels);
    EXPECT(tn_synchronize(s) == TN_OK);
    return COUNTED(kernels) > before;
}

/* x w + table[index], with weights of 1 and rows of 0, 1000 and 2000. */
static tn_plan *model(tn_scope *s) {
    tn_scope *r = tn_record(s);
    tn_tensor *x = tn_input(r, "x", TN_F32, TN_DIMS(SIDE, SIDE), 0);
    tn_tensor *index = tn_input(r, "index", TN_I64, TN_DIMS(1), 0);
    tn_tensor *row = tn_index_select(r, FLOATS(s, TN_DIMS(3), 0, 1000, 2000), 0, index);
    return tn_plan_new(s, graph_of(s, r, tn_add(r, tn_matmul(r, x, filled(s, 1)), row)), NULL);
}

static tn_tensor *request(tn_scope *s, tn_plan *plan, float value, int64_t index) {
    tn_tensor *inputs[] = {uploaded(s, value), tn_from_data(s, &index, TN_I64, TN_DIMS(1))}, *y;
    tn_plan_run(s, plan, inputs, 2, &y, 1);
    return y;
}

/* The first round clears the fault records and the second records graphs, which both wait. */
static void expect_overlap(bool lends) {
    tn_scope *s = start(), *a = tn_scope_new(s), *b = tn_scope_new(s);
    tn_plan *plan = model(s);
    if (lends) lend_stream(a), lend_stream(b);
    for (int round = 0; round < 8; round++) {
        long graphs = COUNTED(graph_launches);
        tn_tensor *first = request(a, plan, (float)round, 1), *second = request(b, plan, 9, 2);
        EXPECT(holds(b, second, 9 * SIDE + 2000));
        EXPECT(round < 4 || (has_pending_work(s) && COUNTED(graph_launches) == graphs + 2));
        EXPECT(holds(a, first, round * SIDE + 1000));
        tn_scope_reset(a);
        tn_scope_reset(b);
    }
}

static void test_runs(void) { expect_overlap(false); }
static void test_lent_streams(void) { expect_overlap(true); }

static void test_transfers(void) {
    tn_scope *s = start(), *other = tn_scope_new(s);
    tn_tensor *x = filled(s, 2);
    tn_drop(s, tn_neg(s, x));
    long kernels = COUNTED(kernels);
    EXPECT(holds(other, uploaded(other, 5), 5) && COUNTED(kernels) == kernels);
}

static void test_shared_tensor(void) {
    tn_scope *s = start(), *reader = tn_scope_new(s), *writer = tn_scope_new(s);
    tn_tensor *x = uploaded(s, 1), *before = tn_neg(reader, x);
    tn_add_(writer, x, x);
    tn_tensor *after = tn_neg(s, x);
    tn_copy_(reader, x, tn_to(reader, uploaded(reader, 7), TN_F32, "cpu"));
    EXPECT(holds(reader, x, 7) && holds(writer, after, -2) && holds(s, before, -1));
}

static void test_readers(void) {
    tn_scope *s = start(), *a = tn_scope_new(s), *b = tn_scope_new(s);
    tn_tensor *x = uploaded(s, 3);
    tn_neg(a, x);
    EXPECT(holds(b, tn_neg(b, x), -3) && has_pending_work(s));
}

static void test_freed_buffer(void) {
    tn_scope *s = start(), *reader = tn_scope_new(s), *next = tn_scope_new(s);
    tn_tensor *x = uploaded(s, 4), *y = tn_neg(reader, x);
    tn_drop(s, x);
    long bytes = COUNTED(device_bytes);
    EXPECT(holds(next, uploaded(next, 5), 5) && COUNTED(device_bytes) == bytes);
    EXPECT(holds(reader, y, -4));
}

static void test_variable(void) {
    tn_scope *s = start(), *r = tn_record(s);
    tn_tensor *total = uploaded(s, 0);
    tn_add_(r, total, tn_input(r, "x", TN_F32, TN_DIMS(SIDE, SIDE), 0));
    tn_plan *plan = tn_plan_new(s, graph_of(s, r, tn_neg(r, total)), NULL);
    for (int i = 1; i <= 6; i++) {
        tn_scope *each = tn_scope_new(s);
        run_one(each, plan, uploaded(each, (float)i));
        tn_add_(tn_scope_new(s), total, total);
    }
    EXPECT(holds(s, total, 240) && logged.captures == 1);
}

static void test_aliases(void) {
    tn_scope *s = start(), *a = tn_scope_new(s), *b = tn_scope_new(s);
    size_t offset;
    char *memory = tn_device_buffer(s, uploaded(s, 1), &offset);
    tn_tensor *whole = tn_from_device_buffer(a, memory, offset, TN_F32, TN_DIMS(SIDE, SIDE), NULL);
    tn_add_(a, whole, whole);
    tn_drop(a, whole);
    tn_tensor *part = tn_from_device_buffer(b, memory + 8, offset, TN_F32, TN_DIMS(3), NULL);
    EXPECT(holds(b, tn_neg(b, part), -2));
}

static void test_programs_write(void) {
    tn_scope *s = start(), *lender = tn_scope_new(s);
    CUstream stream = lend_stream(lender);
    size_t offset;
    tn_tensor *x = uploaded(lender, 1);
    CUdeviceptr address = (uintptr_t)tn_device_buffer(lender, x, &offset) + offset;
    EXPECT(holds(s, x, 1));
    DRIVER(cuMemsetD8Async)(address, 0, BYTES, stream);
    uploaded(lender, 0);
    EXPECT(holds(s, x, 0));

    float first = 0;
    tn_add_(s, x, uploaded(s, 6));
    uploaded(lender, 0);
    DRIVER(cuMemcpyDtoHAsync_v2)(&first, address, sizeof first, stream);
    EXPECT(!DRIVER(cuStreamSynchronize)(stream) && first == 6);
}

static void test_given_stream(void) {
    tn_scope *s = start(), *busy = tn_scope_new(s);
    void *stream, *later;
    filled(s, 1);
    tn_neg(busy, filled(busy, 1));
    EXPECT(tn_scope_stream(s, &stream) == TN_OK);
    EXPECT(tn_scope_stream(tn_scope_new(s), &later) == TN_OK && later == stream);
    tn_neg(busy, filled(busy, 1));
    lend_stream(tn_scope_new(s));
    EXPECT(!DRIVER(cuStreamSynchronize)(stream) && !has_pending_work(s));
}

/* It moves its input to its output through one buffer that all of its calls share. */
static tn_status old_kernel(tn_job *job) {
    static CUdeviceptr shared;
    CUcontext context;
    const tn_operand *x = job->inputs[0], *y = job->outputs[0];
    EXPECT(!DRIVER(cuDevicePrimaryCtxRetain)(&context, 0) && !DRIVER(cuCtxPushCurrent_v2)(context));
    EXPECT(shared || !DRIVER(cuMemAlloc_v2)(&shared, BYTES));
    CUdeviceptr from = (uintptr_t)x->buffer + x->offset, to = (uintptr_t)y->buffer + y->offset;
    DRIVER(cuMemcpyPeerAsync)(shared, context, from, context, BYTES, job->stream);
    DRIVER(cuMemcpyPeerAsync)(to, context, shared, context, BYTES, job->stream);
    DRIVER(cuCtxPopCurrent_v2)(&context);
    return TN_OK;
}

static void test_old_plugin(void) {
    static const tn_kernel kernel = {sizeof kernel, "abs", TN_DTYPES_FLOAT, .run = old_kernel};
    static const tn_kernel *const kernels[] = {&kernel, NULL};
    static const tn_backend backend = {sizeof backend, "old", "cuda", .priority = 100,
                                       .kernels = kernels};
    static const tn_backend *const backends[] = {&backend, NULL};
    static const tn_plugin plugin = {TN_PLUGIN_HEAD, "old", "1", .backends = backends};
    tn_scope *s = start();
    EXPECT(tn_plugin_register(s, &plugin) == TN_OK);
    tn_scope *r = tn_record(s), *a = tn_scope_new(s), *b = tn_scope_new(s);
    tn_tensor *x = tn_input(r, "x", TN_F32, TN_DIMS(SIDE, SIDE), 0);
    tn_plan *plan = tn_plan_new(s, graph_of(s, r, tn_abs(r, x)), NULL);
    for (int i = 1; i <= 5; i++) {
        tn_tensor *first = run_one(a, plan, uploaded(a, (float)i));
        EXPECT(holds(b, run_one(b, plan, uploaded(b, 100)), 100) && holds(a, first, i));
    }
    EXPECT(COUNTED(peer_copies) > 0 && logged.captures > 0);
}

static void *serve(void *plan) {
    static _Atomic int next;
    for (int round = 0; round < ROUNDS; round++) {
        tn_scope *s = scope_on("cuda:0");
        int number = next++;
        tn_tensor *y = request(s, plan, (float)number, round % 3);
        sched_yield();
        EXPECT(holds(s, tn_neg(s, y), -(number * SIDE + round % 3 * 1000)));
        tn_scope_free(s);
    }
    return NULL;
}

static void test_threads(void) {
    tn_scope *s = start();
    tn_plan *plan = model(s);
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, serve, plan);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    EXPECT(logged.captures > 0);
}

/* Random calls from more scopes than there are streams, beside the same arithmetic on the host. */
static void test_random_calls(void) {
    enum { SCOPES = 24, TENSORS = 6, CALLS = 1500 };
    tn_scope *s = start(), *scopes[SCOPES];
    tn_tensor *tensors[TENSORS];
    float expected[TENSORS] = {0};
    for (int i = 0; i < SCOPES; i++) scopes[i] = tn_scope_new(s);
    for (int i = 0; i < SCOPES; i += 6) lend_stream(scopes[i]);
    for (int i = 0; i < TENSORS; i++) tensors[i] = uploaded(s, 0);
    uint64_t random = 1;
    for (int call = 0; call < CALLS; call++) {
        random = random * UINT64_C(6364136223846793005) + 1442695040888963407;
        tn_scope *in = scopes[(random >> 24) % SCOPES];
        int to = (int)((random >> 34) % TENSORS), from = (int)((random >> 44) % TENSORS);
        int kind = (int)(random >> 60);
        size_t offset;
        if (kind == 0) {
            EXPECT(holds(in, tensors[to], expected[to]));
        } else if (kind == 1) {
            tn_device_buffer(in, tensors[to], &offset);
        } else if (kind < 9) {
            tn_tensor *fresh = kind < 5 ? uploaded(in, (float)call) : tn_neg(in, tensors[from]);
            expected[to] = kind < 5 ? (float)call : -expected[from];
            tn_drop(s, tensors[to]);
            tensors[to] = tn_keep(s, fresh);
        } else {
            tn_add_(in, tensors[to], tensors[from]);
            expected[to] += expected[from];
        }
        EXPECT(tn_scope_status(in) == TN_OK);
        tn_scope_reset(in);
    }
    EXPECT(tn_synchronize(s) == TN_OK);
}

/* The records of faults share one allocation, in which the emulator would see a race. */
static void test_errors(void) {
    tn_scope *s = logged_scope(), *bad = tn_scope_new(s), *good = tn_scope_new(s);
    tn_plan *plan = model(s);
    for (int round = 0; round < 6; round++) {
        tn_tensor *wrong = request(bad, plan, 1, 7);
        EXPECT(holds(good, request(good, plan, 1, 1), SIDE + 1000));
        long kernels = COUNTED(kernels);
        on_cpu(bad, wrong);
        EXPECT(tn_scope_status(bad) == TN_ERROR_INDEX);
        EXPECT(round < 4 || COUNTED(kernels) > kernels);
        tn_scope_reset(bad);
    }
}

int main(void) {
    apart(test_runs, "two scopes' runs of one plan overlap");
    apart(test_lent_streams, "on the program's streams too");
    apart(test_transfers, "uploads and downloads do not wait for another scope's kernels");
    apart(test_readers, "nor does one reader of a tensor for another");
    apart(test_shared_tensor, "reads and writes of one tensor keep the order of the calls");
    apart(test_freed_buffer, "a freed buffer is used again after its last reader");
    apart(test_variable, "a replay's variables are ordered with other scopes' calls");
    apart(test_aliases, "two tensors over the program's memory are ordered by their addresses");
    apart(test_programs_write, "the program's own work on a tensor is ordered with other scopes'");
    apart(test_given_stream, "a stream that the program has asked for carries every scope's work");
    apart(test_old_plugin, "kernels of a plugin that relies on one order keep it");
    apart(test_threads, "eight threads share a plan without a race");
    apart(test_random_calls, "and so do random calls from two dozen scopes");
    apart(test_errors, "an error reaches only its own request, which the other does not wait for");
    return tap_done();
}
