/* Convolutions through cuDNN's graph API. */
#ifndef TENON_CUDA_CUDNN_H
#define TENON_CUDA_CUDNN_H

#include "backends/cuda/cuda.h"
#include "backends/cuda/cudnn_api.h"
#include "backends/gpu/convolution_library.h"

#define MEMBER(result, name, ...) result (*name)(__VA_ARGS__);
extern struct cudnn_functions { CUDNN_FUNCTIONS(MEMBER) } cudnn;
#undef MEMBER

/* libraries.c: as cuda_open_cublas, for a cuDNN 9 that was built for no later CUDA than `major`. */
extern cuda_library cuda_cudnn;
bool cuda_open_cudnn(const char *toolkit, int major);

/* cudnn_graph.c */

/* What a plan is for: a device's handle or, where there is no device, a DEVICEPROP descriptor. */
typedef struct cudnn_target {
    cudnnHandle_t handle;
    cudnnBackendDescriptor_t description;
} cudnn_target;

typedef struct cudnn_plan {
    cudnnBackendDescriptor_t descriptor; /* NULL if cuDNN has none */
    size_t workspace_bytes;
    int fuses;
    int64_t engine;
} cudnn_plan;

enum { CUDNN_REASON_BYTES = 200 };

/* A plan with as many of c->fuses as cuDNN has a compiled engine for. Otherwise `reason` says why
 * there is none. */
cudnnStatus_t cudnn_make_plan(cudnn_target target, const gpu_convolution *c, cudnn_plan *plan,
                              char reason[CUDNN_REASON_BYTES]);

/* Queues it on the handle's stream. */
cudnnStatus_t cudnn_execute(cudnnHandle_t handle, const cudnn_plan *plan,
                            void *const tensors[PLACE_COUNT], void *workspace);

/* cudnn.c */

extern const gpu_convolution_library cuda_convolution_library;

/* Once the devices are known. */
tn_status cuda_start_cudnn(tn_scope *s);

#endif
