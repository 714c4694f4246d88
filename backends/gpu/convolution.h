/* Convolutions, their transposes and their gradients. */
#ifndef TENON_GPU_CONVOLUTION_H
#define TENON_GPU_CONVOLUTION_H

#include "backends/gpu/convolution_library.h"
#include "backends/gpu/kept.h"
#include "backends/gpu/layer.h"
#include "backends/gpu/planes.h"

/* The kinds of the operators. */
enum { CONVOLVES, TRANSPOSES, DERIVES_INPUT, DERIVES_WEIGHT };

extern const tn_kernel convolution_kernel, conv_transpose_kernel;
extern const tn_kernel convolution_backward_input_kernel, convolution_backward_weight_kernel;

/* A claim's job->prepared. */
typedef struct prepared_convolution {
    tn_epilogue epilogue; /* first, where layer_epilogue finds it */
    bool uses_library, has_finite_weights;
    const tn_value *weight, *bias; /* in the graph; NULL unless constant */

    /* Constants in their final form, once prepared. Each has no dtype if the input is to be read.
     */
    planes kept_weight, kept_bias;
    gpu_shared *kept;
} prepared_convolution;

/* The forms of the tensors, which follow from the weight's shape alone. */
typedef struct convolution_form {
    bool uses_library;
    bool is_channelwise;       /* each group has one channel of x */
    bool unfolds_rows;         /* the taps along a row become channels */
    int64_t channels, filters; /* with those that the library's engines need added */
    planes weight;             /* without memory */
} convolution_form;

convolution_form convolution_form_of(const tn_job *job, const tn_dims *weight, tn_dtype dtype,
                                     bool may_use_library);

/* Whether the driver's library is for this dtype, at the scope's precision. */
bool library_takes(tn_scope *s, int device, tn_dtype dtype);

/* A convolution whose operands are in place. The result is dense, and so are the bias and the
 * residual, which has the result's strides. */
typedef struct placed_convolution {
    gpu_convolution shape;
    planes tensors[PLACE_COUNT];
    gpu_epilogue epilogue;
    bool is_exact_at_edges; /* a transposed one whose weights may not be finite */
} placed_convolution;

/* convolution_kernels.c: the shared kernels. Without `may_split` they take no scratch. */
void convolve_with_kernels(gpu_stages *st, const placed_convolution *c, bool may_split);

/* What is left to do once the result holds sums: mending the edges, and the epilogue. */
void convolution_finish(gpu_stages *st, const placed_convolution *c);

/* Whether it is a product of the weight and each image. */
bool is_pointwise(const gpu_convolution *c);

/* convolution_claim.c: claims the node if it is one of these, or the cast of a weight. */
void claim_convolutions(tn_scope *s, const tn_matcher *m, int node);

#endif
