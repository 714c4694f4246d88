/* The operators that libtenon gives the registry. */
#include "lib/autograd/tape.h"
#include "lib/graph/graph.h"
#include "lib/ops/families.h"

const tn_op_def *const *const builtin_operators[] = {
    control_ops,
#define FAMILY(name) name##_ops,
#include "lib/ops/families.def"
    autograd_ops,
    view_scatter_ops,
    NULL,
};
