/* What the shared GPU code asks of a vendor's library of convolutions. */
#ifndef TENON_GPU_CONVOLUTION_LIBRARY_H
#define TENON_GPU_CONVOLUTION_LIBRARY_H

#include "backends/gpu/driver.h"

/* The tensors of y = convolution(x, w). A pass computes one of the first three from the other two:
 * PLACE_Y forwards, PLACE_X for the input's gradient or a transposed convolution, and PLACE_W for
 * the weight's gradient. */
enum { PLACE_X, PLACE_W, PLACE_Y, PLACE_BIAS, PLACE_RESIDUAL, PLACE_COUNT };

/* What follows the sums: relu(sums + residual + bias). */
enum { FUSES_BIAS = 1, FUSES_RESIDUAL = 2, FUSES_RELU = 4 };

/* x is [images, channels, input...], w [filters, channels / groups, taps...] and y [images,
 * filters, output...], always with three spatial dimensions. Tap t of output i reads the input at
 * i * stride + t * dilation - begin. It has no padding bytes, so it can be a key. */
typedef struct gpu_convolution {
    int32_t dtype, result, fuses;
    int32_t images, channels, filters, groups;
    int32_t input[3], taps[3], output[3];
    int32_t stride[3], dilation[3], begin[3];
} gpu_convolution;

/* Every tensor is channels last, without gaps, and aligned to LIBRARY_ALIGNMENT bytes. Sums are in
 * f32, and factors in f32 may be rounded to TF32. */
enum { LIBRARY_ALIGNMENT = 16 };

/* In f16 there are engines for a picture's few channels, which read only so many. */
enum { STEM_CHANNELS = 4 };

typedef struct gpu_convolution_library {
    /* Whether convolutions in this dtype are for the library, at the scope's precision. */
    bool (*takes)(tn_scope *s, int device, tn_dtype dtype);

    /* The workspace that `run` needs. The first call for a convolution may take milliseconds. */
    size_t (*workspace_bytes)(tn_scope *s, int device, void *stream, const gpu_convolution *c);

    /* Queues it, and sets `fused` to those of c->fuses that it applies; they are all, the bias
     * alone or none, or all but the ReLU. To decline, it gives TN_ERROR_UNSUPPORTED without failing
     * the scope. */
    tn_status (*run)(tn_scope *s, int device, void *stream, const gpu_convolution *c,
                     const gpu_memory tensors[PLACE_COUNT], gpu_memory workspace,
                     size_t workspace_bytes, int *fused);
} gpu_convolution_library;

#endif
