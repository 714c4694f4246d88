/* The emulator runs kernels as a GPU would, and notices each broken rule that it claims to. */
#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/cuda/emulator/emulator.h"
#include "tests/tap.h"

#define KERNEL "extern \"C\" __global__ void "
static const char kernels[] =
    KERNEL "__launch_bounds__(64) reverse(float *x, int barriers) {\n"
           "    __shared__ float tile[64];\n"
           "    float *own = x + blockIdx.x * blockDim.x + threadIdx.x;\n"
           "    tile[threadIdx.x] = *own;\n"
           "    if ((int)threadIdx.x < barriers) __syncthreads();\n"
           "    *own = tile[blockDim.x - 1 - threadIdx.x];\n"
           "}\n" KERNEL "poke(char *x, int at) { *(float *)(x + at) = 7; }\n";

enum { COUNT = 64, BYTES = COUNT * sizeof(float) };

static CUcontext contexts[2];
static CUstream stream, other;
static CUfunction reverse, poke;
static CUdeviceptr buffer;
static float *pinned;

static void breaks(int code, int expected, const char *words, const char *name) {
    const char *rule = emulator_broken_rule();
    if (!tap_ok(code == expected && strstr(rule, words), "%s", name))
        tap_note("expected %d and \"%s\", got %d and \"%s\"", expected, words, code, rule);
}

/* NULL if it does not compile. */
static char *compile(const char *source, const char *option) {
    nvrtcProgram program;
    size_t bytes = 0;
    char *code = NULL;
    nvrtcCreateProgram(&program, source, "test", 0, NULL, NULL);
    if (!nvrtcCompileProgram(program, 1, &option) && !nvrtcGetCUBINSize(program, &bytes))
        nvrtcGetCUBIN(program, code = malloc(bytes));
    nvrtcDestroyProgram(&program);
    return code;
}

static CUresult launch(CUfunction f, unsigned blocks, unsigned threads, CUdeviceptr x, int n) {
    return cuLaunchKernel(f, blocks, 1, 1, threads, 1, 1, 0, stream, (void *[]){&x, &n}, NULL);
}

static void fill(void) {
    for (int i = 0; i < COUNT; i++) pinned[i] = (float)i;
    cuMemcpyHtoDAsync_v2(buffer, pinned, BYTES, stream);
    cuStreamSynchronize(stream);
}

static float element(CUstream by, int index) {
    float value = -1;
    cuMemcpyDtoHAsync_v2(&value, buffer + (size_t)index * sizeof value, sizeof value, by);
    cuStreamSynchronize(by);
    return value;
}

static void test_contexts(void) {
    int count;
    CUmodule module;
    CUstream foreign;
    breaks(cuDeviceGetCount(&count), CUDA_ERROR_NOT_INITIALIZED, "cuInit", "cuInit comes first");
    cuInit(0);
    for (int i = 0; i < 2; i++) cuDevicePrimaryCtxRetain(&contexts[i], i);
    breaks(cuMemAlloc_v2(&buffer, BYTES), CUDA_ERROR_INVALID_CONTEXT, "no current context",
           "a call needs a current context");

    char *code = compile(kernels, "--gpu-architecture=sm_90");
    cuCtxPushCurrent_v2(contexts[0]);
    cuModuleLoadData(&module, code);
    cuModuleGetFunction(&reverse, module, "reverse");
    cuModuleGetFunction(&poke, module, "poke");
    cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING);
    cuStreamCreate(&other, CU_STREAM_NON_BLOCKING);
    cuMemAlloc_v2(&buffer, BYTES);
    cuMemHostAlloc((void **)&pinned, BYTES, 0);

    cuCtxPushCurrent_v2(contexts[1]);
    cuStreamCreate(&foreign, CU_STREAM_NON_BLOCKING);
    tap_int(cuModuleLoadData(&module, code), CUDA_ERROR_NO_BINARY_FOR_GPU,
            "code for sm_90 does not load on 7.5");
    breaks(launch(poke, 1, 1, buffer, 0), CUDA_ERROR_INVALID_HANDLE, "kernel is not of the current",
           "a kernel belongs to its context");
    breaks(cuMemFree_v2(buffer), CUDA_ERROR_INVALID_VALUE, "this context", "so does memory");
    cuCtxPopCurrent_v2(&(CUcontext){0});
    breaks(cuStreamSynchronize(foreign), CUDA_ERROR_INVALID_HANDLE, "current context",
           "so does a stream");
    free(code);
    tap_ok(!compile(kernels, "--gpu-architecture=sm_70"), "NVRTC 13 refuses sm_70");
    tap_ok(!compile("#include <stdint.h>\n", "--gpu-architecture=sm_90"), "NVRTC has no headers");
}

