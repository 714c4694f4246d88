/* The state of a recording. */
#ifndef TENON_LIB_GRAPH_RECORDER_H
#define TENON_LIB_GRAPH_RECORDER_H

#include "core/base/address_index.h"
#include "lib/graph/graph.h"
#include "lib/graph/shadow.h"

/* A tensor from outside that the graph has a value for. */
typedef struct import {
    tn_tensor *tensor;
    uint64_t version;
    int value;
} import;

/* A real tensor that is written or needs a gradient, and the symbolic one that stands for it. */
typedef struct variable {
    tn_tensor *real, *proxy;
    int capture;  /* -1 if it was made during the recording, and so does not outlive a run */
    int gradient; /* the input that is fed its gradient, or -1 */
    int previous; /* the one before it of the same storage, or -1 */
} variable;

typedef struct recorder {
    recorder_base base;
    uint64_t id;
    tn_graph *graph;
    struct recorder *outer;
    int depth;
    const char *label, *device; /* of the next node */
    tracer *tracer;             /* of the outermost recording, if that is of a captured function */
    LIST(int) capture_values;
    LIST(import) imports;
    address_index import_index;      /* by tensor */
    LIST(variable) variables;        /* of the outermost recording only */
    address_index variable_storages; /* the last of each storage */
} recorder;

static inline recorder *recorder_outermost(recorder *r) {
    while (r->outer) r = r->outer;
    return r;
}

/* The value that stands for `t` in the graph; -1, with the scope failed, if none can. */
int recorder_value_of(tn_scope *s, recorder *r, tn_tensor *t);

/* Makes a value, new if `index` is -1, an input that is fed `outside` on each run. */
int recorder_capture(tn_scope *s, recorder *r, tn_tensor *outside, int index);

/* The symbolic handle that keeps track of `root`: itself, or a real tensor's proxy. NULL for a real
 * tensor that is only a constant, and after an error. */
tn_tensor *recorder_holder(tn_scope *s, tn_tensor *root, bool writes);

/* Starts the symbolic leaf `proxy` with the gradient of `real`, as a new input, and gives the
 * number of that input; -1 if `real` has none. */
int recorder_feed_gradient(tn_scope *s, recorder *r, tn_tensor *proxy, const tn_tensor *real);

/* Adds the new values of the variables that were written as the graph's last outputs. */
void recorder_add_updates(tn_scope *s, recorder *r);

#endif
