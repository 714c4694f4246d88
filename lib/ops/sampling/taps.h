/* What the operators that resize share with the making of their taps. */
#ifndef TENON_LIB_OPS_SAMPLING_TAPS_H
#define TENON_LIB_OPS_SAMPLING_TAPS_H

#include "lib/ops/rules.h"

#include <tenon/taps.h>

typedef enum resize_mode { NEAREST, LINEAR, CUBIC, AREA, MAX } resize_mode;

/* The attribute `mode`. Fails the scope unless it, `rounding` and `coordinates` have known values.
 */
resize_mode resize_mode_of(const tn_job *job);

/* Whether the job is one of interpolate_backward, whose output has the shape before resizing. */
static inline bool resize_is_backward(const tn_job *job) { return job->input_count > 2; }

#endif
