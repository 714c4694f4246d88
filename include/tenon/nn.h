/* The layers of neural networks, as in torch.nn.functional. Each gives a new tensor, and fails on
 * shapes that do not fit together. They take floats of one dtype unless they say otherwise. A
 * weight, bias or mask that PyTorch lets be None may be TN_NONE. */
#ifndef TENON_NN_H
#define TENON_NN_H

#include <tenon/base.h>

TN_BEGIN_DECLS

/* x [..., in] times the transpose of weight [out, in], plus bias [out]. Integers too. */
TN_API tn_tensor *tn_linear(tn_scope *s, tn_tensor *x, tn_tensor *weight, tn_tensor *bias);

/* The rows of `weight` that integer `indices` of any shape name. Fails on one out of range. */
TN_API tn_tensor *tn_embedding(tn_scope *s, tn_tensor *indices, tn_tensor *weight);

/* Convolution and pooling take x [N, C, spatial...], or [C, spatial...] without a batch. Each list
 * has a value for each spatial dimension, or one for all; TN_DIMS() is PyTorch's default. */

/* The weight is [out, C / groups, kernel...]. */
TN_API tn_tensor *tn_conv1d(tn_scope *s, tn_tensor *x, tn_tensor *weight, tn_tensor *bias,
                            tn_dims stride, tn_dims padding, tn_dims dilation, int64_t groups);
TN_API tn_tensor *tn_conv2d(tn_scope *s, tn_tensor *x, tn_tensor *weight, tn_tensor *bias,
                            tn_dims stride, tn_dims padding, tn_dims dilation, int64_t groups);
TN_API tn_tensor *tn_conv3d(tn_scope *s, tn_tensor *x, tn_tensor *weight, tn_tensor *bias,
                            tn_dims stride, tn_dims padding, tn_dims dilation, int64_t groups);

/* The weight is [C, out / groups, kernel...]. The output padding must be less than the stride or
 * the dilation. */
TN_API tn_tensor *tn_conv_transpose1d(tn_scope *s, tn_tensor *x, tn_tensor *weight, tn_tensor *bias,
                                      tn_dims stride, tn_dims padding, tn_dims output_padding,
                                      int64_t groups, tn_dims dilation);
TN_API tn_tensor *tn_conv_transpose2d(tn_scope *s, tn_tensor *x, tn_tensor *weight, tn_tensor *bias,
                                      tn_dims stride, tn_dims padding, tn_dims output_padding,
                                      int64_t groups, tn_dims dilation);
TN_API tn_tensor *tn_conv_transpose3d(tn_scope *s, tn_tensor *x, tn_tensor *weight, tn_tensor *bias,
                                      tn_dims stride, tn_dims padding, tn_dims output_padding,
                                      int64_t groups, tn_dims dilation);

/* A pool's stride defaults to its kernel, and its padding may be at most half of that. The maxima
 * take integers too; `indices`, unless NULL, gets each one's row-major place in its channel. */
TN_API tn_tensor *tn_max_pool1d(tn_scope *s, tn_tensor *x, tn_dims kernel, tn_dims stride,
                                tn_dims padding, tn_dims dilation, bool ceil_mode,
                                tn_tensor **indices);
TN_API tn_tensor *tn_max_pool2d(tn_scope *s, tn_tensor *x, tn_dims kernel, tn_dims stride,
                                tn_dims padding, tn_dims dilation, bool ceil_mode,
                                tn_tensor **indices);
TN_API tn_tensor *tn_max_pool3d(tn_scope *s, tn_tensor *x, tn_dims kernel, tn_dims stride,
                                tn_dims padding, tn_dims dilation, bool ceil_mode,
                                tn_tensor **indices);
TN_API tn_tensor *tn_avg_pool1d(tn_scope *s, tn_tensor *x, tn_dims kernel, tn_dims stride,
                                tn_dims padding, bool ceil_mode, bool count_include_pad);
TN_API tn_tensor *tn_avg_pool2d(tn_scope *s, tn_tensor *x, tn_dims kernel, tn_dims stride,
                                tn_dims padding, bool ceil_mode, bool count_include_pad);
