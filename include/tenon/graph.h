/* Graphs: recording them from ordinary calls, and reading them.
 *
 * A graph is operators joined by values, each written once. It belongs to no device unless its
 * nodes were pinned, never changes, and may be shared between threads. */
#ifndef TENON_GRAPH_H
#define TENON_GRAPH_H

#include <tenon/attr.h>
#include <tenon/dtype.h>

TN_BEGIN_DECLS

/* A child scope in which operators give symbolic tensors and build a graph. Inside another
 * recording it builds a subgraph, which may use the outer one's symbolic tensors. Never NULL.
 *
 * Real tensors that it reads become constants, with the values that they have then. Those that it
 * writes in place, or that require a gradient, become variables instead: each run reads them afresh
 * and writes them back, and the runs of a plan that writes take turns. A tensor that is made
 * during the recording starts every run with the same value. */
TN_API tn_scope *tn_record(tn_scope *parent);

/* Ends a recording and frees its scope. `s` gets the graph, or the recording's error. */
TN_API tn_graph *tn_graph_finish(tn_scope *s, tn_scope *recording);

enum {
    TN_VALUE_SEQUENCE = 1, /* a sequence of tensors, whose shapes are not described */
    TN_VALUE_OPTIONAL = 2  /* may be TN_NONE when the graph runs */
};

/* Declares the next input. Any size, and the rank, may be TN_UNKNOWN; `flags` is of TN_VALUE_. */
TN_API tn_tensor *tn_input(tn_scope *recording, const char *name, tn_dtype dtype, tn_dims shape,
                           uint32_t flags);

/* Makes a real tensor a variable although the recording only reads it, and gives it. Outside a
 * recording it does nothing. */
TN_API tn_tensor *tn_variable(tn_scope *s, tn_tensor *t);

/* Declares the next output. */
TN_API tn_status tn_output(tn_scope *recording, const char *name, tn_tensor *value);

/* Gives a value a name (one more, if it has one), by which a plan can fetch it. */
TN_API tn_status tn_name_value(tn_scope *recording, tn_tensor *value, const char *name);

/* Names an unknown dimension, such as "batch". A plan can fix those of inputs by name. */
TN_API tn_status tn_name_dim(tn_scope *recording, tn_tensor *value, int dim, const char *name);

/* The label of the nodes recorded from now on, which errors and profiles show. */
TN_API tn_status tn_label_nodes(tn_scope *recording, const char *label);

/* The device on which plans run the nodes recorded from now on; "" is the plan's own or, for what
 * follows from a tn_to, the one that that names. Values are copied between devices as needed. */
TN_API tn_status tn_pin_nodes(tn_scope *recording, const char *device);

TN_API tn_status tn_set_metadata(tn_scope *recording, const char *key, const char *value);

TN_API bool tn_is_symbolic(const tn_tensor *t);

/* A real tensor with the value of `t` if that is already settled (a real tensor, or a small result
 * of constants and known sizes), else TN_NONE. */
TN_API tn_tensor *tn_known_value(tn_scope *s, tn_tensor *t);

/* Makes the graph's calls, one by one and as they are, in `s`: computing them, or recording them as
 * part of a larger graph. */
TN_API tn_status tn_graph_call(tn_scope *s, tn_graph *graph, tn_tensor *const *inputs,
                               int input_count, tn_tensor **outputs, int output_count);

/* For fine-tuning. tn_graph_weights gives writable copies, on the scope's device, of the graph's
 * named float constants, except scalars, batch norm's statistics and those that it only detaches.
 * tn_graph_bind gives the same graph with the map's tensors for the constants and variables of
 * those names: as variables, if they require a gradient or stand for one. */
TN_API tn_map *tn_graph_weights(tn_scope *s, const tn_graph *graph);
TN_API tn_graph *tn_graph_bind(tn_scope *s, const tn_graph *graph, const tn_map *weights);

/* The outputs of one of two graphs without inputs, chosen by a bool of one element. The two must
 * agree in their outputs' number and dtypes, and may differ in shapes. */
TN_API tn_status tn_cond(tn_scope *s, tn_tensor *condition, tn_graph *then_graph,
                         tn_graph *else_graph, tn_tensor **outputs, int output_count);

/* Runs `body` while its condition holds, at most `limit` times; `limit` (i64) and the first
 * `condition` (bool) may each be TN_NONE.
 *   body:    (iteration i64, condition, carried...) -> (condition, carried..., collected...)
 *   outputs: the last carried values, then each collected one stacked along a new dimension 0 */
TN_API tn_status tn_loop(tn_scope *s, tn_tensor *limit, tn_tensor *condition, tn_graph *body,
                         tn_tensor *const *carried, int carried_count, tn_tensor **outputs,
                         int output_count);

/* Reading. All that these give is borrowed from the graph, and NULL past the end. */

typedef struct tn_value {
    size_t size;
    int32_t index;
    uint32_t flags;   /* TN_VALUE_ */
    const char *name; /* or "" */
    tn_dtype dtype;
    tn_dims shape;
    const char *const *dim_names; /* NULL, or one for each dimension, NULL where it has none */
    tn_tensor *constant;          /* read-only, on `cpu`, of any alignment; NULL if not constant */
    int32_t producer;             /* a node, or -1 for an input or a constant */
    int32_t user_count;
    const int32_t *users; /* the nodes that read it, in order, once for each use */
    bool is_output;
} tn_value;

typedef struct tn_node {
    size_t size;
    const tn_op *op;
    const char *label;
    int32_t input_count;
    int32_t output_count;
    int32_t attr_count;
    const int32_t *inputs; /* values; -1 for an absent one */
    const int32_t *outputs;
    const tn_attr *attrs; /* those that are not at their default */
    const char *device;   /* that it is pinned to, or "" */
} tn_node;

/* Nodes come in an order in which they can run. */
TN_API int tn_graph_node_count(const tn_graph *graph);
TN_API const tn_node *tn_graph_node(const tn_graph *graph, int index);
TN_API int tn_graph_value_count(const tn_graph *graph);
TN_API const tn_value *tn_graph_value(const tn_graph *graph, int index);
TN_API const tn_value *tn_graph_find_value(const tn_graph *graph, const char *name);

/* Inputs and outputs in their declared order, each under its declared name. */
TN_API int tn_graph_input_count(const tn_graph *graph);
TN_API const tn_value *tn_graph_input(const tn_graph *graph, int index);
TN_API int tn_graph_output_count(const tn_graph *graph);
TN_API const tn_value *tn_graph_output(const tn_graph *graph, int index);

/* The outside tensor that a value stands for; NULL unless the value is a variable. */
TN_API tn_tensor *tn_graph_variable(const tn_graph *graph, int value);

TN_API const char *tn_graph_metadata_key(const tn_graph *graph, int index);
TN_API const char *tn_graph_metadata(const tn_graph *graph, const char *key);

TN_END_DECLS

#endif
