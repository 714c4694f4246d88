/* Reading an offered graph, for the parts that claim from it. */
#ifndef TENON_SIMD_FUSE_MATCH_H
#define TENON_SIMD_FUSE_MATCH_H

#include "backends/simd/ops/expression.h"

typedef struct matcher {
    tn_scope *scope;
    tn_offer *offer;
    const tn_graph *graph;
} matcher;

static inline const tn_node *node_at(const matcher *m, int node) {
    return tn_graph_node(m->graph, node);
}

/* NULL for an absent one. */
static inline const tn_value *value_at(const matcher *m, int value) {
    return value < 0 ? NULL : tn_graph_value(m->graph, value);
}

/* An input's value, or -1 if the node has no such input. */
static inline int input_of(const tn_node *node, int index) {
    return index < node->input_count ? node->inputs[index] : -1;
}

/* Of a node with two inputs, the one that is not `value`. */
static inline int other_input(const tn_node *node, int value) {
    return node->inputs[node->inputs[0] == value];
}

/* Whether `node`, which may be -1, is open and has this operator. */
bool is_open(const matcher *m, int node, const char *op);

/* The node that alone reads a value, and only once; else -1. */
int only_user(const matcher *m, int value);

/* Whether all the inputs and outputs of a node are f32 tensors of known rank. */
bool is_all_f32(const matcher *m, int node);

/* Whether the value is an f32 constant of one element, which is then put in `number`. */
bool constant_number(const matcher *m, int value, float *number);

/* Whether the value is constant, and broadcasts to `rank` dimensions while varying only along
 * `dim`, of `size`. It then gives element `index` along that as channel_value. */
bool is_per_channel(const tn_value *value, int rank, int dim, int64_t size);
double channel_value(const tn_value *value, int64_t index);

/* Whether two shapes have one rank, and no sizes that are known to differ. */
bool may_be_equal(const tn_dims *a, const tn_dims *b);

/* Whether an open f32 node is a function of its first `operands` inputs, the others being constant
 * parameters. Gives that number, or 0. */
int function_of_node(const matcher *m, int node, function *f);

/* Whether the node is an open `op`, quantize or dequantize, between f32 and bytes, with one
 * constant zero point and one constant scale that is positive and finite. Those are then put in
 * `code`. */
bool code_of_node(const matcher *m, int node, const char *op, quant_params *code);

/* Sorts nodes into graph order and claims them. */
bool claim_nodes(const matcher *m, tn_claim claim, int32_t *nodes, int node_count);

#endif
