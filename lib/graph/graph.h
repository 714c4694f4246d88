/* The inside of a graph. */
#ifndef TENON_LIB_GRAPH_GRAPH_H
#define TENON_LIB_GRAPH_GRAPH_H

#include "core/registry/call.h"

typedef struct value {
    tn_value info;
    tn_tensor *tensor; /* the constant, or a symbolic description */
} value;

typedef struct metadata_entry {
    const char *key, *text;
} metadata_entry;

typedef tn_status graph_runner(tn_scope *s, void *context, tn_tensor *const *inputs,
                               tn_tensor **outputs);

struct tn_graph {
    object object;
    bump_arena memory;
    LIST(tn_node) nodes;
    LIST(value) values;
    LIST(tn_value) inputs;      /* the declared ones, then one for each capture */
    LIST(tn_value) outputs;     /* the declared ones, then one for each update */
    LIST(tn_tensor *) captures; /* variables or, in a subgraph, the enclosing recording's values */
    LIST(int) updated;          /* the captures that a run writes back */
    LIST(metadata_entry) metadata;
    name_index names;

    /* A stand-in shares all the above with `original`, and is run by `runner`. */
    tn_graph *original;
    graph_runner *runner;
    void *runner_context;
};

tn_graph *graph_new(tn_scope *s); /* owned by the caller */

/* Fills in each value's users, and brings the inputs' and outputs' entries up to date. */
bool graph_link(tn_scope *s, tn_graph *graph);

/* The same graph, except that an eager call of it goes to `runner`. It retains `context`, which is
 * an object. This is how control flow comes to run plans without knowing of them. */
tn_graph *graph_stand_in(tn_scope *s, tn_graph *graph, graph_runner *runner, void *context);

/* A capture, to pass to the graph. What is a variable there becomes one of a recording `s`. */
tn_tensor *graph_capture(tn_scope *s, const tn_graph *graph, size_t index);

/* tn_graph_call, with the captures given as the last inputs. */
tn_status graph_run(tn_scope *s, tn_graph *graph, tn_tensor *const *inputs, tn_tensor **outputs);

/* Whether `t` is what input `index` was declared to be; else fails with both descriptions. */
bool graph_check_input(tn_scope *s, const tn_graph *graph, int index, const tn_tensor *t);

/* Whether the counts are the graph's; else fails with its names. */
bool graph_check_counts(tn_scope *s, const tn_graph *graph, int input_count, int output_count);

static inline tn_tensor *graph_tensor(const tn_graph *graph, int index) {
    return index < 0 ? &tensor_none : graph->values.at[index].tensor;
}

/* Begins and checks a call of `node` on `values` (indexed by value; NULL for the graph's own
 * description), to see its outputs' shapes or to ask who would run it. */
bool node_describe(call *c, tn_scope *s, const tn_graph *graph, const tn_node *node,
                   tn_tensor *const *values);

/* Puts the node's label before the scope's error, if there is one of each. */
tn_status node_blame(tn_scope *s, const tn_node *node);

/* Computes a call at once on the CPU, even in a recording scope, and without telling the observer.
 * The outputs are read-only. If it cannot be done, gives false and leaves the scope as it was,
 * unless memory has run out or the work was cancelled. */
bool compute_ahead(tn_scope *s, const tn_op *op, tn_tensor *const *inputs, int input_count,
                   const tn_attr *attrs, int attr_count, tn_tensor **outputs, int output_count);

/* Gives the symbolic outputs of a checked call their values, if those are small and settled. */
void settle_outputs(call *c);

extern const tn_op_def *const control_ops[];

/* These implement recorder_interface. */
bool record_call(call *c);
tn_tensor *record_scan(tn_scope *s, const scan_loop *loop);
void record_view(tn_scope *s, tn_tensor *view, tn_tensor *parent);
void record_write(tn_scope *s, tn_tensor *target, tn_tensor *result);
tn_tensor *record_current(tn_scope *s, tn_tensor *t);

/* Starts a recording that is no subgraph, whatever `parent` is. */
tn_scope *record_apart(tn_scope *parent);

#endif
