/* The sliding windows of convolution and pooling. */
#ifndef TENON_LIB_OPS_CONVOLUTION_WINDOW_H
#define TENON_LIB_OPS_CONVOLUTION_WINDOW_H

#include "lib/ops/gradient.h"

/* Each list has one value for each spatial dimension. No value is beyond 32 bits. */
typedef struct sliding_window {
    int rank;
    tn_dims kernel, stride, dilation, begin, end;
    bool pads_known[3];
} sliding_window;

/* Reads and checks the first input's rank, the attributes "stride" and "dilation", and the host
 * input `pads`. The kernel's sizes may be TN_UNKNOWN. */
tn_status window_read(const tn_job *job, tn_dims kernel, int pads, sliding_window *window);

/* An attribute with a value of at least `least` for each of `rank` dimensions, or with none, which
 * stands for `least` everywhere. */
tn_status window_list(const tn_job *job, const char *name, int rank, int least, tn_dims *values);

/* How many input elements a window spans, with the gaps of its dilation. */
static inline int64_t window_span(const sliding_window *window, int d) {
    return (window->kernel.size[d] - 1) * window->dilation.size[d] + 1;
}

/* The shape [N, channels, the number of windows...] for an input of this shape. */
tn_dims window_output(tn_scope *s, const sliding_window *window, const tn_dims *input,
                      int64_t channels, bool ceil_mode);

/* Pads [..., spatial...] with `value` as far as a result of shape `output` needs, and gives the
 * view [..., windows..., kernel...]. */
tn_tensor *window_unfold(tn_scope *s, const sliding_window *window, tn_tensor *x,
                         const tn_dims *output, tn_tensor *value);

/* The same elements of [N, C, spatial...] as [N, groups, C / groups * kernel, windows]. */
tn_tensor *window_patches(tn_scope *s, const sliding_window *window, tn_tensor *x,
                          const tn_dims *output, int64_t groups);

/* The transpose of convolving an input of shape `input` with `weight`, applied to `y`. */
tn_tensor *window_spread(tn_scope *s, const sliding_window *window, tn_tensor *y, tn_tensor *weight,
                         int64_t groups, const tn_dims *input);

/* For a convolution or its transpose, whose inputs are input, weight, bias and pads. The first is
 * window_read, and checks that the groups divide the weight's first dimension. */
tn_status window_read_filters(const tn_job *job, sliding_window *window);
tn_status window_check_channels(const tn_job *job, int64_t in_channels, int64_t out_channels);
tn_status window_finish_with_bias(tn_scope *s, const tn_job *job, tn_tensor *y, tn_tensor *bias,
                                  tn_tensor **outputs);
tn_tensor *window_bias_gradient(tn_scope *s, tn_tensor *g);

/* Calls convolution, or another operator with its attributes. */
tn_tensor *window_convolve(tn_scope *s, const char *op, const sliding_window *window,
                           int64_t groups, tn_tensor *const *inputs, int input_count);

#endif
