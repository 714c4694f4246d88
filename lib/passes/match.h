/* The patterns that graph_recognise replaces, written with the matcher of <tenon/match.h>.
 *
 * Each is asked about the value at which it would end. It gives the replacement,
 * recorded from the pattern's own inputs, or NULL. */
#ifndef TENON_LIB_PASSES_MATCH_H
#define TENON_LIB_PASSES_MATCH_H

#include <tenon/match.h>

#include "lib/graph/replay.h"
#include "lib/ops/families.h"

tn_tensor *match_attention(replay *r, int result);
tn_tensor *match_selection(replay *r, int result);
tn_tensor *match_pooled_relu_backward(replay *r, int result);
tn_tensor *match_group_norm(replay *r, int result);
tn_tensor *match_normalization(replay *r, int result);
tn_tensor *match_softmax(replay *r, int result);
tn_tensor *match_block_product(replay *r, int result);
tn_tensor *match_gated_activation(replay *r, int result);

/* Whether input `input` of an elementwise node is one constant number, which adds no dimension. */
bool number_input(const tn_graph *graph, const tn_node *node, int input, double *number);

/* The value without the constant numbers that it is last multiplied or divided by. Those are
 * multiplied into `factor`. */
int without_factors(const tn_graph *graph, int index, double *factor);

#endif
