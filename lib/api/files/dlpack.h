/* The layout of DLPack 1.x. Debian's header is too old to have the versioned form. */
#ifndef TENON_LIB_API_FILES_DLPACK_H
#define TENON_LIB_API_FILES_DLPACK_H

#include <stdint.h>

enum { DLPACK_MAJOR = 1, DLPACK_MINOR = 1 };
enum { DLPACK_CPU = 1, DLPACK_CUDA_HOST = 3, DLPACK_ROCM_HOST = 11 };
enum { DLPACK_READ_ONLY = 1, DLPACK_SUB_BYTE_PADDED = 4 };

typedef struct dlpack_view {
    void *data;
    int32_t device_type, device_index;
    int32_t rank;
    uint8_t code, bits;
    uint16_t lanes;
    int64_t *shape;
    int64_t *strides; /* in elements; NULL for row-major */
    uint64_t byte_offset;
} dlpack_view;

typedef struct DLManagedTensorVersioned {
    uint32_t major, minor;
    void *context;
    void (*deleter)(struct DLManagedTensorVersioned *self);
    uint64_t flags;
    dlpack_view view;
} dlpack_versioned;

typedef struct DLManagedTensor {
    dlpack_view view;
    void *context;
    void (*deleter)(struct DLManagedTensor *self);
} dlpack_legacy;

#endif
