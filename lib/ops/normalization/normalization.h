/* What the layers that normalise share with their gradients. */
#ifndef TENON_LIB_OPS_NORMALIZATION_NORMALIZATION_H
#define TENON_LIB_OPS_NORMALIZATION_NORMALIZATION_H

#include "lib/ops/compose.h"

/* In `shapes`: the first input's last `dims` sizes. Fails if it has fewer. */
tn_status trailing_shape(const tn_job *job, tn_dims *shape);

/* 1 / sqrt(variance + eps). */
tn_tensor *inverse_deviation(tn_scope *s, const tn_job *job, tn_tensor *variance);

/* In `shapes`: fails unless the first input is [N, C, ...], and C divides into `groups`. */
tn_status expect_groups(tn_job *job);

/* x [N, C, ...] as [N, groups, the channels of each, the rest]. */
tn_tensor *in_groups(tn_scope *s, const tn_job *job, tn_tensor *x);

/* group_norm without its weight and bias. */
tn_tensor *standardized_groups(tn_scope *s, const tn_job *job, tn_tensor *x);

/* The dimensions of [N, C, ...] that a channel's statistics are taken over. */
static inline tn_dims all_but_channels(const tn_tensor *x) {
    return dims_joined(TN_DIMS(0), dims_range(2, tn_ndim(x)));
}

#endif
