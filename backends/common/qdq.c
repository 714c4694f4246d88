/* Matching an operator between dequantize and quantize. */
#include <math.h>
#include <tenon/expression.h>
#include <tenon/qdq.h>

#include "backends/common/match.h"

static bool refuse(tn_qdq *qdq, const char *problem) {
    qdq->problem = problem;
    return false;
}

/* Of a quantize or a dequantize, whose integers are `stored`. */
static bool read_operand(const tn_graph *graph, const tn_node *node, int stored, tn_qdq *qdq,
                         tn_qdq_operand *operand) {
    const tn_value *value = tn_graph_value(graph, stored);
    const tn_value *scales = tn_graph_value(graph, node->inputs[1]);
    const tn_value *zero_points = tn_graph_value(graph, tn_node_input(node, 2));
    *operand = (tn_qdq_operand){value, scales, zero_points, -1};
    if (!tn_dtype_in(value->dtype, TN_DTYPES_INTEGER) && value->dtype < TN_I4)
        return refuse(qdq, "it is quantised to small floats, not to integers");
    if (!tn_node_has_only(node, "dim dtype saturate"))
        return refuse(qdq, "it is quantised by blocks");
    if (!scales->constant || (zero_points && !zero_points->constant))
        return refuse(qdq, "a scale or a zero point is not constant");
    if (scales->dtype != TN_F32) return refuse(qdq, "a scale is not f32");

    const int64_t count = tn_numel(scales->constant);
    for (int64_t i = 0; i < count; i++) {
        const float scale = (float)tn_channel_value(scales, i);
        if (!isnormal(scale) || scale < 0) return refuse(qdq, "a scale is not positive and normal");
    }
    const int64_t dim = tn_node_attr(node, "dim")->as.integer;
    if (count != 1 || (zero_points && tn_numel(zero_points->constant) != 1))
        operand->dim = (int32_t)(dim < 0 ? dim + value->shape.rank : dim);
    return true;
}

static bool match_input(const tn_matcher *matcher, int32_t reader, int input, tn_qdq *qdq) {
    const tn_graph *graph = matcher->graph;
    const tn_value *value = tn_graph_value(graph, qdq->node->inputs[input]);
    const tn_node *source = value ? tn_match_node(matcher, value->producer, "dequantize") : NULL;
    qdq->inputs[input].value = value;
    if (!source || !tn_match_internal(graph, value->index, &reader, 1)) return true;
    if (position_in(qdq->fusion.nodes, qdq->fusion.node_count, value->producer) < 0)
        tn_fusion_add(&qdq->fusion, value->producer);
    qdq->fusion.inputs[input] = source->inputs[0];
    return read_operand(graph, source, source->inputs[0], qdq, &qdq->inputs[input]);
}

static bool match_output(const tn_matcher *matcher, tn_qdq *qdq) {
    const tn_graph *graph = matcher->graph;
    int next = tn_match_sole_user(graph, qdq->fusion.result);
    tn_elementwise bounds;
    if (tn_match_elementwise(matcher, next, &bounds) &&
        (bounds.kind == TN_ELEMENTWISE_RELU || bounds.kind == TN_ELEMENTWISE_CLAMP)) {
        qdq->low = bounds.p;
        qdq->high = bounds.q;
        tn_fusion_extend(&qdq->fusion, graph, next);
        next = tn_match_sole_user(graph, qdq->fusion.result);
    }
    const tn_node *last = tn_match_node(matcher, next, "quantize");
    if (!last || last->inputs[0] != qdq->fusion.result)
        return refuse(qdq, "its result is needed as floats");
    tn_fusion_extend(&qdq->fusion, graph, next);
    return read_operand(graph, last, last->outputs[0], qdq, &qdq->output);
}

/* Whether the pattern of the node `anchor` holds `member`, whoever has taken either. */
static bool holds(const tn_graph *graph, int anchor, int member) {
    const tn_matcher all = {sizeof all, graph, NULL, NULL};
    tn_qdq other = {.size = sizeof other};
    return tn_match_qdq(&all, anchor, &other) &&
           position_in(other.fusion.nodes, other.fusion.node_count, member) >= 0;
}

static bool is_inside_pattern(const tn_graph *graph, int index, bool quantizes) {
    const tn_node *node = tn_graph_node(graph, index);
    if (!quantizes) {
        const tn_value *output = tn_graph_value(graph, node->outputs[0]);
        return output->user_count > 0 && holds(graph, output->users[0], index);
    }
    /* Its operator comes just before it, or before its relu. */
    for (int back = 0; back < 2 && node->input_count > 0 && node->inputs[0] >= 0; back++) {
        const int producer = tn_graph_value(graph, node->inputs[0])->producer;
        if (!(node = tn_graph_node(graph, producer)) || is_conversion(node)) break;
        if (holds(graph, producer, index)) return true;
    }
    return false;
}

bool tn_match_qdq(const tn_matcher *matcher, int node, tn_qdq *qdq) {
    const tn_graph *graph = matcher->graph;
    const tn_node *own = tn_match_node(matcher, node, NULL);
    *qdq = (tn_qdq){.size = qdq->size, .node = own, .low = -INFINITY, .high = INFINITY};
    qdq->fusion.size = sizeof qdq->fusion;
    for (int i = 0; i < TN_FUSION_INPUTS; i++) qdq->inputs[i].dim = -1;
    qdq->output.dim = -1;
    if (!own) return refuse(qdq, "it is not on offer");
    if (own->output_count != 1 || !tn_fusion_start(&qdq->fusion, graph, node))
        return refuse(qdq, "it has too many inputs or outputs");

    const bool quantizes = own->op == tn_op_find("quantize");
    if (is_conversion(own)) {
        if (is_inside_pattern(graph, node, quantizes))
            return refuse(qdq, "it goes with its operator");
        if (tn_graph_value(graph, own->inputs[0])->constant) return refuse(qdq, "it is a weight's");
        qdq->input_count = qdq->fusion.input_count = 1;
        qdq->fusion.inputs[1] = qdq->fusion.inputs[2] = -1;
        qdq->output.value = tn_graph_value(graph, own->outputs[0]);
        if (!quantizes) return read_operand(graph, own, own->inputs[0], qdq, &qdq->inputs[0]);
        return match_input(matcher, node, 0, qdq) &&
               read_operand(graph, own, own->outputs[0], qdq, &qdq->output);
    }

    qdq->input_count = own->input_count;
    for (int i = 0; i < own->input_count; i++) {
        if (!match_input(matcher, node, i, qdq)) return false;
        const tn_value *value = qdq->inputs[i].value;
        if (value && !value->constant && tn_dtype_in(value->dtype, TN_DTYPES_FLOAT))
            return refuse(qdq, "an input is not quantised");
    }
    if (qdq->fusion.node_count == 1) return refuse(qdq, "no input is quantised");
    return match_output(matcher, qdq);
}
