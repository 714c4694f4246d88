/* Resizing, sampling at points and in boxes, and the gradients of those. */
#ifndef TENON_GPU_SAMPLING_H
#define TENON_GPU_SAMPLING_H

#include <tenon/backend.h>

extern const tn_kernel interpolate_kernel, interpolate_backward_kernel, resample_kernel;
extern const tn_kernel grid_sample_kernel, grid_sample_backward_kernel;
extern const tn_kernel roi_align_kernel, roi_pool_kernel, roi_backward_kernel;

#endif
