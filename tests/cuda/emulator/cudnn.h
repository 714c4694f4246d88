/* What the emulator's descriptors for cuDNN and its convolution share. */
#ifndef TENON_TESTS_CUDA_EMULATOR_CUDNN_H
#define TENON_TESTS_CUDA_EMULATOR_CUDNN_H

#include "backends/cuda/cudnn_api.h"
#include "tests/cuda/emulator/emulator.h"

#pragma GCC visibility push(default)
#define PROTOTYPE(result, name, ...) result name(__VA_ARGS__);
CUDNN_FUNCTIONS(PROTOTYPE)
#undef PROTOTYPE
#pragma GCC visibility pop

enum { TENSOR_X, TENSOR_W, TENSOR_Y, TENSOR_RESIDUAL, TENSOR_BIAS, TENSOR_COUNT };

/* An operation graph: y = relu(convolution(x, w) + residual + bias), or one of its two gradients.
 * Tensors are channels last, with three spatial dimensions. */
typedef struct convolution {
    cudaDataType type;
    int result; /* TENSOR_X, TENSOR_W or TENSOR_Y */
    struct tensor {
        int64_t id, alignment; /* the alignment is 0 for an absent one */
        int64_t images, channels, size[3];
        void *address;
    } tensors[TENSOR_COUNT];
    int64_t groups, stride[3], dilation[3], begin[3];
    bool has_relu, keeps_nan;
    void *workspace;
    int64_t workspace_bytes;
} convolution;

CUresult queue_convolution(CUstream stream, const convolution *c);

#endif
