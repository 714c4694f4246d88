/* Layer norm and RMS norm, with what a claim fuses into them. */
#ifndef TENON_GPU_ROWS_H
#define TENON_GPU_ROWS_H

#include <tenon/match.h>

#include "backends/gpu/operators.h"

/* An operator by itself has only the first few. With a residual, a second output may be the sum. */
enum { NORM_INPUT, NORM_WEIGHT, NORM_BIAS, NORM_RESIDUAL, NORM_INPUTS };

/* Claims the node, if it is a norm of a sum, or one of halves with f32 parameters. */
void claim_norm(const tn_matcher *m, int index);

#endif
