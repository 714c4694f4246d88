/* Shadow memory: while a captured function is traced, what its eager calls would do with memory.
 *
 * A graph has values but no storage, so it cannot tell a view from a copy, or that two tensors are
 * one. The tracer gives each symbolic tensor the storage (its shadow) and the strides that the
 * eager call would have given it, and lists the real tensors that the body touches. Where it cannot
 * be sure that the graph means the same as the calls, it gives up, and the body runs eagerly. */
#ifndef TENON_LIB_GRAPH_SHADOW_H
#define TENON_LIB_GRAPH_SHADOW_H

#include "core/base/address_index.h"
#include "core/base/recording.h"
#include "core/registry/call.h"

enum { REASON_BYTES = 240 };

/* A tensor's place on the tape. */
typedef enum tape_role { ROLE_NONE, ROLE_LEAF, ROLE_INNER } tape_role;

enum { FROM_INPUT = 1, FROM_OUTSIDE = 2 };

typedef struct shadow {
    tn_tensor *root;  /* offsets count from its first element; retained */
    uint64_t version; /* how often it has been written */
    int32_t group;    /* not 0 if it may be the same memory as others of that group */
    int feed;         /* the graph's input that it is, or -1 */
    bool is_outside;  /* a real tensor that was there before the body */
    unsigned sources; /* what its values follow from */
} shadow;

/* A real tensor that the body has touched. */
typedef struct tensor_snapshot {
    tn_tensor *tensor; /* retained */
    tn_tensor *then;   /* the view that it was; retained */
    tn_tensor *frozen; /* NULL, or the graph's copy of an outside tensor; retained */
    uint64_t version;
    unsigned displacements;
    tape_role role;
    int32_t shadow;
    int previous;     /* the one before it of the same storage, or -1 */
    bool is_constant; /* its values have gone into the graph */
} tensor_snapshot;

static inline void snapshot_retain(const tensor_snapshot *seen) {
    object_retain(seen->tensor);
    object_retain(seen->then);
    object_retain(seen->frozen);
}

static inline void snapshot_release(const tensor_snapshot *seen) {
    object_release(seen->tensor);
    object_release(seen->then);
    object_release(seen->frozen);
}

/* What a function has learnt from its other traces. */
typedef struct precedents {
    const address_index *changing; /* outside tensors that are not to be taken for constants */
    LIST(const tensor_snapshot *) frozen; /* constants, whose copies the traces share */
    address_index by_tensor;
} precedents;

typedef struct tracer {
    tn_scope *scope;            /* the body's */
    const generator *generator; /* the caller's */
    const precedents *earlier;
    LIST(shadow) shadows; /* numbered from 1 */
    LIST(tensor_snapshot) snapshots;
    address_index by_tensor, by_storage;
    LIST(tn_tensor *) effects; /* draws and checks, which count even if unused; retained */
    bool bakes_values;         /* a constant may matter where making it an input does not reach */
    bool differentiates;       /* there has been a backward pass */
    bool frees_tape;           /* and the last did not retain the tape */
    bool reads_input;          /* it gave up because the body read what follows from an input */
    char reason[REASON_BYTES]; /* why it gave up, or empty */
} tracer;

void tracer_free(tracer *t);

static inline shadow *shadow_at(const tracer *t, int32_t number) {
    return &t->shadows.at[number - 1];
}

tape_role tape_role_of(const tn_tensor *t);

/* Whether a real tensor's elements can change with no call to raise its version. */
bool changes_unseen(const tn_tensor *t);

/* The number of the tensor's shadow; 0 if it has none, as outside a trace. */
int32_t shadow_of(tn_scope *s, tn_tensor *t);

/* Gives the newest input of the graph a shadow and, if `like` is given, its layout. */
void shadow_feed(tn_scope *s, tn_tensor *input, int feed, const tn_tensor *like);

/* Gives a symbolic stand-in the shadow and layout of the handle that it stands for. */
void shadow_pass_on(tn_scope *s, tn_tensor *stand_in, tn_tensor *handle);

/* Whether a real tensor is wanted as a variable, by the caller or the tracer. If not, notes that it
 * is read as a constant. */
bool shadow_wants_variable(tn_scope *s, tn_tensor *real, bool is_wanted);

/* Another trace's read-only copy of a real tensor's present values; else the tensor itself. */
tn_tensor *shadow_earlier_copy(tn_scope *s, tn_tensor *real);

void shadow_note_copy(tn_scope *s, tn_tensor *real, tn_tensor *frozen);

/* Notes that the body acts on the value of `t`, which is real or has been worked out ahead. */
void shadow_bake(tn_scope *s, tn_tensor *t);

/* Gives a call its outputs if it is a draw from a generator that the body has seeded. */
bool shadow_draw(call *c);

/* Gives the outputs of a recorded call their shadows and layouts. */
void shadow_call(call *c);

void shadow_write(tn_scope *s, tn_tensor *holder, tn_tensor *result);

/* The tracing half of recorder_interface. */
bool record_is_tracing(const tn_scope *s);
void record_event(tn_scope *s, trace_event event, tn_tensor *t);
uint64_t record_version(tn_scope *s, tn_tensor *t);
void record_give_up(tn_scope *s, const char *reason);

#endif
