/* Layer norm and RMS norm, with what a claim fuses into them. */
#ifndef TENON_GPU_ROWS_H
#define TENON_GPU_ROWS_H

#include <tenon/match.h>

#include "backends/gpu/operators.h"

/* An operator by itself has only the first few. */
enum { NORM_INPUT, NORM_WEIGHT, NORM_BIAS, NORM_RESIDUAL, NORM_INPUTS };

/* A claimed norm's outputs are those of these that it has, in this order. job->prepared says which.
 */
typedef struct norm_outputs {
    bool has_result, has_sum, has_narrow_result;
} norm_outputs;

/* Claims the node, if it is a norm or a norm's gradient with something to fuse. A claimed gradient
 * has a fourth output: its first, narrowed. */
void claim_norm(tn_scope *s, const tn_matcher *m, int index);

#endif
