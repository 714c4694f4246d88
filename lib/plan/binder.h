/* A binding that is being made, by listening to an ordinary run.
 *
 * Each storage that a launch writes becomes a region. A step is bound if its launches account for
 * all that it did with data that may change; otherwise it is refused. Every command that might be
 * needed is noted on the way, and those that were not are dropped at the end. Memory is taken
 * without the scope, so that a lack of it costs only the binding. */
#ifndef TENON_LIB_PLAN_BINDER_H
#define TENON_LIB_PLAN_BINDER_H

#include "lib/plan/binding.h"

enum { MOST_CALLERS = 16, UNKNOWN_STORAGE = -2 };

typedef struct known_storage {
    storage *memory;
    int region;
    bool is_retained; /* so that no other takes its address during the step */
} known_storage;

typedef struct binder {
    run_listener listener; /* first, so that a callback can find the rest */
    tn_scope *scope;
    tn_plan *plan;
    workspace *workspace;
    plan_binding *binding;
    int base_depth;
    int64_t launches;
    int last_unbound_step;
    bool lacks_memory, has_given_up;

    /* The step in hand. */
    int step;
    const step *own;
    bool is_refused;
    bool may_fold; /* a result that cannot change may be kept */
    size_t first_region, first_command;
    LIST(known_storage) known;
    address_index known_index;          /* into `known`; entries from earlier steps stay */
    const tn_op *callers[MOST_CALLERS]; /* those being decomposed, by depth */
} binder;

extern const run_listener binder_listener;

/* Gives `succeeded`, which is an allocation's result. If that is false, the binder gives up. */
bool binder_has(binder *r, bool succeeded);

/* Zeros that last as long as the binding. */
void *binder_alloc(binder *r, size_t count, size_t size);

void binder_add_command(binder *r, command_kind kind, int index);

/* Gives its number, or NO_REGION if there is no memory. */
int binder_add_region(binder *r, region fresh);

/* For the rest of the step, `memory` is this region, or with NO_REGION a constant's. */
void binder_know(binder *r, storage *memory, int index, bool retains);

/* Takes account of an operator that the step runs, itself or by a claim or a decomposition. */
void binder_note_operator(binder *r, const tn_op *op);

/* What binder_know was told, or UNKNOWN_STORAGE. */
int binder_find_region(const binder *r, const storage *memory);

/* What stands for `t` in later runs: a view of its region, or itself as a constant. NULL if the
 * step has been refused. */
tn_tensor *binder_bind_tensor(binder *r, tn_tensor *t);

/* After the last step: settles each region's kind, the commands and the block. */
void binder_finish(binder *r, bool nested);

static inline bool tensor_fills(const tn_tensor *t, size_t bytes) {
    return tensor_is_dense(t) && dtype_bytes(t->operand.dtype, tn_numel(t)) == bytes;
}

/* Whether the region, with `t` as its handle, could be given to the caller. */
static inline bool region_is_filled_by(const region *in, const tn_tensor *t) {
    return in->kind == REGION_STATIC && tensor_is_contiguous(t) && tensor_fills(t, in->bytes);
}

#endif
