/* Quantised patterns: an operator between `dequantize` and `quantize`, seen as integer arithmetic.
 *
 * Nothing here allocates or fails. What it gives is borrowed from the graph. */
#ifndef TENON_QDQ_H
#define TENON_QDQ_H

#include <tenon/match.h>

#if TN_TARGET_VERSION >= TN_MAKE_VERSION(1, 1)
TN_BEGIN_DECLS

/* An operand as it is stored: real = (stored - zero point) * scale. This struct never grows. */
typedef struct tn_qdq_operand {
    const tn_value *value;       /* the integers, or an operand that is not quantised, such as the
                                    pads or an f32 bias; NULL for an absent one */
    const tn_value *scales;      /* constant, positive and normal; NULL if it is not quantised */
    const tn_value *zero_points; /* constant; NULL means 0 */
    int32_t dim;                 /* along which those vary, from the front; -1 if they do not */
} tn_qdq_operand;

/* The caller sets `size`. */
typedef struct tn_qdq {
    size_t size;
    const tn_node *node; /* the operator, with its attributes */
    int32_t input_count;
    tn_qdq_operand inputs[TN_FUSION_INPUTS]; /* the operator's, in order; absent past the count */
    tn_qdq_operand output;
    double low, high;    /* the real bounds of a relu or a clamp before `quantize`, else infinite */
    tn_fusion fusion;    /* all the nodes, with each input's `value` as the kernel's input */
    const char *problem; /* if there is no match: why, in words for tn_offer_decline */
} tn_qdq;

/* Matches a node together with the `dequantize` before each of its float inputs, and the `quantize`
 * after it. Constants may stay floats. Stored dtypes are any integers, and the caller checks them.
 *
 * A `quantize` or a `dequantize` that belongs to no operator's pattern matches by itself, as at a
 * model's two ends. It has one input and one output, of which one is floats and has no `scales`;
 * or both are integers, where a `quantize` follows a `dequantize`. No node is in two patterns, so
 * one loop over a graph meets each once, in an order in which they can run. */
TN_API bool tn_match_qdq(const tn_matcher *matcher, int node, tn_qdq *qdq);

/* For any channel if the operand's `dim` is -1. One that is not quantised has 1 and 0. */
static inline double tn_qdq_scale(const tn_qdq_operand *operand, int64_t channel) {
    return operand->scales ? tn_channel_value(operand->scales, channel) : 1;
}

static inline int32_t tn_qdq_zero_point(const tn_qdq_operand *operand, int64_t channel) {
    return operand->zero_points ? (int32_t)tn_channel_value(operand->zero_points, channel) : 0;
}

TN_END_DECLS
#endif

#endif
