/* Chains: elementwise nodes of one shape that feed each other, and the code that runs them. */
#ifndef TENON_GPU_CHAIN_H
#define TENON_GPU_CHAIN_H

#include "backends/gpu/map.h"

typedef struct chain {
    int node_count;
    int32_t nodes[MAP_STEPS]; /* in graph order */
    int32_t inputs[MAP_INPUTS], outputs[MAP_OUTPUTS];
    int first_user; /* the earliest node outside that reads an output, or INT_MAX */
    map_code code;
} chain;

static inline int last_node_of(const chain *c) { return c->nodes[c->node_count - 1]; }

/* Gathers the chain that ends at node `last`, from nodes that are open and not `taken`. A value
 * that only later nodes need besides becomes one more output. False if there is none. */
bool gather_chain(const tn_matcher *m, const bool *taken, int last, chain *c);

#endif
