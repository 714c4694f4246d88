/* The importer: walks a decoded model and has each node translated in a recording scope. */
#ifndef TENON_PLUGINS_SAVEDMODEL_IMPORT_H
#define TENON_PLUGINS_SAVEDMODEL_IMPORT_H

#include "plugins/savedmodel/bundle.h"
#include "plugins/savedmodel/graph.h"
#include "plugins/savedmodel/node.h"

/* A variable or a lookup table. */
typedef struct tf_resource {
    const tf_node_def *node;
    struct tf_resource *next;
    const char *key, *part;           /* where the saver restores a variable from; or NULL */
    const tf_node_def *keys, *values; /* the constants that fill a table; or NULL */
    tn_tensor *stored;                /* a variable's saved value, once it has been read */
    bool is_written;                  /* by the signature, so it is a variable of the graph */
    tn_tensor *state;                 /* and this holds it from one run to the next */
    tf_value current;
} tf_resource;

typedef struct tf_importer {
    tf_library library;
    tf_bundle bundle;
    tf_resource *resources;
    tn_scope *recording; /* the outermost */
    int depth;
    int64_t translated; /* nodes so far, counting each call of a function */
    bool has_blamed;    /* the error names a node already */
    bool must_restart;  /* a variable that was taken for a constant is written after all */
    const char *lack;   /* of something that must run, whatever the outputs need */
    tn_tensor *checked; /* true once the innermost recording's checks have passed; NULL if none */
} tf_importer;

/* One translation of a graph. */
typedef struct tf_frame {
    tf_importer *importer;
    const tf_graph *graph;
    tf_value **values; /* each node's outputs, or NULL; a node that has them is not translated */
} tf_frame;

bool tf_open_frame(tn_scope *s, tf_importer *importer, const tf_graph *graph, tf_frame *frame);

/* Gives a node of the frame this value for an output, in place of translating it. */
void tf_preset(tn_scope *s, tf_frame *frame, tf_port port, tf_value value);

/* The value at a port whose node has been translated. */
tf_value tf_value_at(tn_scope *s, const tf_frame *frame, tf_port port);

/* Translates what `ports` need of a region (NULL: all of the graph's order), gives their values,
 * and forgets the region's own. */
bool tf_evaluate(tn_scope *s, tf_frame *frame, const tf_region *region, const tf_port *ports,
                 int count, tf_value *values);

/* Translates a function in `s`, and gives its first `result_count` results. */
bool tf_call(tn_scope *s, tf_importer *importer, const tf_graph *function,
             const tf_value *arguments, int argument_count, tf_value *results, int result_count);

/* Fails `s` too if the importer's own scope has failed. Gives whether neither has. */
bool tf_share_error(tn_scope *s, const tf_importer *importer);

/* `x`, which a run has only after `checked`, unless that is NULL. */
tn_tensor *tf_after(tn_scope *s, tn_tensor *x, tn_tensor *checked);

/* Makes the importer's `checked` wait for one more, unless that is NULL. */
void tf_add_checks(tn_scope *s, tf_importer *importer, tn_tensor *checked);

/* The resource that a node of the main graph makes; NULL after a failure. */
tf_resource *tf_resource_of(tf_importer *importer, tf_node_def *node);

/* What a variable holds now; any other value as it is. */
tf_value tf_read(tn_scope *s, tf_importer *importer, tf_value value);

/* Before and after a recording: makes the variables that it writes the graph's, and writes them. */
void tf_open_variables(tf_importer *importer);
void tf_close_variables(tf_importer *importer);

/* Follows the saver's restoring node, or the model's initialising one, without running anything,
 * and notes what each variable and table would be filled from. */
void tf_trace_initialiser(tf_importer *importer, const char *node_name);

/* Finds keys for the variables of the main graph's order that the saver does not restore. */
void tf_bind_objects(tf_importer *importer, pb_bytes object_graph);

/* Looks through all that the main graph's order can call. Fails if any of it would touch files or
 * run code. Else gives a sentence that lists the operators without a translator, or NULL. */
const char *tf_survey(tf_library *library);

extern const tn_op_def tf_deferred_op, tf_ensure_shape_op, tf_assert_op;

#endif
