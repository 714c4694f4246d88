/* Binding a late-bound node: its decomposition takes its place, if enough is known by now. */
#include "lib/graph/recorder.h"
#include "lib/passes/passes.h"

static bool decompose(call *c, tn_scope *s, const replay *r, const tn_node *node) {
    return node_describe(c, s, r->graph, node, r->values) &&
           call_decompose(c, node->op->def.decompose);
}

static bool calls(const tn_graph *graph, const tn_op *op) {
    for (size_t i = 0; i < graph->nodes.count; i++)
        if (graph->nodes.at[i].op == op) return true;
    return false;
}

/* A broken promise is left for the run to report. */
static bool keeps_promises(const call *c, const tn_graph *graph, const tn_node *node) {
    for (int i = 0; i < node->output_count; i++) {
        const tn_tensor *given = c->outputs[i];
        const tn_operand *promised = &graph_tensor(graph, node->outputs[i])->operand;
        bool fits_a_graph = given->storage || given->recording;
        if (!fits_a_graph || given->operand.dtype != promised->dtype ||
            (given->operand.flags ^ promised->flags) & TN_OPERAND_SEQUENCE ||
            !shapes_agree(&promised->shape, &given->operand.shape))
            return false;
    }
    return true;
}

/* Tries the decomposition in a subgraph that is then thrown away. An error is not the plan's: the
 * node may lie in a branch that never runs, and if it does run, it will fail then. */
static bool can_bind(const replay *r, const tn_node *node) {
    tn_scope *trial = tn_record(r->scope);
    call c;
    bool binds = scope_ok(trial) && decompose(&c, trial, r, node) &&
                 !calls(trial->recorder->graph, node->op) && keeps_promises(&c, r->graph, node);
    if (trial->status == TN_ERROR_MEMORY || trial->status == TN_ERROR_CANCELLED)
        scope_pass_error(r->scope, trial);
    tn_scope_free(trial);
    return binds;
}

bool bind_late_node(replay *r, const tn_node *node, tn_tensor **outputs) {
    if (!can_bind(r, node)) return false;
    call c;
    if (!decompose(&c, r->scope, r, node)) tn_fail_context(r->scope, "%s", node->op->def.name);
    for (int i = 0; i < node->output_count && scope_ok(r->scope); i++) outputs[i] = c.outputs[i];
    return true;
}
