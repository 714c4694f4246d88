/* Softmax, exp(d) / sum(exp(d)), and its logarithm, d - log(sum(exp(d))), where d is x - max(x). */
#include "lib/passes/match.h"

/* What is reduced, if the value is an `op` over one dimension that it keeps; else -1. */
static int reduced(const tn_graph *graph, int index, const char *op, int *dim) {
    const tn_node *node = tn_match_producer(graph, index, op);
    if (!node || !tn_node_has_only(node, "dims keepdim")) return -1;
    const tn_attr *dims = tn_node_attr(node, "dims");
    int rank = tn_ndim(graph_tensor(graph, node->inputs[0]));
    if (rank < 1 || dims->count != 1 || !tn_node_attr(node, "keepdim")->as.integer) return -1;
    *dim = (int)(dims->as.ints[0] + rank) % rank;
    return node->inputs[0];
}

/* The only input of the `op` that makes the value; else -1. */
static int argument(const tn_graph *graph, int index, const char *op) {
    const tn_node *node = tn_match_producer(graph, index, op);
    return node ? node->inputs[0] : -1;
}

tn_tensor *match_softmax(replay *r, int result) {
    const tn_graph *graph = r->graph;
    const tn_node *quotient = tn_match_producer(graph, result, "div");
    const tn_node *last = quotient ? quotient : tn_match_producer(graph, result, "sub");
    if (!last || last->attr_count) return NULL;
    int dim = 0, own_dim = 0;
    int total = quotient ? last->inputs[1] : argument(graph, last->inputs[1], "log");
    int powers = reduced(graph, total, "sum", &dim), shifted = argument(graph, powers, "exp");
    const tn_node *shift = tn_match_producer(graph, shifted, "sub");
    if (!shift || shift->attr_count || last->inputs[0] != (quotient ? powers : shifted) ||
        reduced(graph, shift->inputs[1], "amax", &own_dim) != shift->inputs[0] || own_dim != dim)
        return NULL;
    tn_tensor *x = replay_get(r, shift->inputs[0]);
    return quotient ? tn_softmax(r->scope, x, dim) : tn_log_softmax(r->scope, x, dim);
}
