/* The arguments of the kernels for convolutions. Both the host and the kernels read this file. All
 * have a layer's buffers, with these in the first three: the result; the source, under which the
 * window slides; and the other factor, which is the weight or, for the weight's gradient, the
 * gradient of the output. */
#ifndef TENON_GPU_KERNELS_CONVOLUTION_H
#define TENON_GPU_KERNELS_CONVOLUTION_H

#include "planes.h"

/* A window along one of three dimensions. A transposed convolution is an ordinary one for each
 * phase, which is the results whose index leaves one remainder by the stride. In a phase, place q
 * and tap j are:
 *
 *     result   phase + q * result_step
 *     source   the phase's first + q * place_step + j * tap_step
 *     weight   the phase's first + j * weight_step
 *
 * A phase has taps[0].size taps, one fewer or none. An ordinary convolution has one phase. */
typedef struct gpu_slide {
    gpu_divisor phases, places, taps[2];
    int32_t source_size, result_size, weight_size;
    int32_t result_step, place_step, tap_step, weight_step;
    int32_t begin, dilation;
} gpu_slide;

/* For each of `groups`, `rows` channels of the result come from `depth` channels of the source.
 * `other` has the strides of a row, of a source's channel and of a tap.
 *
 * For the weight's gradient, `rows` are the filters, `result` has the strides that the weight has,
 * and `other` those of the gradient as a picture. */
typedef struct convolution_arguments {
    gpu_tiling tiling;
    gpu_slide slides[3];
    gpu_planes result, source, other;
    int32_t other_group; /* the stride of a group's weights */
    gpu_divisor groups;
    int32_t rows, depth, is_transposed, is_padded;
} convolution_arguments;

/* convolution_direct: a work-item computes FILTERS rows of DIRECT_COLUMNS columns, which lie
 * `columns` apart. With `repairs` the result holds sums, and only those with a NaN are made again.
 */
#define DIRECT_COLUMNS 4
typedef struct direct_arguments {
    convolution_arguments shared;
    gpu_divisor columns, blocks; /* blocks of rows in a group */
    uint32_t count;
    int32_t channels_last, repairs;
} direct_arguments;

/* convolution_lines: a team sums one split of one element of the weight's gradient. */
typedef struct weight_lines_arguments {
    convolution_arguments shared;
    gpu_divisor filters, columns;
    gpu_team team;
} weight_lines_arguments;

/* depthwise: a work-item computes ITEMS results along the last of three axes, and the items' pixels
 * are [first axis, runs along the last, second axis]. Steps are strides in memory. */
typedef struct depthwise_axis {
    gpu_divisor items;
    int32_t source_size, result_size, taps, stride, dilation, begin;
    int32_t source_step, result_step, weight_step;
} depthwise_axis;

typedef struct depthwise_arguments {
    gpu_epilogue epilogue;
    gpu_items items;
    depthwise_axis axes[3];
    gpu_planes result, source;
    int32_t weight_channel;
} depthwise_arguments;

#endif
