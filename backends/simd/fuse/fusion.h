/* A fused layer in the making: the nodes taken so far, and what they amount to. */
#ifndef TENON_SIMD_FUSE_FUSION_H
#define TENON_SIMD_FUSE_FUSION_H

#include "backends/simd/gemm/layer.h"

/* What all the claims of layers from one offer share. */
typedef struct claimer {
    tn_scope *scope;
    tn_matcher matcher;
    weight_store *store;
} claimer;

/* Each gives NULL for -1. */
static inline const tn_node *node_at(const claimer *c, int node) {
    return tn_graph_node(c->matcher.graph, node);
}

static inline const tn_value *value_at(const claimer *c, int value) {
    return tn_graph_value(c->matcher.graph, value);
}

typedef struct layer_fusion {
    const claimer *claimer;
    const tn_node *node; /* the product or convolution itself */
    tn_fusion taken;
    int rank, channel_dim;
    int64_t channels;
    bool folds; /* scales and shifts can go into constants */
    const tn_kernel *kernel;
    layer *layer;
} layer_fusion;

static inline const tn_value *fusion_input(const layer_fusion *f, int input) {
    return value_at(f->claimer, f->taken.inputs[input]);
}

/* The node that alone reads the result so far, or -1. */
static inline int fusion_next(const layer_fusion *f) {
    return tn_match_sole_user(f->claimer->matcher.graph, f->taken.result);
}

/* Grows a fusion from an open layer's node. Gives false, and no layer, if nothing is to
 * be claimed. */
bool fusion_grow(layer_fusion *f, const claimer *c, int node);

/* Releases its layer, if it has one. */
void fusion_abandon(layer_fusion *f);

/* Tells the store of the weights that it will pack. */
void fusion_expect(const layer_fusion *f);

/* Claims `node` with its neighbours, if it is the middle of a separable convolution. */
void fuse_separable(const claimer *c, int node);

/* Given a fusion of only a layer's own node, these also take what dequantizes its operands, and the
 * conversion and scale that follow matmul_integer. The latter gives false if it has no kernel. */
void take_dequantized_operands(layer_fusion *f);
bool take_integer_product(layer_fusion *f);

/* Takes a quantize of the result, where an integer kernel can do that. */
void take_quantization(layer_fusion *f);

#endif
