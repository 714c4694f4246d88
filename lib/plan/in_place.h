/* Whether a step may write over a value instead of into new memory. It may once no live value
 * shares that memory, if the memory is the run's own or the run is going to overwrite it anyway.
 * Any value might be a view of it, since a decomposition may hand its input back, so the live
 * ones are counted as they come and go. */
#ifndef TENON_LIB_PLAN_IN_PLACE_H
#define TENON_LIB_PLAN_IN_PLACE_H

#include "core/base/address_index.h"
#include "core/registry/call.h"

/* The tensors that a run writes its outputs to. Starts zeroed. */
typedef struct run_targets {
    struct run_target {
        const tn_tensor *tensor; /* or NULL */
        const storage *memory;
        int holders; /* live values in that memory */
    } * at;          /* for each output */
    address_index by_storage;
    int sequences; /* live ones, whose items are not followed */
} run_targets;

void run_targets_set(tn_scope *s, run_targets *all, tn_tensor *const *targets, size_t count);
void run_targets_free(run_targets *all);

/* A value has come to life (1) or died (-1). `t` may be NULL. */
static inline void run_targets_count(run_targets *all, const tn_tensor *t, int change) {
    if (!t || !all->by_storage.count) return;
    int number = t->storage ? address_index_find(&all->by_storage, t->storage) : -1;
    if (number >= 0) all->at[number].holders += change;
    if (t->items) all->sequences += change;
}

/* Whether the run is going to overwrite this input of the plan, and no other input shares it. */
bool is_sole_target(const run_targets *all, const tn_value *port, const tn_tensor *input);

struct step;

/* Whether nothing after this step can see the old values of its variables. */
bool may_overwrite_variables(const run_targets *all, tn_tensor *const *values,
                             const struct step *own);

/* The same for one output of a claim, whose call has its inputs and its outputs' shapes. */
bool claim_may_overwrite(const run_targets *all, tn_tensor *const *values, const struct step *own,
                         const call *c, int output);

/* Whether this step may change one of its inputs, and give that as an output. */
bool may_overwrite_input(const run_targets *all, tn_tensor *const *values, const struct step *own,
                         int index);

#endif
