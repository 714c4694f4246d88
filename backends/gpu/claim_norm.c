/* Claiming a norm with the residual connection before it, and with the casts that mixed precision
 * puts round it and its gradient. */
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

static bool is_half(const tn_value *x) { return x->dtype == TN_F16 || x->dtype == TN_BF16; }

/* A node that may be taken and casts the f32 `x` to halves; else NULL. */
static const tn_node *narrowing_of(const tn_matcher *m, const tn_value *x, int *index) {
    for (int i = 0; x->dtype == TN_F32 && i < x->user_count; i++) {
        const tn_node *copy = tn_match_node(m, *index = x->users[i], "copy");
        if (copy && is_half(tn_graph_value(m->graph, copy->outputs[0]))) return copy;
    }
    return NULL;
}

/* Makes the residual the term that is a cast of halves, if one is, and takes in that cast. */
static void take_widening(const tn_matcher *m, tn_fusion *f) {
    for (int side = 0; side < 2; side++) {
        const tn_value *term = tn_graph_value(m->graph, f->inputs[NORM_RESIDUAL]);
        const tn_node *copy = tn_match_node(m, term->producer, "copy");
        if (copy && term->dtype == TN_F32 && tn_match_sole_user(m->graph, term->index) >= 0 &&
            is_half(tn_graph_value(m->graph, copy->inputs[0]))) {
            f->inputs[NORM_RESIDUAL] = copy->inputs[0];
            tn_fusion_add(f, term->producer);
            return;
        }
        f->inputs[NORM_RESIDUAL] = f->inputs[NORM_INPUT];
        f->inputs[NORM_INPUT] = term->index;
    }
}

static void claim_gradient(const tn_matcher *m, int index, const tn_node *node) {
    int32_t nodes[2] = {index};
    const tn_node *copy = narrowing_of(m, tn_graph_value(m->graph, node->outputs[0]), &nodes[1]);
    if (!copy || !tn_node_has_only(node, "dims eps centred")) return;
    const int32_t inputs[] = {node->inputs[0], node->inputs[1], tn_node_input(node, 2)};
    const int32_t outputs[] = {node->outputs[0], node->outputs[1], node->outputs[2],
                               copy->outputs[0]};
    tn_offer_claim(m->offer, &(tn_claim){sizeof(tn_claim), nodes, inputs, outputs, 2, 3, 4,
                                         kernel_named("layer_norm_backward"), node, NULL});
}

static void claim_forward(tn_scope *s, const tn_matcher *m, int index, const tn_node *norm) {
    tn_fusion f = {.size = sizeof f};
    tn_fusion_start(&f, m->graph, index);
    const tn_value *x = tn_graph_value(m->graph, f.inputs[NORM_INPUT]);
    const tn_value *weight = tn_graph_value(m->graph, f.inputs[NORM_WEIGHT]);
    const tn_value *bias = tn_graph_value(m->graph, f.inputs[NORM_BIAS]);
    if (!tn_node_has_only(norm, "dims eps") || x->dtype == TN_F64 ||
        (weight && bias && weight->dtype != bias->dtype))
        return;

    const tn_node *sum = sum_giving(m, x);
    if (sum) {
        f.inputs[NORM_INPUT] = sum->inputs[0];
        f.inputs[NORM_RESIDUAL] = sum->inputs[1];
        tn_fusion_add(&f, x->producer);
        take_widening(m, &f);
    }
    int cast = -1;
    const tn_node *narrowing = narrowing_of(m, tn_graph_value(m->graph, f.result), &cast);
    if (narrowing) tn_fusion_add(&f, cast);
    const tn_value *parameter = weight ? weight : bias;
    if (f.node_count == 1 && (!parameter || parameter->dtype == x->dtype)) return;

    norm_outputs *has = tn_alloc(s, 1, sizeof *has);
    if (!has) return;
    *has =
        (norm_outputs){!narrowing || tn_match_sole_user(m->graph, f.result) != cast,
                       sum && tn_match_sole_user(m->graph, x->index) != index, narrowing != NULL};
    int32_t outputs[3], count = 0;
    if (has->has_result) outputs[count++] = f.result;
    if (has->has_sum) outputs[count++] = x->index;
    if (narrowing) outputs[count++] = narrowing->outputs[0];
    tn_kernel kernel = *kernel_named(tn_op_name(norm->op));
    if (f.node_count > 1)
        kernel.op = *(const int *)kernel.data == CENTRED ? "fused_layer_norm" : "fused_rms_norm";
    kernel.release_prepared = tn_free;
    tn_offer_claim(m->offer, &(tn_claim){sizeof(tn_claim), f.nodes, f.inputs, outputs, f.node_count,
                                         NORM_INPUTS, count, &kernel, norm, has});
}

void claim_norm(tn_scope *s, const tn_matcher *m, int index) {
    const tn_node *node = tn_graph_node(m->graph, index);
    if (tn_match_node(m, index, "layer_norm") || tn_match_node(m, index, "rms_norm"))
        claim_forward(s, m, index, node);
    if (tn_match_node(m, index, "layer_norm_backward")) claim_gradient(m, index, node);
}
