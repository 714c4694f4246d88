/* Listening to a run: all that calls do with tensors' elements, so that a plan can do it again
 * without them. A callback hears nothing of what happens inside a kernel. */
#ifndef TENON_CORE_TENSOR_LISTENER_H
#define TENON_CORE_TENSOR_LISTENER_H

#include "core/tensor/tensor.h"

typedef struct run_listener {
    /* A kernel has run; `scratch` may be NULL. The listener may take job.shaped over. */
    void (*launch)(struct run_listener *self, struct call *c, const struct site *at,
                   tn_tensor *scratch, bool is_sized_by_data);

    /* The call is about to be decomposed or evaluated. */
    void (*decomposition)(struct run_listener *self, const struct call *c);

    /* The core copies without a kernel. */
    void (*copy)(struct run_listener *self, tn_tensor *to, const tn_tensor *from);

    /* Anything else is about to depend on the elements. */
    void (*read)(struct run_listener *self, const tn_tensor *t);
} run_listener;

static inline void listener_note_copy(const tn_scope *s, tn_tensor *to, const tn_tensor *from) {
    if (s->activity.listener) s->activity.listener->copy(s->activity.listener, to, from);
}

static inline void listener_note_read(const tn_scope *s, const tn_tensor *t) {
    if (s->activity.listener) s->activity.listener->read(s->activity.listener, t);
}

#endif
