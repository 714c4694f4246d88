/* A tensor's history: the node of the tape that made it. lib/autograd makes and walks the nodes.
 * The layers below reach it only through the interface that each node carries, so a call on tensors
 * without a history never does. */
#ifndef TENON_CORE_TENSOR_HISTORY_H
#define TENON_CORE_TENSOR_HISTORY_H

#include "core/tensor/tensor.h"

struct call;

typedef struct tape_interface {
    /* Each performs a checked call, and tapes it. */
    bool (*call)(struct call *c);
    void (*call_into)(struct call *c, tn_tensor *const *targets);

    /* Brings a stale view's history up to date. */
    bool (*refresh)(tn_scope *s, tn_tensor *view);

    /* Tapes a copy that was made without a call, and gives it. */
    tn_tensor *(*copy)(tn_scope *s, tn_tensor *copy, tn_tensor *source);
} tape_interface;

typedef struct tape_operand {
    tn_tensor *kept;  /* an alias off the tape if it is saved, else a bare description */
    uint64_t version; /* of its storage, when it was saved */
    device *device;
    struct tape_node *source; /* for an input that requires a gradient: where that goes */
    int source_output;
    bool saved;
    bool is_bare; /* `kept` is a description, which other nodes may have too */
} tape_operand;

/* A tensor points to the node that made it, and a node to those before it, never the other way. */
typedef struct tape_node {
    object object;
    const tape_interface *tape;
    const tn_op *op;        /* NULL for a leaf */
    const char *name;       /* in place of the operator's `gradient_name` */
    tn_tensor *accumulated; /* a leaf's gradient */
    struct tape_node *next_to_free;
    bool keeps_name; /* it stands for a write through a view, whichever call that was */
    bool spent;      /* a backward pass has freed what it saved */
    int input_count, output_count, attr_count;
    const tn_attr *attrs;
    tn_dtype dtype;
    tape_operand operands[]; /* inputs, then outputs */
} tape_node;

/* The tape that `t` or its base is on, or NULL. */
static inline const tape_interface *tensor_tape(const tn_tensor *t) {
    if (t->history) return t->history->tape;
    return t->base && t->base->history ? t->base->history->tape : NULL;
}

/* A recorded view catches up with a write to its base only when it is next used. */
static inline bool tensor_is_behind_its_base(const tn_tensor *t) {
    return t->recording && t->base && t->base->latest &&
           t->taped_rewrites != t->base->taped_rewrites;
}

/* Tapes `copy` as having been made from the real tensor `source`, if that is taped, and gives it.
 */
tn_tensor *tape_copy(tn_scope *s, tn_tensor *copy, tn_tensor *source);

#endif
