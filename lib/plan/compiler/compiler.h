/* Partitions: the parts of a plan that a backend's compiler makes into programs. */
#ifndef TENON_LIB_PLAN_COMPILER_COMPILER_H
#define TENON_LIB_PLAN_COMPILER_COMPILER_H

#include "lib/plan/plan.h"

/* The `prepared` of a step whose kernel is partition_kernel. */
typedef struct partition {
    const tn_graph *graph; /* the plan's */
    plan_settings *settings;
    backend *backend;
    device *device;
    int node_count, input_count, output_count;
    int data_input_count; /* those after them are sizes, which a static graph has as constants */
    const int32_t *nodes, *inputs, *outputs;
    const bool *finds_sizes; /* for each of `nodes`: it is gone from a static graph */

    fork_safe_lock lock;
    LIST(struct variant *) variants; /* one for each set of shapes, the last used first */
} partition;

extern const tn_kernel partition_kernel;

typedef struct digest {
    uint64_t words[2];
} digest;

/* Of all that the compiled form of a graph may depend on. */
digest cache_key(tn_scope *s, const partition *p, const tn_graph *graph);

/* The bytes that were saved under the key, for tn_free; NULL if they are absent or damaged. */
void *cache_read(tn_scope *s, const partition *p, digest key, size_t *byte_count);

/* Fails the scope, saying what was looked for and what was found. */
void cache_report_miss(tn_scope *s, const partition *p, digest key, const tn_graph *graph);

/* Saves them whole or not at all. A file that cannot be written is logged, and is no error. */
void cache_write(tn_scope *s, const partition *p, digest key, const void *bytes, size_t byte_count);

#endif
