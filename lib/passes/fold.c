/* Constant folding: computing once what depends only on constants and known sizes. */
#include "lib/ops/late/late.h"
#include "lib/passes/passes.h"

/* A result of up to so many elements is folded even if its inputs are smaller. */
enum { ALWAYS_WORTH_KEEPING = 4096 };

/* An expansion is cheaper to make again than to hold. */
static bool would_grow(const call *c) {
    int64_t read = 0, written = 0;
    for (int i = 0; i < c->job.input_count; i++) {
        int64_t count = tn_numel(c->inputs[i]),
                span = c->inputs[i]->storage ? tensor_span(c->inputs[i]) : 0;
        read += span < count ? span : count;
    }
    for (int i = 0; i < c->job.output_count; i++) written += tn_numel(c->outputs[i]);
    return written > read && written > ALWAYS_WORTH_KEEPING;
}

static bool fold_constants(replay *r, const tn_node *node, tn_tensor **operands) {
    const tn_op_def *def = &node->op->def;
    if (def->flags & (TN_OP_EVALUATED | TN_OP_NEVER_FOLD)) return false;
    for (int i = 0; i < node->input_count; i++)
        if (operands[i]->recording) return false;
    call c;
    if (!node_describe(&c, r->scope, r->graph, node, r->values)) return true;
    if ((!def->view || def->flags & TN_OP_MAY_COPY) && would_grow(&c)) return false;
    return compute_ahead(r->scope, node->op, operands, node->input_count, node->attrs,
                         node->attr_count, operands + node->input_count, node->output_count);
}

/* The inputs of cond are its condition, then the captures of each branch. */
static bool fold_branch(replay *r, const tn_node *node, tn_tensor **operands) {
    uint8_t taken;
    if (node->op != tn_op_find("cond") || !operands[0]->storage ||
        tn_to_host(r->scope, operands[0], &taken, 1, TN_BOOL) != TN_OK)
        return false;
    tn_graph *then_graph = tn_attr_find(node->attrs, node->attr_count, "then")->as.graph;
    tn_graph *else_graph = tn_attr_find(node->attrs, node->attr_count, "else")->as.graph;
    graph_run(r->scope, taken ? then_graph : else_graph,
              operands + 1 + (taken ? 0 : then_graph->inputs.count), operands + node->input_count);
    return true;
}

static bool fold_late_bound(replay *r, const tn_node *node, tn_tensor **operands) {
    tn_node_filter *keeps = *(tn_node_filter **)r->context;
    if (!op_is_late_bound(node->op) || (keeps && keeps(r->graph, node))) return false;
    return bind_late_node(r, node, operands + node->input_count);
}

static bool fold_node(replay *r, int index) {
    const tn_node *node = &r->graph->nodes.at[index];
    tn_tensor **operands = replay_operands(r, node);
    if (!operands) return true;
    tn_tensor **outputs = operands + node->input_count;
    if (node->op == tn_op_find("detach"))
        outputs[0] = operands[0];
    else if (!fold_constants(r, node, operands) && !fold_branch(r, node, operands) &&
             !fold_late_bound(r, node, operands))
        tn_call(r->scope, node->op, operands, node->input_count, node->attrs, node->attr_count,
                outputs, node->output_count);
    for (int i = 0; i < node->output_count && scope_ok(r->scope); i++)
        if (tensor_known_value(outputs[i])) outputs[i] = tensor_known_value(outputs[i]);
    replay_set_outputs(r, node, outputs);
    return true;
}

tn_graph *graph_fold_keeping(tn_scope *s, tn_graph *graph, tn_node_filter *keeps) {
    return graph_rewrite(s, graph, &(rewriting){.visit = fold_node, .context = &keeps});
}

tn_graph *graph_fold(tn_scope *s, tn_graph *graph) { return graph_fold_keeping(s, graph, NULL); }
