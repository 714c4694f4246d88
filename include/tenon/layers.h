/* Modules, as in torch.nn: layers that own, name and initialise their parameters, in a tree.
 *
 * Each constructor gives a module that the scope owns like any object, and adds it to `parent`
 * under `name`. A NULL name is the number of children so far, as in nn.ModuleList; a NULL parent
 * makes a root. The other arguments are PyTorch's, in its order. Parameters are f32, on the scope's
 * device, and drawn from its generator. A constructor fails on a name that is taken, on a size that
 * makes no sense, and in a recording scope; the parent is then as it was.
 *
 * Threads may share a module while none of them changes it. */
#ifndef TENON_LAYERS_H
#define TENON_LAYERS_H

#include <tenon/dtype.h>

#if TN_TARGET_VERSION >= TN_MAKE_VERSION(1, 1)
TN_BEGIN_DECLS

typedef struct tn_module tn_module;

/* A module that only holds others, and tensors of your own. */
TN_API tn_module *tn_module_new(tn_scope *s, tn_module *parent, const char *name);

/* These add a tensor, or replace one of the same shape, which ties weights. They keep and give `t`
 * itself. A parameter is made to require a gradient, so it must be a leaf of floats. */
TN_API tn_tensor *tn_module_register_parameter(tn_scope *s, tn_module *module, const char *name,
                                               tn_tensor *t);
TN_API tn_tensor *tn_module_register_buffer(tn_scope *s, tn_module *module, const char *name,
                                            tn_tensor *t);

/* The module, or the live parameter or buffer, at a path such as "blocks.0.norm.weight". They fail
 * if there is none. */
TN_API tn_module *tn_module_child(tn_scope *s, tn_module *module, const char *path);
TN_API tn_tensor *tn_module_tensor(tn_scope *s, tn_module *module, const char *path);

/* The live tensors of the whole tree, by PyTorch's names and in its order: the parameters, tied
 * ones once, or every parameter and buffer. */
TN_API tn_map *tn_module_parameters(tn_scope *s, tn_module *module);
TN_API tn_map *tn_module_state_dict(tn_scope *s, tn_module *module);

/* Copies `saved` into the tree's tensors. Fails, having written nothing, where a shape differs or,
 * if `strict`, on a name that only one side has. */
TN_API tn_status tn_module_load_state_dict(tn_scope *s, tn_module *module, const tn_map *saved,
                                           bool strict);

/* Sets the mode of the whole tree; a new module is training. A captured function has a plan for
 * each mode that its body finds, so read it by tn_module_is_training. Setting it fails in a
 * recording scope. */
TN_API tn_status tn_module_train(tn_scope *s, tn_module *module, bool training);
TN_API bool tn_module_is_training(tn_scope *s, tn_module *module);

/* Replaces the tree's tensors with copies on `device` (NULL keeps it) and, those of floats, in
 * `dtype` (TN_DTYPE_DEFAULT keeps it). Make the optimiser afterwards. On failure none changes. */
TN_API tn_status tn_module_to(tn_scope *s, tn_module *module, tn_dtype dtype, const char *device);

/* The layer's output, a new tensor unless it is dropout that drops nothing. Attention takes `x` as
 * query, key and value, and a recurrent layer starts from zeros. Fails as the call in nn.h does,
 * and for a module of tn_module_new. */
TN_API tn_tensor *tn_forward(tn_scope *s, tn_module *layer, tn_tensor *x);

TN_API tn_module *tn_linear_new(tn_scope *s, tn_module *parent, const char *name,
                                int64_t in_features, int64_t out_features, bool bias);

/* The row `padding_idx`, unless that is TN_NO_PADDING_IDX, starts as zeros and gets no gradient. */
#define TN_NO_PADDING_IDX INT64_MIN
TN_API tn_module *tn_embedding_new(tn_scope *s, tn_module *parent, const char *name,
                                   int64_t num_embeddings, int64_t embedding_dim,
                                   int64_t padding_idx);

TN_API tn_module *tn_dropout_new(tn_scope *s, tn_module *parent, const char *name, double p);

/* Each list has a value for each spatial dimension, or one for all; TN_DIMS() is the default. */
TN_API tn_module *tn_conv1d_new(tn_scope *s, tn_module *parent, const char *name,
                                int64_t in_channels, int64_t out_channels, tn_dims kernel_size,
                                tn_dims stride, tn_dims padding, tn_dims dilation, int64_t groups,
                                bool bias);
TN_API tn_module *tn_conv2d_new(tn_scope *s, tn_module *parent, const char *name,
                                int64_t in_channels, int64_t out_channels, tn_dims kernel_size,
                                tn_dims stride, tn_dims padding, tn_dims dilation, int64_t groups,
                                bool bias);
