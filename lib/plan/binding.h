/* A binding: a plan's steps for one set of input shapes, with their kernels, operands and memory
 * settled, as a list of commands.
 *
 * It is made by listening to an ordinary run (binder.h), so the checks, casts, dispatch and
 * decompositions are written once. A step that depends on more than shapes is left unbound, and
 * runs in the ordinary way between the others. */
#ifndef TENON_LIB_PLAN_BINDING_H
#define TENON_LIB_PLAN_BINDING_H

#include "lib/plan/output_pool.h"
#include "lib/plan/plan.h"

/* A view of a region. It is not counted, and only borrows the region's storage during a run. */
typedef struct bound_tensor {
    tn_tensor tensor;
    int64_t offset; /* in elements, from the region's origin */
    struct bound_tensor *next;
} bound_tensor;

typedef enum region_kind {
    REGION_STATIC,    /* at a fixed offset in the block, which all the static ones share */
    REGION_ALLOCATED, /* on each run: it is on another device, or an unbound step may keep it */
    REGION_OUTPUT,    /* on each run, to become the caller's */
    REGION_GIVEN      /* an input of the plan, or an output of an unbound step */
} region_kind;

enum { NO_REGION = -1 }; /* what constants lie in */

/* What was one storage in the run that was listened to. */
typedef struct region {
    region_kind kind;
    device *device;
    size_t bytes;
    bound_tensor *views;
    storage *memory;     /* retained, while a run needs it */
    output_pool *pool;   /* for REGION_OUTPUT: where `output` comes from, */
    tn_tensor *output;   /* which is retained like `memory` */
    int value;           /* the one that is given, or that becomes the caller's */
    int64_t origin;      /* for REGION_GIVEN: that value's offset, */
    signature layout;    /* and what it must be like */
    int64_t first, last; /* the numbers of the launches that it lives from and to */
    bool is_invariant;   /* its contents follow from constants and shapes */
    bool is_used;        /* by a bound step */
    bool is_exposed;     /* it may have views that the binding does not know of */
} region;

/* How a bound step's output gets into the workspace's values, if anything looks for it there. */
typedef enum publication { PUBLISH_NEVER, PUBLISH_BORROWED, PUBLISH_COUNTED } publication;

typedef struct bound_value {
    tn_tensor *tensor; /* NULL unless a bound step gives it */
    int region;
    int first_step, last_step;
    publication publication;
    bool varies; /* its layout depends on data, so it has no region */
} bound_value;

/* One run of a kernel. A decomposed step has several, and a view has none. */
typedef struct bound_launch {
    tn_job job;
    site site;
    device *device;
    tn_tensor **operands; /* the inputs, then the outputs */
    const bool *host_inputs;
    bool claimed;
    bool overwrites;      /* its outputs are older than its step */
    bool finishing;       /* a cancellation waits for it, */
    bool stays_finishing; /* or for all that follows */
    int caller_count;
    const tn_op **callers; /* for errors: the calls within the step, innermost first */
} bound_launch;

typedef enum command_kind {
    COMMAND_LAUNCH,
    COMMAND_ALLOCATE, /* a region */
    COMMAND_ADOPT,    /* a given region, if its value has the layout that was bound */
    COMMAND_RELEASE,  /* a region */
    COMMAND_PUBLISH,  /* a value */
    COMMAND_FORGET,   /* a value */
    COMMAND_STEP      /* an unbound one */
} command_kind;

typedef struct command {
    command_kind kind;
    int step; /* -1 for the inputs, and the number of steps for the outputs */
    union {
        bound_launch *launch;
        int index; /* of the region or the value */
    };
} command;

typedef struct kernel_state {
    backend *backend;
    device *device;
    void (*release)(void *shaped);
    void *shaped;
} kernel_state;

/* Two inputs of the plan, by their values, of which one launch overwrites one and reads the other.
 */
typedef struct write_hazard {
    int written, read;
} write_hazard;

typedef struct plan_binding {
    signature key;
    bool is_usable;   /* if not, it only keeps its shapes from being bound again */
    bool is_outdated; /* a value has turned out to vary */
    size_t bytes;     /* roughly, of all this but the block */
    uint64_t runs;
    bump_arena memory;
    LIST(command) commands;
    LIST(region) regions; /* the first are the plan's inputs, in order */
    bound_value *values;
    LIST(tn_tensor *) constants; /* retained; among them, the results of shape arithmetic */
    LIST(kernel_state) states;
    LIST(write_hazard) hazards;

    size_t block_bytes;
    bound_tensor *block_views;
    const storage *block;     /* what those point into, */
    const void *block_buffer; /* and where that lay */
    size_t block_offset;
} plan_binding;

/* Appends all that a binding assumes of a tensor. False if there is no memory. */
bool signature_add_layout(signature *words, const tn_tensor *t);

/* Runs every step in the ordinary way, and fills `b`. False if the run failed, or memory ran short
 * for `b` alone. */
bool bind_by_running(tn_scope *s, tn_plan *plan, workspace *w, plan_binding *b, bool nested);

/* Gives the static regions their offsets, and the block its size. False if there is no memory. */
bool binding_lay_out_block(plan_binding *b, const device *d);

/* Runs the commands, and gives the first step that is still to be run in the ordinary way: 0 if an
 * input overlaps what is overwritten, or the one after a step whose output has a new layout. */
int binding_run(tn_scope *s, tn_plan *plan, workspace *w, plan_binding *b, storage *block,
                bool nested);

/* The most that a workspace spends on bindings. */
static inline size_t binding_budget(const tn_plan *plan) {
    return ((size_t)16 << 20) + 4096 * plan->steps.count;
}

#endif
