/* Reading torch.export's archives. The names of the JSON's fields are those of PyTorch's
 * torch/_export/serde/schema.py, where a union is an object with one key. */
#ifndef TENON_PLUGINS_PYTORCH_PT2_H
#define TENON_PLUGINS_PYTORCH_PT2_H

#include <jansson.h>

#include "plugins/pytorch/program.h"

typedef struct pt2 {
    program program;
    archive archive;
    json_t *model;
    json_t *weights;   /* the "config" of parameters and persistent buffers */
    json_t *constants; /* that of the other tensors */
    json_t *symbols;   /* a number for each expression of a size */
    int depth;         /* of the subgraph in hand */
    tn_dtype autocast;
    bool checks_guards;
} pt2;

/* These take NULL or a value of another type, and then give NULL or "". */
static inline json_t *field(const json_t *object, const char *key) {
    return json_object_get(object, key);
}

static inline const char *text_of(const json_t *value) {
    return json_is_string(value) ? json_string_value(value) : "";
}

static inline const char *union_key(json_t *choice) {
    void *first = json_object_iter(choice);
    return first ? json_object_iter_key(first) : "";
}

static inline json_t *union_value(json_t *choice) {
    return json_object_iter_value(json_object_iter(choice));
}

/* In tensors.c. */

/* c10's number for the schema's. */
int64_t pt2_dtype_number(const json_t *dtype);

/* A SymInt's value in the example that was exported, or -1. */
int64_t pt2_example(const json_t *size);

/* What a TensorMeta says. The dtype is TN_DTYPE_DEFAULT if it is complex. */
aten_promise pt2_promise(pt2 *file, tn_scope *s, const json_t *meta);

/* The tensor of that name in the weights or the constants. */
tn_tensor *pt2_tensor(pt2 *file, const char *name);

/* In graph.c. */

/* Fails if the graph or a subgraph has operators that are not supported, naming all. */
void pt2_check_operators(pt2 *file, const json_t *graph);

/* Records a graph's nodes for a list of its inputs' values, and gives a list of its outputs'. */
aten_value *pt2_call_graph(pt2 *file, const json_t *graph, const aten_value *inputs);

/* In control.c: the higher-order operators. `arguments` has None for each of `graphs`. */
typedef aten_value *pt2_control(pt2 *file, const json_t *const *graphs,
                                const aten_value *arguments);

/* NULL if it is not supported. */
pt2_control *pt2_find_control(const char *name);

/* In guards.c: has each run check the file's guards. `arguments` lists the leaves of forward's. */
void pt2_check_guards(pt2 *file, const aten_value *arguments);

/* In signature.c. */

/* Records the whole program. */
void pt2_record(void *context);

/* What describes forward's arguments and results. */
const json_t *pt2_call_signature(const pt2 *file);

/* Calls `leaf` for those of a pytree's description, with their keys joined to `path` and their
 * places from *next on. */
typedef void pt2_leaf(pt2 *file, const char *path, int place, void *context);
void pt2_visit_leaves(pt2 *file, const json_t *spec, const char *path, int *next, pt2_leaf *leaf,
                      void *context);

#endif
