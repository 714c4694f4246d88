/* Claiming from a graph: layers with their epilogues, then the elementwise chains between them. */
#include <string.h>

#include "backends/gpu/batch_norm.h"
#include "backends/gpu/block_matrix.h"
#include "backends/gpu/convolution.h"
#include "backends/gpu/map.h"
#include "backends/gpu/paged.h"
#include "backends/gpu/rewrite.h"
#include "backends/gpu/rows.h"

/* Whether every device can fuse in this dtype. */
static bool is_fused_dtype(tn_dtype dtype) {
    return dtype == TN_F32 || dtype == TN_F16 || dtype == TN_BF16;
}

static const char *fused_name(const char *op) {
    if (strcmp(op, "linear") == 0) return "fused_linear";
    if (strcmp(op, "matmul") == 0) return "fused_matmul";
    return NULL;
}

/* The claim runs the layer's own kernel, which finds the epilogue in job->prepared. */
static void claim_layer(tn_scope *s, const tn_matcher *m, int index) {
    const char *op = tn_op_name(tn_graph_node(m->graph, index)->op), *name = fused_name(op);
    const tn_node *node = name ? tn_match_node(m, index, op) : NULL;
    if (!node) return;
    tn_kernel kernel = *kernel_named(op);
    const tn_value *sums = tn_graph_value(m->graph, node->outputs[0]);
    if (!tn_node_has_only(node, kernel.attributes) || !is_fused_dtype(sums->dtype)) return;

    const tn_value *weight = tn_graph_value(m->graph, node->inputs[LAYER_WEIGHT]);
    const tn_epilogue_rules rules = {.size = sizeof rules,
                                     .channel_dim = sums->shape.rank - 1,
                                     .takes_bias = weight->shape.rank > 1,
                                     .takes_residual = true,
                                     .accepts = accepts_activation};
    tn_fusion fusion = {.size = sizeof fusion};
    tn_epilogue epilogue = {.size = sizeof epilogue};
    tn_fusion_start(&fusion, m->graph, index);
    if (tn_match_epilogue(s, m, &rules, &fusion, &epilogue) != TN_OK || fusion.node_count == 1)
        return;

    tn_epilogue *prepared = tn_alloc(s, 1, sizeof epilogue);
    if (!prepared) return;
    *prepared = epilogue;
    kernel.op = name;
    kernel.release_prepared = tn_free;
    tn_fusion_claim(&fusion, m->offer, &kernel, node, prepared);
}

/* From the last node back, so that a sum of two layers goes to the one that runs later. */
tn_status gpu_claim(tn_scope *s, tn_offer *offer) {
    const tn_matcher m = tn_matcher_of(offer);
    const int last = tn_graph_node_count(m.graph) - 1;
    for (int node = 0; node <= last && tn_scope_status(s) == TN_OK; node++) {
        claim_blocks(s, &m, node);
        claim_paged_attention(&m, node);
    }
    for (int node = last; node >= 0; node--) claim_rotation(&m, node);
    for (int node = last; node >= 0; node--) claim_norm(s, &m, node);
    for (int node = last; node >= 0 && tn_scope_status(s) == TN_OK; node--) {
        claim_layer(s, &m, node);
        claim_convolutions(s, &m, node);
        claim_batch_norm(&m, node);
    }
    claim_chains(s, &m);
    return tn_scope_status(s);
}
