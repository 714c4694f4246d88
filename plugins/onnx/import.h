/* The importer: walks a decoded model and has each node translated in a recording scope. */
#ifndef TENON_PLUGINS_ONNX_IMPORT_H
#define TENON_PLUGINS_ONNX_IMPORT_H

#include "plugins/onnx/labels.h"
#include "plugins/onnx/node.h"
#include "plugins/onnx/proto.h"
#include "plugins/onnx/tensor.h"

typedef struct onnx_importer {
    onnx_files files;
    int depth;                    /* of the frame being translated */
    int called_nodes;             /* how many nodes function calls have expanded to */
    bool has_blamed;              /* the error names a node already */
    const char *label;            /* of the node being translated */
    bool generates;               /* the option "generate" */
    struct onnx_decoder *decoder; /* NULL unless that has made the caches buffers */
} onnx_importer;

/* One translation of a graph or of a function's body. */
typedef struct onnx_frame {
    onnx_importer *importer;
    const onnx_graph *graph;
    struct onnx_frame *outer;    /* where names that it does not define are looked for */
    tn_tensor **values;          /* by their numbers in graph->defined */
    const onnx_node **producers; /* likewise; NULL for an input or an initialiser */
    const onnx_labels **labels;  /* likewise; NULL for a value that is what the model says */
    int opset;
    struct attention_memo *memo; /* what its layers of attention share */

    /* Within a function, its subgraphs included. */
    const onnx_node *call;
    const onnx_function *function;
    const char *call_label;
} onnx_frame;

/* Makes room for the frame's values, and reads the graph's initialisers into it. */
bool onnx_open_frame(tn_scope *s, onnx_frame *frame);

/* A value of the frame's own graph. */
tn_tensor **onnx_slot(const onnx_frame *frame, const char *name);

/* The value of a name here or further out, and what it stands in for, which goes to `labels`.
 * Fails if nothing defines the name, and on a stand-in if `labels` is NULL. */
tn_tensor *onnx_look_up(tn_scope *s, const onnx_frame *frame, const char *name,
                        const onnx_labels **labels);

/* The node of the same graph that made an input of `n`, or NULL. */
const onnx_node *onnx_producer(const onnx_node *n, int input);

/* Translates every node, once the inputs have their values. */
bool onnx_translate_nodes(tn_scope *s, onnx_frame *frame);

/* Translates a graph attribute of `n` in `s`, which is the node's scope or a recording
 * inside it. */
bool onnx_translate_subgraph(tn_scope *s, const onnx_node *n, const onnx_attribute *attribute,
                             tn_tensor *const *inputs, tn_tensor **outputs);

/* The attribute of that name, or NULL. Fails and gives NULL if it is of another type. */
const onnx_attribute *onnx_attribute_of(const onnx_node *n, const char *name,
                                        onnx_attribute_type type);

/* For the option "generate", in decoder.c. */

/* Once the main graph has its inputs: makes its caches buffers, if it is a decoder whose can be. */
void onnx_start_decoder(tn_scope *s, onnx_frame *frame);

/* Whether the node appends to such buffers; and its translation then. `inputs` are the node's. */
bool onnx_writes_buffers(const onnx_node *n);
void onnx_append_to_buffers(onnx_node *n, tn_tensor **inputs);

/* What stands for the value of an output of the main graph. */
tn_tensor *onnx_decoder_output(tn_scope *s, const onnx_frame *frame, const char *name,
                               tn_tensor *value);

/* Chooses what runs each node that the model can reach, and orders the graphs. Fails with one
 * message that lists every operator for which there is nothing. */
bool onnx_resolve(import_arena *arena, onnx_model *model);

/* The translator of "OpType" or "domain.OpType" in a model of this opset, or NULL. */
const onnx_translator *onnx_find_translator(const char *name, int opset);

/* The same, only for operators that had other rules then than they have had since opset 7. */
const onnx_translator *onnx_find_legacy(const char *name, int opset);

/* Runs a node of another domain as the plugin operator "domain.OpType", which is its `data`. */
extern const onnx_translator onnx_foreign_translator;

extern const tn_op_def onnx_deferred_op, onnx_fault_op, onnx_bit_cast_op, onnx_dropout_mask_op;
tn_status onnx_save_graph(tn_scope *s, const tn_sink *sink, const tn_graph *graph);

extern const tn_format onnx_model_format;

#endif