static void test_kernels(void) {
    tap_ok(isnan(element(stream, 3)), "fresh memory holds NaN");
    fill();
    launch(reverse, 2, 32, buffer, 32);
    tap_ok(element(stream, 0) == 31 && element(stream, 63) == 32,
           "a kernel runs, with its blocks, shared memory and barrier");
    fill();
    launch(reverse, 2, 32, buffer, 0);
    tap_ok(isnan(element(stream, 0)) && isnan(element(stream, 63)),
           "without the barrier it is wrong, whichever thread reads");

    const int invalid = CUDA_ERROR_INVALID_VALUE;
    void *parameters[] = {&buffer, &(int){0}};
    breaks(launch(poke, 0, 1, buffer, 0), invalid, "grid", "a grid is not empty");
    breaks(launch(poke, 1U << 31, 1, buffer, 0), invalid, "grid", "nor 2^31 blocks wide");
    breaks(cuLaunchKernel(poke, 1, 65536, 1, 1, 1, 1, 0, stream, parameters, NULL), invalid, "grid",
           "nor 65536 high");
    breaks(launch(poke, 1, 1025, buffer, 0), invalid, "block", "a block has at most 1024 threads");
    breaks(launch(reverse, 1, 65, buffer, 0), invalid, "bounds", "and keeps to its launch bounds");
    breaks(cuLaunchKernel(reverse, 1, 1, 1, 1, 1, 1, 48 << 10, stream, parameters, NULL), invalid,
           "shared memory", "shared memory ends at 48 KiB");
    breaks(cuMemcpyHtoDAsync_v2(buffer + 4, pinned, BYTES, stream), invalid, "one allocation",
           "a copy stays within its allocation");
}

static void test_order(void) {
    CUevent event;
    fill();
    launch(poke, 1, 1, buffer, 0);
    tap_ok(element(other, 0) == 0, "a stream does not see another's work by itself");
    cuEventCreate(&event, CU_EVENT_DISABLE_TIMING);
    cuEventRecord(event, stream);
    launch(poke, 1, 1, buffer, 4);
    cuStreamWaitEvent(other, event, 0);
    tap_ok(element(other, 0) == 7 && element(other, 1) == 1,
           "after an event it sees what came before that, and no more");

    cuMemcpyDtoHAsync_v2(pinned, buffer, BYTES, stream);
    float early = pinned[1];
    cuStreamSynchronize(stream);
    tap_ok(early == 1 && pinned[1] == 7, "a download is there only after a wait");
    cuMemcpyHtoDAsync_v2(buffer, pinned, BYTES, stream);
    pinned[2] = 99;
    tap_ok(element(stream, 2) == 99, "an upload reads pinned memory late");
}

/* `stream` writes the buffer and `other` reads it. The reader is run first, or last. */
static void write_and_read(float value, bool is_ordered, bool reads_first) {
    CUevent written;
    pinned[0] = value;
    cuEventCreate(&written, CU_EVENT_DISABLE_TIMING);
    cuMemcpyHtoDAsync_v2(buffer, pinned, sizeof *pinned, stream);
    cuEventRecord(written, stream);
    if (is_ordered) cuStreamWaitEvent(other, written, 0);
    cuMemcpyDtoHAsync_v2(pinned + 1, buffer, sizeof *pinned, other);
    cuStreamSynchronize(reads_first ? other : stream);
    cuStreamSynchronize(reads_first ? stream : other);
    cuEventDestroy_v2(written);
}

static void test_races(void) {
    emulator_watch_races(true);
    write_and_read(101, true, true);
    tap_text(emulator_broken_rule(), "", "an event orders two streams");
    write_and_read(102, false, true);
    breaks(0, 0, "a race", "without one, reading what is yet to be written is a race");
    write_and_read(103, false, false);
    breaks(pinned[1] != 103, 0, "a race", "even where the result happens to be right");
    launch(poke, 1, 1, buffer, 0);
    element(other, 0);
    cuStreamSynchronize(stream);
    breaks(0, 0, "a race", "a kernel's writes count too");
    emulator_watch_races(false);
}

