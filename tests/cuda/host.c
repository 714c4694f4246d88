/* tenon beside a program's own CUDA work: its waits, captures, streams, state and children. */
#include <sched.h>
#include <stdatomic.h>
#include <tenon/plugin.h>

#include "tests/cuda/apart.h"

enum { SIDE = 8, THREADS = 6, ROUNDS = 60 };

static CUcontext make_current(void) {
    CUcontext context = NULL;
    EXPECT(!DRIVER(cuInit)(0) && !DRIVER(cuDevicePrimaryCtxRetain)(&context, 0));
    EXPECT(!DRIVER(cuCtxSetCurrent)(context));
    return context;
}

static CUstream new_stream(void) {
    CUstream stream = NULL;
    make_current();
    EXPECT(!DRIVER(cuStreamCreate)(&stream, CU_STREAM_NON_BLOCKING));
    return stream;
}

static tn_scope *borrower_of(CUstream stream) {
    tn_scope *s = scope_on("cuda:0");
    EXPECT(tn_scope_set_stream(s, stream) == TN_OK);
    return s;
}

static void begin_capture(CUstream stream, CUstreamCaptureMode mode) {
    EXPECT(!DRIVER(cuStreamBeginCapture_v2)(stream, mode));
}

static void end_capture(CUstream stream) {
    CUgraph graph = NULL;
    EXPECT(!DRIVER(cuStreamEndCapture)(stream, &graph) && !DRIVER(cuGraphDestroy)(graph));
}

static tn_tensor *ones(tn_scope *s) { return tn_ones(s, TN_F32, TN_DIMS(SIDE, SIDE)); }

/* Loads kernels, allocates, multiplies, captures, replays, waits and frees. */
static void *do_everything(void *unused) {
    tn_scope *s = scope_on("cuda:0");
    tn_plan *plan = squaring_plan(s, SIDE);
    for (int i = 0; i < 3; i++) EXPECT(holds(s, run_one(s, plan, ones(s)), SIDE));
    tn_scope_reset(s);
    EXPECT(tn_device_trim(s, "cuda:0") == TN_OK);
    tn_scope_free(s);
    return unused;
}

static void *wait_for_device(void *unused) {
    make_current();
    EXPECT(!DRIVER(cuCtxSynchronize)());
    return unused;
}

/* A kernel for `neg` that gives zeros. While it runs, another thread waits for the device. */
static tn_status interrupted_kernel(tn_job *job) {
    const tn_operand *y = job->outputs[0];
    in_thread(wait_for_device, NULL);
    make_current();
    EXPECT(!DRIVER(cuMemsetD8Async)((uintptr_t)y->buffer + y->offset, 0,
                                    SIDE * SIDE * sizeof(float), job->stream));
    return TN_OK;
}

static int captures_with_interruptions(void) {
    static const tn_kernel kernel = {sizeof kernel, "neg", TN_DTYPE_BIT(TN_F32),
                                     .run = interrupted_kernel};
    static const tn_kernel *const kernels[] = {&kernel, NULL};
    static const tn_backend backend = {sizeof backend, "interrupted", "cuda", .kernels = kernels};
    static const tn_backend *const backends[] = {&backend, NULL};
    static const tn_plugin plugin = {TN_PLUGIN_HEAD, "interrupted", .backends = backends};
    tn_scope *s = logged_scope();
    tn_plugin_register(s, &plugin);
    tn_scope_set_backends(s, "interrupted");
    tn_scope *r = tn_record(s);
    tn_tensor *x = tn_input(r, "x", TN_F32, TN_DIMS(SIDE, SIDE), 0);
    tn_plan *plan = tn_plan_new(s, graph_of(s, r, tn_neg(r, tn_matmul(r, x, x))), NULL);
    for (int i = 0; i < 3; i++) EXPECT(holds(s, run_one(s, plan, ones(s)), 0));
    return logged.captures;
}

static void test_device_wait(void) {
    enum { FIRST_WITH_GREEN_STREAMS = 12050 };
    int version = 0;
    DRIVER(cuDriverGetVersion)(&version);
    EXPECT(captures_with_interruptions() == (version >= FIRST_WITH_GREEN_STREAMS));
}

static void test_global_capture(void) {
    CUstream stream = new_stream();
    begin_capture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
    in_thread(do_everything, NULL);
    end_capture(stream);
}

static void test_capture_in_same_thread(void) {
    CUstream stream = new_stream();
    begin_capture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
    do_everything(NULL);
    end_capture(stream);
}

