/* A test double of the CUDA driver, NVRTC, cuBLAS and cuDNN: one library that answers to all their
 * names, and runs kernels on the CPU. docs/cuda.md lists its rules and settings.
 *
 * Where NVIDIA's documentation allows several behaviours, it takes the least forgiving. Breaking a
 * rule aborts the process, so that no caller can swallow the error. */
#ifndef TENON_TESTS_CUDA_EMULATOR_H
#define TENON_TESTS_CUDA_EMULATOR_H

#include <stdbool.h>
#include <stdio.h>

#include "backends/cuda/api.h"
#include "tests/cuda/emulator/builtins.h"

#pragma GCC visibility push(default)
#define PROTOTYPE(result, name, ...) result name(__VA_ARGS__);
CUDA_FUNCTIONS(PROTOTYPE)
HOST_FUNCTIONS(PROTOTYPE)
#undef PROTOTYPE

/* For tests of the rules: from now on breaking one only gives an error. */
void emulator_tolerate(void);

/* The rule that was broken last since the previous call, or "". */
const char *emulator_broken_rule(void);

/* From now on, or no more, a race between streams breaks a rule. */
void emulator_watch_races(bool watches);

typedef struct emulator_counts {
    long launches, graphs, graph_launches, products, fused_products, pinned_copies, pageable_copies,
        peer_copies, convolution_plans, device_bytes, contexts_current;
    long early_launches;
    /* Of work that has been done, so wait first. Each replay of a graph counts its nodes anew, and
     * a library's call is one kernel of no groups. */
    long kernels, groups, bytes_moved;
} emulator_counts;

/* Since the process began; but the bytes are those in use, and the contexts the caller's. */
emulator_counts emulator_count(void);

/* Is told of each such kernel, until it is replaced by NULL. */
typedef void emulator_observer(void *context, const char *name, long groups, long bytes_moved);
void emulator_observe(emulator_observer *function, void *context);
#pragma GCC visibility pop

extern emulator_counts counts;

/* Holds the one lock until the function returns. */
#define LOCKED __attribute__((cleanup(unlock), unused)) int held = lock()
int lock(void);
void unlock(const int *held);

int break_rule(int code, const char *format, ...) __attribute__((format(printf, 2, 3)));
#define REQUIRE(condition, code, ...)                                                              \
    do {                                                                                           \
        if (!(condition)) return break_rule(code, __VA_ARGS__);                                    \
    } while (0)
#define TRY(call)                                                                                  \
    do {                                                                                           \
        int failure = (call);                                                                      \
        if (failure) return failure;                                                               \
    } while (0)

/* EMULATED_CUDA_`name` from the environment. A version such as 12.8 gives 128. */
const char *setting(const char *name, const char *otherwise);
int version_setting(const char *name, const char *otherwise);

/* Zeros, or an abort. */
void *take(size_t bytes);

/* What a handle points to starts so. Objects are never freed, so that a stale handle is noticed. */
typedef struct object {
    struct object *next;
    const char *kind; /* NULL once destroyed */
    CUcontext context;
} object;

void *object_new(size_t bytes, const char *kind, CUcontext context);
bool object_is(const void *handle, const char *kind);

/* Each device has one context, its primary. */
struct CUcontext_object {
    int device, capability; /* 90 for 9.0 */
    bool retained;
    CUresult error; /* of a kernel, which ends the context's use */
    size_t bytes_in_use;
    CUstream default_stream;
};

CUresult current_context(CUcontext *context);
size_t device_memory(void);

/* What a block may have, once its kernel is allowed it. */
int most_shared_bytes(CUcontext context);

/* For what takes a little of a device's memory that is not counted. */
bool has_room(CUcontext context, size_t bytes);

/* The top 16 bits of a device's addresses. */
enum { ADDRESS_PREFIX = 0xf0 };

/* Where the host can reach these bytes of a context's memory, or NULL unless one live allocation
 * holds them all. */
void *reach(CUcontext context, CUdeviceptr address, size_t bytes);

/* The start of the allocation that holds an address, and its size; or 0. */
CUdeviceptr allocation_of(CUdeviceptr address, size_t *bytes);

/* For each kernel or library call as it is done; see traffic.c. With `only_counts` that is all. */
void count_work(const char *name, long groups, size_t bytes);
size_t bytes_handed(const CUdeviceptr *addresses, unsigned count);
bool only_counts(void);

/* For races.c: the work that is running uses this allocation. */
void races_note_use(CUdeviceptr address, const char *backing, size_t bytes);

/* For each stream that races.c has numbered, how much of its work comes before. */
enum { WATCHED_STREAMS = 40 };
typedef struct vector_clock {
    long at[WATCHED_STREAMS];
} vector_clock;

/* Queued work is done only when something waits for it. It is one block from `take`. */
typedef struct work {
    struct work *next;
    CUresult (*run)(CUcontext context, struct work *self);
    vector_clock clock;
} work;

/* Takes the work over, whatever happens. */
CUresult enqueue(CUstream stream, work *w);

bool is_capturing(CUstream stream);

/* For waits, allocations and the like: fails, and spoils the capture, where one in progress and the
 * thread's capture mode forbid them. */
CUresult check_unsafe_call(const char *name);

/* Starts what NVRTC gives. A shared object of so many bytes follows. */
typedef struct image {
    char magic[8];
    int target, is_ptx, toolkit;
    size_t bytes;
} image;
#define IMAGE_MAGIC "emulated"

typedef struct grid {
    emulated_dim3 blocks, threads;
    unsigned dynamic_bytes; /* of shared memory */
} grid;

CUresult run_grid(const emulated_module *module, const emulated_kernel *kernel, grid shape,
                  void **parameters);

enum { WARP_SIZE = 32 };

/* Gives each lane its results. Those that take no part are NULL. */
void run_warp_instruction(emulated_instruction instruction, emulated_lane *const *lanes);

/* Writes a source whose macros have been expanded as C++ for the host. */
void translate_source(FILE *to, const char *source);

/* d = activation(alpha op(a) op(b) + beta c + bias), in cuBLAS's column-major terms. */
typedef struct gemm {
    int64_t m, n, k, batch;
    struct operand {
        const void *address;
        cudaDataType type;
        cublasOperation_t form;
        int64_t leading, stride;
    } a, b, c, d;
    cublasComputeType_t compute;
    const void *alpha, *beta, *bias, *workspace;
    bool has_relu;
} gemm;

size_t element_bytes(cudaDataType type);
double load_element(const void *base, cudaDataType type, int64_t at);
void store_element(void *base, cudaDataType type, int64_t at, double x);

/* To so many significant bits, none of them below 2^`lowest`. */
double rounded_to(double x, int bits, int lowest);

cublasStatus_t check_handle(const void *handle, const char *kind);
cublasStatus_t check_gemm(CUcontext context, const gemm *g);
cublasStatus_t queue_gemm(CUcontext context, CUstream stream, const gemm *g);

#endif