TN_API tn_module *tn_conv3d_new(tn_scope *s, tn_module *parent, const char *name,
                                int64_t in_channels, int64_t out_channels, tn_dims kernel_size,
                                tn_dims stride, tn_dims padding, tn_dims dilation, int64_t groups,
                                bool bias);
TN_API tn_module *tn_conv_transpose1d_new(tn_scope *s, tn_module *parent, const char *name,
                                          int64_t in_channels, int64_t out_channels,
                                          tn_dims kernel_size, tn_dims stride, tn_dims padding,
                                          tn_dims output_padding, int64_t groups, bool bias,
                                          tn_dims dilation);
TN_API tn_module *tn_conv_transpose2d_new(tn_scope *s, tn_module *parent, const char *name,
                                          int64_t in_channels, int64_t out_channels,
                                          tn_dims kernel_size, tn_dims stride, tn_dims padding,
                                          tn_dims output_padding, int64_t groups, bool bias,
                                          tn_dims dilation);
TN_API tn_module *tn_conv_transpose3d_new(tn_scope *s, tn_module *parent, const char *name,
                                          int64_t in_channels, int64_t out_channels,
                                          tn_dims kernel_size, tn_dims stride, tn_dims padding,
                                          tn_dims output_padding, int64_t groups, bool bias,
                                          tn_dims dilation);

/* BatchNorm1d, 2d and 3d alike, for x [N, C, ...]. PyTorch's eps is 1e-5, and its momentum 0.1. */
TN_API tn_module *tn_batch_norm_new(tn_scope *s, tn_module *parent, const char *name,
                                    int64_t num_features, double eps, double momentum, bool affine,
                                    bool track_running_stats);

/* InstanceNorm1d, 2d and 3d alike, for x [N, C, ...] and without running statistics. */
TN_API tn_module *tn_instance_norm_new(tn_scope *s, tn_module *parent, const char *name,
                                       int64_t num_features, double eps, bool affine);
TN_API tn_module *tn_group_norm_new(tn_scope *s, tn_module *parent, const char *name,
                                    int64_t num_groups, int64_t num_channels, double eps,
                                    bool affine);
TN_API tn_module *tn_layer_norm_new(tn_scope *s, tn_module *parent, const char *name,
                                    tn_dims normalized_shape, double eps, bool elementwise_affine,
                                    bool bias);

/* A negative `eps` is PyTorch's None: the epsilon of f64 for an input of that dtype, else f32's. */
TN_API tn_module *tn_rms_norm_new(tn_scope *s, tn_module *parent, const char *name,
                                  tn_dims normalized_shape, double eps, bool elementwise_affine);

/* A `kdim` or `vdim` of 0 is `embed_dim`. */
TN_API tn_module *tn_multihead_attention_new(tn_scope *s, tn_module *parent, const char *name,
                                             int64_t embed_dim, int64_t num_heads, double dropout,
                                             bool bias, int64_t kdim, int64_t vdim,
                                             bool batch_first);

/* For query [L, N, E] and key and value [S, N, kdim or vdim]; N comes first if `batch_first`, and
 * may be left out everywhere. key_padding_mask is [N, S], and attn_mask [L, S] or [N * heads, L,
 * S]; either may be TN_NONE. Masks of floats are added, and those of bools hide the keys where they
 * are TRUE. `is_causal` hides later keys, and needs no mask. `weights`, unless NULL, gets the
 * attention [N, heads, L, S], or its mean over the heads. The results are new tensors. */
TN_API tn_tensor *tn_multihead_attention_forward(tn_scope *s, tn_module *layer, tn_tensor *query,
                                                 tn_tensor *key, tn_tensor *value,
                                                 tn_tensor *key_padding_mask, tn_tensor **weights,
                                                 tn_tensor *attn_mask, bool average_attn_weights,
                                                 bool is_causal);

TN_API tn_module *tn_lstm_new(tn_scope *s, tn_module *parent, const char *name, int64_t input_size,
                              int64_t hidden_size, int64_t num_layers, bool bias, bool batch_first,
                              double dropout, bool bidirectional);
TN_API tn_module *tn_gru_new(tn_scope *s, tn_module *parent, const char *name, int64_t input_size,
                             int64_t hidden_size, int64_t num_layers, bool bias, bool batch_first,
                             double dropout, bool bidirectional);

/* tn_lstm and tn_gru with the layer's parameters and mode. */
TN_API tn_tensor *tn_lstm_forward(tn_scope *s, tn_module *layer, tn_tensor *x, tn_tensor *h0,
                                  tn_tensor *c0, tn_tensor **hn, tn_tensor **cn);
TN_API tn_tensor *tn_gru_forward(tn_scope *s, tn_module *layer, tn_tensor *x, tn_tensor *h0,
                                 tn_tensor **hn);

TN_END_DECLS
#endif

#endif
