/* A core that is linked alone has only the operators that plugins bring. */
#include "core/registry/table.h"

__attribute__((weak)) const tn_op_def *const *const builtin_operators[] = {NULL};
