/* A graph's weights: taking them out as tensors, and binding others in their place. */
#include "lib/graph/replay.h"

static bool is_weight(const tn_graph *graph, const tn_value *v) {
    bool takes_gradient = false;
    for (int i = 0; v->constant && i < v->user_count; i++) {
        const tn_node *user = tn_graph_node(graph, v->users[i]);
        if (user->op == tn_op_find("batch_norm") &&
            (user->inputs[1] == v->index || user->inputs[2] == v->index))
            return false;
        takes_gradient |= user->op != tn_op_find("detach");
    }
    return takes_gradient && *v->name && tn_dtype_in(v->dtype, TN_DTYPES_FLOAT) &&
           v->shape.rank > 0;
}

tn_map *tn_graph_weights(tn_scope *s, const tn_graph *graph) {
    tn_map *weights = scope_needs(s, graph, "graph_weights", "the graph") ? tn_map_new(s) : NULL;
    for (size_t i = 0; weights && i < graph->values.count && scope_ok(s); i++) {
        const tn_value *v = &graph->values.at[i].info;
        if (!is_weight(graph, v)) continue;
        uint64_t mark = tn_mark(s);
        tn_map_set(s, weights, v->name,
                   tensor_move(s, copy_contiguous(s, v->constant), scope_device(s)));
        tn_drop_since(s, mark, NULL);
    }
    return scope_ok(s) ? weights : NULL;
}

tn_graph *tn_graph_bind(tn_scope *s, const tn_graph *graph, const tn_map *weights) {
    if (!scope_needs(s, graph, "graph_bind", "the graph") ||
        !scope_needs(s, weights, "graph_bind", "the map"))
        return NULL;
    uint64_t mark = tn_mark(s);
    tn_tensor **replacements = tn_scope_alloc(s, graph->values.count, sizeof *replacements);
    for (int i = 0;
         i < tn_map_count(weights) && tensor_check_real(s, tn_map_tensor(weights, i), NULL); i++) {
        const tn_value *old = tn_graph_find_value(graph, tn_map_name(weights, i));
        const tn_operand *given = &tn_map_tensor(weights, i)->operand;
        if (!old || (!old->constant && !tn_graph_variable(graph, old->index)))
            tn_fail(s, TN_ERROR_ARGUMENT, "the graph has no constant \"%s\"",
                    tn_map_name(weights, i));
        else if (old->dtype != given->dtype || !tn_dims_equal(&old->shape, &given->shape))
            tn_fail(s, TN_ERROR_SHAPE, "\"%s\" is %s %s, not %s %s", old->name,
                    tn_dtype_name(old->dtype), tn_dims_text(&old->shape).text,
                    tn_dtype_name(given->dtype), tn_dims_text(&given->shape).text);
        else
            replacements[old->index] = tn_map_tensor(weights, i);
    }
    tn_tensor **variables = tn_scope_alloc(s, graph->captures.count + 1, sizeof *variables);
    for (size_t i = 0; variables && i < graph->captures.count; i++) {
        int index = graph->inputs.at[(size_t)tn_graph_input_count(graph) + i].index;
        variables[i] = replacements[index] ? replacements[index] : graph->captures.at[i];
        replacements[index] = NULL;
    }
    rewriting how = {.replacements = replacements, .variables = variables};
    tn_graph *bound = scope_ok(s) ? graph_rewrite(s, graph, &how) : NULL;
    tn_fail_context(s, "graph_bind");
    return tn_drop_since(s, mark, bound);
}
