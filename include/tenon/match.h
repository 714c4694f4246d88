/* Matching patterns in a graph, and gathering the nodes that one kernel will run. For backends.
 *
 * Nodes and values go by their numbers. Any of those may be -1, which matches nothing, so questions
 * can be chained without a test between them. Nothing here allocates or fails. */
#ifndef TENON_MATCH_H
#define TENON_MATCH_H

#include <tenon/backend.h>

#if TN_TARGET_VERSION >= TN_MAKE_VERSION(1, 1)
TN_BEGIN_DECLS

/* A node's input, or -1 if it has no such. */
static inline int tn_node_input(const tn_node *node, int index) {
    return index < node->input_count ? node->inputs[index] : -1;
}

/* Of a node with two inputs, the one that is not `value`. */
static inline int tn_node_other_input(const tn_node *node, int value) {
    return node->inputs[node->inputs[0] == value];
}

/* An attribute or its default; NULL if the operator has no such. */
TN_API const tn_attr *tn_node_attr(const tn_node *node, const char *name);

/* Whether the node's attributes are all among `names`, which are separated by spaces and may be
 * NULL. Ask before fusing a node: a later release may add an attribute that changes its meaning. */
TN_API bool tn_node_has_only(const tn_node *node, const char *names);

/* The node that makes the value, if it is a call of `op`; else NULL. */
TN_API const tn_node *tn_match_producer(const tn_graph *graph, int value, const char *op);

/* The node that reads the value, if it is read exactly once and is no output; else -1. */
TN_API int tn_match_sole_user(const tn_graph *graph, int value);

/* Whether the value is no output and only these nodes read it, so that a kernel which runs them all
 * need not store it. */
TN_API bool tn_match_internal(const tn_graph *graph, int value, const int32_t *nodes, int count);

/* Whether the value is a constant with one element and at most `rank` dimensions. If so, `number`
 * gets it. */
TN_API bool tn_match_number(const tn_graph *graph, int value, int rank, double *number);

/* Whether the value, which may be NULL, is a constant that broadcasts to `rank` dimensions and
 * varies only along `dim`, of size `channels`. tn_channel_value then gives one channel's number. */
TN_API bool tn_match_per_channel(const tn_value *value, int rank, int dim, int64_t channels);
TN_API double tn_channel_value(const tn_value *value, int64_t channel);

/* A graph, and which of its nodes may be taken: without `is_open`, all. */
typedef struct tn_matcher {
    size_t size;
    const tn_graph *graph;
    tn_offer *offer;
    bool (*is_open)(const tn_offer *offer, int node);
} tn_matcher;

static inline tn_matcher tn_matcher_of(tn_offer *offer) {
    tn_matcher matcher = {sizeof matcher, tn_offer_graph(offer), offer, tn_offer_is_open};
    return matcher;
}

/* The node, if it may be taken and is a call of `op`, or of anything for NULL; else NULL. */
TN_API const tn_node *tn_match_node(const tn_matcher *matcher, int node, const char *op);

#define TN_FUSION_NODES 64
#define TN_FUSION_INPUTS 16

/* A claim with one output, in the making. The caller sets `size`. */
typedef struct tn_fusion {
    size_t size;
    int32_t node_count;
    int32_t input_count;
    int32_t result;                   /* the value that the nodes give so far */
    int32_t nodes[TN_FUSION_NODES];   /* in graph order */
    int32_t inputs[TN_FUSION_INPUTS]; /* the kernel's; -1 for an absent one, and past the count */
} tn_fusion;

/* Starts with one node, and its inputs and first output. Gives false if there is no such node, or
 * it has no output or too many inputs. */
TN_API bool tn_fusion_start(tn_fusion *fusion, const tn_graph *graph, int node);

/* Both add a node, and give false if there is no room; the inputs are the caller's to change.
 * tn_fusion_extend is for a node that follows the others, whose output becomes the result. */
TN_API bool tn_fusion_add(tn_fusion *fusion, int node);
TN_API bool tn_fusion_extend(tn_fusion *fusion, const tn_graph *graph, int node);

/* tn_offer_claim for a fusion; the last three arguments are the fields of tn_claim. */
static inline bool tn_fusion_claim(const tn_fusion *fusion, tn_offer *offer,
                                   const tn_kernel *kernel, const tn_node *model, void *prepared) {
    tn_claim claim = {sizeof claim,
                      fusion->nodes,
                      fusion->inputs,
                      &fusion->result,
                      fusion->node_count,
                      fusion->input_count,
                      1,
                      kernel,
                      model,
                      prepared};
    return tn_offer_claim(offer, &claim);
}

TN_END_DECLS
#endif

#endif
