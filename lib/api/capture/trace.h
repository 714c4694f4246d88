/* A trace: a captured function's plan for one signature, when it holds, and what a call must do
 * beyond running it. */
#ifndef TENON_LIB_API_CAPTURE_TRACE_H
#define TENON_LIB_API_CAPTURE_TRACE_H

#include "lib/autograd/tape.h"
#include "lib/graph/shadow.h"
#include "lib/plan/plan.h"

/* A call with up to so many inputs and outputs keeps its lists on the stack. */
enum { USUAL_PORTS = 32 };

/* The function that is traced. */
typedef struct callee {
    tn_body *body;
    void *context;
    int input_count, output_count;
} callee;

/* Where a call finds an output or a new gradient. What it points to is retained. */
typedef struct place {
    enum { NOWHERE, IN_FEED, IN_OUTSIDE, IN_RESULT } kind;
    int index; /* of the plan's input or output */
    tn_tensor *outside;
    tn_tensor *view;  /* NULL, or the shape, strides and offset to take of what is there */
    tape_node *spent; /* its history, if the body's backward pass has used that up */
    bool is_number;
} place;

/* An outside tensor, as the trace found it. */
typedef struct guard {
    tensor_snapshot seen;
    bool is_written;
} guard;

/* A flag that the body has read, such as a module's mode. Its owner is retained. */
typedef struct flag_reading {
    void *owner;
    const bool *flag;
    bool value;
} flag_reading;

typedef enum gradient_state {
    GRADIENT_NONE,
    GRADIENT_CONTIGUOUS,
    GRADIENT_STRIDED,
    GRADIENT_ODD /* on the tape, or no longer of its leaf's shape */
} gradient_state;

/* An input or outside tensor that keeps a gradient. */
typedef struct leaf {
    int position;          /* among the function's inputs */
    tn_tensor *outside;    /* instead of an input; a guard retains it */
    gradient_state before; /* when traced */
    int feed;              /* the plan's input for that gradient, or -1 */
    bool is_replaced;
    place after;
} leaf;

typedef struct trace {
    object object;
    signature signature;
    LIST(guard) guards;
    LIST(flag_reading) flags; /* part of the signature */
    atomic_bool is_dropped;   /* the next call traces again */

    tn_plan *plan; /* NULL if the body has to run eagerly */
    char reason[REASON_BYTES];
    tn_status refusal; /* with that reason, for whoever asks for the plan */

    LIST(place) outputs;
    LIST(leaf) leaves;
    LIST(int) writes; /* for each input of the plan: the output that is its new value, or -1 */
    bool writes_memory, changes_gradients, differentiates;
    bool seeds; /* it leaves the scope with a generator of its own, in this state: */
    uint64_t seed, position;
} trace;

/* Calls the body, and fails the scope if it fails or leaves an output unset. */
void callee_call(tn_scope *s, const callee *f, tn_tensor *const *inputs, tn_tensor **outputs);

/* The value of `flag`, which lies in the object `owner`. If `s` is being traced, that trace holds
 * only while the flag has this value. */
bool trace_read_flag(tn_scope *s, void *owner, const bool *flag);

gradient_state gradient_state_of(const tn_tensor *t);

/* Owned by the scope. */
trace *trace_new(tn_scope *s, const callee *f, const precedents *earlier, tn_tensor *const *inputs);

static inline tn_tensor *leaf_tensor(const leaf *l, tn_tensor *const *inputs) {
    return l->outside ? l->outside : inputs[l->position];
}

/* Runs the plan and does the rest. False, with nothing done, if these inputs share memory or a
 * gradient in a way that the plan would get wrong. */
bool trace_run(tn_scope *s, const trace *t, tn_tensor *const *inputs, int input_count,
               tn_tensor **outputs);

#endif
