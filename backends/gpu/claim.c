/* Claiming from a graph: layers with their epilogues, then the elementwise chains between them. */
#include <string.h>

#include "backends/gpu/layer.h"
#include "backends/gpu/map.h"

enum { MAX_CHAIN_NODES = 12 };

/* Whether every device can fuse in this dtype. */
static bool is_fused_dtype(tn_dtype dtype) {
    return dtype == TN_F32 || dtype == TN_F16 || dtype == TN_BF16;
}

static const char *fused_name(const char *op) {
    if (strcmp(op, "convolution") == 0) return "fused_convolution";
    if (strcmp(op, "linear") == 0) return "fused_linear";
    if (strcmp(op, "matmul") == 0) return "fused_matmul";
    return NULL;
}

static bool accepts_activation(const tn_elementwise *f) {
    return activation_of(f) != ACTIVATION_NONE;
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
    const bool is_product = kernel.run == run_gemm;
    const tn_epilogue_rules rules = {.size = sizeof rules,
                                     .channel_dim = is_product ? sums->shape.rank - 1 : 1,
                                     .takes_bias = is_product && weight->shape.rank > 1,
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

static tn_status run_chain(tn_job *job) {
    return map_run(job, job->prepared, job->outputs[0], job->inputs, job->input_count);
}

static const tn_kernel fused_elementwise = {.size = sizeof(tn_kernel),
                                            .op = "fused_elementwise",
                                            .flags = TN_KERNEL_STRIDED,
                                            .run = run_chain,
                                            .release_prepared = tn_free};

/* The dtype that an instruction computes in. */
static tn_dtype dtype_of_instruction(const tn_expression *e, int index) {
    const tn_instruction *instruction = &e->instructions[index];
    return e->dtypes[instruction->operands[instruction->function.kind == TN_ELEMENTWISE_WHERE]];
}

static bool has_dtype_or_bool(const tn_expression *e, int operand, tn_dtype dtype) {
    return operand == TN_NO_OPERAND || e->dtypes[operand] == dtype || e->dtypes[operand] == TN_BOOL;
}

/* A chain computes in one floating dtype, and its values are of that or bool. */
static bool accepts_chain(const tn_expression *e) {
    const tn_dtype dtype = dtype_of_instruction(e, 0);
    bool fits = is_fused_dtype(dtype) && e->instruction_count <= MAX_CHAIN_NODES;
    for (int i = 0; fits && i < e->instruction_count; i++) {
        fits =
            dtype_of_instruction(e, i) == dtype && has_dtype_or_bool(e, TN_FIRST_RESULT + i, dtype);
        for (int j = 0; j < 3; j++)
            fits &= has_dtype_or_bool(e, e->instructions[i].operands[j], dtype);
    }
    map_code code;
    return fits && map_compile(&code, e, dtype);
}

static void claim_chain(tn_scope *s, const tn_matcher *m, int last) {
    static const tn_chain_rules rules = {
        .size = sizeof rules, .accepts = accepts_chain, .embeds_constants = true};
    tn_fusion chain = {.size = sizeof chain};
    tn_expression e = {.size = sizeof e};
    if (!tn_match_chain(m, last, &rules, &chain, &e)) return;
    map_code code;
    map_compile(&code, &e, dtype_of_instruction(&e, 0));

    /* A node alone gains only where it need not read its constants from memory. */
    if (chain.node_count == 1 && code.constant_count == 0) return;
    map_code *prepared = tn_alloc(s, 1, sizeof code);
    if (!prepared) return;
    *prepared = code;
    tn_fusion_claim(&chain, m->offer, &fused_elementwise, NULL, prepared);
}

/* From the last node back, so that a sum of two layers goes to the one that runs later. */
tn_status gpu_claim(tn_scope *s, tn_offer *offer) {
    const tn_matcher m = tn_matcher_of(offer);
    const int last = tn_graph_node_count(m.graph) - 1;
    for (int node = last; node >= 0 && tn_scope_status(s) == TN_OK; node--)
        claim_layer(s, &m, node);
    for (int node = last; node >= 0 && tn_scope_status(s) == TN_OK; node--)
        claim_chain(s, &m, node);
    return tn_scope_status(s);
}