static void test_graphs(void) {
    CUgraph graph;
    CUgraphExec executable;
    CUdeviceptr spare;
    fill();
    cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_RELAXED);
    launch(poke, 1, 1, buffer, 0);
    tap_int(cuMemAlloc_v2(&spare, 4), CUDA_SUCCESS, "a relaxed capture lets its thread allocate");
    cuStreamEndCapture(stream, &graph);
    cuGraphInstantiateWithFlags(&executable, graph, 0);
    float before = element(stream, 0);
    cuGraphLaunch(executable, stream);
    tap_ok(before == 0 && element(stream, 0) == 7, "captured work is done when its graph runs");

    const int unsupported = CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    cuStreamBeginCapture_v2(stream, 0);
    breaks(cuMemAlloc_v2(&spare, 4), unsupported, "allocating", "a strict capture does not");
    cuStreamEndCapture(stream, &graph);
    cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_RELAXED);
    breaks(cuStreamSynchronize(stream), unsupported, "waiting", "a capture cannot be waited for");
    tap_int(cuStreamEndCapture(stream, &graph), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED,
            "trying spoils it");
}

typedef struct attempt {
    CUresult (*call)(void);
    CUstreamCaptureMode mode; /* the thread's */
    CUresult code;
} attempt;

static void *make_attempt(void *context) {
    attempt *a = context;
    cuCtxSetCurrent(contexts[0]);
    cuThreadExchangeStreamCaptureMode(&a->mode);
    a->code = a->call();
    return NULL;
}

/* What a call gives in another thread, while this one captures a stream. */
static CUresult beside_capture(CUstream captured, CUstreamCaptureMode mode, attempt a) {
    pthread_t thread;
    cuStreamBeginCapture_v2(captured, mode);
    pthread_create(&thread, NULL, make_attempt, &a);
    pthread_join(thread, NULL);
    bool is_spoilt = cuStreamEndCapture(captured, &(CUgraph){0}) != CUDA_SUCCESS;
    return is_spoilt == (a.code == CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED) ? a.code : -1;
}

static CUgreenCtx green;

static CUresult wait_for_other(void) { return cuStreamSynchronize(other); }

static CUresult use_green(void) {
    return cuGreenCtxStreamCreate(&(CUstream){0}, green, CU_STREAM_NON_BLOCKING, 0);
}

static void test_other_threads(void) {
    const int unsupported = CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    const int global = CU_STREAM_CAPTURE_MODE_GLOBAL, relaxed = CU_STREAM_CAPTURE_MODE_RELAXED;
    breaks(beside_capture(stream, global, (attempt){wait_for_other, global, 0}), unsupported,
           "waiting for a stream", "a capture in the default mode forbids other threads' waits");
    tap_int(beside_capture(stream, global, (attempt){wait_for_other, relaxed, 0}), CUDA_SUCCESS,
            "unless the thread is relaxed");
    tap_int(beside_capture(stream, relaxed, (attempt){wait_for_other, global, 0}), CUDA_SUCCESS,
            "or the capture is");
    breaks(beside_capture(stream, relaxed, (attempt){cuCtxSynchronize, relaxed, 0}), unsupported,
           "whole device", "no mode allows a wait for the whole device");

    CUdevResource all;
    CUdevResourceDesc description;
    CUstream side;
    cuDeviceGetDevResource(0, &all, CU_DEV_RESOURCE_TYPE_SM);
    cuDevResourceGenerateDesc(&description, &all, 1);
    cuGreenCtxCreate(&green, description, 0, CU_GREEN_CTX_DEFAULT_STREAM);
    cuGreenCtxStreamCreate(&side, green, CU_STREAM_NON_BLOCKING, 0);
    tap_int(beside_capture(side, relaxed, (attempt){cuCtxSynchronize, global, 0}), CUDA_SUCCESS,
            "but a capture in a green context does");
    breaks(beside_capture(side, relaxed, (attempt){use_green, global, 0}), CUDA_ERROR_ILLEGAL_STATE,
           "two threads", "which takes one thread at a time");
}

