/* What the readers of .pt2 and of TorchScript share: weights, inputs, outputs and refusals. */
#ifndef TENON_PLUGINS_PYTORCH_PROGRAM_H
#define TENON_PLUGINS_PYTORCH_PROGRAM_H

#include "plugins/pytorch/archive.h"
#include "plugins/pytorch/aten/call.h"

extern const tn_format pt2_format;
extern const tn_format torchscript_format;

/* Of subgraphs, calls, expressions, modules and nested inputs and outputs. */
enum { PROGRAM_MAX_DEPTH = 64 };

typedef struct program {
    tn_scope *s;
    const aten_table *table;
    tn_map *variables; /* copies of the weights that the program writes, by their memory */

    /* Of the recording in hand. */
    aten_importer importer;
    tn_map *weights;    /* as the file has them, by their memory */
    aten_value *cells;  /* for each of those, a tensor */
    aten_value *inputs; /* names and tensors in turn */
    tn_map *outputs;
} program;

bool program_start(program *p, tn_scope *s);

/* Records what `body` does. If that turns out to write weights, it is recorded again with those as
 * variables. */
tn_graph *program_record(program *p, void (*body)(void *context), void *context);

typedef enum weight_kind { WEIGHT_PARAMETER, WEIGHT_BUFFER, WEIGHT_CONSTANT } weight_kind;

/* Tied weights give one tensor. Only a parameter takes a gradient, and a constant has no name. */
aten_value *program_weight(program *p, const char *name, tn_tensor *real, weight_kind kind);

/* Gives the state dict, in which tied weights have become one tensor under several names. */
tn_map *program_tie(tn_scope *s, tn_map *state);

/* `kind` is ATEN_TENSOR, or that of a number, which is fed as a tensor of rank 0. */
aten_value *program_input(program *p, const char *name, aten_kind kind, tn_dtype dtype,
                          tn_dims shape);

/* Names an unknown dimension of the input `name`: `symbol` or, given NULL, NAME_DIM. The size in
 * the example that was traced, unless TN_UNKNOWN, becomes the metadata "example.SYMBOL". */
void program_name_dim(program *p, tn_tensor *input, const char *name, int dim, const char *symbol,
                      int64_t example);

/* Declares the tensors and numbers in a value. Those in containers are named by the keys that lead
 * to them, joined by dots; `name` is "" at the top. */
void program_output(program *p, const char *name, const aten_value *value);

/* `name`, a dot and the key; at the top, the key alone, or "output" and a position. */
const char *program_path(program *p, const char *name, const aten_value *key);

/* The recording round a subgraph, while that is being recorded. */
typedef struct outer_recording {
    tn_scope *s;
    tn_tensor *checks;
} outer_recording;

outer_recording program_begin_subgraph(aten_importer *importer);

/* `outputs` is a list of tensors and numbers. */
tn_graph *program_end_subgraph(aten_importer *importer, outer_recording outer,
                               const aten_value *outputs);

/* Fails, naming the operators. */
void program_refuse_operators(tn_scope *s, const name_table *missing);

/* If the scope has failed on something unsupported, adds the advice to its message. */
void program_advise(tn_scope *s, const char *advice);

#endif
