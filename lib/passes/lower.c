/* Bringing a graph down to the operators that a file format has. */
#include "lib/ops/elementwise/formula.h"
#include "lib/passes/passes.h"

enum { MOST_ROUNDS = 16 };

typedef struct lowering {
    tn_node_filter *keeps;
    bool changed;
} lowering;

static bool knows_ranks(const call *c) {
    for (int i = 0; i < c->job.input_count; i++)
        if (tn_ndim(c->inputs[i]) < 0) return false;
    return true;
}

static bool decompose_node(replay *r, int index) {
    lowering *l = r->context;
    const tn_node *node = &r->graph->nodes.at[index];
    const tn_op_def *def = &node->op->def;
    call c;
    bool is_recordable =
        !(def->flags & TN_OP_EVALUATED) || node->op == tn_op_find("as_strided_scatter");
    if (!def->decompose || !is_recordable || l->keeps(r->graph, node)) return false;
    if (!node_describe(&c, r->scope, r->graph, node, r->values)) return true;
    /* A formula only broadcasts, so it needs no sizes. */
    if (!(def->decompose == formula_decompose ? knows_ranks(&c) : call_is_fully_known(&c)))
        return false;
    if (call_decompose(&c, def->decompose)) replay_set_outputs(r, node, c.outputs);
    tn_fail_context(r->scope, "%s", def->name);
    return l->changed = true;
}

static tn_graph *freeze_variables(tn_scope *s, const tn_graph *graph) {
    bool has_variables = graph->captures.count && graph->captures.at[0]->storage;
    tn_tensor **values = tn_scope_alloc(s, graph->values.count, sizeof *values);
    if (graph->updated.count)
        tn_fail(s, TN_ERROR_UNSUPPORTED,
                "the graph writes variables, which a saved model cannot; record it without "
                "updates, and batch norm without training");
    for (size_t i = 0; has_variables && i < graph->captures.count && scope_ok(s); i++)
        values[graph->inputs.at[(size_t)tn_graph_input_count(graph) + i].index] =
            tensor_alias(s, graph->captures.at[i]);
    return scope_ok(s)
               ? graph_rewrite(s, graph,
                               &(rewriting){.replacements = values, .freezes = has_variables})
               : NULL;
}

tn_graph *tn_graph_lower(tn_scope *s, const tn_graph *graph, const char *dims,
                         tn_node_filter *keeps) {
    if (!scope_needs(s, keeps ? graph : NULL, "graph_lower", "the graph or the filter"))
        return NULL;
    uint64_t mark = tn_mark(s);
    tn_graph *lowered =
        graph_specialise(s, freeze_variables(s, graph), &(tn_plan_options){.dims = dims}, true);
    lowering l = {keeps, true};
    for (int round = 0; lowered; round++) {
        lowered = tn_drop_since(s, mark, graph_prune(s, graph_fold_keeping(s, lowered, keeps)));
        if (!l.changed || round == MOST_ROUNDS) break;
        l.changed = false;
        lowered = graph_rewrite(s, lowered, &(rewriting){.visit = decompose_node, .context = &l});
    }
    return tn_drop_since(s, mark, lowered);
}