static void test_captured_events(void) {
    CUevent event;
    cuEventCreate(&event, CU_EVENT_DISABLE_TIMING);
    cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_RELAXED);
    cuEventRecord(event, stream);
    breaks(cuStreamWaitEvent(other, event, 0), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
           "captured event", "another stream cannot follow one that is captured");
    cuStreamEndCapture(stream, &(CUgraph){0});
    tap_int(cuEventSynchronize(event), CUDA_ERROR_CAPTURED_EVENT,
            "nor can the host wait for its event afterwards");
}

static void *at(size_t index) { return pointer_to(buffer + index * sizeof(float)); }

/* The buffer counts from 0. A is 2 x 3 from element 0, B is 3 x 2 from 16, and C is at 32. */
static cublasStatus_t multiply(cublasHandle_t handle, cublasOperation_t form, int leading,
                               cublasComputeType_t compute) {
    return cublasGemmEx(handle, form, CUBLAS_OP_N, 2, 2, 3, &(float){1}, at(0), CUDA_R_32F, leading,
                        at(16), CUDA_R_32F, 3, &(float){0}, at(32), CUDA_R_32F, 2, compute,
                        CUBLAS_GEMM_DEFAULT);
}

static void test_cublas(void) {
    cublasHandle_t handle;
    cublasCreate_v2(&handle);
    fill();
    multiply(handle, CUBLAS_OP_N, 4, CUBLAS_COMPUTE_32F);
    tap_ok(element(stream, 33) == 33 && element(NULL, 33) != 33,
           "a product goes to its handle's stream");
    tap_ok(element(NULL, 33) == 1 * 16 + 5 * 17 + 9 * 18, "matrices are column-major");
    cublasSetStream_v2(handle, stream);
    multiply(handle, CUBLAS_OP_T, 4, CUBLAS_COMPUTE_32F);
    tap_ok(element(stream, 33) == 4 * 16 + 5 * 17 + 6 * 18, "and transposed on request");
    breaks(multiply(handle, CUBLAS_OP_T, 2, CUBLAS_COMPUTE_32F), CUBLAS_STATUS_INVALID_VALUE,
           "leading dimension of A", "a leading dimension spans the stored rows");
    breaks(multiply(handle, CUBLAS_OP_N, 2, CUBLAS_COMPUTE_64F), CUBLAS_STATUS_NOT_SUPPORTED,
           "compute type", "the compute type suits the data");

    cublasSetWorkspace_v2(handle, at(0), BYTES);
    cublasSetStream_v2(handle, stream);
    cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_RELAXED);
    breaks(multiply(handle, CUBLAS_OP_N, 2, CUBLAS_COMPUTE_32F), CUBLAS_STATUS_NOT_SUPPORTED,
           "workspace", "setting the stream drops the workspace, which a capture needs");
    cuStreamEndCapture(stream, &(CUgraph){0});
    cuCtxPushCurrent_v2(contexts[1]);
    breaks(multiply(handle, CUBLAS_OP_N, 2, CUBLAS_COMPUTE_32F), CUBLAS_STATUS_NOT_INITIALIZED,
           "current context", "a handle belongs to its context");
    cuCtxPopCurrent_v2(&(CUcontext){0});
}