static void test_thread_state(void) {
    CUcontext current = NULL;
    do_everything(NULL);
    EXPECT(!DRIVER(cuCtxGetCurrent)(&current) && !current);
    CUcontext own = make_current();
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;
    DRIVER(cuThreadExchangeStreamCaptureMode)(&mode);
    EXPECT(mode == CU_STREAM_CAPTURE_MODE_GLOBAL);
    do_everything(NULL);
    DRIVER(cuThreadExchangeStreamCaptureMode)(&mode);
    EXPECT(mode == CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
    EXPECT(!DRIVER(cuCtxGetCurrent)(&current) && current == own);
}

static void test_idle_borrower(void) {
    CUstream stream = new_stream();
    tn_scope *idle = borrower_of(stream), *s = scope_on("cuda:0");
    begin_capture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
    do_everything(NULL);
    size_t offset;
    tn_tensor *shown = ones(s);
    EXPECT(tn_device_buffer(s, shown, &offset));
    tn_drop(s, shown);
    EXPECT(holds(s, ones(s), 1) && tn_synchronize(s) == TN_OK);
    tn_scope_free(idle);
    end_capture(stream);
}

static void test_work_before_capture(void) {
    CUstream stream = new_stream();
    tn_scope *borrower = borrower_of(stream), *s = scope_on("cuda:0");
    tn_tensor *x = ones(borrower), *y = tn_matmul(borrower, x, x);
    begin_capture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
    EXPECT(holds(s, tn_add(s, y, x), SIDE + 1));
    end_capture(stream);
}

static void test_work_during_capture(void) {
    CUstream stream = new_stream();
    tn_scope *s = borrower_of(stream);
    tn_tensor *x = ones(s);
    begin_capture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
    tn_add(s, x, x);
    EXPECT(tn_scope_status(s) == TN_ERROR_STATE && strstr(tn_scope_message(s), "is capturing"));
    end_capture(stream);
    tn_scope_clear_error(s);
    EXPECT(holds(s, tn_add(s, x, x), 2));
}

/* The buffer goes to another scope's tensor while the program's write to it is still queued. */
static void test_programs_work_on_freed_tensor(void) {
    CUstream stream = new_stream();
    tn_scope *borrower = borrower_of(stream), *s = scope_on("cuda:0");
    tn_tensor *x = ones(borrower);
    size_t offset;
    void *buffer = tn_device_buffer(borrower, x, &offset);
    tn_synchronize(s);
    DRIVER(cuMemsetD8Async)((uintptr_t)buffer + offset, 0, SIDE * SIDE * sizeof(float), stream);
    tn_drop(borrower, x);
    tn_tensor *y = ones(s);
    EXPECT(holds(s, y, 1) && !DRIVER(cuStreamSynchronize)(stream) && holds(s, y, 1));
}

static atomic_int serving;

static void *serve_on_own_streams(void *unused) {
    for (int i = 0; i < ROUNDS; i++) {
        CUstream stream = new_stream();
        tn_scope *s = borrower_of(stream);
        tn_tensor *x = ones(s);
        EXPECT(holds(s, tn_add(s, x, x), 2));
        tn_add(s, x, x);
        tn_scope_free(s);
        EXPECT(!DRIVER(cuStreamDestroy_v2)(stream));
    }
    serving--;
    return unused;
}

static void test_returned_streams(void) {
    pthread_t threads[THREADS];
    tn_scope *s = scope_on("cuda:0");
    serving = THREADS;
    for (int i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, serve_on_own_streams, NULL);
    while (serving) EXPECT(tn_synchronize(s) == TN_OK);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
}

static void *capture_between_requests(void *unused) {
    CUstream stream = new_stream();
    tn_scope *s = borrower_of(stream);
    for (int i = 0; i < ROUNDS; i++) {
        tn_drop(s, ones(s));
        begin_capture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
        sched_yield();
        end_capture(stream);
    }
    EXPECT(tn_scope_status(s) == TN_OK);
    tn_scope_free(s);
    serving--;
    return unused;
}

static void test_racing_captures(void) {
    pthread_t threads[THREADS];
    do_everything(NULL);
    serving = THREADS;
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, capture_between_requests, NULL);
    while (serving) do_everything(NULL);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
}

static void use_gpu(void) { do_everything(NULL); }

static void test_fork_after_options(void) {
    char options[4096];
    const char *given = getenv("TENON_OPTIONS");
    snprintf(options, sizeof options, "%s,cuda.cublas=1", given ? given : "");
    setenv("TENON_OPTIONS", options, 1);
    tn_scope *s = scope_on("cpu");
    EXPECT(tn_set_backend_options(s, "cuda.tf32=0") == TN_OK && holds(s, ones(s), 1));
    EXPECT(passes_apart(use_gpu));
}

static void test_bad_option(void) {
    tn_scope *s = tn_scope_new(NULL);
    tn_set_backend_options(s, "cuda.tf32=yes");
    tn_scope_set_device(s, "auto");
    EXPECT(strstr(tn_scope_message(s), "it can be 0 or 1"));
}

int main(void) {
    apart(test_device_wait, "the program may wait for the device while a plan is captured");
    apart(test_global_capture,
          "and capture in CUDA's default mode while another thread uses tenon");
    apart(test_capture_in_same_thread, "or while the same thread does");
    apart(test_thread_state, "a thread keeps its current context and its capture mode");
    apart(test_idle_borrower, "a stream that an idle scope has borrowed may be captured");
    apart(test_work_before_capture, "other scopes still follow what was queued on it before");
    apart(test_work_during_capture, "the borrower's own work is refused, and the capture unharmed");
    apart(test_racing_captures, "captures may begin and end at any moment");
    apart(test_programs_work_on_freed_tensor, "a freed buffer waits for the program's work on it");
    apart(test_returned_streams, "a stream may be destroyed once its scope is freed");
    apart(test_fork_after_options, "cuda's options leave a forked child the GPU");
    apart(test_bad_option, "a bad one is an error once a GPU is sought");
    return tap_done();
}
