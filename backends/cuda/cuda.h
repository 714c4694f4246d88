/* The cuda backend: a thin driver for the shared GPU code, over the driver API, NVRTC and cuBLAS.
 * All three are opened when the backend starts. */
#ifndef TENON_CUDA_CUDA_H
#define TENON_CUDA_CUDA_H

#include <stdatomic.h>

#include <tenon/system.h>

#include "backends/cuda/api.h"
#include "backends/gpu/driver.h"

#define MEMBER(result, name, ...) result (*name)(__VA_ARGS__);
extern struct cuda_functions { CUDA_FUNCTIONS(MEMBER) } cuda;
#undef MEMBER

/* Set when the backend starts. */
extern struct cuda_options {
    bool tf32, cudnn, fast_f16, fuse_relu, graphs;
    bool graphs_anyway; /* even where a capture is not safe */
} cuda_options;

/* Versions and compute capabilities: 12.8 is {12, 8}. */
typedef struct version {
    int major, minor;
} version;

/* What NVRTC compiles for: machine code for sm_`number`, or PTX that the driver finishes. */
typedef struct cuda_target {
    int number; /* 0 if there is none */
    bool is_ptx;
} cuda_target;

typedef struct cuda_device {
    CUdevice id;
    char name[96];
    version capability;
    int multiprocessors;
    int shared_bytes; /* the most that a block may ask for */
    size_t memory_bytes;
    cuda_target target;
    _Atomic(CUcontext) context; /* the primary one, from the device's first use */

    /* A green context takes one thread at a time, and so one capture. */
    atomic_bool is_capturing;
    atomic_bool refuses_early_starts; /* a capture that had some has failed */
    CUgreenCtx green;                 /* from the first capture; under `is_capturing` */

    tn_mutex streams_lock;
    struct cuda_stream *streams;

    /* The handles carry a stream and a workspace, so one GEMM is queued at a time. */
    tn_mutex gemm_lock;
    cublasHandle_t cublas;
    cublasLtHandle_t cublaslt;
} cuda_device;

/* They last as long as the process. */
extern cuda_device *cuda_devices;
extern int cuda_device_count;

static inline CUdeviceptr address_of(const void *buffer, size_t offset) {
    return (uintptr_t)buffer + offset;
}

/* libraries.c */

typedef struct cuda_library {
    version version;
    char path[512]; /* empty unless it is open */
} cuda_library;

/* The driver's version is that of the newest CUDA that it runs. */
extern cuda_library cuda_driver, cuda_nvrtc, cuda_cublas;
extern bool cuda_has_green_contexts;

tn_status cuda_open_driver(tn_scope *s);

/* Each opens one major version from a toolkit's folder or, for "", the loader's path. */
bool cuda_open_nvrtc(const char *toolkit, int major);
bool cuda_open_cublas(const char *toolkit, int major);

/* toolkit.c */

/* Opens an NVRTC that suits the driver and a device, and sets the devices' targets; then, if it is
 * wanted and there, cuBLAS and cuDNN. With `chosen`, it looks in that folder alone. */
tn_status cuda_find_toolkit(tn_scope *s, const char *chosen, bool wants_cublas);

/* Why a device without a target cannot be used. */
void cuda_explain_old_device(const cuda_device *d, char *text, size_t capacity);

/* compiler.c */

cuda_target cuda_target_for(version capability);

/* Gives code from tn_alloc, and in `log`, unless that is NULL, all that the compiler said. */
void *cuda_compile_source(tn_scope *s, cuda_target target, const char *label, const char *source,
                          size_t *bytes, char **log);

/* driver.c */

tn_status cuda_find_devices(tn_scope *s);

/* Fails the scope unless `code` is success, and gives the code's own status either way. */
tn_status cuda_check(tn_scope *s, int device, const char *action, CUresult code);

/* Makes the device's context current, and the thread's capture mode relaxed, until cuda_leave gives
 * the thread its own back. They do not nest. */
