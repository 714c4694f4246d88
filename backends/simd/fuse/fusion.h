/* A layer in the making: the nodes taken so far, and what they amount to. */
#ifndef TENON_SIMD_FUSE_FUSION_H
#define TENON_SIMD_FUSE_FUSION_H

#include "backends/simd/fuse/match.h"
#include "backends/simd/gemm/layer.h"

enum { MAX_NODES = 20 };

typedef struct fusion {
    const matcher *m;
    int32_t nodes[MAX_NODES], inputs[LAYER_INPUTS];
    int node_count;
    int32_t value; /* the result so far */
    int rank, channel_dim;
    int64_t channels;
    bool folds; /* scales and shifts can go into constants */
    const tn_kernel *kernel;
    layer *layer;
} fusion;

/* Takes a node that gives the new result. */
static inline void take(fusion *f, int node) {
    f->nodes[f->node_count++] = node;
    f->value = node_at(f->m, node)->outputs[0];
}

/* Grows a fusion from an open layer's node. Gives false, and no layer, if nothing is to
 * be claimed. */
bool fusion_grow(fusion *f, const matcher *m, int node);

/* Releases its layer, if it has one. */
void fusion_abandon(fusion *f);

/* Tells the store of the weights that it will pack. */
void fusion_expect(const fusion *f, weight_store *store);

/* Claims `node` with its neighbours, if it is the middle of a separable convolution. */
void fuse_separable(const matcher *m, int node, weight_store *store);

/* Gives the layer a shift and, if `scales`, a scale that so far change nothing. */
bool start_affine(fusion *f, bool scales);

/* Given a fusion of only a layer's own node, these also take what dequantizes its operands, and the
 * conversion and scale that follow matmul_integer. The latter gives false if it has no kernel. */
void take_dequantized_operands(fusion *f);
bool take_integer_product(fusion *f);

/* Takes a quantize of the result, where an integer kernel can do that. */
void take_quantization(fusion *f);

#endif
