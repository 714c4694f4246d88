/* What the layers above need of late-bound nodes, which <tenon/late.h> describes. */
#ifndef TENON_LIB_OPS_LATE_LATE_H
#define TENON_LIB_OPS_LATE_LATE_H

#include "core/registry/call.h"

static inline bool op_is_late_bound(const tn_op *op) {
    return op->def.flags & TN_OP_LATE_BOUND && op->def.flags & TN_OP_EVALUATED;
}

enum { MOST_GRADIENT_GRAPHS = 2 };

/* The attributes of the call that a `gradient` node differentiates, whose operator is `def`.
 * `attrs` has room for MAX_ATTRIBUTES + MOST_GRADIENT_GRAPHS. Gives their number. */
int gradient_call_attributes(const tn_job *job, const tn_op_def *def, tn_attr *attrs);

#endif
