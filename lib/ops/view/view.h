/* What the files of views share. */
#ifndef TENON_LIB_OPS_VIEW_VIEW_H
#define TENON_LIB_OPS_VIEW_VIEW_H

#include "lib/ops/gradient.h"

/* Applies an operator whose second input is a list of sizes. */
tn_tensor *view_with_sizes(tn_scope *s, const char *op, tn_tensor *x, const tn_dims *sizes);

#endif
