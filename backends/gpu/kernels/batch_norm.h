/* The arguments of batch norm in training. Both the host and the kernels read this file.
 *
 * All pictures are dense and have one layout. A group takes `across` work-items' channels, over one
 * of `parts` parts of the `positions`, which are the images' pixels in packs if those are planar.
 * batch_sums leaves for each part and channel two sums and, forwards, a count: [3, parts, channels]
 * and then, backwards, the means. batch_apply adds up the parts, and makes the result.
 *
 *                  0        1      2         3       4         5        6       7
 *     sums         masked   input  gradient  addend  relu's y  scratch  mean
 *     forwards     result   input  weight    bias    residual  scratch  mean    variance
 *     backwards    result   input  weight    var     gradient  scratch  of the weight, of the bias
 */
#ifndef TENON_GPU_KERNELS_BATCH_NORM_H
#define TENON_GPU_KERNELS_BATCH_NORM_H

typedef struct batch_arguments {
    uint64_t epsilon;
    gpu_divisor blocks, plane; /* of channels; in positions */
    int32_t channels, positions, parts, part_length, across, count;
    int32_t is_backward, has_weight, has_bias, has_residual, has_relu, has_addend, has_mask;
} batch_arguments;

#endif
