/* The passes that depend on no device. Each gives a graph that the scope owns, and NULL
 * for NULL. */
#ifndef TENON_LIB_PASSES_PASSES_H
#define TENON_LIB_PASSES_PASSES_H

#include "lib/graph/replay.h"

/* Applies the options' outputs and fixed dimensions. With `prune`, it also leaves out the nodes
 * that those outputs do not need. */
tn_graph *graph_specialise(tn_scope *s, tn_graph *graph, const tn_plan_options *options,
                           bool prune);

/* Removes the nodes that no output needs. */
tn_graph *graph_prune(tn_scope *s, tn_graph *graph);

/* Computes what depends only on constants and known sizes, and binds the late-bound nodes for which
 * enough is known: all of them, or those that `keeps` does not accept as they are. */
tn_graph *graph_fold(tn_scope *s, tn_graph *graph);
tn_graph *graph_fold_keeping(tn_scope *s, tn_graph *graph, tn_node_filter *keeps);

/* If a late-bound node can be bound, records its calls, sets `outputs` and gives true. */
bool bind_late_node(replay *r, const tn_node *node, tn_tensor **outputs);

/* Replaces the ways that exporters spell attention, layer norm and GELU by those operators. The old
 * nodes stay, unused, for graph_prune. */
tn_graph *graph_recognise(tn_scope *s, tn_graph *graph);

/* Rearranges and joins quantised tensors without dequantising them, where no backend has taken the
 * pattern whole: `claims` is negative for each node that is open. It too leaves nodes unused, and
 * gives NULL without failing if there is nothing to do. */
tn_graph *graph_move_quantized(tn_scope *s, tn_graph *graph, int32_t *claims);

#endif
