/* What the parts of the matcher share. */
#ifndef TENON_BACKENDS_COMMON_MATCH_H
#define TENON_BACKENDS_COMMON_MATCH_H

#include <tenon/match.h>
#include <tenon/plugin.h>

/* The nodes that read a value, if it is read exactly `count` times and is no output; else NULL. */
const int32_t *match_users(const tn_graph *graph, int value, int count);

/* A job with only the node's operator and attributes. */
static inline tn_job job_of_node(const tn_node *node) {
    return (tn_job){.size = sizeof(tn_job),
                    .op = node->op,
                    .attr_count = node->attr_count,
                    .attrs = node->attrs};
}

static inline bool is_conversion(const tn_node *node) {
    return node->op == tn_op_find("quantize") || node->op == tn_op_find("dequantize");
}

/* -1 if it is not in the list. */
static inline int position_in(const int32_t *list, int count, int32_t wanted) {
    for (int i = 0; i < count; i++)
        if (list[i] == wanted) return i;
    return -1;
}

#endif
