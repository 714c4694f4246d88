/* Building lists of sizes or dimensions. */
#ifndef TENON_LIB_OPS_DIMS_H
#define TENON_LIB_OPS_DIMS_H

#include <tenon/plugin.h>

/* Dimensions `first` up to `end`, which is not included. */
tn_dims dims_part(const tn_dims *dims, int first, int end);

/* `a`, then `b`. A rank over TN_MAX_RANK is kept, for the next call to refuse. */
tn_dims dims_joined(tn_dims a, tn_dims b);

/* The numbers from `first` up to `end`, and `count` copies of a value. */
tn_dims dims_range(int first, int end);
tn_dims dims_filled(int count, int64_t value);

#endif
