/* Saving a graph as ONNX: the model that is being built, and the translators that add to it. */
#ifndef TENON_PLUGINS_ONNX_EXPORT_H
#define TENON_PLUGINS_ONNX_EXPORT_H

#include "plugins/onnx/proto.h"
#include "plugins/onnx/tensor.h"
#include "plugins/protobuf/writer.h"

enum { EXPORT_OPSET = 21, EXPORT_IR_VERSION = 10 };

/* A value of the model. It gets its name when it is first written, so a constant that no node reads
 * is left out. NULL stands for an absent one, or follows an error. */
typedef struct wire {
    const char *name, *hint;
    struct made_node *producer;
    tn_tensor *constant;
    struct wire *next_constant;
} wire;

typedef struct made_node {
    const char *op, *label;
    wire **inputs, **outputs;
    int input_count, output_count;
    pb_writer attributes;
    struct made_node *next;
} made_node;

typedef struct exporter {
    import_arena arena;
    tn_map *taken; /* the names in use */
    int serial;
    int opset;             /* EXPORT_OPSET, unless a node needs a later one */
    made_node **last_node; /* where the graph that is being translated goes on */
    wire *constants, **last_constant;
} exporter;

/* One of our nodes, being translated. */
typedef struct translation {
    tn_scope *s;
    exporter *model;
    const tn_graph *graph;
    const tn_node *node;
    const char *onnx_op; /* from the translator's entry */
    tn_dtype dtype;      /* of the first input that is data, after widening */
    wire **in, **out;
} translation;

typedef struct translator {
    const char *op;
    void (*translate)(translation *t);
    const char *onnx_op;

    /* Runtimes lack kernels for bools, narrow integers and bf16, so these go through wider ones. */
    bool widens;

    /* NULL for always. What it declines is decomposed. Only `graph` and `node` are set. */
    bool (*accepts)(const translation *t);
} translator;

/* Each ends with {0}. */
extern const translator math_translators[], shape_translators[], layer_translators[],
    sampling_translators[], control_translators[];

/* Reading the node. */
const tn_value *input_value(const translation *t, int input); /* NULL if it is absent */
const tn_value *output_value(const translation *t, int output);
const tn_attr *attr_of(const translation *t, const char *name); /* given, or the default */
int64_t int_of(const translation *t, const char *name);
tn_dims dims_of(const translation *t, const char *name);
bool attr_is(const translation *t, const char *name, const char *text);
int rank_of(const translation *t, int input);

/* The values of a constant host input, none if it is absent. False if they are not constant. */
bool known_ints(const translation *t, int input, tn_dims *values);

/* `dim` of the first input, counted from the front. */
static inline int front_dim(const translation *t, int64_t dim) {
    return (int)(dim < 0 ? dim + rank_of(t, 0) : dim);
}

/* Whether ONNX has sequences and optionals of it. */
static inline bool is_container_dtype(tn_dtype dtype) {
    return dtype != TN_BF16 && !tn_dtype_in(dtype, TN_DTYPES_STORAGE);
}

/* For `accepts`: every input's rank is known. */
bool knows_ranks(const translation *t);

/* For `accepts`: every input's sizes are known, so what is declined can be decomposed. */
bool knows_sizes(const translation *t);

/* Adds a node, and gives its first output. */
wire *emit(translation *t, const char *op, wire *const *inputs, int count, int output_count);
#define WIRES(...)                                                                                 \
    (wire *const[]){__VA_ARGS__}, (int)(sizeof((wire *const[]){__VA_ARGS__}) / sizeof(wire *))
#define EMIT(t, op, ...) emit(t, op, WIRES(__VA_ARGS__), 1)

/* Another output of the node that gave `first`. */
static inline wire *sibling(wire *first, int output) {
    return first ? first->producer->outputs[output] : NULL;
}

/* Makes the outputs of the node that gave `first` the translation's. */
void give_all(translation *t, wire *first);

/* Each adds an attribute to the node that gave `w`, and gives `w`. Empty lists are left out. */
wire *with_int(wire *w, const char *name, int64_t value);
wire *with_float(wire *w, const char *name, double value);
wire *with_string(wire *w, const char *name, const char *text);
wire *with_ints(wire *w, const char *name, tn_dims values);
wire *with_strings(wire *w, const char *name, const char *const *texts, int count);
wire *with_graph(wire *w, const char *name, pb_bytes graph);

wire *new_wire(exporter *model);
wire *constant(translation *t, tn_tensor *value);
wire *scalar(translation *t, double value, tn_dtype dtype);
wire *ints(translation *t, tn_dims values);
wire *cast(translation *t, wire *x, tn_dtype dtype);

/* The sizes of dimensions `first` up to `end`, which may count from the back. */
wire *shape_part(translation *t, wire *x, int64_t first, int64_t end);

/* An input of one element with rank 0, and one of any rank as a vector. NULL if it is absent. */
wire *as_scalar(translation *t, int input);
wire *as_vector(translation *t, int input);

/* Casts the first input, and gives a result in its dtype again; for gaps in runtimes' kernels. */
void translate_in(translation *t, tn_dtype dtype, void (*translate)(translation *t));

/* The inputs as they are, into the entry's ONNX operator; and the same with "dim" as its axis. */
void translate_directly(translation *t);
void translate_along_dim(translation *t);

/* The encoded GraphProto of an attribute. `outer` lists the values from outside, and is advanced
 * past those that this graph takes. */
pb_bytes export_subgraph(translation *t, const tn_graph *graph, wire ***outer);

/* Writing. */
const char *name_of(exporter *model, wire *w);
void write_nodes(exporter *model, const made_node *first, pb_writer *graph);
int export_dtype_code(tn_scope *s, tn_dtype dtype); /* fails on one that the opset lacks */
void write_port(pb_writer *graph, uint32_t field, const char *name, const tn_value *value);

/* `body` is the GraphProto without its initialisers. */
void write_model(exporter *model, const tn_graph *graph, pb_bytes body, FILE *file);

#endif