static void test_cublaslt(void) {
    cublasLtHandle_t handle;
    cublasLtMatmulDesc_t operation;
    cublasLtMatmulPreference_t preference;
    cublasLtMatrixLayout_t square, wide;
    cublasLtMatmulHeuristicResult_t best;
    int found;
    cublasLtCreate(&handle);
    cublasLtMatmulDescCreate(&operation, CUBLAS_COMPUTE_32F, CUDA_R_32F);
    cublasLtMatmulPreferenceCreate(&preference);
    cublasLtMatrixLayoutCreate(&square, CUDA_R_32F, 2, 2, 2);
    cublasLtMatrixLayoutCreate(&wide, CUDA_R_32F, 2, 3, 2);
#define SET(what, value)                                                                           \
    cublasLtMatmulDescSetAttribute(operation, CUBLASLT_MATMUL_DESC_##what, &(value), sizeof(value))
#define CHOOSE(a)                                                                                  \
    cublasLtMatmulAlgoGetHeuristic(handle, operation, a, square, square, square, preference, 1,    \
                                   &best, &found)
#define MULTIPLY()                                                                                 \
    cublasLtMatmul(handle, operation, &(float){1}, at(0), square, at(4), square, &(float){0},      \
                   at(32), square, at(32), square, &best.algo, NULL, 0, stream)
    breaks(SET(EPILOGUE, (uint64_t){0}), CUBLAS_STATUS_INVALID_VALUE, "4 bytes",
           "an attribute has its size");
    breaks(CHOOSE(wide), CUBLAS_STATUS_INVALID_VALUE, "do not multiply", "layouts must fit");
    void *bias = at(20);
    SET(EPILOGUE, (uint32_t){CUBLASLT_EPILOGUE_BIAS});
    SET(BIAS_POINTER, bias);
    CHOOSE(square);
    breaks(MULTIPLY(), CUBLAS_STATUS_NOT_SUPPORTED, "B is less aligned",
           "an algorithm needs the alignment that it was chosen for");
    for (int i = 0; i < 4; i++)
        cublasLtMatmulPreferenceSetAttribute(
            preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES + i, &(uint32_t){16}, 4);
    CHOOSE(square);
    fill();
    MULTIPLY();
    tap_ok(element(stream, 33) == 1 * 4 + 3 * 5 + 21 && element(stream, 34) == 0 * 6 + 2 * 7 + 20,
           "the bias runs down each column");
    cublasLtMatrixLayoutDestroy(square);
    cublasLtMatrixLayoutDestroy(wide);
    cublasLtMatmulPreferenceDestroy(preference);
    cublasLtMatmulDescDestroy(operation);
}

/* Waits for a kernel that must ruin the context, which only this test can then repair. */
static void faults(CUresult expected, const char *words, const char *name) {
    CUresult code = cuStreamSynchronize(stream);
    breaks(cuMemAlloc_v2(&(CUdeviceptr){0}, 4) == code ? code : 0, expected, words, name);
    contexts[0]->error = CUDA_SUCCESS;
}

static void test_faults(void) {
    launch(poke, 1, 1, buffer, BYTES);
    faults(CUDA_ERROR_ILLEGAL_ADDRESS, "outside its memory", "an overrun ruins the context");
    launch(poke, 1, 1, buffer, 2);
    faults(CUDA_ERROR_MISALIGNED_ADDRESS, "misaligned", "so does a misaligned access");
    launch(poke, 1, 1, (uintptr_t) & (float){0}, 0);
    faults(CUDA_ERROR_ILLEGAL_ADDRESS, "parameter 0", "and a pointer to the host");
    launch(reverse, 1, 32, buffer, 5);
    faults(CUDA_ERROR_LAUNCH_FAILED, "same barrier", "and a barrier that some threads miss");
    CUdeviceptr brief;
    cuMemAlloc_v2(&brief, 4);
    launch(poke, 1, 1, brief, 0);
    cuMemFree_v2(brief);
    faults(CUDA_ERROR_ILLEGAL_ADDRESS, "live memory", "and memory freed before its work is done");
}

static int signal_from(void (*action)(void)) {
    int status = 0;
    pid_t child = fork();
    if (child == 0) {
        close(STDERR_FILENO);
        signal(SIGSEGV, SIG_DFL);
        action();
        _exit(0);
    }
    waitpid(child, &status, 0);
    return WIFSIGNALED(status) ? WTERMSIG(status) : 0;
}

__attribute__((no_sanitize("address"))) static void read_device_memory(void) {
    (void)*(volatile float *)at(0);
}

static void pop_nothing(void) { cuCtxPopCurrent_v2(&(CUcontext){0}); }

int main(void) {
    setenv("EMULATED_CUDA_DEVICES", "9.0 7.5", 1);
    tap_int(signal_from(pop_nothing), SIGABRT, "a broken rule ends the process");
    emulator_tolerate();
    test_contexts();
    tap_int(signal_from(read_device_memory), SIGSEGV, "the host cannot read device memory");
    test_kernels();
    test_order();
    test_races();
    test_graphs();
    test_other_threads();
    test_captured_events();
    test_cublas();
    test_cublaslt();
    test_faults();
    tap_text(emulator_broken_rule(), "", "the valid calls broke no rule");
    return tap_done();
}
