/* A backend's own pass. */
#include <tenon/rewrite.h>

#include "lib/passes/passes.h"

typedef struct pass {
    tn_node_rewriter *visit;
    void *context;
    bool has_replaced;
} pass;

tn_tensor *tn_rewriter_get(const tn_rewriter *rewriter, int index) {
    return replay_get((const replay *)rewriter, index);
}

void tn_rewriter_set(tn_rewriter *rewriter, int index, tn_tensor *replacement) {
    replay_set((replay *)rewriter, index, replacement);
}

static bool visit_node(replay *r, int node) {
    pass *own = r->context;
    const bool replaces = own->visit(r->scope, (tn_rewriter *)r, node, own->context);
    own->has_replaced |= replaces;
    return replaces;
}

tn_graph *tn_graph_rewrite(tn_scope *s, tn_graph *graph, tn_node_rewriter *visit, void *context) {
    if (!scope_needs(s, visit ? graph : NULL, "graph_rewrite", "the graph or the visitor"))
        return NULL;
    const uint64_t mark = tn_mark(s);
    pass own = {visit, context, false};
    tn_graph *copy = graph_rewrite(
        s, graph, &(rewriting){.visit = visit_node, .context = &own, .keeps_values = true});
    if (own.has_replaced) {
        copy = tn_drop_since(s, mark, graph_prune(s, graph_fold(s, copy)));
        return tn_drop_since(s, mark, graph_prune(s, graph_recognise(s, copy)));
    }
    tn_drop_since(s, mark, NULL);
    return copy ? graph : NULL;
}
