/* An ONNX file's messages as plain structs. Tensors stay encoded until they are asked for. */
#ifndef TENON_PLUGINS_ONNX_PROTO_H
#define TENON_PLUGINS_ONNX_PROTO_H

#include "plugins/common/importer.h"

enum {
    ONNX_NEWEST_OPSET = 29,          /* a later one runs by this one's rules */
    ONNX_MOST_CALLED_NODES = 500000, /* a few functions that each call the next twice pass it */
    ONNX_MAX_DEPTH = 32              /* of subgraphs and function calls together */
};

/* Metadata, with a colon and an output's name after it: the rank that the file declares, where a
 * recording cannot tell. Saving needs it. */
#define ONNX_RANK_KEY "rank_of"

/* AttributeProto.AttributeType */
typedef enum onnx_attribute_type {
    ONNX_FLOAT = 1,
    ONNX_INT = 2,
    ONNX_STRING = 3,
    ONNX_TENSOR = 4,
    ONNX_GRAPH = 5,
    ONNX_FLOATS = 6,
    ONNX_INTS = 7,
    ONNX_STRINGS = 8,
    ONNX_SPARSE_TENSOR = 11,
    ONNX_TYPE = 13
} onnx_attribute_type;

typedef struct onnx_attribute {
    const char *name;
    const char *reference; /* in a function: the caller's attribute that it stands for, or NULL */
    pb_bytes encoded;
    onnx_attribute_type type;
    int count; /* of a list */
    union {
        int64_t integer;
        double real;
        const char *string;
        const int64_t *ints;
        const double *floats;
        const char *const *strings;
        pb_bytes message; /* a tensor, a sparse tensor or a type */
        struct onnx_graph *graph;
    } as;
    struct onnx_frame *frame; /* of a graph passed to a function: where its outer names are */
} onnx_attribute;

typedef struct onnx_node_proto {
    const char *name, *op_type, *domain, *overload; /* the default domain is "" */
    const char **inputs, **outputs;
    onnx_attribute *attributes;
    int input_count, output_count, attribute_count;

    /* What runs it: onnx_resolve sets one of these. */
    const struct onnx_translator *translator;
    struct onnx_function *function;
} onnx_node_proto;

typedef struct onnx_type {
    const char *refusal; /* what it is, if it is something that tenon lacks, such as "string" */
    tn_dtype dtype;      /* TN_DTYPE_DEFAULT if it is not declared */
    uint32_t flags;      /* TN_VALUE_ */
    tn_dims shape;
    const char *dim_names[TN_MAX_RANK];
    const char *denotation; /* "IMAGE" and the like; may be NULL */
    uint32_t channel_dims;  /* a bit for each dimension that is denoted as DATA_CHANNEL */
} onnx_type;

/* A graph's input, output or initialiser. `message` is its type or, of the last, its tensor. */
typedef struct onnx_value {
    const char *name;
    pb_bytes message;
    bool is_sparse;
} onnx_value;

typedef struct onnx_graph {
    onnx_node_proto *nodes;
    onnx_value *inputs, *outputs, *initializers;
    int node_count, input_count, output_count, initializer_count;

    /* Set by onnx_order. */
    name_table defined; /* the values that the graph itself defines */
    name_table outer;   /* those that it, or a subgraph, takes from outside */
    bool *is_read;      /* for each of `defined`: by a node, a subgraph or an output */
    int *order;         /* the nodes, each after those that it reads */
} onnx_graph;

typedef struct onnx_function {
    const char *key; /* from onnx_function_key */
    int opset;       /* of the default domain, or 0 */
    onnx_graph body;
    onnx_attribute *defaults;
    int default_count;
    name_table parameters; /* the attributes that it declares or refers to */
    bool is_resolved;
    int64_t expansion; /* the nodes that a call expands to, once they have been counted */
} onnx_function;

typedef struct onnx_model {
    int opset;
    onnx_graph graph;
    onnx_function *functions;
    int function_count;
} onnx_model;

/* Each fails the arena's scope on damage. What they give is in the arena or in `message`. */
bool onnx_decode_model(import_arena *arena, pb_bytes message, onnx_model *model);
bool onnx_decode_node(import_arena *arena, pb_bytes message, onnx_node_proto *node);
bool onnx_decode_type(import_arena *arena, pb_bytes message, onnx_type *type);

const char *onnx_function_key(import_arena *arena, const char *domain, const char *name,
                              const char *overload);

const char *onnx_rank_key(import_arena *arena, const char *output);

/* A node's name or, if it has none, its operator and first output: "Conv:y". */
const char *onnx_label(import_arena *arena, const onnx_node_proto *node);

/* Orders the graph and its subgraphs. Fails on a cycle and on a name that is defined twice. */
bool onnx_order(import_arena *arena, onnx_graph *graph);

#endif
