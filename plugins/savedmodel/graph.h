/* A GraphDef or a FunctionDef, decoded as far as its edges, and put in an order that can run. */
#ifndef TENON_PLUGINS_SAVEDMODEL_GRAPH_H
#define TENON_PLUGINS_SAVEDMODEL_GRAPH_H

#include <string.h>

#include "plugins/savedmodel/proto.h"

enum { GRAPH_NODE = 1, GRAPH_LIBRARY = 2, LIBRARY_FUNCTION = 1, FUNCTION_NODE = 3 };
enum { TF_CONTROL = -1, TF_MOST_OUTPUTS = 1 << 16, TF_MAX_DEPTH = 64 };

typedef struct tf_port {
    struct tf_node_def *node;
    int output; /* or TF_CONTROL */
} tf_port;

/* TensorFlow 1 spells control flow as edges. A region is the nodes of one branch, which lie between
 * Switch and Merge, or of one loop, between Enter and Exit. NULL stands for the graph itself. */
typedef struct tf_region {
    struct tf_region *outer, *next;
    int depth;
    tf_port predicate; /* of a branch, which runs if that is `side` */
    int side;
    pb_bytes frame_name; /* of a loop; a branch's has no data */
} tf_region;

typedef struct tf_node_def {
    const char *name, *op;
    pb_bytes message;
    const struct tf_translator *translator; /* NULL if there is none */
    pb_bytes callee; /* the OpDef of the function that is its operator, if one is */
    tf_port *inputs; /* the values, then the edges that only order */
    int input_count, edge_count;
    int output_count;                 /* as far as anything reads them */
    bool is_fed;                      /* its value is given, so it has no edges */
    const struct tf_node_def *reader; /* the last node that reads a value of it, or NULL */
    struct tf_resource *resource;
    tf_region *region;
    tf_region *entered[2]; /* for a Switch or an Enter: where each output leads */
} tf_node_def;

typedef struct tf_graph {
    const char *name;   /* of a function; NULL for the main graph */
    tf_node_def *nodes; /* a function's arguments come first */
    int node_count, argument_count;
    name_table names;
    tf_port *results; /* a function's values, then the nodes that must run for their effects */
    int result_count, root_count;
    uint64_t producer;   /* the version of the format that wrote the main graph */
    tf_node_def **order; /* of what the results need; NULL before tf_order */
    int order_count;
} tf_graph;

/* The main graph, and the functions, each decoded when it is first wanted. */
typedef struct tf_library {
    import_arena *arena;
    tn_tensor *content; /* the file that the messages lie in */
    tf_graph main;
    name_table function_names;
    pb_bytes *messages;
    tf_graph **functions;
} tf_library;

static inline bool is_op(const tf_node_def *node, const char *op) {
    return strcmp(node->op, op) == 0;
}

/* These fail the arena's scope. */
bool tf_decode(tf_library *library, pb_bytes graph_def);
tf_graph *tf_function(tf_library *library, const char *name);

/* "node", "node:1" or "^node", noting that the output is read. Its node is NULL if there
 * is none. */
tf_port tf_find_port(import_arena *arena, tf_graph *graph, const char *name);

/* The names of the functions in a node's attributes, one by one. Starts as {node's message}. */
typedef struct tf_callees {
    pb_bytes attributes, listed;
} tf_callees;
bool tf_next_callee(tf_callees *callees, pb_bytes *name);

/* The nodes that `roots` need, each after its inputs. NULL after a failure, such as a cycle. */
tf_node_def **tf_reach(import_arena *arena, const tf_graph *graph, const tf_port *roots,
                       int root_count, int *count);

/* Sets the graph's order from its results, and each node's region. */
bool tf_order(import_arena *arena, tf_graph *graph);

tf_region *tf_region_of(tf_port port);

/* Whether it is the Merge at the head of a loop; if so, `next` is the input that comes round. */
bool tf_is_loop_head(const tf_node_def *node, int *next);

/* Where a value comes from, through any Identity. Only for nodes that tf_reach has given. */
tf_port tf_source(tf_port port);

#endif
