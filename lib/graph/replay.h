/* Making a graph's calls again. In an eager scope that runs it, and in a recording scope it copies
 * it. Every pass is such a copy, with some nodes replaced on the way. */
#ifndef TENON_LIB_GRAPH_REPLAY_H
#define TENON_LIB_GRAPH_REPLAY_H

#include "lib/graph/graph.h"

typedef struct replay replay;

/* Either gives the node's outputs their values with replay_set, or returns false to have the node
 * made as it is. Its temporaries are dropped for it. */
typedef bool node_visitor(replay *r, int node);

struct replay {
    tn_scope *scope;
    const tn_graph *graph;
    tn_tensor **values; /* what each of the graph's has become; retained */
    node_visitor *visit;
    void *context;
    bool keeps_values; /* a visitor looks further back than a node's own inputs */
    bool *is_fed;      /* NULL, or for each value: it has become an input */
};

static inline tn_tensor *replay_get(const replay *r, int index) {
    return index >= 0 && r->values[index] ? r->values[index] : graph_tensor(r->graph, index);
}

void replay_set(replay *r, int index, tn_tensor *t);

/* Releases and frees `values`. */
void replay_end(replay *r);

/* Makes the node as it is. */
void replay_node(replay *r, const tn_node *node);

/* The node's inputs, then room for its outputs; owned by the scope. */
tn_tensor **replay_operands(replay *r, const tn_node *node);

/* Sets the node's outputs from a list. */
void replay_set_outputs(replay *r, const tn_node *node, tn_tensor *const *outputs);

/* How a copy differs from its original. Zero for no difference. */
typedef struct rewriting {
    node_visitor *visit;
    void *context;
    bool keeps_values;
    const tn_dims *input_shapes; /* one for each input */
    const tn_value *outputs;     /* of which `index` and `name` are read */
    int output_count;
    const tn_value *feeds; /* values that become inputs, after the declared ones */
    int feed_count;
    tn_tensor *const *replacements; /* for each value: a tensor for that constant, or NULL */
    bool freezes;                   /* `replacements` has every variable, and the copy has none */
    tn_tensor *const *variables;    /* for each capture: a real tensor to be the variable instead */
} rewriting;

/* A new graph, owned by the scope. Given other outputs, it writes no variable. */
tn_graph *graph_rewrite(tn_scope *s, const tn_graph *graph, const rewriting *how);

#endif
