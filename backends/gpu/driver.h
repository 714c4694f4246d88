/* What the shared GPU code asks of a driver, and what it gives back.
 *
 * A plugin links backends/gpu/libgpu.la and defines `gpu_driver`. Every entry may be called from
 * several threads at once, and fails with tn_fail. Buffers and streams are the vendor's own handles
 * (cl_mem and cl_command_queue, CUdeviceptr and CUstream), because programs bring theirs. */
#ifndef TENON_GPU_DRIVER_H
#define TENON_GPU_DRIVER_H

#include <string.h>

#include <tenon/plugin.h>

#include "backends/gpu/kernels/launch.h"

typedef struct gpu_traits {
    bool has_f64;
    bool arguments_in_buffer; /* a kernel gets a pointer to its arguments, and not their value */
    bool divides_groups;      /* only for writing the source of a kernel that is_divisible */
    int compute_units;
    int capability; /* CUDA's compute capability that kernels are compiled for: 90 for 9.0; or 0 */
    int argument_bytes;  /* the most that a kernel may have; at least GPU_ARGUMENT_BYTES */
    int local_bytes;     /* the most local memory that a group may have */
    tn_dtype fast_dtype; /* that TN_PRECISION_FAST narrows a plan to, or 0 */
    char identity[256];  /* the device, the driver and the compiler: part of the disk cache's key */
} gpu_traits;

/* A place in device memory. The buffer of an absent one is NULL. */
typedef struct gpu_memory {
    void *buffer;
    size_t offset; /* in bytes */
} gpu_memory;

/* Every kernel takes the same GPU_BUFFERS + 2 parameters: the buffers, any of which may be NULL,
 * then their offsets by value, and its own arguments. It runs as one row of groups. */
typedef struct gpu_launch {
    void *kernel;
    int64_t groups; /* from 1 to INT32_MAX */
    int group_size;
    int local_bytes;   /* of dynamic local memory, which only CUDA's programs have */
    bool starts_early; /* it may overlap the kernel before it, as early.cl describes */
    void *buffers[GPU_BUFFERS];
    gpu_offsets offsets;
    const void *arguments;
    size_t argument_bytes;
    const gpu_memory *more_buffers; /* further parameters: each a buffer and its 64-bit offset */
    int more_buffer_count;          /* at most GPU_BUFFERS */
} gpu_launch;

/* A program's kernel, and how it will be launched. */
typedef struct gpu_kernel_request {
    const char *name;
    int group_size;
    bool has_dynamic_local;
    bool may_divide;   /* it has no barriers, so that a group could run as several smaller ones */
    bool is_divisible; /* and it was compiled for that */
} gpu_kernel_request;

/* Row-major: element (row, column) lies at row * ld + column or, if transposed, at column * ld +
 * row. The leading dimension `ld` is at least the length of a stored row. */
typedef struct gpu_matrix {
    gpu_memory memory;
    bool transposed;
    int64_t ld;
    int64_t batch_stride; /* in elements; 0 repeats one matrix */
} gpu_matrix;

typedef enum gpu_activation { GPU_IDENTITY, GPU_RELU } gpu_activation;

/* c[m, n] = activation(a[m, k] b[k, n] + bias), `batch` times over. All sizes are from 1 to
 * INT32_MAX, all operands have one floating dtype, and halves accumulate in f32. `c` is never
 * transposed, and what it holds beforehand must not matter, even if that is NaN. */
typedef struct gpu_gemm {
    tn_dtype dtype;
    int64_t batch, m, n, k;
    gpu_matrix a, b, c;
    gpu_memory bias;   /* contiguous, or absent */
    bool bias_per_row; /* m values, and not n */
    gpu_activation activation;
    bool must_fuse;       /* decline rather than leave the bias out */
    bool may_round;       /* f32 factors may be rounded for tensor cores */
    bool accumulates;     /* add to what C holds, before rounding */
    gpu_memory workspace; /* for cuBLAS: of the job's scratch, and aligned to 256 bytes */
    size_t workspace_bytes;
} gpu_gemm;