CUresult cuda_enter(int device);
void cuda_leave(void);

/* Enters, or returns from the calling function with the error. */
#define ENTER(s, device)                                                                           \
    do {                                                                                           \
        CUresult refusal = cuda_enter(device);                                                     \
        if (refusal) return cuda_check(s, device, "using the device", refusal);                    \
    } while (0)

/* Leaves, and checks the result of what was done inside. */
tn_status cuda_finish(tn_scope *s, int device, const char *action, CUresult code);

/* stream.c */

enum { STAGING_SLOTS = 4, SLOT_BYTES = 2 << 20 };

/* A ring of pinned buffers, for the copies in one direction. */
typedef struct staging {
    tn_mutex lock;
    struct slot {
        void *memory; /* from its first use */
        CUevent done; /* follows the last copy that uses it */
    } slots[STAGING_SLOTS];
    int current; /* for uploads: the slot that is being filled, and how far */
    size_t used;
} staging;

typedef enum stream_kind {
    STREAM_OWNED,
    STREAM_BORROWED, /* the program's, which it may capture whenever no call of ours is using it */
    STREAM_CAPTURE   /* for one capture of ours */
} stream_kind;

/* What the backend keeps for a stream. */
typedef struct cuda_stream {
    struct cuda_stream *next;
    CUstream handle;
    stream_kind kind;
    CUevent last_work; /* of a borrowed one: follows all that we have queued on it */
    staging uploads, downloads;
    CUdeviceptr faults;   /* while it is captured: the record of its kernels' faults */
    bool has_early_start; /* and whether one may overlap the one before, */
    bool lets_next_start; /* and whether the last work was a kernel that allows that */
} cuda_stream;

/* The device's context must be current for these, and a stream idle when it is closed. */
CUresult cuda_open_stream(int device, CUstream stream, stream_kind kind);
cuda_stream *cuda_find_stream(int device, CUstream stream);
void cuda_close_stream(int device, CUstream stream);

/* Whether the program is capturing a stream, or another that makes this one unusable. */
bool cuda_is_captured(CUstream stream);

/* These bracket all work that is queued on a stream, and enter and leave the context too. The first
 * gives NULL, with the scope failed, while the program captures the stream. */
cuda_stream *cuda_start_work(tn_scope *s, int device, CUstream stream);
tn_status cuda_finish_work(tn_scope *s, int device, cuda_stream *state, const char *action,
                           CUresult code);

/* staging.c: both have finished with `host` when they return. */

CUresult cuda_stage_upload(cuda_stream *state, CUdeviceptr to, const char *host, size_t bytes);
CUresult cuda_stage_download(cuda_stream *state, char *host, CUdeviceptr from, size_t bytes);

/* device.c, replay.c, program.c and cublas.c: the entries of the plugin's tables. */

extern const tn_device_ops cuda_device_ops;

tn_status cuda_replay_begin(tn_scope *s, int device, void **stream);
tn_status cuda_replay_end(tn_scope *s, int device, void *stream, void **replay);
tn_status cuda_replay_run(tn_scope *s, int device, void *stream, void *replay);
tn_status cuda_replay_record(tn_scope *s, int device, void *stream, size_t bytes, void **record);
void cuda_replay_free(int device, void *replay);

tn_status cuda_compile(tn_scope *s, int device, const char *label, const char *source,
                       void **program, void **binary, size_t *binary_bytes);
bool cuda_load(int device, const void *binary, size_t binary_bytes, void **program);
tn_status cuda_find_kernel(tn_scope *s, int device, void *program,
                           const gpu_kernel_request *request, void **kernel);
tn_status cuda_launch(tn_scope *s, int device, void *stream, const gpu_launch *launch);

tn_status cuda_gemm(tn_scope *s, int device, void *stream, const gpu_gemm *gemm, bool *fused);

#endif
