/* The tape: for each differentiable call, what its gradient will need. */
#ifndef TENON_LIB_AUTOGRAD_TAPE_H
#define TENON_LIB_AUTOGRAD_TAPE_H

#include "core/base/recording.h"
#include "core/registry/call.h"

/* These implement tape_interface. */
bool tape_call(call *c);
void tape_call_into(call *c, tn_tensor *const *targets);
bool tape_refresh(tn_scope *s, tn_tensor *view);

extern const tn_op_def *const autograd_ops[];
extern const tn_op_def *const view_scatter_ops[];

tape_node *tape_new_leaf(tn_scope *s); /* owned by the caller */

/* A node with the name of `like` that leads nowhere, and fails any pass as one that has been
 * freed. Owned by the caller. */
tape_node *tape_new_spent(tn_scope *s, const tape_node *like);

static inline uint64_t tape_version_of(tn_scope *s, tn_tensor *t) {
    return s->recorder ? scope_recorder(s)->version(s, t) : tn_storage_version(t);
}

/* Whether a gradient that will be asked of this call reads that operand: an input, or from
 * input_count on an output. */
bool tape_reads(const call *c, int operand);

/* Tapes `result`, which has no history yet, as if that call had made it, and gives it. */
tn_tensor *tape_as_made(tn_scope *s, tn_tensor *result, const char *op, tn_tensor *const *inputs,
                        int count);

/* `t` as a call would see it now, with its history up to date. */
tn_tensor *tape_current(tn_scope *s, tn_tensor *t);

/* The row-major place in `base` of each element of `view`; both are real, and share storage. */
tn_tensor *view_positions(tn_scope *s, tn_tensor *view, tn_tensor *base);

/* A new tensor like `base`, with `values` at those places. */
tn_tensor *with_values_at(tn_scope *s, tn_tensor *base, tn_tensor *positions, tn_tensor *values);

/* A result in the dtype and shape of the tensor that it is to be written to. */
tn_tensor *fit_to_target(tn_scope *s, tn_tensor *result, tn_tensor *target);

/* `fresh`, which is to replace `old`. Overwritten by a constant, a tensor still requires a
 * gradient, and passes none on. */
tn_tensor *keep_on_tape(tn_scope *s, tn_tensor *fresh, tn_tensor *old);

/* Fails if taping is on and the tensor is a leaf that requires a gradient, or a view of one. */
bool check_not_leaf(tn_scope *s, const tn_tensor *root);

/* Whether a gradient may be written in place, because only its one holder can see it. */
static inline bool tensor_is_own(const tn_tensor *t) {
    const storage *memory = t->storage;
    return memory && object_is_unshared(t) && object_is_unshared(memory) && !memory->read_only &&
           memory->kind != STORAGE_BORROWED && tensor_is_contiguous(t);
}

/* Adds a leaf's share of a backward pass to its gradient. */
void leaf_accumulate(tn_scope *s, tape_node *leaf, tn_tensor *gradient);

#endif
