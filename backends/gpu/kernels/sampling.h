/* The arguments of the kernels that resize and sample pictures. Both the host and the kernels read
 * this file. */
#ifndef TENON_GPU_KERNELS_SAMPLING_H
#define TENON_GPU_KERNELS_SAMPLING_H

#include "planes.h"

/* A work-item that cannot take its channels in one access still shares its coordinates among so
 * many. */
#define SHARED_CHANNELS 4

/* One resized dimension. Output y lies at y * step + start in the input, and those, like `radius`,
 * have RESIZE_FRACTION_BITS bits of fraction. Steps in memory are of the source and the result,
 * which for the gradient are the output and the input. */
#define RESIZE_FRACTION_BITS 40
enum { RESIZE_NEAREST, RESIZE_LINEAR, RESIZE_CUBIC, RESIZE_AREA, RESIZE_MAX, RESIZE_NOTHING };
enum { ROUND_DOWN, ROUND_UP, ROUND_HALF_DOWN, ROUND_HALF_UP };
typedef struct resize_axis {
    int64_t step, start, radius;
    gpu_divisor items, outputs;
    int32_t mode, in, taps, source_step, result_step;
    float zoom;
    float single_step, single_start, reach; /* in f32; no tap is further than `reach` from there */
} resize_axis;

/* resize and resize_gradient: the result, the source, and for the gradient of a maximum each
 * output's winner. The items' images are those of the walk, which has the other dimensions that are
 * not resized, for the result and the source. With `in_singles`, an output lies at (y + lead) *
 * single_step, as f32 computes that. */
typedef struct resize_arguments {
    resize_axis axes[3];
    gpu_items items;
    gpu_team team;
    float cubic_a, lead;
    int32_t channels, result_channel, source_channel;
    int32_t rounding, in_singles, normalises, excludes_outside, gives_winners;
    gpu_walk walk;
} resize_arguments;

/* resample: the output [any, outputs, inner], the input [any, in, inner], and the indices and the
 * weights [outputs, taps]. All are contiguous. */
typedef struct resample_arguments {
    gpu_divisor inner, outputs;
    uint32_t count;
    int32_t in, taps, dtype, index_dtype;
} resample_arguments;

/* grid_sample: the result, the input, the grid, and the gradient of the output. The items' packs
 * are lanes: each takes every so many channels. A coordinate g lies at g * scale + shift. The
 * gradient of the input is added to f32 sums. */
enum { GRID_SAMPLES, GRID_DERIVES_INPUT, GRID_DERIVES_GRID };
enum { GRID_ZEROS, GRID_BORDER, GRID_REFLECTION };
typedef struct grid_arguments {
    gpu_items items;
    gpu_planes result, input, gradient;
    float scale[3], shift[3], margin;
    int32_t sizes[3]; /* from the last dimension to the first, as a point's coordinates are */
    int32_t dtype, pass, rank, channels, is_nearest, padding;
} grid_arguments;

/* regions: the result, the input, the boxes, their pictures, and a gradient. The items cover the
 * bins. With REGION_SPREADS the result has the input's shape and is added to, and the gradient is
 * of the bins; with REGION_GATHERS it is the other way round. With `in_turn` a work-item takes all
 * `repeats` bins of its channels, and needs no atomic sum. */
enum { REGION_AVERAGE, REGION_MAX, REGION_POOL };
enum { REGION_SAMPLES, REGION_SPREADS, REGION_GATHERS };
typedef struct region_arguments {
    uint64_t scale;
    gpu_items items;
    gpu_planes result, input, gradient;
    gpu_divisor bins[2];
    int32_t sizes[2], images, channels, boxes;
    int32_t dtype, index_dtype, mode, pass, samples, is_aligned, in_turn;
} region_arguments;

#endif
