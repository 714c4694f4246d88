/* Sliding windows, and the operators that pool them. */
#ifndef TENON_GPU_WINDOW_H
#define TENON_GPU_WINDOW_H

#include "backends/gpu/steps.h"

#include "backends/gpu/kernels/window.h"

/* The window of the job's attributes, with `pads` if those are not NULL, that makes the pixels of
 * `output` from those of `input`. Fails the scope if it is too large for the kernels. */
bool window_between(const tn_job *job, const tn_operand *input, const tn_operand *output,
                    const tn_dims *taps, const tn_operand *pads, gpu_window *w);

extern const tn_kernel max_pool_kernel, max_pool_with_indices_kernel, avg_pool_kernel;
extern const tn_kernel max_pool_backward_kernel, avg_pool_backward_kernel, overlap_add_kernel;

#endif