typedef struct gpu_driver_table {
    const char *name;    /* the backend's, and its folder in the disk cache */
    const char *prelude; /* the file in kernels/ that defines the dialect */

    /* The backend's own, which has TN_BACKEND_NOTES_FAULTS. */
    const tn_device_ops *devices;

    void (*traits)(int device, gpu_traits *traits);

    /* Compiles a program, which starts with the prelude, for good. It may also give a `binary`,
     * from tn_alloc, for the disk cache. `label` is for messages. */
    tn_status (*compile)(tn_scope *s, int device, const char *label, const char *source,
                         void **program, void **binary, size_t *binary_bytes);

    /* A program from such a binary, whose checksum has been verified; false if it is refused. */
    bool (*load)(int device, const void *binary, size_t binary_bytes, void **program);

    /* Called once for each program that is used. To have it compiled as divisible, where it
     * may_divide, it gives TN_ERROR_UNSUPPORTED without failing the scope. */
    tn_status (*find_kernel)(tn_scope *s, int device, void *program,
                             const gpu_kernel_request *request, void **kernel);

    /* Queues a kernel, and has finished with `launch` when it returns. */
    tn_status (*launch)(tn_scope *s, int device, void *stream, const gpu_launch *launch);

    /* Queues a GEMM on the vendor's library. If that also applies the bias and the activation, it
     * sets `fused`; otherwise it applies neither. To decline, it gives TN_ERROR_UNSUPPORTED without
     * failing the scope, and a shared kernel does the work. */
    tn_status (*gemm)(tn_scope *s, int device, void *stream, const gpu_gemm *gemm, bool *fused);
    bool multiplies_halves; /* `gemm` may take f16 and bf16, and then knows `accumulates` */

    /* See convolution_library.h; NULL if the vendor has none. */
    const struct gpu_convolution_library *convolutions;

    /* For a driver with replays: the buffer in which the kernels captured from `stream` record a
     * fault. It is the replay's own, and each run of that starts by setting its `bytes` to zero. */
    tn_status (*replay_record)(tn_scope *s, int device, void *stream, size_t bytes, void **record);
} gpu_driver_table;

/* Defined by the plugin. */
extern const gpu_driver_table gpu_driver;

/* The plugin's tn_backend takes these as `kernels`, `claim` and `rewrite`. */
extern const tn_kernel *const gpu_kernels[];
tn_status gpu_claim(tn_scope *s, tn_offer *offer);
tn_graph *gpu_rewrite(tn_scope *s, tn_graph *graph, int device);

/* The last step of the backend's `start`, once its devices can be counted. */
tn_status gpu_start(tn_scope *s);

/* For a driver that has found no room: gives it back the memory that is only cached. False if the
 * scope has failed. It calls the driver's entries, so none of their locks may be held. */
bool gpu_make_room(tn_scope *s, int device);

/* After a replay has been queued: makes a fault in its record the caller's own. */
tn_status gpu_forward_fault(tn_scope *s, int device, void *stream, void *record);

/* Whether a binary from `compile` would be kept. */
bool gpu_cache_is_on(void);

/* Every program that a driver can be asked to compile, and samples of those that are specialised,
 * for checks that have no device: the whole source of program `index`, to be freed with tn_free,
 * and its label. NULL past the last. */
enum { GPU_LABEL_BYTES = 128 };
char *gpu_program_source(tn_scope *s, int index, const gpu_traits *traits,
                         char label[GPU_LABEL_BYTES]);

/* A quick hash for tables in memory. Its high bits are the good ones. */
static inline uint64_t gpu_mix(uint64_t hash, uint64_t word) {
    return ((hash << 23 | hash >> 41) ^ word) * UINT64_C(0x9e3779b97f4a7c15);
}

static inline uint64_t gpu_hash(uint64_t seed, const void *data, size_t bytes) {
    uint64_t hash = gpu_mix(0, seed), word;
    size_t at = 0;
    for (; at + sizeof word <= bytes; at += sizeof word) {
        memcpy(&word, (const char *)data + at, sizeof word);
        hash = gpu_mix(hash, word);
    }
    for (; at < bytes; at++) hash = gpu_mix(hash, ((const uint8_t *)data)[at]);
    return hash;
}

#endif