TN_API tn_tensor *tn_avg_pool3d(tn_scope *s, tn_tensor *x, tn_dims kernel, tn_dims stride,
                                tn_dims padding, bool ceil_mode, bool count_include_pad);

/* Pools whose windows are chosen to give `size`. They fail on an empty spatial dimension. */
TN_API tn_tensor *tn_adaptive_avg_pool1d(tn_scope *s, tn_tensor *x, tn_dims size);
TN_API tn_tensor *tn_adaptive_avg_pool2d(tn_scope *s, tn_tensor *x, tn_dims size);
TN_API tn_tensor *tn_adaptive_avg_pool3d(tn_scope *s, tn_tensor *x, tn_dims size);
TN_API tn_tensor *tn_adaptive_max_pool1d(tn_scope *s, tn_tensor *x, tn_dims size);
TN_API tn_tensor *tn_adaptive_max_pool2d(tn_scope *s, tn_tensor *x, tn_dims size);
TN_API tn_tensor *tn_adaptive_max_pool3d(tn_scope *s, tn_tensor *x, tn_dims size);

/* exp(x) over its sum along `dim`, and the logarithm of that; neither overflows. */
TN_API tn_tensor *tn_softmax(tn_scope *s, tn_tensor *x, int dim);
TN_API tn_tensor *tn_log_softmax(tn_scope *s, tn_tensor *x, int dim);

/* x over its p-norm along `dim`, or over `eps` where that is larger. */
TN_API tn_tensor *tn_normalize(tn_scope *s, tn_tensor *x, double p, int dim, double eps);

/* Over the last dimensions, which must be `normalized_shape`, as weight and bias are. */
TN_API tn_tensor *tn_layer_norm(tn_scope *s, tn_tensor *x, tn_dims normalized_shape,
                                tn_tensor *weight, tn_tensor *bias, double eps);
TN_API tn_tensor *tn_rms_norm(tn_scope *s, tn_tensor *x, tn_dims normalized_shape,
                              tn_tensor *weight, double eps);

/* For x [N, C, ...] and parameters [C]. When `training`, the batch's own statistics are used, which
 * needs two values a channel, and the running ones (which may then be TN_NONE) move towards them by
 * `momentum`, in place. */
TN_API tn_tensor *tn_batch_norm(tn_scope *s, tn_tensor *x, tn_tensor *running_mean,
                                tn_tensor *running_var, tn_tensor *weight, tn_tensor *bias,
                                bool training, double momentum, double eps);

/* Each sample by its own statistics: those of each of `groups` runs of channels, which must divide
 * C, or those of each channel. */
TN_API tn_tensor *tn_group_norm(tn_scope *s, tn_tensor *x, int64_t groups, tn_tensor *weight,
                                tn_tensor *bias, double eps);
TN_API tn_tensor *tn_instance_norm(tn_scope *s, tn_tensor *x, tn_tensor *weight, tn_tensor *bias,
                                   double eps);

/* softmax(query key^T * scale + mask) value, for query [..., L, E], key [..., S, E] and value
 * [..., S, V]. A mask of bools hides the keys where it is false. A scale of 0 means 1 / sqrt(E).
 * With `enable_gqa`, dimension -3 holds heads, and the query may have a multiple of the others'. */
TN_API tn_tensor *tn_scaled_dot_product_attention(tn_scope *s, tn_tensor *query, tn_tensor *key,
                                                  tn_tensor *value, tn_tensor *mask, bool is_causal,
                                                  double scale, bool enable_gqa);

/* Resizes x [N, C, 1 to 3 spatial dimensions], to `size` or by `count` scale factors; one value
 * serves all dimensions. `mode` is "nearest" (or NULL), "nearest-exact", "area", "linear" (1
 * dimension), "bilinear", "bicubic" (2) or "trilinear" (3). Only the last four take
 * `align_corners` or `antialias`. Pictures of u8 get PyTorch's fixed-point arithmetic. */
TN_API tn_tensor *tn_interpolate(tn_scope *s, tn_tensor *x, tn_dims size, const char *mode,
                                 bool align_corners, bool antialias);
