/* Steps of a backward pass that can be taken on less data. */
#include "core/registry/table.h"
#include "lib/passes/match.h"

/* The max_pool before it that `backward` is the gradient of, or NULL. */
static const tn_node *find_pool(const tn_graph *graph, const tn_node *backward) {
    const tn_op *op = tn_op_find("max_pool");
    const int producer = tn_graph_value(graph, backward->inputs[0])->producer;
    for (const tn_node *node = graph->nodes.at + (producer + 1); node < backward; node++) {
        bool is_same = node->op == op && node->inputs[0] == backward->inputs[0] &&
                       tn_node_input(node, 1) == tn_node_input(backward, 2) &&
                       node->attr_count == backward->attr_count;
        for (int i = 0; is_same && i < node->attr_count; i++)
            is_same = attr_equal(&node->attrs[i], &backward->attrs[i]);
        if (is_same) return node;
    }
    return NULL;
}

/* Only a window's maximum gets its gradient, so a ReLU before the pool can mask by the maxima. */
tn_tensor *match_pooled_relu_backward(replay *r, int result) {
    const tn_node *mask = tn_match_producer(r->graph, result, "relu_backward");
    const tn_node *spread =
        mask ? tn_match_producer(r->graph, mask->inputs[0], "max_pool_backward") : NULL;
    if (!spread || spread->inputs[0] != mask->inputs[1] ||
        tn_match_sole_user(r->graph, mask->inputs[0]) < 0)
        return NULL;
    const tn_node *pool = find_pool(r->graph, spread);
    tn_tensor **operands = pool ? replay_operands(r, spread) : NULL;
    if (!operands) return NULL;
    tn_tensor *maxima = replay_get(r, pool->outputs[0]);
    operands[1] = tn_apply(r->scope, "relu_backward", INPUTS(operands[1], maxima), NULL, 0);
    return tn_apply(r->scope, "max_pool_backward", operands, spread->input_count, spread->attrs,
                    spread->attr_count);
}
