/* Looking at a graph's nodes for the patterns that graph_recognise replaces.
 *
 * A matcher is asked about the value at which its pattern would end. It gives the replacement,
 * recorded from the pattern's own inputs, or NULL. */
#ifndef TENON_LIB_PASSES_MATCH_H
#define TENON_LIB_PASSES_MATCH_H

#include "lib/graph/replay.h"
#include "lib/ops/families.h"

tn_tensor *match_attention(replay *r, int result);
tn_tensor *match_normalization(replay *r, int result);
tn_tensor *match_gated_activation(replay *r, int result);

/* The node that makes the value, if it is a call of `op`; else NULL. */
const tn_node *made_by(const tn_graph *graph, int index, const char *op);

/* Whether the value is no output, and is read once. */
bool has_one_use(const tn_graph *graph, int index);

/* Whether input `input` of an elementwise node is one constant number, which adds no dimension. */
bool number_input(const tn_graph *graph, const tn_node *node, int input, double *number);

/* The value without the constant numbers that it is last multiplied or divided by. Those are
 * multiplied into `factor`. */
int without_factors(const tn_graph *graph, int index, double *factor);

int64_t node_int(const tn_node *node, const char *name);

#endif
