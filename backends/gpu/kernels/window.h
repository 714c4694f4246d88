/* The arguments of the kernels that pool. Both the host and the kernels read this file. */
#ifndef TENON_GPU_KERNELS_WINDOW_H
#define TENON_GPU_KERNELS_WINDOW_H

#include "planes.h"

/* Sliding windows, always in three dimensions; the outer ones may have size 1. */
typedef struct gpu_window {
    gpu_divisor output[3], taps[3], by_input[3], by_stride[3];
    int32_t input[3], stride[3], dilation[3], begin[3], end[3];
    int32_t input_plane, output_plane, tap_count;
} gpu_window;

/* pool, pool_wide and pool_gradient: the result, the source, and the places of the maxima in their
 * planes. With POOL_INDICES those are i64; POOL_WINNERS gives only them, as i32, for a gradient. */
enum { POOL_MAXIMUM, POOL_AVERAGE, POOL_INDICES, POOL_WINNERS };
typedef struct pool_arguments {
    uint64_t lowest;
    gpu_window window;
    gpu_items items;
    gpu_planes result, source, places;
    gpu_team team;
    int32_t dtype, mode, counts_padding;
} pool_arguments;

/* overlap_add: the output and the columns, both contiguous. The window's input is the columns. */
typedef struct overlap_arguments {
    gpu_window window;
    uint32_t count;
    int32_t dtype;
} overlap_arguments;

#endif
