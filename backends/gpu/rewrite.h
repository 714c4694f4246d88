/* The passes with which the GPU backends prepare a graph, and what they share. */
#ifndef TENON_GPU_REWRITE_H
#define TENON_GPU_REWRITE_H

#include <tenon/rewrite.h>
#include <tenon/tenon.h>

#include "backends/gpu/gpu.h"

/* Each gives a graph as tn_graph_rewrite does. */
tn_graph *rewrite_spellings(tn_scope *s, tn_graph *graph);
tn_graph *rewrite_attention(tn_scope *s, tn_graph *graph);
tn_graph *rewrite_narrowed(tn_scope *s, tn_graph *graph, tn_dtype dtype);
tn_graph *rewrite_products(tn_scope *s, tn_graph *graph);

/* Claims the rotary embedding that ends at the node, if there is one. */
void claim_rotation(const tn_matcher *matcher, int index);

/* Whether the node's operator is among `names`, which are separated by spaces. False for NULL. */
bool node_is(const tn_node *node, const char *names);

/* Whether any of the graph's nodes is. */
bool graph_has(const tn_graph *graph, const char *names);

#define ATTENTION_OPERATORS "scaled_dot_product_attention masked_scaled_dot_product_attention"

/* The node that makes a value; NULL for an input, a constant or -1. */
const tn_node *producer_of(const tn_graph *graph, int value);

static inline const tn_op_def *definition_of(const tn_node *node) {
    return tn_op_definition(node->op);
}

static inline const tn_dims *shape_of(const tn_graph *graph, int value) {
    return &tn_graph_value(graph, value)->shape;
}

static inline tn_dtype dtype_of(const tn_graph *graph, int value) {
    return tn_graph_value(graph, value)->dtype;
}

/* A size, counted from the end (1 is the last); 1 for a dimension that the shape lacks. */
static inline int64_t last_size(const tn_dims *shape, int back) {
    return back <= shape->rank ? shape->size[shape->rank - back] : 1;
}

/* Whether the value, or a view of it, may be an output, whose memory and layout a caller sees. */
bool may_escape(const tn_graph *graph, int value);

/* Records the node again, on `first` in place of its first input, and gives its first output. */
tn_tensor *call_on(tn_scope *s, const tn_rewriter *r, const tn_node *node, tn_tensor *first);

#endif