TN_API tn_tensor *tn_interpolate_by(tn_scope *s, tn_tensor *x, const double *scale_factors,
                                    int count, const char *mode, bool align_corners,
                                    bool antialias);

/* Samples x [N, C, spatial...] at the points of grid [N, out..., (x, y, z)], on which -1 and 1 are
 * the edges. `mode` is "bilinear" (or NULL), "nearest" or "bicubic"; `padding_mode` is "zeros" (or
 * NULL), "border" or "reflection". */
TN_API tn_tensor *tn_grid_sample(tn_scope *s, tn_tensor *x, tn_tensor *grid, const char *mode,
                                 const char *padding_mode, bool align_corners);

/* torchvision.ops.nms: the i64 indices, best first, of the boxes [N, (x1, y1, x2, y2)] that no kept
 * box with a higher score overlaps by more than `iou_threshold`. */
TN_API tn_tensor *tn_nms(tn_scope *s, tn_tensor *boxes, tn_tensor *scores, double iou_threshold);

/* The loss of x [N, C, ...] (log-probabilities, or for tn_cross_entropy any scores) against integer
 * classes [N, ...], each scaled by weight [C]; x may also be [C]. A class equal to `ignore_index`
 * (PyTorch's is -100) counts for nothing, and another outside [0, C) fails. `reduction` is "mean"
 * (or NULL), "sum" or "none". */
TN_API tn_tensor *tn_nll_loss(tn_scope *s, tn_tensor *x, tn_tensor *target, tn_tensor *weight,
                              int64_t ignore_index, const char *reduction);
TN_API tn_tensor *tn_cross_entropy(tn_scope *s, tn_tensor *x, tn_tensor *target, tn_tensor *weight,
                                   int64_t ignore_index, const char *reduction);

/* Losses against a target of the same shape, reduced as above. For tn_binary_cross_entropy `x`
 * holds probabilities, whose logarithms stop at -100. `weight` and `pos_weight` broadcast. */
TN_API tn_tensor *tn_mse_loss(tn_scope *s, tn_tensor *x, tn_tensor *target, const char *reduction);
TN_API tn_tensor *tn_binary_cross_entropy(tn_scope *s, tn_tensor *x, tn_tensor *target,
                                          tn_tensor *weight, const char *reduction);
TN_API tn_tensor *tn_binary_cross_entropy_with_logits(tn_scope *s, tn_tensor *x, tn_tensor *target,
                                                      tn_tensor *weight, tn_tensor *pos_weight,
                                                      const char *reduction);

/* When `training`, zeroes each element with probability `p` and divides the others by 1 - p; else
 * gives `x` itself. It draws from the generator of the scope that runs it, or its plan. */
TN_API tn_tensor *tn_dropout(tn_scope *s, tn_tensor *x, double p, bool training);

#if TN_TARGET_VERSION >= TN_MAKE_VERSION(1, 1)
/* torch.lstm and torch.gru, for x [T, N, features], [N, T, features] if `batch_first`, or without
 * N. They give the last layer's output at every step. `h0` and `c0` are [layers * directions, N,
 * H], or TN_NONE for zeros; `hn` and `cn`, unless NULL, get the last states in that shape. `params`
 * has weight_ih, weight_hh and, if `has_biases`, bias_ih and bias_hh for each direction of each
 * layer. When `train`, dropout comes between the layers. */
TN_API tn_tensor *tn_lstm(tn_scope *s, tn_tensor *x, tn_tensor *h0, tn_tensor *c0,
                          tn_tensor *const *params, int count, bool has_biases, int64_t num_layers,
                          double dropout, bool train, bool bidirectional, bool batch_first,
                          tn_tensor **hn, tn_tensor **cn);
TN_API tn_tensor *tn_gru(tn_scope *s, tn_tensor *x, tn_tensor *h0, tn_tensor *const *params,
                         int count, bool has_biases, int64_t num_layers, double dropout, bool train,
                         bool bidirectional, bool batch_first, tn_tensor **hn);
#endif

TN_END_DECLS

#endif
