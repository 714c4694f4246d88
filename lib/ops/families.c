/* Hands the families of built-in operators to the registry. */
#include "lib/ops/families.h"

#include "core/registry/table.h"

const tn_op_def *const *const builtin_families[] = {
#define FAMILY(name) name##_ops,
#include "lib/ops/families.def"
    NULL};
