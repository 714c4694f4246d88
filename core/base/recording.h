/* The interface of a recorder, which takes a recording scope's calls in place of the kernels.
 * lib/graph implements it, and the layers below know a recorder by nothing else. */
#ifndef TENON_CORE_BASE_RECORDING_H
#define TENON_CORE_BASE_RECORDING_H

#include "core/base/scope.h"

struct call;

/* What eager calls do and a graph cannot show. These matter while a captured function is traced;
 * see lib/graph/shadow.h. */
typedef enum trace_event {
    TRACE_READ,       /* the program reads its elements; fails in any recording that wrote it */
    TRACE_SPECIALISE, /* what is recorded next depends on its known value */
    TRACE_LEND,       /* the program is given a pointer to its elements */
    TRACE_NEW_MEMORY, /* eagerly, it would be contiguous and lie in memory of its own */
    TRACE_SHARE,      /* its memory gets another handle, which a write to one would not reach */
    TRACE_IDENTIFY,   /* it matters which handle it is, as for the goal of a backward pass */
    TRACE_BACKWARD,   /* without a tensor: a backward pass that frees the tape, */
    TRACE_BACKWARD_RETAINED /* or one that keeps it */
} trace_event;

enum { MAX_SCAN_STATES = 4 };

/* A loop that runs `steps` times, carries some states along, and stacks what each step gives. */
typedef struct scan_loop {
    tn_tensor *steps;
    int state_count;
    const char *names[MAX_SCAN_STATES];
    tn_tensor **states; /* the first values, replaced by the last */
    tn_dtype dtype;     /* of every state */
    tn_dims shape;

    /* Records one step in `s`: replaces the states, and gives the step's output. */
    tn_tensor *(*body)(tn_scope *s, void *context, tn_tensor *step, tn_tensor **states);
    void *context;
} scan_loop;

typedef struct recorder_interface {
    /* Appends a checked call. */
    bool (*call)(struct call *c);

    /* Appends a loop, and gives its stacked outputs. */
    tn_tensor *(*scan)(tn_scope *s, const scan_loop *loop);

    /* A graph has no aliases, so writes become new values (functionalisation). `current` gives
     * what `t` stands for after the writes so far. */
    void (*view)(tn_scope *s, tn_tensor *view, tn_tensor *parent);
    void (*write)(tn_scope *s, tn_tensor *target, tn_tensor *result);
    tn_tensor *(*current)(tn_scope *s, tn_tensor *t);

    /* Tracing. `version` says how often the trace has written the memory of `t`. */
    bool (*is_tracing)(const tn_scope *s);
    void (*trace)(tn_scope *s, trace_event event, tn_tensor *t);
    uint64_t (*version)(tn_scope *s, tn_tensor *t);
    void (*give_up)(tn_scope *s, const char *reason);
} recorder_interface;

/* What every recorder starts with. */
typedef struct recorder_base {
    object object;
    const recorder_interface *methods;
} recorder_base;

/* Only for a scope that records. */
static inline const recorder_interface *scope_recorder(const tn_scope *s) {
    return ((const recorder_base *)s->recorder)->methods;
}

/* The rest may be called in any scope. */
static inline bool scope_is_tracing(const tn_scope *s) {
    return s->recorder && scope_recorder(s)->is_tracing(s);
}

static inline void trace_note(tn_scope *s, trace_event event, tn_tensor *t) {
    if (s->recorder) scope_recorder(s)->trace(s, event, t);
}

/* The graph cannot do what the eager calls would. The trace goes on, and is thrown away. */
static inline void trace_give_up(tn_scope *s, const char *reason) {
    if (s->recorder) scope_recorder(s)->give_up(s, reason);
}

#endif
