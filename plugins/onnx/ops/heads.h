/* What the translators of attention share. */
#ifndef TENON_PLUGINS_ONNX_OPS_HEADS_H
#define TENON_PLUGINS_ONNX_OPS_HEADS_H

#include "plugins/onnx/node.h"

/* The number of heads that a required attribute gives; 1 after a failure. */
int64_t onnx_head_count(const onnx_node *n, const char *attribute);

/* [B, S, heads * D] as [B, S, heads, D]. */
tn_tensor *onnx_split_heads(tn_scope *s, tn_tensor *x, int64_t heads);

/* [B, heads, S, D] as [B, S, heads * D]. */
tn_tensor *onnx_merge_heads(tn_scope *s, tn_tensor *x);

/* `mask` (bool, additive or TN_NONE), hiding also what is not `visible`. */
tn_tensor *onnx_narrow_mask(tn_scope *s, tn_tensor *mask, tn_tensor *visible);

/* `x`, with zeros for each query that the mask leaves no key, whatever its scores are. */
tn_tensor *onnx_unless_blind(tn_scope *s, tn_tensor *x, tn_tensor *mask);

/* cap * tanh(scores / cap) if the attribute softcap is positive, else the scores. */
tn_tensor *onnx_capped(const onnx_node *n, tn_tensor *scores);

/* The attribute scale, where 0 too means 1 / sqrt(D), as NaN does to tenon's operators. */
double onnx_score_scale(const onnx_node *n);

/* x [B, S, heads, D] turned by cos and sin [B, S, pairs]. */
tn_tensor *onnx_rotate(tn_scope *s, tn_tensor *x, tn_tensor *const angles[2], bool is_interleaved);

#endif
