/* The inside of an optimiser. All that changes from step to step is a tensor, so that a captured
 * step reads it afresh and a checkpoint holds it. */
#ifndef TENON_LIB_API_TRAIN_OPTIMIZER_H
#define TENON_LIB_API_TRAIN_OPTIMIZER_H

#include "core/registry/call.h"
#include "lib/ops/wrapper.h"

typedef enum optimizer_kind { OPTIMIZER_SGD, OPTIMIZER_ADAM, OPTIMIZER_ADAMW } optimizer_kind;

typedef struct parameter {
    tn_tensor *weight;
    tn_tensor *averages[2]; /* SGD's momentum, or Adam's two; NULL where there is none */
} parameter;

struct tn_optimizer {
    object object;
    optimizer_kind kind;
    double weight_decay, momentum, dampening, beta1, beta2, eps;
    bool nesterov;
    int64_t growth_interval;

    tn_map *state; /* as tn_optimizer_state gives it; owns every tensor here but `steps` */
    tn_tensor *lr;
    tn_tensor *steps;                    /* i64: how often each parameter has been updated */
    tn_tensor *loss_scale, *clean_steps; /* NULL without loss scaling */
    int count;
    parameter parameters[]; /* those that require a gradient */
};

/* For a call whose effect no graph can hold: scope_ok, and the scope does not record. A captured
 * function that makes such a call runs eagerly. */
bool check_not_recording(tn_scope *s, const char *caller);

/* The operator power_sum over tensors of any dtypes and devices. Not all may be TN_NONE. */
tn_tensor *power_sum_of(tn_scope *s, tn_tensor *const *tensors, int count, double p);

/* Round work that must not be taped. The second also drops what was made since the first, but for
 * `result`, and names the call in an error. */
typedef struct pause_mark {
    uint64_t mark;
    bool was_untaped;
} pause_mark;

static inline pause_mark pause_tape(tn_scope *s) {
    pause_mark before = {tn_mark(s), s->activity.untaped};
    s->activity.untaped = true;
    return before;
}

static inline void *resume_tape(tn_scope *s, pause_mark before, const char *name, void *result) {
    s->activity.untaped = before.was_untaped;
    tn_fail_context(s, "%s", name);
    return tn_drop_since(s, before.mark, result);
}

#endif
