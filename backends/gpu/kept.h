/* Device memory that a kernel's `prepare` takes for weights in a form of its own. It counts towards
 * the memory limit. */
#ifndef TENON_GPU_KEPT_H
#define TENON_GPU_KEPT_H

#include "backends/gpu/gpu.h"

typedef struct gpu_kept {
    tn_tensor *tensor;
    gpu_memory memory;
} gpu_kept;

/* So many bytes on the job's device, not set. Releasing a zeroed one does nothing. */
tn_status gpu_keep(const tn_job *job, size_t bytes, gpu_kept *kept);
void gpu_release(gpu_kept *kept);

/* One form of a graph's constant, for all the plans that read it on a device. */
typedef struct gpu_shared gpu_shared;

/* Queues the work that makes the form. */
typedef void gpu_filler(tn_job *job, gpu_memory memory, const void *context);

/* The form that `key`, which is compared as bytes, names. If there is none yet, `fill` makes it in
 * `bytes` of new memory. NULL if the scope has failed. */
gpu_shared *gpu_keep_shared(tn_job *job, tn_tensor *constant, const void *key, size_t key_bytes,
                            size_t bytes, gpu_filler *fill, const void *context);

gpu_memory gpu_shared_memory(const gpu_shared *shared);

/* NULL is allowed. */
void gpu_release_shared(gpu_shared *shared);

#endif
