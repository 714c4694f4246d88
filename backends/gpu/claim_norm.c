/* Claiming a norm with the residual connection before it. */
#include <tenon/expression.h>

#include "backends/gpu/rows.h"

static bool may_have_one_shape(const tn_value *a, const tn_value *b) {
    bool may = a->shape.rank == b->shape.rank;
    for (int d = 0; may && d < a->shape.rank; d++)
        may = a->shape.size[d] == b->shape.size[d] || a->shape.size[d] < 0 || b->shape.size[d] < 0;
    return may;
}

/* The node that makes `x` of two values of its dtype and shape; else NULL. */
static const tn_node *sum_giving(const tn_matcher *m, const tn_value *x) {
    tn_elementwise function;
    if (tn_match_elementwise(m, x->producer, &function) != 2 || function.kind != TN_ELEMENTWISE_ADD)
        return NULL;
    const tn_node *sum = tn_graph_node(m->graph, x->producer);
    for (int i = 0; i < 2; i++) {
        const tn_value *term = tn_graph_value(m->graph, sum->inputs[i]);
        if (term->dtype != x->dtype || !may_have_one_shape(term, x)) return NULL;
    }
    return sum;
}

void claim_norm(const tn_matcher *m, int index) {
    const tn_node *centred = tn_match_node(m, index, "layer_norm");
    const tn_node *norm = centred ? centred : tn_match_node(m, index, "rms_norm");
    if (!norm || !tn_node_has_only(norm, "dims eps")) return;
    int32_t inputs[NORM_INPUTS] = {norm->inputs[NORM_INPUT], tn_node_input(norm, NORM_WEIGHT),
                                   tn_node_input(norm, NORM_BIAS), -1};
    const tn_value *x = tn_graph_value(m->graph, inputs[NORM_INPUT]);
    const tn_value *weight = tn_graph_value(m->graph, inputs[NORM_WEIGHT]);
    const tn_value *bias = tn_graph_value(m->graph, inputs[NORM_BIAS]);
    if (x->dtype == TN_F64 || (weight && bias && weight->dtype != bias->dtype)) return;

    const tn_value *parameter = weight ? weight : bias;
    const tn_node *sum = sum_giving(m, x);
    if (!sum && (!parameter || parameter->dtype == x->dtype)) return;
    if (sum) {
        inputs[NORM_INPUT] = sum->inputs[0];
        inputs[NORM_RESIDUAL] = sum->inputs[1];
    }
    tn_kernel kernel = *kernel_named(tn_op_name(norm->op));
    if (sum) kernel.op = centred ? "fused_layer_norm" : "fused_rms_norm";
    const int32_t nodes[] = {x->producer, index}, outputs[] = {norm->outputs[0], x->index};
    const bool keeps_sum = sum && tn_match_sole_user(m->graph, x->index) != index;
    tn_offer_claim(m->offer,
                   &(tn_claim){sizeof(tn_claim), nodes + !sum, inputs, outputs, sum ? 2 : 1,
                               NORM_INPUTS, 1 + keeps_sum, &kernel, norm, NULL});
}
